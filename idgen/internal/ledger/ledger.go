// Package ledger keeps, in SQL tables, which ticks have been granted to whom.
//
// Every change is one conditional statement that commits by itself. So a request
// may be lost, repeated or arrive late, and no paused process holds a lock.
package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/internal/ticks"
)

// Source is the kind of ID source that a ledger serves. It never serves both,
// since they would hand out the same worker numbers.
type Source string

// The kinds of source, as they are stored.
const (
	Leases  Source = "leases"
	Counter Source = "counter"
)

// format is the version of the tables and of the rules for changing them.
const format = 1

// DefaultMaxAhead is how far a caller's clock may lead the server's, unless it says otherwise.
const DefaultMaxAhead = time.Minute

// tables are made in this order, so the last one vouches for the others.
var tables = []struct{ name, columns string }{
	{"snowshard_id_workers", `worker BIGINT NOT NULL PRIMARY KEY, first_tick BIGINT NOT NULL, high_tick BIGINT NOT NULL,
		token VARCHAR(64) NOT NULL, holder VARCHAR(255) NOT NULL, expires_ms BIGINT NOT NULL, version BIGINT NOT NULL`},
	{"snowshard_id_counters", `worker BIGINT NOT NULL, shard BIGINT NOT NULL, next_position BIGINT NOT NULL,
		PRIMARY KEY (worker, shard)`},
	{"snowshard_id_settings", `id INT NOT NULL PRIMARY KEY, format INT NOT NULL, name VARCHAR(64) NOT NULL,
		source VARCHAR(16) NOT NULL, layout VARCHAR(255) NOT NULL, epoch VARCHAR(64) NOT NULL, tick_ns BIGINT NOT NULL`},
}

// Ledger is safe for concurrent use.
type Ledger struct {
	pool     *sql.DB
	dialect  dialect
	source   Source
	maxAhead time.Duration
	length   time.Duration // of a grant
	prepared atomic.Bool
	seen     atomic.Pointer[sighting]
}

// New checks its arguments and does no I/O. A zero maxAhead is one minute.
func New(db *sql.DB, driver string, source Source, maxAhead, length time.Duration) (*Ledger, error) {
	if db == nil {
		return nil, errors.New("the *sql.DB is nil: pass a pool for the database that keeps the ID tables")
	}
	if maxAhead < 0 {
		return nil, fmt.Errorf("MaxAhead is %v: make it positive, or zero for the default", maxAhead)
	}
	if cluster, ok := db.Driver().(interface{ Home() *sql.DB }); ok {
		db = cluster.Home() // a cluster's own handle lets only reads name the ledger's tables
	}
	d, err := dialectOf(driver)
	if err != nil {
		return nil, err
	}
	return &Ledger{pool: db, dialect: d, source: source, maxAhead: cmp.Or(maxAhead, DefaultMaxAhead), length: length}, nil
}

// prepare makes what is missing, on first use only: tables that vanish later took
// the record of live grants with them, and must not be quietly replaced.
func (l *Ledger) prepare(ctx context.Context, p primary, layout idgen.Layout) error {
	if l.prepared.Load() {
		return nil
	}
	for _, t := range tables {
		exists, err := p.hasTable(ctx, t.name)
		if err != nil {
			return fmt.Errorf("looking for table %s: %w", t.name, err)
		}
		if exists {
			continue
		}
		if _, err := p.db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+t.name+" ("+t.columns+")"+l.dialect.tableOptions); err != nil {
			return fmt.Errorf("cannot make table %s; start once as a user who may create tables: %w", t.name, err)
		}
	}
	if err := p.recordFirstRun(ctx); err != nil {
		return fmt.Errorf("recording the server's run: %w", err)
	}
	_, err := p.db.ExecContext(ctx, l.dialect.insertIgnore+
		" INTO snowshard_id_settings (id, format, name, source, layout, epoch, tick_ns) VALUES (1, ?, ?, ?, ?, ?, ?)",
		format, rand.Text(), string(l.source), layout.String(), layout.Epoch.UTC().Format(time.RFC3339Nano), int64(layout.Tick))
	if err != nil {
		return fmt.Errorf("recording the layout: %w", err)
	}
	l.prepared.Store(true)
	return nil
}

func (p primary) hasTable(ctx context.Context, name string) (bool, error) {
	var n int
	err := p.db.QueryRowContext(ctx, p.dialect.hasTable, name).Scan(&n)
	return n > 0, err
}

// settings are the ledger's one row about itself, with the server's clock.
type settings struct {
	name, source, layout string
	epoch                time.Time
	tick                 time.Duration
	now                  time.Time
}

func (p primary) settings(ctx context.Context) (s settings, err error) {
	var version, now int64
	var autocommit bool
	var epoch string
	err = p.db.QueryRowContext(ctx, "SELECT format, name, source, layout, epoch, tick_ns, "+p.dialect.now+", "+p.dialect.autocommit+
		" FROM snowshard_id_settings WHERE id = 1").Scan(&version, &s.name, &s.source, &s.layout, &epoch, &s.tick, &now, &autocommit)
	switch {
	case err != nil:
		return s, fmt.Errorf("reading snowshard_id_settings: %w", err)
	case version != format:
		return s, fmt.Errorf("%w: its tables have format %d, and this program knows %d; upgrade Snowshard",
			idgen.ErrMismatch, version, format)
	case !autocommit:
		return s, errors.New("the connection has autocommit off, so a grant could be rolled back: add autocommit=1 to its DSN")
	}
	s.now = time.UnixMilli(now)
	s.epoch, err = time.Parse(time.RFC3339Nano, epoch)
	return s, err
}

// request is what a caller tells of itself.
type request struct {
	layout idgen.Layout
	tick   int64         // where its clock or its IDs stand
	held   int64         // the last tick that it was granted, if any
	redial time.Duration // how old a dial it relies on
}

// visit is one try of a request, on a ledger whose settings have just been checked.
type visit struct {
	primary
	request
	name, run string
	maxAhead  time.Duration
	now       time.Time // the server's

	present        int64 // the tick of now
	span, reach    int64 // of this ledger's grants, and of the ceiling
	floor, ceiling int64 // new grants lie above the one, and do not pass the other
	numbers        []row // those that were ever used, as last read
}

// Name checks the ledger as any request does, and returns the random text that tells it from every other.
func (l *Ledger) Name(ctx context.Context, layout idgen.Layout, tick int64) (name string, err error) {
	err = l.serve(ctx, request{layout: layout, tick: tick}, func(v *visit) error { name = v.name; return nil })
	return name, err
}

// grant serves a request that returns the row which it wrote, and confirms that row.
func (l *Ledger) grant(ctx context.Context, r request, write func(*visit) (row, error)) (granted row, err error) {
	var server string
	err = l.serve(ctx, r, func(v *visit) (err error) {
		server = v.server
		granted, err = write(v)
		return err
	})
	if err != nil {
		return row{}, err
	}
	return granted, l.confirm(ctx, server, granted)
}

// serve tries a request, and again for a short while if it must wait for the ceiling.
func (l *Ledger) serve(ctx context.Context, r request, do func(*visit) error) error {
	for began := time.Now(); ; {
		var early tooEarly
		if err := l.try(ctx, r, do); !errors.As(err, &early) {
			return err
		}
		if time.Since(began) > 3*max(maxWait, r.layout.Tick) {
			return early.error
		}
		if err := ticks.Sleep(ctx, early.wait); err != nil {
			return err
		}
	}
}

func (l *Ledger) try(ctx context.Context, r request, do func(*visit) error) error {
	p, err := l.connect(ctx, r.redial)
	if err != nil {
		return err
	}
	defer p.close()
	v, err := l.visit(ctx, p, r)
	if err != nil {
		return err
	}
	if err := do(v); err != nil {
		return err
	}
	// Loading a dump closes no connection.
	if run, err := p.run(ctx); err != nil || run != v.run {
		return cmp.Or(err, errRunChanged)
	}
	return nil
}

// visit checks that the ledger serves this layout and source, and that the
// caller's clock is not too far ahead of the server's.
func (l *Ledger) visit(ctx context.Context, p primary, r request) (*visit, error) {
	if err := l.prepare(ctx, p, r.layout); err != nil {
		return nil, err
	}
	run, err := p.run(ctx) // before the clock is read, so that the time lies in this run or a later one
	if err != nil {
		return nil, err
	}
	s, err := p.settings(ctx)
	if err != nil {
		return nil, err
	}
	if s.layout != r.layout.String() || s.source != string(l.source) {
		return nil, fmt.Errorf("%w: it serves %s with layout %s, not %s with layout %v, and the two could collide; "+
			"configure every process alike, or see \"Changing the layout or the source\" in docs/ids.md",
			idgen.ErrMismatch, s.source, s.layout, l.source, r.layout)
	}
	v := &visit{primary: p, request: r, name: s.name, run: run, maxAhead: l.maxAhead, now: s.now}
	v.present, v.span = v.tickAt(s.now), v.ticksIn(l.length)
	if r.tick > max(v.tickAt(s.now.Add(l.maxAhead)), r.held) {
		return nil, v.refuse(r.tick)
	}
	return v, v.settle(ctx, false)
}

func (v *visit) tickAt(t time.Time) int64 {
	tick, _ := ticks.At(v.layout.Epoch, v.layout.Tick, t)
	return min(tick, v.lastTick())
}

func (v *visit) lastTick() int64 { return 1<<v.layout.TimeBits - 1 }

func (v *visit) ticksIn(d time.Duration) int64 {
	return min(ticks.In(d, v.layout.Tick), v.lastTick())
}

// refuse explains why a tick so far ahead is not granted.
func (v *visit) refuse(tick int64) error {
	if tick > v.lastTick() {
		return fmt.Errorf("%w: layout %v has no ticks left; move to a layout that ends later", idgen.ErrTimeRange, v.layout)
	}
	return fmt.Errorf("IDs for %s would be %w, which reads %s; correct whichever clock is wrong, or raise MaxAhead from %v",
		ticks.Start(v.layout.Epoch, v.layout.Tick, uint64(tick)).Format(time.RFC3339), idgen.ErrClockAhead,
		v.now.UTC().Format(time.RFC3339), v.maxAhead)
}

// changed runs a statement and reports whether it matched a row. The statement
// must alter every row it matches: MySQL does not count the others.
func (p primary) changed(ctx context.Context, statement string, args ...any) (bool, error) {
	result, err := p.db.ExecContext(ctx, statement, args...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}
