// Package mover makes tables in some target databases equal, together, to those of a source that is in use.
//
// Copy is only a head start, and may miss changes. Equality comes from the rest: once Follow has started,
// the binary log names the address of every row that changes, Verify names those that differ, and
// CatchUp copies the rows at named addresses again. So nothing needs to be remembered between runs.
//
// A change is logged before its commit is visible, and an XA branch's at its prepare. Shared locks keep a
// read from missing it. They never wait while others are held, so they cannot put the app in a deadlock.
package mover

import (
	"context"
	"database/sql"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Workers is how many chunks are in hand at once, each on connections of its own.
const Workers = 4

// Mover serves one goroutine at a time. After an error, only Close is of use: it
// never dials again, since a server that has restarted or been replaced may have lost rows.
type Mover struct {
	Dialect dialect.Dialect
	Source  *fleet.Database
	Targets []*fleet.Database
	// ChunkRows is about how many rows one statement reads.
	ChunkRows int
	// Meter counts and paces the rows. Between, if set, is called between waves of chunks.
	Meter   *job.Meter
	Between func(context.Context) error

	tables []*table
	idle   chan *worker
	conns  []*sql.Conn
	log    *Log
}

type worker struct {
	source  *sql.Conn
	targets []*sql.Conn
}

// exact has values travel as the bytes that are stored, and lets a target take whatever the source holds.
const exact = "SET NAMES binary, time_zone = '+00:00', sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', " +
	"sql_safe_updates = 0, sql_big_selects = 1, innodb_lock_wait_timeout = 1, wait_timeout = 2147483"

// Open connects. Call Close whatever it returns.
func (m *Mover) Open(ctx context.Context) error {
	m.idle = make(chan *worker, Workers)
	for range Workers {
		source, err := m.connect(ctx, m.Source, exact, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED") // no gap locks
		w := &worker{source: source, targets: make([]*sql.Conn, len(m.Targets))}
		for i := 0; i < len(m.Targets) && err == nil; i++ {
			w.targets[i], err = m.connect(ctx, m.Targets[i], exact)
		}
		if err != nil {
			return err
		}
		m.idle <- w
	}
	return nil
}

func (m *Mover) connect(ctx context.Context, d *fleet.Database, settings ...string) (*sql.Conn, error) {
	conn, err := d.Admin.Conn(ctx)
	if err == nil {
		m.conns = append(m.conns, conn)
	}
	for i := 0; i < len(settings) && err == nil; i++ {
		_, err = conn.ExecContext(ctx, settings[i])
	}
	if err != nil {
		return nil, fmt.Errorf("database %s: %w", d.Name, err)
	}
	return conn, nil
}

// Close closes all connections.
func (m *Mover) Close() {
	for _, conn := range m.conns {
		_ = conn.Close() // no transaction is open
	}
	if m.log != nil {
		m.log.Close()
	}
}

// Add takes in tables that it does not have yet. They must exist in their targets.
func (m *Mover) Add(ctx context.Context, tables []Table) error {
	known := map[string]bool{}
	for _, t := range m.tables {
		known[t.Name] = true
	}
	return m.Source.OnPrimary(ctx, func(conn *sql.Conn) error {
		for _, spec := range tables {
			if known[spec.Name] {
				continue
			}
			columns, err := m.Dialect.DDL().Columns(ctx, conn, spec.Name)
			if err != nil {
				return err
			}
			t, err := newTable(spec, columns)
			if err != nil {
				return err
			}
			// This counts a generated primary key even where the server hides it from the list of columns.
			err = conn.QueryRowContext(ctx, "SELECT ordinal_position - 1 FROM information_schema.columns "+
				"WHERE table_schema = DATABASE() AND table_name = ? AND column_name = ?", t.Name, t.by.Name).Scan(&t.ordinal)
			if err != nil {
				return err
			}
			m.tables = append(m.tables, t)
			if m.log != nil {
				m.log.watch(t)
			}
		}
		return nil
	})
}

// ReadFrom says what the source's tables are called from now on.
func (m *Mover) ReadFrom(renamed func(table string) string) {
	for _, t := range m.tables {
		t.readFrom = renamed(t.Name)
	}
}

// each calls do for all tasks, as many at once as there are workers.
func each[Task any](ctx context.Context, m *Mover, tasks []Task, do func(context.Context, *worker, Task) error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(Workers)
	for _, task := range tasks {
		g.Go(func() error {
			w := <-m.idle
			defer func() { m.idle <- w }()
			return do(ctx, w, task)
		})
	}
	return g.Wait()
}

// eachRow calls do with the rows of a query, which do may keep. It is prepared whatever the DSN says, so that numbers are exact.
func eachRow(ctx context.Context, conn *sql.Conn, query string, args []any, do func(row []any) error) error {
	stmt, err := conn.PrepareContext(ctx, query)
	if err != nil {
		return err
	}
	defer stmt.Close()
	rows, err := stmt.QueryContext(ctx, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	names, err := rows.Columns()
	pointers := make([]any, len(names))
	for err == nil && rows.Next() {
		row := make([]any, len(names))
		for i := range row {
			pointers[i] = &row[i]
		}
		if err = rows.Scan(pointers...); err == nil {
			err = do(row)
		}
	}
	if err != nil {
		return err
	}
	return rows.Err()
}

func exec(ctx context.Context, conn *sql.Conn, statement string, args []any) error {
	stmt, err := conn.PrepareContext(ctx, statement)
	if err != nil {
		return err
	}
	defer stmt.Close()
	_, err = stmt.ExecContext(ctx, args...)
	return err
}
