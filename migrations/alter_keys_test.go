package migrations_test

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestForeignKeysChangeWithTheirTableThoughTheProcessStops(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		for _, c := range []struct{ alter, checked, free string }{
			{"RENAME COLUMN total TO buyer", "buyer", "spare"},
			{"RENAME COLUMN total TO spare, RENAME COLUMN spare TO total", "spare", "total"},
			{"CHANGE total buyer INT, MODIFY spare BIGINT", "buyer", "spare"},
			{"ADD buyer INT, ADD FOREIGN KEY (buyer) REFERENCES users (id), DROP FOREIGN KEY old", "buyer", "total"},
			{"CHANGE spare buyer INT, DROP FOREIGN KEY old, ADD CONSTRAINT old FOREIGN KEY (buyer) REFERENCES users (id)", "buyer", "total"},
		} {
			for _, outcome := range []fate{cancelled, killed} {
				s := newSite(t, k, 2, unkeyed)
				s.run(s.db, "CREATE TABLE users (id INT PRIMARY KEY)", "INSERT INTO users VALUES (1)",
					"CREATE TABLE orders (id BIGINT PRIMARY KEY, total INT, spare INT, KEY (spare), "+
						"CONSTRAINT old FOREIGN KEY (total) REFERENCES users (id))")
				err := s.stepwise("ALTER TABLE orders "+c.alter, func(string) fate {
					state := s.stored()
					if orders := state.Find("orders"); orders.Rebuilt != 0 || orders.Altering != nil && orders.Altering.Decided != nil {
						return outcome
					}
					return goesOn
				})
				if (err == nil) == (outcome == killed) {
					t.Fatalf("%s: %v", c.alter, err)
				}
				s.letPauseLapse()
				s.run(s.db, "INSERT INTO orders ("+c.checked+", "+c.free+") VALUES (1, 2)")
				if err := failure(s.db.Exec("INSERT INTO orders (" + c.checked + ") VALUES (2)")); !violates(err, "1452") {
					t.Errorf("after %s, an orphan gives %v", c.alter, err)
				}
			}
		}
	}, testserver.MySQL)
}

func violates(err error, numbers ...string) bool {
	return slices.ContainsFunc(numbers, func(number string) bool { return strings.Contains(fmt.Sprint(err), "Error "+number) })
}

func TestAnAlterThatWouldBreakAKeyFails(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, unkeyed)
		const columns = "d DECIMAL(6, 2), at DATETIME(3), raw VARBINARY(4), word VARCHAR(4), kind ENUM('a', 'b')"
		s.run(s.db, "CREATE TABLE users (id INT PRIMARY KEY, "+columns+", CONSTRAINT uq UNIQUE (d), UNIQUE (at), UNIQUE (raw), UNIQUE (word), "+
			"UNIQUE (kind))",
			"CREATE TABLE orders (id BIGINT PRIMARY KEY, spare DECIMAL(6, 2), "+columns+", FOREIGN KEY (d) REFERENCES users (d), "+
				"FOREIGN KEY (at) REFERENCES users (at), FOREIGN KEY (raw) REFERENCES users (raw), "+
				"FOREIGN KEY (word) REFERENCES users (word), FOREIGN KEY (kind) REFERENCES users (kind))",
			"INSERT INTO users (id, d) VALUES (1, 1.25)", "INSERT INTO orders (spare, d) VALUES (1.25, 1.25)")
		faults := map[string]string{
			"users MODIFY d DECIMAL(6, 1)": "1833", "orders MODIFY at DATETIME": "1832", "orders CHANGE raw bytes BINARY(4)": "1832",
			"orders MODIFY word CHAR(4)": "1832", "users MODIFY word VARCHAR(3)": "1833", "users MODIFY kind ENUM('a', 'c')": "1833",
			"users DROP CONSTRAINT uq": "1553",
		}
		if k == testserver.MariaDB {
			faults["orders NOWAIT DROP COLUMN d"], faults["orders WAIT 5 CHANGE d d DECIMAL(6, 1)"] = "1553", "1832"
			s.refused(failure(s.db.Exec("ALTER TABLE orders CHANGE orders.d e DECIMAL(6, 2)")), "qualified")
		}
		for alter, number := range faults {
			if err := failure(s.db.Exec("ALTER TABLE " + alter)); !violates(err, number) {
				t.Errorf("%s gives %v, want %s", alter, err, number)
			}
		}
		s.refused(failure(s.db.Exec("ALTER TABLE orders MODIFY spare DECIMAL(6, 1), ADD FOREIGN KEY (spare) REFERENCES users (d)")),
			"another statement")
		s.run(s.db, "ALTER TABLE orders MODIFY word VARCHAR(9), MODIFY kind ENUM('a', 'b', 'c'), MODIFY d DECIMAL(6, 2) NOT NULL")
		s.wantProblems()
	}, servers...)
}

func TestOtherProcessesKnowOfAChangedKeyOnceItsAlterHasReturned(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, unkeyed, func(cfg *sharding.Config) { cfg.CatalogTrust = 2 * time.Second })
		s.run(s.db, "CREATE TABLE users (id INT PRIMARY KEY)", "INSERT INTO users VALUES (1)", "CREATE TABLE orders (id BIGINT PRIMARY KEY)",
			"CREATE TABLE notes (id INT PRIMARY KEY, x BIGINT, FOREIGN KEY (x) REFERENCES orders (id))")
		other := s.reopen()
		for _, c := range []struct{ change, then, breaks string }{
			{"ALTER TABLE orders ADD buyer INT, ADD FOREIGN KEY (buyer) REFERENCES users (id)", "INSERT INTO orders (buyer) VALUES (1)",
				"DELETE FROM users"},
			{"ALTER TABLE notes RENAME COLUMN x TO y", "DO 0", "INSERT INTO notes (id, y) VALUES (1, 7)"},
			{"RENAME TABLE notes TO memos", "DO 0", "INSERT INTO memos (id, y) VALUES (1, 7)"},
		} {
			s.run(s.db, c.change, c.then)
			if err := failure(other.db.Exec(c.breaks)); !violates(err, "1451", "1452") {
				t.Errorf("after %s, %s gives %v", c.change, c.breaks, err)
			}
		}
	}, testserver.MariaDB)
}

func TestANewKeyHoldsWhileItsAlterRuns(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, unkeyed)
		s.run(s.db, "CREATE TABLE users (id INT PRIMARY KEY)",
			"CREATE TABLE orders (id BIGINT PRIMARY KEY, total INT, spare INT, KEY (spare), "+
				"CONSTRAINT old FOREIGN KEY (total) REFERENCES users (id))")
		var tried error
		s.ok(s.stepwise("ALTER TABLE orders CHANGE spare buyer INT, DROP FOREIGN KEY old, ADD CONSTRAINT old FOREIGN KEY (buyer) "+
			"REFERENCES users (id)", func(string) fate {
			if state := s.stored(); tried == nil && state.Find("orders").Altering != nil && state.PausedUntil == 0 {
				other := s.reopen()
				tried = cmp.Or(failure(other.db.Exec("INSERT INTO orders (spare) VALUES (9)")), io.EOF)
			}
			return goesOn
		}))
		if keys := s.stored().ForeignKeys; !violates(tried, "1452") || len(keys) != 1 || keys[0].Name != "old" {
			t.Errorf("an orphan gives %v, and the keys are %v", tried, keys)
		}
	}, testserver.MariaDB)
}
