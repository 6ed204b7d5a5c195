package sharding_test

import (
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// tokenTraffic names each statement of the trace that is there for whole reads, or that has a tally.
func (p *purses) tokenTraffic() (got []string) {
	for _, sent := range p.trace.take("snowshard_tokens|START TRANSACTION") {
		words := strings.Fields(sent)
		if strings.Contains(sent, "snowshard_sum") {
			words[1] = "tally"
		}
		got = append(got, strings.Join(words[:2], " "))
	}
	slices.Sort(got)
	return got
}

func TestWhatWholeReadsSend(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		p := newPurses(t, k)
		p.create("ALTER TABLE notes ADD UNIQUE (n)")
		p.ok(p.between(0, 1).commit(p.db))
		one := fmt.Sprintf("SELECT SUM(n) FROM purses WHERE id IN (%d, %d)", p.ids[1], p.id(1, 1))
		reading := func(s setting, query string) func() {
			return func() {
				_, err := s.addUp(t.Context(), p.db, query)
				p.ok(err)
			}
		}
		alone, readOnly := settings("")[0], settings("")[1]
		everywhere, other := []string{"db0: tally", "db1: tally", "db2: tally"}, p.reader.DB()
		for _, c := range []struct {
			name string
			do   func()
			want []string
		}{
			{"a read of one database", reading(alone, one), nil},
			{"a transaction on one", reading(readOnly, one), nil},
			{"a sum", reading(alone, "SELECT SUM(n) FROM purses"), everywhere},
			{"a search that finds nothing", reading(alone, "SELECT * FROM purses WHERE n < 0"), everywhere},
			{"one with an order", reading(alone, "SELECT * FROM purses WHERE n < 0 ORDER BY n"),
				[]string{"db0: tally", "db1: SELECT", "db1: tally", "db2: SELECT", "db2: tally"}},
			{"a join by ID", reading(alone, fmt.Sprint("SELECT v.n FROM purses p JOIN vaults v ON v.id = p.vault WHERE p.id = ", p.ids[2])),
				[]string{"db0: tally", "db2: tally"}},
			{"a transfer", func() { p.ok(p.between(1, 2).commit(p.db)) }, []string{"db1: INSERT", "db2: INSERT"}},
			{"a sum after another process's transfer", func() {
				p.ok(p.between(1, 2).commit(other))
				reading(alone, "SELECT SUM(n) FROM purses")()
			}, everywhere},
			{"creates and lookups with a unique index", func() {
				for range 8 {
					p.exec(p.db, "INSERT INTO notes VALUES (?, ?)", p.id(1, 0), p.serial)
					p.query(p.db, "SELECT id FROM notes WHERE n = ?", p.serial)
				}
			}, nil},
		} {
			for range 4 { // which learn the sums, and the form of each tally
				c.do()
			}
			p.trace.take("")
			c.do()
			if got := p.tokenTraffic(); !slices.Equal(got, c.want) {
				t.Errorf("%s sends %q, want %q", c.name, got, c.want)
			}
		}
	}, servers...)
}

func TestLookupByAGlobalIndexTakesTwoStatementsWhereverItsRowLies(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		p := newPurses(t, k)
		p.create("CREATE TABLE labels (id BIGINT PRIMARY KEY, tag CHAR(1), KEY (tag) COMMENT 'global')")
		p.query(p.db, "SELECT id FROM labels WHERE tag = ?", "b") // which learns the columns of the entries
		for _, id := range p.ids {
			p.exec(p.reader.DB(), "DELETE FROM labels")
			p.exec(p.reader.DB(), "INSERT INTO labels VALUES (?, 'a')", id)
			p.trace.take("")
			if got := p.number(p.db, "SELECT id FROM labels WHERE tag = ?", "a"); got != id {
				t.Errorf("found %d, want %d", got, id)
			}
			if sent := p.trace.take("labels|snowshard_tokens|TRANSACTION"); len(sent) != 2 {
				t.Errorf("the lookup sends %q", sent)
			}
		}
	}, servers...)
}

// described is a result with the Go type of each value, and all that database/sql tells of its columns.
func (p *purses) described(ctx context.Context, query string, args ...any) (all []string) {
	p.Helper()
	rows, err := p.db.QueryContext(ctx, query, args...)
	p.ok(err)
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	p.ok(err)
	for rows.Next() {
		for _, c := range columns {
			all = append(all, describeColumn(c))
		}
		values := make([]any, len(columns))
		for i := range values {
			values[i] = new(any)
		}
		p.ok(rows.Scan(values...))
		for i, v := range values {
			all[len(all)-len(values)+i] += fmt.Sprintf(" %[1]T %[1]v", reflect.ValueOf(v).Elem().Interface())
		}
	}
	p.ok(rows.Err())
	return all
}

func describeColumn(c *sql.ColumnType) string {
	nullable, _ := c.Nullable()
	precision, scale, _ := c.DecimalSize()
	return fmt.Sprint(c.Name(), " ", c.DatabaseTypeName(), " ", c.ScanType(), nullable, precision, scale)
}

func TestTallyChangesNoValueAndNoColumn(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		p := newPurses(t, k)
		var columns, values []string
		for i, c := range [][2]string{
			{"TINYINT(1)", "1"}, {"TINYINT UNSIGNED", "255"}, {"MEDIUMINT", "-8"}, {"INT UNSIGNED", "4294967295"}, {"INT(5) ZEROFILL", "7"},
			{"BIGINT UNSIGNED", "18446744073709551615"}, {"BIGINT UNSIGNED", "1"}, {"DECIMAL(60, 30)", "1.5"}, {"DECIMAL(6, 2) UNSIGNED", "1.5"},
			{"FLOAT", "1.2345678"}, {"FLOAT(7, 3)", "1.1"}, {"DOUBLE", "0.1"}, {"DOUBLE(9, 2)", "0.1"}, {"BIT(1)", "1"}, {"BIT(12)", "257"},
			{"BIT(64)", "18446744073709551615"}, {"YEAR", "0"}, {"YEAR", "2020"}, {"DATE", "'2020-02-29'"}, {"TIME(3)", "'-838:00:00.5'"},
			{"DATETIME(6)", "'2020-01-01 1:2:3.000004'"}, {"TIMESTAMP(2)", "'2020-01-01 1:2:3.04'"}, {"CHAR(4)", "'a '"}, {"BINARY(3)", "'a'"},
			{"VARCHAR(4) CHARSET latin1", "'é '"}, {"VARBINARY(4)", "x'ff00'"}, {"TEXT", "'ü'"}, {"LONGBLOB", "x'00ff'"}, {"JSON", `'{"b": 1.0}'`},
			{"ENUM('x', 'y')", "'y'"}, {"SET('x', 'y')", "'x,y'"}, {"POINT", "POINT(1, 2)"},
		} {
			columns, values = append(columns, fmt.Sprintf("c%d %s NOT NULL", i, c[0])), append(values, c[1])
		}
		p.create("CREATE TABLE labels (id BIGINT PRIMARY KEY, " + strings.Join(columns, ", ") + ")")
		p.exec(p.db, "INSERT INTO labels VALUES (?, "+strings.Join(values, ", ")+")", p.ids[1])
		computed := "SELECT c0 / 3, c6 + 0, -c3, c9 * 1, c0 = 1, c13 + 0, CONCAT(c24, c26), c28 = c28, NULL, " +
			"CAST(c3 AS UNSIGNED), c20 + INTERVAL 1 DAY"
		for _, items := range []string{"SELECT *", computed} {
			for _, args := range [][]any{nil, {0}} {
				for order, form := range map[string]string{" ORDER BY id LIMIT 5": `\) AS snowshard_sum`, "": "NULL AS snowshard_sum"} {
					query := items + " FROM labels WHERE c2 < " + []string{"0", "?"}[len(args)] + order
					want := p.described(sharding.AllowTornReads(t.Context()), query, args...)
					p.described(t.Context(), query, args...) // which finds that some databases have no row
					p.trace.take("")
					for i, got := range p.described(t.Context(), query, args...) {
						if got != want[i] {
							t.Errorf("with %q and %d arguments: %s, want %s", form, len(args), got, want[i])
						}
					}
					if len(p.trace.take(form)) == 0 {
						t.Errorf("%s has no tally with %q", query, form)
					}
				}
			}
		}
	}, servers...)
}

func TestTallyChangesNoAnswerAndNoError(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		p := newPurses(t, k)
		p.create("CREATE TABLE labels (id BIGINT PRIMARY KEY, d DECIMAL(3, 2), tag CHAR(1), KEY (tag) COMMENT 'global')")
		p.both("INSERT INTO labels VALUES (?, 1.5, 'a')", p.ids[1])
		for range 3 { // since a statement's tally changes its form
			for _, end := range []string{"ORDER BY 4", "GROUP BY 1, 4", "ORDER BY snowshard_sum"} {
				p.failsAlike("SELECT * FROM labels WHERE tag = 'a' " + end)
			}
			p.same("SELECT ? AS v FROM labels WHERE d > ? LIMIT ?", []byte{0xff}, 1, 5)
			p.same("SELECT " + strings.Repeat("9", 65) + " / d AS v FROM labels WHERE d > 1")
		}
	}, servers...)
}

// MariaDB loses an outer column when it runs some prepared statements again.
func TestCorrelatedSubqueryAnswersEachTime(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MariaDB, nil, "orders", "items", "users")
	order := s.id(1, 0)
	s.both("INSERT INTO orders VALUES (?, ?, 'a', 1)", order, s.userIn(1))
	s.both("INSERT INTO items VALUES (?, ?, 5)", s.id(1, 0), order)
	for range 3 {
		s.same("SELECT status FROM orders WHERE EXISTS (SELECT 1 FROM items WHERE items.order_id = orders.id AND qty > ?) "+
			"UNION ALL SELECT name FROM users", 2)
		s.same("SELECT ? AS v FROM orders WHERE total > ?", []byte{0xff}, 0)
	}
}
