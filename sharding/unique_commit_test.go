package sharding_test

import (
	"context"
	"database/sql/driver"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/mattn/go-sqlite3"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/testserver"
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

func TestACommitThatFailsHalfwayLetsNoDuplicateIn(t *testing.T) {
	t.Parallel()
	var failing atomic.Int64
	failing.Store(-1)
	s := newShop(t, testserver.SQLite, func(cfg *sharding.Config) {
		cfg.Tables = []sharding.Table{{Name: "accounts", Period: sharding.NoPeriod}}
		for i, d := range cfg.Databases {
			cfg.Databases[i] = sharding.Database{Name: d.Name, Connector: failingCommits{d.DSN, int64(i), &failing}}
		}
	})
	s.create("CREATE TABLE accounts (id BIGINT NOT NULL PRIMARY KEY, email TEXT UNIQUE)")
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
