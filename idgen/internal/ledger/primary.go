package ledger

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"time"

	"github.com/snowshard/snowshard/idgen/internal/ticks"
	"github.com/snowshard/snowshard/internal/fleet/replication"
	"github.com/snowshard/snowshard/internal/sql/querier"
)

// After a switchover a pool's idle connections still lead to the old primary. If
// that stays writable, it grants ticks that the new one grants again. So a request
// goes to the server that a new connection reaches, and a grant counts only once
// another new connection finds it.

// primary is a connection to the server that takes the ledger's writes.
type primary struct {
	db      querier.Querier
	dialect *dialect
	server  string
	close   func()
}

// sighting is the writable server that a new connection reached.
type sighting struct {
	server string
	at     time.Time // before the dial
}

// connect reaches the primary, as a dial at most maxAge ago found it.
func (l *Ledger) connect(ctx context.Context, maxAge time.Duration) (primary, error) {
	if !l.dialect.replicates {
		return primary{db: l.pool, dialect: &l.dialect, close: func() {}}, nil
	}
	if seen := l.seen.Load(); seen != nil && time.Since(seen.at) < maxAge {
		conn, err := l.pool.Conn(ctx)
		if err != nil {
			return primary{}, err
		}
		if p, err := l.writable(ctx, conn); err == nil && p.server == seen.server {
			return p, nil
		}
		discard(conn)
	}
	began := time.Now()
	conn, err := dial(ctx, l.pool)
	if err != nil {
		return primary{}, err
	}
	p, err := l.writable(ctx, conn)
	if err != nil {
		discard(conn)
		return primary{}, err
	}
	l.seen.Store(&sighting{p.server, began})
	return p, nil
}

func (l *Ledger) writable(ctx context.Context, conn *sql.Conn) (primary, error) {
	role, err := replication.RoleOf(ctx, conn)
	if err == nil && !role.Writable {
		err = replication.ErrReadOnly
	}
	return primary{db: conn, dialect: &l.dialect, server: role.Server, close: func() { _ = conn.Close() }}, err
}

// dial has a pool open a connection, by holding its idle ones meanwhile. It closes
// one of them, so that the pool has room and does not grow.
func dial(ctx context.Context, pool *sql.DB) (*sql.Conn, error) {
	for i := range pool.Stats().Idle {
		if pool.Stats().Idle == 0 {
			break
		}
		idle, err := pool.Conn(ctx)
		if err != nil {
			return nil, err
		}
		defer idle.Close()
		if i == 0 {
			discard(idle)
		}
	}
	return pool.Conn(ctx)
}

func discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }

// A grant has this long to reach another primary behind the same name, as in a cluster product.
const confirmTries, confirmPause = 20, 25 * time.Millisecond

// confirm checks that a grant written on a server is known where the DSN leads now.
func (l *Ledger) confirm(ctx context.Context, server string, granted row) error {
	for range confirmTries {
		if known, err := l.knows(ctx, server, granted); known || err != nil {
			return err
		}
		if err := ticks.Sleep(ctx, confirmPause); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w, which has no record of the grant of worker %d", replication.ErrSuperseded, granted.worker)
}

func (l *Ledger) knows(ctx context.Context, server string, granted row) (bool, error) {
	p, err := l.connect(ctx, 0)
	if err != nil {
		return false, err
	}
	defer p.close()
	if p.server == server {
		return true, nil
	}
	found, err := p.row(ctx, granted.worker)
	return found.token == granted.token && found.high >= granted.high, err
}
