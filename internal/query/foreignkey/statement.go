package foreignkey

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Engine runs logical statements in the user's session, and enforces no key on them.
type Engine interface {
	Run(context.Context, Request) (operator.Result, error)
	Describe(Request) (operator.Description, error)
	// Define describes a table. It returns nil for one that does not exist.
	Define(ctx context.Context, table string) (*Definition, error)
	// LockAll takes the write locks of the databases where those stand in for the locks of rows.
	LockAll(context.Context) error
}

// Request is a statement for an Engine. Its placeholders are bare question marks.
type Request struct {
	SQL  string
	Args []driver.Value
	// Rows is set for a Query.
	Rows bool
	// Whole is set for the user's own statement, which the engine has, and Users for a part of its text.
	Whole, Users bool
	// Nearby has a database of the transaction answer, from its copy of a reference table.
	Nearby bool
	Guard  operator.Guard
}

// Statement enforces the keys on one execution of the user's write.
type Statement struct {
	Engine  Engine
	Planner *plan.Planner
	Session *session.Session
	// MaxBytes bounds the rows of one read.
	MaxBytes int
	// FoundRows is set if a count of affected rows includes those that were left unchanged.
	FoundRows bool

	// enclosed is set within atomically. Doubts are the violations that SQLite's rules let the rest of the statement mend.
	enclosed bool
	doubts   []doubt
}

// Concerns reports whether a write may need a check or an action, or makes a parent.
func Concerns(c *catalog.Catalog, p *plan.Plan) bool {
	return len(c.ForeignKeys) > 0 && p.Write != nil && slices.ContainsFunc(p.Write.Targets, write{plan: p, catalog: c}.Covers)
}

// Plan returns the operators for the user's write, whose arguments are one for each placeholder.
func (s *Statement) Plan(ctx context.Context, p *plan.Plan, args []driver.Value, wantsRows bool) (operator.Operator, error) {
	w := write{Statement: s, catalog: s.Planner.Catalog, plan: p, args: args}
	for _, target := range p.Write.Targets {
		if w.catalog.IsKeyedView(nameOf(target)) {
			return nil, refusal.Statement.Errorf(target.Name, "a write through this view would pass by the foreign keys of its table; "+
				"name the table itself")
		}
	}
	w.request = Request{Whole: true, Rows: wantsRows}
	return w.operator(ctx)
}

// write is the user's statement, or one that carries out an action.
type write struct {
	*Statement
	catalog *catalog.Catalog
	plan    *plan.Plan
	args    []driver.Value
	request Request

	// path lists the keys whose actions have led to it, and updated the tables that the writes on that way have updated.
	path    []catalog.ForeignKey
	updated []string
	// scan is that of the write at the start of the path.
	scan scan
}

func (w write) operator(ctx context.Context) (operator.Operator, error) {
	if w.plan.Statement.Insert != nil {
		return w.planInsert(ctx)
	}
	return w.planChange(ctx)
}

func (s *Statement) dialect() dialect.Dialect { return s.Planner.Dialect }

// rules are the server's own.
func (s *Statement) rules() dialect.ForeignKeys { return s.dialect().ForeignKeys() }

// skips reports whether a row that violates a key is passed over.
func (w write) skips() bool { return w.plan.Statement.Ignore && w.rules().IgnoreSkips }

// nameOf is the name of a target, or empty if it lies in another schema.
func nameOf(target *plan.Source) string {
	switch {
	case target.Logical != nil:
		return target.Logical.Name
	case target.Watched:
		return target.Name
	}
	return ""
}

// Covers implements operator.Guard.
func (w write) Covers(target *plan.Source) bool {
	table, stmt := nameOf(target), w.plan.Statement
	switch {
	case w.catalog.IsKeyedView(table):
		return true
	case !w.catalog.HasKeys(table):
		return false
	case stmt.Insert != nil:
		return true
	case stmt.Change.Delete:
		return w.isParent(table)
	}
	return stmt.Replace && w.isParent(table) || assigns(stmt.Change.Set, w.tracked(table, true))
}

func (w write) isParent(table string) bool { return w.tracked(table, false) != nil }

// tracked lists the columns of a table that keys refer to and, with own, those of its own keys too.
func (w write) tracked(table string, own bool) (columns []string) {
	for _, k := range w.catalog.ForeignKeys {
		if strings.EqualFold(k.Parent, table) {
			columns = union(columns, k.References)
		}
		if own && !k.Native && strings.EqualFold(k.Table, table) {
			columns = union(columns, k.Columns)
		}
	}
	return columns
}

func position(columns []string, name string) int {
	return slices.IndexFunc(columns, func(c string) bool { return strings.EqualFold(c, name) })
}

func union(columns, more []string) []string {
	for _, name := range more {
		if position(columns, name) < 0 {
			columns = append(slices.Clip(columns), name)
		}
	}
	return columns
}

// assigns reports whether an assignment may change one of the columns.
func assigns(set []parse.Assignment, columns []string) bool {
	return slices.ContainsFunc(set, func(a parse.Assignment) bool {
		value := a.Value.Bare()
		if plan.IsRevealing(a) || value.Kind == parse.Column && value.Qualifier == "" && strings.EqualFold(value.Name, a.Column.Name) {
			return false
		}
		return position(columns, a.Column.Name) >= 0 || columns != nil && dialect.NamesRowID(a.Column.Name)
	})
}

// atomically makes all that do writes happen or none.
func (s *Statement) atomically(ctx context.Context, do func() error) error {
	if s.enclosed {
		return do()
	}
	s.enclosed, s.doubts = true, nil
	defer func() { s.enclosed = false }()
	return s.Session.Atomically(func() error {
		if err := s.Engine.LockAll(ctx); err != nil {
			return err
		}
		if err := do(); err != nil {
			return err
		}
		return s.settle(ctx)
	})
}

// enclose runs an operator within atomically, and takes in its result.
func (s *Statement) enclose(ctx context.Context, env *operator.Env, op operator.Operator) (r operator.Result, err error) {
	err = s.atomically(ctx, func() error {
		r, err = operator.Atomic{Input: op}.Run(ctx, env)
		return err
	})
	return r, err
}

// errSkipped undoes the work for a row that the server has passed over.
var errSkipped = errors.New("the row was ignored")

// unlessSkipped runs the work for one row. Under IGNORE a violation undoes that, and is no error.
func (w write) unlessSkipped(ctx context.Context, work func() error) (done bool, err error) {
	if !w.skips() {
		return true, work()
	}
	err = w.Session.Try(ctx, work)
	if dialect.IsKeyViolation(err) || errors.Is(err, errSkipped) {
		return false, nil
	}
	return true, err
}

// logical is a statement that the engine runs.
type logical struct {
	engine  Engine
	request Request
}

// Run implements operator.Operator.
func (l logical) Run(ctx context.Context, _ *operator.Env) (operator.Result, error) {
	return l.engine.Run(ctx, l.request)
}

// Describe implements operator.Operator.
func (l logical) Describe() (operator.Description, error) { return l.engine.Describe(l.request) }

// guarded is a write whose rows go through its guard.
type guarded struct{ write }

func (g guarded) input() logical {
	g.request.Guard = g.write
	return logical{g.Engine, g.request}
}

// Run implements operator.Operator.
func (g guarded) Run(ctx context.Context, env *operator.Env) (operator.Result, error) {
	return g.enclose(ctx, env, g.input())
}

// Describe implements operator.Operator.
func (g guarded) Describe() (operator.Description, error) { return g.input().Describe() }
