package sharding_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// A refusal, and the statement that its advice leads to. In SQL, $order is an order of $user, $elsewhere
// is a user in another database, and $new, $old and $unowned are IDs that no row has.
type adviceCase struct {
	reason, table, advice string
	refused, advised      string
}

var adviceCases = []adviceCase{
	{"syntax", "orders", "check its syntax", "SELECT id FROM orders WHERE", "SELECT id FROM orders"},
	{"syntax", "orders", "one at a time", "SELECT id FROM orders; SELECT 1", "SELECT id FROM orders;"},

	{"arguments", "orders", "one for each", "SELECT id FROM orders WHERE total = ?", "SELECT id FROM orders WHERE total = 1"},
	{"arguments", "events", "idgen.ID", "INSERT INTO events VALUES ('seven', 1)", "INSERT INTO events VALUES ('$new', 1)"},

	{"statement", "orders", "write its SQL plainly",
		"SELECT /*!50000 total */ FROM orders ORDER BY 1", "SELECT total FROM orders ORDER BY 1"},
	{"statement", "events", "one row at a time",
		"INSERT INTO events VALUES ($new, (SELECT COUNT(*) FROM events e)), ($order, 2)",
		"INSERT INTO events VALUES ($new, (SELECT COUNT(*) FROM events e))"},
	{"statement", "wallets", "name one value of user_id",
		"DELETE FROM wallets ORDER BY cents LIMIT 1", "DELETE FROM wallets WHERE user_id = 3 ORDER BY cents LIMIT 1"},
	{"statement", "orders", "list the columns",
		"SELECT total, DEFAULT(status) FROM orders NATURAL JOIN events",
		"SELECT total, DEFAULT(status) FROM orders JOIN events USING (id)"},

	{"placement", "wallets", "give it a value", "INSERT INTO wallets VALUES (NULL, 1)", "INSERT INTO wallets VALUES (1, 1)"},
	{"placement", "orders", "leave the ID out",
		"INSERT INTO orders (id, user_id) VALUES ($new, $elsewhere)", "INSERT INTO orders (user_id) VALUES ($elsewhere)"},
	{"placement", "events", "take IDs from the cluster", "INSERT INTO events VALUES ($unowned, 1)", "INSERT INTO events VALUES ($new, 1)"},
	{"placement", "items", "pass an integer",
		"INSERT INTO items (order_id) VALUES ('seven')", "INSERT INTO items (order_id) VALUES ('$order')"},
	{"placement", "orders", "create it anew", "UPDATE orders SET user_id = $elsewhere WHERE id = $order",
		"DELETE FROM orders WHERE id = $order // INSERT INTO orders (user_id) VALUES ($elsewhere)"},
	{"placement", "orders", "a literal", "UPDATE orders SET user_id = total WHERE id = $order",
		"UPDATE orders SET user_id = $user, total = 9 WHERE id = $order"},
	{"placement", "orders", "name the column itself",
		"UPDATE orders SET _rowid = $new WHERE id = $order", "UPDATE orders SET id = $new WHERE id = $order"},

	{"no_table", "events", "leave the ID out", "INSERT INTO events VALUES ($old, 1)", "INSERT INTO events (n) VALUES (1)"},

	{"session", "", "FOR UPDATE", "LOCK TABLES users WRITE", "SELECT id FROM users FOR UPDATE"},
	{"session", "", "literals or placeholders", "SET max_sort_length = (SELECT 2048)", "SET max_sort_length = 2048"},

	{"value", "receipts", "in a derived table",
		"SELECT CAST(day AS CHAR) FROM receipts JOIN orders ON total = n",
		"SELECT day FROM (SELECT n, CAST(day AS CHAR) AS day FROM receipts LIMIT 1000) r JOIN orders ON total = n"},
	{"value", "receipts", "correct the row",
		"SELECT day FROM receipts JOIN orders ON total = n",
		"UPDATE receipts SET day = NULL // INSERT INTO events (n) SELECT DAY(day) FROM receipts JOIN orders ON total = n"},
	{"value", "receipts", "in a derived table",
		"SELECT doc FROM receipts JOIN orders ON total = n",
		"SELECT doc FROM (SELECT n, CAST(doc AS CHAR) AS doc FROM receipts LIMIT 1000) r JOIN orders ON total = n"},
	{"value", "items", "in a derived table",
		"SELECT doc, RANK() OVER (ORDER BY qty) FROM items",
		"SELECT doc, RANK() OVER (ORDER BY qty) FROM (SELECT qty, CAST(doc AS CHAR) AS doc FROM items LIMIT 1000) i"},

	{"full_text", "items", "IN BOOLEAN MODE",
		"SELECT id, MATCH (note) AGAINST ('fragile') FROM items ORDER BY 2",
		"SELECT id FROM items WHERE MATCH (note) AGAINST ('fragile' IN BOOLEAN MODE)"},

	{"size", "events", "",
		"SELECT n FROM events WHERE " + strings.Repeat("(", 300) + "n" + strings.Repeat(")", 300), "SELECT n FROM events WHERE (n)"},
}

func TestRefusalsGiveTheirReasonAndAdviceThatWorks(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MySQL, func(c *sharding.Config) {
		c.Since, c.Tables = january.AddDate(0, 1, 0), append([]sharding.Table{{Name: "wallets", Key: "user_id", NoID: true}}, rules...)
	}, "orders", "events", "users")
	s.create("CREATE TABLE wallets (user_id BIGINT NOT NULL, cents BIGINT)")
	s.both("INSERT INTO wallets VALUES (1, 5), (3, 7), (5, 9)")
	s.create("CREATE TABLE items (id BIGINT NOT NULL PRIMARY KEY, order_id BIGINT, qty INT, note TEXT, doc JSON, FULLTEXT (note))")
	s.create("CREATE TABLE notes (n INT, seen INT)")
	s.create("CREATE TABLE receipts (n INT, day DATE, doc JSON)")
	s.both("INSERT IGNORE INTO receipts VALUES (1, '2024-00-00', JSON_ARRAY(1.50))")
	user, order := s.userIn(1), s.id(1, 1)
	s.both("INSERT INTO users VALUES (1, 'one'), (2, 'two')")
	s.both("INSERT INTO notes VALUES (1, 0)")
	s.both("INSERT INTO orders VALUES (?, ?, 'new', 1), (?, NULL, 'new', 2)", order, user, s.id(2, 2))
	s.both("INSERT INTO items VALUES (?, ?, 1, 'fragile glass', JSON_ARRAY(1.50))", s.id(1, 2), order)
	s.both("INSERT INTO events VALUES (?, 1)", s.id(0, 1))
	values := strings.NewReplacer("$order", fmt.Sprint(order), "$user", fmt.Sprint(user), "$elsewhere", fmt.Sprint(s.userIn(2)),
		"$new", fmt.Sprint(s.id(1, 1)), "$old", fmt.Sprint(s.id(1, 0)), "$unowned", fmt.Sprint(s.id(7, 1)))

	for _, c := range adviceCases {
		// The advice is followed in the same transaction, which a refusal leaves usable.
		tx := s.begin()
		_, err := tx.Exec(values.Replace(c.refused))
		if r := refusalOf(err); r.Reason != c.reason || r.Table != c.table || r.Advice == "" || !strings.Contains(r.Advice, c.advice) {
			t.Errorf("%.200s: got %v (%s), want a refusal for %s of %q that advises %q", c.refused, err, r.Reason, c.reason, c.table, c.advice)
		}
		for advised := range strings.SplitSeq(values.Replace(c.advised), " // ") {
			if strings.HasPrefix(advised, "SELECT") {
				s.same(advised)
			}
			result, err := tx.Exec(advised)
			if err != nil {
				t.Errorf("%s, as advised: %v", advised, err)
			} else if n, _ := result.RowsAffected(); n == 0 && !strings.HasPrefix(advised, "SE") {
				t.Errorf("%s, as advised, changed nothing", advised)
			}
		}
		s.ok(tx.Rollback())
	}
	s.agrees("orders")
	s.agrees("events")
}

func TestAdviceThatLeadsToAnotherCallWorks(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MySQL, nil, "orders")
	s.load("orders", 40, func(i int) string { return fmt.Sprintf("%d, NULL, 'new', %d", s.id(i%3, i%4), i) })
	ctx, ddl := t.Context(), migrations.DB(s.cluster)
	defer ddl.Close()
	refuses := func(reason, advice string, err error) {
		t.Helper()
		if r := refusalOf(err); r.Reason != reason || !strings.Contains(r.Advice, advice) || !errors.Is(err, sharding.ErrUnsupported) {
			t.Errorf("got %v (%s), want a refusal for %s that advises %q", err, r.Reason, reason, advice)
		}
	}
	try := func(on runner, query string, args ...any) error {
		_, err := on.ExecContext(ctx, query, args...)
		return err
	}

	refuses("no_table", "migrations.DB", try(s.db, "SELECT n FROM events"))
	s.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, n BIGINT)")
	s.same("SELECT n FROM events")

	refuses("statement", "in the program", try(s.db, "CREATE TRIGGER counted AFTER INSERT ON users FOR EACH ROW DELETE FROM events"))
	s.create("ALTER TABLE events ADD note TEXT")
	s.same("SELECT note FROM events")

	refuses("statement", "plain EXPLAIN", try(s.db, "EXPLAIN FORMAT=JSON SELECT id FROM orders"))
	s.query(s.db, "EXPLAIN SELECT id FROM orders")

	_, err := s.db.ExecContext(sharding.WithDatabase(ctx, "db9"), "SELECT 1")
	refuses("fleet", "name one of its databases", err)
	_, err = s.db.ExecContext(sharding.WithDatabase(ctx, "db2"), "ANALYZE TABLE orders_202501")
	s.ok(err)

	id := s.id(1, 1)
	refuses("arguments", "an integer", try(s.db, "SELECT total FROM orders WHERE id = ?", float64(id)))
	s.same("SELECT total FROM orders WHERE id = ?", id)

	refuses("transaction", "BeginTx", try(s.db, "START TRANSACTION"))
	refuses("transaction", "BeginTx", try(s.db, "SAVEPOINT mine"))
	tx := s.begin()
	s.exec(tx, "SAVEPOINT mine")
	s.ok(tx.Commit())

	// A statement that uses the session's own connection cannot spill.
	const numbered = "SELECT total + COALESCE(@step, 0) FROM orders"
	tight := s.reopened(t, func(c *sharding.Config) { c.MaxHeldBytes, c.MaxTables = 500, 12 })
	refuses("size", "raise Config.MaxHeldBytes", try(tight.db, numbered))
	tight.same(numbered + " WHERE total < 5")
	s.same(numbered)

	const both = "SELECT id FROM orders %s UNION ALL SELECT id FROM events %[1]s"
	refuses("size", "narrow the range of IDs", try(tight.db, fmt.Sprintf(both, "")))
	tight.same(fmt.Sprintf(both, fmt.Sprint("WHERE id > ", s.id(0, 2))))
	s.same(fmt.Sprintf(both, ""))
}
