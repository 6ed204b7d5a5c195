package sharding_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// newDepot has columns whose values are more than their text shows, with rows in every database and period.
func newDepot(tb testing.TB, k testserver.Kind) *shop {
	s := newShop(tb, k, nil, "events")
	s.create(`CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, no INT NOT NULL, bay INT, price DECIMAL(8,2),
		size ENUM('small','medium','large'), care SET('upright','cold','fragile'), gates BIT(6), rush TINYINT(1), stock BIGINT UNSIGNED,
		fee INT DEFAULT 17, vintage YEAR, due DATE, packed DATETIME, extra JSON,
		label VARCHAR(12) CHARACTER SET utf8mb4, town VARCHAR(12) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci, secret INT INVISIBLE,
		KEY (gates))`)
	s.create("CREATE TABLE items (id BIGINT NOT NULL PRIMARY KEY, order_id BIGINT, qty INT, tax INT DEFAULT 3, no INT INVISIBLE)")
	s.create("CREATE TABLE users (id BIGINT NOT NULL PRIMARY KEY, name VARCHAR(20))")
	s.exec(s.plain, "ALTER TABLE orders MODIFY id BIGINT NOT NULL AUTO_INCREMENT")
	s.both("INSERT INTO users VALUES (1, 'Ada'), (2, 'Bo'), (3, 'Cy'), (5, 'Di')")
	labels := []string{"🚚", "?", "東京", "📦x", "北京", "a", "Zug", "é", "??"}
	for i := range 14 {
		user := int64(1 + i%5)
		id := s.id(s.databaseOf(user), i%4)
		s.both("INSERT INTO orders (id, user_id, no, bay, price, size, care, gates, rush, stock, fee, vintage, "+
			"due, packed, extra, label, town, secret) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
			id, user, i+1, i%3, fmt.Sprintf("%d.25", i), 1+i%3, i%8, i*5%64, i%4, i, 15+i%4, 1995+i, fmt.Sprintf("2024-05-%02d", i+1),
			fmt.Sprintf("2024-03-10 %02d:15:00", 2+i%2), fmt.Sprintf(`{"town": "BERN%d"}`, i%2), labels[i%len(labels)], fmt.Sprint("bern", i%4), i%2)
		for j := range i % 4 {
			s.both("INSERT INTO items (id, order_id, qty, tax, no) VALUES (?, ?, ?, ?, ?)", s.id(s.databaseOf(user), j), id, 1+(i+j*j)%7, 2+j, 4+j)
		}
	}
	return s
}

// pin checks each line against the oracle, on the fast and the general path: a read's rows, or what a write leaves, or else the server's
// error. A line that starts with a reason and "!" must be refused for it, and one that starts with
// "fails!" must fail on one table too.
func (s *shop) pin(lines string) {
	s.Helper()
	s.eachRead(lines, func(line string, _ ...any) {
		s.Helper()
		verdict, query, marked := strings.Cut(line, "! ")
		if !marked {
			verdict, query = "", line
		}
		st := statement{text: query, ordered: strings.Contains(query, "ORDER BY")}
		if changed, text, ok := strings.Cut(query, " <- "); ok {
			st = statement{text: text, writes: changed}
		}
		want, wantErr := st.run(s.plain)
		if verdict != "fails" && (wantErr != nil || len(want.rows) == 0) {
			s.Errorf("%s proves nothing: one table gives no rows, and %v", query, wantErr)
			return
		}
		for _, st.general = range []bool{false, true} {
			got, gotErr := st.run(s.db)
			switch {
			case verdict == "fails":
				if serverCode(wantErr) == 0 || serverCode(gotErr) != serverCode(wantErr) {
					s.Errorf("%v: got %v, and on one table %v", st, gotErr, wantErr)
				}
			case marked:
				if !st.general && refusalOf(gotErr).Reason != verdict {
					s.Errorf("%v: got %v, want a refusal for its %s", st, gotErr, verdict)
				}
			case gotErr != nil:
				s.Errorf("%v: %v", st, gotErr)
			default:
				if diff := differ(got, want, st.ordered); diff != "" {
					s.Errorf("%v: %s", st, diff)
				}
			}
		}
	})
}

// In these, "orders <- " marks a write after which that table is compared.
var hiddenMeanings = map[string]string{
	"digits that a quotient does not show": `
		SELECT share * 7 FROM (SELECT no / 7 AS share FROM orders) shares
		SELECT no FROM orders WHERE no / 7 = (SELECT MAX(qty) / 7 FROM items)
		items <- DELETE FROM items WHERE qty / 7 > ALL (SELECT no / 7 FROM orders WHERE no <= 2)
		items <- DELETE FROM items WHERE qty / 7 NOT IN (SELECT no / 7 FROM orders WHERE no < 4)
		SELECT 0.000000001 UNION ALL SELECT qty / 7 FROM items
		SELECT 100000 * SUM((SELECT AVG(tax * qty) FROM items WHERE order_id = orders.id)) FROM orders
		SELECT arc * 1e9 FROM (SELECT qty * PI() AS arc FROM items) arcs`,
	"names that a star does not show": `
		orders <- DELETE FROM orders WHERE EXISTS (SELECT * FROM items i WHERE i.order_id = orders.id AND no = 6)
		SELECT o.secret, i.no FROM items i JOIN orders o ON o.id = i.order_id
		SELECT o.secret, i.no FROM items i JOIN orders o ON o.bay = i.qty
		SELECT bay AS secret, SUM(no) FROM orders GROUP BY bay, secret
		SELECT o._rowid, i._rowid FROM items i JOIN orders o ON o.id = i.order_id
		SELECT SUM(no) FROM orders GROUP BY bay ORDER BY ` + "`SUM(no)`" + ` DESC`,
	"the rank of an ENUM or SET": `
		SELECT i.id, FIND_IN_SET('fragile', care) FROM orders o JOIN items i ON o.id = i.order_id
		WITH renamed (box) AS (SELECT size FROM orders) SELECT * FROM renamed ORDER BY box DESC
		(SELECT size, no FROM orders) ORDER BY size, no
		SELECT no FROM (SELECT no, care FROM orders) cared WHERE care
		items <- UPDATE items i JOIN orders o ON o.id = i.order_id SET i.qty = o.size
		items <- UPDATE items i JOIN orders o ON o.no = i.qty SET i.tax = o.care`,
	"a column's default": `
		SELECT o.no, i.id FROM items i JOIN orders o ON o.id = i.order_id WHERE tax > DEFAULT(tax)
		SELECT MAX(fee) + DEFAULT(fee) FROM orders`,
	"columns that depend on a group's key": `
		mysql: SELECT o.id, o.label, SUM(qty) FROM orders o LEFT JOIN items i ON o.id = i.order_id GROUP BY o.id
		mysql: SELECT name, top FROM users JOIN (SELECT user_id, MAX(no) AS top FROM orders GROUP BY 1) tops ON user_id = id GROUP BY id`,
	"the type of NULL": `
		SELECT id, NULL AS due FROM items UNION ALL SELECT id, due FROM orders
		SELECT NULL AS vintage FROM items UNION ALL SELECT vintage FROM orders`,
	"types within JSON": `
		SELECT name, (SELECT JSON_ARRAY(price * 2) FROM orders WHERE no = 3) FROM users
		mysql: SELECT JSON_TYPE(doc) FROM (SELECT CAST(packed AS JSON) AS doc FROM orders) docs
		mysql: SELECT no FROM orders WHERE town IN (SELECT extra->>'$.town' FROM orders)`,
	"bytes that are also numbers": `
		SELECT no FROM orders WHERE user_id IN (SELECT 0x05 FROM items)
		SELECT bay, 0x21 AS mark FROM orders GROUP BY bay, mark HAVING mark > 32
		SELECT gates, COUNT(*) FROM (SELECT gates FROM orders WHERE user_id = 3) own GROUP BY gates
		SELECT gates, COUNT(*) FROM orders GROUP BY gates
		SELECT shut + 1 FROM (SELECT IF(bay > 0, gates, NULL) AS shut FROM orders) picked
		SELECT IFNULL(gates, gates) FROM orders
		mysql: SELECT HEX(BIT_OR(UNHEX(SHA1(qty)))) FROM items WHERE qty = 2`,
	"text that is also a date": `
		SELECT later + 0 FROM (SELECT CAST(due AS CHAR) + INTERVAL 2 WEEK AS later FROM orders) moved`,
	"rarer syntax": `
		mysql8.4: SELECT bay, SUM(no) FROM orders GROUP BY ROLLUP (bay)
		users <- INSERT INTO users SELECT no, label FROM orders ON DUPLICATE KEY UPDATE name = orders.town
		mysql: (SELECT no FROM orders) o <- INSERT INTO orders (user_id, no) VALUES (3, 99) AS r (a, b) ON DUPLICATE KEY UPDATE no = b`,
	"rows that are never computed": `
		SELECT spare FROM (SELECT no, stock - 9 AS spare FROM orders) spares WHERE no > 10
		fails! SELECT spare FROM (SELECT no, stock - 9 AS spare FROM orders) spares WHERE no > 1`,
}

var underOptions = map[string]string{
	// At 02:15 on that day, New York's clocks showed no time at all.
	"loc=America%2FNew_York": `
		SELECT no FROM orders WHERE packed IN (SELECT packed FROM orders WHERE no = 3)
		SELECT COUNT(DISTINCT packed) FROM orders`,
	"tinyInt1IsBool=true": `
		SELECT no, rush FROM orders ORDER BY no DESC
		SELECT rush, SUM(no) FROM orders GROUP BY rush
		SELECT id FROM items WHERE qty IN (SELECT rush FROM orders WHERE no = 4)`,
	"columnsWithAlias=true": `
		SELECT * FROM items ORDER BY qty, id
		SELECT i.qty, o.no FROM items i JOIN orders o ON o.no = i.qty`,
	"charset=latin1": textBeyondTheCharset,
	"charset=utf8":   textBeyondTheCharset,
	"sql_select_limit=2": `
		SELECT COUNT(DISTINCT no), SUM(price) FROM orders
		SELECT no FROM orders ORDER BY no
		SELECT no FROM orders ORDER BY id DESC
		SELECT no FROM orders ORDER BY no LIMIT 9
		SELECT bay, COUNT(*) FROM orders GROUP BY bay ORDER BY bay
		SELECT COUNT(*) FROM items WHERE qty IN (SELECT no FROM orders)
		SELECT o.no, u.name FROM orders o JOIN users u ON u.id = o.user_id ORDER BY o.no
		SELECT no, RANK() OVER (ORDER BY no DESC) FROM orders ORDER BY no
		(SELECT SUM(n) FROM events) e <- INSERT INTO events SELECT id, no FROM orders`,
	"sql_mode=''": `
		(SELECT user_id, no FROM orders) o <- INSERT INTO orders (user_id, no) VALUES (1, 50), (3, NULL), (5, NULL)
		fails! INSERT INTO orders (user_id, no) VALUES (1, NULL)`,
}

// A connection shows a question mark for what its charset lacks, but the server compares the stored text.
const textBeyondTheCharset = `
	SELECT no FROM orders WHERE label IN (SELECT label FROM orders WHERE no IN (1, 3))
	SELECT no, label FROM orders ORDER BY label, no LIMIT 11
	SELECT label, SUM(no) FROM orders GROUP BY label ORDER BY label
	SELECT COUNT(DISTINCT label), HEX(MAX(label)) FROM orders
	SELECT a.no, b.no FROM orders a JOIN orders b ON a.label = b.label
	(SELECT id, HEX(name) FROM users) u <- UPDATE users u JOIN orders o ON o.no = u.id SET u.name = o.label`

func TestValuesAndNamesKeepTheirMeaningAcrossDatabases(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newDepot(t, k)
		for name, lines := range hiddenMeanings {
			t.Run(name, func(t *testing.T) { s.in(t).pin(lines) })
		}
		for options, lines := range underOptions {
			t.Run(options, func(t *testing.T) { s.withOptions(t, options).pin(lines) })
		}
	}, servers...)
}

func TestTableNamesHaveTheServersCase(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		s.load("events", 6, func(i int) string { return fmt.Sprint(s.id(i%3, i%4), ", ", i) })
		s.pin("WITH EVENTS AS (SELECT 99 AS n) SELECT n FROM events")
		if k == testserver.SQLite || s.number(s.plain, "SELECT @@lower_case_table_names") != 0 {
			s.pin("SELECT Events.n FROM EVENTS \n events <- DELETE FROM Events WHERE n < 3")
			return
		}
		s.pin("fails! DELETE FROM Events \n fails! SELECT EVENTS.n FROM events")
		s.exec(s.direct[0], "CREATE TABLE Events (n INT)")
		s.exec(s.plain, "CREATE TABLE Events (n INT)")
		s.both("INSERT INTO Events VALUES (4), (40)")
		s.pin("SELECT * FROM events JOIN Events USING (n) \n events <- DELETE FROM Events")
	})
}
