package migrations_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// The altered table has two kinds of row. A tame one fits every definition, and is written at will. An odd one may make a change
// fail, and stays as it is while one runs. So a change that has failed on a row would still fail at its end, on the plain table too.

// tame is the least n of a tame row.
const tame = 100

const owners = 4

var everyRow = bind("SELECT * FROM orders ORDER BY id")

// traffickers are the apps, and what it takes to make up their statements.
type traffickers struct {
	r    *rand.Rand
	apps []*app
	rule sharding.Table
	// shards are by owner.
	shards [owners]int
	// Rows lie in the months from firstMonth to months, counted from April.
	firstMonth, months int
	serial             int64
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func (w *altered) creation() []string {
	primary, email, kind := "id", "VARCHAR(40) CHARACTER SET latin1 COLLATE latin1_bin", "ENUM('b', 'a')"
	if w.rule.NoID {
		primary = "owner, id"
	}
	if w.kind == testserver.SQLite {
		email, kind = "TEXT", "TEXT"
	}
	return []string{
		"CREATE TABLE orders (id BIGINT NOT NULL, owner BIGINT NOT NULL, n INT NOT NULL DEFAULT 0, email " + email +
			", code DECIMAL(9,3), amount INT, nick VARCHAR(20), kind " + kind + ", PRIMARY KEY (" + primary + "))",
		"CREATE UNIQUE INDEX by_address ON orders (email)",
	}
}

func (w *altered) learnShards() {
	for owner := range w.shards {
		w.shards[owner] = owner % 2
		if w.rule.Key != "" && !w.rule.NoID {
			id, err := w.cluster.NewID(ctx, "orders", owner)
			w.ok(err)
			w.shards[owner] = idgen.Classic().Decode(id).Shard
		}
	}
}

// has reports whether the plain table has a column or, for a name with an underscore, an index or check.
func (w *altered) has(name string) bool {
	if strings.Contains(name, "_") {
		return strings.Contains(w.plain.shape(0, "orders"), name)
	}
	return replyOf(w.plain.db, bind("SELECT "+name+" FROM orders LIMIT 0")).Code == 0
}

// email is the present name of the column that changes rename, and the other.
func (w *altered) email() (present, other string) {
	if w.has("email") {
		return "email", "mail"
	}
	return "mail", "email"
}

// randomChange is now and then one that does not suit the definition.
func (w *altered) randomChange(r *rand.Rand) string {
	email, renamed := w.email()
	toggle := func(name, add, drop string) string {
		if w.has(name) == (r.IntN(10) == 0) {
			return add
		}
		return drop
	}
	if w.kind == testserver.SQLite {
		const alter = "ALTER TABLE orders "
		added := pick(r, "INT DEFAULT 7", "INT DEFAULT 1 CHECK (n >= 0)", "INT NOT NULL", "INT AS (n + 1)",
			"TEXT DEFAULT 'x' CHECK (amount < 500)")
		return pick(r,
			alter+"RENAME COLUMN "+email+" TO "+renamed,
			toggle("x", alter+"ADD COLUMN x "+added, alter+"DROP COLUMN x"),
			toggle("y", alter+"ADD COLUMN y "+added, alter+"DROP COLUMN y"),
			toggle("by_address", "CREATE UNIQUE INDEX by_address ON orders ("+email+pick(r, "", " COLLATE NOCASE")+")", "DROP INDEX by_address"),
			toggle("by_code", "CREATE UNIQUE INDEX by_code ON orders "+pick(r, "(code)", "(owner, code)", "(code) WHERE n > 0"),
				"DROP INDEX by_code"),
			toggle("by_nick", "CREATE INDEX by_nick ON orders (nick)", "DROP INDEX by_nick"))
	}
	text := pick(r, "VARCHAR(40)", "VARCHAR(50)") + " COLLATE " + pick(r, "latin1_bin", "utf8mb4_bin", "utf8mb4_general_ci")
	clauses := []string{
		"MODIFY amount " + pick(r, "TINYINT", "INT", "BIGINT", "DECIMAL(12,2)", "VARCHAR(12)", "VARBINARY(12)", "DOUBLE") +
			pick(r, "", "", " NOT NULL"),
		"MODIFY nick " + pick(r, "VARCHAR(5)", "VARCHAR(20)", "VARCHAR(300)", "CHAR(9)") + pick(r, "", " AFTER id"),
		pick(r, "MODIFY "+email+" "+text, "CHANGE "+email+" "+renamed+" "+text, "RENAME COLUMN "+email+" TO "+renamed),
		"MODIFY code " + pick(r, "DECIMAL(9,3)", "DECIMAL(9,1)", "BIGINT"),
		"MODIFY kind " + pick(r, "ENUM('b', 'a')", "ENUM('b', 'a', 'c')", "ENUM('a', 'b')", "VARCHAR(3)"),
		toggle("x", "ADD x "+pick(r, "INT DEFAULT 7", "CHAR(5) NOT NULL DEFAULT 'x' FIRST", "INT AS (n + 1)", "INT AS (n + 1) STORED"), "DROP x"),
		toggle("by_address", "ADD UNIQUE by_address ("+email+")", "DROP KEY by_address"),
		toggle("by_code", "ADD UNIQUE by_code "+pick(r, "(code)", "(owner, code)"), "DROP KEY by_code"),
		toggle("by_nick", "ADD KEY by_nick (nick)", "DROP KEY by_nick"),
		toggle("no_debt", "ADD CONSTRAINT no_debt CHECK (n >= 0)", "DROP CONSTRAINT no_debt"),
		pick(r, "CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci", "FORCE", fmt.Sprint("ALTER n SET DEFAULT ", r.IntN(9))),
	}
	r.Shuffle(len(clauses), func(i, j int) { clauses[i], clauses[j] = clauses[j], clauses[i] })
	return "ALTER TABLE orders " + strings.Join(clauses[:pick(r, 1, 1, 2, 3)], ", ")
}

// row has the values of id, owner, n, email, code, amount, nick and kind.
type row []any

func (w *altered) tameRow(id, owner int64) row {
	w.serial++
	n := w.serial
	return row{id, owner, int64(tame), fmt.Sprint("u", n), n + 10, n % 100, fmt.Sprint("n", n%7), pick(w.r, "a", "b")}
}

func (w *altered) newRow() row {
	owner, month := w.r.IntN(owners), w.firstMonth+w.r.IntN(w.months+1-w.firstMonth)
	at := april.AddDate(0, month, 0).Add(time.Hour + time.Duration(w.serial)*time.Millisecond)
	id, err := idgen.Classic().Compose(idgen.Parts{Time: at, Shard: w.shards[owner]})
	w.ok(err)
	return w.tameRow(int64(id), int64(owner))
}

// oddValues are by the position of their column.
var oddValues = map[int][]any{
	2: {int64(-1)}, 3: {"é", "e", "a", "A", "日"}, 4: {"1.21", "1.24", "1.4"}, 5: {int64(1000), nil}, 6: {"too long"}, 7: {"c"},
}

func (w *altered) oddRow(r *rand.Rand) row {
	odd, column := w.newRow(), pick(r, 2, 3, 3, 3, 4, 4, 5, 6, 7)
	odd[2] = int64(1)
	odd[column] = pick(r, oddValues[column]...)
	return odd
}

func (w *altered) replaceOddRows(r *rand.Rand) {
	w.both(bind("DELETE FROM orders WHERE n < ? AND id % 5 <> ?", int64(tame), r.Int64N(5)))
	for range r.IntN(4) {
		w.both(w.insertion("INSERT", w.oddRow(r)))
	}
}

func (w *altered) insertion(verb string, rows ...row) bound {
	email, _ := w.email()
	st := bound{SQL: verb + " INTO orders (id, owner, n, " + email + ", code, amount, nick, kind) VALUES "}
	var tuples []string
	for _, values := range rows {
		var marks []string
		for _, v := range values {
			if marks = append(marks, map[bool]string{true: "NULL", false: "?"}[v == nil]); v != nil {
				st.Args = append(st.Args, v)
			}
		}
		tuples = append(tuples, "("+strings.Join(marks, ", ")+")")
	}
	st.SQL += strings.Join(tuples, ", ")
	return st
}

// someTameRow returns new values for a row that exists, and its present email.
func (w *altered) someTameRow() (next row, address string) {
	email, _ := w.email()
	const enough = 6
	found := w.rows(w.plain.db, "SELECT id, owner, "+email+" FROM orders WHERE n >= ? ORDER BY id", tame)
	if len(found) < enough {
		w.both(w.insertion("INSERT", w.newRow(), w.newRow()))
		return w.someTameRow()
	}
	fields := strings.Fields(pick(w.r, found...))
	id, _ := strconv.ParseInt(fields[0], 10, 64)
	owner, _ := strconv.ParseInt(fields[1], 10, 64)
	return w.tameRow(id, owner), fields[2]
}

// randomWrite returns a statement, or those of a transaction.
func (w *altered) randomWrite() []bound {
	email, _ := w.email()
	a, address := w.someTameRow()
	b, _ := w.someTameRow()
	onConflict, freed := " ON DUPLICATE KEY UPDATE", any(address)
	if w.kind == testserver.SQLite {
		// Without XA, one transaction cannot pass a unique value to another database.
		onConflict, freed = " ON CONFLICT DO UPDATE SET", b[3]
	}
	upsert := func(r row) bound {
		st := w.insertion("INSERT", r)
		st.SQL += onConflict + " n = n + 5"
		return st
	}
	setEmail := "UPDATE orders SET " + email + " = ? WHERE "
	writes := [][]bound{
		{w.insertion("INSERT", w.newRow())},
		{w.insertion("INSERT", w.newRow(), w.newRow(), w.newRow())},
		{w.insertion("REPLACE", a)},
		{upsert(a)},
		{bind(setEmail+email+" = ?", a[3], address)},
		{bind(setEmail+"id = ?", a[3], a[0]), bind(setEmail+"id = ?", freed, b[0])},
		{bind("UPDATE orders SET amount = ?, code = ? WHERE id = ? AND owner = ?", a[5], a[4], a[0], a[1])},
		{bind("UPDATE orders SET n = n + 1 WHERE n >= ? AND nick = ?", int64(tame), a[6])},
		{bind("UPDATE orders SET n = (SELECT MAX(n) FROM (SELECT n FROM orders) AS every) WHERE id = ?", a[0])},
		{bind("DELETE FROM orders WHERE id = ?", a[0])},
		{bind("DELETE FROM orders WHERE "+email+" = ?", address)},
		{bind("DELETE FROM orders WHERE owner = ? AND n >= ? AND kind = 'a'", a[1], int64(tame))},
	}
	if w.probes == nil && w.r.IntN(2) == 0 {
		writes = append(writes, []bound{w.insertion("INSERT", w.oddRow(w.r))})
	}
	if w.rule.MutableKey {
		move := []bound{bind("UPDATE orders SET owner = ? WHERE id = ?", w.r.Int64N(owners), a[0])}
		writes = append(writes, move, move)
	}
	if w.has("by_address") {
		taken := w.newRow()
		taken[3] = address
		writes = append(writes, []bound{w.insertion("INSERT", taken)}, []bound{w.insertion("REPLACE", taken)}, []bound{upsert(taken)})
	}
	return pick(w.r, writes...)
}

func (w *altered) randomRead() bound {
	email, other := w.email()
	a, address := w.someTameRow()
	return pick(w.r,
		everyRow,
		bind("SELECT * FROM orders WHERE id = ?", a[0]),
		bind("SELECT * FROM orders WHERE owner = ? ORDER BY id DESC", a[1]),
		bind("SELECT id, n FROM orders WHERE "+email+" = ? ORDER BY id", address),
		bind("SELECT id, n FROM orders WHERE "+email+" = ? ORDER BY id", pick(w.r, slices.Clip(oddValues[3][:4])...)),
		bind("SELECT id FROM orders WHERE "+other+" = ?", address),
		bind("SELECT id FROM orders WHERE code = ? ORDER BY id", pick(w.r, "1.2", "1.21", "1", "12")),
		bind("SELECT id, "+email+", amount FROM orders ORDER BY "+pick(w.r, email, "amount", "kind", "code")+", id LIMIT 9"),
		bind("SELECT kind, COUNT(*), SUM(n), MAX(amount) FROM orders GROUP BY kind ORDER BY kind"),
		bind("SELECT a.id, b.* FROM orders a JOIN orders b ON b.nick = a.nick WHERE a.id = ? ORDER BY b.id", a[0]))
}
