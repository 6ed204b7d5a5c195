package sharding_test

import (
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// In a table with no ID the key is the row's address, and it may be NULL.
func TestWritesFindARowWhoseKeyIsNull(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		c := newClub(t, k, func(c *sharding.Config) {
			c.Tables = append(c.Tables, sharding.Table{Name: "purses", Key: "holder", NoID: true})
		})
		s := c.shop
		s.create("CREATE TABLE purses (holder VARCHAR(20), code INT NOT NULL PRIMARY KEY, pin INT, balance INT, UNIQUE (pin))")
		s.create("CREATE TABLE fees (code INT PRIMARY KEY, fee INT)")
		s.both("INSERT INTO purses VALUES (NULL, -1, 1, 10), (NULL, 2, 2, 20), ('ann', 3, 3, 30), ('bob', 4, NULL, 40), (NULL, 5, NULL, 50)")
		s.both("INSERT INTO fees VALUES (-1, 1), (3, 2), (5, 3)")
		c.views = []string{"SELECT * FROM purses", "SELECT code FROM purses WHERE pin = 1", "SELECT code FROM purses WHERE pin = 11"}
		c.judge(`
			DELETE FROM purses WHERE code = -1
			DELETE FROM purses WHERE holder IS NULL; INSERT INTO purses VALUES ('cy', 2, 1, 0)
			DELETE FROM purses WHERE balance < 35
			UPDATE purses SET pin = 11 WHERE pin = 1; INSERT INTO purses VALUES ('cy', 6, 1, 0)
			UPDATE purses SET code = 7 WHERE code = 2; INSERT INTO purses VALUES ('cy', 2, 8, 0)
			UPDATE purses SET pin = pin + 10, balance = 0
			UPDATE purses SET balance = (SELECT fee FROM fees WHERE fees.code = purses.code)
			REPLACE INTO purses VALUES ('ann', 2, 1, 0)
			servers: UPDATE purses SET balance = 0 ORDER BY balance DESC LIMIT 2
			servers: DELETE FROM purses ORDER BY code LIMIT 3
			servers: UPDATE purses p JOIN fees f ON f.code = p.code SET balance = balance - f.fee
			servers: DELETE p FROM purses p JOIN fees f ON f.code = p.code
			servers: INSERT INTO purses VALUES ('ann', 9, 1, 0) ON DUPLICATE KEY UPDATE balance = balance + 1
			servers: INSERT INTO purses VALUES ('ann', 9, 1, 0) ON DUPLICATE KEY UPDATE pin = 11
			servers: INSERT IGNORE INTO purses VALUES ('ann', 2, 9, 0), (NULL, 3, 8, 0), (NULL, 8, 7, 0)`)
		c.sound()
	})
}
