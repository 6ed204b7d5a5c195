package plan

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// Lookup is a condition that gives every column of a unique or global index its value.
type Lookup struct {
	Source *Source
	Table  *index.Table
	Index  *index.Valued
	// Values has, for each key that can match, a literal or placeholder for each part.
	Values [][]*parse.Expr
	Lock   index.Lock
}

// maxLookups is about where reading entries one by one costs as much as asking every table.
const maxLookups = 64

// Indexes returns the global indexes of a table, or nil if it has none.
func (pl *Planner) Indexes(t *catalog.Table) *index.Table { return pl.indexes[t] }

// Maintains reports whether a write may change the entries of one of its targets.
func (pl *Planner) Maintains(p *Plan, target *Source) bool {
	t, change := pl.Indexes(target.Logical), p.Statement.Change
	if t == nil || change == nil {
		return t != nil && (t.Valued != nil || t.ChangeLog != nil || p.Write.Displaces)
	}
	return change.Delete || slices.ContainsFunc(change.Set, func(a parse.Assignment) bool {
		owner := p.owners[a.Column]
		return t.DependsOn(a.Column.Name) && (owner == nil || owner == target)
	})
}

// UsesIndexes reports whether the statement reads or changes a directory, or may change which rows are displaced.
func (p *Plan) UsesIndexes() bool { return p.Lookup != nil || p.Write != nil && p.Write.Maintains }

// EntryLock is the lock that a local index on a table's column would get, with its option. It shows
// entries that are newer than the transaction's snapshot, and keeps other rows from being given the value.
func (p *Plan) EntryLock(t *catalog.Table) (lock index.Lock, option string) {
	if p.Write != nil {
		lock = index.Shared
		if slices.ContainsFunc(p.Write.Targets, func(s *Source) bool { return s.Logical == t }) {
			lock = index.Exclusive
		}
	}
	for _, clause := range p.Statement.Locks {
		switch {
		case clause.Waiting == parse.SkipLocked && p.Write == nil:
			return index.NoLock, ""
		case clause.Exclusive():
			lock = index.Exclusive
		}
		lock = max(lock, index.Shared)
		if clause.Waiting != parse.SkipLocked {
			option = max(option, clause.Option)
		}
	}
	return lock, option
}

func (pl *Planner) lookup(p *Plan) *Lookup {
	// A statement that must not wait for rows must not wait for entries.
	impatient := slices.ContainsFunc(p.Statement.Locks, func(l parse.Lock) bool { return l.Waiting != parse.Waits })
	if impatient || p.Point != nil || p.Stateful != "" || p.Statement.Insert != nil {
		return nil
	}
	for _, s := range p.Sharded {
		t := pl.Indexes(s.Logical)
		if t == nil || slices.ContainsFunc(p.Sharded, func(other *Source) bool { return other != s && other.Logical == s.Logical }) {
			continue
		}
		if s.Filter.Point(ID) != nil {
			continue
		}
		for _, u := range t.Valued {
			// Rows that are picked otherwise lie in few tables, and their value may have many entries.
			if values := p.pinned(s, u); values != nil && u.Ready && u.Where == "" && (!u.NonUnique || !s.Picked()) {
				lock, _ := p.EntryLock(s.Logical)
				return &Lookup{Source: s, Table: t, Index: u, Values: values, Lock: lock}
			}
		}
	}
	return nil
}

// pinned lists every combination of values that the conditions leave for an index's columns, or nil.
func (p *Plan) pinned(s *Source, u *index.Valued) [][]*parse.Expr {
	rows := [][]*parse.Expr{nil}
	for _, part := range u.Parts {
		values := p.equalTo(s, part.Column)
		if len(values) == 0 || len(rows)*len(values) > maxLookups {
			return nil
		}
		var longer [][]*parse.Expr
		for _, row := range rows {
			for _, v := range values {
				longer = append(longer, append(slices.Clip(row), v))
			}
		}
		rows = longer
	}
	return rows
}

func (p *Plan) equalTo(s *Source, column string) []*parse.Expr {
	is := func(e *parse.Expr) bool {
		// The table has the column, so where it stands alone an unqualified name is that.
		e = e.Bare()
		return e.Kind == parse.Column && strings.EqualFold(e.Name, column) &&
			(p.Ref(e).Source == s || e.Qualifier == "" && len(s.Scope.From) == 1)
	}
	unknown := func(e *parse.Expr) bool { return !IsValue(e) || e.Bare().Kind == parse.Subquery }
	for _, t := range s.terms {
		var values []*parse.Expr
		switch equals := t.Expr != nil && t.Kind == parse.Compare && (t.Name == "=" || t.Name == "=="); {
		case equals && is(t.Args[0]), t.Expr != nil && t.Kind == parse.In && !t.Negated && t.Query == nil && is(t.Args[0]):
			values = t.Args[1:]
		case equals && is(t.Args[1]):
			values = t.Args[:1]
		}
		if len(values) > 0 && !slices.ContainsFunc(values, unknown) {
			return values
		}
	}
	return nil
}
