package migrations_test

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func TestAnErrorReadsAsOnePlainTablesWould(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		plain := k.Open(t, k.NewDatabase(t))
		for _, db := range []*sql.DB{plain, s.ddl} {
			s.run(db, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, total INT CHECK (total < 100), code VARCHAR(20), "+
				"paid_202504 INT NOT NULL DEFAULT 0, twice INT AS (total * 2), CONSTRAINT positive CHECK (total > 0))",
				"CREATE UNIQUE INDEX by_code ON orders (code)")
		}
		inSchema := func(err error, db *sql.DB) string { return withoutSchema(s, k, err, db) }
		const wrong = "ALTER TABLE orders CHANGE missing extra INT"
		if got, want := failure(s.ddl.Exec(wrong)), failure(plain.Exec(wrong)); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s gave\n%v, want\n%v", wrong, got, want)
		}
		for user := range 4 {
			id, err := s.cluster.NewID(ctx, "orders", user*4)
			s.ok(err)
			at, err := s.cluster.Locate("orders", id)
			s.ok(err)
			other, err := s.cluster.NewID(ctx, "orders", user*4)
			s.ok(err)
			fill := strings.NewReplacer("$id", id.String(), "$other", other.String(), "$table", at.Table).Replace
			for _, db := range []*sql.DB{plain, s.db} {
				s.run(db, "DELETE FROM orders")
				s.ok(failure(db.Exec(fill("INSERT INTO orders (id, user_id, code) VALUES ($id, ?, '$table')"), user*4)))
			}
			statements := []string{
				"INSERT INTO orders (id, user_id) VALUES ($id, ?)", "INSERT INTO orders (id, user_id, code) VALUES ($other, ?, '$table')",
				"INSERT INTO orders (id, user_id, total) VALUES ($other, ?, 0)", "INSERT INTO orders (id, user_id, twice) VALUES ($other, ?, 0)",
				"UPDATE orders SET total = 100 WHERE user_id = ?", "UPDATE orders SET total = -1 WHERE id = $id AND user_id = ?",
				"UPDATE orders SET paid_202504 = NULL WHERE user_id >= ?", "UPDATE orders SET total = '$table' WHERE user_id = ?",
			}
			if k != testserver.MySQL {
				statements = append(statements, "INSERT INTO orders (id, user_id, paid_202504) VALUES ($other, ?, NULL) RETURNING id")
			}
			for _, statement := range statements {
				got, want := queryFailure(s.db, fill(statement), user*4), queryFailure(plain, fill(statement), user*4)
				if got == nil || want == nil || inSchema(got, s.db) != inSchema(want, plain) {
					t.Errorf("%s gave\n%v, want\n%v", statement, got, want)
				}
				if k != testserver.SQLite && !errors.As(got, new(*mysql.MySQLError)) {
					t.Errorf("%s gave a %T", statement, got)
				}
			}

			direct := sharding.WithDatabase(ctx, at.Database)
			_, err = s.db.ExecContext(direct, fill("INSERT INTO $table (id) VALUES ($id)"))
			if k != testserver.MariaDB && (err == nil || !strings.Contains(err.Error(), at.Table)) {
				t.Errorf("a repair's error is %v", err)
			}
		}
	})
}

func withoutSchema(s *site, k testserver.Kind, err error, db *sql.DB) string {
	if k == testserver.SQLite {
		return err.Error()
	}
	return strings.ReplaceAll(err.Error(), s.rows(db, "SELECT DATABASE()")[0], "home")
}

// queryFailure also gives an error that comes among the rows.
func queryFailure(db *sql.DB, query string, args ...any) error {
	rows, err := db.Query(query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
	}
	return rows.Err()
}

func TestADuplicateValueIsNoPartOfTheAdvice(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2)
		local := s.reopen(func(cfg *sharding.Config) {
			cfg.Tables = []sharding.Table{{Name: "orders", LocalUnique: true, Key: "user_id"}}
		})
		local.run(local.ddl, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, code VARCHAR(20) UNIQUE)")
		for user := range 8 {
			_, _ = local.db.Exec("INSERT INTO orders (user_id, code) VALUES (?, 'a; b')", user) // each database takes one
		}
		err := migrations.Reindex(ctx, s.cluster, "orders")
		var refused *sharding.UnsupportedError
		if !errors.As(err, &refused) || !strings.Contains(err.Error(), "'a; b'") || !strings.HasPrefix(refused.Advice, "no row was changed") {
			t.Errorf("got %v, with the advice %+v", err, refused)
		}
	})
}
