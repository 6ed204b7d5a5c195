package sharding_test

import (
	"cmp"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/snowshard/snowshard/internal/testserver"
)

// queue has its jobs in events, over two periods of each database and in the oracle.
type queue struct {
	*shop
	ids []int64 // ascending
}

func newQueue(t *testing.T, k testserver.Kind, jobs int) queue {
	q := queue{shop: newShop(t, k, nil)}
	q.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, state INT, priority INT, name VARCHAR(20), KEY (state))")
	var rows []string
	for i := range jobs {
		q.ids = append(q.ids, q.id(i%3, i*2/jobs))
		rows = append(rows, fmt.Sprintf("(%d, 0, %d, 'job %03d')", q.ids[i], i*7%jobs, i*11%jobs))
	}
	q.both("INSERT INTO events VALUES " + strings.Join(rows, ", "))
	return q
}

// locked counts the jobs that some transaction has locked.
func (q queue) locked() int {
	free := 0
	for _, db := range q.direct {
		for _, table := range []string{"events_202501", "events_202502"} {
			free += len(q.query(db, "SELECT * FROM "+table+" FOR UPDATE SKIP LOCKED"))
		}
	}
	return len(q.ids) - free
}

func TestWorkersClaimTheirShareOfJobs(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		q := newQueue(t, k, 40)
		for _, query := range []string{
			"SELECT id FROM events ORDER BY id",
			"SELECT * FROM events WHERE state = 0 OR state = 5 ORDER BY id DESC",
			"SELECT name AS label, e.id FROM events AS e USE INDEX (state) WHERE(state = 0) ORDER BY label",
			"SELECT name FROM events WHERE state = 0 ORDER BY priority % 5 DESC, id",
		} {
			var workers []*sql.Tx
			for i, level := range []sql.IsolationLevel{sql.LevelDefault, sql.LevelReadCommitted, sql.LevelSerializable, 0, 0} {
				workers = append(workers, q.begin(sql.TxOptions{Isolation: level}))
				got, want := q.query(workers[i], query+" LIMIT ? FOR UPDATE SKIP LOCKED", 10), q.query(q.plain, query+" LIMIT ?, 10", i*10)
				if locked := q.locked(); !slices.Equal(got, want) || locked != min(40, 10*i+10) {
					t.Errorf("%s: worker %d got %q, want %q; %d jobs are locked", query, i, got, want, locked)
				}
			}
			for _, tx := range workers {
				q.ok(tx.Rollback())
			}
		}
		for _, query := range []string{
			"SELECT id FROM events LIMIT 7 FOR UPDATE",
			"SELECT id FROM events WHERE state = 0 ORDER BY priority LIMIT 2, 5 LOCK IN SHARE MODE",
			"UPDATE events SET state = 1 WHERE state = 0 ORDER BY priority LIMIT 7",
			"DELETE FROM events ORDER BY id LIMIT 7",
			"UPDATE events SET state = 1 WHERE id IN " +
				"(SELECT id FROM (SELECT id FROM events ORDER BY name LIMIT 7 FOR UPDATE SKIP LOCKED) AS j)",
		} {
			tx := q.begin()
			// A server may scan a table this small for the change itself, though it is given the IDs.
			if q.exec(tx, query); q.locked() != 7 && (strings.HasPrefix(query, "SELECT") || q.locked() > 14) {
				t.Errorf("%s locks %d rows", query, q.locked())
			}
			q.ok(tx.Rollback())
		}
	}, servers...)
}

func TestNowaitFailsOnlyForRowsWithinTheLimit(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		q := newQueue(t, k, 12)
		q.exec(q.begin(), "DELETE FROM events WHERE id = ?", q.ids[4])
		const query = "SELECT id FROM events ORDER BY id LIMIT ? FOR UPDATE NOWAIT"
		tx := q.begin()
		if got := q.query(tx, query, 4); len(got) != 4 {
			t.Errorf("got %q", got)
		}
		if _, err := read(tx.Query(query, 5)); serverCode(err) != 3572 && serverCode(err) != 1205 {
			t.Errorf("a read that reaches a locked row gave %v", err)
		}
	}, servers...)
}

func TestLockingReadSeesNewestAndOwnRows(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		for _, lock := range []string{"FOR UPDATE", "FOR UPDATE NOWAIT", "FOR UPDATE SKIP LOCKED"} {
			q := newQueue(t, k, 12)
			const first = "SELECT id FROM events WHERE state = 0 ORDER BY priority, id LIMIT 4 "
			early := q.begin()
			q.query(early, first+lock)
			q.both("INSERT INTO events VALUES (?, 0, 99, 'late')", q.id(2, 1))
			if n := q.number(early, "SELECT COUNT(*) FROM events"); n != 13 {
				t.Errorf("%s has fixed the snapshot: a later read counts %d rows", lock, n)
			}
			q.ok(early.Rollback())

			tx := q.begin()
			q.query(tx, "SELECT * FROM events")
			q.both("INSERT INTO events VALUES (?, 0, -1, 'since the snapshot')", q.id(1, 0))
			own := q.id(2, 0)
			for _, on := range []runner{tx, q.plain} {
				q.exec(on, "INSERT INTO events VALUES (?, 0, -2, 'own')", own)
				q.exec(on, "UPDATE events SET state = 1 WHERE id = ?", q.ids[0])
			}
			if got, want := q.query(tx, first+lock), q.query(q.plain, first); !slices.Equal(got, want) {
				t.Errorf("%s gave %q, want %q", lock, got, want)
			}
			q.ok(tx.Rollback())
		}
	}, servers...)
}

func claimByUpdate(tx *sql.Tx, worker int) (int64, error) {
	result, err := tx.Exec("UPDATE events SET state = state + 1 WHERE state = 0 ORDER BY id LIMIT ?", 2+worker)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func claimUnlocked(tx *sql.Tx, worker int) (int64, error) {
	jobs, err := read(tx.Query("SELECT id FROM events WHERE state = 0 ORDER BY id LIMIT ? FOR UPDATE SKIP LOCKED", 2+worker))
	if err == nil && jobs.rows != nil {
		ids := strings.NewReplacer("|", ",", "'", "").Replace(strings.Join(jobs.rows, ""))
		_, err = tx.Exec("UPDATE events SET state = state + 1 WHERE id IN (" + strings.TrimSuffix(ids, ",") + ")")
	}
	return int64(len(jobs.rows)), err
}

func TestConcurrentWorkersTakeEveryJobOnce(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		for name, claim := range map[string]func(*sql.Tx, int) (int64, error){"UPDATE": claimByUpdate, "SKIP LOCKED": claimUnlocked} {
			q := newQueue(t, k, 90)
			var wg sync.WaitGroup
			for worker := range 4 {
				wg.Go(func() {
					for n := int64(1); n > 0; {
						tx, err := q.db.BeginTx(t.Context(), nil)
						if err == nil {
							n, err = claim(tx, worker)
							err = cmp.Or(err, tx.Commit())
						}
						if err != nil {
							t.Errorf("%s: %v", name, err)
							return
						}
					}
				})
			}
			wg.Wait()
			if n := q.number(q.db, "SELECT COUNT(*) FROM events WHERE state = 1"); n != 90 {
				t.Errorf("%s: %d of 90 jobs were taken once", name, n)
			}
		}
	}, servers...)
}
