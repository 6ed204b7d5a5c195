package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestCheckAndStatusWarnOfServersThatForgetCommits(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		server, s := testserver.Start(t, k, testserver.BinlogArgs(k, 1)...), shell{T: t}
		home, other := server.NewDatabase(t), server.NewDatabase(t)
		config := func(commit string) string {
			path := filepath.Join(t.TempDir(), "fleet.yaml")
			s.write(path, fmt.Sprintf("driver: mysql\ncommit: %s\ndatabases: [{name: db0, dsn: %q}, {name: db1, dsn: %q}]\n", commit, home, other))
			return "-c|" + path + "|"
		}
		atomic, admin := config("atomic"), k.Open(t, home)
		s.run(0, "", atomic+s.migrate(1, "CREATE TABLE notes (n INT)"))
		s.exec(admin, "SET GLOBAL innodb_flush_log_at_trx_commit = 2, GLOBAL sync_binlog = 0")
		for _, command := range []string{"check", "check|--json", "status", "status|--json"} {
			s.run(0, "db0.*innodb_flush_log_at_trx_commit=2.*split a commit.*db1.*sync_binlog=0", atomic+command)
		}
		quiet := s.run(0, "", config("one_database")+"check")
		s.exec(admin, "SET GLOBAL innodb_flush_log_at_trx_commit = 1, GLOBAL sync_binlog = 1")
		if quiet += s.run(0, "", atomic+"check") + s.run(0, "", atomic+"status"); strings.Contains(quiet, "Warning") {
			t.Errorf("with nothing at risk, the commands printed\n%s", quiet)
		}
	}, testserver.MySQL, testserver.MariaDB)
}
