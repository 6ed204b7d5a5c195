// Package redisstore is the shared counter: a source of IDs for any number of
// processes, however short-lived, none of which needs a worker number of its own.
//
// A process picks a worker key at random, and takes blocks of IDs by having Redis
// increment that key's sequence. Redis hands out only ticks that were first
// reserved in SQL, so it may lose or roll back its data at any time. While it
// fails, a counter in SQL takes over, under worker numbers that Redis never uses.
package redisstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/internal/ledger"
	"github.com/snowshard/snowshard/idgen/internal/ticks"
)

// Config sets up a [Counter]. Redis, DB and Driver are required.
type Config struct {
	// Redis is a single server, a Sentinel group or a cluster.
	Redis redis.UniversalClient
	// DB keeps the reservations and the fallback counter. Give it a small pool of
	// its own, on the primary server; on SQLite, a file of its own as well.
	DB *sql.DB
	// Driver names DB's dialect: "mysql" (also for MariaDB) or "sqlite3".
	Driver string

	Layout idgen.Layout // zero: idgen.Counter
	Shard  int          // the shard of the IDs from Next

	// Timeout is how long Redis may take to answer before SQL takes over. Zero: 250 ms.
	Timeout time.Duration
	// MaxAhead is how far a process's clock may lead the database's before it is
	// refused. Zero: one minute.
	MaxAhead time.Duration
	// Now is the clock, and must be safe for concurrent use. Nil: the system's.
	Now func() time.Time
	// Logger hears when Redis fails and when it is back. Nil: silent.
	Logger *slog.Logger
}

const (
	// luaBits is the widest field that Redis's floating-point numbers count exactly.
	luaBits = 52
	// sqlTimeout bounds the requests to SQL that one block needs.
	sqlTimeout = 5 * time.Second
)

// Counter is an [idgen.Source], and safe for concurrent use. Its IDs follow real
// time closely, but a later call can return a lower ID than an earlier one.
type Counter struct {
	layout idgen.Layout
	shard  int
	now    func() time.Time

	ledger    *ledger.Ledger
	key       *key
	sqlWorker int

	stocks sync.Map // shard number to *stock
	closed atomic.Bool
}

// New checks the configuration against the SQL tables, which it makes if they are
// missing. It does not need Redis to be up.
func New(ctx context.Context, cfg Config) (*Counter, error) {
	c, err := open(ctx, cfg)
	return c, named(err)
}

func open(ctx context.Context, cfg Config) (*Counter, error) {
	l := cmp.Or(cfg.Layout, idgen.Counter())
	if _, err := l.Compose(idgen.Parts{Time: l.Epoch, Shard: cfg.Shard}); err != nil {
		return nil, err
	}
	switch {
	case l.WorkerBits == 0:
		return nil, fmt.Errorf("layout %v has one worker number, and Redis and SQL each need their own: give it a worker bit", l)
	case max(l.TimeBits, l.SequenceBits) > luaBits:
		return nil, fmt.Errorf("layout %v has a field that Redis cannot count exactly: narrow it to %d bits", l, luaBits)
	case cfg.Redis == nil:
		return nil, errors.New("there is no Config.Redis: pass a go-redis client")
	case cfg.Timeout < 0:
		return nil, fmt.Errorf("the Timeout is %v: make it positive, or zero for the default", cfg.Timeout)
	}
	c := &Counter{layout: l, shard: cfg.Shard, now: cfg.Now}
	if c.now == nil {
		c.now = time.Now
	}
	var err error
	if c.ledger, err = ledger.New(cfg.DB, cfg.Driver, ledger.Counter, cfg.MaxAhead, reservationLength); err != nil {
		return nil, err
	}
	tick, err := c.tickAt(c.now())
	if err != nil {
		return nil, err
	}
	name, err := c.ledger.Name(ctx, l, tick)
	if err != nil {
		return nil, err
	}
	// This split is part of the stored format: SQL has the top quarter for good.
	forSQL := max(l.Workers()/4, 1)
	forRedis := l.Workers() - forSQL
	c.sqlWorker = forRedis + rand.IntN(forSQL)
	c.key = newKey(cfg, l, c.ledger, name, rand.IntN(forRedis))
	return c, nil
}

// Layout returns the layout of the IDs.
func (c *Counter) Layout() idgen.Layout { return c.layout }

// Next returns a new ID in the configured shard.
func (c *Counter) Next(ctx context.Context) (idgen.ID, error) {
	var id [1]idgen.ID
	err := c.Fill(ctx, c.shard, id[:])
	return id[0], err
}

// Fill sets every element of ids to a new ID of the shard, in ascending order.
func (c *Counter) Fill(ctx context.Context, shard int, ids []idgen.ID) error {
	if c.closed.Load() {
		return named(idgen.ErrClosed)
	}
	s, err := c.stockOf(shard)
	if err == nil {
		err = s.lock(ctx)
	}
	if err != nil {
		return named(err)
	}
	defer s.unlock()
	now := c.now()
	s.expire(now)
	rest := s.draw(ids)
	if len(rest) == 0 {
		return nil
	}
	for len(rest) > 0 {
		if err := c.restock(ctx, s, len(rest)); err != nil {
			return named(err)
		}
		rest = s.draw(rest)
	}
	slices.Sort(ids) // blocks from Redis and from SQL need not follow each other
	return nil
}

// Close makes later calls fail. A counter holds nothing that needs giving back,
// and leaves its Redis client and its pool open.
func (c *Counter) Close() error {
	c.closed.Store(true)
	return nil
}

func (c *Counter) stockOf(shard int) (*stock, error) {
	s, ok := c.stocks.Load(shard)
	if !ok {
		if _, err := c.layout.Compose(idgen.Parts{Time: c.layout.Epoch, Shard: shard}); err != nil {
			return nil, err
		}
		s, _ = c.stocks.LoadOrStore(shard, newStock(c.layout, shard))
	}
	return s.(*stock), nil
}

func (c *Counter) restock(ctx context.Context, s *stock, wanted int) error {
	if err := s.pace(ctx); err != nil {
		return err
	}
	now := c.now()
	tick, err := c.tickAt(now)
	if err != nil {
		return err
	}
	b, err := c.fetch(ctx, s.shard, tick, s.nextSize(wanted))
	if err != nil {
		return fmt.Errorf("%w: %w", idgen.ErrUnavailable, err)
	}
	s.put(b, now, tick)
	return nil
}

// fetch takes a block from Redis or, failing that, from SQL.
func (c *Counter) fetch(ctx context.Context, shard int, tick int64, n int) (block, error) {
	ctx, cancel := context.WithTimeout(ctx, sqlTimeout+maxRounds*c.key.timeout)
	defer cancel()
	b, err := c.key.take(ctx, shard, tick, n)
	if !errors.Is(err, errFallBack) {
		return b, err
	}
	first, err := c.ledger.Advance(ctx, c.layout, c.sqlWorker, shard, tick, n)
	return block{worker: c.sqlWorker, next: first, end: first + int64(n)}, err
}

func (c *Counter) tickAt(now time.Time) (int64, error) {
	tick, _ := ticks.At(c.layout.Epoch, c.layout.Tick, now)
	_, err := c.layout.Compose(idgen.Parts{Time: now})
	return tick, err
}

func named(err error) error { return ledger.Named("redisstore", err) }
