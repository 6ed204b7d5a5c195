package ddl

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
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
)

// Coordinator holds the fleet's lock, and the connections on which DDL runs. On MySQL
// each connection holds a lock for its database, and home's is the fleet's. So a
// statement that outlives its dead process still keeps the next one waiting.
type Coordinator struct {
	fleet *fleet.Fleet
	kind  string // of lock
	lock  *sql.Conn
	file  *sql.DB // what lock is on, for SQLite

	mu      sync.Mutex // guards conns and threads
	conns   map[*fleet.Database]*sql.Conn
	threads map[*fleet.Database]fleet.Thread
}

// The kinds of lock. Their names are a stored format.
const (
	changeLock = "lock"
	seriesLock = "series"
)

type lockKey struct {
	*fleet.Fleet
	kind string
}

// errLocked means that another process has the lock.
var errLocked = errors.New("another process is changing the schema")

// Lock waits for the fleet's lock and reads the catalog. Work under the returned
// context, which must be one thing at a time, does not wait again.
func Lock(ctx context.Context, f *fleet.Fleet) (_ context.Context, unlock func(), err error) {
	return lock(ctx, f, changeLock, true)
}

// Locked runs work under the fleet's lock. It fails if a switchover has left any of the work on a former primary.
func Locked(ctx context.Context, f *fleet.Fleet, work func(context.Context, *Coordinator) error) error {
	ctx, unlock, err := Lock(ctx, f)
	if err != nil {
		return err
	}
	defer unlock()
	c := ctx.Value(lockKey{f, changeLock}).(*Coordinator)
	if series, ok := ctx.Value(lockKey{f, seriesLock}).(*Coordinator); ok && series.Home() != nil {
		if err := series.checkLocks(ctx); err != nil {
			return err
		}
	}
	if err := c.checkLocks(ctx); err != nil {
		return err
	}
	if err := work(ctx, c); err != nil {
		c.killAbandoned()
		return err
	}
	return c.checkLocks(ctx)
}

// Series runs work under a second lock, which only other calls of Series wait for.
// Its changes each take the fleet's lock as usual, under whatever context.
func Series(ctx context.Context, f *fleet.Fleet, work func(context.Context) error) error {
	ctx, unlock, err := lock(ctx, f, seriesLock, true)
	if err != nil {
		return err
	}
	defer unlock()
	return work(ctx)
}

func lock(ctx context.Context, f *fleet.Fleet, kind string, wait bool) (context.Context, func(), error) {
	if c, ok := ctx.Value(lockKey{f, kind}).(*Coordinator); ok && c.Home() != nil {
		return ctx, func() {}, nil
	}
	if needed := unlocked(ctx); needed != nil {
		needed.Store(true)
		return nil, nil, errNeedsLock
	}
	c := &Coordinator{fleet: f, kind: kind, conns: map[*fleet.Database]*sql.Conn{}, threads: map[*fleet.Database]fleet.Thread{}}
	if err := c.start(ctx, wait); err != nil {
		c.close()
		return nil, nil, fmt.Errorf("sharding: take the schema lock in %s: %w", f.Databases[catalog.Home].Name, err)
	}
	return context.WithValue(ctx, lockKey{f, kind}, c), sync.OnceFunc(c.close), nil
}

func (c *Coordinator) start(ctx context.Context, wait bool) error {
	f := c.fleet
	home := f.Databases[catalog.Home]
	conn, err := home.Admin.Conn(ctx)
	if err != nil {
		return err
	}
	c.conns[home], c.lock = conn, conn
	if f.CatalogFile != "" {
		connector, err := home.SideFile(f.CatalogFile + "." + c.kind)
		if err != nil {
			return err
		}
		c.file = sql.OpenDB(connector)
		if c.lock, err = c.file.Conn(ctx); err != nil {
			return err
		}
	}
	if err := c.take(ctx, c.lock, home, wait); err != nil {
		return err
	}
	if _, err := f.Reload(ctx); err != nil || c.kind != changeLock {
		return err
	}
	return c.Settle(ctx)
}

func (c *Coordinator) take(ctx context.Context, conn *sql.Conn, d *fleet.Database, wait bool) error {
	// Databases may share a server, and locks are the server's.
	name := fmt.Sprintf("snowshard-%s-%s-%s", c.kind, c.fleet.Catalog().Fleet, lockSuffix(c.fleet.Catalog(), d))
	if c.file == nil {
		// The connection idles while other databases work. This is the most that every platform accepts.
		if _, err := conn.ExecContext(ctx, "SET SESSION wait_timeout = 2147483"); err != nil {
			return err
		}
		if err := c.identify(ctx, d, conn); err != nil {
			return err
		}
	}
	for seconds := 0; ; seconds = 1 {
		if taken, err := c.fleet.Dialect.TryLock(ctx, conn, name, seconds); err != nil {
			return cmp.Or(ctx.Err(), err)
		} else if taken {
			return c.stillHeld(ctx, d, conn)
		}
		if !wait {
			return errLocked
		}
		if seconds == 0 {
			c.fleet.Log.InfoContext(ctx, "snowshard: waiting for another process's schema change", "database", d.Name)
		}
	}
}

// lockSuffix tells a database's lock from those of others on its server, whichever shards it owns by now.
func lockSuffix(cat *catalog.Catalog, d *fleet.Database) string {
	switch home := cat.Databases[catalog.Home]; {
	case d.Name == home.Name:
		return fmt.Sprint(slices.Min(slices.Concat(home.Shards, home.Gave)))
	case cat.Format < 2:
		return fmt.Sprint(slices.Min(d.Shards))
	}
	return fmt.Sprintf("d%08x", crc32.ChecksumIEEE([]byte(d.Name)))
}

// stillHeld checks a lock's connection. After a switchover the lock is on a server that others no longer reach.
func (c *Coordinator) stillHeld(ctx context.Context, d *fleet.Database, conn *sql.Conn) error {
	if c.file != nil {
		return ctx.Err()
	}
	return d.StillPrimary(ctx, conn)
}

// Home is the connection to the home database, or nil once the lock is given up.
func (c *Coordinator) Home() *sql.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.conns[c.fleet.Databases[catalog.Home]]
}

func (c *Coordinator) conn(ctx context.Context, d *fleet.Database) (*sql.Conn, error) {
	c.mu.Lock()
	conn := c.conns[d]
	c.mu.Unlock()
	if conn != nil {
		return conn, nil
	}
	if err := c.fleet.Verified(ctx, d); err != nil {
		return nil, err
	}
	conn, err := d.Admin.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if c.file == nil {
		if err := c.take(ctx, conn, d, true); err != nil {
			discard(conn)
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conns[d] = conn
	return conn, nil
}

// Each works on databases in parallel, once all of them have answered.
func (c *Coordinator) Each(ctx context.Context, databases []*fleet.Database, work func(i int, conn *sql.Conn) error) error {
	conns := make([]*sql.Conn, len(databases))
	err := fleet.Each(databases, func(i int, d *fleet.Database) (err error) {
		conns[i], err = c.conn(ctx, d)
		return err
	})
	if err != nil {
		return err
	}
	return fleet.Each(databases, func(i int, _ *fleet.Database) error { return work(i, conns[i]) })
}

// EachMember is Each for the active databases, by their index in the catalog.
func (c *Coordinator) EachMember(ctx context.Context, work func(database int, conn *sql.Conn) error) error {
	members, err := c.fleet.Members()
	if err != nil {
		return err
	}
	return c.Each(ctx, members, func(i int, conn *sql.Conn) error { return work(c.fleet.Catalog().Index(members[i].Name), conn) })
}

// On is Each for one database.
func (c *Coordinator) On(ctx context.Context, d *fleet.Database, work func(conn *sql.Conn) error) error {
	return c.Each(ctx, []*fleet.Database{d}, func(_ int, conn *sql.Conn) error { return work(conn) })
}

// checkLocks makes sure that the lock is still held, and that all DDL went to servers that are still primaries.
func (c *Coordinator) checkLocks(ctx context.Context) error {
	c.mu.Lock()
	conns := maps.Clone(c.conns)
	c.mu.Unlock()
	err := fleet.Each(slices.Collect(maps.Keys(conns)), func(_ int, d *fleet.Database) error { return c.stillHeld(ctx, d, conns[d]) })
	if conns == nil {
		err = sql.ErrConnDone
	}
	if err != nil {
		return fmt.Errorf("sharding: the schema lock was lost; run this again: %w", err)
	}
	return nil
}

// Update changes the catalog, if checkLocks passes.
func (c *Coordinator) Update(ctx context.Context, change func(*catalog.State)) error {
	if err := c.checkLocks(ctx); err != nil {
		return err
	}
	_, err := c.fleet.Update(ctx, func(s *catalog.State) error { change(s); return nil })
	return err
}

func (c *Coordinator) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lock != nil {
		_, _ = c.lock.ExecContext(ctx, c.fleet.Dialect.Unlock()) // closing frees it too
		discard(c.lock)
	}
	for _, conn := range c.conns {
		discard(conn)
	}
	if c.conns = nil; c.file != nil {
		_ = c.file.Close() // nothing was written
	}
}

// discard closes a connection for good, with its locks and settings.
func discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }
