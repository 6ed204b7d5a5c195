package dictionary_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/dictionary"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/session"
	"github.com/snowshard/snowshard/sharding"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// desk is a fleet of two databases with a sharded table and a plain one. It notes which databases are asked.
type desk struct {
	*testing.T
	fleet  *fleet.Fleet
	direct map[string]*sql.DB
	asked  []string
	down   string
}

var errDown = errors.New("the database is down")

func newDesk(t *testing.T, k testserver.Kind) *desk {
	d := &desk{T: t, direct: map[string]*sql.DB{}}
	cfg := sharding.Config{Driver: k.Driver(), Tables: []sharding.Table{{Name: "orders", Period: sharding.Month}}}
	for _, name := range []string{"home", "other"} {
		dsn := k.NewDatabase(t)
		cfg.Databases, d.direct[name] = append(cfg.Databases, sharding.Database{Name: name, DSN: dsn}), k.Open(t, dsn)
	}
	cluster, err := sharding.Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cluster.Close() })
	for _, table := range []string{"orders", "users"} {
		if _, err := cluster.DB().Exec("CREATE TABLE " + table + " (id BIGINT NOT NULL PRIMARY KEY, n INT)"); err != nil {
			t.Fatal(err)
		}
	}
	d.fleet = fleet.Of(cluster.DB())
	return d
}

func (d *desk) ask(ctx context.Context, database *fleet.Database, query string) ([]string, [][]string, error) {
	if !slices.Contains(d.asked, database.Name) {
		d.asked = append(d.asked, database.Name)
	}
	if database.Name == d.down {
		return nil, nil, errDown
	}
	return texts(d.direct[database.Name].QueryContext(ctx, query))
}

func texts(rows *sql.Rows, err error) (columns []string, all [][]string, _ error) {
	if err != nil {
		return nil, nil, err
	}
	defer rows.Close()
	columns, err = rows.Columns()
	for err == nil && rows.Next() {
		values := make([]any, len(columns))
		for i := range values {
			values[i] = new(sql.NullString)
		}
		err = rows.Scan(values...)
		var row []string
		for _, v := range values {
			row = append(row, v.(*sql.NullString).String)
		}
		all = append(all, row)
	}
	return columns, all, errors.Join(err, rows.Err())
}

func (d *desk) translate(query string) (*session.Statement, dictionary.Patch, error) {
	d.asked = nil
	st := &session.Statement{SQL: query}
	patch, err := dictionary.Translate(d.Context(), d.fleet.View, d.ask, st)
	return st, patch, err
}

// gives runs a query's translation at home, and checks its columns and rows, and who was asked for it.
func (d *desk) gives(query, want string, asked ...string) {
	d.Helper()
	st, _, err := d.translate(query)
	if err != nil {
		d.Fatalf("%s: %v", query, err)
	}
	columns, rows, err := texts(d.direct["home"].Query(st.SQL))
	if got := fmt.Sprint(columns, rows); err != nil || got != want || !slices.Equal(d.asked, asked) {
		d.Errorf("%s gave %s, %v after asking %v; want %s after asking %v", query, got, err, d.asked, want, asked)
	}
}

func TestTranslation(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		d := newDesk(t, k)
		for _, query := range []string{
			"SELECT 'information_schema.tables' /* information_schema.tables */", "SELECT * FROM information_schema.ENGINES",
			"SHOW COLUMNS FROM users", "SHOW CREATE TABLE elsewhere.orders", "SHOW VARIABLES", "EXPLAIN SELECT 1",
		} {
			if st, patch, err := d.translate(query); err != nil || st.SQL != query || patch != nil || d.asked != nil {
				t.Errorf("%s became %s, %v after asking %v", query, st.SQL, err, d.asked)
			}
		}

		const ours = " FROM information_schema.tables WHERE table_schema = DATABASE()"
		d.gives("SELECT table_name AS name"+ours+" ORDER BY 1", "[name] [[orders] [users]]", "home")
		d.gives("SELECT table_rows AS n"+ours+" AND table_name = 'orders'", "[n] [[0]]", "home", "other")
		const exists = "EXISTS (SELECT 1" + ours + " AND table_name LIKE 'orders_2%')"
		d.gives("SELECT "+exists, "["+exists+"] [[0]]", "home")

		d.down = "other"
		d.gives("SELECT COUNT(*) AS n"+ours, "[n] [[2]]", "home")
		if _, _, err := d.translate("SHOW TABLE STATUS"); !errors.Is(err, errDown) {
			t.Errorf("sizes without one of the databases gave %v", err)
		}
	}, testserver.MySQL, testserver.MariaDB)
}
