package sharding_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/sharding"
)

// clubWithKits is a club with one more sharded table, kits, which has these columns and rows.
func clubWithKits(t *testing.T, k testserver.Kind, kits sharding.Table, columns, rows string) club {
	kits.Name = "kits"
	c := newClub(t, k, func(cfg *sharding.Config) { cfg.Tables = append(cfg.Tables, kits) })
	c.create("CREATE TABLE kits (" + columns + ")")
	c.both(c.names.Replace("INSERT INTO kits " + rows))
	c.views = []string{"SELECT * FROM kits"}
	return c
}

func TestAScratchTableKeepsEveryValue(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		c := clubWithKits(t, k, sharding.Table{},
			`id BIGINT PRIMARY KEY, n INT UNIQUE, photo LONGBLOB, story MEDIUMTEXT CHARACTER SET latin1, size ENUM('s', 'm')`,
			"(id, n, photo, story, size) VALUES ({0}, 1, 'a', 'b', 's'), ({6}, 2, 'c', 'd', 'm')")
		c.both(c.names.Replace("INSERT IGNORE INTO kits (id, n, size) VALUES ({1}, 3, 'huge')"))
		c.views = []string{"SELECT n, MD5(photo), MD5(story), size FROM kits", "SELECT k, v, word FROM drills"}
		c.judge(`
			UPDATE kits SET photo = REPEAT(photo, 70000), story = REPEAT(story, 70000)
			UPDATE kits SET n = n + 1 ORDER BY n DESC
			UPDATE drills d JOIN kits ON n = d.k SET d.word = size, d.v = size WHERE n < 3
			UPDATE IGNORE kits SET size = 'tiny' WHERE n = 1`)
	}, servers...)
}

func TestAScratchTableActsLikeOneWithLocalIndexes(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		c := clubWithKits(t, k, sharding.Table{LocalUnique: true}, "id BIGINT PRIMARY KEY, n INT, v INT",
			"VALUES ({0}, 1, 1), ({6}, 2, 2), ({1}, 3, 3)")
		c.create("CREATE UNIQUE INDEX by_n ON kits (n)")
		c.judge(`
			servers: UPDATE IGNORE kits SET n = n + 1, v = (SELECT MAX(k) FROM bins WHERE k <= n) WHERE v = 1
			sqlite: UPDATE OR IGNORE kits SET n = n + 1, v = (SELECT MAX(k) FROM bins WHERE k <= n) WHERE v = 1
			servers: UPDATE kits USE INDEX (by_n) SET v = (SELECT MAX(k) FROM bins WHERE k < n)`)
	})
}

func TestNoValueIsComputedFromAProvisionalID(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		c := clubWithKits(t, k, sharding.Table{},
			"id BIGINT NOT NULL, n INT UNIQUE, v BIGINT, digit INT AS (id % 10), twice INT AS (digit * 2), PRIMARY KEY (id)",
			"(id, n) VALUES ({0}, 1)")
		c.judge(`
			INSERT INTO kits (id, n) VALUES ({3}, 1), ({4}, 2) ON DUPLICATE KEY UPDATE v = twice
			INSERT INTO kits (id, n) VALUES ({3}, 2), ({4}, 2) ON DUPLICATE KEY UPDATE v = id`)
		c.views = []string{"SELECT n, v = id, v = twice, twice = id % 10 * 2 FROM kits"}
		c.judge("INSERT INTO kits (id, n) SELECT {3} + k, k FROM bins ON DUPLICATE KEY UPDATE v = twice + bins.k - 1")
		for n, value := range []string{"id", "twice", "(SELECT kits.id FROM bins WHERE k = 1)", "n"} {
			upsert := " ON DUPLICATE KEY UPDATE v = COALESCE(@none, " + value + ")"
			c.exec(c.db, "INSERT INTO kits (n) VALUES (?), (?)"+upsert, n+2, n+2)
			if right := c.number(c.db, "SELECT v = "+value+" AND twice = id % 10 * 2 FROM kits WHERE n = ?", n+2); right != 1 {
				t.Errorf("the row does not hold its own %s", value)
			}
			if value != "n" {
				c.refused(c.db, "Cluster.NewID", "INSERT INTO kits (n) SELECT 9 FROM bins"+upsert)
			}
		}
	}, servers...)
}

func TestTheGeneralPathReturnsWhatIsComputedFromANewID(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		c := newClub(t, k, nil)
		got, err := read(c.db.QueryContext(control.WithGeneralPath(t.Context()),
			"INSERT INTO turns (team, turn) VALUES (1, 7), (2, 8), (3, 9) RETURNING turn, id - 1"))
		c.ok(err)
		if want := c.query(c.db, "SELECT turn, id - 1 FROM turns WHERE turn > 6 ORDER BY turn"); len(want) != 3 || !slices.Equal(got.rows, want) {
			t.Errorf("got %v, and stored %v", got.rows, want)
		}
	}, testserver.MariaDB, testserver.SQLite)
}

func TestAJoinedUpdateSeesTheGeneratedColumnsThatItChanges(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		c := clubWithKits(t, k, sharding.Table{}, "id BIGINT PRIMARY KEY, n INT, v INT, twice INT AS (v * 2)",
			"(id, n, v) VALUES ({0}, 1, 1), ({1}, 2, 2)")
		c.views = append(c.views, "SELECT * FROM bins")
		c.judge("UPDATE kits STRAIGHT_JOIN bins b ON b.k = n SET kits.v = 50, b.v = twice")
	}, servers...)
}

// On MySQL, home can have no scratch table once the transaction has begun elsewhere.
func TestACopiedTableAtHomeKeepsItsTriggersAndForeignKeys(t *testing.T) {
	t.Parallel()
	c := newClub(t, testserver.MySQL, nil)
	c.create("CREATE TABLE lids (k INT, FOREIGN KEY (k) REFERENCES bins (k) ON DELETE CASCADE ON UPDATE CASCADE)")
	c.create("CREATE TABLE visits (k INT)")
	c.create("CREATE TRIGGER visit AFTER UPDATE ON bins FOR EACH ROW INSERT INTO visits VALUES (NEW.k)")
	c.both("INSERT INTO lids VALUES (1), (2)")
	c.both("INSERT INTO bins (k) VALUES (12)")
	c.views = append(slices.Clip(c.views), "SELECT * FROM lids", "SELECT * FROM visits")
	c.judge(`
		UPDATE drills d STRAIGHT_JOIN bins ON bins.k = d.k SET d.v = 2, bins.v = d.v
		UPDATE drills d STRAIGHT_JOIN bins b ON b.k = d.k SET d.v = d.k + 20, b.k = d.v
		UPDATE drills d STRAIGHT_JOIN bins b ON b.k = d.k SET d.v = d.k + 10, b.k = d.v
		UPDATE IGNORE drills d STRAIGHT_JOIN bins b ON b.k = d.k SET d.v = d.k + 10, b.k = d.v
		UPDATE drills d LEFT JOIN bins b ON b.k = d.k SET d.v = b.v, b.v = d.v
		DELETE d, b FROM drills d JOIN bins b ON b.k = d.k WHERE d.k < 3`)

	tx := c.begin()
	c.query(tx, c.names.Replace("SELECT 1 FROM drafts WHERE id = {1}"))
	c.exec(tx, "UPDATE drills SET w = CONNECTION_ID() ORDER BY k DESC LIMIT 2")
	if n := c.number(tx, "SELECT SUM(k) FROM drills WHERE w = CONNECTION_ID() AND k > 2"); n != 7 {
		t.Errorf("the claimed rows add up to %d", n)
	}
}

func TestTheGeneralPathSearchesTheChangedTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		c := clubWithKits(t, k, sharding.Table{}, "id BIGINT PRIMARY KEY, n INT UNIQUE, body TEXT, FULLTEXT (body)",
			"VALUES ({0}, 1, 'apple pie'), ({1}, 2, 'cherry pie'), ({2}, 3, 'apple tart'), ({3}, 4, NULL)")
		c.judge(`
			UPDATE kits SET n = n + 10 WHERE MATCH (body) AGAINST ('+apple' IN BOOLEAN MODE)
			UPDATE kits JOIN bins b ON b.k = n SET n = n + 10 WHERE b.v = 3 OR NOT MATCH (kits.body) AGAINST ('apple' IN BOOLEAN MODE)
			DELETE FROM kits WHERE MATCH (body) AGAINST ('pie' IN BOOLEAN MODE)`)
		c.refused(c.db, "give AGAINST an argument", "SELECT n FROM kits WHERE MATCH (body) AGAINST (@word IN BOOLEAN MODE)")
	}, servers...)
}

func TestTheGeneralPathMeetsRowsThroughAnIndexOnAnExpression(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		c := clubWithKits(t, k, sharding.Table{LocalUnique: true}, "id BIGINT PRIMARY KEY, n INT, name VARCHAR(9), codes JSON",
			"VALUES ({0}, 1, 'ann', '[1, 2]'), ({6}, 2, 'bob', '[3]')")
		c.create("CREATE UNIQUE INDEX by_initial ON kits ((SUBSTR(name, 1, 1)))")
		if k == testserver.MySQL {
			c.create("CREATE UNIQUE INDEX by_code ON kits ((CAST(codes AS UNSIGNED ARRAY)))")
		}
		c.judge(`
			mysql: UPDATE IGNORE kits SET name = 'bea' WHERE n = 1
			sqlite: UPDATE OR IGNORE kits SET name = 'bea' WHERE n = 1
			mysql: INSERT IGNORE INTO kits VALUES ({0} + 1, 3, 'al', NULL), ({0} + 2, 4, 'cy', '[9, 3]'), ({0} + 3, 5, 'di', '[8]')
			REPLACE INTO kits VALUES ({0} + 1, 3, 'bea', NULL)`)
	}, testserver.MySQL, testserver.SQLite)
}

func TestTheGeneralPathMeetsRowsThatHaveNoPrimaryKey(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		c := clubWithKits(t, k, sharding.Table{Key: "team", NoID: true}, "team BIGINT NOT NULL, n INT, v INT, UNIQUE (team, n)",
			"VALUES (1, 1, 1), (1, 2, 2), (2, 1, 3), (1, NULL, 4), (1, NULL, 4)")
		c.judge(strings.ReplaceAll(`
			servers: INSERT IGNORE INTO kits @
			sqlite: INSERT OR IGNORE INTO kits @
			REPLACE INTO kits @
			servers: INSERT INTO kits @ ON DUPLICATE KEY UPDATE v = v + 10
			servers: INSERT INTO kits @ ON DUPLICATE KEY UPDATE n = n + 10`,
			"@", "VALUES (1, 5, 5), (1, 2, 6), (1, 1, 7), (1, 5, 8), (1, NULL, 4), (1, NULL, 4)"))
	})
}

func TestSQLiteChangesARowWithANullInItsPrimaryKey(t *testing.T) {
	t.Parallel()
	c := clubWithKits(t, testserver.SQLite, sharding.Table{}, "id BIGINT, part TEXT, v INT, PRIMARY KEY (id, part)",
		"VALUES ({0}, NULL, 1), ({1}, 'a', 2)")
	c.create("CREATE TABLE labels (name TEXT PRIMARY KEY, v INT)")
	c.both("INSERT INTO labels VALUES (NULL, 1), (NULL, 3), ('a', 2)")
	c.views = append(c.views, "SELECT * FROM labels")
	c.judge(`
		UPDATE kits SET v = l.v + 10 FROM labels l WHERE l.v = kits.v
		DELETE FROM kits WHERE EXISTS (SELECT 1 FROM labels l WHERE l.v = kits.v)
		UPDATE labels SET v = kits.v + 10 FROM kits WHERE labels.v = kits.v`)
	c.both(c.names.Replace("INSERT INTO kits VALUES ({0}, NULL, 3)"))
	c.refused(c.db, "primary key", "UPDATE kits SET v = l.v + 10 FROM labels l WHERE l.v = kits.v")
}
