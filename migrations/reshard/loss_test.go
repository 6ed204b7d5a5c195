package reshard_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

func TestASplitLosesNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, on servers) {
		tests := map[string]func(*testing.T, servers){
			"of what it cannot copy":       uncopyableTables,
			"that is logged as text":       indirectStatements,
			"however the source is dialed": everyWayToDial,
			"for an older snapshot":        olderSnapshot,
		}
		if on.kind == testserver.MySQL {
			tests["behind hidden columns"], tests["of JSON"], tests["when definitions differ"] = hiddenColumns, typedJSON, differingTarget
		}
		for name, test := range tests {
			t.Run(name, func(t *testing.T) { t.Parallel(); test(t, on) })
		}
	})
}

// splitWhileUpdating hands db1 to its targets, and changes all orders after their copy has been verified.
func (s *site) splitWhileUpdating(to ...string) {
	s.Helper()
	update := func() { s.run(s.db, "UPDATE orders SET total = total + 1") }
	s.ok(reshard.Split(at(ctx, map[reshard.Step]func(){reshard.CatchingUp: update}), s.cluster, "db1", to...))
	s.want("60 120", "SELECT COUNT(*), SUM(total) FROM orders")
}

func hiddenColumns(t *testing.T, on servers) {
	s := unopened(t, on, sharding.Table{Name: "orders", Key: "user_id", NoID: true})
	s.add(on.new, "db2", "db3")
	for i := range s.cfg.Databases {
		s.cfg.Databases[i].DSN += "&sql_generate_invisible_primary_key=1&show_gipk_in_create_table_and_information_schema=0"
	}
	s.reopen(without("db2"), without("db3"))
	s = s.reopen()
	s.run(s.ddl, "CREATE TABLE orders (user_id BIGINT, total INT, KEY ((total + 1)))", "ALTER TABLE orders ADD n INT INVISIBLE FIRST")
	for user := range 60 {
		s.ok(failure(s.db.Exec("INSERT INTO orders (user_id, total, n) VALUES (?, 1, 7)", 1000+user)))
	}
	s.splitWhileUpdating("db2", "db3")
	s.want(420, "SELECT SUM(n) FROM orders")
	s.wantSound()
}

// A new period has the targets prepared again, which must spare what has been verified.
func differingTarget(t *testing.T, on servers) {
	s := unopened(t, on, sharding.Table{Name: "orders", Key: "user_id", NoID: true}, sharding.Table{Name: "events"})
	s.cfg.Since = april.AddDate(0, -3, 0) // for two waves of chunks
	s = s.reopen()
	s.run(s.ddl, "CREATE TABLE orders (user_id BIGINT)", "CREATE TABLE events (id BIGINT PRIMARY KEY)")
	for user := range 60 {
		s.ok(failure(s.db.Exec("INSERT INTO orders VALUES (?)", user)))
	}
	s.add(on.new, "db2")
	s.cfg.Databases[2].DSN += "&sql_generate_invisible_primary_key=1"
	s = s.reopen()
	rollOver := func(p reshard.Progress) {
		if p.Step == reshard.Verifying && p.Done > 0 {
			s.setClock(april.AddDate(0, 1, 0))
		}
	}
	s.ok(reshard.Split(reshard.WithProgress(ctx, rollOver), s.cluster, "db1", "db2"))
	s.want(60, "SELECT COUNT(user_id) FROM orders")
}

func typedJSON(t *testing.T, on servers) {
	s := orders(t, on).withTargets("db2")
	id := s.orderIn("db1")
	s.run(s.ddl, "ALTER TABLE orders ADD j JSON")
	for _, value := range []string{"DATE '2025-01-01'", "x'ff'", "1.2345678901234567890123"} {
		s.run(s.db, "UPDATE orders SET j = JSON_OBJECT('a', "+value+") WHERE id = "+id.String())
		s.fails(reshard.Split(ctx, s.cluster, "db1", "db2"), id.String(), "CAST(CAST(j AS CHAR) AS JSON)")
	}
	s.run(s.db, "UPDATE orders SET j = CAST(CAST(j AS CHAR) AS JSON)")
	partial := on.kind.Open(t, s.cfg.Databases[1].DSN+"&binlog_row_value_options=PARTIAL_JSON&binlog_transaction_compression=1")
	update := func() { s.run(partial, "UPDATE orders_202504g2 SET j = JSON_SET(j, '$.a', 2)") }
	s.ok(reshard.Split(at(ctx, map[reshard.Step]func(){reshard.CatchingUp: update}), s.cluster, "db1", "db2"))
	s.want(`{"a": 2}`, "SELECT j FROM orders WHERE id = ?", id)
}

func uncopyableTables(t *testing.T, on servers) {
	s := orders(t, on).withTargets("db2")
	s.run(s.direct("db1"), "CREATE TRIGGER audit BEFORE UPDATE ON orders_202504 FOR EACH ROW SET @n = 1",
		"CREATE TABLE users (id BIGINT PRIMARY KEY)", "ALTER TABLE orders_202503 ENGINE = MyISAM",
		"ALTER TABLE orders_202505 ADD CONSTRAINT buyer FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE")
	words := []string{"trigger audit", "MyISAM", "foreign key buyer"}
	if on.kind == testserver.MariaDB {
		s.run(s.direct("db1"), "ALTER TABLE orders_202504 ADD SYSTEM VERSIONING")
		words = append(words, "SYSTEM VERSIONING")
	}
	err := reshard.Split(ctx, s.cluster, "db1", "db2")
	s.fails(err, words...)
	if tables := s.text(s.direct("db2"), "SHOW TABLES"); !errors.Is(err, sharding.ErrUnsupported) || tables != "" {
		t.Errorf("%v is no refusal, or has left %q", err, tables)
	}
}

func indirectStatements(t *testing.T, on servers) {
	s := orders(t, on).withTargets("db2")
	db := on.kind.Open(t, s.cfg.Databases[1].DSN+"&binlog_format=STATEMENT")
	s.run(db, "CREATE VIEW april AS SELECT * FROM orders_202504", "SET GLOBAL local_infile = 1")
	mysql.RegisterReaderHandler(string(on.kind), func() io.Reader { return strings.NewReader(s.orderIn("db1").String()) })
	for _, statement := range []string{
		"UPDATE april SET total = 2", fmt.Sprintf("LOAD DATA LOCAL INFILE 'Reader::%s' REPLACE INTO TABLE orders_202504 (id)", on.kind),
	} {
		steps := map[reshard.Step]func(){reshard.CatchingUp: func() { s.run(db, statement) }}
		s.fails(reshard.Split(at(ctx, steps), s.cluster, "db1", "db2"), "does not log rows")
	}
}

func everyWayToDial(t *testing.T, on servers) {
	network := "cloud-" + string(on.kind)
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", on.old.Addr())
	}
	mysql.RegisterDialContext(network, dial)
	for name, change := range map[string]func(*sharding.Database){
		"a registered network": func(d *sharding.Database) {
			d.DSN = strings.Replace(d.DSN, "tcp("+on.old.Addr(), network+"(project:region:instance", 1)
		},
		"no TLS where it is preferred": func(d *sharding.Database) { d.DSN += "&tls=preferred&compress=true" },
		"a connector": func(d *sharding.Database) {
			d.Connector, _ = mysql.MySQLDriver{}.OpenConnector(d.DSN) // Open fails if it is nil
			d.DSN = ""
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := orders(t, on)
			s.add(on.new, "db2")
			s.reopen(func(cfg *sharding.Config) { change(&cfg.Databases[1]) }).splitWhileUpdating("db2")
		})
	}
}

// The copy is newer than these snapshots, in which its tables would look empty.
func olderSnapshot(t *testing.T, on servers) {
	s := orders(t, on).withTargets("db2", "db3")
	s.run(s.ddl, "CREATE TABLE cities (n INT)")
	for _, split := range [][]string{{"db1", "db2"}, {"db0", "db3"}} {
		var open []*sql.Tx
		begin := func() {
			for _, level := range []sql.IsolationLevel{sql.LevelRepeatableRead, sql.LevelSnapshot} {
				tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: level, ReadOnly: level == sql.LevelSnapshot})
				s.ok(err)
				s.text(tx, "SELECT * FROM cities")
				_ = tx.QueryRowContext(sharding.WithDatabase(ctx, split[1]), "SELECT COUNT(*) FROM snowshard_decisions").Scan(new(int))
				open = append(open, tx)
			}
		}
		read := func() {
			for _, tx := range open {
				var n int
				if err := tx.QueryRow("SELECT COUNT(*) FROM orders").Scan(&n); n != 60 && !sharding.Retryable(err) {
					t.Errorf("after the split of %s, a transaction read %d of 60 rows, and got %v", split[0], n, err)
				}
				s.ok(tx.Rollback())
			}
		}
		steps := map[reshard.Step]func(){reshard.Copying: begin, reshard.Retiring: read}
		s.ok(reshard.Split(at(ctx, steps), s.cluster, split[0], split[1]))
		if len(steps) > 0 {
			t.Errorf("the steps %v were not reported", steps)
		}
	}
}
