package job

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
)

// Lock is one of the fleet's locks, with the connections on which its holder's DDL runs. On MySQL
// each connection holds a lock for its database, and home's is the fleet's. So a
// statement that outlives its dead process still keeps the next one waiting.
type Lock struct {
	Fleet *fleet.Fleet

	kind LockKind
	held *sql.Conn
	file *sql.DB // what held is on, for SQLite

	mu      sync.Mutex // guards conns and threads
	conns   map[*fleet.Database]*sql.Conn
	threads map[*fleet.Database]fleet.Thread
}

// LockKind is part of a lock's name, and so a stored format.
type LockKind string

// The kinds of lock.
const (
	Change LockKind = "lock"   // the fleet's
	Series LockKind = "series" // held around a series of migrations
)

// Table is the lock that is held while a logical table is changed.
func Table(name string) LockKind {
	return LockKind(fmt.Sprintf("t%08x", crc32.ChecksumIEEE([]byte(strings.ToLower(name)))))
}

// ErrLocked means that another process has the lock.
var ErrLocked = errors.New("another process is changing the schema")

// Take takes a lock and reads the catalog. Unless it is to wait, it may fail with ErrLocked.
func Take(ctx context.Context, f *fleet.Fleet, kind LockKind, wait bool) (*Lock, error) {
	l := &Lock{Fleet: f, kind: kind, conns: map[*fleet.Database]*sql.Conn{}, threads: map[*fleet.Database]fleet.Thread{}}
	if err := l.start(ctx, wait); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Lock) start(ctx context.Context, wait bool) error {
	f := l.Fleet
	home := f.Databases[catalog.Home]
	conn, err := home.Admin.Conn(ctx)
	if err != nil {
		return err
	}
	l.conns[home], l.held = conn, conn
	if f.CatalogFile != "" {
		connector, err := home.SideFile(f.CatalogFile + "." + string(l.kind))
		if err != nil {
			return err
		}
		l.file = sql.OpenDB(connector)
		if l.held, err = l.file.Conn(ctx); err != nil {
			return err
		}
	}
	if err := l.take(ctx, l.held, home, wait); err != nil {
		return err
	}
	_, err = f.View.Reload(ctx)
	return err
}

func (l *Lock) take(ctx context.Context, conn *sql.Conn, d *fleet.Database, wait bool) error {
	// Databases may share a server, and locks are the server's.
	name := fmt.Sprintf("snowshard-%s-%s-%s", l.kind, l.Fleet.View.Catalog().Fleet, lockSuffix(l.Fleet.View.Catalog(), d))
	if l.file == nil {
		// The connection idles while other databases work. This is the most that every platform accepts.
		if _, err := conn.ExecContext(ctx, "SET SESSION wait_timeout = 2147483"); err != nil {
			return err
		}
		if err := l.identify(ctx, d, conn); err != nil {
			return err
		}
	}
	for seconds := 0; ; seconds = 1 {
		if taken, err := l.Fleet.Dialect.DDL().TryLock(ctx, conn, name, seconds); err != nil {
			return cmp.Or(ctx.Err(), err)
		} else if taken {
			return l.stillHeld(ctx, d, conn)
		}
		if !wait {
			return ErrLocked
		}
		if seconds == 0 {
			l.Fleet.Log.InfoContext(ctx, "snowshard: waiting for another process's schema change", "database", d.Name)
		}
	}
}

// lockSuffix tells a database's lock from those of others on its server, whichever shards it owns by now.
func lockSuffix(cat *catalog.Catalog, d *fleet.Database) string {
	if home := cat.Databases[catalog.Home]; d.Name == home.Name {
		return fmt.Sprint(slices.Min(slices.Concat(home.Shards, home.Gave)))
	}
	return fmt.Sprintf("d%08x", crc32.ChecksumIEEE([]byte(d.Name)))
}

// stillHeld checks a lock's connection. After a switchover the lock is on a server that others no longer reach.
func (l *Lock) stillHeld(ctx context.Context, d *fleet.Database, conn *sql.Conn) error {
	if l.file != nil {
		return ctx.Err()
	}
	return d.StillPrimary(ctx, conn)
}

// Home is the connection to the home database, or nil once the lock is given up.
func (l *Lock) Home() *sql.Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.conns[l.Fleet.Databases[catalog.Home]]
}

// Conn is the connection to a database, which is dialled and locked at its first use.
func (l *Lock) Conn(ctx context.Context, d *fleet.Database) (*sql.Conn, error) {
	l.mu.Lock()
	conn := l.conns[d]
	l.mu.Unlock()
	if conn != nil {
		return conn, nil
	}
	if err := l.Fleet.Membership.Verified(ctx, d); err != nil {
		return nil, err
	}
	conn, err := d.Admin.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if l.file == nil {
		if err := l.take(ctx, conn, d, true); err != nil {
			Discard(conn)
			return nil, err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[d] = conn
	return conn, nil
}

// Each works on databases in parallel, once all of them have answered.
func (l *Lock) Each(ctx context.Context, databases []*fleet.Database, work func(i int, conn *sql.Conn) error) error {
	conns := make([]*sql.Conn, len(databases))
	err := fleet.Each(databases, func(i int, d *fleet.Database) (err error) {
		conns[i], err = l.Conn(ctx, d)
		return err
	})
	if err != nil {
		return err
	}
	return fleet.Each(databases, func(i int, _ *fleet.Database) error { return work(i, conns[i]) })
}

// EachMember is Each for the active databases, by their index in the catalog.
func (l *Lock) EachMember(ctx context.Context, work func(database int, conn *sql.Conn) error) error {
	members, err := l.Fleet.View.Members()
	if err != nil {
		return err
	}
	return l.Each(ctx, members, func(i int, conn *sql.Conn) error { return work(l.Fleet.View.Catalog().Index(members[i].Name), conn) })
}

// On is Each for one database.
func (l *Lock) On(ctx context.Context, d *fleet.Database, work func(conn *sql.Conn) error) error {
	return l.Each(ctx, []*fleet.Database{d}, func(_ int, conn *sql.Conn) error { return work(conn) })
}

// Fence returns the means to rename tables in a database.
func (l *Lock) Fence(ctx context.Context, d *fleet.Database) (fleet.Fence, error) {
	conn, err := l.Conn(ctx, d)
	l.mu.Lock()
	defer l.mu.Unlock()
	return fleet.Fence{Settings: l.Fleet.Settings, Database: d, Conn: conn, Thread: l.threads[d]}, err
}

// Check makes sure that the lock is still held, and that all DDL went to servers that are still primaries.
func (l *Lock) Check(ctx context.Context) error {
	l.mu.Lock()
	conns := maps.Clone(l.conns)
	l.mu.Unlock()
	err := fleet.Each(slices.Collect(maps.Keys(conns)), func(_ int, d *fleet.Database) error { return l.stillHeld(ctx, d, conns[d]) })
	if conns == nil {
		err = sql.ErrConnDone
	}
	if err != nil {
		return fmt.Errorf("sharding: the schema lock was lost; run this again: %w", err)
	}
	return nil
}

// Update changes the catalog, if Check passes.
func (l *Lock) Update(ctx context.Context, change func(*catalog.State)) error {
	if err := l.Check(ctx); err != nil {
		return err
	}
	view, apply := l.Fleet.View, func(s *catalog.State) error { change(s); return nil }
	if l.kind == Change {
		_, err := view.Update(ctx, apply)
		return err
	}
	// A pause belongs to whoever has the fleet's lock.
	if err := view.UpdateInPause(ctx, apply); err != nil {
		return err
	}
	_, err := view.Reload(ctx)
	return err
}

// Close gives the lock up. It can be repeated.
func (l *Lock) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conns == nil {
		return
	}
	if l.held != nil {
		_, _ = l.held.ExecContext(ctx, l.Fleet.Dialect.DDL().Unlock()) // closing frees it too
		Discard(l.held)
	}
	for _, conn := range l.conns {
		Discard(conn)
	}
	l.conns = nil
	if l.file != nil {
		_ = l.file.Close() // nothing was written
	}
}

// Discard closes a connection for good, with its locks and settings.
func Discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }
