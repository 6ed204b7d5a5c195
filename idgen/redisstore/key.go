package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/internal/ledger"
)

const (
	// reservationLength is how many ticks SQL sets aside for a key at a time. IDs
	// jump about this far ahead when Redis loses the key.
	reservationLength = 2 * time.Second
	// maxRounds bounds the requests to Redis for one block. Two are enough unless
	// the key is lost, or its reservation used up, in between.
	maxRounds = 4
	// probeEvery is how often a failed Redis is tried again.
	probeEvery = 500 * time.Millisecond
)

var (
	//go:embed take.lua
	takeSource string
	takeScript = redis.NewScript(takeSource)

	errFallBack = errors.New("the block must come from SQL")
)

// key is one worker number's counter in Redis.
type key struct {
	client  redis.UniversalClient
	ledger  *ledger.Ledger
	layout  idgen.Layout
	logger  *slog.Logger
	timeout time.Duration
	worker  int
	name    string

	// probeAt is nil while Redis works, and otherwise when to try it next.
	probeAt atomic.Pointer[time.Time]
}

func newKey(cfg Config, layout idgen.Layout, l *ledger.Ledger, ledgerName string, worker int) *key {
	return &key{
		client: cfg.Redis, ledger: l, layout: layout, worker: worker,
		logger:  cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		timeout: cmp.Or(cfg.Timeout, 250*time.Millisecond),
		// Applications that share a Redis must not see each other's reservations.
		name: fmt.Sprintf("snowshard:ids:%s:%d", ledgerName, worker),
	}
}

// request and reply are the arguments and the result of take.lua.
type request struct {
	shard, count int
	tick         int64

	token       string // of a reservation to pass on, if any
	first, last int64
}

type reply struct {
	tick, sequence int64
	token          string // if set, nothing was taken, and tick is the one to reserve
}

// take returns a block of n, or errFallBack, or an error that SQL would meet too.
func (k *key) take(ctx context.Context, shard int, tick int64, n int) (block, error) {
	if at := k.probeAt.Load(); at != nil {
		k.probe(at, tick)
		return block{}, errFallBack
	}
	req := request{shard: shard, count: n, tick: tick}
	for range maxRounds {
		r, err := k.call(ctx, req)
		if err != nil {
			if ctx.Err() != nil {
				return block{}, ctx.Err()
			}
			if at := time.Now().Add(probeEvery); k.probeAt.CompareAndSwap(nil, &at) {
				k.logger.Warn("redisstore: Redis failed; the SQL counter takes over", "error", err)
			}
			break
		}
		if r.token == "" {
			first := r.tick<<k.layout.SequenceBits | r.sequence
			return block{worker: k.worker, next: first, end: first + int64(n)}, nil
		}
		req.token = r.token
		req.first, req.last, err = k.ledger.Reserve(ctx, k.layout, k.worker, r.token, tick, r.tick)
		if errors.Is(err, idgen.ErrClockAhead) {
			break // the key is ahead, from being lost again and again; the clock is not
		} else if err != nil {
			return block{}, err
		}
	}
	return block{}, errFallBack
}

// probe tries Redis again if that is due, off the path of the call.
func (k *key) probe(due *time.Time, tick int64) {
	next := time.Now().Add(k.timeout + probeEvery)
	if time.Now().Before(*due) || !k.probeAt.CompareAndSwap(due, &next) {
		return
	}
	go func() {
		if _, err := k.call(context.Background(), request{tick: tick}); err == nil && k.probeAt.Swap(nil) != nil {
			k.logger.Info("redisstore: Redis is back")
		}
	}()
}

// call runs the script. It does not wait past the timeout, which go-redis itself
// honours only under an option. An abandoned or repeated request wastes a block.
func (k *key) call(ctx context.Context, req request) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	done := make(chan *redis.Cmd, 1)
	go func() {
		done <- takeScript.Run(ctx, k.client, []string{k.name},
			req.shard, req.tick, req.count, k.layout.IDsPerTick(), rand.Text(), req.token, req.first, req.last)
	}()
	select {
	case <-ctx.Done():
		return reply{}, fmt.Errorf("no answer within %v", k.timeout)
	case cmd := <-done:
		return parseReply(cmd)
	}
}

func parseReply(cmd *redis.Cmd) (reply, error) {
	fields, err := cmd.Slice()
	if err != nil {
		return reply{}, err
	}
	if len(fields) == 2 {
		tick, ok := fields[0].(int64)
		if sequence, taken := fields[1].(int64); ok && taken {
			return reply{tick: tick, sequence: sequence}, nil
		}
		if token, _ := fields[1].(string); ok && token != "" {
			return reply{tick: tick, token: token}, nil
		}
	}
	return reply{}, fmt.Errorf("unexpected reply %v", fields)
}
