package session

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
)

// Links is a session's links, and their life in and out of database/sql's pool.
type Links struct {
	shared *Shared
	all    []*link // the primaries in the config's order, then their replicas
	closed atomic.Bool

	mu   sync.Mutex // guards idle, and the links while it is set
	idle bool       // in the pool
}

func (ls *Links) home() *link { return ls.all[catalog.Home] }

func (ls *Links) to(d *fleet.Database, replica bool) *link {
	for _, l := range ls.all {
		if l.database == d && l.replica == replica {
			return l
		}
	}
	return nil
}

// Checker returns the driver's argument converter, which may be nil. It is known once any session has connected.
func (ls *Links) Checker() (checker driver.NamedValueChecker, known bool) {
	if last := ls.shared.pool.checker.Load(); last != nil {
		return *last, true
	}
	return nil, false
}

// Connect opens a connection to any database.
func (ls *Links) Connect(ctx context.Context) error {
	_, err := ls.openAny(ctx)
	return err
}

// openAny opens a link to an active database. The statement may have no need of
// the one that is tried, so at first none is waited for long, or tried while it is down.
func (ls *Links) openAny(ctx context.Context) (*link, error) {
	short := time.Second
	if deadline, ok := ctx.Deadline(); ok {
		short = min(short, time.Until(deadline)/3)
	}
	errs, first := make([]error, len(ls.shared.Fleet.Databases)), int(ls.shared.answered.Load())
	for pass, timeout := range []time.Duration{short, stepTimeout} {
		for i := range errs {
			i = (first + i) % len(errs)
			l := ls.all[i]
			if l.index() < 0 || pass == 0 && l.endpoint.Down() {
				continue
			}
			limited, cancel := context.WithTimeout(ctx, timeout)
			errs[i] = l.open(limited)
			cancel()
			if errs[i] == nil {
				ls.shared.answered.Store(int64(i))
				return l, nil
			} else if ctx.Err() != nil {
				return nil, errs[i]
			}
		}
	}
	return nil, errors.Join(errs...)
}

// Ping checks the connection to home.
func (ls *Links) Ping(ctx context.Context) error {
	home := ls.home()
	if err := home.open(ctx); err != nil {
		return err
	}
	return home.ping(ctx)
}

// EnterPool is called when the session goes back to database/sql's pool.
func (ls *Links) EnterPool() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.all {
		if l.conn != nil && !l.valid() {
			l.drop(nil)
		}
		if !l.busy {
			l.kept.trim()
		}
		l.giveBack()
		// database/sql may put a session that it has never used in the pool, and take it out without a word.
		ls.idle = ls.idle || l.conn != nil
	}
}

// LeavePool is called when the session leaves the pool. Each link is checked when it is next used.
func (ls *Links) LeavePool() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.idle = false
	for _, l := range ls.all {
		l.unchecked, l.stateful, l.lost = true, false, nil
	}
}

// detach leaves a transaction's links to its commit, and gives the session new ones.
func (ls *Links) detach(tx *transaction, cause error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, b := range tx.branches {
		old, fresh := b.link, newLink(b.link.session, b.link.database, false)
		old.detached, fresh.shelf = true, old.shelf
		if old.stateful {
			fresh.lost = unreachable(old.database.Name, cause)
		}
		ls.all[slices.Index(ls.all, old)] = fresh
	}
}

func (ls *Links) close() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.idle = false
	for _, l := range ls.all {
		l.drop(nil)
	}
	if !ls.closed.Swap(true) && ls.home().shelf != nil {
		ls.shared.pool.leave()
	}
}

// trim trims the caches of statements, if the links lie in the pool or are the caller's own.
func (ls *Links) trim(own bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.all {
		if (ls.idle || own) && l.starting.TryLock() {
			if !l.busy {
				l.kept.trim()
			}
			l.starting.Unlock()
		}
	}
}
