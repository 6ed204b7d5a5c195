package sharding_test

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestAStatementForOneTableKeepsItsSyntax(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "orders", "users")
		id := s.id(1, 1)
		s.both("INSERT INTO orders VALUES (?, NULL, 'paid', 7), (?, NULL, 'new', 8)", id, s.id(1, 1))
		s.both("INSERT INTO users VALUES (1, 'orders')")

		// Each line has # where the table stands, and % where it gains its logical name.
		s.eachRead(`
			/* orders? */ SELECT orders.*, 'orders' FROM #% WHERE orders.id = ? -- FROM orders
			select O.total + 0, O.status AS orders from # O where (? = O.id) limit 1 offset 0;
			SELECT COUNT(*), GROUP_CONCAT(status), SUM(total) OVER () FROM #% WHERE id IN (?) AND total BETWEEN 1 AND 9 GROUP BY total
			SELECT CASE WHEN total > 1 THEN 'it''s' END, CAST(total AS CHAR), x'41' FROM #% WHERE NOT id <> ?
			mysql,mariadb: SELECT /*+ MAX_EXECUTION_TIME(9000) */ SQL_NO_CACHE total FROM #% FORCE INDEX (PRIMARY) WHERE id = ? FOR UPDATE NOWAIT
			mysql,mariadb: SELECT /*!50000 total, */ /*!999999 orders, */ TRIM(LEADING 'p' FROM status), _utf8mb4'\'' \
				FROM # AS o WHERE id = ? LOCK IN SHARE MODE
			mysql,mariadb: SELECT DATE '2025-01-01' + INTERVAL total DAY, total DIV 2, CONVERT(status USING latin1), status SOUNDS LIKE 'pade' \
				FROM #% WHERE id = ?
			mysql: SELECT total MEMBER OF ('[7]'), JSON_VALUE('1', '$' RETURNING SIGNED) FROM #% WHERE id = ? FOR SHARE OF orders SKIP LOCKED
			sqlite: SELECT [total], "status" || 'x', total ISNULL, status GLOB 'p*' FROM #% NOT INDEXED WHERE id == ?`,
			func(shape string, _ ...any) {
				query := strings.NewReplacer("#", "orders", "%", "").Replace(shape)
				physical := strings.NewReplacer("#", "`orders_202502`", "%", " AS `orders`").Replace(shape)
				literal := func(text string) string {
					at := strings.LastIndex(text, "?")
					return fmt.Sprint(text[:at], id, text[at+1:])
				}
				for _, st := range []statement{{text: literal(query)}, {text: query, args: []any{id}}, {text: query, args: []any{id}, prepared: true}} {
					s.trace.take("")
					got, err := st.read(t.Context(), s.db)
					s.ok(err)
					want, err := st.read(t.Context(), s.plain)
					s.ok(err)
					if diff := differ(got, want, true); diff != "" || len(want.rows) != 1 {
						t.Errorf("%s: %s", st.text, diff)
					}
					sent := "db1: " + physical
					if st.args == nil {
						sent = literal(sent)
					}
					if all := s.trace.take(""); !slices.Equal(all, []string{sent}) {
						t.Errorf("sent %q, want %q", all, sent)
					}
				}
			})

		type named int64
		text := fmt.Sprint(id)
		for _, arg := range []any{id, int(id), uint64(id), uint(id), idgen.ID(id), named(id), &id, text, sql.NullInt64{Int64: id, Valid: true}} {
			s.trace.take("")
			if got := s.number(s.db, "SELECT total FROM orders WHERE id = ?", arg); got != 7 || len(s.trace.take("")) != 1 {
				t.Errorf("an ID of type %T found %d, or took several statements", arg, got)
			}
		}
		s.same("SELECT total FROM orders WHERE id = '" + text + "'")
		for _, absent := range []any{0, -1, nil, uint64(1) << 62, s.id(9, 1), s.id(1, 40), "none"} {
			s.same("SELECT * FROM orders WHERE id = ?", absent)
		}
		for _, condition := range []string{"id = ?", "id IN (1, ?)", "? <= id", "id BETWEEN 1 AND ?", "id <> ?", "(id, total) IN ((?, 7))"} {
			s.refused(s.db, "float64", "SELECT * FROM orders WHERE "+condition, float64(id))
		}

		s.eachRead(`
			SELECT  name /* orders */ FROM users	WHERE name = 'orders' ;
			SELECT name AS orders FROM users orders WHERE orders.name IN ('a', 'orders')
			mysql,mariadb: SELECT {d '2025-01-01'} FROM users # FROM orders
			mysql,mariadb: SHOW VARIABLES LIKE 'orders'
			sqlite: SELECT name FROM pragma_table_info('orders')`,
			func(query string, _ ...any) {
				s.trace.take("")
				s.query(s.db, query)
				if sent := s.trace.take(""); !slices.Equal(sent, []string{"db0: " + query}) {
					t.Errorf("%s was sent as %q", query, sent)
				}
			})
	})
}

func TestLockingReadsLock(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "orders", "items")
		var orders []int64
		for i := range 12 {
			orders = append(orders, s.id(i%3, i/3))
			s.both("INSERT INTO orders VALUES (?, NULL, 'new', ?)", orders[i], i)
			s.both("INSERT INTO items VALUES (?, ?, 1)", s.id(i%3, 3), orders[i])
		}
		// locked asks over a direct connection.
		locked := func(i int) bool {
			_, err := s.direct[i%3].Exec(fmt.Sprintf("SELECT 1 FROM orders_20250%d WHERE id = %d FOR UPDATE NOWAIT", i/3+1, orders[i]))
			var server *mysql.MySQLError
			if err != nil && (!errors.As(err, &server) || server.Number != 3572 && server.Number != 1205) {
				t.Fatal(err)
			}
			return err != nil
		}
		all := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}
		for query, want := range map[string][]int{
			"SELECT * FROM orders":                                   nil,
			"SELECT * FROM orders WHERE id = $4 FOR UPDATE":          {4},
			"SELECT * FROM orders WHERE id IN ($4, $8) FOR UPDATE":   {4, 8},
			"SELECT * FROM orders FOR UPDATE":                        all,
			"SELECT * FROM orders ORDER BY id FOR UPDATE":            all,
			"SELECT * FROM orders ORDER BY total LOCK IN SHARE MODE": all,
			"SELECT * FROM orders ORDER BY id LIMIT 1 FOR UPDATE":    {0, 1, 2}, // each database's first, for the gap before it
			"SELECT SUM(total) FROM orders FOR UPDATE":               all,

			"SELECT * FROM orders o JOIN items i ON i.order_id = o.id FOR UPDATE":                            all,
			"SELECT * FROM items WHERE order_id IN (SELECT id FROM orders FOR UPDATE)":                       all,
			"SELECT id FROM orders WHERE id = $8 UNION SELECT id FROM orders WHERE id = $4 FOR UPDATE":       {4},
			"(SELECT id FROM orders WHERE id = $8 FOR UPDATE) UNION (SELECT id FROM items WHERE qty = 1000)": {8},
		} {
			query = strings.NewReplacer("$4", fmt.Sprint(orders[4]), "$8", fmt.Sprint(orders[8])).Replace(query)
			tx := s.begin()
			// A lock does not wait for its rows to be read.
			rows, err := tx.Query(query)
			s.ok(err)
			s.ok(errors.Join(rows.Close(), rows.Err()))
			if got := slices.DeleteFunc(slices.Clone(all), func(i int) bool { return !locked(i) }); !slices.Equal(got, want) {
				t.Errorf("%s locked rows %v, want %v", query, got, want)
			}
			s.ok(tx.Rollback())
		}
	}, servers...)
}
