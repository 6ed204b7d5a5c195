package migrations_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func TestMain(m *testing.M) {
	if plan := os.Getenv(childVariable); plan != "" {
		runChild(plan)
		return
	}
	testserver.Main(m)
}

var (
	ctx     = context.Background()
	january = time.Date(2025, time.January, 2, 0, 0, 0, 0, time.UTC)
	april   = time.Date(2025, time.April, 15, 12, 0, 0, 0, time.UTC)
	servers = []testserver.Kind{testserver.MySQL, testserver.MariaDB}
	rules   = []sharding.Table{{Name: "orders", Key: "user_id"}, {Name: "items", Parent: "order_id"}}
)

const (
	createOrders = "CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, total INT)"
	createItems  = "CREATE TABLE items (id BIGINT NOT NULL PRIMARY KEY, order_id BIGINT)"
)

// site is one process's view of a fleet, which by default began in March 2025 and lives in April.
type site struct {
	testing.TB
	kind    testserver.Kind
	cfg     sharding.Config
	offset  *atomic.Int64
	direct  []*sql.DB
	cluster *sharding.Cluster
	db, ddl *sql.DB
}

func newSite(tb testing.TB, k testserver.Kind, databases int, change ...func(*sharding.Config)) *site {
	tb.Helper()
	return unopened(tb, k, databases).reopen(change...)
}

func unopened(tb testing.TB, k testserver.Kind, databases int) *site {
	s := &site{TB: tb, kind: k, offset: new(atomic.Int64)}
	s.setClock(april)
	s.cfg = sharding.Config{Driver: k.Driver(), Tables: rules, Since: april.AddDate(0, -1, 0), CatalogTrust: 500 * time.Millisecond,
		TableRows: 1, Now: func() time.Time { return time.Now().Add(time.Duration(s.offset.Load())) }}
	for range databases {
		s.addDatabase()
	}
	return s
}

func (s *site) setClock(now time.Time) { s.offset.Store(int64(time.Until(now))) }

func (s *site) addDatabase() {
	dsn := s.kind.NewDatabase(s)
	s.cfg.Databases = append(slices.Clone(s.cfg.Databases), sharding.Database{Name: fmt.Sprint("db", len(s.direct)), DSN: dsn})
	s.direct = append(s.direct, s.kind.Open(s, dsn))
}

// reopen stands for another process.
func (s site) reopen(changes ...func(*sharding.Config)) *site {
	s.Helper()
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

func noRollover(cfg *sharding.Config) { cfg.NoRollover = true }
func noRules(cfg *sharding.Config)    { cfg.Tables = nil }

func each(t *testing.T, test func(t *testing.T, k testserver.Kind), kinds ...testserver.Kind) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) { t.Parallel(); test(t, k) }, kinds...)
}

func (s *site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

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

func (s *site) order(user int) idgen.ID {
	s.Helper()
	return s.insert("INSERT INTO orders (user_id, total) VALUES (?, 1)", user)
}

func (s *site) rows(db *sql.DB, query string, args ...any) (lines []string) {
	s.Helper()
	rows, err := dialect.Texts(ctx, db, query, args...)
	if err != nil {
		s.Fatalf("%s: %v", query, err)
	}
	for _, row := range rows {
		lines = append(lines, strings.Join(row, " "))
	}
	return lines
}

func (s *site) want(result any, query string, args ...any) {
	s.Helper()
	if got := strings.Join(s.rows(s.db, query, args...), ", "); got != fmt.Sprint(result) {
		s.Errorf("%s %v gave %q, want %q", query, args, got, fmt.Sprint(result))
	}
}

func (s *site) refused(err error, words string) {
	s.Helper()
	if !errors.Is(err, sharding.ErrUnsupported) || !strings.Contains(err.Error(), words) {
		s.Errorf("got %v, want a refusal that says %q", err, words)
	}
}

func failure(_ sql.Result, err error) error { return err }

// tables lists, over a direct connection, a database's tables that match a pattern.
func (s *site) tables(database int, pattern string) []string {
	s.Helper()
	query := "SHOW TABLES"
	if s.kind == testserver.SQLite {
		query = "SELECT name FROM sqlite_master WHERE type = 'table'"
	}
	names := slices.DeleteFunc(s.rows(s.direct[database], query), func(name string) bool {
		return !regexp.MustCompile(pattern).MatchString(name)
	})
	slices.Sort(names)
	return names
}

// named is the present name of a physical table, whatever generation that is in.
func (s *site) named(table string) string {
	s.Helper()
	found := s.tables(0, "^"+table+`(g\d+)?$`)
	if len(found) != 1 {
		s.Fatalf("home has %v for %s", found, table)
	}
	return found[0]
}

func (s *site) wantTables(pattern string, want ...string) {
	s.Helper()
	for database := range s.direct {
		if got := s.tables(database, pattern); !slices.Equal(got, want) {
			s.Errorf("db%d has %v, want %v", database, got, want)
		}
	}
}

// with counts the physical tables of orders that have a column.
func (s *site) with(column string) (n int) {
	for database, db := range s.direct {
		for _, table := range s.tables(database, "^orders_") {
			if _, err := db.Exec("SELECT " + column + " FROM " + table); err == nil {
				n++
			}
		}
	}
	return n
}

func (s *site) problems() (found []string) {
	s.Helper()
	problems, err := migrations.Check(ctx, s.cluster)
	s.ok(err)
	for _, p := range problems {
		found = append(found, fmt.Sprintf("%s %s.%s: %s", p.Kind, p.Database, p.Table, p.Detail))
	}
	return found
}

// wantProblems takes a pattern for each problem, in order.
func (s *site) wantProblems(patterns ...string) {
	s.Helper()
	found := s.problems()
	if !slices.EqualFunc(found, patterns, func(problem, pattern string) bool { return regexp.MustCompile(pattern).MatchString(problem) }) {
		s.Errorf("Check found %q, want %q", found, patterns)
	}
}

func eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestClosingTheClusterClosesItsMigrationHandles(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Run("use", func(t *testing.T) {
		s := newSite(t, testserver.SQLite, 2)
		s.run(migrations.DB(s.cluster), createOrders)
	})
	goleak.VerifyNone(t, before)
}
