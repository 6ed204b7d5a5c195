package sharding_test

import (
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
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
		for _, value := range []string{"id", "twice", "(SELECT kits.id FROM bins WHERE k = 1)"} {
			c.refused(c.db, "Cluster.NewID", "INSERT INTO kits (n) VALUES (2), (2) ON DUPLICATE KEY UPDATE v = COALESCE(@none, "+value+")")
		}
		c.exec(c.db, "INSERT INTO kits (n) VALUES (2), (2) ON DUPLICATE KEY UPDATE v = COALESCE(@none, n)")
		if n := c.number(c.db, "SELECT COUNT(*) FROM kits WHERE v = 2 AND twice = id % 10 * 2"); n != 1 {
			t.Errorf("an upsert that reads no ID left %d such rows", n)
		}
	}, servers...)
}
