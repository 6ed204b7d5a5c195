package speed

import (
	"context"
	"database/sql/driver"
	"io"
	"strings"
	"sync/atomic"
	"testing"
)

// idle returns databases that are real while they are set up, and a function after which they do nothing.
func idle(b *testing.B) (_ newDatabase, mute func()) {
	muted, real := new(atomic.Bool), realMySQL(b)
	return func() driver.Connector { return mutable{real(), muted} }, func() {
		muted.Store(true)
		b.Cleanup(func() { muted.Store(false) })
	}
}

// mutable is a real database until it is muted. Then it answers all but the catalog's and the leases' statements itself.
type mutable struct {
	driver.Connector
	mute *atomic.Bool
}

func (m mutable) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := m.Connector.Connect(ctx)
	return mutableConn{conn, m.mute}, err
}

type mutableConn struct {
	driver.Conn
	mute *atomic.Bool
}

func (c mutableConn) mutes(query string) bool {
	return c.mute.Load() && !strings.Contains(query[:min(len(query), 40)], "snowshard_id")
}

func (c mutableConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if c.mute.Load() {
		return nothing{}, nil
	}
	return c.Conn.(driver.ConnBeginTx).BeginTx(ctx, options)
}

func (c mutableConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if c.mutes(query) {
		return nothing{}, nil
	}
	return c.Conn.(driver.ExecerContext).ExecContext(ctx, query, args)
}

func (c mutableConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	switch {
	case !c.mute.Load(), strings.HasPrefix(query, "SHOW"):
	case strings.Contains(query, "sales"), strings.Contains(query, "offers"):
		return &oneSale{}, nil
	case strings.HasPrefix(query, "SELECT 1 FROM DUAL"): // a commit asks whether the server is writable
		return &oneNumber{}, nil
	}
	return c.Conn.(driver.QueryerContext).QueryContext(ctx, query, args)
}

type nothing struct{}

func (nothing) Commit() error                { return nil }
func (nothing) Rollback() error              { return nil }
func (nothing) LastInsertId() (int64, error) { return 1000, nil }
func (nothing) RowsAffected() (int64, error) { return 1, nil }

// oneNumber is the first column of oneSale.
type oneNumber struct{ oneSale }

func (*oneNumber) Columns() []string { return []string{"1"} }

type oneSale struct{ read bool }

func (*oneSale) Columns() []string { return []string{"id", "user_id", "product", "cents"} }
func (*oneSale) Close() error      { return nil }

func (s *oneSale) Next(dest []driver.Value) error {
	if s.read {
		return io.EOF
	}
	s.read = true
	copy(dest, []driver.Value{int64(1), int64(1000), "skis", int64(39900)})
	return nil
}
