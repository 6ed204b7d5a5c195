package sharding_test

import (
	"cmp"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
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
			tx := q.begin(sql.TxOptions{Isolation: sql.LevelReadCommitted})
			// A server may scan a table this small for the change itself, though it is given the IDs.
			if q.exec(tx, query); q.locked() != 7 && (strings.HasPrefix(query, "SELECT") || q.locked() > 14) {
				t.Errorf("%s locks %d rows", query, q.locked())
			}
			q.ok(tx.Rollback())
		}
	}, servers...)
}

// The jobs share one user, whom only MySQL's OF can leave unlocked.
func TestWorkersClaimJobsThroughAJoin(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		q := newQueue(t, k, 12)
		q.create("CREATE TABLE users (id BIGINT NOT NULL PRIMARY KEY, name VARCHAR(20))")
		q.create("CREATE TABLE items (id BIGINT NOT NULL PRIMARY KEY, order_id BIGINT, body TEXT, KEY (order_id), FULLTEXT (body))")
		q.both("INSERT INTO users VALUES (0, 'all')")
		for _, id := range q.ids {
			q.both("INSERT INTO items VALUES (?, ?, 'some words')", id, id)
		}
		queries := []string{
			"SELECT e.name FROM events e JOIN events twin ON twin.id = e.id WHERE e.state = 0 ORDER BY e.id LIMIT ?, 3 FOR UPDATE",
			"SELECT e.id, i.body FROM items i JOIN events e ON i.order_id = e.id ORDER BY e.priority LIMIT ?, 3 FOR UPDATE",
		}
		if k == testserver.MySQL {
			const withUser = "SELECT e.id, u.name FROM events e JOIN users u ON u.id = e.state ORDER BY e.id LIMIT ?, 3 "
			queries = []string{queries[0], withUser + "FOR UPDATE OF e", withUser + "FOR SHARE OF u FOR UPDATE OF `e`"}
		}
		for _, query := range queries {
			var workers []*sql.Tx
			for i := range 4 {
				workers = append(workers, q.begin())
				got, want := q.query(workers[i], query+" SKIP LOCKED", 0), q.query(q.plain, query, 3*i)
				if locked := q.locked(); !slices.Equal(got, want) || locked != 3*i+3 {
					t.Errorf("%s: worker %d got %q, want %q; %d jobs are locked", query, i, got, want, locked)
				}
			}
			for _, tx := range workers {
				q.ok(tx.Rollback())
			}
		}
		if k == testserver.MySQL { // no one table gives this order, so each stands as a union of its periods
			q.sameOn(q.db, q.plain, "SELECT e.id FROM events e JOIN items i ON i.order_id = e.id ORDER BY i.body, e.name LIMIT 3 FOR UPDATE OF e")
		}
		q.sameOn(q.db, q.plain, "SELECT id FROM items WHERE MATCH (body) AGAINST ('words' IN BOOLEAN MODE) ORDER BY id LIMIT 3 FOR UPDATE")
	}, servers...)
}

func TestWorkersClaimRowsWithNoID(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, func(cfg *sharding.Config) { cfg.Tables = []sharding.Table{{Name: "tasks", Key: "owner", NoID: true}} })
		s.create("CREATE TABLE tasks (owner BIGINT NOT NULL, name VARCHAR(9) NOT NULL, day DATE NOT NULL, n INT, PRIMARY KEY (owner, name, day))")
		for i := range 12 {
			s.both("INSERT INTO tasks VALUES (?, ?, '2025-01-02', ?)", i/2, fmt.Sprint("é", i%2), i*5%12)
		}
		const query = "SELECT * FROM tasks WHERE n >= 0 ORDER BY n LIMIT ?, 3"
		for i, lock := range []string{"", " SKIP LOCKED", " SKIP LOCKED", " SKIP LOCKED"} {
			tx := s.begin(sql.TxOptions{Isolation: sql.LevelReadCommitted})
			if got, want := s.query(tx, query+" FOR UPDATE"+lock, 0), s.query(s.plain, query, 3*i); !slices.Equal(got, want) {
				t.Errorf("worker %d got %q, want %q", i, got, want)
			}
		}
	}, servers...)
}

func TestWorkersClaimJobsWhoseIDIsNotThePrimaryKey(t *testing.T) {
	t.Parallel()
	for keys, most := range map[string]int{"UNIQUE (id)": 15, "PRIMARY KEY (n, id), KEY (id)": 5} {
		q := queue{shop: newShop(t, testserver.MariaDB, nil)}
		q.create("CREATE TABLE events (id BIGINT NOT NULL, n INT NOT NULL, " + keys + ")")
		for i := range 24 {
			q.ids = append(q.ids, q.id(i%3, 0))
			q.both("INSERT INTO events VALUES (?, 0)", q.ids[i])
		}
		if q.sameOn(q.begin(), q.plain, "SELECT id FROM events ORDER BY id LIMIT 5 FOR UPDATE SKIP LOCKED"); q.locked() > most {
			t.Errorf("with %s, %d jobs are locked", keys, q.locked())
		}
	}
}

func TestNowaitFailsOnlyForRowsWithinTheLimit(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		q := newQueue(t, k, 12)
		q.exec(q.begin(), "DELETE FROM events WHERE id = ?", q.ids[4])
		const query = "SELECT id FROM events ORDER BY id LIMIT ? FOR UPDATE NOWAIT"
		tx := q.begin(sql.TxOptions{Isolation: sql.LevelReadCommitted})
		if got := q.query(tx, query, 4); len(got) != 4 {
			t.Errorf("got %q", got)
		}
		if _, err := read(tx.Query(query, 5)); serverCode(err) != 3572 && serverCode(err) != 1205 {
			t.Errorf("a read that reaches a locked row gave %v", err)
		}
	}, servers...)
}

func TestALockingReadKeepsOutRowsThatWouldComeFirst(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		q := newQueue(t, k, 12)
		q.create("CREATE INDEX by_priority ON events (priority)")
		q.create("CREATE TABLE users (id BIGINT NOT NULL PRIMARY KEY)")
		q.both("INSERT INTO users VALUES (0)")
		impatient := q.withOptions(t, "innodb_lock_wait_timeout=1")
		for i, query := range []string{
			"SELECT priority FROM events ORDER BY priority DESC LIMIT 1 FOR UPDATE",
			"SELECT priority FROM events ORDER BY priority DESC LIMIT 2 FOR UPDATE NOWAIT",
			"SELECT priority FROM events JOIN users ON users.id = state ORDER BY priority DESC LIMIT 1 LOCK IN SHARE MODE",
		} {
			tx := q.begin()
			q.sameOn(tx, q.plain, query)
			if _, err := impatient.db.Exec("INSERT INTO events VALUES (?, 0, 99, 'higher')", q.id(i, 3)); serverCode(err) != 1205 {
				t.Fatalf("after %s, the insert of a higher row gave %v", query, err)
			}
			q.ok(tx.Rollback())
		}
	}, servers...)
}

func TestATablesNameIsNoLockingOption(t *testing.T) {
	t.Parallel()
	q := newQueue(t, testserver.MySQL, 6)
	q.exec(q.begin(), "DELETE FROM events WHERE id = ?", q.ids[0])
	for _, alias := range []string{"skipped_jobs", "locked", "nowait"} {
		query := fmt.Sprintf("SELECT id FROM events AS %s ORDER BY id LIMIT 2 FOR UPDATE OF %[1]s", alias)
		if _, err := read(q.withOptions(t, "innodb_lock_wait_timeout=1").db.Query(query)); serverCode(err) != 1205 {
			t.Errorf("%s gave %v, and did not wait for the locked row", query, err)
		}
	}
}

func TestLockingReadSeesNewestAndOwnRows(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		for _, lock := range []string{"FOR UPDATE", "FOR UPDATE NOWAIT", "FOR UPDATE SKIP LOCKED"} {
			q := newQueue(t, k, 12)
			const first = "SELECT id FROM events WHERE state = 0 ORDER BY priority, id LIMIT 4 "
			early := q.begin()
			q.query(early, "SELECT id FROM events LIMIT 4 "+lock)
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
