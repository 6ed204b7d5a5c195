package sharding_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// addGlobal gives a table a global index in the cluster, and a plain one in the oracle.
func (s *shop) addGlobal(table, name, columns string) {
	s.Helper()
	create := fmt.Sprintf("CREATE INDEX %s_%s ON %[1]s (%[3]s)", table, name, columns)
	s.exec(s.db, create+" COMMENT 'global'")
	s.exec(s.plain, create)
}

// The statements are those of the unique indexes, with an upsert that meets a row by its primary key.
func TestGlobalIndexesGiveTheHistoryOfOneTable(t *testing.T) {
	t.Parallel()
	play := func(t *testing.T, k testserver.Kind, commit sharding.CommitMode, unique string) {
		t.Parallel()
		email := "email VARCHAR(20) COLLATE utf8mb4_unicode_ci"
		if k == testserver.SQLite {
			email = "email VARCHAR(20) COLLATE NOCASE"
		}
		s := newUniqueShop(t, k, commit, map[sharding.Table]string{
			{Name: "accounts"}: "id BIGINT NOT NULL PRIMARY KEY, " + email + ", code VARCHAR(9) DEFAULT 'xy1', n INT, hits INT" + unique,
			{Name: "purses", Key: "owner", LocalUnique: true}: "id BIGINT NOT NULL PRIMARY KEY, owner BIGINT, n INT, hits INT",
			{Name: "cards", Key: "owner", NoID: true}:         "owner BIGINT NOT NULL, n INT NOT NULL, " + email + ", PRIMARY KEY (owner, n)",
		})
		w := &uniqueWriter{Rand: rand.New(rand.NewPCG(*uniqueSeed, 1)), sqlite: k == testserver.SQLite, anyConflict: true}
		for i := range 12 {
			w.ids = append(w.ids, fmt.Sprint(s.id(i%3, 2+i%2)))
			steered, err := s.cluster.NewID(t.Context(), "purses", i%4)
			s.ok(err)
			w.purses = append(w.purses, fmt.Sprint(s.id(idgen.Classic().Decode(steered).Shard, 2+i/4%2), ", ", i%4))
		}
		for step := 0; step < *steps && !t.Failed(); step++ {
			if step == 20 {
				s.addGlobal("accounts", "email", "email")
				s.addGlobal("purses", "n", "n")
				s.addGlobal("cards", "email", "email")
			}
			if step%8 == 7 {
				s.uniqueTransaction(w)
			} else {
				s.alike(s.db, s.plain, w.fill(uniqueHistory))
			}
			s.same(w.fill(append(uniqueReads[:len(uniqueReads):len(uniqueReads)], "SELECT * FROM purses WHERE n IN ({n}, {n}) ORDER BY id")))
			if step%50 == 49 {
				for _, table := range []string{"accounts", "purses", "cards"} {
					s.same("SELECT * FROM " + table)
				}
				s.sound()
			}
		}
	}
	testserver.Each(t, func(t *testing.T, k testserver.Kind) { play(t, k, sharding.Atomic, "") })
	t.Run("beside a unique index", func(t *testing.T) { play(t, testserver.MariaDB, sharding.Atomic, ", UNIQUE (code, n)") })
	t.Run("best effort", func(t *testing.T) { play(t, testserver.MariaDB, sharding.BestEffort, "") })
}

func TestALookupByAGlobalIndexAsksOnlyTheTablesOfItsRows(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newUniqueShop(t, k, sharding.Atomic, map[sharding.Table]string{
			{Name: "parcels"}: "id BIGINT NOT NULL PRIMARY KEY, tracking VARCHAR(20), n INT",
		})
		s.addGlobal("parcels", "tracking", "tracking")
		for i := range 18 {
			s.both("INSERT INTO parcels VALUES (?, ?, ?)", s.id(i%3, 2+i%2), fmt.Sprint("T", i%6), i)
		}
		for i := range 7 {
			s.trace.take("")
			s.same("SELECT * FROM parcels WHERE tracking = ? ORDER BY n", fmt.Sprint("T", i))
			// If the entries' database has rows too, they are read again in a snapshot that the rows share.
			sent := slices.Compact(s.trace.take("snowshard_global_|FROM `parcels_.* WHERE"))
			if len(sent) != 2 || strings.Contains(sent[1], "UNION") {
				t.Fatalf("the lookup sent %q", sent)
			}
		}
		plan, err := s.cluster.Explain(t.Context(), "UPDATE parcels SET tracking = NULL WHERE tracking = ?", "T1")
		if s.ok(err); !strings.Contains(plan.Tree, "Read the entries of parcels_tracking") {
			t.Errorf("the plan is\n%s", plan)
		}

		rows := make([]string, index.MostFound+2)
		for i := range rows {
			rows[i] = fmt.Sprint("(", s.id(i/(len(rows)-1), 3), ", 'many', 0)") // the last lies apart
		}
		s.both("INSERT INTO parcels VALUES " + strings.Join(rows, ", "))
		s.same("SELECT id FROM parcels WHERE tracking = 'many'")
		s.both("DELETE FROM parcels WHERE tracking = 'many'")

		if k != testserver.SQLite { // whose readers keep writers waiting
			// A snapshot keeps the rows that have given their value up since.
			// A checked read whose snapshots do not fit would see the newest rows instead.
			tx, err := s.db.BeginTx(sharding.AllowTornReads(t.Context()), nil)
			s.ok(err)
			const count = "SELECT COUNT(*) FROM parcels WHERE tracking = 'T1'"
			s.number(tx, "SELECT COUNT(*) FROM parcels WHERE id = ?", s.id(1, 3))
			s.both("UPDATE parcels SET tracking = 'T2' WHERE tracking = 'T1'")
			if n := s.number(tx, count); n != 3 {
				t.Errorf("an older snapshot has %d rows, want 3", n)
			}
			s.ok(tx.Rollback())

			// The row is newer than the snapshot in which the upsert looks for it.
			tx, id := s.begin(), s.id(1, 3)
			s.number(tx, "SELECT COUNT(*) FROM parcels")
			s.exec(s.db, "INSERT INTO parcels VALUES (?, 'old', 0)", id)
			s.exec(tx, "INSERT INTO parcels VALUES (?, 'new', 0) ON DUPLICATE KEY UPDATE tracking = 'new'", id)
			s.ok(tx.Commit())
		}
		s.sound()
	})
}
