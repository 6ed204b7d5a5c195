package ddl

import (
	"context"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Client is the user's session, in which a Compound runs whatever could depend on that session's state.
type Client interface {
	// Settings are the session's SET statements.
	Settings() []session.Statement
	// AtHome runs a statement at home as it is written.
	AtHome(ctx context.Context, text string) error
	// Sources returns the sharded tables that a query reads.
	Sources(query string) ([]*catalog.Table, error)
	// Views returns the catalog's views that it reads them through.
	Views(query string) []string
	// PinNames returns a view's query with each name tied to the column that it means now.
	PinNames(ctx context.Context, home dialect.Querier, view, query string) (string, error)
	// CreateEmpty runs a CREATE TABLE or VIEW at home, with the columns of a query and none of its rows. It returns their names.
	CreateEmpty(ctx context.Context, create, query string) (columns []string, err error)
	// Fill runs an INSERT … SELECT into a table that is being made, and returns its count.
	Fill(ctx context.Context, insert string) (int64, error)
}

// Compound is DDL that names several tables, of which one at least is sharded:
//
//	CREATE TABLE copy LIKE orders
//	CREATE TABLE totals AS SELECT user_id, SUM(total) FROM orders GROUP BY user_id
//	RENAME TABLE orders TO old, copy TO orders
//	DROP TABLE old, totals
//	CREATE VIEW paid AS SELECT id FROM orders WHERE total > 0
type Compound struct {
	// Temporary is set if it makes a temporary table, and so leaves a transaction open.
	Temporary bool
	// Apply returns how many rows it has stored.
	Apply func(context.Context) (int64, error)
}

// compound is what the kinds of Compound have in common.
type compound struct {
	statement
	fleet  *fleet.Fleet
	client Client
}

// ReadCompound returns nil for any other statement.
func ReadCompound(ctx context.Context, f *fleet.Fleet, text string, client Client) (*Compound, error) {
	c := compound{read(f.Dialect, text), f, client}
	creation, creates := readCreation(c)
	pairs := c.renames()
	view, isView := readViewChange(c)
	if !creates && !isView && pairs == nil && (c.verb != dropTable || len(c.tables) < 2) || len(classify.Split(f.Dialect.Syntax, text)) > 1 {
		return nil, nil
	}
	cat, err := f.View.Reload(ctx)
	if err != nil {
		return nil, err
	}
	if isView {
		return view.plan(ctx)
	}
	if creates {
		c.tables = creation.tables
	} else if pairs != nil {
		c.tables = pairs
	}
	if err := c.refuseHalfAdopted(ctx, f, cat); err != nil {
		return nil, err
	}
	switch {
	case creates:
		return creation.plan(ctx)
	case slices.ContainsFunc(pairs, c.stored):
		return nil, refusal.Statement.Errorf("", "a view of sharded tables cannot be renamed; create it under the new name, and drop the old")
	case !slices.ContainsFunc(c.tables, func(r reference) bool { return c.declares(ctx, r) }):
		return nil, nil
	case pairs != nil:
		return storingNothing(renaming{c}.apply), nil
	}
	return storingNothing(c.dropAll), nil
}

func storingNothing(apply func(context.Context) error) *Compound {
	return &Compound{Apply: func(ctx context.Context) (int64, error) { return 0, apply(ctx) }}
}

// unlessExcused drops the error that an IF NOT EXISTS allows.
func (c compound) unlessExcused(err error) error {
	if c.conditional && dialect.IsTableExists(err) {
		return nil
	}
	return err
}

// name is that of a table in home's schema, or empty.
func (c compound) name(r reference) string { return c.table(c.fleet.Dialect, r) }

// sharded returns the table that the catalog has under a name, or nil.
func (c compound) sharded(r reference) *catalog.Table { return c.fleet.View.Catalog().Table(c.name(r)) }

// declares reports whether a name is that of a sharded table, which need not exist.
func (c compound) declares(ctx context.Context, r reference) bool {
	_, sharded := ruleOf(ctx, c.fleet, c.name(r))
	return sharded
}

// end is the position after the statement's last token.
func (s statement) end() int {
	if n := len(s.tokens); s.at(n - 1).Is(";") {
		return n - 1
	}
	return len(s.tokens)
}

// referenceAt reads the name of a table.
func (s statement) referenceAt(i int) (_ reference, ok bool) {
	r := reference{i, i}
	if s.at(i + 1).Is(".") {
		r.last += 2
	}
	return r, s.names(r.first) && s.names(r.last)
}

// changingAll is changing for several tables. It takes their locks in one order, and gives work the coordinator of each.
func changingAll(ctx context.Context, f *fleet.Fleet, names []string, work func(context.Context, map[string]*Coordinator) error) error {
	all := map[string]*Coordinator{}
	var next func(ctx context.Context, names []string) error
	next = func(ctx context.Context, names []string) error {
		if len(names) == 0 {
			return work(ctx, all)
		}
		return changing(ctx, f, names[0], func(ctx context.Context, c *Coordinator) error {
			all[names[0]] = c
			return next(ctx, names[1:])
		})
	}
	return next(ctx, slices.SortedFunc(slices.Values(names), compareFolded))
}

// isFree fails as a server does if a table has a name, whether it is sharded or at home.
func (c *Coordinator) isFree(ctx context.Context, name string) error {
	if cat := c.fleet.View.Catalog(); cat.Table(name) != nil || cat.FindView(name) != nil {
		return dialect.TableExists(c.fleet.Dialect, name)
	}
	return c.isFreeAtHome(ctx, name)
}

func (c *Coordinator) isFreeAtHome(ctx context.Context, name string) error {
	existing, err := c.fleet.Dialect.DDL().Tables(ctx, c.Home())
	if err != nil {
		return err
	}
	plain, err := PlainTable(ctx, c.fleet.Dialect, c.Home(), existing, name)
	if plain != "" {
		return dialect.TableExists(c.fleet.Dialect, name)
	}
	return err
}

func compareFolded(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) }
