package migrations_test

import (
	"context"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
)

func TestAFileMayHoldSeveralStatementsAndItsOwnTransactions(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		const (
			insert = "INSERT INTO orders (user_id, total) VALUES (1, 1), (2, 1), (3, 1), (4, 1);"
			sum    = "SELECT SUM(total) FROM orders"
		)
		s := newSite(t, k, 2)
		s.ddl.SetMaxOpenConns(1)
		s.run(s.ddl, createOrders, insert+"UPDATE orders SET total = 2; -- done;")
		s.want(8, sum)
		s.run(s.ddl, "BEGIN;"+insert+"COMMIT; start transaction;"+insert+"ROLLBACK;")
		s.want(12, sum)

		if failure(s.ddl.Exec("BEGIN;"+insert+"UPDATE orders SET missing = 1; COMMIT;")) == nil {
			t.Error("a file with a wrong statement passed")
		}
		for _, unbalanced := range []string{insert + "BEGIN;" + insert, "BEGIN", "ROLLBACK"} {
			s.refused(failure(s.ddl.Exec(unbalanced)), "one text")
		}
		s.run(s.ddl, "BEGIN;"+insert+"ALTER TABLE orders ADD note TEXT; COMMIT;")
		s.want(16, sum)

		// goose sends a file's statements one by one, in a transaction of its own.
		tx, err := s.ddl.Begin()
		s.ok(err)
		for _, statement := range []string{"BEGIN;", insert, "COMMIT;", "BEGIN;", insert, "ROLLBACK;"} {
			s.ok(failure(tx.Exec(statement)))
		}
		s.ok(tx.Commit())
		s.want(20, sum)

		// From a NO TRANSACTION file it sends them on one sql.Conn.
		locked := func(pinned bool, statements ...string) error {
			return migrations.Lock(ctx, s.cluster, func(ctx context.Context) (err error) {
				exec := s.ddl.ExecContext
				if pinned {
					conn, err := s.ddl.Conn(ctx)
					s.ok(err)
					defer conn.Close()
					exec = conn.ExecContext
				}
				for i := 0; i < len(statements) && err == nil; i++ {
					_, err = exec(ctx, statements[i])
				}
				return err
			})
		}
		s.ok(locked(true, "BEGIN;", insert, "COMMIT;", "BEGIN;", insert, "ROLLBACK;"))
		s.refused(locked(true, "BEGIN;", insert), "rolled back")
		s.refused(locked(false, "BEGIN;", insert, "COMMIT;"), "rolled back")
		if err := locked(true, "BEGIN;", insert, "UPDATE orders SET missing = 1;"); err == nil || !strings.Contains(err.Error(), "missing") {
			t.Errorf("a wrong statement gave %v", err)
		}
		s.want(24, sum)
	})
}
