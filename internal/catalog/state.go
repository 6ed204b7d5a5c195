// Package catalog is the record, kept at home, of a fleet's layout, databases
// and sharded tables, and the arithmetic that turns an ID or a key into a place.
package catalog

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/idgen"
)

// Home is the index of the home database.
const Home = 0

// State is the catalog as it is stored. Its JSON names are a stored format.
type State struct {
	// Format is stored beside the rest.
	Format   int       `json:"-"`
	Features []Feature `json:"features,omitempty"`
	// Fleet is a random name that tells this fleet's databases and XA branches from others'.
	Fleet string `json:"fleet"`
	// CopiedFrom is the original's name, while a copy's databases are being given their own.
	CopiedFrom string `json:"copied_from,omitempty"`
	Layout     Layout `json:"layout"`
	// Trust is how long a process may go on with a catalog that it cannot read again.
	Trust time.Duration `json:"trust_ns"`
	// Databases only grows, so an index names a database for good.
	Databases []Database `json:"databases"`
	// Dealt is set if shards were dealt out, at the founding or by a split, and so do not follow from a config's order.
	Dealt bool   `json:"dealt,omitempty"`
	Split *Split `json:"split,omitempty"`
	// Enrolled is set once the first databases all carry the fleet's name.
	Enrolled bool `json:"enrolled"`
	// Sizes lists the number of databases at the founding and after each activation. A split raises the last.
	Sizes []int `json:"sizes"`
	// Writable is the size under which new rows are placed. It lags the last of
	// Sizes until every process reads the new databases.
	Writable int `json:"writable"`
	// Ring lists the shards that keys hash to, and RingSizes its length at each of Sizes.
	Ring      []int `json:"ring,omitempty"`
	RingSizes []int `json:"ring_sizes,omitempty"`
	// LegacyBelow bounds the IDs of adopted tables. Such an ID means home,
	// whatever its bits say. No period may hold IDs below it.
	LegacyBelow int64 `json:"legacy_below,omitempty"`
	// SmallParents has numbers that look like auto-increment IDs accepted as parents, since rows may hold such already.
	SmallParents bool `json:"small_parents,omitempty"`
	// Locators is set once every database that owns shards has LocatorTable.
	Locators bool `json:"locators,omitempty"`
	// UpgradeEnds is when every process has seen the last change of format or layout, or stopped trusting its older catalog.
	UpgradeEnds time.Time `json:"upgrade_ends,omitzero"`
	// PausedUntil, in Unix seconds by home's clock, has readers wait for the next
	// version. It covers the moment in an adoption when a table has no name.
	PausedUntil int64 `json:"paused_until,omitempty"`
	// Adopting lists the tables that an unfinished adoption may have renamed.
	Adopting []Rule       `json:"adopting,omitempty"`
	Tables   []TableState `json:"tables"`
	Dropped  []Dropped    `json:"dropped,omitempty"`
	// References are the reference tables.
	References []Reference `json:"references,omitempty"`
	// ForeignKeys are those that no server can enforce.
	ForeignKeys []ForeignKey `json:"foreign_keys,omitempty"`
	// KeyedViews are the views at home of tables that have such keys. A write through one would pass them by.
	KeyedViews []string `json:"keyed_views,omitempty"`
	// Views are those that read sharded tables.
	Views []View `json:"views,omitempty"`
	// Renamed counts, by lower-case name, how often a table has been renamed from it; see WithFreeStem.
	Renamed map[string]int `json:"renamed,omitempty"`
	// Drafts are the quoted names under which unsharded tables are being filled at home.
	Drafts []string `json:"drafts,omitempty"`
}

// Dropped is a former logical table. It is kept so that an interrupted DROP can
// be finished, and a new table of its name be told from it.
type Dropped struct {
	TableState
	// Gone is set once its physical tables are.
	Gone bool `json:"gone,omitempty"`
	// Unsharded is set if its rows are now those of a plain table at home.
	Unsharded bool `json:"unsharded,omitempty"`
}

// Layout is idgen.Layout in its stored form.
type Layout struct {
	Epoch        time.Time     `json:"epoch"`
	Tick         time.Duration `json:"tick_ns"`
	TimeBits     int           `json:"time_bits"`
	ShardBits    int           `json:"shard_bits"`
	WorkerBits   int           `json:"worker_bits"`
	SequenceBits int           `json:"sequence_bits"`
}

// Database is a member of the fleet.
type Database struct {
	Name   string `json:"name"`
	Shards []int  `json:"shards"`
	// Gave lists the shards that a split has taken from it, which were all that it had.
	Gave []int `json:"gave,omitempty"`
}

// TableState is a logical table whose physical tables exist: every period from
// First through Last, in every database.
type TableState struct {
	Rule
	KeyType KeyType `json:"key_type,omitzero"`
	First   int     `json:"first"`
	Last    int     `json:"last"`
	// Starts lists the periods in which a physical table starts. It is nil if one starts in each.
	Starts []int `json:"starts,omitempty"`
	// RingSize is the length of the ring when a table with no ID was made. Its keys hash to those shards for good.
	RingSize int     `json:"ring_size,omitempty"`
	Pending  Pending `json:"pending_mutable,omitzero"`
	// Pruning counts the periods before First whose rows are still to go.
	Pruning int `json:"retired,omitempty"`
	// Closing, unless 0, is the First that a prune is about to set. The rows before it take no new children under a foreign key.
	Closing int `json:"closing,omitempty"`
	// Legacy names the adopted table at home, if there is one.
	Legacy string `json:"legacy,omitempty"`
	// AdoptedAt is a time by which all of its rows had been made. It is zero if that is not known yet.
	AdoptedAt time.Time `json:"adopted_at,omitzero"`
	// NoSmallIDs is set on a table that could hold IDs as low as a counter's, unless an earlier release has given it one.
	NoSmallIDs bool `json:"no_small_ids,omitempty"`
	Old        Old  `json:"old,omitzero"`
	// Indexes is empty unless some unique index has a directory.
	Indexes []Index `json:"indexes,omitempty"`
	// Generation ends the names of the physical tables, unless it is 0. Renaming is set while some may have the one before.
	Generation int  `json:"generation,omitempty"`
	Renaming   bool `json:"renaming,omitempty"`
	// Altering is set while its definition is being changed.
	Altering *Alteration `json:"altering,omitempty"`
	// Rebuilt is the attempt with which its rows were last copied or truncated; see RebuiltTable.
	Rebuilt int64 `json:"rebuilt,omitempty"`
	// HomeCopy names the plain table at home that an unsharding fills. It outlasts a run that stops.
	HomeCopy string `json:"home_copy,omitempty"`
}

// NewFleetName returns a random name for a fleet.
func NewFleetName() string { return rand.Text()[:16] }

// ReservedPrefix starts the names of the library's own tables.
const ReservedPrefix = "snowshard_"

// Reserved reports whether a name starts with ReservedPrefix, in any case.
func Reserved(name string) bool {
	return len(name) >= len(ReservedPrefix) && strings.EqualFold(name[:len(ReservedPrefix)], ReservedPrefix)
}

// Find returns the entry of a logical table, or nil.
func (s *State) Find(name string) *TableState {
	i := slices.IndexFunc(s.Tables, func(t TableState) bool { return strings.EqualFold(t.Name, name) })
	if i < 0 {
		return nil
	}
	return &s.Tables[i]
}

// FindDropped returns the entry of a former logical table, or nil.
func (s *State) FindDropped(name string) *Dropped {
	i := slices.IndexFunc(s.Dropped, func(t Dropped) bool { return strings.EqualFold(t.Name, name) })
	if i < 0 {
		return nil
	}
	return &s.Dropped[i]
}

// Add enters a logical table, in place of any former one of its name.
func (s *State) Add(t TableState) {
	s.forgetDropped(t.Name)
	s.EndAdoption(t.Name)
	s.useRule(t.Rule)
	s.SetIndexes(&t, t.Indexes)
	s.Tables = append(s.Tables, t)
}

// EndAdoption takes a table off the list of those that are being adopted.
func (s *State) EndAdoption(name string) {
	s.Adopting = slices.DeleteFunc(s.Adopting, func(r Rule) bool { return strings.EqualFold(r.Name, name) })
}

// Grow adds databases, and puts their shards on the ring. They take no rows until Writable follows.
func (s *State) Grow(databases ...Database) {
	for _, d := range databases {
		s.Databases, s.Ring = append(s.Databases, d), append(s.Ring, d.Shards...)
	}
	s.Sizes, s.RingSizes = append(s.Sizes, len(s.Databases)), append(s.RingSizes, len(s.Ring))
}

// Drop moves a logical table among the former ones.
func (s *State) Drop(name string) {
	s.Dropped = append(s.Dropped, Dropped{TableState: *s.Find(name)})
	s.Tables = slices.DeleteFunc(s.Tables, func(t TableState) bool { return strings.EqualFold(t.Name, name) })
}

// Index returns the index of a database, or -1.
func (s *State) Index(name string) int {
	return slices.IndexFunc(s.Databases, func(d Database) bool { return d.Name == name })
}

func (s *State) validate() error {
	layout := idgen.Layout(s.Layout)
	if err := layout.Validate(); err != nil {
		return err
	}
	if err := ValidateShards(layout, s.Databases); err != nil {
		return err
	}
	if !slices.Contains(s.Sizes, s.Writable) || slices.Min(s.Sizes) < 1 || slices.Max(s.Sizes) != len(s.Databases) {
		return errors.New("its sizes do not match its databases")
	}
	if len(s.RingSizes) != len(s.Sizes) || slices.Min(s.RingSizes) < 1 || slices.Max(s.RingSizes) != len(s.Ring) {
		return errors.New("its sizes do not match its ring")
	}
	if err := s.checkFeatures(); err != nil {
		return err
	}
	if s.Split != nil && (s.Index(s.Split.From) < 0 || len(s.Split.To) == 0) {
		return errors.New("its split does not match its databases")
	}
	for _, t := range s.Tables {
		if err := t.Validate(); err != nil {
			return err
		}
		if t.NoID && t.Key != "" && !slices.Contains(s.RingSizes, t.RingSize) {
			return fmt.Errorf("table %s: its ring does not match the fleet's", t.Name)
		}
		if !t.Old.IDs.fits(len(s.Ring)) || !t.Old.Parents.fits(len(s.Ring)) {
			return fmt.Errorf("table %s: its rules for old IDs do not match the fleet's ring", t.Name)
		}
		if t.Last < t.First || t.Last-t.First >= MaxPeriods {
			return fmt.Errorf("table %s must have between 1 and %d periods", t.Name, MaxPeriods)
		}
		if t.Period == "" || !t.validStarts() {
			return fmt.Errorf("table %s: its physical tables do not match its periods", t.Name)
		}
	}
	return nil
}

// ValidateShards checks that each database owns shards of the layout, and owns them alone.
func ValidateShards(layout idgen.Layout, databases []Database) error {
	owners := map[int]string{}
	for _, d := range databases {
		if len(d.Shards)+len(d.Gave) == 0 {
			return fmt.Errorf("database %s owns no shard", d.Name)
		}
		for _, shard := range d.Shards {
			if shard < 0 || shard >= layout.Shards() {
				return fmt.Errorf("database %s: shard %d is outside the layout's 0 to %d; use a layout with more shard bits", d.Name, shard,
					layout.Shards()-1)
			}
			if other, taken := owners[shard]; taken {
				return fmt.Errorf("shard %d is given to both %s and %s; a shard belongs to one database", shard, other, d.Name)
			}
			owners[shard] = d.Name
		}
	}
	return nil
}
