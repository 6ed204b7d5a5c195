package sharding_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func (s *shop) attaches(query string, args ...any) bool {
	s.Helper()
	plan, err := s.cluster.Explain(s.Context(), query, args...)
	s.ok(err)
	return strings.HasPrefix(plan.String(), "Attach")
}

// newShopWithUsers has orders of which some have no user or an unknown one, and users of whom some have no region.
func newShopWithUsers(t *testing.T, k testserver.Kind, orders int, options string) *shop {
	s := newShop(t, k, func(cfg *sharding.Config) {
		for i := range cfg.Databases {
			cfg.Databases[i].DSN += options
		}
	})
	s.plain = s.steadyOracle(options)
	s.create("CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, seller BIGINT UNSIGNED, note VARCHAR(9), total DECIMAL(8, 2))")
	s.create("CREATE TABLE users (id BIGINT UNSIGNED PRIMARY KEY, region INT, nick VARCHAR(9), tier ENUM('b', 'a'), " +
		"rate DOUBLE(6, 2), mask BIT(9), seen DATETIME(3), doc JSON)")
	s.create("CREATE TABLE regions (id INT PRIMARY KEY, name VARBINARY(9))")
	s.both("INSERT INTO regions VALUES (1, 'north'), (2, x'00ff')")
	s.both(`INSERT INTO users VALUES (1, 1, 'ann', 'a', 1.5, 300, '2025-01-02 03:04:05.678', '{"a": 1}'),
		(2, 2, 'Bo', 'b', NULL, 0, NULL, NULL), (3, NULL, NULL, NULL, 0.1, NULL, NULL, '[]'), (4, 9, 'cy', 'a', 2, 1, NULL, NULL),
		(18446744073709551615, 1, 'max', 'a', 0, 0, NULL, NULL)`)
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
		s := newShopWithUsers(t, k, 1100, "")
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
		s := newShopWithUsers(t, k, 12, "")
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

// pageWithUsers generates a join of which most are attached, and the rest only just miss that.
func pageWithUsers(r *rand.Rand) statement {
	one := func(choices string) string {
		list := strings.Split(choices, "|")
		return list[r.IntN(len(list))]
	}
	text := "SELECT " +
		one("o.id, u.nick|*|u.*, o.note|o.total AS nick, u.id, u.rate, u.mask|o.id, tier, seen, doc|u.region, u.region, o.seller") +
		" FROM orders o " + one("JOIN|LEFT JOIN|LEFT JOIN") + " users u ON " +
		one("u.id = o.seller|(o.user_id = u.id)|u.id = o.seller|u.id <=> o.seller") +
		one("||| AND u.nick = 'ANN '| AND u.nick IS NULL| AND u.region <=> NULL| AND 0| AND NULL| AND u.tier > 1| AND o.total > 9| OR u.id = 4") +
		one("||| LEFT JOIN regions r ON r.id = u.region| JOIN regions r ON r.id = u.region|"+
			" JOIN regions r ON r.id = o.user_id AND r.name <> 'north'| LEFT JOIN regions r ON r.id = u.id AND r.name = 'NORTH'|"+
			" JOIN regions r ON r.id = o.user_id AND u.id > 1") +
		one("| WHERE o.total < 20| WHERE o.user_id = 2| WHERE o.user_id IN (1, 4) AND note > 'N2'| WHERE o.seller IS NULL| WHERE 1 = 0|"+
			" WHERE o.user_id = 3 AND u.nick <> 'bo'| WHERE o.user_id = 3 AND u.nick IS NULL| WHERE o.total < 9 OR u.id = 2") +
		" ORDER BY " + one("o.id|o.id DESC|o.seller, o.id|o.note DESC, o.total|-o.total|o.seller IS NULL, o.id DESC, u.nick") + ", u.id" +
		one("| LIMIT 1| LIMIT 7| LIMIT 3, 4| LIMIT 70| LIMIT 5 OFFSET 58| LIMIT 0| LIMIT 2, 18446744073709551615")
	return statement{text: text, ordered: true, prepared: r.IntN(2) == 0}
}

func TestGeneratedAttachedJoinsAnswerAsOneTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		for _, options := range []string{"", "&interpolateParams=true&parseTime=false&columnsWithAlias=true&sql_select_limit=11"} {
			s, attached := newShopWithUsers(t, k, 60, options), 0
			s.judgeEach(t, *from, *statements/4, 0, func(number int) statement {
				st := pageWithUsers(rand.New(rand.NewPCG(uint64(*seed), uint64(number))))
				if s.attaches(st.text) {
					attached++
				}
				return st
			})
			if attached < *statements/40 {
				t.Errorf("only %d joins were attached", attached)
			}
		}
	}, servers...)
}
