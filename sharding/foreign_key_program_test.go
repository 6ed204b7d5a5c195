package sharding_test

import (
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
)

const leavesOrphans = "could leave orphans"

func onLog(name, body string) string {
	return "CREATE TRIGGER " + name + " AFTER INSERT ON log FOR EACH ROW BEGIN " + body + "; END"
}

func TestNoTriggerOrRoutineMayBreakAForeignKey(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, _, _ := newFamily(t, k)
		s.exec(s.db, "CREATE TABLE log (id BIGINT, note VARCHAR(40))")
		harmful := []string{
			onLog("a", "DELETE FROM users WHERE id = NEW.id"), onLog("a", "UPDATE users SET name = COALESCE(name, ''), id = 1"),
			onLog("a", "REPLACE INTO users VALUES (1, 'a')"), onLog("a", "INSERT INTO notes VALUES (1, 1)"),
			onLog("a", "UPDATE notes SET item_id = 1"),
		}
		harmless := []string{
			onLog("b", "UPDATE users SET name = 'a' WHERE id = NEW.id; INSERT INTO users VALUES (NEW.id, 'a'); DELETE FROM notes"),
			"CREATE TRIGGER c AFTER DELETE ON users FOR EACH ROW BEGIN INSERT INTO log SELECT OLD.id, 'delete from users' FROM notes; END",
		}
		if k == testserver.SQLite {
			harmful = append(harmful, onLog("a", "INSERT INTO users VALUES (1, 'a') ON CONFLICT DO UPDATE SET id = 2"))
		} else {
			s.exec(s.db, "CREATE VIEW people AS SELECT id AS n FROM users")
			harmful = append(harmful, onLog("a", "INSERT INTO users VALUES (1, 'a') ON DUPLICATE KEY UPDATE id = 2"),
				onLog("a", "UPDATE people SET n = 1"), onLog("a", "UPDATE (SELECT 1) x JOIN users u SET u.id = 1"),
				"CREATE EVENT e ON SCHEDULE EVERY 1 DAY DO DELETE FROM users",
				"CREATE PROCEDURE p() BEGIN PREPARE s FROM 'TRUNCATE users'; EXECUTE s; END",
				"CREATE TRIGGER a BEFORE INSERT ON notes FOR EACH ROW SET NEW.n = 1, NEW.item_id = 1",
				"CREATE TRIGGER a BEFORE UPDATE ON users FOR EACH ROW CALL renumber(NEW.id)")
			harmless = append(harmless, "CREATE TRIGGER d BEFORE UPDATE ON users FOR EACH ROW SET NEW.name = IF(NEW.id = 1, 'a', 'b')",
				"CREATE PROCEDURE q() INSERT INTO users VALUES (1, 'a') ON DUPLICATE KEY UPDATE name = 'b'")
		}
		for _, statement := range harmful {
			s.refused(s.db, leavesOrphans, statement)
		}
		for _, statement := range harmless {
			s.exec(s.db, statement)
		}
		// They keep no other key from being added either.
		s.exec(s.db, "ALTER TABLE orders DROP FOREIGN KEY buyer")
		const add = "ALTER TABLE orders ADD FOREIGN KEY (user_id) REFERENCES users (id)"
		s.exec(s.db, harmful[0])
		s.refused(s.db, "the trigger a writes", add)
		s.refused(s.db, "the trigger a writes", "CREATE TABLE events (id BIGINT PRIMARY KEY, u BIGINT, FOREIGN KEY (u) REFERENCES users (id))")
		s.exec(s.db, "DROP TRIGGER a")
		s.exec(s.db, add)
	})
}

func TestATriggerThatBreaksAForeignKeyByACascadeIsAnObstacle(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newKeyedShop(t, k)
		for _, statement := range []string{
			"CREATE TABLE log (id BIGINT)", "CREATE TABLE firms (id BIGINT PRIMARY KEY)",
			"CREATE TABLE users (id BIGINT PRIMARY KEY, firm BIGINT, FOREIGN KEY (firm) REFERENCES firms (id) ON DELETE CASCADE)",
			"CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, FOREIGN KEY (user_id) REFERENCES users (id))",
			onLog("closing", "DELETE FROM firms"),
		} {
			s.exec(s.db, statement)
		}
		obstacles, err := migrations.CheckAdoption(t.Context(), s.cluster, rules[0])
		if err != nil || len(obstacles) != 1 || !strings.Contains(obstacles[0].Error(), "the trigger closing writes") {
			t.Errorf("got %v, %v", obstacles, err)
		}
		if err := migrations.Adopt(t.Context(), s.cluster, rules[0]); err == nil || !strings.Contains(err.Error(), leavesOrphans) {
			t.Errorf("Adopt gave %v", err)
		}
		s.exec(s.db, "DROP TRIGGER closing")
		s.ok(migrations.Adopt(t.Context(), s.cluster, rules[0]))
		s.refused(s.db, leavesOrphans, onLog("closing", "DELETE FROM firms"))
	})
}

func TestNoDDLPutsAForeignKeyInARoutinesWay(t *testing.T) {
	t.Parallel()
	s, _, _ := newFamily(t, testserver.MariaDB)
	s.exec(s.db, "CREATE PROCEDURE p() BEGIN DELETE FROM people; DELETE FROM firms; END")
	s.exec(s.db, "CREATE TABLE firms (name VARCHAR(20) PRIMARY KEY)")
	s.exec(s.db, "INSERT INTO firms VALUES ('ann')")
	s.exec(s.db, "CREATE VIEW buyers AS SELECT * FROM users")
	const add = "ALTER TABLE users ADD FOREIGN KEY (name) REFERENCES firms (name)"
	for _, statement := range []string{
		"RENAME TABLE users TO people", "CREATE VIEW people AS SELECT * FROM users", "CREATE VIEW people AS SELECT * FROM buyers",
		add + " ON DELETE CASCADE",
	} {
		s.refused(s.db, "the procedure p writes", statement)
	}
	s.exec(s.db, add)
}

func TestATriggerMaySetTheValuesOfANewParent(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newKeyedShop(t, k, rules...)
		s.create("CREATE TABLE kinds (k INT PRIMARY KEY)")
		s.create("CREATE TABLE events (id BIGINT PRIMARY KEY, k INT, FOREIGN KEY (k) REFERENCES kinds (k) ON DELETE CASCADE)")
		const replace = "REPLACE INTO kinds VALUES (1)"
		s.exec(s.db, replace)
		s.exec(s.db, "CREATE TRIGGER next BEFORE INSERT ON kinds FOR EACH ROW SET NEW.k = NEW.k + 1")
		s.refused(s.db, "a trigger may change", replace)
		tx := s.begin()
		s.exec(tx, "INSERT INTO kinds VALUES (5)")
		s.exec(tx, "INSERT INTO events (k) VALUES (6)")
		if _, err := tx.Exec("INSERT INTO events (k) VALUES (5)"); err == nil || !strings.Contains(err.Error(), "1452") {
			t.Errorf("a child of the value that was not stored: got %v", err)
		}
		s.ok(tx.Commit())
		s.exec(s.db, "DROP TRIGGER next")
		s.exec(s.db, replace)
	}, servers...)
}
