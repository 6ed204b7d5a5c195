package migrations_test

import (
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
)

func (s twin) pruneJanuary(tables ...string) error {
	_, err := migrations.Prune(ctx, s.cluster, migrations.Retention{Before: january.AddDate(0, 1, 0), Tables: tables, Apply: true})
	return err
}

var deleteJanuary = withIDs("DELETE FROM p WHERE id BETWEEN 100 AND @010 - 1")

func TestPruneKnowsThatRowsWithSmallIDsStay(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newTwin(t, k)
		s.script("CREATE TABLE p (id BIGINT PRIMARY KEY)", "CREATE TABLE c (id BIGINT PRIMARY KEY, soft BIGINT, hard BIGINT, "+
			"FOREIGN KEY (soft) REFERENCES p (id) ON DELETE CASCADE, FOREIGN KEY (hard) REFERENCES p (id))",
			"INSERT INTO p VALUES (5), (@001)", "INSERT INTO c VALUES (@131, 5, 5), (@132, @001, NULL), (6, @001, NULL), (7, NULL, @001)")
		s.refused(s.pruneJanuary("p", "c"), "c: 1 rows would outlive")
		s.both("DELETE FROM c WHERE id = 7")
		s.ok(s.pruneJanuary("p", "c"))
		s.run(s.plain, deleteJanuary)
		s.sameRows("p", "c")
	})
}

func TestPruneFollowsKeysToOtherColumnsThanTheID(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s, text := newTwin(t, k), "VARCHAR(5)"
		if k == testserver.SQLite {
			text += " COLLATE NOCASE"
		}
		s.script("CREATE TABLE p (id BIGINT PRIMARY KEY, a "+text+" UNIQUE, b VARCHAR(5), n VARCHAR(5), "+
			"FOREIGN KEY (b) REFERENCES p (a) ON DELETE CASCADE, FOREIGN KEY (n) REFERENCES p (a) ON DELETE SET NULL)",
			"CREATE TABLE h (id INT PRIMARY KEY, a VARCHAR(5), FOREIGN KEY (a) REFERENCES p (a) ON DELETE CASCADE)",
			"INSERT INTO p VALUES (@001, 'x', NULL, NULL), (@131, 'y', 'X', NULL), (@132, 'z', NULL, 'X'), (@031, 'w', 'y', NULL)",
			"INSERT INTO h VALUES (1, 'X'), (2, 'z')")
		s.ok(s.pruneJanuary("p"))
		s.run(s.plain, deleteJanuary)
		s.sameRows("p", "h")
	})
}

func TestAChildThatComesDuringAPruneIsNoOrphan(t *testing.T) {
	for name, c := range map[string]struct {
		tableRows int
		key       string
	}{"restrict": {0, "(id)"}, "cascade": {0, "(a) ON DELETE CASCADE"}, "restrict dropped": {1, "(a)"}} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, k testserver.Kind) {
				s := newTwin(t, k, tableRows(c.tableRows))
				s.script("CREATE TABLE p (id BIGINT PRIMARY KEY, a BIGINT UNIQUE)",
					"CREATE TABLE c (id BIGINT PRIMARY KEY, x BIGINT, FOREIGN KEY (x) REFERENCES p "+c.key+")",
					"INSERT INTO p VALUES (@001, @001), (@031, @031)")
				done := make(chan error, 1)
				go func() { done <- s.pruneJanuary("p") }()
				eventually(t, "the old rows are closed", s.closing)
				time.Sleep(100 * time.Millisecond)
				s.refused(failure(s.db.Exec(withIDs("INSERT INTO c VALUES (@131, @001)"))), "is being pruned")
				s.both("INSERT INTO c VALUES (@132, @031)")
				s.ok(<-done)
				s.run(s.plain, deleteJanuary)
				s.sameRows("p", "c")
				if k == testserver.SQLite {
					return // where an open transaction would keep the prune from starting
				}

				// This child is committed only after the first search, and after the wait.
				s.run(s.db, withIDs("INSERT INTO p VALUES (@111, @111)"))
				tx, err := s.db.Begin()
				s.ok(err)
				defer tx.Rollback()
				s.ok(failure(tx.Exec(withIDs("INSERT INTO c VALUES (@133, @111)"))))
				go func() {
					_, err := migrations.Prune(ctx, s.cluster, beforeApril("p"))
					done <- err
				}()
				eventually(t, "the old rows are closed", s.closing)
				time.Sleep(2 * s.cfg.CatalogTrust)
				s.ok(tx.Commit())
				if name == "cascade" {
					s.ok(<-done)
				} else {
					s.refused(<-done, "1 rows would outlive")
					s.run(s.db, withIDs("INSERT INTO c VALUES (@134, @111)"))
				}
				s.wantProblems()
			})
		})
	}
}

func (s twin) closing() bool {
	state := s.stored()
	return state.Find("p").Closing != 0
}

func TestPruneWaitsForAProcessThatHasNotHeardOfIt(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newTwin(t, k)
		s.script("CREATE TABLE p (id BIGINT PRIMARY KEY)", "CREATE TABLE c (id BIGINT PRIMARY KEY, x BIGINT, FOREIGN KEY (x) REFERENCES p (id))",
			"INSERT INTO p VALUES (@001)")
		other, done := s.reopen(), make(chan error, 1)
		go func() { done <- s.pruneJanuary("p") }()
		eventually(t, "the old rows are closed", s.closing)
		tx, err := other.db.Begin()
		s.ok(err)
		defer tx.Rollback()
		if _, err := tx.Exec(withIDs("INSERT INTO c VALUES (@131, @001)")); err != nil {
			s.refused(err, "is being pruned")
			s.ok(tx.Rollback())
			s.ok(<-done)
			t.Skip("the other process had heard of it already")
		}
		time.Sleep(2 * s.cfg.CatalogTrust)
		s.ok(tx.Commit())
		s.refused(<-done, "1 rows would outlive")
		s.wantProblems()
	})
}
