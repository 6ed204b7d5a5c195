package migrations_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestForeignKeysChangeWithTheirTableThoughTheProcessDies(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		for _, c := range []struct{ alter, checked, free string }{
			{"RENAME COLUMN total TO buyer", "buyer", "spare"},
			{"RENAME COLUMN total TO spare, RENAME COLUMN spare TO total", "spare", "total"},
			{"CHANGE total buyer INT, MODIFY spare BIGINT", "buyer", "spare"},
			{"ADD buyer INT, ADD FOREIGN KEY (buyer) REFERENCES users (id), DROP FOREIGN KEY old", "buyer", "total"},
		} {
			for _, outcome := range []fate{goesOn, killed} {
				s := newSite(t, k, 2, unkeyed)
				s.run(s.db, "CREATE TABLE users (id INT PRIMARY KEY)", "INSERT INTO users VALUES (1)",
					"CREATE TABLE orders (id BIGINT PRIMARY KEY, total INT, spare INT, CONSTRAINT old FOREIGN KEY (total) REFERENCES users (id))")
				err := s.stepwise("ALTER TABLE orders "+c.alter, func(string) fate {
					state := s.stored()
					if orders := state.Find("orders"); orders.Rebuilt != 0 || orders.Altering != nil && orders.Altering.Decided != nil {
						return outcome
					}
					return goesOn
				})
				if (err == nil) != (outcome == goesOn) {
					t.Fatalf("%s: %v", c.alter, err)
				}
				s.letPauseLapse()
				s.run(s.db, "INSERT INTO orders ("+c.checked+", "+c.free+") VALUES (1, 2)")
				if err := failure(s.db.Exec("INSERT INTO orders (" + c.checked + ") VALUES (2)")); !strings.Contains(fmt.Sprint(err), "1452") {
					t.Errorf("after %s, an orphan gives %v", c.alter, err)
				}
			}
		}
	}, testserver.MySQL)
}
