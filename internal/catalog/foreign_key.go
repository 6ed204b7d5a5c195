package catalog

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// ForeignKey is one that leads from or to a sharded table. No physical table has it: the engine enforces it.
// It is no Feature, since a program that ignores it loses no row.
//
// Either table may be missing, as after a DROP TABLE with foreign_key_checks off. It then counts as empty.
type ForeignKey struct {
	Name string `json:"name"`
	// Table is the child, whose Columns hold values of the Parent's References.
	Table      string   `json:"table"`
	Columns    []string `json:"columns"`
	Parent     string   `json:"parent"`
	References []string `json:"references"`
	// Index is the unique index of the parent that the References had when the key was made, if that was known.
	Index    string `json:"index,omitempty"`
	OnDelete Action `json:"on_delete,omitempty"`
	OnUpdate Action `json:"on_update,omitempty"`
	// Native is set for a key between two tables at home, which that server enforces. It is listed
	// because its action changes rows that the other keys depend on.
	Native bool `json:"native,omitempty"`
}

// Action is what becomes of the children of a row that is deleted or changed. It is empty if the definition names none.
type Action string

// The actions.
const (
	NoAction Action = "NO ACTION"
	Restrict Action = "RESTRICT"
	Cascade  Action = "CASCADE"
	SetNull  Action = "SET NULL"
)

// Changes reports whether the action changes children, rather than refusing because of them.
func (a Action) Changes() bool { return a == Cascade || a == SetNull }

// Same reports whether another is the key of this name and table.
func (k ForeignKey) Same(other ForeignKey) bool {
	return strings.EqualFold(k.Name, other.Name) && strings.EqualFold(k.Table, other.Table)
}

// Clause is the key as a CREATE TABLE lists it, and as it follows ADD in an ALTER TABLE.
func (k ForeignKey) Clause() string {
	clause := "CONSTRAINT " + sqltext.Quote(k.Name) + " FOREIGN KEY (" + QuoteAll(k.Columns) + ") REFERENCES " +
		sqltext.Quote(k.Parent) + " (" + QuoteAll(k.References) + ")"
	if k.OnDelete != "" {
		clause += " ON DELETE " + string(k.OnDelete)
	}
	if k.OnUpdate != "" {
		clause += " ON UPDATE " + string(k.OnUpdate)
	}
	return clause
}

// QuoteAll is a list of names as SQL.
func QuoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = sqltext.Quote(name)
	}
	return strings.Join(quoted, ", ")
}

// KeysFrom lists the foreign keys of a table, by name, but for the native ones.
func (s *State) KeysFrom(table string) []ForeignKey {
	return s.keysWhere(func(k ForeignKey) bool { return !k.Native && strings.EqualFold(k.Table, table) })
}

// KeysTo lists the foreign keys that refer to a table, by name, but for the native ones.
func (s *State) KeysTo(table string) []ForeignKey {
	return s.keysWhere(func(k ForeignKey) bool { return !k.Native && strings.EqualFold(k.Parent, table) })
}

// NativeKeysTo lists the native keys that refer to a table, by name.
func (s *State) NativeKeysTo(table string) []ForeignKey {
	return s.keysWhere(func(k ForeignKey) bool { return k.Native && strings.EqualFold(k.Parent, table) })
}

// HasKeys reports whether a table is at either end of a listed key.
func (s *State) HasKeys(table string) bool {
	return slices.ContainsFunc(s.ForeignKeys, func(k ForeignKey) bool {
		return strings.EqualFold(k.Table, table) || strings.EqualFold(k.Parent, table)
	})
}

func (s *State) keysWhere(wanted func(ForeignKey) bool) (keys []ForeignKey) {
	for _, k := range s.ForeignKeys {
		if wanted(k) {
			keys = append(keys, k)
		}
	}
	slices.SortFunc(keys, func(a, b ForeignKey) int { return strings.Compare(a.Name, b.Name) })
	return keys
}

// RemoveKeys takes the foreign keys that match off the list.
func (s *State) RemoveKeys(match func(ForeignKey) bool) {
	s.ForeignKeys = slices.DeleteFunc(slices.Clone(s.ForeignKeys), match)
}

// RenameInKeys gives tables other names in every foreign key, all at once.
func (s *State) RenameInKeys(names map[string]string) {
	renamed := func(table string) string {
		for old, name := range names {
			if strings.EqualFold(old, table) {
				return name
			}
		}
		return table
	}
	for i := range s.ForeignKeys {
		k := &s.ForeignKeys[i]
		k.Table, k.Parent = renamed(k.Table), renamed(k.Parent)
	}
}

// IsKeyedView reports whether a name is among the KeyedViews.
func (s *State) IsKeyedView(name string) bool {
	return slices.ContainsFunc(s.KeyedViews, func(view string) bool { return strings.EqualFold(view, name) })
}

// keyedAtHome names the unsharded tables at either end of a foreign key, and their views.
func (c *Catalog) keyedAtHome() (names []string) {
	names = slices.Clone(c.KeyedViews)
	for _, k := range c.ForeignKeys {
		for _, name := range []string{k.Table, k.Parent} {
			if c.Table(name) == nil && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// Disturbs reports whether an action of a native key, by changing its columns, could break another listed key.
func (s *State) Disturbs(native ForeignKey, action Action) bool {
	overlaps := func(table string, columns []string) bool {
		return strings.EqualFold(table, native.Table) && slices.ContainsFunc(columns, func(name string) bool {
			return slices.ContainsFunc(native.Columns, func(own string) bool { return strings.EqualFold(own, name) })
		})
	}
	return action.Changes() && slices.ContainsFunc(s.ForeignKeys, func(k ForeignKey) bool {
		return overlaps(k.Parent, k.References) || !k.Native && action == Cascade && overlaps(k.Table, k.Columns)
	})
}

// Printed is the Clause as a server shows it, which leaves out the action that it takes for the default.
func (k ForeignKey) Printed(d dialect.Dialect) string {
	for _, action := range []*Action{&k.OnDelete, &k.OnUpdate} {
		if *action == Action(d.UnstatedAction()) {
			*action = ""
		}
	}
	return k.Clause()
}
