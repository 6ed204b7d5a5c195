package catalog

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
)

const splitFeature Feature = "split"

// DisplacedTable lists the displaced rows of all logical tables. Its name is a stored format.
const DisplacedTable = ReservedPrefix + "displaced"

// Split is the handing over of one database's shards, from its start until the source is retired.
type Split struct {
	From string     `json:"from"`
	To   []Database `json:"to"`
	// Attempt numbers the latest fence, and is part of the names that it gives the source's tables.
	// So a process that lifts a fence late cannot undo a later one.
	Attempt int64 `json:"attempt,omitempty"`
	// FencedUntil, in Unix seconds by home's clock, is when any process may lift the fence. To set it to 0
	// decides that this attempt will never switch.
	FencedUntil int64 `json:"fenced_until,omitempty"`
	// Switched is set once the targets own the shards. The source may still hold decisions that branches need.
	Switched bool `json:"switched,omitempty"`
}

// Copying reports whether there is a split whose source still owns its shards.
func (s *Split) Copying() bool { return s != nil && !s.Switched }

// Targets are the names of To.
func (s *Split) Targets() (names []string) {
	for _, d := range s.To {
		names = append(names, d.Name)
	}
	return names
}

// Command is the command line that starts or resumes the split.
func (s *Split) Command() string {
	return "snowshard split " + s.From + " " + strings.Join(s.Targets(), " ")
}

// Deal gives shards to databases in turn.
func Deal(shards []int, databases []Database) {
	for i, shard := range shards {
		d := &databases[i%len(databases)]
		d.Shards = append(d.Shards, shard)
	}
}

// Unowned lists the shards of a layout that none of the databases has.
func Unowned(layout Layout, databases []Database) (shards []int) {
	owned := make([]bool, 1<<layout.ShardBits)
	for _, d := range databases {
		for _, shard := range d.Shards {
			owned[shard] = true
		}
	}
	for shard, taken := range owned {
		if !taken {
			shards = append(shards, shard)
		}
	}
	return shards
}

// BeginSplit records a split of an active database.
func (s *State) BeginSplit(from string, to []string) {
	split := &Split{From: from}
	for _, name := range to {
		split.To = append(split.To, Database{Name: name})
	}
	Deal(s.Databases[s.Index(from)].Shards, split.To)
	s.Split, s.Dealt, s.Features = split, true, slices.Clone(s.Features)
	s.Use(splitFeature)
}

// AfterSwitch is the state in which the targets own the source's shards. The ring stays as it is.
//
// Home keeps an empty stand-in for each physical table, on which statements are described and
// new periods modelled. A stale process must not find those, so all tables get a new generation.
func (s State) AfterSwitch() State {
	split, from := *s.Split, s.Index(s.Split.From)
	split.Switched, split.FencedUntil = true, 0
	s.Split, s.Databases = &split, slices.Concat(s.Databases, split.To)
	s.Databases[from].Gave, s.Databases[from].Shards = s.Databases[from].Shards, []int{}
	s.Sizes, s.Writable = append(slices.Clone(s.Sizes[:len(s.Sizes)-1]), len(s.Databases)), len(s.Databases)
	if from == Home {
		s.Tables, s.Features = slices.Clone(s.Tables), slices.Clone(s.Features)
		for i := range s.Tables {
			s.NextGeneration(&s.Tables[i])
		}
	}
	return s
}

// Owns reports whether a database has shards.
func (s *State) Owns(database int) bool { return len(s.Databases[database].Shards) > 0 }

// Active reports whether a database, which may be -1, has the physical tables: it owns shards, or is home.
func (s *State) Active(database int) bool {
	return database == Home || database > Home && s.Owns(database)
}

// Retired reports whether a database, which may be -1, has been split and is needed no more.
func (s *State) Retired(database int) bool {
	return database > Home && !s.Owns(database) && (s.Split == nil || s.Split.From != s.Databases[database].Name)
}

// Holding is a table of a database that goes with its shards.
type Holding struct {
	Name string
	// Table is nil for DisplacedTable and LocatorTable, whose entries go by their column shard.
	Table *Table
	// Directory is the position in Table.Indexes of a directory's index. For a physical table it is -1, and Slot is set.
	Directory, Slot int
}

// Holdings lists the tables of a database that go with its shards.
func (c *Catalog) Holdings(database int) (holdings []Holding) {
	for _, state := range c.Tables {
		t := c.Table(state.Name)
		for slot := range t.Slots() {
			if c.Holds(t, Place{database, slot}) {
				holdings = append(holdings, Holding{t.At(slot), t, -1, slot})
			}
		}
		for i := range t.Indexes {
			if index := &t.Indexes[i]; index.Directory != "" && slices.Contains(c.EntryDatabases(index), database) {
				holdings = append(holdings, Holding{Name: index.Directory, Table: t, Directory: i})
			}
		}
	}
	if slices.ContainsFunc(c.Tables, TableState.Mutable) {
		holdings = append(holdings, Holding{Name: DisplacedTable})
	}
	if c.Locators {
		holdings = append(holdings, Holding{Name: LocatorTable})
	}
	return holdings
}

// IsPeriod reports whether it is a physical table other than an adopted one.
func (h Holding) IsPeriod() bool { return h.Table != nil && h.Directory < 0 && h.Slot != Legacy }

// Fence returns the renames of the present attempt, which take the source's tables away and put home's stand-ins in place.
func (c *Catalog) Fence() (from, to []string) {
	source := c.Index(c.Split.From)
	for _, h := range c.Holdings(source) {
		from, to = append(from, h.Name), append(to, c.Split.Parked(h.Name))
		if source == Home && h.IsPeriod() {
			from, to = append(from, Staged(h.Name)), append(to, InGeneration(h.Name, h.Table.Generation+1))
		}
	}
	return from, to
}

// Parked is the name that the present attempt's fence gives a table of the source.
func (s *Split) Parked(table string) string {
	return prefixed(fmt.Sprint(ReservedPrefix, "old", s.Attempt, "_"), table)
}

// StagedPrefix starts the name of a stand-in until the fence.
const StagedPrefix = ReservedPrefix + "new_"

// Staged is the name until the fence of the stand-in for a physical table of home.
func Staged(table string) string { return prefixed(StagedPrefix, table) }

// prefixed leaves room for "_chk_100", since MySQL renames a table's unnamed checks with it.
func prefixed(prefix, table string) string {
	const longest = 56
	name := []rune(prefix + table)
	if len(name) <= longest {
		return string(name)
	}
	hash := fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(table)))
	return string(name[:longest-len(hash)]) + hash
}
