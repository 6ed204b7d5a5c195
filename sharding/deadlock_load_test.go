package sharding_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

var lockedRows = flag.Int("guest.rows", 2000, "rows that one transaction updates in each of two databases")

// The servers count the detector's statements. One on data_locks would list every locked row, while nothing else could commit.
func TestTheDetectorScansOnlyForWaitersAndNeverTheLockedRows(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		c := newArena(t, k, 2, startShowingLocks(t, k))
		own := c.direct[0]
		const digits = "(SELECT 0 n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION " +
			"SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
		first := c.id(0, 1)
		for _, db := range c.direct[:2] {
			c.exec(db, fmt.Sprintf("INSERT INTO events_202502 SELECT %[2]d + a.n + 10*b.n + 100*c.n + 1000*d.n + 10000*e.n + 100000*f.n, 0 "+
				"FROM %[1]s a, %[1]s b, %[1]s c, %[1]s d, %[1]s e, %[1]s f LIMIT %[3]d", digits, first, *lockedRows))
		}
		free, held := c.rows(2)[0], c.id(1, 2)
		c.exec(c.db, insertRow, held)
		c.exec(own, "SET GLOBAL log_output = 'TABLE', general_log = ON")
		sent := func(table string) int64 {
			return c.number(own, "SELECT COUNT(*) FROM mysql.general_log WHERE argument REGEXP ? AND argument NOT LIKE '%general_log%'",
				`_schema\.(`+table+")")
		}
		bulk, start := c.beginOn(c.db), time.Now()
		for range 2 {
			c.exec(bulk, "UPDATE events SET n = n + 1 WHERE id >= ?", first)
		}
		eventually(t, "the detector has looked", func() bool {
			c.exec(bulk, "DO SLEEP(0.3)")
			return sent("INNODB_TRX") >= 2
		})
		if n := sent("data_lock|INNODB_LOCK"); n != 0 {
			t.Errorf("%d scans of locks while nothing waits", n)
		}
		t.Log("updated in", time.Since(start))

		// A cycle through the large transaction is still ended.
		younger := c.beginOn(c.processes[1])
		c.exec(younger, addOne, free)
		start = time.Now()
		survivor := finish(bulk, addOne, free)
		if err := <-finish(younger, addOne, held); serverCode(err) != 1213 {
			t.Errorf("the victim got %v", err)
		}
		t.Log("cycle ended in", time.Since(start))
		c.ok(<-survivor)
		if waits, locks := sent("data_lock_waits|INNODB_LOCK_WAITS"), sent("data_locks"); waits == 0 || locks != 0 {
			t.Errorf("%d readings of waits, and %d of every lock", waits, locks)
		}
	}, servers...)
}
