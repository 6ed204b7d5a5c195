package main

import (
	"fmt"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestRestorePointHasALineForEachServer(t *testing.T) {
	t.Chdir(t.TempDir())
	s, server := shell{T: t}, testserver.Start(t, testserver.MariaDB, "--log-bin=binlog", "--server-id=7")
	const config = "{driver: mysql, databases: [{name: a, dsn: %q}, {name: b, dsn: %q}]}"
	s.write("snowshard.yaml", fmt.Sprintf(config, server.NewDatabase(t), server.NewDatabase(t)))
	s.run(0, "Nothing to do", "maintain")
	s.run(0, `GTID SET\na,b +binlog.000001 +\d+ +0-7-\d+\n$`, "restore-point")
	s.run(0, `"file": "binlog.000001",\s+"position": \d+,\s+"gtid_set": "0-7-`, "restore-point|--json")
}
