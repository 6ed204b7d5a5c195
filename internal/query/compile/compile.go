// Package compile turns a plan, the facts about its columns and the catalog into a
// tree of operators. Every strategy is chosen here, and every refusal is made here
// but those of size and of the values that a write brings. It does no I/O.
//
// Read query.go first: it chooses how a SELECT runs, and each strategy has a file. Writes start in write.go.
package compile

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/physical"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Input is one execution of a plan.
type Input struct {
	Planner *plan.Planner
	Plan    *plan.Plan
	// Located is the Planner's catalog with a locator. It may be nil if no ID needs one.
	Located *catalog.Catalog
	Args    []driver.NamedValue
	Now     catalog.Present
	Facts   *describe.Facts
	operator.Members
	Limits operator.Limits
	// Displaced is nil unless a table has a mutable key or parent.
	Displaced *route.Displaced

	// WantsRows is set for a Query, and Prepared for a sql.Stmt.
	WantsRows, Prepared     bool
	Replica, RequirePruning bool
	// General is set if the fast strategies must be passed over.
	General bool
	// Shares is set if a read must lock its rows, as with LOCK IN SHARE MODE.
	Shares bool
	// StepsApart is set if statements that follow each other can share no snapshot.
	StepsApart bool
	// AwayFromHome is set if the transaction lets home's connection have no temporary table.
	AwayFromHome bool
	// Once is set if no statement may be one that is kept prepared.
	Once bool
	// FoundRows is set if RowsAffected counts the rows that a write matches.
	FoundRows bool
	// Confined has the tables in which a unique index has found the statement's values. It is nil unless one was asked.
	Confined *route.Confined
	Attempt  Attempt
	// Guard, unless nil, must be given the rows that a write changes.
	Guard operator.Guard
}

// Program is a compiled statement.
type Program struct {
	Root operator.Operator
	// Scanned are the tables that it does not reach by IDs alone. It is right only
	// while the catalog lists every place of theirs that has rows.
	Scanned []*catalog.Table

	carried int // tables named so far
}

// ErrUndescribed means that Input.Facts lack something. Compile again after Facts.Learn.
var ErrUndescribed = errors.New("the statement's columns have not been described")

// Compile returns the operators for a statement that names a sharded table.
func Compile(in *Input) (*Program, error) {
	c := &compiler{in: in, program: &Program{}, dialect: in.Planner.Dialect, plan: in.Plan, args: in.Args}
	if in.Shares {
		c.lock = c.dialect.Locks().ShareLock()
	}
	var err error
	if in.Plan.Write == nil {
		c.program.Root, err = reading{c}.compile()
	} else {
		c.program.Root, err = writing{c}.compile()
	}
	return c.program, err
}

// compiler compiles one plan: the user's, or that of a read which a write needs first.
type compiler struct {
	in      *Input
	program *Program
	dialect dialect.Dialect
	plan    *plan.Plan
	args    []driver.NamedValue
	// lock is taken by reads that have no locking clause: what a write reads must stay so until it is done.
	lock    string
	sqlMode string
	// floats is set if the user's result has a FLOAT.
	floats bool

	results map[*plan.Scope]*result // nil for a query whose values cannot be carried
	judged  *exactness
	shared  *physical.Execution
}

// newTable declares carried rows.
func (c *compiler) newTable(of string, columns []dialect.Carried) *carry.Table {
	c.program.carried++
	return &carry.Table{
		Name: fmt.Sprint("_rows", c.program.carried), Of: of, Columns: columns, Carrier: c.dialect.Carrier(), SQLMode: c.sqlMode,
	}
}

func columnName(i int) string { return "_c" + strconv.Itoa(i) }

// undescribed lets the compiler go on past a missing fact, so that one round of questions fetches many.
type undescribed struct{ err error }

// fatal reports whether compiling must stop at err.
func (u *undescribed) fatal(err error) bool {
	if err != nil {
		u.err = err
	}
	return err != nil && !errors.Is(err, ErrUndescribed)
}
