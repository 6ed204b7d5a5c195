package sharding_test

import (
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// Anybody may alter a table at home, so these changes go straight to its database.
func TestAJoinFollowsAnALTEROfATableAtHome(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newCachedShop(t, k)
		order := s.number(s.plain, "SELECT MIN(id) FROM orders WHERE user_id = ?", s.userIn(1))
		const from = " FROM orders o LEFT JOIN users u ON u.id = o.user_id "
		for _, change := range []string{
			"ALTER TABLE users ADD level INT DEFAULT 3",
			"ALTER TABLE users MODIFY name VARCHAR(40); UPDATE users SET name = CONCAT(name, REPEAT('é', 30))",
			"ALTER TABLE users MODIFY name VARCHAR(40) COLLATE utf8mb4_bin",
			"ALTER TABLE users MODIFY level DECIMAL(6, 2) AFTER id; UPDATE users SET level = 1.25",
			"ALTER TABLE users MODIFY level DECIMAL(6, 3); UPDATE users SET level = 1.125",
			"ALTER TABLE users RENAME COLUMN level TO grade",
			"ALTER TABLE users ADD size ENUM('s', 'l') NOT NULL; UPDATE users SET size = 'l' ORDER BY id LIMIT 1",
			"ALTER TABLE users MODIFY size ENUM('l', 's') NOT NULL",
			"ALTER TABLE users DROP size",
			"",
		} {
			for range 2 {
				s.same("SELECT u.*, o.total"+from+"WHERE o.id = ?", order)
				s.same("SELECT u.*, o.id" + from + "ORDER BY o.id LIMIT 5")
				s.same("SELECT COUNT(*), MIN(u.name)" + from + "WHERE CONCAT(u.name, o.total) LIKE 'USER%' OR o.total = 0")
				s.same("SELECT COALESCE(u.name, 'paid') = 'PAID'"+from+"AND u.id < 0 WHERE o.id = ?", order)
			}
			if t.Failed() {
				t.Fatal("before ", change)
			}
			for statement := range strings.SplitSeq(change, "; ") {
				if statement != "" {
					s.exec(s.direct[0], statement)
					s.exec(s.plain, statement)
				}
			}
		}
	}, servers...)
}

func TestTheTypeOfAGroupFollowsItsArgument(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newCachedShop(t, k)
		for _, digits := range []int{1, 3, 0, 1} {
			s.same("SELECT SUM(ROUND(total / 7, ?)) + 0e0 FROM orders WHERE total > ?", digits, digits)
		}
	}, servers...)
}

func TestAKeptStatementForgetsTheTypeOfAColumnAtHome(t *testing.T) {
	t.Parallel()
	s := newCachedShop(t, testserver.MySQL)
	s.db.SetMaxOpenConns(1)
	s.create("ALTER TABLE users ADD seen DATETIME")
	use := func() {
		for database := range 2 {
			order := s.number(s.plain, "SELECT MIN(id) FROM orders WHERE user_id = ?", s.userIn(database))
			for range 3 {
				s.same("SELECT o.total FROM orders o JOIN users u ON u.id = o.user_id WHERE o.id = ? AND u.seen = ?", order, 101)
			}
		}
	}
	use()
	for _, change := range []string{"ALTER TABLE users MODIFY seen BIGINT", "UPDATE users SET seen = 101"} {
		s.exec(s.direct[0], change)
		s.exec(s.plain, change)
	}
	use()
}

func TestAKeptStatementTakesItsArgumentsAsTheNewColumnsDo(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MySQL, nil)
	s.db.SetMaxOpenConns(1)
	s.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, at DATETIME, word VARCHAR(9) CHARACTER SET utf8mb3)")
	const insert = "INSERT INTO events (id, at, word) VALUES (?, ?, ?)"
	s.both(insert, s.id(1, 3), 20250101, "a")
	other := open(t, s.cfg).DB()
	for _, db := range []runner{other, s.plain} {
		s.exec(db, "ALTER TABLE events MODIFY at BIGINT, MODIFY word VARCHAR(9) CHARACTER SET utf8mb4")
	}
	s.both(insert, s.id(1, 3), 101, "😀")
	s.same("SELECT * FROM events ORDER BY id")
}
