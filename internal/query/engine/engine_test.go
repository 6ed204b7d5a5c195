package engine_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"testing"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/engine"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqlitedriver"
	"github.com/snowshard/snowshard/internal/txn/resolve"
	"github.com/snowshard/snowshard/internal/txn/session"
	"github.com/snowshard/snowshard/sharding"
)

// process is an engine with one session, and no driver above it. Seats is sharded by team, and bins lies at home.
type process struct {
	*testing.T
	*engine.Engine
	session *session.Session
}

func start(t *testing.T, dir string) process {
	cfg := sharding.Config{Driver: sqlitedriver.Name, Tables: []sharding.Table{{Name: "seats", Key: "team"}}}
	for _, name := range []string{"db0", "db1"} {
		cfg.Databases = append(cfg.Databases, sharding.Database{Name: name, DSN: filepath.Join(dir, name)})
	}
	p := process{T: t}
	cluster, err := sharding.Open(t.Context(), cfg)
	p.ok(err)
	f := fleet.Of(cluster.DB())
	p.Engine = &engine.Engine{
		Fleet: f, IDs: cluster, Described: describe.NewCache(),
		Limits: operator.Limits{MaxTables: 100, MaxHeldBytes: 1 << 20, MaxSpillBytes: 1 << 20},
	}
	p.session = session.New(&session.Shared{Fleet: f, Resolver: resolve.New(f.View, f.Membership, f.Connections)})
	t.Cleanup(func() { p.ok(errors.Join(p.session.Close(), cluster.Close())) })
	return p
}

func (p process) ok(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p process) try(ctx context.Context, statement string) error {
	_, err := p.Engine.Run(ctx, &engine.Request{Session: p.session, SQL: statement})
	return err
}

func (p process) fill() process {
	for _, statement := range []string{
		"CREATE TABLE seats (id INTEGER PRIMARY KEY, team INTEGER NOT NULL, n INTEGER UNIQUE)", "CREATE TABLE bins (k INTEGER)",
		"INSERT INTO seats (team, n) VALUES (1, 1), (2, 2), (3, 3), (4, 4)", "INSERT INTO bins VALUES (1), (2)",
	} {
		p.ok(p.try(p.Context(), statement))
	}
	return p
}

func (p process) query(query string) session.Rows {
	p.Helper()
	r, err := p.Engine.Run(p.Context(), &engine.Request{Session: p.session, SQL: query, Rows: true})
	p.ok(err)
	return r.Rows
}

// gives checks the first column of a query.
func (p process) gives(query, want string) {
	p.Helper()
	var got []driver.Value
	rows := p.query(query)
	row := make([]driver.Value, len(rows.Columns()))
	for err := rows.Next(row); !errors.Is(err, io.EOF); err = rows.Next(row) {
		p.ok(err)
		got = append(got, row[0])
	}
	p.ok(rows.Close())
	if fmt.Sprint(got) != want {
		p.Errorf("%s gave %v, want %s", query, got, want)
	}
}

func TestOnlyStatementsOnShardedTablesAreCounted(t *testing.T) {
	p := start(t, t.TempDir()).fill()
	routed, misses := p.Routed.Load(), p.PlanMisses.Load()
	p.gives("SELECT k FROM bins ORDER BY k", "[1 2]")
	p.gives("SELECT n FROM seats ORDER BY n", "[1 2 3 4]")
	p.gives("SELECT n FROM seats ORDER BY n", "[1 2 3 4]")
	if err := p.try(t.Context(), "UPDATE seats SET team = team + 1"); !errors.Is(err, refusal.Err) {
		t.Errorf("a change of key gave %v", err)
	}
	if got := fmt.Sprint(p.Routed.Load()-routed, p.PlanMisses.Load()-misses, p.Refused.Load()); got != "3 2 1" {
		t.Errorf("routed, planned and refused: %s", got)
	}
}

func TestWhatWouldHoldOnOneDatabaseOnlyIsRefused(t *testing.T) {
	p := start(t, t.TempDir())
	for _, statement := range []string{"BEGIN", "COMMIT", "ATTACH ':memory:' AS other"} {
		if err := p.try(t.Context(), statement); !errors.Is(err, refusal.Err) {
			t.Errorf("%s gave %v", statement, err)
		}
	}
	if err := p.try(engine.Options{Direct: true, Database: "db9"}.In(t.Context()), "SELECT 1"); !errors.Is(err, refusal.Err) {
		t.Errorf("an unknown database gave %v", err)
	}
}

func TestAStatementIsPlannedAgainUnderANewerCatalog(t *testing.T) {
	dir := t.TempDir()
	early := start(t, dir)
	start(t, dir).fill()
	early.gives("SELECT COUNT(*) FROM seats", "[4]")
}

func TestAnExplainedWriteChangesNothing(t *testing.T) {
	p := start(t, t.TempDir()).fill()
	var plan operator.Description
	_, err := p.Engine.Run(t.Context(), &engine.Request{Session: p.session, SQL: "DELETE FROM seats WHERE n = 2", Explain: &plan})
	if p.ok(err); len(plan.Inputs) == 0 {
		t.Errorf("the plan is %+v", plan)
	}
	p.gives("SELECT COUNT(*) FROM seats", "[4]")
}

func TestADeclinedWriteStartsAgainWithNothingDone(t *testing.T) {
	p := start(t, t.TempDir()).fill()
	// The first row is stored before the second proves to clash.
	p.ok(p.try(t.Context(), "INSERT OR IGNORE INTO seats (team, n) VALUES (1, NULL), (1, 1) ON CONFLICT (n) DO UPDATE SET n = n + 10"))
	p.gives("SELECT n FROM seats ORDER BY n", "[<nil> 2 3 4 11]")
}

func TestNoScratchTableIsLeftBehind(t *testing.T) {
	p := start(t, t.TempDir()).fill()
	const left = "SELECT COUNT(*) FROM sqlite_temp_master WHERE name LIKE 'snowshard%'"
	if err := p.try(t.Context(), "UPDATE seats SET n = n / 2"); err == nil {
		t.Error("two rows took one value")
	}
	p.gives(left, "[0]")
	// SQLite drops no table while a result is open.
	open := p.query("SELECT k FROM bins")
	p.ok(open.Next(make([]driver.Value, 1)))
	p.ok(p.try(t.Context(), "UPDATE seats SET n = n + 10"))
	p.ok(open.Close())
	p.ok(p.try(t.Context(), "UPDATE seats SET n = n + 10"))
	p.gives(left, "[0]")
	p.gives("SELECT n FROM seats ORDER BY n", "[21 22 23 24]")
}
