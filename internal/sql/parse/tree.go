// Package parse finds the structure of a statement that names a sharded table:
// its tables, clauses and expressions, each with its exact place in the text.
// It does not judge whether the SQL is valid. The server does that, on the
// original text with only names spliced in.
package parse

// Span is text[Start:End]. The zero Span is an absent clause.
type Span struct{ Start, End int }

// Empty reports whether the span holds no text.
func (s Span) Empty() bool { return s.End <= s.Start }

// Encloses reports whether inner lies within s.
func (s Span) Encloses(inner Span) bool { return s.Start <= inner.Start && inner.End <= s.End }

// At is the empty span at an offset, for inserting text.
func At(offset int) Span { return Span{offset, offset} }

// Statement is one of a query, an insert or a change.
type Statement struct {
	Text   string
	Query  *Query
	Insert *Insert
	Change *Change

	Params []Span // every placeholder, in order
	Locks  []Lock // every locking clause, of any query
	Tokens int
	// Executable is set if a comment holds SQL that the server runs, as /*!80000 … */ does.
	Executable bool
	// Stateful names something, such as a user variable, that lives in one connection.
	Stateful string
	// Variables are its user variables, as they are written.
	Variables []string
	// Ignore and Replace are set by those modifiers of a write, and by REPLACE as its verb.
	Ignore, Replace bool
}

// Source returns the text of a span.
func (s *Statement) Source(span Span) string { return s.Text[span.Start:span.End] }

// Block is what a SELECT, an UPDATE and a DELETE have in common.
type Block struct {
	With      []*CTE
	Recursive bool
	// WithClause is the text of With.
	WithClause Span
	Sources    []*Source
	// Joins lists each join after those within its operands.
	Joins []*Join
	// Irregular is set if joins nest without parentheses, so that Joins may not give their operands.
	Irregular bool
	Where     *Expr
	OrderBy   []Order
	Limit     *Limit
	// Exprs lists every outermost expression of the block.
	Exprs []*Expr
}

// Query is a SELECT, or a set operation on Arms.
type Query struct {
	Span
	Block
	Arms []*Query

	Head      Span // SELECT with its hints and options
	Distinct  bool
	Buffered  bool   // by SQL_BUFFER_RESULT
	Outermost []Span // the options that change no result, and that no nested SELECT may have
	Items     []Item
	From      Span // the FROM and WHERE clauses
	GroupBy   []*Expr
	Having    *Expr
	Grouping  Span // the GROUP BY and HAVING clauses
	Body      Span // everything before LIMIT and the locking clause
	Locks     []Lock
	Lock      Span // the text of Locks
	// Whole names a feature that needs all rows in one statement, such as ROLLUP.
	Whole string
}

// CTE is a query named by WITH.
type CTE struct {
	Name    string
	Columns []string
	Query   *Query
}

// Item is one entry of a select list.
type Item struct {
	Span
	Expr  *Expr
	Alias string
	// Name is the alias or else, unless the item is a column, the name that a server makes of its text.
	Name string
}

// Order is one term of an ORDER BY.
type Order struct {
	Expr *Expr
	Desc bool
	// Nulls is "FIRST", "LAST", or empty for NULL as the lowest value.
	Nulls string
}

// Limit is a LIMIT clause. Offset may be nil.
type Limit struct{ Count, Offset *Expr }

// HasParam reports whether there is a LIMIT with a placeholder. It may be the statement's only one, so it must stay one:
// a driver sends a statement without any as text, which is parsed each time and shows six digits of a FLOAT.
func (l *Limit) HasParam() bool {
	return l != nil && (l.Count.Bare().Kind == Param || l.Offset != nil && l.Offset.Bare().Kind == Param)
}

// Source is a table, a derived table (Query) or a table function (no Name).
type Source struct {
	Span
	Table        Span // the name, with its schema
	Partition    Span
	Hints        Span
	Schema, Name string
	Alias        string
	Query        *Query
	Columns      []string // the names that a derived table gives its columns
	Lateral      bool
}

// JoinKind says which operands of a join keep their rows that find no match.
type JoinKind uint8

// The kinds of join.
const (
	InnerJoin JoinKind = iota
	LeftJoin
	RightJoin
	FullJoin
)

// Join joins Sources[Start:Mid] with Sources[Mid:End].
type Join struct {
	Kind            JoinKind
	Start, Mid, End int
	On              *Expr
	Using           []string
	Natural         bool
}

// Merges reports whether the join makes one column of two that have the same name.
func (j *Join) Merges() bool { return j.Natural || j.Using != nil }

// Preserves reports whether the operand with source i keeps its rows that find no match.
func (j *Join) Preserves(i int) bool {
	return j.Kind == FullJoin || j.Kind == LeftJoin && i < j.Mid || j.Kind == RightJoin && i >= j.Mid
}

// Extends reports whether the join may put NULLs in place of source i.
func (j *Join) Extends(i int) bool {
	return j.Kind == FullJoin || j.Kind != InnerJoin && !j.Preserves(i)
}

// Label is the name by which columns refer to the source.
func (s *Source) Label() string {
	if s.Alias != "" {
		return s.Alias
	}
	return s.Name
}

// Assignment is column = value.
type Assignment struct{ Column, Value *Expr }

// Insert is an INSERT or a REPLACE. Its table is Sources[0].
type Insert struct {
	Block
	Columns []string
	List    Span // the column list with its parentheses
	Rows    []Row
	Set     bool // INSERT … SET: one Row, without parentheses
	Select  *Query
	// RowAlias names the new row in Updates. It is empty if its columns are renamed.
	RowAlias string
	// RowColumns is the list that renames them, with its parentheses.
	RowColumns Span
	Updates    []Assignment // of ON DUPLICATE KEY UPDATE or ON CONFLICT
	// Upsert is those clauses. If there are none, it is an empty span where they would stand.
	Upsert Span
	// Conflicts lists the columns that each ON CONFLICT names.
	Conflicts [][]string
	Returning Span
}

// Row is the values of one new row.
type Row struct {
	Span
	Values []*Expr
}

// Change is an UPDATE or a DELETE.
type Change struct {
	Block
	Delete bool
	// Targets are the tables that a multi-table DELETE deletes from.
	Targets []string
	Head    Span // UPDATE or DELETE, with its hints and modifiers
	Tables  Span // the table references
	From    Span // those of SQLite's UPDATE … FROM
	Set     []Assignment
	// Assignments is the text of Set.
	Assignments Span
	Filter      Span // the WHERE clause; if there is none, an empty span where it would stand
	Ordering    Span // ORDER BY and LIMIT
	Returning   Span
}

// Kind is the class of an expression.
type Kind uint8

// The kinds of expression. What the router need not understand is an Operation on its Args.
const (
	Operation Kind = iota
	Column         // Qualifier.Name
	Star           // Qualifier.*
	Integer        // Name is its digits, with any sign
	Text           // Name is its value
	Null
	Default
	Param    // Index counts the placeholders before it
	Constant // any other literal
	Variable // Name is UserVariable for @a
	Call     // Name in upper case
	Paren
	Tuple
	Interval
	And
	Or
	Not
	Compare  // Name is the operator
	Between  // Args are the value, low and high
	In       // Args are the value and the list, or the value and Query
	Subquery // Name is "EXISTS", "ANY", "ALL", "SOME", or empty for a scalar
)

// UserVariable is the Name of a Variable that is not the server's own.
const UserVariable = "@"

// Expr is an expression.
type Expr struct {
	Span
	Kind     Kind
	Negated  bool // NOT IN, NOT BETWEEN
	Distinct bool // COUNT(DISTINCT …)
	Window   bool // has an OVER clause
	Modified bool // a call with more than a list of arguments, such as FILTER
	Boolean  bool // MATCH … AGAINST (… IN BOOLEAN MODE)

	Qualifier, Name string
	// Inner is a column's qualifier with its schema, or what the parentheses of an IN hold.
	Inner Span
	Index int
	// Arithmetic is set if only operators on numbers stand between Args.
	Arithmetic bool
	// Divisions counts the / operators between Args.
	Divisions int
	Args      []*Expr
	Query     *Query
	// Mentions are the unqualified names in a clause that is not parsed, such as a
	// window's. Each may be a column or a keyword.
	Mentions []*Expr
}

// Bare returns the expression inside any parentheses.
func (e *Expr) Bare() *Expr {
	for e.Kind == Paren {
		e = e.Args[0]
	}
	return e
}

// Walk visits e and, while visit returns true, its arguments. It does not enter subqueries.
func (e *Expr) Walk(visit func(*Expr) bool) {
	if e != nil && visit(e) {
		for _, arg := range e.Args {
			arg.Walk(visit)
		}
	}
}

// Contains reports whether e or one of its arguments, at any depth, matches.
func (e *Expr) Contains(match func(*Expr) bool) (found bool) {
	e.Walk(func(e *Expr) bool {
		found = found || match(e)
		return !found
	})
	return found
}
