package sharding_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mattn/go-sqlite3"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// failingCommits is an SQLite database whose commits fail while its number is the one in failing.
type failingCommits struct {
	dsn     string
	number  int64
	failing *atomic.Int64
}

func (f failingCommits) Connect(context.Context) (driver.Conn, error) { return f.Driver().Open(f.dsn) }

func (f failingCommits) Driver() driver.Driver {
	return &sqlite3.SQLiteDriver{ConnectHook: func(conn *sqlite3.SQLiteConn) error {
		conn.RegisterCommitHook(func() int {
			if f.failing.Load() == f.number {
				return 1
			}
			return 0
		})
		return nil
	}}
}

// newFailingShop has accounts and carts on SQLite. Commits fail in the database whose number is stored in failing.
func newFailingShop(t *testing.T) (s *shop, failing *atomic.Int64) {
	failing = new(atomic.Int64)
	failing.Store(-1)
	s = newShop(t, testserver.SQLite, func(cfg *sharding.Config) {
		cfg.Tables = []sharding.Table{
			{Name: "accounts", Period: sharding.NoPeriod}, {Name: "carts", Key: "owner", Period: sharding.NoPeriod, MutableKey: true},
		}
		for i, d := range cfg.Databases {
			cfg.Databases[i] = sharding.Database{Name: d.Name, Connector: failingCommits{d.DSN, int64(i), failing}}
		}
	})
	s.create("CREATE TABLE accounts (id BIGINT NOT NULL PRIMARY KEY, email TEXT UNIQUE)")
	s.create("CREATE TABLE carts (id BIGINT NOT NULL PRIMARY KEY, owner BIGINT)")
	return s, failing
}

// lacksCommitOrder reports whether a write was refused because no order of commits is safe.
func lacksCommitOrder(err error) bool {
	return errors.Is(err, sharding.ErrUnsupported) && strings.Contains(err.Error(), "would each have to commit first")
}

// transact runs statements, which semicolons separate, in a transaction.
func (s *shop) transact(statements string) error {
	tx := s.begin()
	defer tx.Rollback()
	for query := range strings.SplitSeq(statements, ";") {
		if _, err := tx.Exec(query); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// ownerIn is a key of carts that belongs in a database.
func (s *shop) ownerIn(database int) int {
	for owner := 1; ; owner++ {
		id, err := s.cluster.NewID(context.Background(), "carts", owner)
		if s.ok(err); idgen.Classic().Decode(id).Shard == database {
			return owner
		}
	}
}

func TestAWriteWithNoSafeOrderOfCommitsIsRefused(t *testing.T) {
	t.Parallel()
	s, failing := newFailingShop(t)
	// Row 1 has a and row 2 has b. Their databases take every combination, and that of row 1 fails.
	for write, refusals := range map[string]int{
		"UPDATE accounts SET email = NULL WHERE id = {1}; UPDATE accounts SET email = 'a' WHERE id = {2}; " +
			"UPDATE accounts SET email = 'b' WHERE id = {1}": 6,
		"UPDATE accounts SET email = 'c' WHERE id = {1}; UPDATE accounts SET email = 'a' WHERE id = {2}": 2,
		"UPDATE accounts SET email = 'c' WHERE id = {1}; DELETE FROM accounts WHERE id = {1}; " +
			"UPDATE accounts SET email = 'c' WHERE id = {2}": 0,
		"SAVEPOINT s; REPLACE INTO accounts VALUES ({1}, 'b'); ROLLBACK TO s; REPLACE INTO accounts VALUES ({2}, 'a')": 0,
	} {
		for n := range 9 {
			fill := strings.NewReplacer("{1}", fmt.Sprint(s.id(n%3, 3)), "{2}", fmt.Sprint(s.id(n/3, 3))).Replace
			s.ok(s.transact("DELETE FROM accounts"))
			s.ok(s.transact(fill("INSERT INTO accounts VALUES ({1}, 'a'), ({2}, 'b')")))
			failing.Store(int64(n % 3))
			if lacksCommitOrder(s.transact(fill(write))) {
				refusals--
			}
			failing.Store(-1)
			if twice := s.query(s.db, "SELECT email FROM accounts WHERE email NOT NULL GROUP BY email HAVING COUNT(*) > 1"); twice != nil {
				t.Fatalf("%s failed in db%d; then two rows had %s", fill(write), n%3, twice)
			}
		}
		if refusals != 0 {
			t.Errorf("%s: the count of refusals is off by %d", write, -refusals)
		}
	}
}

func TestARowThatCommitsWithoutItsListingIsListedAfterwards(t *testing.T) {
	t.Parallel()
	s, failing := newFailingShop(t)
	one, two := s.ownerIn(1), s.ownerIn(2)
	s.exec(s.db, "INSERT INTO carts VALUES (?, ?), (?, ?)", s.id(1, 3), one, s.id(2, 3), two)
	failing.Store(1) // each database lists the other's row, and db2 goes first
	if _, err := s.db.Exec("UPDATE carts SET owner = ? - owner", one+two); !errors.As(err, new(*sharding.PartialCommitError)) {
		t.Fatalf("got %v, want a partial commit", err)
	}
	failing.Store(-1)
	eventually(t, "both carts are found", func() bool { return s.number(s.db, "SELECT COUNT(*) FROM carts WHERE owner = ?", one) == 2 })
}

func TestAValueIsNotTakenFromARowThatIsStillCommitting(t *testing.T) {
	t.Parallel()
	s, _ := newFailingShop(t)
	// The first writer has committed its entry at home, and not yet its row.
	first := s.id(1, 3)
	s.exec(s.db, "INSERT INTO accounts VALUES (?, 'a')", first)
	file := s.kind.Open(t, s.cfg.Databases[1].Connector.(failingCommits).dsn)
	s.exec(file, "DELETE FROM accounts_all")
	row, err := file.Begin()
	s.ok(err)
	s.exec(row, "INSERT INTO accounts_all VALUES (?, 'a')", first)
	time.AfterFunc(100*time.Millisecond, func() { _ = row.Commit() })
	if _, err := s.db.Exec("INSERT INTO accounts VALUES (?, 'a')", s.id(2, 3)); !dialect.IsDuplicate(err) {
		t.Errorf("got %v, want a duplicate", err)
	}
}

func TestAnEntryThatNamesTheWrongRowLetsNoDuplicateIn(t *testing.T) {
	t.Parallel()
	s, failing := newFailingShop(t)
	for _, next := range []string{
		"INSERT INTO accounts VALUES ({taker}, 'a')",
		"INSERT OR IGNORE INTO accounts VALUES ({taker}, 'a')",
		"INSERT INTO accounts VALUES ({taker}, 'a') ON CONFLICT DO UPDATE SET email = 'a'",
		"REPLACE INTO accounts VALUES ({taker}, 'a')",
		"INSERT INTO accounts VALUES ({taker}, 'b'); UPDATE accounts SET email = 'a' WHERE id = {taker}",
		"INSERT INTO accounts VALUES ({taker}, 'b'); DELETE FROM accounts WHERE id = {holder}; INSERT INTO accounts VALUES ({other}, 'a')",
	} {
		for _, fails := range []int64{-1, 1} {
			fill := strings.NewReplacer("{holder}", fmt.Sprint(s.id(1, 3)), "{taker}", fmt.Sprint(s.id(2, 3)),
				"{other}", fmt.Sprint(s.id(2, 3))).Replace
			s.ok(s.transact("DELETE FROM accounts"))
			s.ok(s.transact(fill("INSERT INTO accounts VALUES ({holder}, 'a')")))
			failing.Store(1) // after home has given the entry to the taker
			if err := s.transact(fill("REPLACE INTO accounts VALUES ({taker}, 'a')")); !errors.As(err, new(*sharding.PartialCommitError)) {
				t.Fatalf("got %v, want a partial commit", err)
			}
			failing.Store(fails)
			if err := s.transact(fill(next)); fails < 0 && !dialect.IsDuplicate(err) {
				s.ok(err)
			}
			failing.Store(-1)
			_, err := s.db.Exec("INSERT INTO accounts VALUES (?, 'a')", s.id(0, 3))
			if stored := s.number(s.db, "SELECT COUNT(*) FROM accounts WHERE email || '' = 'a'"); stored != 1 || !dialect.IsDuplicate(err) {
				t.Errorf("after %s, another row gave %v, and %d had the value", next, err, stored)
			}
		}
	}
}

func TestACommitThatFailsHalfwayLetsNoDuplicateIn(t *testing.T) {
	t.Parallel()
	s, failing := newFailingShop(t)
	failures := 0
	// Row 1 has a before each write. Its database, that of row 2 and the one that fails take every combination.
	for _, write := range []string{
		"INSERT INTO accounts VALUES (%[2]d, 'b'), (%[1]d + 1, 'c')",
		"UPDATE accounts SET email = 'b' WHERE id IN (%d, %d)",
		"DELETE FROM accounts WHERE id IN (%d, %d)",
		"REPLACE INTO accounts VALUES (%[2]d, 'a')",
		"INSERT INTO accounts VALUES (%[2]d, 'a') ON CONFLICT DO UPDATE SET email = 'c'",
	} {
		for n := range 27 {
			first, second := s.id(n%3, 3), s.id(n/3%3, 3)
			s.exec(s.db, "DELETE FROM accounts")
			s.exec(s.db, "INSERT INTO accounts VALUES (?, 'a')", first)
			failing.Store(int64(n / 9))
			query := fmt.Sprintf(write, first, second)
			if _, err := s.db.Exec(query); err != nil {
				failures++
			}
			failing.Store(-1)
			for _, email := range []string{"a", "b", "c"} {
				stored := s.number(s.db, "SELECT COUNT(*) FROM accounts WHERE email || '' = ?", email)
				found := s.number(s.db, "SELECT COUNT(*) FROM accounts WHERE email = ?", email)
				_, err := s.db.Exec("INSERT INTO accounts VALUES (?, ?)", s.id((n+1)%3, 3), email)
				if stored > 1 || found != stored || dialect.IsDuplicate(err) != (stored == 1) || stored == 0 && err != nil {
					t.Fatalf("%s failed in db%d; then %d rows had %s, a lookup found %d, and another gave %v",
						query, n/9, stored, email, found, err)
				}
			}
		}
	}
	if failures < 50 {
		t.Errorf("only %d commits failed", failures)
	}
}

func TestOnSQLiteAWriteThatReadsFirstWaitsForOtherWriters(t *testing.T) {
	t.Parallel()
	s := newUniqueShop(t, testserver.SQLite, sharding.Atomic, accountTables(testserver.SQLite))
	for _, write := range []string{
		"UPDATE accounts SET email = 'b' WHERE hits = 0",
		"INSERT INTO accounts VALUES ({id}, 'a', 'q', 1, 0) ON CONFLICT DO UPDATE SET hits = 1",
		"INSERT INTO accounts (id, email) SELECT id + 1, 'c' FROM accounts",
	} {
		id := s.id(1, 3)
		s.ok(s.transact(fmt.Sprintf("DELETE FROM accounts; INSERT INTO accounts VALUES (%d, 'a', 'q', 1, 0)", id)))
		other, err := s.direct[1].Begin()
		s.ok(err)
		s.exec(other, "DELETE FROM cards_all")
		time.AfterFunc(100*time.Millisecond, func() { _ = other.Commit() })
		if err := s.transact(strings.ReplaceAll(write, "{id}", fmt.Sprint(id))); err != nil {
			t.Errorf("%s: %v", write, err)
		}
	}
}
