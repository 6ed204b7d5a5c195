package migrations_test

import (
	"database/sql"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestDDLWorksOnTheAppsOwnHandle(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		s.run(s.db, createOrders, "CREATE INDEX by_user ON orders (user_id)")

		reader, err := s.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
		s.ok(err)
		s.refused(failure(reader.Exec("DROP TABLE orders")), "read-only")
		s.ok(reader.Rollback())

		tx, err := s.db.Begin()
		s.ok(err)
		s.ok(failure(tx.Exec("INSERT INTO orders (user_id) VALUES (1), (2), (3)")))
		s.ok(failure(tx.Exec("ALTER TABLE orders ADD note INT DEFAULT 7")))
		s.ok(tx.Rollback())
		s.want(21, "SELECT SUM(note) FROM orders")
		s.wantProblems()

		s.run(s.db, map[bool]string{true: "DELETE FROM orders", false: "TRUNCATE orders"}[k == testserver.SQLite])
		s.want(0, "SELECT COUNT(*) FROM orders")
		s.run(s.db, "DROP TABLE orders")
		s.wantTables("^orders")
	})
}

func TestMistypedDDLCommitsNothing(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		s.run(s.db, createOrders, "CREATE TABLE notes (n INT)")
		for _, db := range []*sql.DB{s.db, s.ddl} {
			for _, mistyped := range []string{"CREATE INDEX by_user ON orders (user_id));", "ALTER TABLE notes ADDD m INT", "DROP TABEL notes"} {
				tx, err := db.Begin()
				s.ok(err)
				s.ok(failure(tx.Exec("INSERT INTO notes VALUES (1)")))
				s.ok(failure(tx.Exec("INSERT INTO orders (user_id) VALUES (1), (2), (3)")))
				if _, err := tx.Exec(mistyped); err == nil {
					t.Errorf("%s succeeded", mistyped)
				}
				s.ok(tx.Rollback())
				s.want(0, "SELECT (SELECT COUNT(*) FROM orders) + (SELECT COUNT(*) FROM notes)")
			}
		}
	})
}
