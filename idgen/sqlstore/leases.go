// Package sqlstore leases worker numbers from tables in MySQL, MariaDB or SQLite.
// It imports no driver.
//
// A lease is a range of ticks that is granted once and never again. So a crash,
// a pause, a wrong clock or a failover can cost a process its number, but cannot repeat an ID.
package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"os"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/internal/ledger"
)

// Config sets up [Leases]. Only Driver is required.
type Config struct {
	// Driver names the dialect: "mysql" (also for MariaDB) or "sqlite3".
	Driver string
	// Length is how far each grant reaches, and how long a killed process keeps its
	// number. IDs outlast an outage of two thirds of it. Zero: 30 seconds.
	Length time.Duration
	// MaxAhead is how far a process's clock may lead the database's before it is
	// refused. A clock that is behind is never refused. Zero: one minute.
	MaxAhead time.Duration
	// Label says who holds a number, in [Holders]. Empty: the host name and process ID.
	Label string
}

// DefaultMaxAhead is what a Config.MaxAhead of zero stands for.
const DefaultMaxAhead = ledger.DefaultMaxAhead

const (
	minLength = 10 * time.Millisecond
	maxLabel  = 255
)

// Leases returns worker numbers kept in db, for [idgen.Config]. It makes its
// tables on first use if they are missing, and records the layout. A bad Config
// is reported by [idgen.New]. They are an [idgen.Divider].
//
// Give it a small pool of its own, on the primary server, so that a renewal never
// queues behind the application. Each renewal has the pool open a new connection,
// and so follows a switchover. On SQLite give it a file of its own as well.
func Leases(db *sql.DB, cfg Config) idgen.Workers {
	host, _ := os.Hostname() // the label does without it
	length := cmp.Or(cfg.Length, 30*time.Second)
	s := &leases{label: fmt.Sprintf("%.*s", maxLabel, cmp.Or(cfg.Label, fmt.Sprintf("%s:%d", host, os.Getpid())))}
	s.ledger, s.err = ledger.New(db, cfg.Driver, ledger.Leases, cfg.MaxAhead, length)
	if length < minLength {
		s.err = fmt.Errorf("Config.Length is %v: make it at least %v, or zero for the default", cfg.Length, minLength)
	}
	return s
}

type leases struct {
	ledger *ledger.Ledger
	label  string
	err    error // what is wrong with the Config
}

func (s *leases) Grant(ctx context.Context, layout idgen.Layout, held idgen.Grant, tick int64) (idgen.Grant, error) {
	return s.lease(ctx, layout, held, tick, ledger.Whole)
}

func (s *leases) GrantWholeOrPart(ctx context.Context, layout idgen.Layout, held idgen.Grant, tick int64, busy bool) (idgen.Grant, error) {
	if busy {
		return s.lease(ctx, layout, held, tick, ledger.Busy)
	}
	return s.lease(ctx, layout, held, tick, ledger.Idle)
}

func (s *leases) lease(ctx context.Context, layout idgen.Layout, held idgen.Grant, tick int64, need ledger.Need) (idgen.Grant, error) {
	if err := cmp.Or(s.err, layout.Validate()); err != nil {
		return idgen.Grant{}, named(err)
	}
	grant, err := s.ledger.Lease(ctx, layout, held, tick, need, s.label)
	return grant, named(err)
}

func (s *leases) Release(ctx context.Context, held idgen.Grant, used int64) error {
	if s.err != nil {
		return named(s.err)
	}
	return named(s.ledger.Release(ctx, held, used))
}

func named(err error) error { return ledger.Named("sqlstore", err) }
