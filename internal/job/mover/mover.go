// Package mover makes tables in some target databases equal, together, to those of some sources that are in use.
//
// Copy is only a head start, and may miss changes. Equality comes from the rest: once a log is followed, it names
// the address of every row that changes, Verify names those that differ, and CatchUp copies the rows at named
// addresses again. So nothing needs to be remembered between runs.
//
// There are two logs. An entry of a change log shows exactly when its change does, so reads need no lock. The binary log has a
// change before its commit is visible, and an XA branch's at its prepare. There shared locks keep a read from missing it.
// They never wait while others are held, so they cannot put the app in a deadlock.
package mover

import (
	"context"
	"database/sql"
	"fmt"
	"time"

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
	// Sources and Targets may have gaps, so that their indexes can be the catalog's.
	Sources, Targets []*fleet.Database
	// ChunkRows is about how many rows one statement reads.
	ChunkRows int
	// Meter counts and paces the rows. Between, if set, is called between waves of chunks.
	Meter   *job.Meter
	Between func(context.Context) error
	// Renamed, if set, gives the name that a source has for a table at present.
	Renamed func(source int, table string) string
	// Patience is how long a row may clash with another in a target's unique index, before that is taken for a real duplicate.
	Patience time.Duration

	tables []*table
	byName map[string]*table
	idle   chan *worker
	conns  []*sql.Conn
	// At most one log is followed.
	log    *Log
	listed Listed
}

type worker struct{ sources, targets []*sql.Conn }

// Open connects. Call Close whatever it returns.
func (m *Mover) Open(ctx context.Context) error {
	workers := Workers
	if m.Dialect.InProcess() {
		workers = 1 // a file has one writer
	}
	m.idle, m.byName = make(chan *worker, workers), map[string]*table{}
	for range workers {
		sources, err := m.connectAll(ctx, m.Sources, m.Dialect.Moving().ForReading())
		if err != nil {
			return err
		}
		targets, err := m.connectAll(ctx, m.Targets, m.Dialect.Moving().ForWriting())
		if err != nil {
			return err
		}
		m.idle <- &worker{sources, targets}
	}
	return nil
}

func (m *Mover) connectAll(ctx context.Context, databases []*fleet.Database, settings []string) (conns []*sql.Conn, err error) {
	conns = make([]*sql.Conn, len(databases))
	for i, d := range databases {
		if d != nil && err == nil {
			conns[i], err = m.connect(ctx, d, settings)
		}
	}
	return conns, err
}

func (m *Mover) connect(ctx context.Context, d *fleet.Database, settings []string) (*sql.Conn, error) {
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
		job.Discard(conn) // with its settings
	}
	if m.log != nil {
		m.log.Close()
	}
}

// Add takes in tables that it does not have yet. They must exist in their targets. Those that it has only get their new Copy and Within.
func (m *Mover) Add(ctx context.Context, tables []Table) error {
	for _, spec := range tables {
		if t := m.byName[spec.Name]; t != nil {
			t.Copy, t.Within = spec.Copy, spec.Within
			continue
		}
		t := &table{Table: spec, mover: m, stale: map[address]bool{}, clashing: map[address]time.Time{}}
		if t.From == nil {
			t.From = []int{0}
		}
		if err := m.Sources[t.From[0]].OnPrimary(ctx, func(conn *sql.Conn) error { return t.describe(ctx, conn) }); err != nil {
			return err
		}
		m.tables, m.byName[t.Name] = append(m.tables, t), t
		if m.log != nil {
			m.log.watch(t)
		}
	}
	return nil
}

// each calls do for all tasks, as many at once as there are workers.
func each[Task any](ctx context.Context, m *Mover, tasks []Task, do func(context.Context, *worker, Task) error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(cap(m.idle))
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
