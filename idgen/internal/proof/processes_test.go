//go:build unix

package proof

import (
	"encoding/binary"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// TestRealProcessesUnderFaults has eight processes take IDs of one shard from real
// servers while everything fails in turn. All must recover, and no ID may repeat.
func TestRealProcessesUnderFaults(t *testing.T) {
	t.Run("leases", func(t *testing.T) {
		t.Parallel()
		f := newFleet(t, nil)
		f.endure(f.commonFaults())
	})
	t.Run("counter", func(t *testing.T) {
		t.Parallel()
		server := testserver.StartRedis(t)
		admin := redis.NewClient(&redis.Options{Addr: server.Addr()})
		defer admin.Close()
		f := newFleet(t, server)
		f.endure(append(f.commonFaults(),
			func() { f.must(admin.FlushAll(t.Context()).Err()) },
			func() { // a restart from an old snapshot
				// Pull the key ahead of every clock, or time alone would skip what was lost.
				f.replace(0, syscall.SIGTERM, 5*time.Second)
				f.awaitProgress()
				time.Sleep(leaseLength)
				f.replace(0, syscall.SIGTERM, 0)
				f.must(admin.Save(t.Context()).Err())
				time.Sleep(leaseLength / 2)
				server.Restart(t)
			},
			func() { outage(f.redis[1], (*testserver.Proxy).BlackHole) },
			func() { outage(f.redis[0], (*testserver.Proxy).DropReplies) },
		))
	})
}

// fleet is the processes and their servers. Each half of the processes has a
// network of its own.
type fleet struct {
	t          *testing.T
	rand       *rand.Rand
	dir        string // holds one file of IDs for each life of a process
	mysql      *testserver.Pair
	dsn        string
	sql, redis [2]*testserver.Proxy
	children   []child
	defaults   bool // see orders
}

type child struct {
	cmd    *exec.Cmd
	exited <-chan struct{}
	output string
}

func newFleet(t *testing.T, r *testserver.Redis) *fleet {
	f := &fleet{t: t, rand: rand.New(rand.NewPCG(1, 2)), dir: t.TempDir(), mysql: testserver.StartPair(t, testserver.MySQL)}
	f.dsn, f.children = f.mysql.NewDatabase(t), make([]child, 8)
	for half := range 2 {
		f.sql[half] = testserver.NewProxy(t, f.mysql.Addr())
		if r != nil {
			f.redis[half] = testserver.NewProxy(t, r.Addr())
		}
	}
	for i := range f.children {
		f.spawn(i, 0)
		t.Cleanup(func() { f.stop(i, syscall.SIGKILL) })
	}
	return f
}

func (f *fleet) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) spawn(i int, skew time.Duration) {
	o := orders{DSN: strings.Replace(f.dsn, f.mysql.Addr(), f.sql[i%2].Addr(), 1), Skew: skew, Defaults: f.defaults}
	if proxy := f.redis[i%2]; proxy != nil {
		o.Redis = proxy.Addr()
	}
	text, err := json.Marshal(o)
	f.must(err)
	out, err := os.CreateTemp(f.dir, "ids")
	f.must(err)
	defer out.Close()
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), childEnv+"="+string(text), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	exited, err := testserver.Spawn(cmd)
	f.must(err)
	f.children[i] = child{cmd, exited, out.Name()}
}

func (f *fleet) stop(i int, signal syscall.Signal) {
	c := f.children[i]
	_ = c.cmd.Process.Signal(signal) // it may be stopped already
	if <-c.exited; c.cmd.ProcessState.ExitCode() > 0 {
		f.t.Errorf("process %d failed: %v", i, c.cmd.ProcessState)
	}
}

func (f *fleet) replace(i int, signal syscall.Signal, skew time.Duration) {
	f.stop(i, signal)
	f.spawn(i, skew)
}

func outage(p *testserver.Proxy, fault func(*testserver.Proxy)) {
	fault(p)
	time.Sleep(3 * leaseLength / 2)
	p.Restore()
}

func (f *fleet) commonFaults() []func() {
	anyone := func() int { return f.rand.IntN(len(f.children)) }
	return []func(){
		func() { f.replace(anyone(), syscall.SIGKILL, -time.Second) },
		func() { f.replace(anyone(), syscall.SIGTERM, -time.Second) },
		func() { f.replace(anyone(), syscall.SIGKILL, -3*time.Hour) },
		func() { // a clock far ahead, then corrected
			i := anyone()
			f.replace(i, syscall.SIGTERM, 1000*time.Hour)
			time.Sleep(leaseLength)
			if n := f.count(f.children[i].output); n > 0 {
				f.t.Errorf("a clock 1,000 hours ahead got %d IDs", n)
			}
			f.replace(i, syscall.SIGKILL, 0)
		},
		func() { // a pause, during which another process takes over the number
			i := anyone()
			f.must(f.children[i].cmd.Process.Signal(syscall.SIGSTOP))
			time.Sleep(leaseLength)
			f.replace((i+1)%len(f.children), syscall.SIGKILL, 0)
			time.Sleep(leaseLength / 2)
			f.must(f.children[i].cmd.Process.Signal(syscall.SIGCONT))
		},
		func() { // a crash loop
			i := anyone()
			for range 6 {
				f.replace(i, syscall.SIGKILL, -time.Duration(f.rand.IntN(1000))*time.Millisecond)
				time.Sleep(time.Duration(f.rand.IntN(150)) * time.Millisecond)
			}
		},
		func() { outage(f.sql[0], (*testserver.Proxy).DropReplies) },
		func() { outage(f.sql[1], (*testserver.Proxy).Cut) },
		func() { f.mysql.Primary.Restart(f.t) },
		func() { f.mysql.Switchover(f.t, testserver.ReadOnly) },
	}
}

// count returns how many IDs are in the files that match a pattern.
func (f *fleet) count(pattern string) (n int) {
	files, err := filepath.Glob(pattern)
	f.must(err)
	for _, name := range files {
		info, err := os.Stat(name)
		f.must(err)
		n += int(info.Size() / 8)
	}
	return n
}

// awaitProgress waits until every process has taken more IDs.
func (f *fleet) awaitProgress() {
	for i, c := range f.children {
		before, deadline := f.count(c.output), time.Now().Add(time.Minute)
		for f.count(c.output) == before {
			if time.Sleep(2 * time.Millisecond); time.Now().After(deadline) {
				f.t.Fatalf("process %d gets no IDs", i)
			}
		}
	}
}

// switchOverUnfenced leaves half of the processes with connections to an old primary
// that still takes writes, and starts the others anew once its leases have expired.
func (f *fleet) switchOverUnfenced() {
	f.mysql.Switchover(f.t, testserver.Unfenced)
	time.Sleep(2 * leaseLength)
	for i := range len(f.children) / 2 {
		f.replace(i, syscall.SIGKILL, 0)
	}
	for range 3 {
		f.awaitProgress()
		time.Sleep(leaseLength)
	}
}

// failOver goes back to the old primary, which lacks every grant since the switchover. Half of the processes keep their lost grants.
func (f *fleet) failOver() {
	f.mysql.Standby.Restart(f.t)
	f.mysql.FailOver(f.t)
	for i := range len(f.children) / 2 {
		f.replace(i, syscall.SIGKILL, -5*time.Second)
	}
	f.awaitProgress()
}

func (f *fleet) endure(faults []func()) {
	all, struck := filepath.Join(f.dir, "*"), 0
	f.awaitProgress()
	for struck == 0 || long && f.count(all) < 10_000_000 {
		for _, i := range f.rand.Perm(len(faults)) {
			faults[i]()
			f.awaitProgress()
			struck++
		}
	}
	f.switchOverUnfenced()
	f.failOver()
	f.checkIDs(struck + 2)
}

// checkIDs stops the processes, and looks for an ID that they have issued twice.
func (f *fleet) checkIDs(faults int) {
	for i := range f.children {
		f.stop(i, syscall.SIGKILL)
	}

	files, err := filepath.Glob(filepath.Join(f.dir, "*"))
	f.must(err)
	var ids []uint64
	for _, name := range files {
		data, err := os.ReadFile(name)
		f.must(err)
		for ; len(data) >= 8; data = data[8:] {
			ids = append(ids, binary.LittleEndian.Uint64(data))
		}
	}
	slices.Sort(ids)
	if repeats := len(ids) - len(slices.Compact(ids)); repeats > 0 {
		f.t.Errorf("%d IDs were issued twice", repeats)
	}
	f.t.Logf("%d IDs from %d processes, through %d faults", len(ids), len(files), faults)
}
