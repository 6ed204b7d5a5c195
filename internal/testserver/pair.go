package testserver

import (
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// Pair is a primary and its replica, replicating with GTIDs, behind one address.
type Pair struct {
	// Primary is where new connections to the address go. Standby is the other server.
	Primary, Standby *Server

	sql       replicationSQL
	address   *Proxy
	standby   standbyState
	databases atomic.Int64
}

type standbyState int

const (
	replicating standbyState = iota
	fenced
	writable
)

// replicationSQL is how a product says each step.
type replicationSQL struct {
	args                  []string
	fence, unfence        string
	follow                string // takes the source's port
	promote               string
	position, hasPosition string
}

var replicationRecipes = map[Kind]replicationSQL{
	MySQL: {
		args:  []string{"--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--replica-parallel-workers=1"},
		fence: "SET GLOBAL super_read_only = 1", unfence: "SET GLOBAL read_only = 0",
		follow: "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = 'root', " +
			"SOURCE_AUTO_POSITION = 1; START REPLICA",
		promote:  "STOP REPLICA; RESET REPLICA ALL",
		position: "SELECT @@global.gtid_executed", hasPosition: "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 60) = 0",
	},
	MariaDB: {
		args:  []string{"--log-slave-updates", "--gtid-strict-mode"},
		fence: "SET GLOBAL read_only = 1", unfence: "SET GLOBAL read_only = 0",
		follow: "SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos; CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %d, " +
			"MASTER_USER = 'root', MASTER_USE_GTID = slave_pos; START SLAVE",
		promote:  "STOP SLAVE; RESET SLAVE ALL",
		position: "SELECT @@gtid_binlog_pos", hasPosition: "SELECT MASTER_GTID_WAIT(?, 60) = 0",
	},
}

// StartPair starts two servers for this test alone.
func StartPair(tb testing.TB, k Kind) *Pair {
	tb.Helper()
	p := &Pair{sql: replicationRecipes[k]}
	start := func(id int) *Server {
		args := []string{"--log-bin=binlog", "--relay-log=relay", "--binlog-format=ROW", "--sync-binlog=0", fmt.Sprint("--server-id=", id)}
		return Start(tb, k, append(args, p.sql.args...)...)
	}
	p.Primary, p.Standby = start(1), start(2)
	p.address = NewProxy(tb, p.Primary.Addr())
	run(tb, p.Standby, p.sql.fence)
	run(tb, p.Standby, fmt.Sprintf(p.sql.follow, p.Primary.port))
	run(tb, p.Primary, "CREATE USER app")
	if k == MySQL {
		run(tb, p.Primary, "GRANT XA_RECOVER_ADMIN ON *.* TO app")
	}
	return p
}

// Addr returns the host and port that follow the primary.
func (p *Pair) Addr() string { return p.address.Addr() }

// NewDatabase makes an empty database and returns its DSN, through Addr. Its user
// is not root, whom MariaDB's read_only would not stop.
func (p *Pair) NewDatabase(tb testing.TB) (dsn string) {
	tb.Helper()
	name := fmt.Sprint("test", p.databases.Add(1))
	run(tb, p.Primary, fmt.Sprintf("CREATE DATABASE %s; GRANT ALL ON %[1]s.* TO app", name))
	return fmt.Sprintf("app@tcp(%s)/%s?parseTime=true", p.Addr(), name)
}

// On returns a DSN of NewDatabase that leads to one of the servers for good.
func (p *Pair) On(s *Server, dsn string) string { return strings.Replace(dsn, p.Addr(), s.Addr(), 1) }

// CatchUp waits until the standby has all that the primary has. A standby that
// was the primary first loses its clients' connections, and becomes a replica.
func (p *Pair) CatchUp(tb testing.TB) {
	tb.Helper()
	switch p.standby {
	case writable:
		tb.Fatal("testserver: an old primary that was left writable cannot become a replica")
	case fenced:
		disconnectApp(tb, p.Standby)
		run(tb, p.Standby, fmt.Sprintf(p.sql.follow, p.Primary.port))
		p.standby = replicating
	}
	primary, standby := p.Primary.admin(tb), p.Standby.admin(tb)
	defer primary.Close()
	defer standby.Close()
	var position string
	check(tb, primary.QueryRow(p.sql.position).Scan(&position))
	var reached bool
	if check(tb, standby.QueryRow(p.sql.hasPosition, position).Scan(&reached)); !reached {
		tb.Fatalf("testserver: the replica does not reach %s:\n%s", position, p.Standby.log())
	}
}

// Switchover changes the primary and loses nothing. The old one turns read-only,
// keeps its connections, and learns nothing more until CatchUp.
func (p *Pair) Switchover(tb testing.TB) {
	tb.Helper()
	p.CatchUp(tb)
	// The fence waits for running statements, which may wait for transactions that it holds up.
	for tries := 1; ; tries++ {
		err := p.Primary.exec(p.sql.fence)
		if err == nil || tries == 20 {
			check(tb, err)
			break
		}
	}
	p.CatchUp(tb)
	run(tb, p.Standby, p.sql.promote+"; "+p.sql.unfence)
	p.address.Redirect(p.Standby.Addr())
	p.Primary, p.Standby, p.standby = p.Standby, p.Primary, fenced
}

// SwitchoverUnfenced is Switchover, after which the old primary takes writes
// again. It is a pair's last switchover.
func (p *Pair) SwitchoverUnfenced(tb testing.TB) {
	tb.Helper()
	p.Switchover(tb)
	run(tb, p.Standby, p.sql.unfence)
	p.standby = writable
}

func run(tb testing.TB, s *Server, statements string) {
	tb.Helper()
	for statement := range strings.SplitSeq(statements, "; ") {
		if err := s.exec(statement); err != nil {
			tb.Fatalf("testserver: %s: %v", statement, err)
		}
	}
}

func (s *Server) admin(tb testing.TB) *sql.DB {
	db, err := sql.Open("mysql", fmt.Sprintf("root@tcp(%s)/", s.Addr()))
	check(tb, err)
	return db
}

// disconnectApp frees the locks and prepared branches that clients hold, which replication may need.
func disconnectApp(tb testing.TB, s *Server) {
	tb.Helper()
	db := s.admin(tb)
	defer db.Close()
	var newest int64
	check(tb, db.QueryRow("SELECT CONNECTION_ID()").Scan(&newest))
	for ; ; time.Sleep(time.Millisecond) {
		var id sql.NullInt64
		check(tb, db.QueryRow("SELECT MIN(id) FROM information_schema.processlist WHERE user = 'app' AND id < ?", newest).Scan(&id))
		if !id.Valid {
			return
		}
		_, _ = db.Exec(fmt.Sprint("KILL ", id.Int64)) // it may have gone by itself
	}
}
