package sharding_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestMaxTablesRefusesBeforeAnythingIsSent(t *testing.T) {
	s := newShop(t, testserver.SQLite, func(c *sharding.Config) { c.MaxTables = 6 }, "orders", "items")
	s.same("SELECT * FROM orders WHERE id > ?", s.id(0, 2))
	s.trace.take("")
	s.refused(s.db, "12 physical tables, over the limit of 6", "SELECT * FROM orders")
	if sent := s.trace.take(""); sent != nil {
		t.Errorf("sent %q", sent)
	}
	s.refused(s.db, "Config.MaxTables", "SELECT * FROM orders o JOIN items i ON i.order_id = o.id WHERE user_id = 1")
	s.refused(s.db, "Config.MaxTables", "SELECT * FROM orders WHERE id IN (SELECT order_id FROM items)")
	for _, step := range s.trace.steps {
		if step.Tables != nil {
			t.Errorf("read rows with %q", step.SQL)
		}
	}
	// A statement that stops early is charged for what it reads.
	s.both("INSERT INTO orders (id) VALUES (?)", s.id(0, 3))
	s.same("SELECT * FROM orders ORDER BY id DESC LIMIT 1")
	s.refused(s.db, "Config.MaxTables", "SELECT * FROM orders ORDER BY id DESC LIMIT 2")
	// The tables of subqueries that are run first count too.
	s.refused(s.db, "Config.MaxTables", "SELECT id FROM orders WHERE user_id = ? UNION SELECT id FROM orders WHERE user_id = ?",
		s.userIn(0), s.userIn(1))
}

func TestAStatementTooLargeOrDeepIsRefusedUnsent(t *testing.T) {
	s := newShop(t, testserver.SQLite, nil, "events")
	const where = "SELECT * FROM events WHERE "
	s.trace.take("")
	for advice, queries := range map[string][]string{
		"longer than 16 MiB":       {where + "n = 1" + strings.Repeat(" ", 16<<20)},
		"more than 1048576 tokens": {where + "n IN (1" + strings.Repeat(",1", 1<<19) + ")"},
		"deeper than 200 levels": {
			where + strings.Repeat("(", 201) + "1" + strings.Repeat(")", 201),
			where + strings.Repeat("NOT ", 5000) + "1",
			where + strings.Repeat("- ", 5000) + "1",
			where + "1" + strings.Repeat(" = 1", 5000),
			where + strings.Repeat("CASE WHEN ", 5000),
		},
		"more than 1000 tables": {strings.Repeat("SELECT n FROM events UNION ", 1000) + "SELECT n FROM events"},
		"joins more than 64":    {"SELECT 1 FROM events" + strings.Repeat(", events", 64)},
	} {
		for _, query := range queries {
			s.refused(s.db, advice, query)
		}
	}
	if sent := s.trace.take(""); sent != nil {
		t.Errorf("sent %.300q", sent)
	}
	s.same(where + strings.Repeat("(", 50) + "1" + strings.Repeat(")", 50))
}

func TestPlaceholdersAreSpreadOverStatements(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		for i := range 12 {
			s.both("INSERT INTO events VALUES (?, ?)", s.id(i%3, i%4), i)
		}
		args := slices.Repeat([]any{3, 4}, 8200)
		query := "SELECT * FROM events WHERE n IN (?" + strings.Repeat(", ?", len(args)-1) + ")"
		s.same(query, args...)
		s.same(query+" ORDER BY n LIMIT 5", args...)
	}, servers...)
}

func TestRequirePruningRefusesUnlessTheContextAllows(t *testing.T) {
	s := newShop(t, testserver.SQLite, func(c *sharding.Config) { c.RequirePruning = true }, "orders", "items", "users")
	id := s.id(1, 1)
	s.both("INSERT INTO orders VALUES (?, NULL, 'paid', 1)", id)
	withID := func(lines string) string { return strings.ReplaceAll(lines, "$id", fmt.Sprint(id)) }
	s.eachRead(withID(`
		SELECT * FROM users
		SELECT * FROM orders WHERE id = $id
		SELECT * FROM orders WHERE id >= $id
		SELECT * FROM orders WHERE user_id = 1
		SELECT * FROM orders o JOIN items i ON i.order_id = o.id WHERE o.id = $id`), s.same)
	s.eachRead(withID(`
		SELECT * FROM orders
		SELECT * FROM orders WHERE id > 0
		SELECT * FROM orders WHERE id = $id OR status = 'paid'
		SELECT * FROM users WHERE id IN (SELECT user_id FROM orders)
		UPDATE orders SET total = 1 WHERE status = 'paid'`), func(query string, _ ...any) {
		s.refused(s.db, "AllowUnpruned", query)
		if _, err := s.cluster.Explain(t.Context(), query); !errors.Is(err, sharding.ErrUnsupported) {
			t.Errorf("%s was explained with %v", query, err)
		}
		if _, err := s.db.ExecContext(sharding.AllowUnpruned(t.Context()), query); err != nil {
			t.Errorf("%s, allowed: %v", query, err)
		}
	})
}
