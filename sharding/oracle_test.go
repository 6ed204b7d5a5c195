package sharding_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"pgregory.net/rapid"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

var (
	statements = flag.Int("statements", 200, "generated statements for each kind of server")
	from       = flag.Int("from", 0, "the number of the first generated statement")
	mostWrong  = flag.Int("wrong", 5, "differing statements after which a test of generated ones stops")
	seed       = flag.Int("seed", 1, "of the generated data and statements")
)

// stock is a shop with rows of every awkward kind.
type stock struct {
	*shop
	orders, items []int64
}

var texts = []string{"", "a", "A", "a ", "a\t", "ab", "B", "b", "c", "C", "é", "e", "Z", "10", "9", "it's", "日本"}

// fleetShape says what a stock's cluster is like.
type fleetShape struct {
	databases int
	// grown has the last database activated when half the rows are in.
	grown bool
	// options are added to every DSN, the oracle's too.
	options string
	// maxHeld is Config.MaxHeldBytes.
	maxHeld int
	// oneTable leaves Config.TableRows at its default, so that all months share a table.
	oneTable bool
	// uneven gives orders and items two tables of several months each, which start in different months.
	uneven bool
}

func newStock(tb testing.TB, k testserver.Kind, seed uint64) *stock {
	return newStockOn(tb, k, seed, fleetShape{databases: 3})
}

func newStockOn(tb testing.TB, k testserver.Kind, seed uint64, shape fleetShape) *stock {
	var all []sharding.Database
	s := &stock{shop: newShop(tb, k, func(c *sharding.Config) {
		all = append(c.Databases, newConfig(tb, k, max(shape.databases, 3)-3).Databases...)[:shape.databases]
		for i := range all {
			all[i].Name, all[i].DSN = fmt.Sprint("db", i), all[i].DSN+shape.options
		}
		if c.Databases, c.MaxHeldBytes = all, shape.maxHeld; shape.grown {
			c.Databases, c.CatalogTrust = all[:len(all)-1], 300*time.Millisecond
		}
		if shape.oneTable || shape.uneven {
			c.TableRows = 0
		}
		if shape.uneven {
			c.Now = monthsBefore(3)
		}
	})}
	s.plain = s.steadyOracle(shape.options)
	// name is case-blind, code is binary, and pad pads with spaces.
	name, code, pad := "VARCHAR(20) CHARACTER SET utf8mb4", "VARCHAR(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
		"VARCHAR(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci"
	tier, at := "ENUM('low','mid','high')", "DATETIME(3)"
	if k == testserver.SQLite {
		name, code, pad, tier, at = "TEXT COLLATE NOCASE", "TEXT", "TEXT COLLATE RTRIM", "TEXT", "DATETIME"
	}
	s.create("CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, status VARCHAR(10), " +
		"total DECIMAL(10,2), qty INT, ratio DOUBLE, " +
		"name " + name + ", code " + code + ", pad " + pad + ", tier " + tier + ", made " + at + ", day DATE, bits VARBINARY(8))")
	s.create("CREATE TABLE items (id BIGINT NOT NULL PRIMARY KEY, order_id BIGINT, sku VARCHAR(10), n INT)")
	s.create("CREATE TABLE users (id BIGINT NOT NULL PRIMARY KEY, nick " + name + ", level INT)")
	if shape.uneven {
		s.startTablesUnevenly()
	}

	r := rand.New(rand.NewPCG(seed, 0))
	maybe := func(v any) any {
		if r.IntN(8) == 0 {
			return nil
		}
		return v
	}
	text := func() any { return maybe(texts[r.IntN(len(texts))]) }
	for user := range 10 {
		s.both("INSERT INTO users VALUES (?, ?, ?)", user+1, text(), r.IntN(3))
	}
	for i := range 90 {
		if shape.grown && i == 45 {
			s.grow(all)
		}
		user := int64(1 + r.IntN(12))
		database := s.databaseOf(user)
		id := s.id(database, r.IntN(4))
		s.orders = append(s.orders, id)
		s.both("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", id, maybe(user),
			maybe([]string{"new", "paid", "sent"}[r.IntN(3)]), maybe(fmt.Sprint(float64(r.IntN(800)-200)/4)),
			maybe(r.IntN(9)-2), maybe(float64(r.IntN(64)-20)/8),
			text(), text(), text(), maybe([]string{"low", "mid", "high"}[r.IntN(3)]),
			maybe(fmt.Sprintf("202%d-0%d-11 0%d:30:00.%d25", 3+r.IntN(2), 1+r.IntN(3), r.IntN(3), r.IntN(2))),
			maybe(fmt.Sprintf("2024-02-0%d", 1+r.IntN(5))),
			maybe([]byte{byte(r.IntN(3) * 127), byte(r.IntN(2))}[:1+r.IntN(2)]))
		for range r.IntN(3) {
			s.items = append(s.items, s.id(database, r.IntN(4)))
			s.both("INSERT INTO items VALUES (?, ?, ?, ?)", s.items[len(s.items)-1], maybe(id), fmt.Sprint("s", r.IntN(4)), maybe(r.IntN(5)))
		}
	}
	s.addEvents(r, shape.databases)
	return s
}

func monthsBefore(n int) func() time.Time { return func() time.Time { return now().AddDate(0, -n, 0) } }

// startTablesUnevenly lives from January until today. Orders start a table in March, and items in April.
func (s *shop) startTablesUnevenly() {
	const auto, month = sharding.Auto, sharding.Month
	for i, periods := range [][2]sharding.Period{{month, auto}, {auto, month}, {auto, auto}} {
		s.ok(s.cluster.Close())
		s.cfg.Now, s.cfg.Tables = monthsBefore(2-i), slices.Clone(rules)
		s.cfg.Tables[0].Period, s.cfg.Tables[1].Period = periods[0], periods[1]
		s.cluster = open(s, s.cfg)
	}
	s.db = s.cluster.DB()
	for _, table := range []string{"orders_202501", "orders_202503", "items_202501", "items_202504"} {
		s.query(s.direct[0], "SELECT 1 FROM "+table)
	}
}

// steadyOracle opens an empty plain database with DSN options.
func (s *shop) steadyOracle(options string) *sql.DB {
	switch s.kind {
	case testserver.MySQL: // 8.4.2 can drop the WHERE of a semijoin in the ON of a LEFT JOIN
		options += "&optimizer_switch=%27semijoin%3Doff%27"
	case testserver.MariaDB: // 10.11 overlooks a NULL in a materialized subquery, for a value out of its column's range
		options += "&optimizer_switch=%27materialization%3Doff%27"
	}
	return s.kind.Open(s, s.kind.NewDatabase(s)+options)
}

func (s *shop) grow(all []sharding.Database) {
	s.ok(s.cluster.Close())
	s.cfg.Databases = all
	s.cluster = open(s, s.cfg)
	s.db, s.direct = s.cluster.DB(), append(s.direct, s.kind.Open(s, all[len(all)-1].DSN))
	s.ok(migrations.Activate(context.Background(), s.cluster, all[len(all)-1].Name))
}

// addEvents makes a table whose rows lie anywhere, with the types that orders lack.
func (s *stock) addEvents(r *rand.Rand, databases int) {
	columns := [][2]string{
		{"actor BIGINT", "1|2|3|4|5|6|7|8|9|12"}, {"kind VARCHAR(20)", "'a'|'A'|'é'|'b'|'paid'|'日本'"}, {"single FLOAT", "0.1|16777216|-3.25"},
		{"flag TINYINT(1) DEFAULT 1", "0|1|2"}, {"stamp TIMESTAMP NULL", "'2024-01-01 00:00:00'|'2024-03-31 02:30:00'"}, {"hid INT", "1|2|3|9"},
	}
	if s.kind != testserver.SQLite {
		columns[len(columns)-1][0] += " INVISIBLE"
		columns = append(columns, [][2]string{
			{"huge BIGINT UNSIGNED", "0|18446744073709551615|5"}, {"mask BIT(10)", "1|512|49"}, {"tags SET('z','a')", "'z'|'a'|'z,a'|''"},
			{"doc JSON", `'{"k": 1}'|'{"k": 2.5}'|'[1]'`}, {"span TIME(1)", "'-100:00:00'|'09:00:00.5'"}, {"yr YEAR", "1999|2024"},
			{"latin CHAR(4) CHARACTER SET latin1", "'å'|'z'|''"},
		}...)
	}
	ddl, names := "CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, order_id BIGINT", "id, order_id"
	for _, c := range columns {
		ddl, names = ddl+", "+c[0], names+", "+strings.Fields(c[0])[0]
	}
	s.create(ddl + ")")
	rows := make([]string, 40)
	for i := range rows {
		rows[i] = fmt.Sprint("(", s.id(i%databases, r.IntN(4)), ", ", s.orders[r.IntN(len(s.orders))])
		for _, c := range columns {
			values := append(strings.Split(c[1], "|"), "NULL")
			rows[i] += ", " + values[r.IntN(len(values))]
		}
		rows[i] += ")"
	}
	s.both("INSERT INTO events (" + names + ") VALUES " + strings.Join(rows, ", "))
}

// errorCode is a server's number for an error, or the words that SQLite's begins with.
func errorCode(err error) string {
	var server *mysql.MySQLError
	if errors.As(err, &server) {
		return fmt.Sprint(server.Number)
	}
	code, _, _ := strings.Cut(fmt.Sprint(err), ":")
	return code
}

// compare runs a statement on the fast and on the general path, and says how either differs from one plain table.
func (s *shop) compare(st statement) (problem string, valid bool) {
	guarded := st
	guarded.text = strings.ReplaceAll(st.text, endOfIn, fleet.Of(s.cluster.DB()).Dialect.NoIndexLookup())
	want, wantErr := guarded.run(s.plain)
	for _, st.general = range []bool{false, true} {
		s.trace.take("^$")
		got, gotErr := st.run(s.db)
		if s.kind == testserver.SQLite && lacksCommitOrder(gotErr) {
			continue // as the manual says of a fleet without XA
		}
		if errorCode(gotErr) != errorCode(wantErr) {
			problem = fmt.Sprintf("got %v, and on one table %v", gotErr, wantErr)
		} else if wantErr == nil {
			problem = differ(got, want, st.ordered)
		}
		if problem != "" && gotErr == nil && st.secondOpinion != nil {
			if other, err := guarded.run(st.secondOpinion); err == nil && differ(got, other, st.ordered) == "" {
				continue
			}
		}
		if problem != "" {
			sent := s.trace.take("SELECT|UPDATE|DELETE|INSERT")
			return fmt.Sprintf("%v\n%s\nlast sent: %.1500s", st, problem, sent[max(0, len(sent)-1):]), wantErr == nil
		}
	}
	return "", wantErr == nil
}

// judgeEach compares generated statements. None may be refused or differ, and all but a share must be valid.
func (s *shop) judgeEach(t *testing.T, first, count int, invalidShare float64, generate func(number int) statement) {
	var invalid, wrong int
	for i := first; i < first+count && wrong < *mostWrong; i++ {
		problem, valid := s.compare(generate(i))
		if !valid {
			invalid++
		}
		if problem != "" {
			wrong++
			t.Errorf("statement %d: %s", i, problem)
		}
	}
	t.Logf("%d statements: %d wrong or refused, %d fail on one table too", count, wrong, invalid)
	if float64(invalid) > invalidShare*float64(count+20) {
		t.Error("too few statements were compared")
	}
	eventually(t, "every traced statement has ended", func() bool {
		s.trace.mu.Lock()
		defer s.trace.mu.Unlock()
		return s.trace.open == 0
	})
}

func (s *stock) judge(t *testing.T, first, count int) {
	generator := rapid.Custom(s.statement)
	s.judgeEach(t, first, count, 0.1, func(number int) statement { return generator.Example(*seed*10_000_000 + number) })
	s.same("SELECT * FROM orders")
}

func TestGeneratedStatementsAnswerAsOneTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newStock(t, k, uint64(*seed))
		s.judge(t, *from, *statements)
		s.agrees("orders")
	})
}

// The same statements get the same verdict, an answer, however many databases there are.
func TestNoStatementIsRefusedByLuck(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		for _, shape := range []fleetShape{
			{databases: 1}, {databases: 2}, {databases: 5}, {databases: 2, grown: true}, {databases: 5, grown: true},
		} {
			t.Run(fmt.Sprintf("%d databases, grown %v", shape.databases, shape.grown), func(t *testing.T) {
				newStockOn(t, k, uint64(*seed), shape).judge(t, *from+1_000_000, *statements/4)
			})
		}
	}, testserver.SQLite, testserver.MySQL)
}

func TestGeneratedStatementsAnswerAsOneTableWhenMonthsShareOne(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		newStockOn(t, k, uint64(*seed), fleetShape{databases: 3, oneTable: true}).judge(t, *from+4_000_000, *statements/4)
		newStockOn(t, k, uint64(*seed), fleetShape{databases: 3, uneven: true}).judge(t, *from+5_000_000, *statements/4)
	})
}

func TestGeneratedStatementsThatSpillAnswerAsOneTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		newStockOn(t, k, uint64(*seed), fleetShape{databases: 3, maxHeld: 400}).judge(t, *from+2_000_000, *statements/4)
	})
}

func TestDSNOptionsChangeNoCarriedValue(t *testing.T) {
	for _, options := range []string{
		"&tinyInt1IsBool=true&columnsWithAlias=true&loc=Europe%2FBerlin&clientFoundRows=true",
		"&interpolateParams=true&parseTime=false&sql_mode=''&div_precision_increment=6",
	} {
		t.Run(options, func(t *testing.T) {
			newStockOn(t, testserver.MySQL, uint64(*seed), fleetShape{databases: 3, options: options}).judge(t, *from+3_000_000, *statements/4)
		})
	}
}

type statement struct {
	text     string
	args     []any
	prepared bool
	ordered  bool
	// folded is set if the server may return any one of several equal values.
	folded bool
	// writes names the table whose rows are compared after a write, which is then rolled back.
	writes string
	// then is a read whose rows are compared too, before the write is rolled back.
	then string
	// secondOpinion, if set, is a plain database whose answer is right too. A server's lookup of a value that its index cannot hold may err.
	secondOpinion *sql.DB
	// general has it pass over the fast strategies.
	general bool
}

func (st statement) String() string {
	if st.general {
		return fmt.Sprint("on the general path, ", st.text, " ", st.args)
	}
	return fmt.Sprint(st.text, " ", st.args)
}

var computed = regexp.MustCompile(`\W|^g\d|^extra|^v$`)

func (st statement) run(db *sql.DB) (table, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if st.general {
		ctx = control.WithGeneralPath(ctx)
	}
	if st.writes == "" {
		t, err := st.read(ctx, db)
		for i, name := range t.names {
			// On one table, too, these types of a computed column depend on whether the plan has a temporary table.
			if computed.MatchString(name) {
				t.types[i] = strings.NewReplacer("BIGINT", "INT", "ENUM", "CHAR", "VARCHAR", "CHAR").Replace(t.types[i])
			}
		}
		if st.folded {
			for i, row := range t.rows {
				t.rows[i] = strings.NewReplacer("é", "e", " '", "'", "f|", "|").Replace(strings.ToLower(row))
			}
		}
		return t, err
	}
	tx, err := db.Begin()
	if err != nil {
		return table{}, err
	}
	// A deferred rollback would wait for ever after a panic, and hide it.
	t, err := st.writeAndRead(ctx, tx)
	return t, cmp.Or(err, tx.Rollback())
}

func (st statement) writeAndRead(ctx context.Context, tx *sql.Tx) (table, error) {
	affected, err := st.write(ctx, tx)
	if err != nil {
		return table{}, err
	}
	t, err := read(tx.Query("SELECT * FROM " + st.writes))
	t.rows = append(t.rows, fmt.Sprint(affected, " affected"))
	if st.then != "" && err == nil {
		var found table
		found, err = read(tx.Query(st.then))
		t.rows = append(t.rows, found.rows...)
	}
	return t, err
}

func (st statement) read(ctx context.Context, on runner) (table, error) {
	if !st.prepared {
		return read(on.QueryContext(ctx, st.text, st.args...))
	}
	stmt, err := on.PrepareContext(ctx, st.text)
	if err != nil {
		return table{}, err
	}
	defer stmt.Close()
	return read(stmt.QueryContext(ctx, st.args...))
}

func (st statement) write(ctx context.Context, on runner) (int64, error) {
	exec := func() (sql.Result, error) { return on.ExecContext(ctx, st.text, st.args...) }
	if st.prepared {
		stmt, err := on.PrepareContext(ctx, st.text)
		if err != nil {
			return 0, err
		}
		defer stmt.Close()
		exec = func() (sql.Result, error) { return stmt.ExecContext(ctx, st.args...) }
	}
	result, err := exec()
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
