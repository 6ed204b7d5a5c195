package sharding_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations/reshard"
)

func TestALoadIntoAReferenceTableReachesEveryCopy(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newAtlas(t, k, "")
		s.exec(s.plain, "SET GLOBAL local_infile = 1")
		for _, load := range []string{
			file(t, "a\t1\nb\t\\N\nc\t3\n", nil) + "INTO TABLE lands (name, n)",
			file(t, "20\tA\t4\n21\td\t4\n", nil) + "INTO TABLE lands (id, name, n)",
			file(t, "30\tB\t2\n", nil) + "REPLACE INTO TABLE lands (id, name, @n) SET n = @n * 2",
			file(t, "1\t0\n2\t0\n", nil) + "INTO TABLE regions",
			file(t, "1\t1\t0\n2\t2\t0\n3\t9\t0\n", nil) + "INTO TABLE towns",
			file(t, "1\t5\n", nil) + "REPLACE INTO TABLE regions", // which cascades into towns
			file(t, "", nil) + "INTO TABLE rates",
		} {
			s.both(load)
			for _, name := range atlas {
				s.same("SELECT * FROM " + name)
			}
			s.copiesAgree(load, atlas...)
		}
		broken := errors.New("the disk has failed")
		if _, err := s.db.Exec(file(t, "7\t0\n", broken) + "INTO TABLE regions"); !errors.Is(err, broken) {
			t.Errorf("a file that broke off gave %v", err)
		}
		tx := s.begin()
		s.exec(tx, file(t, "8\t0\n", nil)+"INTO TABLE regions")
		s.ok(tx.Rollback())
		s.same("SELECT * FROM regions")
		s.copiesAgree("two loads that were undone", "regions")
	}, servers...)
}

func TestAnUnshardedReferenceTableLosesOnlyItsCopies(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newAtlas(t, k, "")
		s.create("CREATE TABLE visits (id BIGINT NOT NULL PRIMARY KEY, region INT, " +
			"FOREIGN KEY (region) REFERENCES regions (id) ON DELETE CASCADE)")
		s.both("INSERT INTO regions VALUES (1, 0), (2, 0)")
		s.both("INSERT INTO towns VALUES (1, 1, 0), (2, 2, 0)")
		s.both("INSERT INTO lands (name, n) VALUES ('a', 1)")
		s.both("INSERT INTO visits VALUES (?, 1)", s.id(2, 3))
		other := open(t, s.cfg).DB()
		const join = "SELECT v.id, r.n, t.id FROM visits v JOIN regions r ON r.id = v.region LEFT JOIN towns t ON t.region = r.id"
		s.sameOn(other, s.plain, join)

		s.create("CREATE TABLE plaques (id INT PRIMARY KEY, event BIGINT, FOREIGN KEY (event) REFERENCES events (id) ON DELETE CASCADE)")
		s.refer("plaques")
		plan, err := reshard.DryRunUnshard(t.Context(), s.cluster, "regions", "events")
		if s.ok(err); len(plan.Obstacles) != 2 {
			t.Errorf("the dry run found %v, and not that towns and plaques must go too", plan.Obstacles)
		}
		if err := reshard.Unshard(t.Context(), s.cluster, "lands", "regions"); err == nil || !strings.Contains(err.Error(), "towns") {
			t.Errorf("a parent went without its child: %v", err)
		}
		s.copiesAgree("a refusal", atlas...)
		for range 2 { // the second call finds all done
			s.ok(reshard.Unshard(t.Context(), s.cluster, "regions", "events", "towns", "plaques"))
		}
		for i, db := range s.direct[1:] {
			for _, name := range []string{"regions", "towns", "plaques"} {
				if _, err := db.Exec("SELECT 1 FROM " + name); err == nil {
					t.Errorf("db%d still has %s", i+1, name)
				}
			}
		}
		s.both("INSERT INTO regions VALUES (3, 0)")
		s.both("INSERT INTO visits VALUES (?, 3)", s.id(1, 3))
		s.both("DELETE FROM regions WHERE id = 1")
		if _, err := other.Exec("INSERT INTO visits VALUES (?, 1)", s.id(2, 3)); err == nil {
			t.Error("an orphan was stored")
		}
		s.sameOn(other, s.plain, join)
		s.same("SELECT * FROM towns")
		s.both("UPDATE lands SET n = 2")
		s.copiesAgree("the others have gone", "lands")
		s.sound()
	})
}
