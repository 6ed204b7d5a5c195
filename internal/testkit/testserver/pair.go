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
	detached  Fencing // of the standby; zero while it replicates
	databases atomic.Int64
}

// Fencing is what a switchover does to the old primary.
type Fencing int

const (
	// Disconnected turns it read-only and closes its clients' connections.
	Disconnected Fencing = iota + 1
	// ReadOnly leaves them open. It can become a replica only if they had no XA branch
	// under way, since read_only lets some XA statements through.
	ReadOnly
	// Unfenced leaves them open, and lets it take writes again. It cannot become a replica.
	Unfenced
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
		args:  []string{"--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--replica-parallel-workers=0"},
		fence: "SET GLOBAL super_read_only = 1", unfence: "SET GLOBAL read_only = 0",
		follow: "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = 'root', " +
			"SOURCE_AUTO_POSITION = 1, SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 600; START REPLICA",
		promote:  "STOP REPLICA; RESET REPLICA ALL",
		position: "SELECT @@global.gtid_executed", hasPosition: "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 60) = 0",
	},
	MariaDB: {
		args:  []string{"--log-slave-updates", "--gtid-strict-mode"},
		fence: "SET GLOBAL read_only = 1", unfence: "SET GLOBAL read_only = 0",
		follow: "SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos; CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %d, " +
			"MASTER_USER = 'root', MASTER_USE_GTID = slave_pos, MASTER_CONNECT_RETRY = 1; START SLAVE",
		promote:  "STOP SLAVE; RESET SLAVE ALL",
		position: "SELECT @@gtid_binlog_pos", hasPosition: "SELECT MASTER_GTID_WAIT(?, 60) = 0",
	},
}

// StartPair starts two servers for this test alone.
func StartPair(tb testing.TB, k Kind, extraArgs ...string) *Pair {
	tb.Helper()
	p := &Pair{sql: replicationRecipes[k]}
	p.Primary, p.Standby = Start(tb, k, append(BinlogArgs(k, 1), extraArgs...)...), Start(tb, k, append(BinlogArgs(k, 2), extraArgs...)...)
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

// Grant gives the user of NewDatabase privileges, such as "PROCESS ON *.*".
func (p *Pair) Grant(tb testing.TB, privileges string) {
	tb.Helper()
	run(tb, p.Primary, "GRANT "+privileges+" TO app")
}

// RootOn turns a DSN of NewDatabase into root's, on one of the servers for good.
func (p *Pair) RootOn(s *Server, dsn string) string {
	return strings.NewReplacer(p.Addr(), s.Addr(), "app@", "root@").Replace(dsn)
}

// CatchUp waits until the standby has all that the primary has. A standby that
// was the primary first loses its clients' connections, and becomes a replica.
func (p *Pair) CatchUp(tb testing.TB) {
	tb.Helper()
	switch p.detached {
	case Unfenced:
		tb.Fatal("testserver: an old primary that was left writable cannot become a replica")
	case Disconnected, ReadOnly:
		disconnectApp(tb, p.Standby)
		run(tb, p.Standby, fmt.Sprintf(p.sql.follow, p.Primary.port))
		p.detached = 0
	}
	primary, standby := p.Primary.admin(tb), p.Standby.admin(tb)
	defer primary.Close()
	defer standby.Close()
	var position string
	check(tb, primary.QueryRow(p.sql.position).Scan(&position))
	var reached bool
	check(tb, standby.QueryRow(p.sql.hasPosition, position).Scan(&reached))
	if !reached {
		tb.Fatalf("testserver: the replica does not reach %s:\n%s", position, p.Standby.log())
	}
}

// Switchover changes the primary and loses nothing. The old one learns nothing more until CatchUp.
func (p *Pair) Switchover(tb testing.TB, fencing Fencing) {
	tb.Helper()
	// The replica catches up only behind the fence, since busy clients can outrun it.
	// The fence waits for running statements, which may wait for transactions that it holds up.
	for tries := 1; ; tries++ {
		err := p.Primary.exec(p.sql.fence)
		if err == nil || tries == 20 {
			check(tb, err)
			break
		}
	}
	if fencing == Disconnected {
		disconnectApp(tb, p.Primary)
	}
	p.CatchUp(tb)
	run(tb, p.Standby, p.sql.promote+"; "+p.sql.unfence)
	p.address.Redirect(p.Standby.Addr())
	p.Primary, p.Standby, p.detached = p.Standby, p.Primary, fencing
	if fencing == Unfenced {
		run(tb, p.Standby, p.sql.unfence)
	}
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
