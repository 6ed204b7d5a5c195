package plan

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index/directory"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Unique is what a statement has to do with directories. Most have nothing, and then the plan's is nil.
type Unique struct {
	// Keeps is set if the statement may change entries.
	Keeps bool
	// Ignore and Replace are set by those modifiers of a write.
	Ignore, Replace bool
	// Conflicts lists the columns that each of SQLite's ON CONFLICT clauses names.
	Conflicts [][]string
	Lookup    *Lookup
}

// Lookup is a condition that gives every column of a unique index its value.
type Lookup struct {
	Source *Source
	Table  *directory.Table
	Index  *directory.Index
	// Values has, for each row that can match, a literal or placeholder for each part.
	Values [][]*parse.Expr
	Lock   directory.Lock
}

// maxLookups is about where reading entries one by one costs as much as asking every table.
const maxLookups = 64

// Directories returns the unique indexes of a table, or nil unless it has a directory.
func (pl *Planner) Directories(t *catalog.Table) *directory.Table { return pl.directories[t] }

// ChangesEntries reports whether a write may change the entries of one of its targets.
func (pl *Planner) ChangesEntries(p *Plan, target *Source) bool {
	t, change := pl.Directories(target.Logical), p.Statement.Change
	return t != nil && (change == nil || change.Delete ||
		slices.ContainsFunc(change.Set, func(a parse.Assignment) bool { return t.DependsOn(a.Column.Name) }))
}

func (pl *Planner) unique(p *Plan) *Unique {
	if !slices.ContainsFunc(p.Sharded, func(s *Source) bool { return pl.Directories(s.Logical) != nil }) {
		return nil
	}
	u := &Unique{Lookup: pl.lookup(p)}
	u.Keeps = p.Write != nil && slices.ContainsFunc(p.Write.Targets, func(s *Source) bool { return pl.ChangesEntries(p, s) })
	if u.Keeps {
		u.readModifiers(p)
	} else if u.Lookup == nil {
		return nil
	}
	return u
}

func (u *Unique) readModifiers(p *Plan) {
	stmt, in := p.Statement, p.Statement.Insert
	for _, t := range sqltext.Tokens(p.syntax, stmt.Source(parse.Span{Start: p.Root.WithClause.End, End: p.Root.From[0].Start})) {
		u.Ignore, u.Replace = u.Ignore || t.Is("IGNORE"), u.Replace || t.Is("REPLACE")
	}
	if in == nil || !p.syntax.SQLite {
		return
	}
	tokens := sqltext.Tokens(p.syntax, stmt.Text)
	for i := range len(tokens) - 2 {
		if !tokens[i].Is("ON") || !tokens[i+1].Is("CONFLICT") {
			continue
		}
		var columns []string
		for j := i + 2; j+1 < len(tokens) && tokens[i+2].Is("(") && !tokens[j].Is(")"); j++ {
			if tokens[j].IsAny("(", ",") {
				columns = append(columns, tokens[j+1].Unquoted())
			}
		}
		u.Conflicts = append(u.Conflicts, columns)
	}
}

func (pl *Planner) lookup(p *Plan) *Lookup {
	lock, ok := p.lookupLock()
	if !ok || p.Point != nil || p.Stateful != "" || p.Statement.Insert != nil {
		return nil
	}
	for _, s := range p.Sharded {
		t := pl.Directories(s.Logical)
		if t == nil || slices.ContainsFunc(p.Sharded, func(other *Source) bool { return other != s && other.Logical == s.Logical }) {
			continue
		}
		for _, index := range t.Directories {
			if values := p.pinned(s, index); values != nil && index.Ready && index.Where == "" {
				return &Lookup{Source: s, Table: t, Index: index, Values: values, Lock: lock}
			}
		}
	}
	return nil
}

// lookupLock is the lock that the entries need. A statement that must not wait for rows must not wait for entries.
func (p *Plan) lookupLock() (lock directory.Lock, ok bool) {
	if p.Write != nil {
		return directory.Exclusive, true
	}
	if !p.Locks {
		return directory.NoLock, true
	}
	lock = directory.Shared
	for _, clause := range p.Statement.Locks {
		if clause.Waiting != parse.Waits {
			return lock, false
		} else if clause.Exclusive() {
			lock = directory.Exclusive
		}
	}
	return lock, true
}

// pinned lists every combination of values that the conditions leave for an index's columns, or nil.
func (p *Plan) pinned(s *Source, index *directory.Index) [][]*parse.Expr {
	rows := [][]*parse.Expr{nil}
	for _, part := range index.Parts {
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
