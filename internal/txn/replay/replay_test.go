package replay_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/replay"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func TestCut(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		args := testserver.BinlogArgs(k, 1)
		if k == testserver.MySQL {
			args = append(args, "--binlog-transaction-compression")
		}
		server := testserver.Start(t, k, args...)
		dsn := server.NewDatabase(t) + "&multiStatements=true"
		run := func(statements string) replay.Position {
			db := k.Open(t, dsn)
			defer db.Close()
			_, err := db.Exec(statements)
			check(t, err)
			end, err := dialect.Dialect{}.Status().LogEnd(t.Context(), db)
			check(t, err)
			return replay.Position{File: end.File, Offset: end.Offset}
		}
		branch := func(name, value string) string {
			return strings.ReplaceAll("XA START ?; INSERT INTO t VALUES ('"+value+"'); XA END ?; XA ", "?", "'"+name+"'")
		}
		early := run("CREATE TABLE t (v VARCHAR(20)); " + branch("a", "done") + "PREPARE 'a'; XA COMMIT 'a'")
		run(branch("b", "one-phase") + "COMMIT 'b' ONE PHASE")
		run(branch("a", "prepared") + "PREPARE 'a'")
		dumped := run("FLUSH LOGS; INSERT INTO t VALUES ('dumped')")
		server.Restart(t)
		point := run("XA COMMIT 'a'; INSERT INTO t VALUES ('after')")
		end := run("FLUSH LOGS; INSERT INTO t VALUES ('last')")
		datadir, err := dialect.Texts(t.Context(), k.Open(t, dsn), "SELECT @@datadir")
		check(t, err)

		type files map[string][]byte
		short := func(file string, by int) func(files) { return func(f files) { f[file] = f[file][:len(f[file])-by] } }
		without := func(file string) func(files) { return func(f files) { delete(f, file) } }
		for _, c := range []struct {
			name   string
			damage func(files)
			until  replay.Position
			want   string
		}{
			{"to the end", func(files) {}, replay.Position{}, "^prepared after last$"},
			{"to a point", func(files) {}, point, "^prepared after$"},
			{"a live copy ends early", func(f files) { f[end.File] = f[end.File][:end.Offset-5] }, replay.Position{}, "^prepared after$"},
			{"the prepare's file is missing", without(early.File), point, "add the earlier files"},
			{"the dump's file is missing", without(dumped.File), point, "in which the dump was taken"},
			{"a later file is missing", without(point.File), replay.Position{}, "lacks the log file after"},
			{"a file is cut short", short(point.File, 60), replay.Position{}, "cut short"},
			{"a file is no log", func(f files) { f[point.File] = []byte("text") }, point, "no binary log"},
			{"the point is too early", func(files) {}, early, "comes before the dump"},
			{"the point is another server's", func(files) {}, replay.Position{File: point.File, Offset: point.Offset - 1}, "no transaction starts"},
		} {
			logs, dir := files{}, t.TempDir()
			for _, at := range []replay.Position{early, dumped, point, end} {
				logs[at.File], err = os.ReadFile(filepath.Join(datadir[0][0], at.File))
				check(t, err)
			}
			c.damage(logs)
			for name, content := range logs {
				check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
			}
			if got := replayed(t, k, dir, dumped, c.until); !regexp.MustCompile(c.want).MatchString(got) {
				t.Errorf("%s: got %q, want %q", c.name, got, c.want)
			}
		}
	}, testserver.MySQL, testserver.MariaDB)
}

// replayed is the values that the product's own reader finds in the cut, or the error.
func replayed(t *testing.T, k testserver.Kind, dir string, from, until replay.Position) string {
	log, err := replay.Cut(dir, from, until)
	if err != nil {
		return err.Error()
	}
	var cut bytes.Buffer
	check(t, log.Write(&cut))
	cmd := exec.Command(k.Client(t, "mysqlbinlog"), "--no-defaults", "--verbose", "-")
	cmd.Stdin = &cut
	text, err := cmd.Output()
	check(t, err)
	var values []string
	for _, found := range regexp.MustCompile(`@1='(.*)'`).FindAllSubmatch(text, -1) {
		values = append(values, string(found[1]))
	}
	return strings.Join(values, " ")
}

func TestADumpMustNameItsPosition(t *testing.T) {
	_, err := replay.PositionOf(strings.NewReader("INSERT INTO t VALUES (1);"))
	if err == nil || !strings.Contains(err.Error(), "--source-data") {
		t.Error("got", err)
	}
}
