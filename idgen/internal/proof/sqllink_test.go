package proof

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"
)

func openSQLite(t *testing.T) *sql.DB {
	db, err := sql.Open("sqlite3", ":memory:")
	if err != nil {
		t.Fatal(err)
	}
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	return db
}

// sqlLink is a process's connection to the world's SQLite, over the simulated network.
type sqlLink struct{ p *process }

func (l sqlLink) Connect(context.Context) (driver.Conn, error) { return l, nil }
func (sqlLink) Driver() driver.Driver                          { return nil }
func (sqlLink) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (sqlLink) Begin() (driver.Tx, error)                      { return nil, errors.ErrUnsupported }
func (sqlLink) Close() error                                   { return nil }

// onArrival gives a statement the world's flaw, the server's run, and the bubble's time for the server's.
func (l sqlLink) onArrival(statement string) string {
	now := fmt.Sprintf("%.10f", 2440587.5+float64(time.Now().UnixMilli())/86400000)
	return strings.NewReplacer("julianday('now')", now, "the only run", fmt.Sprint("run ", l.p.run.Load())).Replace(l.p.edit(statement))
}

func values(named []driver.NamedValue) (args []any) {
	for _, arg := range named {
		args = append(args, arg.Value)
	}
	return args
}

func (l sqlLink) ExecContext(ctx context.Context, statement string, named []driver.NamedValue) (driver.Result, error) {
	args := values(named)
	result, err := send(ctx, l.p, func() (driver.Result, error) { return l.p.sql.Exec(l.onArrival(statement), args...) })
	if err != nil && l.p.flaw == trustOnSend {
		return driver.RowsAffected(1), nil
	}
	return result, err
}

func (l sqlLink) QueryContext(ctx context.Context, statement string, named []driver.NamedValue) (driver.Rows, error) {
	args := values(named)
	return send(ctx, l.p, func() (driver.Rows, error) {
		rows, err := l.p.sql.Query(l.onArrival(statement), args...)
		if err != nil {
			return nil, err
		}
		defer rows.Close()
		copied := new(copiedRows)
		copied.columns, err = rows.Columns()
		for err == nil && rows.Next() {
			row, into := make([]any, len(copied.columns)), make([]any, len(copied.columns))
			for i := range row {
				into[i] = &row[i]
			}
			copied.rows, err = append(copied.rows, row), rows.Scan(into...)
		}
		return copied, errors.Join(err, rows.Err())
	})
}

type copiedRows struct {
	columns []string
	rows    [][]any
}

func (r *copiedRows) Columns() []string { return r.columns }
func (r *copiedRows) Close() error      { return nil }

func (r *copiedRows) Next(into []driver.Value) error {
	if len(r.rows) == 0 {
		return io.EOF
	}
	for i, v := range r.rows[0] {
		into[i] = v
	}
	r.rows = r.rows[1:]
	return nil
}
