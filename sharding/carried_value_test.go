package sharding_test

import (
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestACarriedFloatKeepsItsLastBit(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		c := clubWithKits(t, k, sharding.Table{}, "id BIGINT AUTO_INCREMENT PRIMARY KEY, n INT, f FLOAT, d DOUBLE",
			"VALUES ({0}, 1, 3.4028234e38, 1.2345678901234567e-30), ({1}, 2, -3.4028234e38, 3.4028234663852886e38)")
		c.views = []string{"SELECT n, CONCAT(f + 0e0), CONCAT(d) FROM kits"}
		c.judge(`
			SELECT MIN(f), MAX(f), CONCAT(MIN(d)) FROM kits
			SELECT COUNT(*) FROM kits WHERE d IN (SELECT d FROM kits)
			INSERT INTO kits (n, f, d) SELECT n + 2, f, d FROM kits`)
	}, servers...)
}

func TestTheInvalidValueOfAnEnumIsCarried(t *testing.T) {
	t.Parallel()
	c := clubWithKits(t, testserver.MySQL, sharding.Table{}, "id BIGINT AUTO_INCREMENT PRIMARY KEY, n INT, size ENUM('s', '0')",
		"VALUES ({0}, 1, 's'), ({1}, 2, '0')")
	c.both(c.names.Replace("INSERT IGNORE INTO kits VALUES ({3}, 3, 'huge'), ({2}, 4, 'huge')"))
	c.views = []string{"SELECT n, size + 0 FROM kits"}
	c.judge(`
		SELECT size, COUNT(*) FROM kits GROUP BY size ORDER BY size
		SELECT a.n, b.size + 0 FROM kits a JOIN kits b ON b.id = a.id ORDER BY 1
		INSERT INTO kits (n, size) SELECT n + 4, size FROM kits`)
}

func TestAScratchTableKeepsTheBytesAndDoublesWithinJSON(t *testing.T) {
	t.Parallel()
	c := clubWithKits(t, testserver.MySQL, sharding.Table{},
		"id BIGINT PRIMARY KEY, n INT UNIQUE, doc JSON, photo BLOB, code BINARY(2), mask BIT(9)",
		"VALUES ({0}, 1, JSON_OBJECT('raw', x'00ff', 'tiny', 1.2345678901234567e-30), 'a', 'b', 3), ({1}, 2, NULL, REPEAT('c', 99), '', 256)")
	c.both("UPDATE kits SET doc = JSON_ARRAY(doc, photo, code, mask)")
	c.judge("UPDATE kits SET n = n + 1 ORDER BY n DESC")
}
