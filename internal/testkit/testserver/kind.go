// Package testserver starts the real servers that the tests run against: MySQL,
// MariaDB and Redis, each in a temporary folder on a loopback port.
//
// The programs come from the flags -mysqld and -mariadbd, PATH or /usr/sbin. A test that
// needs a missing one is skipped, or fails when SNOWSHARD_REQUIRE_SERVERS is 1.
package testserver

import (
	"database/sql"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	_ "github.com/go-sql-driver/mysql" // Kind.Driver names it
	_ "github.com/mattn/go-sqlite3"    // likewise
)

// Kind is a database product.
type Kind string

// The products that Snowshard supports.
const (
	MySQL   Kind = "mysql"
	MariaDB Kind = "mariadb"
	SQLite  Kind = "sqlite"
)

// sharedServer is started by the first test that needs it and stopped by Main.
type sharedServer struct {
	once   sync.Once
	server *Server
	err    error
}

var shared = map[Kind]*sharedServer{MySQL: {}, MariaDB: {}}

// Main runs the tests, stops the shared servers and exits. Call it from TestMain.
func Main(m *testing.M) {
	// Most tests wait for a server or a timer, so more run at once than a small machine
	// has cores. Run parses the command line after this, so -parallel still holds.
	if err := flag.Set("test.parallel", fmt.Sprint(max(6, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	for _, name := range []string{"mysqld", "mariadbd"} {
		flag.Func(name, "the path of another "+name+" to test on", func(path string) error { return prefer(name, path) })
	}
	code := m.Run()
	for _, s := range shared {
		if s.server != nil {
			s.server.remove()
		}
	}
	os.Exit(code)
}

// prefer puts a server's folder first on PATH, where its tools and the tests' child processes find it too.
func prefer(name, path string) error {
	if err := os.Setenv("PATH", filepath.Dir(path)+string(filepath.ListSeparator)+os.Getenv("PATH")); err != nil {
		return err
	}
	if found, _ := find(name, name); found != filepath.Clean(path) {
		return fmt.Errorf("it is not the absolute path of a %s", name)
	}
	return nil
}

// Each runs f in a subtest for each kind, or for all three when none is given.
func Each(t *testing.T, f func(t *testing.T, k Kind), kinds ...Kind) {
	t.Helper()
	if len(kinds) == 0 {
		kinds = []Kind{SQLite, MySQL, MariaDB}
	}
	for _, k := range kinds {
		t.Run(string(k), func(t *testing.T) { f(t, k) })
	}
}

// Driver returns the name under which the kind's database/sql driver is registered.
func (k Kind) Driver() string {
	if k == SQLite {
		return "sqlite3"
	}
	return "mysql"
}

// NewDatabase makes an empty database, dropped when the test ends, and returns
// its DSN. It is on a server that all tests of the process share; for SQLite it
// is a temporary file.
func (k Kind) NewDatabase(tb testing.TB) (dsn string) {
	tb.Helper()
	if k == SQLite {
		return "file:" + filepath.Join(tb.TempDir(), "test.db") + "?_busy_timeout=10000&_sync=OFF"
	}
	s, ok := shared[k]
	if !ok {
		tb.Fatalf("testserver: unknown kind %q", k)
	}
	s.once.Do(func() { s.server, s.err = startServer(k, nil) })
	check(tb, s.err)
	dsn, name := s.server.createDatabase(tb)
	tb.Cleanup(func() {
		// A transaction that the test left open blocks the drop, and harms no other test.
		if err := s.server.exec(fmt.Sprintf("DROP DATABASE IF EXISTS `%s`", name)); err != nil {
			tb.Logf("testserver: %s stays until the server stops: %v", name, err)
		}
	})
	return dsn
}

// Open returns a direct connection pool, closed when the test ends.
func (k Kind) Open(tb testing.TB, dsn string) *sql.DB {
	tb.Helper()
	db, err := sql.Open(k.Driver(), dsn)
	check(tb, err)
	tb.Cleanup(func() { db.Close() })
	return db
}
