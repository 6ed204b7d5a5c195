package sharding_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
)

// sameKeys compares what a migrator can learn of the foreign keys.
func (s *shop) sameKeys(tables ...string) {
	s.Helper()
	queries := []string{
		"SELECT table_name, constraint_name FROM information_schema.table_constraints " +
			"WHERE table_schema = DATABASE() AND constraint_type = 'FOREIGN KEY'",
		"SELECT k.table_name, k.constraint_name, column_name, ordinal_position, k.referenced_table_name, referenced_column_name, " +
			"unique_constraint_name, update_rule, delete_rule FROM information_schema.key_column_usage k " +
			"JOIN information_schema.referential_constraints r ON r.constraint_name = k.constraint_name " +
			"WHERE k.table_schema = DATABASE() AND r.constraint_schema = DATABASE() AND k.referenced_table_name IS NOT NULL",
	}
	for _, table := range tables {
		queries = append(queries, "SHOW CREATE TABLE "+table)
	}
	for i := 0; i < len(queries) && s.kind != testserver.SQLite; i++ {
		got, err := read(s.db.Query(queries[i]))
		s.ok(err)
		want, err := read(s.plain.Query(queries[i]))
		s.ok(err)
		got.types = want.types
		if diff := differ(got, want, false); diff != "" {
			s.Errorf("%s: %s", queries[i], diff)
		}
	}
}

func TestDDLOnTablesWithForeignKeys(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, orders, items := newFamily(t, k)
		s.sameKeys("orders", "items", "notes")
		for _, statement := range []string{
			"CREATE TABLE events (id BIGINT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders (id))",
			"CREATE TABLE events (id BIGINT PRIMARY KEY, o BIGINT, FOREIGN KEY (o) REFERENCES nothing (id))",
			"CREATE TABLE other (o BIGINT NOT NULL, FOREIGN KEY (o) REFERENCES orders (id) ON DELETE SET NULL)",
			"CREATE TABLE other (o BIGINT, CONSTRAINT sold FOREIGN KEY (o) REFERENCES orders (id))",
			"ALTER TABLE notes ADD FOREIGN KEY (missing) REFERENCES orders (id)",
			"ALTER TABLE notes ADD COLUMN extra INT, ADD FOREIGN KEY (item_id) REFERENCES orders (id)",
			"ALTER TABLE notes DROP COLUMN item_id",
			"ALTER TABLE items DROP INDEX sold",
			"TRUNCATE TABLE orders",
			"DROP TABLE orders",
			"DROP TABLE users",
		} {
			s.fails(statement)
		}
		s.sameKeys("items", "notes")
		s.sameFamily()
		for _, statement := range []string{
			"ALTER TABLE items DROP FOREIGN KEY sold",
			"ALTER TABLE items ADD CONSTRAINT resold FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE",
			"ALTER TABLE items ADD COLUMN packer BIGINT, ADD CONSTRAINT packed FOREIGN KEY (packer) REFERENCES users (id)",
			"ALTER TABLE items RENAME COLUMN packer TO picker",
			"ALTER TABLE items MODIFY qty BIGINT",
			"ALTER TABLE users RENAME COLUMN id TO number",
			"RENAME TABLE users TO people",
			"RENAME TABLE orders TO sales",
		} {
			s.ok(s.mirror(statement))
		}
		s.sameKeys("notes")
		s.fails("UPDATE items SET picker = 99")
		s.fails("DELETE FROM people")
		s.both("DELETE FROM sales WHERE id = ?", orders[0])
		s.same("SELECT * FROM notes")
		s.ok(s.mirror("DROP TABLE notes, items"))
		s.ok(s.mirror("CREATE TABLE notes (item_id BIGINT)"))
		s.both("INSERT INTO notes VALUES (?)", items[0])
		s.ok(s.mirror("TRUNCATE TABLE sales"))
		s.sameKeys()
	}, servers...)
}

func TestSQLitesOwnFormsOfAForeignKey(t *testing.T) {
	t.Parallel()
	s, orders, _ := newFamily(t, testserver.SQLite)
	s.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, o BIGINT REFERENCES orders ON DELETE CASCADE DEFAULT 5, n INT)")
	s.create("ALTER TABLE events ADD COLUMN u BIGINT REFERENCES users (id)")
	s.fails("INSERT INTO events (id) VALUES (?)", s.id(0, 0))
	s.fails("INSERT INTO events (id, o, u) VALUES (?, ?, 99)", s.id(0, 0), orders[0])
	s.both("INSERT INTO events (id, o) VALUES (?, ?)", s.id(0, 0), orders[1])
	s.refused(s.db, "INITIALLY DEFERRED", "CREATE TABLE late (o BIGINT REFERENCES orders DEFERRABLE INITIALLY DEFERRED)")
	s.refused(s.db, "SET DEFAULT", "CREATE TABLE late (o BIGINT REFERENCES orders ON DELETE SET DEFAULT)")
	s.refused(s.db, "not unique", "CREATE TABLE late (o BIGINT REFERENCES orders (total))")
	s.refused(s.db, "UPDATE OR REPLACE", "UPDATE OR REPLACE users SET name = 'x'")
	s.fails("DROP TABLE users")
	s.ok(s.mirror("DROP TABLE orders"))
	s.same("SELECT * FROM events")
	s.same("SELECT * FROM notes")
}

func TestAdoptionKeepsForeignKeys(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, ctx := newKeyedShop(t, k), context.Background()
		for _, statement := range []string{
			"CREATE TABLE users (id BIGINT NOT NULL PRIMARY KEY)",
			"CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, CONSTRAINT buyer FOREIGN KEY (user_id) REFERENCES users (id))",
			"CREATE TABLE items (id BIGINT NOT NULL PRIMARY KEY, order_id BIGINT, " +
				"CONSTRAINT sold FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE)",
			"CREATE TABLE notes (item_id BIGINT, CONSTRAINT about FOREIGN KEY (item_id) REFERENCES items (id) ON DELETE SET NULL)",
			"INSERT INTO users VALUES (1), (2)", "INSERT INTO orders VALUES (1, 1), (2, 2)", "INSERT INTO items VALUES (1, 1), (2, 2)",
			"INSERT INTO notes VALUES (1), (2)",
		} {
			s.ok(s.mirror(statement))
		}
		if obstacles, err := migrations.CheckAdoption(ctx, s.cluster, rules[:2]...); obstacles != nil || err != nil {
			t.Fatalf("got %v, %v", obstacles, err)
		}
		s.ok(migrations.Adopt(ctx, s.cluster, rules[:2]...))
		s.sameKeys("orders", "items")
		order, item := s.id(s.databaseOf(2), 3), s.id(s.databaseOf(2), 3)
		s.both("INSERT INTO orders VALUES (?, 2)", order)
		s.both("INSERT INTO items VALUES (?, ?)", item, order)
		s.both("INSERT INTO notes VALUES (?)", item)
		s.fails("INSERT INTO notes VALUES (3)")
		s.fails("DELETE FROM users WHERE id = 1")
		s.both("DELETE FROM orders WHERE user_id = 2")
		s.sameFamily()
		if problems, err := migrations.Check(ctx, s.cluster); problems != nil || err != nil {
			t.Errorf("got %v, %v", problems, err)
		}
	})
}

func TestRetentionObeysForeignKeys(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, orders, _ := newFamily(t, k)
		ctx, old := context.Background(), migrations.Retention{Before: january.AddDate(0, 1, 0), Tables: []string{"orders"}, Apply: true}
		s.create("CREATE TABLE refunds (order_id BIGINT, CONSTRAINT repaid FOREIGN KEY (order_id) REFERENCES orders (id))")
		s.both("INSERT INTO refunds VALUES (?)", orders[1])
		s.both("INSERT INTO orders VALUES (?, ?, 1)", s.id(0, 2), s.userIn(0))
		_, err := migrations.Prune(ctx, s.cluster, old)
		advice := regexp.MustCompile("foreign key repaid.* (WHERE .*)").FindStringSubmatch(fmt.Sprint(err))
		if advice == nil {
			t.Fatalf("got %v", err)
		}
		s.sameFamily()
		s.both("DELETE FROM refunds " + advice[1])
		_, err = migrations.Prune(ctx, s.cluster, old)
		s.ok(err)
		s.exec(s.plain, "DELETE FROM orders WHERE id <= ?", slices.Max(orders))
		s.sameFamily()
	}, testserver.SQLite, testserver.MySQL)
}

func TestAWriteThroughAViewCannotPassByAForeignKey(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, _, _ := newFamily(t, k)
		s.create("CREATE VIEW people AS SELECT id FROM users")
		s.create("CREATE VIEW persons AS SELECT id FROM people")
		s.refused(s.db, "name the table itself", "DELETE FROM people")
		s.refused(s.db, "name the table itself", "UPDATE persons SET id = id + 100")
		s.same("SELECT * FROM persons")
		s.create("DROP VIEW persons")
		s.create("CREATE TABLE persons (id INT)")
		s.both("INSERT INTO persons VALUES (1)")
	}, servers...)
}
