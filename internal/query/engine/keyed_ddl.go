package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/query/foreignkey"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// keyClient implements ddl.KeyClient for a request.
type keyClient struct{ client }

func (c keyClient) Run(ctx context.Context, text string) (int64, error) {
	r, err := c.engine.Run(ddl.KeepKeys(ctx), &Request{Session: c.session, SQL: text, Args: c.args})
	if err != nil {
		return 0, err
	}
	return r.Write.RowsAffected()
}

func (c keyClient) HasRows(ctx context.Context, query string) (bool, error) {
	r, err := c.engine.Run(Options{Unpruned: true}.In(ctx), &Request{Session: c.session, SQL: query, Rows: true})
	if err != nil {
		return false, err
	}
	defer r.Rows.Close()
	if err = r.Rows.Next(make([]driver.Value, 1)); errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil, err
}

func (c keyClient) ChecksForeignKeys(ctx context.Context) (bool, error) {
	return c.session.ChecksForeignKeys(ctx)
}

func (c keyClient) HasOrphans(ctx context.Context, key catalog.ForeignKey) (bool, error) {
	// A locking read waits for the transactions that have written before they knew of the key.
	for _, table := range []string{key.Table, key.Parent} {
		if _, err := c.HasRows(ctx, "SELECT COUNT(*) FROM "+sqltext.Quote(table)+" "+c.engine.Fleet.Dialect.Locks().ShareLock()); err != nil {
			return false, err
		}
	}
	orphans, err := c.engine.Orphans(ctx, c.session, key, 1)
	return len(orphans) > 0, err
}

// Orphans returns values of a foreign key that children have and no parent does, up to a number.
func (e *Engine) Orphans(ctx context.Context, s *session.Session, key catalog.ForeignKey, most int) ([][]driver.Value, error) {
	children := s.Fork()
	defer children.Close()
	statement := &foreignkey.Statement{Engine: reader{e, s}, Planner: e.Planner(), Session: s, MaxBytes: e.Limits.MaxHeldBytes}
	return foreignkey.Search{Statement: statement, Children: reader{e, children}, Key: key}.Orphans(ctx, most)
}

// reader implements foreignkey.Engine with statements that each stand alone.
type reader struct {
	engine  *Engine
	session *session.Session
}

func (r reader) Run(ctx context.Context, req foreignkey.Request) (operator.Result, error) {
	ctx = Options{Unpruned: true}.In(ctx)
	return r.engine.Run(ctx, &Request{Session: r.session, SQL: req.SQL, Args: positional(req.Args), Rows: req.Rows})
}

func (r reader) Define(ctx context.Context, table string) (*foreignkey.Definition, error) {
	return r.engine.definitions.Get(ctx, r.engine.Fleet, r.engine.Fleet.View.Catalog(), table)
}

func (reader) Describe(foreignkey.Request) (d operator.Description, _ error) { return d, nil }
func (reader) LockAll(context.Context) error                                 { return nil }
