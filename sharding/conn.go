package sharding

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/engine"
	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// connector is the driver behind Cluster.DB.
type connector struct {
	engine       *engine.Engine
	shared       *session.Shared
	closeCluster func() error
}

func (c connector) Connect(context.Context) (driver.Conn, error) {
	return &conn{engine: c.engine, session: session.New(c.shared)}, nil
}

func (c connector) Driver() driver.Driver { return c }

func (c connector) Open(string) (driver.Conn, error) {
	return nil, errors.New("sharding: this driver takes no DSN; use Cluster.DB")
}

// Close is called by sql.DB's, once the idle connections are closed.
func (c connector) Close() error { return c.closeCluster() }

// Fleet is how the module's other packages reach the cluster; see fleet.Of.
func (c connector) Fleet() *fleet.Fleet { return c.engine.Fleet }

// Home is the pool that a store of IDs uses if it is given Cluster.DB, which refuses writes to the store's tables.
func (c connector) Home() *sql.DB { return c.engine.Fleet.Databases[catalog.Home].Admin }

// conn never returns driver.ErrBadConn, so database/sql never runs a statement twice.
type conn struct {
	engine  *engine.Engine
	session *session.Session
	// txContext is BeginTx's, which bounds Commit and Rollback.
	txContext context.Context
	// unconverted is set if CheckNamedValue has put off an argument.
	unconverted bool
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return c.exec(ctx, query, args, nil)
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return c.query(ctx, query, args, nil)
}

func (c *conn) exec(ctx context.Context, query string, args []driver.NamedValue, prepared *session.Prepared) (driver.Result, error) {
	c.engine.Fleet.Freshness.Wake(ctx)
	if call := control.CallOf(ctx, query); call != nil {
		return driver.ResultNoRows, final(call(c.Control()))
	}
	args, err := c.convertRest(ctx, args)
	if err != nil {
		return nil, final(err)
	}
	response, err := c.engine.Run(ctx, &engine.Request{Session: c.session, SQL: query, Args: args, Prepared: prepared})
	if err != nil {
		return nil, final(err)
	}
	return response.Write, nil
}

func (c *conn) query(ctx context.Context, query string, args []driver.NamedValue, prepared *session.Prepared) (driver.Rows, error) {
	c.engine.Fleet.Freshness.Wake(ctx)
	args, err := c.convertRest(ctx, args)
	if err != nil {
		return nil, final(err)
	}
	response, err := c.engine.Run(ctx, &engine.Request{Session: c.session, SQL: query, Args: args, Prepared: prepared, Rows: true})
	if err != nil {
		return nil, final(err)
	}
	return response.Rows, nil
}

// final hides the errors on which database/sql would run a statement again,
// whatever they came from: a driver, the catalog or a source of IDs.
func final(err error) error {
	if errors.Is(err, driver.ErrBadConn) || errors.Is(err, driver.ErrSkip) {
		return errors.New(err.Error())
	}
	return err
}

// CheckNamedValue leaves all but the commonest types to the real driver. It has no
// context to dial under, so before the cluster's first connection it leaves them to convertRest.
func (c *conn) CheckNamedValue(arg *driver.NamedValue) error {
	switch v := arg.Value.(type) {
	case idgen.ID:
		arg.Value = int64(v)
	case int:
		arg.Value = int64(v)
	}
	if driver.IsValue(arg.Value) {
		return nil
	}
	switch checker, known := c.session.Links.Checker(); {
	case !known:
		c.unconverted = true
		return nil
	case checker == nil:
		return driver.ErrSkip
	default:
		return checker.CheckNamedValue(arg)
	}
}

// convertRest converts the arguments that CheckNamedValue has put off.
func (c *conn) convertRest(ctx context.Context, args []driver.NamedValue) ([]driver.NamedValue, error) {
	if !c.unconverted {
		return args, nil
	}
	c.unconverted = false
	if err := c.session.Links.Connect(ctx); err != nil {
		return nil, err
	}
	converted := args[:0]
	for _, arg := range args {
		arg.Ordinal = len(converted) + 1
		if err := c.convertOne(&arg); err == nil {
			converted = append(converted, arg)
		} else if !errors.Is(err, driver.ErrRemoveArgument) {
			return nil, fmt.Errorf("sql: converting argument $%d type: %w", arg.Ordinal, err)
		}
	}
	return converted, nil
}

// convertOne does with an argument what database/sql does.
func (c *conn) convertOne(arg *driver.NamedValue) error {
	err := c.CheckNamedValue(arg)
	if errors.Is(err, driver.ErrSkip) {
		arg.Value, err = driver.DefaultParameterConverter.ConvertValue(arg.Value)
	}
	return err
}

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	s := &stmt{conn: c, query: query}
	if control.CallOf(ctx, query) != nil {
		return s, nil
	}
	var err error
	if s.inputs, err = c.engine.Prepare(ctx, &engine.Request{Session: c.session, SQL: query, Prepared: &s.prepared}); err != nil {
		return nil, err
	}
	return s, nil
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	c.engine.Fleet.Freshness.Wake(ctx) // since GORM places its rows by the catalog before it sends them
	if err := c.session.Tx.BeginTx(ctx, opts); err != nil {
		return nil, err
	}
	if engine.OptionsOf(ctx).Torn {
		c.session.Tx.AllowTorn()
	}
	c.txContext = ctx
	return tx{c}, nil
}

func (c *conn) Ping(ctx context.Context) error { return c.session.Links.Ping(ctx) }
func (c *conn) Close() error                   { return c.session.Close() }

func (c *conn) IsValid() bool {
	c.session.Links.EnterPool()
	return !c.session.InTransaction()
}

func (c *conn) ResetSession(context.Context) error {
	c.session.Links.LeavePool()
	return nil
}

type tx struct{ conn *conn }

// end returns the transaction's context, which a pooled connection must not hold on to.
func (t tx) end() context.Context {
	ctx := t.conn.txContext
	t.conn.txContext = nil
	return ctx
}

func (t tx) Commit() error { return t.conn.session.Tx.Commit(t.end()) }

func (t tx) Rollback() error {
	t.conn.session.Tx.Rollback(t.end())
	return nil
}

// stmt is routed anew at each execution, since its tables depend on its arguments.
type stmt struct {
	conn     *conn
	query    string
	inputs   int
	prepared session.Prepared
}

func (s *stmt) NumInput() int { return s.inputs }
func (s *stmt) Close() error  { return s.prepared.Close() }

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.exec(ctx, s.query, args, &s.prepared)
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.query(ctx, s.query, args, &s.prepared)
}

// database/sql calls only the methods that take a context.
var errNeedsContext = errors.New("sharding: call ExecContext or QueryContext")

func (s *stmt) Exec([]driver.Value) (driver.Result, error) { return nil, errNeedsContext }
func (s *stmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errNeedsContext }
