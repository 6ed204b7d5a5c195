package sharding_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// The tests' clusters live on 15 April 2025 and, by default, began in January.
var (
	today   = time.Date(2025, time.April, 15, 12, 0, 0, 0, time.UTC)
	january = time.Date(2025, time.January, 2, 0, 0, 0, 0, time.UTC)
	started = time.Now()
)

func now() time.Time { return today.Add(time.Since(started)) }

var rules = []sharding.Table{
	{Name: "orders", Key: "user_id"},
	{Name: "items", Parent: "order_id"},
	{Name: "events"},
}

// shop is a cluster beside its oracle: the same tables, plain, on the same kind of server.
type shop struct {
	testing.TB
	kind    testserver.Kind
	cfg     sharding.Config
	cluster *sharding.Cluster
	db      *sql.DB
	plain   *sql.DB
	direct  []*sql.DB
	trace   *recorder
	serial  int
}

func newConfig(tb testing.TB, k testserver.Kind, databases int) sharding.Config {
	cfg := sharding.Config{Driver: k.Driver(), Tables: rules, Since: january, TableRows: 1, Now: now}
	for i := range databases {
		cfg.Databases = append(cfg.Databases, sharding.Database{Name: fmt.Sprint("db", i), DSN: k.NewDatabase(tb)})
	}
	return cfg
}

func open(tb testing.TB, cfg sharding.Config) *sharding.Cluster {
	tb.Helper()
	cluster, err := sharding.Open(context.Background(), cfg)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { cluster.Close() })
	return cluster
}

// newShop has three databases and the named tables, with few columns and no rows.
func newShop(tb testing.TB, k testserver.Kind, change func(*sharding.Config), tables ...string) *shop {
	tb.Helper()
	s := &shop{TB: tb, kind: k, cfg: newConfig(tb, k, 3), trace: &recorder{}}
	if s.cfg.Tracer = s.trace; change != nil {
		change(&s.cfg)
	}
	s.cluster = open(tb, s.cfg)
	s.db, s.plain = s.cluster.DB(), k.Open(tb, k.NewDatabase(tb))
	for _, d := range s.cfg.Databases {
		if d.DSN != "" {
			s.direct = append(s.direct, k.Open(tb, d.DSN))
		}
	}
	for _, table := range tables {
		s.create(map[string]string{
			"orders": "CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, status VARCHAR(20), total BIGINT)",
			"items":  "CREATE TABLE items (id BIGINT NOT NULL PRIMARY KEY, order_id BIGINT, qty INT)",
			"events": "CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, n BIGINT)",
			"users":  "CREATE TABLE users (id BIGINT NOT NULL PRIMARY KEY, name VARCHAR(20))",
		}[table])
	}
	return s
}

func (s *shop) create(ddl string) {
	s.Helper()
	db := migrations.DB(s.cluster)
	defer db.Close()
	s.exec(db, ddl)
	s.exec(s.plain, ddl)
}

func (s *shop) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// runner is a *sql.DB, a *sql.Conn or a *sql.Tx.
type runner interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

func (s *shop) exec(on runner, query string, args ...any) int64 {
	s.Helper()
	result, err := on.ExecContext(context.Background(), query, args...)
	if err != nil {
		s.Fatalf("%s: %v", query, err)
	}
	n, err := result.RowsAffected()
	s.ok(err)
	return n
}

// both runs a write on the cluster and the oracle, which must affect as many rows.
func (s *shop) both(query string, args ...any) int64 {
	s.Helper()
	got, want := s.exec(s.db, query, args...), s.exec(s.plain, query, args...)
	if got != want {
		s.Fatalf("%s affected %d rows, and on one table %d", query, got, want)
	}
	return got
}

func (s *shop) begin(opts ...sql.TxOptions) *sql.Tx {
	s.Helper()
	tx, err := s.db.BeginTx(context.Background(), &append(opts, sql.TxOptions{})[0])
	s.ok(err)
	s.Cleanup(func() { tx.Rollback() })
	return tx
}

// id makes a new ID in a database, a number of months after January.
func (s *shop) id(database, month int) int64 {
	s.serial++
	id, err := idgen.Classic().Compose(idgen.Parts{
		Time: january.AddDate(0, month, 0).Add(time.Duration(s.serial) * time.Second), Shard: database,
	})
	s.ok(err)
	return int64(id)
}

// databaseOf is where a user's orders belong.
func (s *shop) databaseOf(user int64) int {
	id, err := s.cluster.NewID(context.Background(), "orders", user)
	s.ok(err)
	return idgen.Classic().Decode(id).Shard
}

// userIn is the lowest user whose orders belong in a database.
func (s *shop) userIn(database int) int64 {
	user := int64(1)
	for s.databaseOf(user) != database {
		user++
	}
	return user
}

// table is a result, with every value as text.
type table struct {
	names, types []string
	rows         []string
}

func read(rows *sql.Rows, err error) (t table, _ error) {
	if err != nil {
		return t, err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return t, err
	}
	values, pointers := make([]any, len(columns)), make([]any, len(columns))
	for i, c := range columns {
		t.names, t.types, pointers[i] = append(t.names, c.Name()), append(t.types, c.DatabaseTypeName()), &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(pointers...); err != nil {
			return t, err
		}
		var row strings.Builder
		for _, v := range values {
			switch v := v.(type) {
			case []byte, string:
				fmt.Fprintf(&row, "'%s'|", v)
			case float64:
				fmt.Fprintf(&row, "%.11gf|", v+0)
			default:
				fmt.Fprintf(&row, "%v|", v)
			}
		}
		t.rows = append(t.rows, row.String())
	}
	return t, rows.Err()
}

func (s *shop) query(on runner, query string, args ...any) []string {
	s.Helper()
	t, err := read(on.QueryContext(context.Background(), query, args...))
	if err != nil {
		s.Fatalf("%s: %v", query, err)
	}
	return t.rows
}

func (s *shop) number(on runner, query string, args ...any) (n int64) {
	s.Helper()
	rows, err := on.QueryContext(context.Background(), query, args...)
	s.ok(err)
	defer rows.Close()
	if !rows.Next() {
		s.Fatalf("%s: no row: %v", query, rows.Err())
	}
	s.ok(rows.Scan(&n))
	return n
}

// differ says how two results differ, or nothing.
func differ(got, want table, ordered bool) string {
	if !ordered {
		slices.Sort(got.rows)
		slices.Sort(want.rows)
	}
	switch {
	case !slices.Equal(got.names, want.names):
		return fmt.Sprintf("columns %q, want %q", got.names, want.names)
	case !slices.Equal(got.types, want.types):
		return fmt.Sprintf("types %q, want %q", got.types, want.types)
	case slices.Equal(got.rows, want.rows):
		return ""
	}
	i := 0
	for i < min(len(got.rows), len(want.rows)) && got.rows[i] == want.rows[i] {
		i++
	}
	return fmt.Sprintf("%d rows, want %d; from row %d:\n got  %q\n want %q", len(got.rows), len(want.rows), i,
		got.rows[i:min(i+4, len(got.rows))], want.rows[i:min(i+4, len(want.rows))])
}

// same checks a read against the oracle, in order if it has an ORDER BY.
func (s *shop) same(query string, args ...any) {
	s.Helper()
	want, err := read(s.plain.Query(query, args...))
	if err != nil {
		s.Fatalf("on one table, %s: %v", query, err)
	}
	got, err := read(s.db.Query(query, args...))
	if err != nil {
		s.Errorf("%.300s: %v", query, err)
	} else if diff := differ(got, want, strings.Contains(query, "ORDER BY")); diff != "" {
		s.Errorf("%.300s: %s", query, diff)
	}
}

// refused checks that a statement is refused with a message that holds advice.
func (s *shop) refused(on runner, advice, query string, args ...any) {
	s.Helper()
	_, err := on.ExecContext(context.Background(), query, args...)
	if !errors.Is(err, sharding.ErrUnsupported) || !strings.Contains(err.Error(), advice) {
		s.Errorf("%.200s: got %v, want a refusal that says %q", query, err, advice)
	}
}

// stored reads a logical table over direct connections, and checks that each row
// lies in the database and table that its ID's bits name.
func (s *shop) stored(logical string) (rows []string) {
	s.Helper()
	for database, db := range s.direct {
		for month := s.cfg.Since; month.Before(today.AddDate(0, 1, 0)); month = month.AddDate(0, 1, 0) {
			name := logical + month.Format("_200601")
			for _, row := range s.query(db, "SELECT * FROM "+name) {
				id, err := idgen.Parse(row[:strings.Index(row, "|")])
				s.ok(err)
				if parts := idgen.Classic().Decode(id); parts.Shard != database || parts.Time.Month() != month.Month() {
					s.Errorf("row %d of shard %d and %v lies in db%d.%s", id, parts.Shard, parts.Time, database, name)
				}
				rows = append(rows, row)
			}
		}
	}
	slices.Sort(rows)
	return rows
}

// agrees checks what is stored against the oracle.
func (s *shop) agrees(logical string) {
	s.Helper()
	if diff := differ(table{rows: s.stored(logical)}, table{rows: s.query(s.plain, "SELECT * FROM "+logical)}, false); diff != "" {
		s.Errorf("%s holds %s", logical, diff)
	}
}

// recorder is a Tracer that keeps what was sent.
type recorder struct {
	mu    sync.Mutex
	steps []sharding.Step
	open  int
}

func (r *recorder) Start(ctx context.Context, step sharding.Step) context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.steps, r.open = append(r.steps[max(0, len(r.steps)-2000):], step), r.open+1
	return ctx
}

func (r *recorder) End(context.Context, sharding.Step, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open--
}

// take returns the statements since the last call that match a pattern, as "db0: SQL".
func (r *recorder) take(pattern string) (sent []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	matcher := regexp.MustCompile(pattern)
	for _, step := range r.steps {
		if line := step.Database + ": " + step.SQL; matcher.MatchString(line) {
			sent = append(sent, line)
		}
	}
	r.steps = nil
	return sent
}

func eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(60 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

var servers = []testserver.Kind{testserver.MySQL, testserver.MariaDB}
