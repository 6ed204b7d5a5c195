package reshard_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/gate"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

// These share their servers.
func TestSplit(t *testing.T) {
	eachKind(t, func(t *testing.T, on servers) {
		for name, test := range map[string]func(*testing.T, servers){
			"takes every kind of table along":        everyKindOfTable,
			"keeps every kind of value":              everyKindOfValue,
			"names every obstacle":                   everyObstacle,
			"stops for stranded rows":                strandedRows,
			"resumes after changes, and can abort":   resumeAndAbort,
			"leaves no fence when it dies":           deadBehindTheFence,
			"catches stale processes":                staleProcesses,
			"waits for transactions":                 openTransactions,
			"refuses changes that name no rows":      statementsInTheLog,
			"moves a database of one shard, and all": moveOneShard,
		} {
			t.Run(name, func(t *testing.T) { t.Parallel(); test(t, on) })
		}
		if on.kind == testserver.MariaDB { // which is quicker, and these do not depend on the product
			t.Run("waits for replicas, and joins pauses", func(t *testing.T) { t.Parallel(); replicasAndPauses(t, on) })
			t.Run("spares a database that is not a target", func(t *testing.T) { t.Parallel(); strayTarget(t, on) })
		}
	})
}

// The same writes go to a fleet and to plain tables, before and during three splits.
func everyKindOfTable(t *testing.T, on servers) {
	const old = "CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, user_id BIGINT, total INT, " +
		"CONSTRAINT paid CHECK (total > 0), CHECK (total < 1000))"
	const oldRows = "INSERT INTO orders (user_id, total) VALUES (1, 5), (2, 6), (3, 7)"
	s := unopened(t, on,
		sharding.Table{Name: "items", Parent: "order_id"}, sharding.Table{Name: "users", Period: sharding.NoPeriod},
		sharding.Table{Name: "wallets", Key: "holder", NoID: true}, sharding.Table{Name: "carts", Key: "user_id", MutableKey: true},
		sharding.Table{Name: "lands", Reference: true})
	plain := on.kind.Open(t, on.old.NewDatabase(t))
	s.run(s.direct("db0"), old, oldRows)
	s.run(plain, old, oldRows)
	s = s.reopen()
	s.ok(migrations.Adopt(ctx, s.cluster, sharding.Table{Name: "orders", Key: "user_id"}))
	for _, db := range []*sql.DB{s.ddl, plain} {
		s.run(db, "CREATE TABLE items (id BIGINT PRIMARY KEY, order_id BIGINT, n INT, KEY (n) COMMENT 'global')",
			"CREATE TABLE users (id BIGINT PRIMARY KEY, n INT, email VARCHAR(50), UNIQUE (email))",
			"CREATE TABLE wallets (holder VARCHAR(20), code INT PRIMARY KEY, balance INT, KEY (holder))",
			"CREATE TABLE carts (id BIGINT PRIMARY KEY, user_id BIGINT, n INT)",
			"CREATE TABLE lands (n INT PRIMARY KEY)",
			"CREATE TABLE cities (n INT PRIMARY KEY)", "INSERT INTO cities VALUES (1), (2), (25)")
	}
	both := func(query string, args ...any) {
		t.Helper()
		s.ok(failure(s.db.Exec(query, args...)))
		s.ok(failure(plain.Exec(query, args...)))
	}
	newID := func(table string, steer any) idgen.ID {
		id, err := s.cluster.NewID(ctx, table, steer)
		s.ok(err)
		return id
	}
	n := 0
	write := func() {
		for range 10 {
			n++
			order := newID("orders", n%7)
			both("INSERT INTO orders VALUES (?, ?, ?)", order, n%7, n)
			both("INSERT INTO items VALUES (?, ?, ?), (?, 2, ?)", newID("items", order), order, n, newID("items", 2), n)
			both("INSERT INTO users VALUES (?, ?, ?)", newID("users", nil), n, fmt.Sprintf("Zoë%d@example.com", n))
			both("INSERT INTO wallets VALUES (?, ?, 0), (NULL, ?, 0)", fmt.Sprint("Holder", n%9), n, -n)
			both("INSERT INTO carts VALUES (?, ?, ?)", newID("carts", n), n, n)
		}
		both("INSERT INTO lands VALUES (?)", n)
		both("UPDATE carts SET user_id = ? WHERE n % 3 = 0", n%7)
		both("UPDATE users SET email = CONCAT('x', email) WHERE n % 4 = 0")
		both("UPDATE wallets SET balance = balance + 1")
		both("UPDATE orders SET total = total + 1 WHERE user_id = 2")
		both("DELETE FROM items WHERE n = ?", n-12)
		both("DELETE FROM wallets WHERE code = ?", n-11)
	}
	compare := func() {
		t.Helper()
		for _, query := range []string{
			"SELECT * FROM orders ORDER BY id", "SELECT * FROM orders WHERE user_id = 2 ORDER BY id", "SELECT * FROM orders WHERE id = 3",
			"SELECT o.id, i.id FROM orders o JOIN items i ON i.order_id = o.id ORDER BY i.id",
			"SELECT * FROM items WHERE order_id = 2 ORDER BY id", "SELECT * FROM users ORDER BY id",
			"SELECT n FROM users WHERE email IN ('zoe1@example.com', 'ZOE2@example.com', 'zoe3@example.com', 'zoe4@example.com') ORDER BY n",
			"SELECT * FROM items WHERE n IN (3, 4, 5, 6) ORDER BY id",
			"SELECT * FROM users WHERE email = 'nobody'", "SELECT * FROM wallets ORDER BY code",
			"SELECT code FROM wallets WHERE holder = 'HOLDER3' ORDER BY code", "SELECT holder FROM wallets WHERE code = 5",
			fmt.Sprintf("SELECT n FROM carts WHERE user_id = %d ORDER BY n", n%7),
			"SELECT u.id FROM users u JOIN lands USING (n) ORDER BY u.id",
			"SELECT c.n, u.email FROM cities c LEFT JOIN users u USING (n) ORDER BY c.n",
		} {
			s.want(s.text(plain, query), query)
		}
		s.fails(failure(s.db.Exec("INSERT INTO users (email) VALUES ('zoe1@EXAMPLE.com')")), "Duplicate")
		s.fails(failure(s.db.Exec("INSERT INTO orders (user_id, total) VALUES (1, 0)")), "paid")
		s.wantSound()
	}
	write()
	for i, split := range [][]string{{"db1", "db2", "db3"}, {"db0", "db4", "db5"}, {"db4", "db6"}} {
		s = s.withTargets(split[1:]...)
		rollOver := func() { write(); s.setClock(april.AddDate(0, i+1, 0)) }
		steps := map[reshard.Step]func(){reshard.Copying: write, reshard.Verifying: rollOver, reshard.CatchingUp: write, reshard.Switched: write}
		s.ok(reshard.Split(at(ctx, steps), s.cluster, split[0], split[1:]...))
		if len(steps) > 0 {
			t.Errorf("the steps %v were not reported", steps)
		}
		if split[0] != "db0" {
			s.ok(s.cluster.Close())
			s = s.reopen(without(split[0]))
		}
		s.ok(reshard.Split(ctx, s.cluster, split[0], split[1:]...))
		compare()
	}
	for query, most := range map[string]int{
		"SELECT * FROM wallets WHERE holder = 'a'": 1, "SELECT * FROM items WHERE order_id = 2": 1,
		"SELECT * FROM orders o JOIN items i ON i.order_id = o.id WHERE o.id = 2": 1,
	} {
		plan, err := s.cluster.Explain(ctx, query)
		s.ok(err)
		if len(plan.Steps) != most {
			t.Errorf("%s takes %d statements:\n%v", query, len(plan.Steps), plan)
		}
	}
	s.run(s.ddl, "ALTER TABLE orders DROP CONSTRAINT paid", "ALTER TABLE orders ADD CONSTRAINT paid CHECK (total > 0)",
		"CREATE UNIQUE INDEX by_n ON carts (n)")
	s.setClock(april.AddDate(0, 5, 0))
	s.ok(migrations.Maintain(ctx, s.cluster))
	write()
	compare()
	s.fails(migrations.Adopt(ctx, s.cluster, sharding.Table{Name: "cities", ID: "n"}), "home has given away")
	s.run(s.ddl, "DROP TABLE orders", "DROP TABLE carts")
	s.wantSound()
}

func everyKindOfValue(t *testing.T, on servers) {
	columns := [][2]string{
		{"TINYINT(1)", "2"}, {"BIGINT UNSIGNED", "18446744073709551615"}, {"INT(5) ZEROFILL", "7"},
		{"DECIMAL(65, 30)", "-12345678901234567890123456789012345.123456789012345678901234567891"},
		{"FLOAT", "1.2345678"}, {"FLOAT(7, 3)", "1.5"}, {"DOUBLE", "0.1e0 + 0.2e0"}, {"BIT(64)", "0xfffffffffffffffe"},
		{"DATE", "'0000-00-00'"}, {"DATETIME(6)", "'2025-02-30 01:02:03.000004'"}, {"TIMESTAMP(3) NULL", "'2025-10-26 02:30:00.5'"},
		{"TIME(2)", "'-838:59:58.99'"}, {"YEAR", "0"}, {"ENUM('2', '1')", "'1'"}, {"ENUM('a')", "'absent'"}, {"SET('2', '1', 'x')", "'1,x'"},
		{"CHAR(5) CHARSET latin1", "'é€ '"}, {"VARCHAR(9) CHARSET utf16", "'a😀 '"}, {"VARCHAR(9)", `'\\''\0,'`}, {"VARCHAR(9)", "''"},
		{"BINARY(4)", "0xff00"}, {"LONGBLOB", "REPEAT(0x00ff, 600000)"}, {"TEXT CHARSET cp1251", "'Жук'"}, {"POINT", "POINT(1, 2)"},
		{"JSON", `JSON_OBJECT('a', 1e100, 'b', 'é😀', 'c', 1.5, 'e', 18446744073709551615)`},
		{"JSON", `JSON_OBJECT('é"<', JSON_ARRAY('1.50', -0.10, 2.500))`},
		{"JSON", "JSON_EXTRACT(JSON_ARRAY(1.50), '$[0]')"},
		{"INT AS (c0 + 1) STORED", "DEFAULT"}, {"INT AS (c0 + 2)", "DEFAULT"}, {"INT INVISIBLE", "4"},
	}
	if on.kind == testserver.MariaDB {
		columns = append(columns, [2]string{"UUID", "'123e4567-e89b-12d3-a456-426655440000'"}, [2]string{"INET6", "'2001:db8::ff:4283:1'"})
	}
	var definitions, names, values, shown []string
	for i, c := range columns {
		name := fmt.Sprint("c", i)
		definitions, names, values = append(definitions, name+" "+c[0]), append(names, name), append(values, c[1])
		if strings.HasPrefix(c[0], "FLOAT") {
			name += " * 1e0"
		}
		shown = append(shown, "MD5(CONCAT("+name+"))")
	}
	// The log gives each of these keys in another form than a query does.
	keys := map[string][]any{
		"BIGINT UNSIGNED": {uint64(1<<64 - 1), uint64(1<<63 + 1), 1}, "MEDIUMINT UNSIGNED": {1<<24 - 1, 1 << 23, 1},
		"BINARY(3)": {"a\x00\x00", "\xff\x00\x00", "b\x00\x00"}, "CHAR(3) CHARSET latin1": {"a", "B", "c "},
	}
	s := unopened(t, on, sharding.Table{Name: "things", Period: sharding.NoPeriod})
	for i := range s.cfg.Databases {
		s.cfg.Databases[i].DSN += "&sql_mode='ALLOW_INVALID_DATES'&time_zone='%2B02:00'&interpolateParams=true"
	}
	for kind := range keys {
		s.cfg.Tables = append(s.cfg.Tables, sharding.Table{Name: kind[:3], Key: "k", NoID: true})
	}
	s = s.reopen()
	s.run(s.ddl, "CREATE TABLE things (id BIGINT PRIMARY KEY, "+strings.Join(definitions, ", ")+")")
	queries := []string{"SELECT id, " + strings.Join(shown, ", ") + " FROM things ORDER BY id"}
	for kind, values := range keys {
		s.run(s.ddl, "CREATE TABLE "+kind[:3]+" (n INT, k "+kind+" PRIMARY KEY)")
		s.ok(failure(s.db.Exec("INSERT INTO "+kind[:3]+" (n, k) VALUES (0, ?), (0, ?), (0, ?)", values...)))
		queries = append(queries, "SELECT n, HEX(k) FROM "+kind[:3]+" ORDER BY k")
	}
	var before []string
	write := func() {
		for range 2 {
			s.insert("INSERT INTO things (" + strings.Join(names, ", ") + ") VALUES (" + strings.Join(values, ", ") + ")")
			s.insert("INSERT INTO things (c0) VALUES (NULL)")
		}
		for kind := range keys {
			s.run(s.db, "UPDATE "+kind[:3]+" SET n = n + 1")
		}
		before = nil
		for _, query := range queries {
			before = append(before, s.text(s.db, query))
		}
	}
	write()
	for _, split := range [][]string{{"db0", "db2", "db3"}, {"db1", "db4", "db5"}} {
		s.add(on.new, split[1:]...)
		_, options, _ := strings.Cut(s.cfg.Databases[0].DSN, "&")
		for i := len(s.cfg.Databases) - 2; i < len(s.cfg.Databases); i++ {
			s.cfg.Databases[i].DSN += "&" + options
		}
		s = s.reopen()
		s.ok(reshard.Split(at(ctx, map[reshard.Step]func(){reshard.CatchingUp: write}), s.cluster, split[0], split[1:]...))
		for i, query := range queries {
			s.want(before[i], query)
		}
	}
	s.wantSound()
}

func everyObstacle(t *testing.T, on servers) {
	s := orders(t, on).withTargets("db2", "db3")
	plan, err := reshard.DryRun(ctx, s.cluster, "db1", "db2", "db3")
	s.ok(err)
	if len(plan.Obstacles) > 0 || len(plan.Shards["db2"]) != 8 || len(plan.Shards["db3"]) != 8 {
		t.Errorf("the plan is %+v", plan)
	}
	if tables := s.text(s.direct("db2"), "SHOW TABLES"); tables != "" {
		t.Errorf("a dry run left %s", tables)
	}
	s.run(s.direct("db2"), "CREATE TABLE mine (id INT)")
	name := s.text(s.direct("db1"), "SELECT DATABASE()")
	s.run(s.direct("db1"), "CREATE USER weak", "GRANT SELECT, INSERT, UPDATE ON "+name+".* TO weak")
	weak := s.reopen(func(cfg *sharding.Config) {
		cfg.Commit = sharding.BestEffort
		cfg.Databases[1].DSN = strings.Replace(cfg.Databases[1].DSN, "root", "weak", 1)
	})
	err = reshard.Split(ctx, weak.cluster, "db1", "db2", "db0", "db9", "db3", "db3")
	s.fails(err, "such as mine", "db0 is, or has been", "db9 is not in the config", "named twice", "cannot be renamed",
		"REPLICATION SLAVE")
	if !errors.Is(err, sharding.ErrUnsupported) {
		t.Errorf("%v is no refusal", err)
	}
	const options = "&binlog_row_image=MINIMAL&binlog_format=MIXED&sql_log_bin=0"
	minimal := s.reopen(func(cfg *sharding.Config) { cfg.Databases[1].DSN += options })
	s.fails(reshard.Split(ctx, minimal.cluster, "db1", "db3"), "binlog_row_image = FULL", "binlog_format = ROW", "sql_log_bin")
	twice := s.reopen(func(cfg *sharding.Config) { cfg.Databases[2].DSN = cfg.Databases[3].DSN })
	s.fails(reshard.Split(ctx, twice.cluster, "db1", "db2", "db3"), "db2 and db3 lead to one database")
	s.fails(reshard.Split(ctx, s.cluster, "db7", "db3"), "not an active database")
	s.fails(reshard.Split(ctx, s.cluster, "db1"), "name the databases")
	s.fails(migrations.Activate(ctx, s.cluster, "db3"), "snowshard split")
	s.wantSound()
}

func strandedRows(t *testing.T, on servers) {
	s := orders(t, on).withTargets("db2", "db3")
	id := s.orderIn("db1")
	// Shards are dealt in turn, so those of db1 are the odd ones, and 2 apart means another target.
	var user int
	strand := func() {
		for ; ; user++ {
			other, err := s.cluster.NewID(ctx, "orders", user)
			s.ok(err)
			if (s.cluster.Layout().Decode(other).Shard-s.cluster.Layout().Decode(id).Shard+32)%4 == 2 {
				break
			}
		}
		s.ok(failure(s.db.Exec("UPDATE orders SET user_id = ? WHERE id = ?", user, id)))
	}
	s.fails(reshard.Split(at(ctx, map[reshard.Step]func(){reshard.CatchingUp: strand}), s.cluster, "db1", "db2", "db3"),
		id.String(), "mutable")
	s.ok(reshard.Abort(ctx, s.cluster))
	s.fails(reshard.Split(ctx, s.cluster, "db1", "db2", "db3"), "1 rows, such as ["+id.String(), "user_id", "mutable")

	s = s.reopen(func(cfg *sharding.Config) { cfg.Tables[0].MutableKey = true })
	s.ok(migrations.Maintain(ctx, s.cluster))
	s.ok(reshard.Split(ctx, s.cluster, "db1", "db2", "db3"))
	s.want(1, "SELECT COUNT(*) FROM orders WHERE user_id = ? AND id + 0 = ?", user, id)
	s.wantSound()
}

func resumeAndAbort(t *testing.T, on servers) {
	s := orders(t, on).withTargets("db2", "db3")
	homeTables := s.text(s.direct("db0"), "SHOW TABLES")
	s.stopAt(reshard.CatchingUp, "db0", "db2", "db3")
	s.fails(reshard.Split(ctx, s.cluster, "db1", "db3"), "snowshard split db0 db2 db3")
	s.fails(migrations.Activate(ctx, s.cluster, "db2"), "target of the split")
	// A later statement for an earlier period could deadlock with the fence, after rows have gone out.
	if plan, err := s.cluster.Explain(ctx, "SELECT * FROM orders ORDER BY id DESC"); err != nil || len(plan.Steps) != 2 {
		t.Errorf("a backward read of two databases is %v, %v", plan, err)
	}
	if problems, _ := migrations.Check(ctx, s.cluster); len(problems) != 1 || problems[0].Kind != migrations.Unfinished {
		t.Errorf("Check found %+v", problems)
	}
	s.ok(reshard.Abort(ctx, s.cluster))
	if left := s.text(s.direct("db2"), "SHOW TABLES"); left != "" || s.text(s.direct("db0"), "SHOW TABLES") != homeTables {
		t.Errorf("an abort left %q, and at home %s", left, s.text(s.direct("db0"), "SHOW TABLES"))
	}
	s.ok(reshard.Abort(ctx, s.cluster))
	s.wantSound()

	// Nothing follows the log between runs, and DDL is free to run.
	s.stopAt(reshard.Verifying, "db1", "db2", "db3")
	s.run(s.ddl, "ALTER TABLE orders ADD note INT DEFAULT 3")
	s.stopAt(reshard.CatchingUp, "db1", "db2", "db3")
	s.run(s.db, "UPDATE orders SET total = 2", "DELETE FROM orders WHERE user_id < 20")
	s.ok(failure(s.direct("db3").Exec("UPDATE orders_202504g2 SET note = 9")))
	keptOut := func() {
		// On a busy machine the deadline can pass before the statement has come to the lock.
		for patience := 200 * time.Millisecond; ; patience *= 2 {
			waiting, cancel := context.WithTimeout(ctx, patience)
			err := failure(s.ddl.ExecContext(waiting, "ALTER TABLE orders DROP note"))
			cancel()
			if err == nil || strings.Contains(err.Error(), "schema lock") || patience > 5*time.Second {
				s.fails(err, "schema lock")
				return
			}
		}
	}
	stopping, stop := context.WithCancel(ctx)
	defer stop()
	steps := map[reshard.Step]func(){reshard.Verifying: keptOut, reshard.Switched: stop}
	s.fails(reshard.Split(at(stopping, steps), s.cluster, "db1", "db2", "db3"), "must stay in the config")
	s.want("40 80 120", "SELECT COUNT(*), SUM(total), SUM(note) FROM orders")
	s.fails(reshard.Abort(ctx, s.cluster), "cannot be undone")
	cfg := s.cfg
	cfg.Databases = slices.Delete(slices.Clone(cfg.Databases), 1, 2)
	_, err := sharding.Open(ctx, cfg)
	s.fails(err, "db1 is in the catalog")
	s.ok(reshard.Split(ctx, s.cluster, "db1", "db2", "db3"))
	s.fails(reshard.Split(ctx, s.cluster, "db1", "db0"), "other databases already")
	s.reopen(without("db1")).wantSound()
}

func deadBehindTheFence(t *testing.T, on servers) {
	s := orders(t, on).withTargets("db2")
	s.stopAt(reshard.CatchingUp, "db0", "db2")
	splitter := s.reopen()
	f := fleet.Of(splitter.db)
	fence := func(between func()) {
		s.ok(ddl.Locked(ctx, f, func(ctx context.Context, c *ddl.Coordinator) error {
			release, err := f.View.BeginSwitch(ctx)
			s.ok(err)
			release()
			_, err = f.View.Reload(ctx)
			s.ok(err)
			between()
			from, to := f.View.Catalog().Fence()
			return f.Dialect.DDL().Rename(ctx, c.Home(), from, to)
		}))
	}
	fence(func() {})
	s.want(60, "SELECT SUM(total) FROM orders")

	// It freezes before its RENAME, and wakes when the fence has been lifted.
	lifted := func() {
		_, err := f.View.Update(ctx, func(s *catalog.State) error { s.Split.FencedUntil = 0; return nil })
		s.ok(err)
	}
	fence(lifted)
	s.want(60, "SELECT SUM(total) FROM orders")

	// On MariaDB this UPDATE keeps a lock on the name that the table must get back.
	id := s.orderIn("db0")
	fence(lifted)
	tx, err := s.db.Begin()
	s.ok(err)
	if _, err := tx.Exec("UPDATE orders SET total = 1 WHERE id = ?", id); err != nil && !sharding.Retryable(err) {
		t.Errorf("a transaction got %v", err)
	}
	s.want(60, "SELECT SUM(total) FROM orders")
	s.ok(tx.Rollback())

	fence(func() {})
	s.run(s.ddl, "ALTER TABLE orders ADD note INT")
	s.ok(reshard.Split(ctx, s.cluster, "db0", "db2"))
	s.want(60, "SELECT SUM(total) FROM orders")
	s.wantSound()
}

func staleProcesses(t *testing.T, on servers) {
	s := orders(t, on)
	unaware := s.reopen()
	s = s.withTargets("db2", "db3", "db4")
	for _, split := range [][]string{{"db1", "db2", "db3"}, {"db0", "db4"}} {
		id := s.orderIn(split[0])
		proxy := testserver.NewProxy(t, on.old.Addr())
		cutOff := s.reopen(func(cfg *sharding.Config) {
			cfg.Databases[0].DSN = strings.Replace(cfg.Databases[0].DSN, on.old.Addr(), proxy.Addr(), 1)
		})
		stmt, err := cutOff.db.Prepare("UPDATE orders SET total = total + 1 WHERE id = ?")
		s.ok(err)
		s.ok(failure(stmt.Exec(id)))
		// Its open connections go on working, but it cannot dial home, and so learns nothing.
		proxy.Redirect(on.new.Addr())
		snapshot, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSnapshot, ReadOnly: true})
		s.ok(err)

		caught := func() {
			if err := snapshot.QueryRow("SELECT total FROM orders WHERE id = ?", id).Scan(new(int)); !sharding.Retryable(err) {
				t.Errorf("a snapshot from before the split got %v", err)
			}
			s.ok(snapshot.Rollback())
		}
		s.ok(reshard.Split(at(ctx, map[reshard.Step]func(){reshard.Retiring: caught}), s.cluster, split[0], split[1:]...))
		s.fails(failure(stmt.Exec(id)), "doesn't exist")
		proxy.Redirect(on.old.Addr())
		s.ok(failure(stmt.Exec(id)))
		s.want(3, "SELECT total FROM orders WHERE id = ?", id)
		s.fails(unaware.db.QueryRow("SELECT total FROM orders WHERE id = ?", id).Scan(new(int)), "list it with no shards")
	}
}

func openTransactions(t *testing.T, on servers) {
	s := orders(t, on).withTargets("db2", "db3")
	id, direct := s.orderIn("db1"), s.direct("db1")
	branch, err := direct.Conn(ctx)
	s.ok(err)
	// The log has its change before the split begins, and will have only its name at the commit.
	for _, statement := range []string{
		"XA START 'early'", "UPDATE orders_202504 SET total = 5 WHERE id = " + id.String(), "XA END 'early'", "XA PREPARE 'early'",
	} {
		s.ok(failure(branch.ExecContext(ctx, statement)))
	}
	ended := make(chan error, 1)
	steps := map[reshard.Step]func(){reshard.CatchingUp: func() {
		s.ok(failure(branch.ExecContext(ctx, "XA COMMIT 'early'")))
		reader, err := s.db.Begin()
		s.ok(err)
		s.text(reader, "SELECT SUM(total) FROM orders")
		go func() {
			// It ends only once a fence has given up on it.
			for f := fleet.Of(s.db); f.View.Catalog().Split.Attempt == 0 || f.View.Catalog().Split.FencedUntil != 0; {
				time.Sleep(5 * time.Millisecond)
			}
			ended <- reader.Commit()
		}()
	}}
	s.ok(reshard.Split(at(ctx, steps), s.cluster, "db1", "db2", "db3"))
	s.ok(<-ended)
	s.want(5, "SELECT total FROM orders WHERE id = ?", id)
}

func replicasAndPauses(t *testing.T, on servers) {
	s := orders(t, on)
	s.add(on.new, "db2")
	s.cfg.Databases[2].Replicas = []string{on.new.NewDatabase(t)}
	s = s.reopen()
	unaware, err := fleet.Open(ctx, fleet.Of(s.reopen().db).Config) // which does not poll
	s.ok(err)
	defer unaware.Close()
	target, replica := s.direct("db2"), on.kind.Open(t, s.cfg.Databases[2].Replicas[0])
	rounds, switched := 0, false
	s.ok(reshard.Split(reshard.WithProgress(ctx, func(p reshard.Progress) {
		switch {
		case p.Step == reshard.CatchingUp && s.text(target, "SELECT 1 FROM snowshard_decisions") != "":
			rounds++
			if rounds == 15 {
				s.run(replica, "CREATE TABLE snowshard_decisions AS SELECT * FROM "+s.text(target, "SELECT DATABASE()")+".snowshard_decisions")
			}
		case p.Step == reshard.Switched:
			switched = rounds >= 15
			// Both the source and the target can decide a commit now.
			g := gate.New(unaware.View, unaware.Membership, unaware.Connections)
			if at, err := g.Positions(ctx); err != nil || len(at) != 2 || len(at[0].Databases) != 2 {
				t.Errorf("a pause gave %+v, %v", at, err)
			}
		}
	}), s.cluster, "db1", "db2"))
	if !switched {
		t.Error("it switched before the replica had the copy")
	}
}

func strayTarget(t *testing.T, on servers) {
	s := orders(t, on).withTargets("db2")
	s.stopAt(reshard.Copying, "db1", "db2")
	s = s.reopen(func(cfg *sharding.Config) { cfg.Databases[2].DSN = on.new.NewDatabase(t) })
	s.run(s.direct("db2"), "CREATE TABLE orders_archive (id INT)")
	s.fails(reshard.Split(ctx, s.cluster, "db1", "db2"), "such as orders_archive")
	s.ok(reshard.Abort(ctx, s.cluster))
	s.run(s.direct("db2"), "DROP TABLE orders_archive")
}

func statementsInTheLog(t *testing.T, on servers) {
	s := orders(t, on).withTargets("db2")
	for i, setting := range []string{"binlog_format=STATEMENT", "binlog_row_image=MINIMAL"} {
		db := on.kind.Open(t, s.cfg.Databases[1].DSN+"&"+setting)
		steps := map[reshard.Step]func(){reshard.CatchingUp: func() { s.run(db, "UPDATE orders_202504 SET total = total + 1") }}
		s.fails(reshard.Split(at(ctx, steps), s.cluster, "db1", "db2"), []string{"does not log rows", "whole rows"}[i])
	}
	steps := map[reshard.Step]func(){}
	if on.kind == testserver.MariaDB { // The log's reader does not know this type, which matters only in a table that is copied.
		s.run(s.ddl, "ALTER TABLE orders ADD note TEXT COMPRESSED")
		s.fails(reshard.Split(ctx, s.cluster, "db1", "db2"), "COMPRESSED column note")
		s.run(s.ddl, "ALTER TABLE orders DROP note")
		s.run(s.direct("db1"), "CREATE TABLE notes (note TEXT COMPRESSED)")
		steps[reshard.CatchingUp] = func() { s.run(s.direct("db1"), "INSERT INTO notes VALUES ('a')") }
	}
	want := s.text(s.db, "SELECT SUM(total) FROM orders")
	s.ok(reshard.Split(at(ctx, steps), s.cluster, "db1", "db2"))
	s.want(want, "SELECT SUM(total) FROM orders")
}

func moveOneShard(t *testing.T, on servers) {
	s := unopened(t, on, sharding.Table{Name: "orders", Key: "user_id"})
	s.cfg.AllShards = false
	s = s.reopen().withTargets("db2", "db3")
	s.run(s.ddl, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT)")
	write := func() {
		for user := range 20 {
			s.insert("INSERT INTO orders (user_id) VALUES (?)", user)
		}
	}
	write()
	s.fails(reshard.Split(ctx, s.cluster, "db1", "db2", "db3"), "too few shards")
	var reports []reshard.Progress
	throttled := reshard.WithRate(reshard.WithProgress(ctx, func(p reshard.Progress) { reports = append(reports, p) }), 16)
	s.ok(reshard.Split(throttled, s.cluster, "db1", "db2"))
	if !slices.ContainsFunc(reports, func(p reshard.Progress) bool { return p.Step == reshard.Verifying && p.Done > 0 && p.Left > 0 }) {
		t.Errorf("no estimate is among %+v", reports)
	}
	s.fails(migrations.Activate(ctx, s.cluster, "db1"), "has been split")
	s = s.reopen(without("db1"))
	s.ok(migrations.Activate(ctx, s.cluster, "db3"))
	write()
	s.want(2, "SELECT COUNT(*) FROM orders WHERE user_id = 7")
	report, err := migrations.Status(ctx, s.cluster)
	s.ok(err)
	var shards []int
	for _, d := range report.Databases {
		shards = append(shards, d.Shards...)
	}
	if !slices.Equal(shards, []int{0, 1, 2}) {
		t.Errorf("the databases are %+v", report.Databases)
	}
	s.wantSound()
	s.cfg.AllShards = true
	_, err = sharding.Open(ctx, s.cfg)
	s.fails(err, "only at the founding")
}

func TestSQLiteIsRefused(t *testing.T) {
	k := testserver.SQLite
	home := sharding.Database{Name: "db0", DSN: k.NewDatabase(t)}
	cluster, err := sharding.Open(ctx, sharding.Config{Driver: k.Driver(), Databases: []sharding.Database{home}})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	if err := reshard.Split(ctx, cluster, "db0", "db1"); !errors.Is(err, sharding.ErrUnsupported) {
		t.Errorf("got %v, want a refusal", err)
	}
}
