package testserver

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
)

// Server is a MySQL or MariaDB server. Its root user has no password.
type Server struct {
	process
	databases atomic.Int64
}

// Start starts a server for this test alone, and removes it when the test ends.
// The extra arguments follow, and so override, the defaults.
func Start(tb testing.TB, k Kind, extraArgs ...string) *Server {
	tb.Helper()
	s, err := startServer(k, extraArgs)
	check(tb, err)
	tb.Cleanup(s.remove)
	return s
}

// NewDatabase makes an empty database and returns its DSN.
func (s *Server) NewDatabase(tb testing.TB) (dsn string) {
	tb.Helper()
	dsn, _ = s.createDatabase(tb)
	return dsn
}

func (s *Server) createDatabase(tb testing.TB) (dsn, name string) {
	tb.Helper()
	name = fmt.Sprintf("test%d", s.databases.Add(1))
	check(tb, s.exec(fmt.Sprintf("CREATE DATABASE `%s`", name)))
	return fmt.Sprintf("root@tcp(%s)/%s?parseTime=true", s.Addr(), name), name
}

func (s *Server) exec(statement string) error {
	db, err := sql.Open("mysql", fmt.Sprintf("root@tcp(%s)/?lock_wait_timeout=3&innodb_lock_wait_timeout=3", s.Addr()))
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.Exec(statement)
	return err
}

// recipe is what differs between MySQL and MariaDB.
type recipe struct {
	product, server, installer string
	storage, install, serve    []string
}

var recipes = map[Kind]recipe{
	MySQL: {
		product: "MySQL", server: "mysqld", installer: "mysqld",
		storage: []string{"--innodb-redo-log-capacity=64M", "--collation-server=utf8mb4_0900_ai_ci"},
		install: []string{"--initialize-insecure"},
		// A certificate that does not exist turns TLS off in every version.
		serve: []string{"--mysqlx=OFF", "--ssl-cert=none", "--auto-generate-certs=OFF", "--sha256-password-auto-generate-rsa-keys=OFF"},
	},
	MariaDB: {
		product: "MariaDB", server: "mariadbd", installer: "mariadb-install-db",
		storage: []string{"--innodb-log-file-size=32M", "--debug-no-sync"},
		install: []string{"--auth-root-authentication-method=normal", "--skip-test-db"},
	},
}

func startServer(k Kind, extraArgs []string) (*Server, error) {
	r, ok := recipes[k]
	if !ok {
		return nil, fmt.Errorf("%q has no server: start MySQL or MariaDB", k)
	}
	server, err := find(r.product, r.server)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "snowshard-"+string(k))
	if err != nil {
		return nil, err
	}
	serve := []string{"--bind-address=127.0.0.1", "--socket=" + filepath.Join(dir, "socket"), "--max-connections=1000"}
	s := &Server{process: process{
		path: server, dir: dir, ready: "ready for connections",
		args: slices.Concat(r.storageIn(dir), serve, r.serve, extraArgs),
	}}
	if err = templates[k].copyTo(r, server, dir); err == nil {
		err = s.start()
	}
	if err != nil {
		s.remove()
		return nil, err
	}
	return s, nil
}

func (r recipe) storageIn(dir string) []string {
	// Nothing waits for the disk, but a commit reaches the kernel and so survives kill -9.
	storage := append([]string{
		"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir,
		"--innodb-buffer-pool-size=128M", "--innodb-flush-log-at-trx-commit=2", "--innodb-flush-method=nosync",
		"--innodb-doublewrite=OFF", "--innodb-file-per-table=OFF", "--innodb-use-native-aio=OFF",
		"--skip-log-bin", "--performance-schema=OFF", "--character-set-server=utf8mb4",
	}, r.storage...)
	if os.Geteuid() == 0 {
		storage = append(storage, "--user=root")
	}
	return storage
}
