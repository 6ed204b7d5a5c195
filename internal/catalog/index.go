package catalog

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

const (
	directoryFeature  Feature = "unique_directory"
	generationFeature Feature = "generation"
	// nonUniqueFeature is listed for NonUnique, without which a program would find one row of each value.
	nonUniqueFeature Feature = "global_index"
)

// Index is a unique or global index of a table that has directories. A table lists the unique ones first, in the order in
// which its server checks them.
type Index struct {
	Name      string `json:"name"`
	NonUnique bool   `json:"non_unique,omitempty"`
	// Directory is the table that maps the index's values to their row. It is
	// empty if equal values share a physical table, whose own index then suffices.
	Directory string `json:"directory,omitempty"`
	Parts     []Part `json:"parts"`
	// Where is the condition of a partial index.
	Where string `json:"where,omitempty"`
	// Columns are those that the index's values depend on, each after those that it is generated from.
	Columns []Column `json:"columns"`
	// Ring is how many shards of the ring hold entries.
	Ring int `json:"ring,omitempty"`
	// Ready is set while every row has its entry. Writers keep the directory either way.
	Ready bool `json:"ready,omitempty"`
	// Searchable is set if the physical tables have the index too. Until it is Ready, writers then look in them as well.
	Searchable bool `json:"searchable,omitempty"`
}

// Part is one column of an index.
type Part struct {
	Column    string `json:"column"`
	Type      string `json:"type"`
	Collation string `json:"collation,omitempty"`
	Prefix    int    `json:"prefix,omitempty"`
	// Digest is set if the values are too long for a key, and the directory holds their SHA-256.
	Digest bool `json:"digest,omitempty"`
	// Key is set if this is the table's key, and alone places the entry.
	Key bool `json:"key,omitempty"`
	// Held is the name of the directory's column, if the table's has since been renamed.
	Held string `json:"held,omitempty"`
	// Weights is zero for text that does not help to place the entry.
	Weights Weights `json:"weights,omitzero"`
}

// Weights is what a server's WEIGHT_STRING gave under a collation when the index was made.
type Weights struct {
	// Check is the CRC-32 of a fixed text's weights.
	Check uint32 `json:"check"`
	// Space is the weight of a space, in hexadecimal.
	Space string `json:"space"`
	// ASCII holds those of ' ' through '~', if such text weighs as its characters do.
	ASCII string `json:"ascii,omitempty"`
}

// Column is what it takes to tell the value that a column of a new row would have.
type Column struct {
	Name      string `json:"name"`
	Type      string `json:"type"`
	Collation string `json:"collation,omitempty"`
	// Default and Generated are SQL.
	Default   string `json:"default,omitempty"`
	Generated string `json:"generated,omitempty"`
	// OnUpdate is set if any UPDATE may change it.
	OnUpdate bool `json:"on_update,omitempty"`
}

// Inherit gives an index the directory of an earlier one with the same entries, whatever its columns were called.
func (i *Index) Inherit(old Index) {
	parts := slices.Clone(old.Parts)
	for n := range parts {
		p := &parts[n]
		p.Held, p.Column = cmp.Or(p.Held, p.Column), i.Parts[n].Column
		if p.Held == p.Column {
			p.Held = ""
		}
	}
	i.Directory, i.Parts, i.Ring = old.Directory, parts, old.Ring
}

// SetIndexes replaces a table's indexes. Without a directory among them, none are kept.
func (s *State) SetIndexes(t *TableState, indexes []Index) {
	if t.Indexes = nil; slices.ContainsFunc(indexes, func(i Index) bool { return i.Directory != "" }) {
		t.Indexes = indexes
		s.Use(directoryFeature)
	}
	if slices.ContainsFunc(t.Indexes, func(i Index) bool { return i.NonUnique }) {
		s.Use(nonUniqueFeature)
	}
	if t.Generation > 0 {
		s.Use(generationFeature)
	}
}

// NextGeneration gives a table's physical tables new names, which the databases have yet to follow.
func (s *State) NextGeneration(t *TableState) {
	*t = t.Later(1)
	t.Renaming = true
	s.Use(generationFeature)
}

// HasGlobalUnique reports whether one of a table's unique indexes has a directory.
func (t TableState) HasGlobalUnique() bool {
	return slices.ContainsFunc(t.Indexes, func(i Index) bool { return i.Directory != "" && !i.NonUnique })
}

// Directories are the names of a table's directories.
func (t TableState) Directories() (names []string) {
	for _, index := range t.Indexes {
		if index.Directory != "" {
			names = append(names, index.Directory)
		}
	}
	return names
}

// EntryDatabase is the database in which an index keeps the entries with this hash.
func (c *Catalog) EntryDatabase(index *Index, hash uint64) int {
	return c.owners[c.Ring[jump(hash, index.Ring)]]
}

// EntryDatabases are those that hold an index's directory, in order.
func (c *Catalog) EntryDatabases(index *Index) (databases []int) {
	for _, shard := range c.Ring[:index.Ring] {
		databases = append(databases, c.owners[shard])
	}
	slices.Sort(databases)
	return slices.Compact(databases)
}

// EntryHash is the hash of an entry's weights. It is a stored format.
func EntryHash(weights []byte) uint64 { return mix(weights) }

// InGeneration gives the name of a physical table, of any generation, in generation n.
func InGeneration(physical string, n int) string {
	if cut := strings.TrimRight(physical, "0123456789"); len(cut) < len(physical) && strings.HasSuffix(cut, "g") {
		physical = cut[:len(cut)-1]
	}
	if n == 0 {
		return physical
	}
	return physical + "g" + strconv.Itoa(n)
}

// FormerName is what a physical table of a later generation was called in the one before.
func FormerName(physical string) string { return LaterName(physical, -1) }

func generationOf(physical string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(physical, InGeneration(physical, 0)+"g")) // 0 if it has none
	return n
}

// UnderFormerNames rewrites SQL for a database in which the tables that are being renamed have not been yet.
func (c *Catalog) UnderFormerNames(sql string) string {
	var pairs []string
	for _, t := range c.tables {
		for _, name := range t.names {
			if t.Renaming && name != "" {
				pairs = append(pairs, sqltext.Quote(name), sqltext.Quote(FormerName(name)))
			}
		}
	}
	return strings.NewReplacer(pairs...).Replace(sql)
}
