package index

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// connections is the Conn of a Scanner: a transaction on each database, begun when it is first used.
type connections struct {
	dialect dialect.Dialect
	pools   []*sql.DB
	conns   []*sql.Conn
	txs     []*sql.Tx
	written []int // the databases whose transactions have changed rows
}

func (c *connections) begin(ctx context.Context, st Statement) (tx *sql.Tx, args []any, err error) {
	for _, v := range st.Args {
		args = append(args, v)
	}
	i := st.Database
	if c.conns[i] == nil {
		if c.conns[i], err = c.pools[i].Conn(ctx); err != nil {
			return nil, nil, err
		}
		// No server sees a deadlock that spans two, so a wait must end by itself.
		if !c.dialect.SQLite {
			_, err = c.conns[i].ExecContext(ctx, "SET SESSION innodb_lock_wait_timeout = 1")
		}
	}
	if err == nil && c.txs[i] == nil {
		c.txs[i], err = c.conns[i].BeginTx(ctx, nil)
	}
	return c.txs[i], args, err
}

func (c *connections) Exec(ctx context.Context, st Statement) (int64, error) {
	tx, args, err := c.begin(ctx, st)
	if err != nil {
		return 0, err
	}
	result, err := tx.ExecContext(ctx, st.SQL, args...)
	if err != nil {
		return 0, err
	}
	n, err := result.RowsAffected()
	if n > 0 && !slices.Contains(c.written, st.Database) {
		c.written = append(c.written, st.Database)
	}
	return n, err
}

func (c *connections) Query(ctx context.Context, st Statement) (all [][]driver.Value, err error) {
	tx, args, err := c.begin(ctx, st)
	if err != nil {
		return nil, err
	}
	rows, err := tx.QueryContext(ctx, st.SQL, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	for err == nil && rows.Next() {
		row, pointers := make([]driver.Value, len(names)), make([]any, len(names))
		for i := range row {
			pointers[i] = (*any)(&row[i])
		}
		all, err = append(all, row), rows.Scan(pointers...)
	}
	if err != nil {
		return nil, err
	}
	return all, rows.Err()
}

// end commits the entries that were written, unless the work has failed, and only then frees the rows' locks.
func (c *connections) end(failure error) error {
	for _, database := range c.written {
		if failure == nil {
			failure = c.txs[database].Commit()
		}
	}
	for _, tx := range c.txs {
		if tx != nil {
			_ = tx.Rollback() // it has committed, or holds only locks
		}
	}
	clear(c.txs)
	c.written = nil
	return failure
}
