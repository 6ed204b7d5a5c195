package operator

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// indexConn sends the statements of an index.Tx within a session. It is the index.CommitOrder too.
type indexConn struct {
	env     *Env
	table   *index.Table
	replica bool
}

// IndexTx reaches a table's indexes within the session. Replica lets one answer the reads that lock nothing.
func (env *Env) IndexTx(t *index.Table, replica bool) index.Tx {
	conn := &indexConn{env: env, table: t, replica: replica}
	tx := index.Tx{Table: t.On(env.Located), Conn: conn, Horizon: env.Horizon, FoundRows: env.FoundRows}
	if env.Session.CommitsInTurn() {
		tx.Order = conn
	}
	return tx
}

func named(args []driver.Value) []driver.NamedValue {
	values := make([]driver.NamedValue, len(args))
	for i, v := range args {
		values[i] = driver.NamedValue{Ordinal: i + 1, Value: v}
	}
	return values
}

// addressed gives a statement of an index its database.
func addressed(members Members, st index.Statement) (*session.Statement, error) {
	const keptArgs = 16 // a longer list seldom has the same length twice
	d, err := members.Member(st.Database)
	sent := &session.Statement{Database: d, SQL: st.SQL, Args: named(st.Args), Locks: st.Locks, Keep: len(st.Args) <= keptArgs}
	if st.Table != "" {
		sent.Tables = []string{st.Table}
	}
	sent.Unchecked = strings.HasPrefix(st.Table, index.DirectoryPrefix)
	return sent, err
}

func (c *indexConn) Query(ctx context.Context, st index.Statement) (found [][]driver.Value, err error) {
	if st.Database == index.Anywhere {
		err = c.env.Session.Anywhere(ctx, func(database int) (err error) {
			st.Database = database
			found, err = c.Query(ctx, st)
			return err
		})
		return found, err
	}
	sent, err := addressed(c.env.Members, st)
	if err != nil {
		return nil, err
	}
	sent.Replica = c.replica && !st.Locks
	switch st.Table {
	case "":
		sent.Unchecked = true
	case catalog.DisplacedTable:
		sent.Sequel = session.Here // the entries lie where the other rows of their key or parent do
	default:
		sent.Sequel, sent.Unites = session.PerhapsHere, strings.HasPrefix(st.Table, index.NonUniquePrefix)
	}
	return c.env.fetch(ctx, sent)
}

// fetch reads all of a result that is known to be short.
func (env *Env) fetch(ctx context.Context, st *session.Statement) ([][]driver.Value, error) {
	rows, err := env.Session.Query(ctx, st, nil)
	if err != nil {
		return nil, err
	}
	return merge.All(rows)
}

func (c *indexConn) Exec(ctx context.Context, st index.Statement) (int64, error) {
	sent, err := addressed(c.env.Members, st)
	if err != nil {
		return 0, err
	}
	sent.Writes, sent.Stem = !st.Locks, c.table.Logical.Stem()
	result, err := c.env.Session.Exec(ctx, sent)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (c *indexConn) name(database int) string { return c.table.Catalog.Databases[database].Name }

func (c *indexConn) Require(first, then int) error {
	if c.env.Session.CommitBefore(c.name(first), c.name(then), true) {
		return nil
	}
	advice := "give the unique values up in one transaction and take them in the next, or use sharding.Atomic on MySQL or MariaDB"
	if slices.ContainsFunc(c.table.Directories, func(u *index.Unique) bool { return u.Ring > 1 && !u.ByKey() }) {
		advice = "run snowshard reindex under this Config.Commit, which moves the directory home" // it was made under XA
	}
	return refusal.Transaction.Errorf(c.table.Logical.Name,
		"without XA, %s and %s would each have to commit first, or a failed commit could let a duplicate in; %s",
		c.name(first), c.name(then), advice)
}

func (c *indexConn) Prefer(insertion index.Statement, row int) {
	entries, rows := c.name(insertion.Database), c.name(row)
	c.env.Session.CommitBefore(entries, rows, false)
	c.env.Session.AfterPartialCommit(func(ctx context.Context, p *session.PartialCommitError) error {
		if slices.Contains(p.Committed, entries) || rows != p.Failed && !slices.Contains(p.Committed, rows) {
			return nil
		}
		args := make([]any, len(insertion.Args))
		for i, v := range insertion.Args {
			args[i] = v
		}
		d, err := c.env.Member(insertion.Database)
		if err == nil {
			_, err = d.Admin.ExecContext(ctx, insertion.SQL, args...)
		}
		return err
	})
}

func (c *indexConn) Origin(entry string, database int) int {
	var name string
	if database != index.Nowhere {
		name = c.name(database)
	}
	return c.table.Catalog.Index(c.env.Session.Origin(entry, name))
}

func (c *indexConn) Release(t *index.Table, entries []index.Entry) {
	if len(entries) > 0 {
		c.env.Session.AfterCommit(func(ctx context.Context) error {
			tx := c.env.IndexTx(t, false)
			tx.Table = t.On(t.Catalog.Within(ctx)) // the statement's context may have ended
			return tx.Release(ctx, entries)
		})
	}
}
