package reshard_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

func TestMain(m *testing.M) {
	_ = mysql.SetLogger(&mysql.NopLogger{})
	if dsns := os.Getenv(splitterVariable); dsns != "" {
		runSplitter(strings.Fields(dsns))
		return
	}
	testserver.Main(m)
}

var (
	ctx   = context.Background()
	april = time.Date(2025, time.April, 15, 12, 0, 0, 0, time.UTC)
)

// servers are those of the fleet's first databases, and of the targets. Without them, databases lie on the server that all tests share.
type servers struct {
	kind     testserver.Kind
	old, new *testserver.Server
}

func startServers(tb testing.TB, k testserver.Kind, args ...string) servers {
	start := func(id int) *testserver.Server {
		return testserver.Start(tb, k, append(testserver.BinlogArgs(k, id), args...)...)
	}
	return servers{k, start(1), start(2)}
}

func eachKind(t *testing.T, test func(t *testing.T, on servers)) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		test(t, startServers(t, k))
	}, testserver.MySQL, testserver.MariaDB)
}

// site is one process's view of a fleet that began in March 2025 and lives in April.
type site struct {
	testing.TB
	servers
	cfg     sharding.Config
	offset  *atomic.Int64
	cluster *sharding.Cluster
	db, ddl *sql.DB
}

// unopened has two databases with all the shards.
func unopened(tb testing.TB, on servers, tables ...sharding.Table) *site {
	s := &site{TB: tb, servers: on, offset: new(atomic.Int64)}
	s.setClock(april)
	s.cfg = sharding.Config{Driver: on.kind.Driver(), AllShards: true, Tables: tables, Since: april.AddDate(0, -1, 0), TableRows: 1,
		CatalogTrust: time.Second, Now: func() time.Time { return time.Now().Add(time.Duration(s.offset.Load())) }}
	s.add(on.old, "db0", "db1")
	return s
}

func (s *site) setClock(now time.Time) { s.offset.Store(int64(time.Until(now))) }

func (s *site) add(on *testserver.Server, names ...string) {
	for _, name := range names {
		newDatabase := s.kind.NewDatabase
		if on != nil {
			newDatabase = on.NewDatabase
		}
		s.cfg.Databases = append(slices.Clone(s.cfg.Databases), sharding.Database{Name: name, DSN: newDatabase(s)})
	}
}

// reopen stands for another process.
func (s site) reopen(changes ...func(*sharding.Config)) *site {
	s.Helper()
	s.cfg.Databases, s.cfg.Tables = slices.Clone(s.cfg.Databases), slices.Clone(s.cfg.Tables)
	for _, change := range changes {
		change(&s.cfg)
	}
	var err error
	s.cluster, err = sharding.Open(ctx, s.cfg)
	s.ok(err)
	s.Cleanup(func() { s.cluster.Close() })
	s.db, s.ddl = s.cluster.DB(), migrations.DB(s.cluster)
	return &s
}

// withTargets restarts a process with new databases in its config.
func (s site) withTargets(names ...string) *site {
	s.ok(s.cluster.Close())
	s.add(s.new, names...)
	return s.reopen()
}

func without(name string) func(*sharding.Config) {
	return func(cfg *sharding.Config) {
		cfg.Databases = slices.DeleteFunc(cfg.Databases, func(d sharding.Database) bool { return d.Name == name })
	}
}

func (s *site) direct(name string) *sql.DB {
	return s.kind.Open(s, s.cfg.Databases[slices.IndexFunc(s.cfg.Databases, func(d sharding.Database) bool { return d.Name == name })].DSN)
}

func (s *site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) fails(err error, words ...string) {
	s.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			s.Errorf("got %v, want an error that says %q", err, word)
		}
	}
}

func failure(_ sql.Result, err error) error { return err }

func (s *site) run(db *sql.DB, statements ...string) {
	s.Helper()
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			s.Fatalf("%s: %v", statement, err)
		}
	}
}

func (s *site) insert(query string, args ...any) idgen.ID {
	s.Helper()
	result, err := s.db.Exec(query, args...)
	s.ok(err)
	id, err := result.LastInsertId()
	s.ok(err)
	return idgen.ID(id)
}

func (s *site) text(db dialect.Querier, query string, args ...any) string {
	s.Helper()
	rows, err := dialect.Texts(ctx, db, query, args...)
	if err != nil {
		s.Fatalf("%s: %v", query, err)
	}
	var lines []string
	for _, row := range rows {
		lines = append(lines, strings.Join(row, " "))
	}
	return strings.Join(lines, "\n")
}

func (s *site) want(result any, query string, args ...any) {
	s.Helper()
	if got := s.text(s.db, query, args...); got != fmt.Sprint(result) {
		s.Errorf("%s %v gave %q, want %q", query, args, got, fmt.Sprint(result))
	}
}

func (s *site) wantSound() {
	s.Helper()
	problems, err := migrations.Check(ctx, s.cluster)
	s.ok(err)
	if len(problems) > 0 {
		s.Errorf("Check found %+v", problems)
	}
	s.ok(s.cluster.Health(ctx))
}

// at returns a context under which a split calls do the first time that it reports a step.
func at(ctx context.Context, steps map[reshard.Step]func()) context.Context {
	return reshard.WithProgress(ctx, func(p reshard.Progress) {
		if do := steps[p.Step]; do != nil {
			delete(steps, p.Step)
			do()
		}
	})
}

// stopAt runs a split until it reports a step.
func (s *site) stopAt(step reshard.Step, from string, to ...string) {
	s.Helper()
	stopping, stop := context.WithCancel(ctx)
	defer stop()
	s.fails(reshard.Split(at(stopping, map[reshard.Step]func(){step: stop}), s.cluster, from, to...), "again")
}

// orders has an order with a total of 1 for each of 60 users.
func orders(tb testing.TB, on servers) *site {
	s := unopened(tb, on, sharding.Table{Name: "orders", Key: "user_id"}).reopen()
	s.run(s.ddl, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, total INT, CONSTRAINT paid CHECK (total > 0))")
	for user := range 60 {
		s.insert("INSERT INTO orders (user_id, total) VALUES (?, 1)", user)
	}
	return s
}

// orderIn finds the order of a database that has the lowest ID.
func (s *site) orderIn(database string) (id idgen.ID) {
	s.Helper()
	s.ok(s.direct(database).QueryRow("SELECT MIN(id) FROM orders_202504").Scan(&id))
	return id
}
