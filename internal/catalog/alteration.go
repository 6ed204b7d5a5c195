package catalog

import "slices"

// changeLogFeature is listed only while rows are being copied, when a writer that kept no log would lose its change.
const changeLogFeature Feature = "change_log"

// Alteration is a change of a table's definition that is running, or that has stopped and is not cleaned up yet.
//
// All physical tables of one generation have one definition, plain indexes apart. A change parks them under the names
// of the next generation, which shuts everyone out, and ends by listing the one after that.
type Alteration struct {
	// ChangeLog is the table in which writers list the rows that they change, while the rows are being copied.
	ChangeLog string `json:"change_log,omitempty"`
	// Leftovers are the change log and the directories that the change makes or gives up. Those not in use at its end are dropped.
	Leftovers []string `json:"leftovers,omitempty"`
	// Locators are those that a spread makes or gives up. Likewise.
	Locators []int64 `json:"locators,omitempty"`
	// Indexes are the plain indexes that are being added in place.
	Indexes []string `json:"indexes,omitempty"`
	// Switching has the table's users watch for a pause, and start no new transaction on it during one.
	Switching bool `json:"switching,omitempty"`
	// Attempt is set while tables may be parked, and it is not decided what becomes of them. No two attempts have one number.
	Attempt int64 `json:"attempt,omitempty"`
	// Decided is set while parked tables are still to be altered, which any process may do.
	Decided *InstantChange `json:"decided,omitempty"`
	// Unsharded is set once it is decided that the HomeCopy takes the table's name, which any process may give it.
	Unsharded bool `json:"unsharded,omitempty"`
	// Filling is set while a new table gets the rows of its CREATE TABLE … AS SELECT. Until then it does not exist for others.
	Filling bool `json:"filling,omitempty"`
	// FormerName is the name that the table has just been renamed from.
	FormerName string `json:"former_name,omitempty"`
}

// Filling reports whether the table is still being made.
func (t TableState) Filling() bool { return t.Altering != nil && t.Altering.Filling }

// InstantChange is DDL that takes no time, and that cannot fail on a row.
type InstantChange struct {
	// SQL names the logical table. It is in the character set of Settings, the session variables that it runs under.
	SQL      []byte            `json:"sql"`
	Settings map[string]string `json:"settings,omitempty"`
	// Algorithm is the one with which the server has done it on an empty copy.
	Algorithm string `json:"algorithm,omitempty"`
	// Result is a digest of the new definition, which some tables may have already.
	Result string `json:"result"`
}

// Later is the table as it would be some generations on.
func (t TableState) Later(generations int) TableState {
	t.Generation += generations
	if t.Legacy != "" {
		// It counts on its own, since periods that follow a dropped table's do not start at 0.
		t.Legacy = LaterName(t.Legacy, generations)
	}
	return t
}

// LaterName is what a physical table is called some generations on.
func LaterName(physical string, generations int) string {
	return InGeneration(physical, max(generationOf(physical)+generations, 0))
}

// Names lists the names of all physical tables, in whichever databases they lie.
func (t TableState) Names() []string {
	names := t.Periods(t.First-t.Pruning, t.Last)
	if t.Legacy != "" {
		names = append(names, t.Legacy)
	}
	return names
}

// Strays lists the other names that an alteration may have given to copies of the physical tables, or to the tables that they replace.
func (t TableState) Strays() (names []string) {
	if t.Altering == nil {
		return nil
	}
	if !t.Renaming && t.Generation > 0 {
		names = t.Later(-1).Names()
	}
	names = slices.Concat(names, t.Later(1).Names(), t.Later(2).Names())
	return slices.DeleteFunc(names, func(name string) bool { return name == t.Legacy })
}

// ChangeLog names the table in which writers must list the rows that they change, if there is one.
func (t TableState) ChangeLog() string {
	if t.Altering == nil {
		return ""
	}
	return t.Altering.ChangeLog
}

// SetChangeLog starts the change log of a table that is being altered or, with no name, stops it.
func (s *State) SetChangeLog(t *TableState, name string) {
	t.Altering.ChangeLog = name
	s.Features = slices.DeleteFunc(s.Features, func(f Feature) bool { return f == changeLogFeature })
	if slices.ContainsFunc(s.Tables, func(t TableState) bool { return t.ChangeLog() != "" }) {
		s.Use(changeLogFeature)
	}
}

// GiveUpAttempt decides against an attempt to switch, unless it is over. Parked tables keep their new names and their old
// definition, so that the app goes on with no DDL, and a RENAME that is still on its way does no harm.
func (s *State) GiveUpAttempt(table string, attempt int64) {
	if t := s.Find(table); t != nil && t.Altering != nil && t.Altering.Attempt == attempt && attempt != 0 {
		t.Altering.Attempt = 0
		s.NextGeneration(t)
	}
}

// Switch decides for an attempt: the table is from now on the generation that follows the parked one.
func (s *State) Switch(t *TableState) {
	*t = t.Later(2)
	t.Altering.Attempt = 0
	s.SetChangeLog(t, "")
	s.Use(generationFeature)
}

// HasRebuild reports whether c already lists the latest rebuild of a table, which may come from a newer catalog.
func (c *Catalog) HasRebuild(t *Table) bool {
	known := c.Table(t.Name)
	return known != nil && known.Rebuilt == t.Rebuilt
}

// LastRebuild is the attempt of the latest rebuild among the tables, or 0. A later one has a higher number.
func (c *Catalog) LastRebuild() (attempt int64) {
	for i := range c.Tables {
		attempt = max(attempt, c.Tables[i].Rebuilt)
	}
	return attempt
}

// RebuiltTable has a row for each copy of a table that was finished in its database. Its name is a stored format.
const RebuiltTable = ReservedPrefix + "rebuilt"
