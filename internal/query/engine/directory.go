package engine

import (
	"context"
	"database/sql/driver"
	"math"

	"github.com/snowshard/snowshard/internal/index/directory"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// directoryConn sends a Keeper's statements within a session. It is the directory.CommitOrder too.
type directoryConn struct {
	engine  *Engine
	session *session.Session
	table   *directory.Table
	replica bool
}

func (e *Engine) keeper(s *session.Session, t *directory.Table, replica bool) directory.Keeper {
	conn := &directoryConn{engine: e, session: s, table: t, replica: replica}
	horizon := e.Fleet.Time().Present().Latest.Add(route.ReadAhead)
	k := directory.Keeper{Table: t, Conn: conn, Horizon: horizon, FoundRows: e.Fleet.FoundRows}
	if s.CommitsInTurn() {
		k.Order = conn
	}
	return k
}

func (c *directoryConn) statement(st directory.Statement) (_ *session.Statement, err error) {
	sent := &session.Statement{SQL: st.SQL, Args: make([]driver.NamedValue, len(st.Args)), Locks: st.Locks, Keep: true}
	for i, v := range st.Args {
		sent.Args[i] = driver.NamedValue{Ordinal: i + 1, Value: v}
	}
	if sent.Replica = c.replica && !st.Locks; st.Table != "" {
		sent.Tables = []string{st.Table}
	}
	if st.Database != directory.Anywhere {
		sent.Database, err = c.engine.Fleet.Member(st.Database)
	}
	return sent, err
}

func (c *directoryConn) Query(ctx context.Context, st directory.Statement) ([][]driver.Value, error) {
	sent, err := c.statement(st)
	if err != nil {
		return nil, err
	}
	rows, err := c.engine.server(c.session)(ctx, sent)
	if err != nil {
		return nil, err
	}
	budget := math.MaxInt // a Keeper asks for a batch at a time
	return merge.Collect(rows, len(rows.Columns()), math.MaxInt64, &budget)
}

func (c *directoryConn) Exec(ctx context.Context, st directory.Statement) (int64, error) {
	sent, err := c.statement(st)
	if err != nil {
		return 0, err
	}
	sent.Writes = !st.Locks
	result, err := c.session.Exec(ctx, sent)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (c *directoryConn) name(database int) string { return c.table.Catalog.Databases[database].Name }

func (c *directoryConn) Require(first, then int) error {
	if c.session.CommitBefore(c.name(first), c.name(then), true) {
		return nil
	}
	advice := "give the unique values up in one transaction and take them in the next, or use sharding.Atomic on MySQL or MariaDB"
	if c.table.Spread() {
		advice = "run snowshard reindex under this Config.Commit, which moves the directory home"
	}
	return refusal.Transaction.Errorf(c.table.Logical.Name,
		"without XA, %s and %s would each have to commit first, or a failed commit could let a duplicate in; %s",
		c.name(first), c.name(then), advice)
}

func (c *directoryConn) Origin(entry string, database int) int {
	var name string
	if database != directory.Nowhere {
		name = c.name(database)
	}
	return c.table.Catalog.Index(c.session.Origin(entry, name))
}

func (c *directoryConn) Release(t *directory.Table, entries []directory.Entry) {
	if len(entries) > 0 {
		c.session.AfterCommit(func(ctx context.Context) error { return c.engine.keeper(c.session, t, false).Release(ctx, entries) })
	}
}
