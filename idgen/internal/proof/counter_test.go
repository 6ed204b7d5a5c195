package proof

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/redisstore"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

var sharedNumbers = flaw{name: "SQL and Redis share a worker number"}

func TestSimulatedCounter(t *testing.T) {
	server := newOutsideRedis(t)
	simulate(t, []flaw{
		sharedNumbers, unnoticedFailover,
		{"the sequence wraps", "tick + math.floor(after / per_tick)", "tick"},
		{"Redis passes its reservation", "through > last", "false"},
		{"a key outlives its server", "state[1] ~= server", "not state[1]"},
		{"a reservation outlives its key", "reserved_for == token", "reserved_for ~= ''"},
		{"a reservation overwrites the mark", "MAX(high_tick, ?)", "?"},
		{"the SQL counter follows the clock back", "MAX(next_position, ?)", "?"},
	}, func(w *world) {
		must := func(args ...any) *redis.Cmd {
			cmd := server.do(args...)
			if cmd.Err() != nil {
				w.t.Errorf("%v: %v", args[0], cmd.Err())
			}
			return cmd
		}
		must("FLUSHALL")
		w.populate(4, func(p *process) { counterClient(p, server) }, func() {
			keys, _ := must("KEYS", "*").StringSlice()
			if len(keys) == 0 || w.oneIn(2) {
				must("FLUSHALL")
				return
			}
			// A replica that has an old copy of the key is promoted.
			old := must("DUMP", keys[0]).Val()
			time.Sleep(w.upTo(time.Second))
			must("DEBUG", "CHANGE-REPL-ID")
			must("RESTORE", keys[0], 0, old, "REPLACE")
		})
	})
}

func counterClient(p *process, server *outsideRedis) {
	c, err := redisstore.New(context.Background(), redisstore.Config{
		Redis: redisLink{p: p, server: server}, DB: p.db, Driver: "sqlite3", Layout: tiny, Now: p.now, MaxAhead: 5 * time.Second,
	})
	if err != nil {
		return // the network or the clock: the next life tries again
	}
	p.work(c, func(_ int, ids []idgen.ID) {
		if p.flaw == sharedNumbers {
			for i := range ids {
				ids[i] &^= 1 << tiny.SequenceBits
			}
		}
	})
}

// outsideRedis runs commands on a real server from outside the bubble, whose time
// stands still meanwhile.
type outsideRedis struct {
	mu       sync.Mutex // pairs a request with its reply
	requests chan []any
	replies  chan *redis.Cmd
}

func newOutsideRedis(t *testing.T) *outsideRedis {
	client := redis.NewClient(&redis.Options{Addr: testserver.StartRedis(t, "--enable-debug-command", "local").Addr()})
	r := &outsideRedis{requests: make(chan []any), replies: make(chan *redis.Cmd)}
	go func() {
		defer client.Close()
		for args := range r.requests {
			r.replies <- client.Do(context.Background(), args...)
		}
	}()
	t.Cleanup(func() { close(r.requests) })
	return r
}

func (r *outsideRedis) do(args ...any) *redis.Cmd {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests <- args
	return <-r.replies
}

// redisLink is a process's connection to Redis, over the simulated network.
type redisLink struct {
	redis.UniversalClient
	p      *process
	server *outsideRedis
}

// EvalSha makes the caller send the script's text, which a flaw can edit.
func (redisLink) EvalSha(context.Context, string, []string, ...any) *redis.Cmd {
	return redis.NewCmdResult(nil, noScript{})
}

type noScript struct{}

func (noScript) Error() string { return "NOSCRIPT" }
func (noScript) RedisError()   {}

func (l redisLink) Eval(ctx context.Context, script string, keys []string, args ...any) *redis.Cmd {
	command := append([]any{"EVAL", l.p.edit(script), 1, keys[0]}, args...)
	return redis.NewCmdResult(send(ctx, l.p, func() (any, error) {
		result, err := l.server.do(command...).Result()
		if err != nil {
			l.p.t.Errorf("the script failed: %v", err)
		}
		return result, err
	}))
}
