package index_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqlitedriver"
)

// fleet is an index.Conn for two databases, whose tables share one SQLite file.
type fleet struct {
	*testing.T
	db *sql.DB
	tx index.Tx
	// failing, unless empty, starts the statements that fail.
	failing string
}

var errInjected = errors.New("injected")

// newFleet has the table seats, with a global unique index on n.
func newFleet(t *testing.T, ready bool) *fleet {
	f := &fleet{T: t}
	var err error
	f.db, err = sql.Open(sqlitedriver.Name, filepath.Join(t.TempDir(), "db"))
	f.ok(err)
	t.Cleanup(func() { f.db.Close() })
	server, err := dialect.Detect(t.Context(), dialect.SQLiteDriver, f.db)
	f.ok(err)
	c, err := catalog.New(catalog.State{
		Layout:    catalog.Layout(idgen.Classic()),
		Databases: []catalog.Database{{Name: "db0", Shards: []int{0}}, {Name: "db1", Shards: []int{1}}},
		Sizes:     []int{2}, Ring: []int{0, 1}, RingSizes: []int{2}, Writable: 2,
		Tables: []catalog.TableState{{
			Rule: catalog.Rule{Name: "seats", Period: "year"}.WithDefaults(), First: 2026, Last: 2026,
			Indexes: []catalog.Index{{
				Name: "by_n", Directory: index.DirectoryPrefix + "by_n", Ring: 1, Ready: ready, Searchable: true,
				Parts: []catalog.Part{{Column: "n", Type: "INTEGER"}}, Columns: []catalog.Column{{Name: "n", Type: "INTEGER"}},
			}},
		}},
	}, 1)
	f.ok(err)
	f.tx = index.Tx{Table: index.For(server.Dialect, c, c.Table("seats")), Conn: f, Horizon: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)}
	for _, create := range append(f.tx.Directories[0].Create(), "CREATE TABLE seats_2026 (id INTEGER PRIMARY KEY, n INTEGER)") {
		f.exec(create)
	}
	return f
}

func (f *fleet) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fleet) exec(statement string) {
	f.Helper()
	_, err := f.db.Exec(f.named(statement))
	f.ok(err)
}

// owners are the IDs of the rows a and b, which lie in different databases.
func (f *fleet) owners() (ids []driver.Value) {
	first, _ := f.tx.Logical.Range(1)
	for id := int64(first); len(ids) < 2; id += 1 << 12 {
		if at, _, _ := f.tx.Locate(id); at.Database == len(ids) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (f *fleet) named(text string) string {
	ids := f.owners()
	return strings.NewReplacer("{a}", fmt.Sprint(ids[0]), "{b}", fmt.Sprint(ids[1]), "{entries}", f.tx.Directories[0].Directory).Replace(text)
}

func arguments(st index.Statement) (args []any) {
	for _, v := range st.Args {
		args = append(args, v)
	}
	return args
}

func (f *fleet) Exec(ctx context.Context, st index.Statement) (int64, error) {
	switch {
	case st.Locks:
		return 0, nil
	case f.failing != "" && strings.HasPrefix(st.SQL, f.failing):
		return 0, errInjected
	}
	result, err := f.db.ExecContext(ctx, st.SQL, arguments(st)...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (f *fleet) Query(ctx context.Context, st index.Statement) (all [][]driver.Value, err error) {
	rows, err := f.db.QueryContext(ctx, st.SQL, arguments(st)...)
	f.ok(err)
	defer rows.Close()
	names, err := rows.Columns()
	f.ok(err)
	for rows.Next() {
		row, pointers := make([]driver.Value, len(names)), make([]any, len(names))
		for i := range row {
			pointers[i] = (*any)(&row[i])
		}
		f.ok(rows.Scan(pointers...))
		all = append(all, row)
	}
	return all, rows.Err()
}

// write changes the rows of some owners, and has the entries follow.
func (f *fleet) write(statement string, owners ...driver.Value) error {
	before, err := f.tx.Read(f.Context(), owners, index.Exclusive)
	f.ok(err)
	f.exec(statement)
	after, err := f.tx.Read(f.Context(), owners, index.Exclusive)
	f.ok(err)
	return f.tx.Apply(f.Context(), index.Entries(before), index.Entries(after))
}

func (f *fleet) hasEntries(want string) {
	f.Helper()
	rows, err := f.Query(f.Context(), index.Statement{SQL: f.named("SELECT * FROM {entries} ORDER BY n")})
	f.ok(err)
	if got := fmt.Sprint(rows); got != f.named(want) {
		f.Errorf("the entries are %s, want %s", got, f.named(want))
	}
}

// both gives row a the value 1, and row b the value 2.
func (f *fleet) both() {
	f.ok(f.write("INSERT INTO seats_2026 VALUES ({a}, 1), ({b}, 2)", f.owners()...))
	f.hasEntries("[[1 {a}] [2 {b}]]")
}

func TestEntriesFollowTheirRows(t *testing.T) {
	for statement, want := range map[string]string{
		"UPDATE seats_2026 SET n = 3 - n":            "[[1 {b}] [2 {a}]]",
		"UPDATE seats_2026 SET n = n + 1":            "[[2 {a}] [3 {b}]]",
		"UPDATE seats_2026 SET n = NULL WHERE n = 1": "[[2 {b}]]",
		"DELETE FROM seats_2026":                     "[]",
	} {
		t.Run(statement, func(t *testing.T) {
			f := newFleet(t, true)
			f.both()
			f.ok(f.write(statement, f.owners()...))
			f.hasEntries(want)
		})
	}
}

func TestAValueThatARowHoldsIsADuplicate(t *testing.T) {
	for name, ready := range map[string]bool{"by its entry": true, "before it has an entry": false} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, ready)
			f.both()
			if !ready {
				f.exec("DELETE FROM {entries}")
			}
			var duplicate *index.Duplicate
			err := f.write("UPDATE seats_2026 SET n = 1 WHERE id = {b}", f.owners()[1])
			if !errors.As(err, &duplicate) || duplicate.Holder != f.owners()[0] {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestTwoRowsOfOneWriteCannotTakeOneValue(t *testing.T) {
	f := newFleet(t, true)
	f.both()
	if err := f.write("UPDATE seats_2026 SET n = 3", f.owners()...); !errors.As(err, new(*index.Duplicate)) {
		t.Errorf("got %v", err)
	}
}

func TestAnOrphanIsTakenOver(t *testing.T) {
	f := newFleet(t, true)
	f.both()
	f.exec("DELETE FROM seats_2026 WHERE id = {a}")
	f.ok(f.write("UPDATE seats_2026 SET n = 1", f.owners()[1]))
	f.hasEntries("[[1 {b}]]")
}

func TestApplyReportsAStatementThatFails(t *testing.T) {
	for _, verb := range []string{"INSERT", "UPDATE", "DELETE"} {
		f := newFleet(t, true)
		f.both()
		f.failing = verb
		if err := f.write("UPDATE seats_2026 SET n = n + 1", f.owners()...); !errors.Is(err, errInjected) {
			t.Errorf("with a failing %s, got %v", verb, err)
		}
	}
}

// order is an index.CommitOrder that only takes notes.
type order struct {
	required [][2]int
	origins  map[string]int
	released []index.Entry
}

func (o *order) Require(first, then int) error {
	o.required = append(o.required, [2]int{first, then})
	return nil
}

func (o *order) Origin(entry string, database int) int {
	if _, noted := o.origins[entry]; !noted {
		o.origins[entry] = database
	}
	return o.origins[entry]
}

func (o *order) Prefer(index.Statement, int) {}

func (o *order) Release(_ *index.Table, entries []index.Entry) {
	o.released = append(o.released, entries...)
}

func TestWithoutXAAnEntryComesBeforeItsRowAndGoesAfterIt(t *testing.T) {
	f := newFleet(t, true)
	f.both()
	o := &order{origins: map[string]int{}}
	f.tx.Order = o
	f.ok(f.write("UPDATE seats_2026 SET n = 3 WHERE id = {b}", f.owners()[1]))
	f.hasEntries("[[1 {a}] [2 {b}] [3 {b}]]")
	if !slices.Equal(o.required, [][2]int{{0, 1}}) {
		t.Errorf("the required orders are %v", o.required)
	}
	f.ok(f.tx.Release(t.Context(), o.released))
	f.hasEntries("[[1 {a}] [3 {b}]]")
}

func TestWithoutXAARowGivesAValueUpBeforeAnotherTakesIt(t *testing.T) {
	f := newFleet(t, true)
	f.both()
	o := &order{origins: map[string]int{}}
	f.tx.Order = o
	f.ok(f.write("DELETE FROM seats_2026 WHERE id = {b}", f.owners()[1]))
	f.ok(f.write("UPDATE seats_2026 SET n = 2", f.owners()[0]))
	if !slices.Equal(o.required, [][2]int{{1, 0}}) {
		t.Errorf("the required orders are %v", o.required)
	}
	f.ok(f.tx.Release(t.Context(), o.released))
	f.hasEntries("[[2 {a}]]")
}
