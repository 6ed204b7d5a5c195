//go:build unix

package proof

import (
	"flag"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/catalog/mint"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

var processes = flag.Int("processes", 0, "how many real processes TestHundredsOfRealProcesses starts")

// TestHundredsOfGenerators has 500 generators with the default config make IDs of one shard at once, each on a lease of its own.
func TestHundredsOfGenerators(t *testing.T) {
	k, generators := testserver.MySQL, make([]*idgen.Generator, 500)
	dsn := k.NewDatabase(t)
	each := func(limit int, do func(i int) error) {
		var group errgroup.Group
		group.SetLimit(limit)
		for i := range generators {
			group.Go(func() error { return do(i) })
		}
		if err := group.Wait(); err != nil {
			t.Fatal(err)
		}
	}
	db := k.Open(t, dsn)
	db.SetMaxIdleConns(0)
	db.SetMaxOpenConns(32)
	each(16, func(i int) (err error) {
		generators[i], err = idgen.New(t.Context(), idgen.Config{Worker: sqlstore.Leases(db, sqlstore.Config{Driver: "mysql"})})
		return err
	})
	defer each(16, func(i int) error { return generators[i].Close() })

	var mu sync.Mutex
	seen := map[idgen.ID]bool{}
	each(len(generators), func(i int) error {
		for _, size := range []int{1, 50, 1, 1000, 1} {
			ids := make([]idgen.ID, size)
			if err := generators[i].Fill(t.Context(), 0, ids); err != nil {
				return err
			}
			if err := mint.MakeConsecutive(t.Context(), generators[i], idgen.Classic(), []int{0}, ids); err != nil {
				return err
			}
			mu.Lock()
			for _, id := range ids {
				seen[id] = true
			}
			mu.Unlock()
			if ids[size-1] != ids[0]+idgen.ID(size-1) {
				t.Errorf("a batch of %d goes from %d to %d", size, ids[0], ids[size-1])
			}
		}
		return nil
	})
	if want := len(generators) * 1053; len(seen) != want {
		t.Errorf("%d IDs were issued twice", want-len(seen))
	}
}

// TestHundredsOfRealProcesses has them all make IDs with the default config, kills a tenth and replaces those.
func TestHundredsOfRealProcesses(t *testing.T) {
	if *processes == 0 {
		t.Skip("give -processes 500 to run it")
	}
	f := &fleet{t: t, dir: t.TempDir(), mysql: testserver.StartPair(t, testserver.MySQL), defaults: true}
	f.dsn, f.children = f.mysql.NewDatabase(t), make([]child, *processes)
	f.sql[0] = testserver.NewProxy(t, f.mysql.Addr())
	f.sql[1] = f.sql[0]
	for i := range f.children {
		f.spawn(i, 0)
		t.Cleanup(func() { f.stop(i, syscall.SIGKILL) })
	}
	f.awaitProgress()
	for i := range len(f.children) / 10 {
		f.replace(i*10, syscall.SIGKILL, -time.Second)
	}
	f.awaitProgress()
	f.checkIDs(len(f.children) / 10)
}
