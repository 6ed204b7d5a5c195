package resolve_test

import (
	"database/sql"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/resolve"
	"github.com/snowshard/snowshard/sharding"
)

func TestMain(m *testing.M) { testserver.Main(m) }

var servers = []testserver.Kind{testserver.MySQL, testserver.MariaDB}

// fixture is two databases: 0 decides, and 1 has the branches and a table stored.
type fixture struct {
	*testing.T
	kind     testserver.Kind
	dsns     [2]string
	direct   [2]*sql.DB
	fleet    *fleet.Fleet
	resolver *resolve.Resolver
}

func newFixture(t *testing.T, k testserver.Kind, newDatabase func(testing.TB) string) *fixture {
	f := &fixture{T: t, kind: k}
	cfg := sharding.Config{Driver: k.Driver(), NoRecovery: true}
	for i := range f.dsns {
		f.dsns[i] = newDatabase(t)
		f.direct[i] = k.Open(t, f.dsns[i])
		cfg.Databases = append(cfg.Databases, sharding.Database{Name: fmt.Sprint("db", i), DSN: f.dsns[i]})
	}
	cluster, err := sharding.Open(t.Context(), cfg)
	f.ok(err)
	t.Cleanup(func() { cluster.Close() })
	f.fleet = fleet.Of(cluster.DB())
	f.resolver = resolve.New(f.fleet.View, f.fleet.Membership, f.fleet.Connections)
	f.exec(f.direct[1], "CREATE TABLE stored_by (xid VARCHAR(64) PRIMARY KEY)")
	return f
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) exec(on interface {
	Exec(string, ...any) (sql.Result, error)
}, statements ...string) {
	f.Helper()
	for _, statement := range statements {
		_, err := on.Exec(statement)
		f.ok(err)
	}
}

func (f *fixture) newXID() resolve.XID {
	return resolve.XID{Global: resolve.NewGlobal(f.fleet.View.Catalog().Fleet, 0), Database: 1}
}

// orphan prepares a branch as a process would, which then dies.
func (f *fixture) orphan() resolve.XID {
	x, db := f.newXID(), f.kind.Open(f, f.dsns[1])
	f.exec(db, "XA START "+x.String(), "INSERT INTO stored_by VALUES ('"+x.Global+"')")
	f.exec(db, f.resolver.MarkerStatements(x)...)
	f.exec(db, "XA END "+x.String(), "XA PREPARE "+x.String())
	f.ok(db.Close())
	return x
}

func (f *fixture) xids(database int, table string) (globals []string) {
	f.Helper()
	rows, err := f.direct[database].Query("SELECT xid FROM " + table + " ORDER BY xid")
	f.ok(err)
	defer rows.Close()
	for rows.Next() {
		globals = append(globals, "")
		f.ok(rows.Scan(&globals[len(globals)-1]))
	}
	f.ok(rows.Err())
	return globals
}

func (f *fixture) decisions() []string {
	return append(f.xids(0, "snowshard_decisions"), f.xids(1, "snowshard_decisions")...)
}

func (f *fixture) pass() []resolve.Outcome {
	f.Helper()
	finished, err := f.resolver.Recover(f.Context())
	f.ok(err)
	return finished
}

func TestDecideWaitsForAnOpenDecisionAndIsFinal(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		f := newFixture(t, k, k.NewDatabase)
		committing, abandoned := f.newXID(), f.newXID()
		owner, err := f.direct[0].Begin()
		f.ok(err)
		defer owner.Rollback()
		f.exec(owner, committing.Commit("1"))
		if _, err := f.resolver.Decide(t.Context(), committing); !dialect.IsLockTimeout(err) {
			t.Errorf("while the outcome is open, Decide returned %v", err)
		}
		f.ok(owner.Commit())
		for range 2 {
			for x, want := range map[resolve.XID]bool{committing: true, abandoned: false} {
				if got, err := f.resolver.Decide(t.Context(), x); err != nil || got != want {
					t.Errorf("Decide returned %v, %v; want %v", got, err, want)
				}
			}
		}
		if _, err := f.direct[0].Exec(abandoned.Commit("1")); !dialect.IsDuplicate(err) {
			t.Errorf("committing an aborted transaction returned %v", err)
		}
		if _, err := f.resolver.Decide(t.Context(), resolve.XID{Global: abandoned.Global, Decider: 2}); err == nil {
			t.Error("a database that is not in the catalog decided")
		}
	}, servers...)
}

func TestResolversSideBySideFinishEachBranchAsDecided(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		f := newFixture(t, k, k.NewDatabase)
		var want []string
		for i := range 20 {
			if x := f.orphan(); i%2 == 0 {
				f.exec(f.direct[0], x.Commit("1"))
				want = append(want, x.Global)
			}
		}
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				finished, err := resolve.New(f.fleet.View, f.fleet.Membership, f.fleet.Connections).Recover(t.Context())
				for _, o := range finished {
					if o.Committed != slices.Contains(want, o.Global) {
						t.Errorf("%+v is against its decision", o)
					}
				}
				if err != nil {
					t.Log(err) // two inserts of one decision can deadlock, and the next pass mends that
				}
			})
		}
		wg.Wait()
		f.pass()
		slices.Sort(want)
		if !slices.Equal(f.xids(1, "stored_by"), want) || f.decisions() != nil {
			t.Errorf("stored %v, want %v; the decisions %v are left", f.xids(1, "stored_by"), want, f.decisions())
		}
	}, servers...)
}

func TestDecisionsAreDeletedUnderStatementLogging(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		f := newFixture(t, k, testserver.Start(t, k, "--log-bin=binlog", "--server-id=1", "--binlog-format=STATEMENT").NewDatabase)
		for range 250 {
			f.exec(f.direct[0], f.newXID().Commit("1"))
		}
		x := f.orphan()
		f.exec(f.direct[0], x.Commit("1"))
		// The purge must not wait for a transaction that is still deciding.
		deciding, err := f.direct[0].Begin()
		f.ok(err)
		defer deciding.Rollback()
		f.exec(deciding, f.newXID().Commit("1"))
		if finished := f.pass(); !slices.Equal(finished, []resolve.Outcome{{XID: x, Committed: true}}) || f.decisions() != nil {
			t.Errorf("finished %v, and left %d decisions", finished, len(f.decisions()))
		}
	}, servers...)
}
