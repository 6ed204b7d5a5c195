package plan

import (
	"slices"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// planWatched plans a write to one of the catalog's Watched tables that names no sharded one. Any other text keeps the plan that it has.
func (pl *Planner) planWatched(plain *Plan) *Plan {
	if len(pl.watched) == 0 || plain.Verb == classify.Read {
		return plain
	}
	p := &Plan{Result: classify.Scan(pl.Dialect.Syntax, plain.Text, pl.watched)}
	switch {
	case p.Mention == "":
	case p.Verb == classify.Write && p.Routable && len(classify.Split(pl.Dialect.Syntax, p.Text)) == 1:
		if p.Err = pl.build(p, p.Text); p.Err != nil || p.Write != nil && p.Write.Watched {
			return p
		}
	case slices.ContainsFunc(classify.Split(pl.Dialect.Syntax, p.Text), pl.setsForWatched):
		p.Err = p.Refusef(refusal.Statement, "SET STATEMENT cannot reach all the databases that this table concerns; "+
			"send a plain SET before the statement, on the same connection")
		return p
	case slices.ContainsFunc(classify.Split(pl.Dialect.Syntax, p.Text), pl.writesWatched):
		p.Err = p.Refusef(refusal.Statement, "other databases depend on this table's rows, so a write to it must be routed; "+
			"send one plain INSERT, REPLACE, UPDATE or DELETE at a time")
		return p
	}
	return plain
}

// setsForWatched reports whether MariaDB's SET STATEMENT … FOR stands before a write of a watched table, or before DDL that names one.
func (pl *Planner) setsForWatched(s classify.Statement) bool {
	return s.StartsWith("SET", "STATEMENT") &&
		(pl.writesWatched(s) || s.Verb() == classify.Define && classify.Scan(pl.Dialect.Syntax, s.Text, pl.watched).Mention != "")
}

// writesWatched reports whether a statement may change the rows of a watched table, now or when it is executed.
func (pl *Planner) writesWatched(s classify.Statement) bool {
	if dynamic := s.Dynamic(); len(dynamic) == 1 && dynamic[0].Kind == sqltext.String && !s.IsDDL() {
		s = classify.One(pl.Dialect.Syntax, pl.Dialect.Value(dynamic[0]))
	}
	if !s.ChangesRows() && !s.At(0).Is("LOAD") {
		return false
	}
	p := &Plan{Result: classify.Scan(pl.Dialect.Syntax, s.Text, pl.watched)}
	return p.Mention != "" && (pl.build(p, s.Text) != nil || p.Write != nil && p.Write.Watched)
}

// watches reports whether a table at home is one of the catalog's Watched.
func (pl *Planner) watches(s *Source) bool {
	d := pl.Dialect
	return (s.Schema == "" || d.SameTable(s.Schema, d.Schema)) &&
		slices.ContainsFunc(pl.watched[len(s.Name)], func(name string) bool { return d.SameTable(name, s.Name) })
}
