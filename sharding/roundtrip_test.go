package sharding_test

import (
	"database/sql"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/resolve"
	"github.com/snowshard/snowshard/internal/txn/session"
	"github.com/snowshard/snowshard/sharding"
)

// newDistantShop reaches its databases through one proxy, on one connection to each.
func newDistantShop(t *testing.T, k testserver.Kind, databases int) (*shop, *testserver.Proxy) {
	var proxy *testserver.Proxy
	s := newShop(t, k, func(cfg *sharding.Config) {
		cfg.Since, cfg.Databases = today.AddDate(0, 0, -1), newConfig(t, k, databases).Databases
		for i, d := range cfg.Databases {
			dsn, err := mysql.ParseDSN(d.DSN)
			if err != nil {
				t.Fatal(err)
			}
			if proxy == nil {
				proxy = testserver.NewProxy(t, dsn.Addr)
			}
			cfg.Databases[i].DSN = strings.Replace(d.DSN, dsn.Addr, proxy.Addr(), 1)
		}
	}, "events")
	s.db.SetMaxOpenConns(1)
	return s, proxy
}

func TestRoundTripsOfATransactionDoNotGrowWithItsDatabases(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		const databases = 16
		s, proxy := newDistantShop(t, k, databases)
		inTransaction := func(do func(*sql.Tx)) func() {
			return func() {
				tx := s.begin()
				do(tx)
				s.ok(tx.Commit())
			}
		}
		f := fleet.Of(s.db)
		direct := session.New(&session.Shared{Fleet: f, Resolver: resolve.New(f.View, f.Membership, f.Connections)})
		defer direct.Close()
		insertEverywhere := func() error {
			return direct.Parallel(t.Context(), f.Databases, func(i int) error {
				insert := fmt.Sprint("INSERT INTO events_202504 SELECT IFNULL(MAX(id), ", i, ") + 100, 7 FROM events_202504")
				_, err := direct.Exec(t.Context(), &session.Statement{Database: f.Databases[i], SQL: insert, Writes: true})
				return err
			})
		}
		for _, job := range []struct {
			name  string
			trips int
			do    func()
		}{
			{"an update by ID", 3, inTransaction(func(tx *sql.Tx) { s.exec(tx, "UPDATE events SET n = 1 WHERE id = ?", s.id(1, 3)) })},
			{"two inserts in one database", 4, inTransaction(func(tx *sql.Tx) {
				s.exec(tx, "INSERT INTO events (n) VALUES (?)", 1)
				s.exec(tx, "INSERT INTO events (n) VALUES (?), (?), (?)", 1, 2, 3)
			})},
			{"a scan", 6, inTransaction(func(tx *sql.Tx) { s.query(tx, "SELECT * FROM events WHERE n = ?", 1) })},
			{"a scan and a savepoint", 8, inTransaction(func(tx *sql.Tx) {
				s.query(tx, "SELECT * FROM events WHERE n = ?", 1)
				s.exec(tx, "SAVEPOINT a")
				s.exec(tx, "ROLLBACK TO a")
			})},
			{"an insert into every database", map[testserver.Kind]int{testserver.MySQL: 8, testserver.MariaDB: 9}[k], func() {
				s.ok(direct.Atomically(insertEverywhere))
			}},
		} {
			job.do() // dials and prepares
			least := math.MaxInt
			for try := 0; try < 20 && least > job.trips; try++ {
				least = min(least, proxy.RoundTrips(job.do))
			}
			if least > job.trips || least < 3 { // no transaction takes fewer
				t.Errorf("%s takes %d round trips, want 3 to %d", job.name, least, job.trips)
			}
		}
	}, servers...)
}
