package sharding_test

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// play runs a script on two new connections, and returns what its queries give. A line for the second starts with "B:".
func (s *shop) play(db *sql.DB, script []string) (answers []string) {
	s.Helper()
	db.SetMaxIdleConns(0)
	var conns [2]*sql.Conn
	for i := range conns {
		conn, err := db.Conn(s.Context())
		s.ok(err)
		defer conn.Close()
		conns[i] = conn
	}
	for _, line := range script {
		text, second := strings.CutPrefix(line, "B:")
		conn := conns[map[bool]int{true: 1}[second]]
		if strings.HasPrefix(text, "S") && !strings.HasPrefix(text, "SET") {
			answers = append(answers, fmt.Sprint(s.query(conn, text)))
		} else {
			s.exec(conn, text)
		}
	}
	return answers
}

func TestARoutedStatementLeavesItsStateToItsOwnSession(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "orders")
		s.create("CREATE TABLE auto (id BIGINT AUTO_INCREMENT PRIMARY KEY, n BIGINT)")
		var ids [2]int64
		for i := range ids {
			ids[i] = s.id(i, 0)
			s.both("INSERT INTO orders VALUES (?, ?, 'a', 10)", ids[i], s.userIn(i))
		}
		for _, db := range append(s.direct, s.plain) {
			s.exec(db, "CREATE FUNCTION claim(n VARCHAR(20)) RETURNS INT NO SQL RETURN GET_LOCK(CONCAT(n, DATABASE()), 0)")
		}
		s.exec(s.plain, "ALTER TABLE orders MODIFY id BIGINT AUTO_INCREMENT")
		atHome, away := fmt.Sprint(" FROM orders WHERE id = ", ids[0]), fmt.Sprint(" FROM orders WHERE id = ", ids[1])
		const last = "SELECT LAST_INSERT_ID()"
		insert, read := "INSERT INTO auto (n) SELECT total"+away, "SELECT total"+away
		for _, script := range [][]string{
			{insert, read, "B:" + insert, "B:" + read, last, "B:" + last},
			{"INSERT INTO orders (user_id, total) VALUES (1, 0)", insert, last},
			{"INSERT INTO auto (n) SELECT SUM(total) FROM orders", "B:" + insert, last},
			{"SELECT claim('a')" + atHome, read, "B:SELECT claim('a')" + atHome},
			{"SELECT claim('b')" + away, "SELECT total" + atHome, "B:SELECT claim('b')" + away},
			{"B:SELECT CAST('secret' AS SIGNED)" + atHome, "B:" + read, "SELECT 1", "SHOW WARNINGS"},
			{"SET timestamp = 1000000", "SET last_insert_id = 5", "INSERT INTO auto (n) VALUES (1)", "SELECT MAX(NOW()) FROM orders", last},
		} {
			if got, want := s.play(s.db, script), s.play(s.plain, script); !slices.Equal(got, want) {
				t.Errorf("%q gives %s, want %s", script, got, want)
			}
		}
	}, servers...)
}
