package plan

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// Role is how a scope serves its parent.
type Role uint8

// The roles of a scope.
const (
	Top      Role = iota
	Subquery      // in an expression
	Derived       // a derived table, a CTE, or the SELECT of an INSERT
	Arm           // of a set operation
)

// Scope is one query block of a statement, or the body of a write.
type Scope struct {
	*parse.Block
	Query    *parse.Query // nil for a write
	Role     Role
	Use      *parse.Expr // the expression that a Subquery belongs to
	Parent   *Scope
	Children []*Scope
	From     []*Source
	// References are the sources that read a Derived scope. A CTE may have several.
	References []*Source
	// Outputs is the select list with its stars expanded, or nil if their columns are not known.
	Outputs []Output

	// Correlated is set if the scope names a column or a CTE from outside itself.
	// Until the plan is resolved, an unqualified column may do so unseen.
	Correlated bool
	// Sharded and Unsharded are set if such a table is named in or below the scope.
	Sharded, Unsharded bool
	// Aggregated is set if the scope groups its rows, and CallsAggregate if it does so for more than a GROUP BY.
	Aggregated, CallsAggregate bool
	// UnknownCalls are the calls of stored or loadable functions that stand where an aggregate could.
	UnknownCalls []*parse.Expr
	// Whole names a feature that needs all rows in one statement.
	Whole string

	ctes     []cte // those that its sources can name
	noParent bool  // it cannot see its parent's sources
	// inAggregate is set if it lies within the arguments of one of its parent's aggregates.
	inAggregate bool
	confines    []term
	merged      map[*parse.Join][]term // the equalities of USING and NATURAL
}

type cte struct {
	*parse.CTE
	scope *Scope
}

// Output is one column of a query's result.
type Output struct {
	Name string
	// Expr has no span if the column is one of a star's.
	Expr *parse.Expr
	Item *parse.Item
}

// Scalar reports whether the scope is a subquery that stands for one value or row.
func (s *Scope) Scalar() bool {
	return s.Use != nil && s.Use.Kind == parse.Subquery && s.Use.Name == ""
}

// Exists reports whether only the presence of a row matters.
func (s *Scope) Exists() bool { return s.Use != nil && s.Use.Name == "EXISTS" }

// Mergeable reports whether the query only joins, filters and projects. A server
// merges such a derived table into its parent, and it distributes over a union of its input.
func (s *Scope) Mergeable() bool {
	q := s.Query
	return q != nil && q.Arms == nil && !s.Aggregated && !q.Distinct && s.Whole == "" && s.UnknownCalls == nil &&
		q.Limit == nil && q.OrderBy == nil
}

// Quantified reports whether the scope is an EXISTS, IN, ANY or ALL subquery, or an arm of one.
func (s *Scope) Quantified() bool {
	for s.Role == Arm {
		s = s.Parent
	}
	return s.Role == Subquery && !s.Scalar()
}

// IgnoresGroupBy reports whether MySQL and MariaDB run the query without its GROUP BY, which they take to be needless.
func (s *Scope) IgnoresGroupBy() bool {
	return s.Quantified() && s.Query.GroupBy != nil && !s.CallsAggregate && s.Query.Having == nil && s.Whole == ""
}

// Has reports whether a part of one of the scope's own expressions matches.
func (s *Scope) Has(match func(*parse.Expr) bool) bool {
	return slices.ContainsFunc(s.Exprs, func(e *parse.Expr) bool { return e.Contains(match) })
}

// HasWithin is Has for the scope and all below it.
func (s *Scope) HasWithin(match func(*parse.Expr) bool) bool {
	return s.Has(match) || slices.ContainsFunc(s.Children, func(child *Scope) bool { return child.HasWithin(match) })
}

// InNestedCTE reports whether the scope lies in a CTE that is defined within another.
func (s *Scope) InNestedCTE() bool {
	depth := 0
	for ; s.Parent != nil; s = s.Parent {
		if s.Parent.WithClause.Encloses(s.Query.Span) {
			depth++
		}
	}
	return depth > 1
}

// Encloses reports whether inner is s or lies below it.
func (s *Scope) Encloses(inner *Scope) bool {
	for inner != nil && inner != s {
		inner = inner.Parent
	}
	return inner == s
}

// MergesColumns reports whether a USING or NATURAL join makes one column of two.
func (s *Scope) MergesColumns() bool { return slices.ContainsFunc(s.Joins, (*parse.Join).Merges) }

// Source is a table, a derived table, a reference to a CTE or a table function of a scope.
type Source struct {
	*parse.Source
	Scope *Scope
	// Logical is nil unless the source is a sharded table.
	Logical *catalog.Table
	// Unsharded is set for a table at home, and Watched if writes to it are routed all the same.
	Unsharded, Watched bool
	// Copied is set for such a table if it may be read in any database.
	Copied bool
	// Derived is the query of a derived table or a CTE.
	Derived *Scope
	// CTE is the definition that the source names, or nil.
	CTE *parse.CTE
	// Nullable is set if an outer join may supply NULLs in place of its rows.
	Nullable bool

	// Fields are its columns, or nil if they are not known.
	Fields []*Field
	// Native are the expressions that only the table itself can evaluate, and a copy
	// of its rows cannot: DEFAULT(column) and MATCH … AGAINST.
	Native []*parse.Expr

	// Filter holds for every row of the source that can affect the result.
	Filter *Cond
	// Confines holds for the source in every row that its scope yields.
	Confines *Cond
	// Pushable and Implied may be applied to the source's rows before any join.
	Pushable []*parse.Expr
	Implied  []Implied
	// Equalities are what each of its rows must meet in some other source to affect the result.
	Equalities []Equality
	// StandIn is the label of a derived table that takes its place. Two tables of one scope
	// may share a label, as a.orders and b.orders do, but two derived tables may not.
	StandIn string
	// Qualifiers are the places where a column names it.
	Qualifiers []parse.Span
	// Renames turn the source into one physical table, and Requalify drops the schema from its columns.
	Renames, Requalify []Rename

	terms []term
}

// IsTable reports whether the source is a stored table.
func (s *Source) IsTable() bool { return s.Logical != nil || s.Unsharded }

// Field is a column of a source.
type Field struct {
	dialect.Field
	// Used is set if the statement reads it.
	Used bool
	// Expr is what a derived table selects for it. It is nil for a set operation.
	Expr *parse.Expr
}

// Field returns the column of that name, or nil.
func (s *Source) Field(name string) *Field {
	if i := slices.IndexFunc(s.Fields, func(f *Field) bool { return strings.EqualFold(f.Name, name) }); i >= 0 {
		return s.Fields[i]
	}
	return nil
}

// Picked reports whether the conditions name a sharded table's rows by ID, key or parent.
func (s *Source) Picked() bool {
	return s.Filter.Picks(func(c *Cond) bool { return c.Subquery == nil })
}

// Hides reports whether the statement reads something of the table that a star leaves out.
func (s *Source) Hides() bool {
	return len(s.Native) > 0 || slices.ContainsFunc(s.Fields, func(f *Field) bool { return f.Used && f.Invisible })
}

// Column is one of the columns that say where a row lies.
type Column uint8

// The columns that route.
const (
	NoColumn Column = iota
	ID
	Key
	Parent
)

// Column classifies a column name of a sharded source.
func (s *Source) Column(name string) Column {
	switch t := s.Logical; {
	case t == nil || name == "":
		return NoColumn
	case strings.EqualFold(name, t.ID):
		return ID
	case strings.EqualFold(name, t.Key):
		return Key
	case strings.EqualFold(name, t.Parent):
		return Parent
	}
	return NoColumn
}

// Named refers to one of the columns that route.
func (s *Source) Named(column Column) Ref {
	return Ref{s, [...]string{ID: s.Logical.ID, Key: s.Logical.Key, Parent: s.Logical.Parent}[column]}
}

// Mutable reports whether a column is a mutable key or parent.
func (s *Source) Mutable(column Column) bool {
	return column == Key && s.Logical.MutableKey || column == Parent && s.Logical.MutableParent
}
