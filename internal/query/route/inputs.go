package route

import (
	"database/sql/driver"
	"maps"

	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// Inputs are the parts of a statement that are read first, and stand in it as carried rows.
type Inputs struct {
	Queries   map[*plan.Scope]Result
	Sources   map[*plan.Source]*carry.Table
	Semijoins map[*plan.Source][]Semijoin
	// Scratch names the temporary table that stands for each target of a write on the general path.
	Scratch map[*plan.Source]string
}

// Result is a materialized query.
type Result struct {
	Table *carry.Table
	// Constants has, for each column, the constant that the query selects, or nil.
	// It is written again rather than carried, since a literal has no one type.
	Constants []*parse.Expr
	// Literal is set if the one column's integers mean the same when written out.
	Literal bool
}

// Integers returns the distinct values of a Literal result, once it is loaded.
func (r Result) Integers() ([]driver.Value, bool) {
	if !r.Literal {
		return nil, false
	}
	return r.Table.Integers(0)
}

// Semijoin keeps the rows of a table whose Column equals a value in carried rows.
type Semijoin struct {
	Column string
	From   *carry.Table
	Index  int // of the column of From
	// Integers is set if both columns are integers. Otherwise they have one type and collation.
	Integers bool
}

// Values returns the values to match, if they are known.
func (s Semijoin) Values() ([]driver.Value, bool) {
	if s.Integers {
		return s.From.Integers(s.Index)
	}
	return s.From.Distinct(s.Index)
}

// None reports whether there are no Inputs, nor any room to add them.
func (in Inputs) None() bool { return in.Queries == nil && in.Sources == nil && in.Semijoins == nil }

// Clone returns Inputs that can be added to.
func (in Inputs) Clone() Inputs {
	clone := Inputs{map[*plan.Scope]Result{}, map[*plan.Source]*carry.Table{}, map[*plan.Source][]Semijoin{}, map[*plan.Source]string{}}
	maps.Copy(clone.Queries, in.Queries)
	maps.Copy(clone.Sources, in.Sources)
	maps.Copy(clone.Semijoins, in.Semijoins)
	return clone
}

// Unloaded returns Inputs that prune nothing, as before their rows were read.
func (in Inputs) Unloaded() Inputs {
	unloaded := Inputs{Queries: map[*plan.Scope]Result{}, Sources: in.Sources}
	for scope, result := range in.Queries {
		unloaded.Queries[scope] = Result{Table: result.Table}
	}
	return unloaded
}

// Materialized reports whether a scope is one of the Queries.
func (in Inputs) Materialized(s *plan.Scope) bool { return in.Queries[s].Table != nil }

// Remaining returns the stored tables in and below a scope that are read in place.
func (in Inputs) Remaining(s *plan.Scope) (tables []*plan.Source) {
	if in.Materialized(s) {
		return nil
	}
	for _, source := range s.From {
		if source.IsTable() && in.Sources[source] == nil {
			tables = append(tables, source)
		}
	}
	for _, child := range s.Children {
		tables = append(tables, in.Remaining(child)...)
	}
	return tables
}
