// Package redisconfig opens a cluster from a config file that may have a redis_counter section.
// It is apart from package configfile so that only its users link a Redis client.
package redisconfig

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/redisstore"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/sharding"
)

// Open opens a cluster as a file describes it, with the shared counter if the file has one.
// The counter connects at the first ID, logs to the config's Logger, and closes with the cluster.
func Open(ctx context.Context, file configfile.File) (*sharding.Cluster, error) {
	if file.RedisCounter == nil {
		return sharding.Open(ctx, file.Config)
	}
	if file.Config.IDs != nil {
		return nil, errors.New("redisconfig: the config has both IDs and redis_counter; keep one")
	}
	c, err := newCounter(file.Config, *file.RedisCounter)
	if err != nil {
		return nil, fmt.Errorf("redisconfig: redis_counter: %w", err)
	}
	file.Config.IDs = c
	cluster, err := sharding.Open(ctx, file.Config)
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	context.AfterFunc(fleet.Of(cluster.DB()).Life, func() { c.Close() })
	return cluster, nil
}

// counter starts at the first ID, so that a process which only reads makes no tables.
type counter struct {
	config   redisstore.Config
	started  atomic.Pointer[redisstore.Counter]
	starting chan struct{} // its one token lets one caller start the counter
}

func newCounter(cfg sharding.Config, section configfile.RedisCounter) (*counter, error) {
	if section.Timeout < 0 || section.MaxAhead < 0 {
		return nil, errors.New("timeout and max_ahead cannot be negative")
	}
	if err := dialect.CheckDSN(cfg.Driver, section.DSN); err != nil {
		return nil, err
	}
	connector, err := fleet.CheckedApart(cfg.Driver, "redis_counter", section.DSN, cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, err
	}
	client, err := newClient(section)
	if err != nil {
		// The library's error can quote the URL, with its password.
		return nil, errors.New("the url is malformed; write it as redis://user:password@host:6379/0, with the password percent-encoded")
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(2)
	return &counter{starting: make(chan struct{}, 1), config: redisstore.Config{
		Redis: client, DB: db, Driver: dialect.OfDriver(cfg.Driver), Layout: cfg.Layout,
		Timeout: section.Timeout, MaxAhead: min(section.MaxAhead, route.MaxLead), Now: cfg.Now, Logger: cfg.Logger,
	}}, nil
}

func newClient(section configfile.RedisCounter) (redis.UniversalClient, error) {
	switch section.Topology {
	case "sentinel":
		options, err := redis.ParseFailoverURL(section.URL)
		if err != nil {
			return nil, err
		}
		return redis.NewFailoverClient(options), nil
	case "cluster":
		options, err := redis.ParseClusterURL(section.URL)
		if err != nil {
			return nil, err
		}
		return redis.NewClusterClient(options), nil
	}
	options, err := redis.ParseURL(section.URL)
	if err != nil {
		return nil, err
	}
	return redis.NewClient(options), nil
}

func (c *counter) Fill(ctx context.Context, shard int, ids []idgen.ID) error {
	if c.started.Load() == nil {
		if err := c.start(ctx); err != nil {
			return err
		}
	}
	return c.started.Load().Fill(ctx, shard, ids)
}

func (c *counter) start(ctx context.Context) error {
	select {
	case c.starting <- struct{}{}:
		defer func() { <-c.starting }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.started.Load() != nil {
		return nil
	}
	started, err := redisstore.New(ctx, c.config)
	if err == nil {
		c.started.Store(started)
	}
	return err
}

func (c *counter) Close() (err error) {
	if started := c.started.Load(); started != nil {
		err = started.Close()
	}
	return errors.Join(err, c.config.Redis.Close(), c.config.DB.Close())
}
