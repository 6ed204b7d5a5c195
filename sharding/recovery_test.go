package sharding_test

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// noResolver leaves recovery to the test's own calls of Recover.
func noResolver(cfg *sharding.Config) { cfg.Commit = sharding.BestEffort }

// global is a transaction's name in its stored format, with db0 deciding.
func (s *shop) global(name string) string { return fleet.Of(s.db).View.Catalog().Fleet + "-0-" + name }

func branchXID(global string, database int) string {
	return fmt.Sprintf("'%s','%d',%d", global, database, 0x736e6f77)
}

// leavePrepared prepares a branch that inserts an event n, and closes its connection.
func (s *shop) leavePrepared(database int, xid string, n int) {
	s.Helper()
	db := s.kind.Open(s, s.cfg.Databases[database].DSN)
	insert := fmt.Sprintf("INSERT INTO events_202501 VALUES (%d, %d)", s.id(database, 0), n)
	for _, query := range []string{"XA START " + xid, insert, "XA END " + xid, "XA PREPARE " + xid} {
		s.exec(db, query)
	}
	s.ok(db.Close())
}

func (s *shop) decisions() (rows []string) {
	for _, db := range s.direct {
		rows = append(rows, s.query(db, "SELECT xid FROM snowshard_decisions")...)
	}
	return rows
}

func (s *shop) recoverOnce() string {
	s.Helper()
	branches, err := s.cluster.Recover(s.Context())
	s.ok(err)
	var outcomes []string
	for _, b := range branches {
		outcomes = append(outcomes, fmt.Sprint(b.XID[strings.LastIndex(b.XID, "-")+1:], " ", b.Database, " ", b.Committed))
	}
	slices.Sort(outcomes)
	return strings.Join(outcomes, ", ")
}

func TestRecoveryFollowsTheDecisionAndLeavesOthersAlone(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, noResolver, "events")
		foreign := []string{
			"'someone else'", "X'00ff27',X'80',7",
			branchXID("ANOTHERFLEET2345-0-A", 1),
			fmt.Sprintf("'%s','1',1", s.global("FORMAT")),
			branchXID(s.global("not-ours"), 1),
		}
		for _, xid := range foreign {
			s.leavePrepared(1, xid, 0)
		}
		const decide = "INSERT INTO snowshard_decisions VALUES (?, 1)"
		s.exec(s.direct[0], decide, s.global("YES"))
		deciding, err := s.direct[0].Begin()
		s.ok(err)
		s.exec(deciding, decide, s.global("OPEN"))
		s.leavePrepared(1, branchXID(s.global("YES"), 1), 1)
		s.leavePrepared(2, branchXID(s.global("YES"), 2), 1)
		s.leavePrepared(1, branchXID(s.global("NO"), 1), 2)
		s.leavePrepared(2, branchXID(s.global("OPEN"), 2), 3)

		if got, want := s.recoverOnce(), "NO db1 false, YES db1 true, YES db2 true"; got != want {
			t.Errorf("recovered %q, want %q", got, want)
		}
		left, err := s.cluster.Prepared(t.Context())
		if s.ok(err); !slices.Equal(left, []sharding.Branch{{Database: "db2", XID: s.global("OPEN")}}) ||
			s.cluster.Stats().PreparedBranches != 1 {
			t.Errorf("left %v, counted as %d", left, s.cluster.Stats().PreparedBranches)
		}
		s.ok(deciding.Commit())
		if got := s.recoverOnce(); got != "OPEN db2 true" {
			t.Errorf("once it was decided, recovered %q", got)
		}
		if got := fmt.Sprint(s.holders(0), s.holders(1), s.holders(2), s.holders(3), s.decisions()); got != "[] [1 2] [] [2] []" {
			t.Errorf("the events and the decisions are %s", got)
		}
		for _, xid := range foreign {
			s.exec(s.direct[1], "XA ROLLBACK "+xid) // fails unless it is still prepared
		}
	}, servers...)
}

func TestDecisionIsKeptWhileADatabaseIsOutOfReach(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, proxies := newProxiedShop(t, k, noResolver, "events")
		s.exec(s.direct[0], "INSERT INTO snowshard_decisions VALUES (?, 1)", s.global("A"))
		s.leavePrepared(2, branchXID(s.global("A"), 2), 1)
		// First the branch cannot be seen, and then the decision cannot.
		for _, down := range []int{2, 0} {
			proxies[down].Cut()
			done, err := s.cluster.Recover(t.Context())
			if done != nil || err == nil || !strings.Contains(err.Error(), fmt.Sprint("db", down)) {
				t.Errorf("with db%d down, recovered %v, %v", down, done, err)
			}
			proxies[down].Restore()
		}
		if got := s.recoverOnce(); got != "A db2 true" || s.decisions() != nil {
			t.Errorf("recovered %q, and left %v", got, s.decisions())
		}
	}, servers...)
}

// An open transaction stands in for a branch that MariaDB has dropped from
// XA RECOVER without committing it, which takes a race of microseconds.
func TestDecisionIsKeptForAMislaidBranch(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MariaDB, noResolver, "events")
	s.exec(s.direct[0], "INSERT INTO snowshard_decisions VALUES (?, 1), (?, 1)", s.global("A"), s.global("B"))
	s.exec(s.direct[2], "INSERT INTO snowshard_decisions VALUES (?, 2), (?, 2)", s.global("A"), s.global("B"))
	mislaid, err := s.direct[1].Begin()
	s.ok(err)
	s.exec(mislaid, "INSERT INTO snowshard_decisions VALUES (?, 2)", s.global("A"))
	s.recoverOnce()
	if got := s.query(s.direct[0], "SELECT xid FROM snowshard_decisions"); !slices.Equal(got, []string{"'" + s.global("A") + "'|"}) {
		t.Errorf("kept %v", got)
	}
	s.ok(mislaid.Commit())
	if s.recoverOnce(); s.decisions() != nil {
		t.Errorf("kept %v", s.decisions())
	}
}

func TestPurgeClearsABacklog(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, noResolver)
		rows := make([]string, 5000)
		for i := range rows {
			rows[i] = fmt.Sprintf("('%s', 1)", s.global(fmt.Sprint(i)))
		}
		s.exec(s.direct[0], "INSERT INTO snowshard_decisions VALUES "+strings.Join(rows, ", "))
		if s.recoverOnce(); s.decisions() != nil {
			t.Errorf("%d decisions are left", len(s.decisions()))
		}
	}, servers...)
}

func TestMissingRecoveryPrivilegeIsReportedAtOpen(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t, testserver.MySQL, 2)
	root := testserver.MySQL.Open(t, cfg.Databases[0].DSN)
	s := &shop{TB: t}
	s.exec(root, "CREATE USER modest IDENTIFIED BY ''")
	t.Cleanup(func() { s.exec(root, "DROP USER modest") })
	for i, d := range cfg.Databases {
		parsed, err := mysql.ParseDSN(d.DSN)
		s.ok(err)
		s.exec(root, "GRANT ALL ON "+parsed.DBName+".* TO modest")
		parsed.User = "modest"
		cfg.Databases[i].DSN = parsed.FormatDSN()
	}
	for range 2 { // before the catalog exists, and after
		cfg.Commit = sharding.Atomic
		if _, err := sharding.Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "GRANT XA_RECOVER_ADMIN") {
			t.Errorf("Open returned %v", err)
		}
		cfg.Commit = sharding.OneDatabase
		s.ok(open(t, cfg).Close())
	}

	// That privilege is all that an atomic commit and its recovery need.
	s.exec(root, "GRANT XA_RECOVER_ADMIN ON *.* TO modest")
	s = newShop(t, testserver.MySQL, func(c *sharding.Config) { c.Databases = cfg.Databases }, "events")
	s.ok(s.writeEach(1, 0, 1).Commit())
	s.leavePrepared(1, branchXID(s.global("A"), 1), 2)
	s.recoverAll()
	if err := s.direct[1].QueryRow("SELECT n FROM events_202501 WHERE n = 2").Scan(new(int)); !errors.Is(err, sql.ErrNoRows) {
		t.Errorf("the undecided branch: %v", err)
	}
}

func TestAcknowledgedCommitSurvivesACrashWithTheBinaryLogOn(t *testing.T) {
	t.Parallel()
	k := testserver.MariaDB
	server := testserver.Start(t, k, durableBinlog...)
	s := newShop(t, k, onServer(t, server), "events")
	for n, writers := range [][]int{{1}, {1, 2}} {
		tx := s.begin()
		s.query(tx, "SELECT * FROM events WHERE id = ?", s.id(0, 0))
		for _, database := range writers {
			s.exec(tx, "INSERT INTO events VALUES (?, ?)", s.id(database, 0), n)
		}
		s.ok(tx.Commit())
		server.Restart(t)
		if s.recoverAll(); !slices.Equal(s.holders(n), writers) {
			t.Errorf("a write to %v is stored in %v", writers, s.holders(n))
		}
	}
}

var durableBinlog = []string{"--log-bin=binlog", "--server-id=1", "--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1"}

// onServer is a change of config that moves every database to a server of the test's own.
func onServer(t *testing.T, server *testserver.Server) func(*sharding.Config) {
	return func(cfg *sharding.Config) {
		for i := range cfg.Databases {
			cfg.Databases[i].DSN = server.NewDatabase(t)
		}
	}
}
