package sharding_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/sharding"
)

var keySchemas = flag.Int("keys.schemas", 2, "random schemas with foreign keys for each kind of server")

// keyedHistory is a random schema of tables that refer to each other, and the writes to them.
type keyedHistory struct {
	*shop
	r      *rand.Rand
	atHome []bool
	ids    []int64
	log    []string
}

const keyedTables = 4

func newKeyedHistory(t *testing.T, k testserver.Kind, seed uint64) *keyedHistory {
	h := &keyedHistory{r: rand.New(rand.NewPCG(seed, 25))}
	var tables []sharding.Table
	for i := range keyedTables {
		table := sharding.Table{Name: fmt.Sprint("t", i)}
		switch h.r.IntN(4) {
		case 0:
			table.Key, table.MutableKey = "n", true
		case 1:
			table.Parent, table.MutableParent = "a", true
		}
		if h.atHome = append(h.atHome, i != 1 && h.r.IntN(3) == 0); !h.atHome[i] {
			tables = append(tables, table)
		}
	}
	h.shop = newKeyedShop(t, k, tables...)
	for i := range 6 {
		h.ids = append(h.ids, h.id(i%3, i%4))
	}
	for i := range keyedTables {
		h.log = append(h.log, fmt.Sprint(h.definition(i), " -- at home: ", h.atHome[i]))
		h.create(h.log[i])
	}
	return h
}

func (h *keyedHistory) one(of ...string) string { return of[h.r.IntN(len(of))] }

// definition has keys to the table itself and to earlier ones: on the ID, on a unique text, and on two columns.
func (h *keyedHistory) definition(i int) string {
	text := "VARCHAR(8)"
	if h.kind == testserver.SQLite {
		text = "TEXT COLLATE NOCASE"
	}
	ddl := fmt.Sprintf("CREATE TABLE t%d (id BIGINT NOT NULL PRIMARY KEY, code %[2]s, x INT, y INT, n INT, "+
		"a BIGINT, b BIGINT, c %[2]s, p INT, q INT, UNIQUE (code), UNIQUE (x, y)", i, text)
	for n, key := range [][2]string{{"a", "id"}, {"b", "id"}, {"c", "code"}, {"p, q", "x, y"}} {
		// SQLite compares a new row with itself under no collation.
		if parent := h.r.IntN(i + 1); h.r.IntN(5) > 1 && (parent != i || !h.atHome[i] && (key[0] != "c" || h.kind != testserver.SQLite)) {
			action := func(on string) string {
				return h.one("", on+"RESTRICT", on+"CASCADE", on+"CASCADE", on+"CASCADE", on+"SET NULL", on+"SET NULL")
			}
			ddl += fmt.Sprintf(", CONSTRAINT k%d%d FOREIGN KEY (%s) REFERENCES t%d (%s)%s%s", i, n, key[0], parent, key[1],
				action(" ON DELETE "), action(" ON UPDATE "))
		}
	}
	return ddl + ")"
}

func (h *keyedHistory) value(column string) string {
	switch {
	case column != "id" && h.r.IntN(5) < map[bool]int{true: 3, false: 1}[strings.Contains("a b c p", column)]:
		return "NULL"
	case column == "id" || column == "a" || column == "b":
		return fmt.Sprint(h.ids[h.r.IntN(len(h.ids))])
	case column == "code" || column == "c":
		return h.one("'a'", "'A'", "'b'", "'c'", "'d'", "'e'")
	}
	return fmt.Sprint(h.r.IntN(3))
}

var keyedColumns = strings.Fields("id code x y n a b c p q")

func (h *keyedHistory) rows() string {
	rows := make([]string, 1+h.r.IntN(2)*h.r.IntN(3))
	for i := range rows {
		var values []string
		for _, column := range keyedColumns {
			values = append(values, h.value(column))
		}
		rows[i] = "(" + strings.Join(values, ", ") + ")"
	}
	return strings.Join(rows, ", ")
}

// where finds rows in the order of their IDs, since an outcome may depend on it.
func (h *keyedHistory) where() string {
	if h.r.IntN(2) == 0 {
		return " WHERE id = " + h.value("id")
	} else if h.kind == testserver.SQLite {
		return " WHERE id IN (" + h.value("id") + ", " + h.value("id") + ", " + h.value("id") + ")"
	}
	return h.one(" WHERE n < 2", " WHERE id >= "+h.value("id"), "") + " ORDER BY id" + h.one("", " DESC", " LIMIT 2")
}

func (h *keyedHistory) assignments(table int, value func(column string) string) string {
	var set []string
	for _, i := range h.r.Perm(len(keyedColumns))[:1+h.r.IntN(2)] {
		if column := keyedColumns[i]; column != "id" || h.atHome[table] {
			set = append(set, column+" = "+value(column))
		}
	}
	if set == nil {
		return "n = 1"
	}
	return strings.Join(set, ", ")
}

func (h *keyedHistory) statement() string {
	i := h.r.IntN(keyedTables)
	table, ignore, sqlite := fmt.Sprint(" t", i), h.one("", "", "", " IGNORE"), h.kind == testserver.SQLite
	if sqlite && ignore != "" {
		ignore = " OR IGNORE"
	}
	list := h.one("", " ("+strings.Join(keyedColumns, ", ")+")")
	switch n := h.r.IntN(20); {
	case n < 8:
		return "INSERT" + ignore + " INTO" + table + list + " VALUES " + h.rows()
	case n < 9:
		return "REPLACE INTO" + table + list + " VALUES " + h.rows()
	case n < 11:
		upsert, fresh := " ON DUPLICATE KEY UPDATE ", "VALUES(%s)"
		if sqlite {
			upsert, fresh = " ON CONFLICT ("+h.one("id", "code")+") DO UPDATE SET ", "excluded.%s"
		}
		return "INSERT INTO" + table + list + " VALUES " + h.rows() + upsert +
			h.assignments(i, func(column string) string { return h.one(h.value(column), fmt.Sprintf(fresh, column)) })
	case n < 12:
		return fmt.Sprintf("INSERT%s INTO%s (id, a, c, p, q) SELECT id, b, c, p, q FROM t%d WHERE n = 1 ORDER BY id", ignore, table,
			h.r.IntN(keyedTables))
	case n < 17:
		if sqlite {
			ignore = "" // which of two rows gets a value would depend on their row IDs
		}
		return "UPDATE" + ignore + table + " SET " + h.assignments(i, func(column string) string {
			computed := map[string]string{"a": "b", "b": "id", "c": "code", "x": "x + 1", "p": "x", "code": "UPPER(code)"}[column]
			return h.one(h.value(column), "COALESCE("+cmp.Or(computed, "NULL")+", "+h.value(column)+")")
		}) + h.where()
	case sqlite:
		return "DELETE FROM" + table + h.where()
	}
	return "DELETE" + ignore + " FROM" + table + h.where()
}

var keyRefusals = regexp.MustCompile("the server's foreign key|IGNORE may pass over|towards the LIMIT")

// step runs a statement on both sides, and says how they differ afterwards.
func (h *keyedHistory) step(cluster, plain runner, text string) string {
	ctx := context.Background()
	if h.r.IntN(4) == 0 {
		ctx, text = control.WithGeneralPath(ctx), text+" /* on the general path */"
	}
	got, gotErr := cluster.ExecContext(ctx, text)
	if errors.Is(gotErr, sharding.ErrUnsupported) && (lacksCommitOrder(gotErr) || keyRefusals.MatchString(gotErr.Error())) {
		return "" // as the manual says
	}
	want, wantErr := plain.ExecContext(ctx, text)
	h.log = append(h.log, fmt.Sprint(text, " -- ", errorCode(wantErr)))
	if h.kind == testserver.SQLite && h.query(plain, "PRAGMA foreign_key_check") != nil {
		h.Skip("SQLite itself has let an orphan in, as it can where a row refers to itself")
	}
	// Which of several violations comes first depends on the order of a table's indexes.
	violations := []string{"1062", "1451", "1452", "1761", "UNIQUE constraint failed", "FOREIGN KEY constraint failed"}
	violate := slices.Contains(violations, errorCode(gotErr)) && slices.Contains(violations, errorCode(wantErr))
	if errorCode(gotErr) != errorCode(wantErr) && !violate {
		return fmt.Sprintf("got %v, and on one database %v", gotErr, wantErr)
	}
	if wantErr == nil {
		n, _ := got.RowsAffected()
		if want, _ := want.RowsAffected(); n != want {
			return fmt.Sprintf("it affected %d rows, and on one database %d", n, want)
		}
	}
	for i := range keyedTables {
		all := fmt.Sprint("SELECT * FROM t", i)
		if diff := differ(table{rows: h.query(cluster, all)}, table{rows: h.query(plain, all)}, false); diff != "" {
			return fmt.Sprintf("t%d has %s", i, diff)
		}
	}
	return ""
}

func TestForeignKeysHoldAsOnOneDatabase(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		for n := range *keySchemas {
			t.Run(fmt.Sprint(*seed+n), func(t *testing.T) {
				h := newKeyedHistory(t, k, uint64(*seed+n))
				for range *statements / 10 {
					h.run(h.r.IntN(2) == 0)
				}
			})
		}
	})
}

// run runs ten statements, each on its own or all in a transaction.
func (h *keyedHistory) run(together bool) {
	var cluster, plain runner = h.db, h.plain
	if together {
		tx := h.begin()
		plainTx, err := h.plain.Begin()
		h.ok(err)
		defer plainTx.Rollback()
		defer func() {
			if !h.Failed() && !h.Skipped() {
				h.ok(errors.Join(tx.Commit(), plainTx.Commit()))
			}
		}()
		cluster, plain = tx, plainTx
	}
	for range 10 {
		var before []string
		for i := range keyedTables {
			before = append(before, fmt.Sprint("t", i, ": ", h.query(plain, fmt.Sprint("SELECT * FROM t", i))))
		}
		if problem := h.step(cluster, plain, h.statement()); problem != "" {
			h.Fatalf("%s\n%s\n%s\n%s", strings.Join(h.log[:keyedTables], "\n"), strings.Join(before, "\n"), h.log[len(h.log)-1], problem)
		}
	}
}
