package proof

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshard/snowshard/idgen"
)

var long = os.Getenv("SNOWSHARD_LONG") == "1"

// tiny has few workers and short sequences, so that a mistake soon repeats an ID.
var tiny = idgen.Layout{
	Epoch: time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC), Tick: 50 * time.Millisecond,
	TimeBits: 41, ShardBits: 1, WorkerBits: 1, SequenceBits: 3,
}

// flaw takes one safeguard out, from outside the real code. Most edit the SQL or
// Lua on its way to the server.
type flaw struct {
	name     string
	old, new string
}

// world is one run of a simulation, in a bubble of fake time. The servers are
// real; the network, the clocks and the crashes follow the seed.
type world struct {
	t    *testing.T
	flaw flaw
	sql  *sql.DB
	end  time.Time
	run  atomic.Int64 // of the SQL server

	mu      sync.Mutex // guards the fields below
	rand    *rand.Rand
	seen    map[idgen.ID]bool
	repeats int
}

// simulate checks that a protocol repeats no ID, and that it does with each flaw.
func simulate(t *testing.T, flaws []flaw, scenario func(*world)) {
	run := func(t *testing.T, seed uint64, f flaw) (issued, repeats int) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{
				t: t, flaw: f, sql: openSQLite(t), end: time.Now().Add(20 * time.Second),
				rand: rand.New(rand.NewPCG(seed, 0)), seen: map[idgen.ID]bool{},
			}
			scenario(w)
			time.Sleep(time.Minute) // for the requests that are still on their way
			issued, repeats = len(w.seen), w.repeats
		})
		return issued, repeats
	}
	t.Run("intact", func(t *testing.T) {
		seeds, total := 12, 0
		if long {
			seeds = 2000
		}
		for seed := range seeds {
			issued, repeats := run(t, uint64(seed), flaw{})
			if total += issued; repeats > 0 {
				t.Fatalf("seed %d: %d IDs were issued twice", seed, repeats)
			}
		}
		if t.Logf("%d seeds, %d IDs", seeds, total); total < 100*seeds {
			t.Error("too few IDs to prove anything")
		}
	})
	for _, f := range flaws {
		t.Run(f.name, func(t *testing.T) {
			for seed := range uint64(500) {
				if _, repeats := run(t, seed, f); repeats > 0 {
					t.Logf("found with seed %d", seed)
					return
				}
			}
			t.Error("the simulation does not notice this flaw")
		})
	}
}

func (w *world) running() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.repeats == 0 && time.Now().Before(w.end)
}

func (w *world) intN(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.rand.IntN(n)
}

func (w *world) oneIn(n int) bool { return w.intN(n) == 0 }

// upTo is exact to the nanosecond, so that events do not tie and the seed orders them.
func (w *world) upTo(d time.Duration) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Duration(w.rand.Int64N(int64(d)))
}

func (w *world) edit(text string) string {
	if w.flaw.old == "" {
		return text
	}
	return strings.ReplaceAll(text, w.flaw.old, w.flaw.new)
}

var unnoticedFailover = flaw{name: "a failover goes unnoticed"}

// failOver puts the ID tables back as they were up to three seconds ago, in a new run of the server. Now and then
// the next server lacks the same grants, and all that the one in between has recorded.
func (w *world) failOver() {
	// The promise needs one surviving grant whose clock was not far behind. The query fails before the tables are made.
	var mark int64
	err := w.sql.QueryRow("SELECT MAX(high_tick) FROM snowshard_id_workers").Scan(&mark)
	if err != nil || time.Since(tiny.Epoch.Add(time.Duration(mark)*tiny.Tick)) > time.Minute {
		return
	}
	exec := func(statements string) {
		if _, err := w.sql.Exec(statements); err != nil {
			w.t.Error(err)
		}
	}
	exec("CREATE TABLE workers AS SELECT * FROM snowshard_id_workers; CREATE TABLE counters AS SELECT * FROM snowshard_id_counters")
	for again := true; again; again = w.oneIn(3) {
		time.Sleep(w.upTo(3 * time.Second))
		if w.flaw != unnoticedFailover {
			w.run.Add(1)
		}
		exec("DELETE FROM snowshard_id_workers; INSERT INTO snowshard_id_workers SELECT * FROM workers; " +
			"DELETE FROM snowshard_id_counters; INSERT INTO snowshard_id_counters SELECT * FROM counters")
	}
	exec("DROP TABLE workers; DROP TABLE counters")
}

// populate keeps n processes alive until the run ends, while failovers and other chaos strike now and then.
func (w *world) populate(n int, life func(*process), chaos ...func()) {
	var wg sync.WaitGroup
	repeat := func(pause time.Duration, f func()) {
		wg.Go(func() {
			for time.Sleep(w.upTo(pause)); w.running(); time.Sleep(w.upTo(pause)) {
				f()
			}
		})
	}
	repeat(20*time.Second, w.failOver)
	for _, strike := range chaos {
		repeat(2*time.Second, strike)
	}
	for range n {
		repeat(time.Second, func() {
			p := &process{world: w}
			p.stepClock()
			p.db = sql.OpenDB(sqlLink{p})
			defer p.db.Close()
			life(p)
		})
	}
	wg.Wait()
}

// process is one life of a simulated process.
type process struct {
	*world
	db      *sql.DB
	skew    atomic.Int64 // of its clock
	offline atomic.Bool
}

func (p *process) now() time.Time { return time.Now().Add(time.Duration(p.skew.Load())) }

func (p *process) stepClock() {
	skew := p.upTo(4*time.Second) - 3*time.Second
	if p.oneIn(8) {
		skew = p.upTo(10*time.Hour) - 7*time.Hour
	}
	p.skew.Store(int64(skew))
}

// work takes IDs for a while, through pauses and clock steps, and hands each batch to got.
func (p *process) work(source idgen.Source, got func(shard int, ids []idgen.ID)) {
	for p.running() && !p.oneIn(40) {
		switch p.intN(40) {
		case 0:
			p.stepClock()
		case 1: // a pause, often longer than a lease
			p.offline.Store(true)
			time.Sleep(p.upTo(3 * time.Second))
			p.offline.Store(false)
		}
		shard, ids := p.intN(4)/3, make([]idgen.ID, 1+p.intN(10))
		ctx, cancel := context.WithTimeout(context.Background(), p.upTo(2*time.Second))
		err := source.Fill(ctx, shard, ids)
		cancel()
		if err == nil {
			got(shard, ids)
			p.record(ids)
		} else if !errors.Is(err, idgen.ErrUnavailable) && !errors.Is(err, context.DeadlineExceeded) {
			p.t.Errorf("an error of no known kind: %v", err)
		}
		time.Sleep(p.upTo(100 * time.Millisecond))
	}
}

func (w *world) record(ids []idgen.ID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.IsSorted(ids) && w.flaw == (flaw{}) {
		w.t.Errorf("one Fill gave %v", ids)
	}
	for _, id := range ids {
		if w.seen[id] {
			w.repeats++
		}
		w.seen[id] = true
	}
}

var errNetwork = errors.New("the network failed")

// send carries a request to a server. It may be lost, slow, delivered twice, or
// delivered long after its sender gave up; its reply may be lost or slow.
func send[T any](ctx context.Context, p *process, serve func() (T, error)) (T, error) {
	var none T
	delay := func() time.Duration {
		if p.oneIn(40) {
			return p.upTo(2 * time.Second)
		}
		return p.upTo(10 * time.Millisecond)
	}
	if p.offline.Load() {
		time.Sleep(delay())
		return none, errNetwork
	}
	fate := p.intN(40)
	requestLost, replyLost, straggler := fate < 3, fate == 3, fate == 1 || fate == 2 || fate == 4
	if straggler {
		time.AfterFunc(p.upTo(2*time.Second), func() { _, _ = serve() }) // nobody awaits this reply
	}
	there, back := delay(), delay()
	result, err, done := none, errNetwork, make(chan struct{})
	go func() {
		defer close(done)
		if time.Sleep(there); !requestLost {
			if r, e := serve(); !replyLost {
				result, err = r, e
			}
		}
		time.Sleep(back)
	}()
	select {
	case <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
