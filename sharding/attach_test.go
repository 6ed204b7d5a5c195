package sharding_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func (s *shop) attaches(query string, args ...any) bool {
	s.Helper()
	plan, err := s.cluster.Explain(s.Context(), query, args...)
	s.ok(err)
	return strings.HasPrefix(plan.String(), "Attach")
}

// newShopWithUsers has orders of which some have no user or an unknown one, and users of whom some have no region.
func newShopWithUsers(t *testing.T, k testserver.Kind, orders int) *shop {
	s := newShop(t, k, nil)
	s.create("CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, seller BIGINT UNSIGNED, note VARCHAR(9), total DECIMAL(8, 2))")
	s.create("CREATE TABLE users (id BIGINT UNSIGNED PRIMARY KEY, region INT, nick VARCHAR(9), tier ENUM('b', 'a'), " +
		"rate DOUBLE(6, 2), mask BIT(9), seen DATETIME(3), doc JSON)")
	s.create("CREATE TABLE regions (id INT PRIMARY KEY, name VARBINARY(9))")
	s.both("INSERT INTO regions VALUES (1, 'north'), (2, x'00ff')")
	s.both(`INSERT INTO users VALUES (1, 1, 'ann', 'a', 1.5, 300, '2025-01-02 03:04:05.678', '{"a": 1}'), (2, 2, 'Bo', 'b', NULL, 0, NULL, NULL),
		(3, NULL, NULL, NULL, 0.1, NULL, NULL, '[]'), (4, 9, 'cy', 'a', 2, 1, NULL, NULL), (18446744073709551615, 1, 'max', 'a', 0, 0, NULL, NULL)`)
	var rows []string
	for i := range orders {
		user := int64(1 + i%5)
		seller := []string{"1", "2", "NULL", "3", "4", "7"}[i%6]
		rows = append(rows, fmt.Sprintf("(%d, %d, %s, 'n%d', %d.5)", s.id(s.databaseOf(user), i%4), user, seller, i%7, i))
	}
	s.both("INSERT INTO orders VALUES " + strings.Join(rows, ", "))
	return s
}

func TestRowsAttachedByPrimaryKeyAreThoseOfTheJoin(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShopWithUsers(t, k, 1100)
		const left, inner = " FROM orders o LEFT JOIN users u ON u.id = o.seller", " FROM orders o JOIN users u ON o.seller = u.id"
		values := strings.NewReplacer("$left", left, "$inner", inner, "$user", fmt.Sprint(s.userIn(1)))
		judge := func(attached bool) func(string, ...any) {
			return func(query string, _ ...any) {
				if s.attaches(query) != attached {
					t.Errorf("%s: attached is %v", query, !attached)
				}
				s.same(query)
				s.same(query) // with what the first run has cached
				s.same(strings.Replace(query, " ON ", " ON ? AND ", 1), 1)
			}
		}
		s.eachRead(values.Replace(`
			SELECT * $left ORDER BY o.id DESC LIMIT 20
			SELECT o.*, u.nick AS id, u.tier, u.rate, u.mask, u.seen, u.doc $left ORDER BY o.note DESC, o.id, u.nick LIMIT 9 OFFSET 500
			SELECT nick, total $left AND u.tier = 'a' AND nick LIKE 'a%' WHERE total < 30
			SELECT u.id, r.name $left LEFT JOIN regions r ON r.id = u.region ORDER BY o.total LIMIT 12
			SELECT o.id, r.name $left JOIN regions r ON r.id = u.region WHERE o.total BETWEEN 5 AND 60
			SELECT o.id, u.nick, b.nick $left LEFT JOIN users b ON b.id = o.user_id WHERE o.user_id = $user AND note = 'n1'
			SELECT o.id, u.nick $inner WHERE o.user_id = $user AND u.tier = 'a' ORDER BY o.id
			SELECT o.id, u.nick $inner ORDER BY o.id LIMIT 10 OFFSET 3
			SELECT o.id, u.nick $left WHERE o.total >= 0
			SELECT o.id, u.nick $left WHERE o.total < 0
			SELECT o.id, u.nick $left WHERE o.seller IS NULL ORDER BY o.id LIMIT 3
			SELECT o.id, u.nick $left WHERE o.total < 4 ORDER BY o.id LIMIT 5 OFFSET 9`), judge(true))
		s.eachRead(values.Replace(`
			SELECT o.id $left WHERE u.id IS NULL ORDER BY o.id LIMIT 5
			SELECT o.id $left WHERE u.tier = 'a' ORDER BY o.id LIMIT 5
			SELECT o.id, u.nick $left AND o.total > 9 ORDER BY o.id LIMIT 50
			SELECT o.id, COALESCE(u.nick, '') $left ORDER BY o.id LIMIT 5
			SELECT o.id, u.nick $left ORDER BY u.nick, o.id LIMIT 5
			SELECT o.id, u.id FROM orders o LEFT JOIN users u ON u.region = o.seller ORDER BY o.id, u.id LIMIT 5
			SELECT o.id, u.id FROM orders o LEFT JOIN users u ON u.id = o.total ORDER BY o.id LIMIT 5
			SELECT o.id, u.nick $left`), judge(false))
		s.both("UPDATE orders SET seller = 18446744073709551615 WHERE total = 3.5")
		s.same("SELECT o.id, u.nick" + left + " WHERE o.total < 9")
	}, servers...)
}

func TestAnAttachedTableCanChangeAtAnyTime(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShopWithUsers(t, k, 12)
		const join = " FROM orders o LEFT JOIN users u ON u.id = o.seller "
		for _, change := range []string{
			"ALTER TABLE users MODIFY nick VARBINARY(40), MODIFY rate FLOAT",
			"UPDATE users SET nick = REPEAT('long', 9), rate = 1.2345678",
			"ALTER TABLE users ADD extra INT DEFAULT 4 FIRST",
			"DELETE FROM users WHERE id > 9",
			"ALTER TABLE users MODIFY id VARCHAR(30)",
			"UPDATE users SET id = '01' WHERE id = '1'",
			"ALTER TABLE users MODIFY id BIGINT UNSIGNED",
			"ALTER TABLE users DROP PRIMARY KEY",
			"INSERT INTO users (id, nick) VALUES (2, 'twin')",
			"ALTER TABLE users ADD note INT",
		} {
			for range 2 {
				s.same("SELECT o.id, u.nick" + join + "WHERE o.total < 9")
				s.same("SELECT o.id, u.rate"+join+"WHERE o.total < ?", 9)
				s.same("SELECT u.*" + join + "WHERE o.total < 9")
				s.same("SELECT o.id" + join + "WHERE note = 'n1'")
			}
			s.exec(s.direct[0], change)
			s.exec(s.plain, change)
		}
		if _, err := read(s.db.Query("SELECT o.id" + join + "WHERE note = 'n1'")); err == nil || !strings.Contains(err.Error(), "ambiguous") {
			t.Errorf("a name that two tables have gave %v", err)
		}
	}, servers...)
}
