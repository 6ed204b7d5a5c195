package mover_test

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/internal/job/mover"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// move takes a table t to two targets: the rows with an odd k go to the second.
type move struct {
	*testing.T
	*mover.Mover
	source *sql.DB
}

func (m move) ok(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m move) exec(db dialect.Querier, statement string, args ...any) {
	m.Helper()
	_, err := db.ExecContext(m.Context(), statement, args...)
	m.ok(err)
}

func newMove(t *testing.T, k testserver.Kind, server *testserver.Server) move {
	cfg := sharding.Config{Driver: "mysql"}
	for _, name := range []string{"source", "even", "odd"} {
		cfg.Databases = append(cfg.Databases, sharding.Database{Name: name, DSN: server.NewDatabase(t)})
	}
	m := move{T: t, source: k.Open(t, cfg.Databases[0].DSN)}
	cluster, err := sharding.Open(t.Context(), cfg)
	m.ok(err)
	t.Cleanup(func() { cluster.Close() })
	f := fleet.Of(cluster.DB())
	for _, d := range f.Databases {
		m.exec(d.Admin, "CREATE TABLE t (n INT PRIMARY KEY, k INT, u INT, KEY (k), UNIQUE (u))")
	}
	for n := range 100 {
		m.exec(m.source, "INSERT INTO t VALUES (?, NULLIF(?, 0), ?)", n, n%30, n)
	}
	m.Mover = &mover.Mover{Dialect: f.Dialect, Sources: f.Databases[:1], Targets: f.Databases[1:], ChunkRows: 4, Patience: time.Minute,
		Meter: job.NewMeter(t.Context(), job.Rows, 0)}
	t.Cleanup(m.Close)
	m.ok(m.Open(t.Context()))
	m.ok(m.Add(t.Context(), []mover.Table{{Name: "t", Copy: "t", In: []int{0, 1}, Address: "k", Placing: []string{"k"},
		Place: func(values []any) (int, error) {
			k, _ := catalog.Integer(values[0])
			return int(k % 2), nil
		}}}))
	return m
}

func (m move) catchUp() mover.Lag {
	m.Helper()
	lag, err := m.CatchUp(m.Context())
	m.ok(err)
	return lag
}

func (m move) wantLevel() {
	m.Helper()
	for i, target := range m.Targets {
		want, err := dialect.Texts(m.Context(), m.source, "SELECT * FROM t WHERE COALESCE(k, 0) % 2 = ? ORDER BY n", i)
		m.ok(err)
		got, err := dialect.Texts(m.Context(), target.Admin, "SELECT * FROM t ORDER BY n")
		m.ok(err)
		if len(want) == 0 || !slices.EqualFunc(got, want, slices.Equal) {
			m.Errorf("%s has\n%v, want\n%v", target.Name, got, want)
		}
	}
}

func TestMover(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		server := testserver.Start(t, k, testserver.BinlogArgs(k, 1)...)
		for name, test := range map[string]func(move){
			"ends level whatever is written between its chunks": randomWrites,
			"mends a copy that differs":                         damagedCopy,
			"keeps a locked row for the next round":             lockedRow,
			"follows the log into its next file":                nextFile,
		} {
			t.Run(name, func(t *testing.T) { t.Parallel(); test(newMove(t, k, server)) })
		}
	}, testserver.MySQL, testserver.MariaDB)
}

func randomWrites(m move) {
	random := rand.New(rand.NewPCG(1, 2))
	statements := []string{
		"REPLACE INTO t VALUES (%d, %d %% 30, %d)", "UPDATE t SET k = NULLIF(%[2]d %% 30, 0) WHERE n IN (%[1]d, %[3]d)",
		"UPDATE IGNORE t SET u = %[2]d WHERE n IN (%[1]d, %[3]d)", "DELETE FROM t WHERE n IN (%d, %d + %d)",
	}
	m.Between = func(context.Context) error {
		for range 10 {
			m.exec(m.source, fmt.Sprintf(statements[random.IntN(len(statements))], random.IntN(150), random.IntN(150), random.IntN(150)))
		}
		return nil
	}
	m.ok(m.Copy(m.Context()))
	m.ok(m.Follow(m.Context()))
	m.ok(m.Verify(m.Context()))
	m.catchUp()
	m.wantLevel()
}

func damagedCopy(m move) {
	m.ok(m.Copy(m.Context()))
	m.exec(m.Targets[0].Admin, "DELETE FROM t WHERE k IS NULL OR k = 2")
	m.exec(m.Targets[1].Admin, "UPDATE t SET u = NULL WHERE n = 1")
	m.exec(m.Targets[1].Admin, "INSERT INTO t VALUES (500, 999, 500)")
	m.ok(m.Follow(m.Context()))
	m.ok(m.Verify(m.Context()))
	m.wantLevel()
}

func lockedRow(m move) {
	m.ok(m.Copy(m.Context()))
	tx, err := m.source.Begin()
	m.ok(err)
	m.exec(tx, "UPDATE t SET u = 500 WHERE n = 1")
	m.ok(m.Follow(m.Context()))
	m.ok(m.Verify(m.Context()))
	if lag := m.catchUp(); lag.Locked != 1 {
		m.Errorf("with one row locked, the lag is %+v", lag)
	}
	m.ok(tx.Rollback()) // which the log does not show
	if lag := m.catchUp(); lag != (mover.Lag{Copied: 1}) {
		m.Errorf("once the row is free, the lag is %+v", lag)
	}
	m.wantLevel()
}

func nextFile(m move) {
	m.ok(m.Copy(m.Context()))
	m.ok(m.Follow(m.Context()))
	for range 2 {
		m.exec(m.source, "FLUSH BINARY LOGS")
		m.exec(m.source, "UPDATE t SET k = k + 1")
	}
	m.catchUp()
	m.wantLevel()
}
