package migrations_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func mutableOrders(cfg *sharding.Config) {
	cfg.Tables = []sharding.Table{{Name: "orders", Key: "user_id", MutableKey: true}}
}

// entries counts those of displaced rows.
func (s *site) entries() (n int) {
	for _, db := range s.direct {
		n += len(s.rows(db, "SELECT row_id FROM snowshard_displaced WHERE row_id <> 0"))
	}
	return n
}

func TestTheEntriesOfDisplacedRowsFollowEveryOperation(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		// Each database has two shards, so a key can fit a row's database and not its shard.
		s := newSite(t, k, 2, func(cfg *sharding.Config) {
			cfg.Databases[0].Shards, cfg.Databases[1].Shards = []int{0, 3}, []int{1, 4}
		})
		s.run(s.ddl, createOrders)
		shard, err := s.cluster.NewID(ctx, "orders", 7)
		s.ok(err)
		own := idgen.Classic().Decode(shard).Shard
		old, err := idgen.Classic().Compose(idgen.Parts{Time: april.AddDate(0, -1, 0), Shard: (own + 3) % 6})
		s.ok(err)
		s.insert("INSERT INTO orders VALUES (?, 7, 1)", old)
		for user := range 8 {
			s.order(user + 10)
		}
		s.refused(failure(s.db.Exec("UPDATE orders SET user_id = 7")), "mutable_key")

		operator := s.reopen(mutableOrders)
		s.ok(migrations.Maintain(ctx, operator.cluster))
		if n := s.entries(); n != 1 {
			t.Errorf("%d rows were entered, want the one in the other shard", n)
		}
		s.run(s.db, "UPDATE orders SET user_id = 7")
		plan, err := s.cluster.Explain(ctx, "SELECT * FROM orders WHERE user_id = 8")
		if s.ok(err); len(plan.Steps) != 2 || !strings.Contains(plan.Steps[0].SQL, "snowshard_displaced") {
			t.Errorf("a lookup should read the entries and one database:\n%v", plan)
		}
		s.addDatabase()
		s = s.reopen()
		s.ok(migrations.Activate(ctx, s.cluster, "db2"))
		s.want(9, "SELECT COUNT(*) FROM orders WHERE user_id = 7")
		s.wantProblems()

		before := s.entries()
		_, err = migrations.Prune(ctx, s.cluster, beforeApril("orders"))
		if s.ok(err); s.entries() != before-1 {
			t.Errorf("retention left %d of %d entries", s.entries(), before)
		}
		for _, db := range s.direct {
			s.run(db, "UPDATE snowshard_displaced SET row_id = row_id + 99 WHERE row_id <> 0")
		}
		if found := strings.Join(s.problems(), "\n"); !strings.Contains(found, "are not listed") {
			t.Errorf("Check found %q", found)
		}
		if s.ok(migrations.Reindex(ctx, s.cluster, "orders")); s.entries() != before-1 {
			t.Errorf("Reindex left %d entries, want %d", s.entries(), before-1)
		}
		s.want(8, "SELECT COUNT(*) FROM orders WHERE user_id = 7")
		for _, emptying := range []string{"TRUNCATE TABLE orders", "DROP TABLE orders"} {
			if k != testserver.SQLite || emptying[0] == 'D' {
				s.run(s.db, "INSERT INTO orders (user_id) VALUES (1), (2), (3)", "UPDATE orders SET user_id = 9")
				if s.run(s.ddl, emptying); s.entries() != 0 {
					t.Errorf("%s left %d entries", emptying, s.entries())
				}
			}
		}
	}, testserver.SQLite, testserver.MariaDB)
}

func TestRowsThatRaceBetweenKeysAreAlwaysListed(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 3, mutableOrders)
		s.run(s.ddl, createOrders, "CREATE INDEX by_user ON orders (user_id)")
		ids := []idgen.ID{s.order(0), s.order(1), s.order(2), s.order(3)}
		var racers sync.WaitGroup
		for racer := range 3 {
			racers.Go(func() {
				for i := range 16 {
					query := fmt.Sprintf("UPDATE orders SET user_id = %d WHERE id = %d", (i*(racer+1))%5, ids[(i+racer)%len(ids)])
					if racer == 0 {
						query = fmt.Sprintf("UPDATE orders SET user_id = %d WHERE user_id = %d", i%5, (i+2)%5)
					}
					if _, err := s.db.Exec(query); err != nil && !sharding.Retryable(err) {
						t.Errorf("%s: %v", query, err)
					}
				}
			})
		}
		racers.Wait()
		s.want(4, "SELECT COUNT(*) FROM orders WHERE user_id IN (0, 1, 2, 3, 4)")
		s.wantProblems()
		if s.run(s.db, "DELETE FROM orders"); s.entries() != 0 {
			t.Errorf("%d entries outlive their rows", s.entries())
		}
	}, testserver.MySQL, testserver.SQLite)
}

func TestAMutableColumnIsRefusedWhereItCannotWork(t *testing.T) {
	t.Parallel()
	s := newSite(t, testserver.SQLite, 2, mutableOrders, func(cfg *sharding.Config) { cfg.Commit = sharding.OneDatabase })
	s.refused(failure(s.ddl.Exec(createOrders)), "OneDatabase")
	s = s.reopen(func(cfg *sharding.Config) { cfg.Commit = sharding.Atomic })
	s.run(s.ddl, createOrders)
	id := s.order(1)
	if _, err := s.db.Exec("UPDATE orders SET user_id = 'x' || total WHERE id = ?", id); !errors.Is(err, sharding.ErrUnsupported) {
		t.Errorf("a key that no hash leads to: %v", err)
	}
	s.want(id, "SELECT id FROM orders WHERE user_id = 1")
}
