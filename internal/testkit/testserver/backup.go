package testserver

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// BinlogArgs make a server keep a binary log with GTIDs.
func BinlogArgs(k Kind, serverID int) []string {
	args := []string{"--log-bin=binlog", "--relay-log=relay", "--binlog-format=ROW", "--sync-binlog=0"}
	args = append(args, fmt.Sprint("--server-id=", serverID))
	return append(args, replicationRecipes[k].args...)
}

// Backup is a copy of the files of a server that was started with BinlogArgs.
type Backup struct {
	kind   Kind
	source *Server
	copy   *Server
}

// BackUp copies a server's files under a global read lock, as a snapshot of its disk
// would. To keep the files still it kills the server, and then starts it again.
func BackUp(tb testing.TB, k Kind, s *Server) *Backup {
	tb.Helper()
	db := s.admin(tb)
	defer db.Close()
	_, err := db.Exec("FLUSH TABLES WITH READ LOCK")
	check(tb, err)
	s.Kill()
	dir, err := os.MkdirTemp("", "snowshard-backup")
	check(tb, err)
	b := &Backup{k, s, &Server{process: process{path: s.path, dir: dir, ready: s.ready}}}
	tb.Cleanup(b.copy.remove)
	for _, arg := range s.args {
		b.copy.args = append(b.copy.args, strings.ReplaceAll(arg, s.dir, dir))
	}
	b.copy.args = append(b.copy.args, "--server-id=999")
	check(tb, os.CopyFS(filepath.Join(dir, "data"), os.DirFS(filepath.Join(s.dir, "data"))))
	check(tb, os.RemoveAll(filepath.Join(dir, "data", "auto.cnf")))
	s.Restart(tb)
	return b
}

// Restore starts a server on the copy, and has it replay the original's binary log up to a position.
func (b *Backup) Restore(tb testing.TB, file string, offset int64) *Server {
	tb.Helper()
	check(tb, b.copy.start())
	until, wait := " UNTIL SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = %d", "SELECT SOURCE_POS_WAIT(?, ?, 60)"
	if b.kind == MariaDB {
		until, wait = " UNTIL MASTER_LOG_FILE = '%s', MASTER_LOG_POS = %d", "SELECT MASTER_POS_WAIT(?, ?, 60)"
	}
	recipe := replicationRecipes[b.kind]
	run(tb, b.copy, fmt.Sprintf(recipe.follow+until, b.source.port, file, offset))
	db := b.copy.admin(tb)
	defer db.Close()
	// The answer is NULL if the replica has stopped, at the position or with an error; the caller's checks tell which.
	_, err := db.Exec(wait, file, offset)
	check(tb, err)
	run(tb, b.copy, recipe.promote)
	return b.copy
}
