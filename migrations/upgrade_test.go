package migrations_test

import (
	"bufio"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// firstRelease is the commit of the release that knows only format 1.
const firstRelease = "0123418"

// buildEarlier builds testdata/earlier against the first release.
func buildEarlier(t *testing.T) (program string) {
	dir := t.TempDir()
	archive := filepath.Join(dir, "source.tar")
	if out, err := exec.Command("git", "-C", "..", "archive", "-o", archive, firstRelease).CombinedOutput(); err != nil {
		t.Skipf("the first release is not in this copy's history: %v: %s", err, out)
	}
	if err := os.CopyFS(filepath.Join(dir, "earlier"), os.DirFS("testdata/earlier")); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"tar", "-xf", archive}, {"go", "build", "-buildvcs=false", "-o", "program", "./earlier"}} {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
	}
	return filepath.Join(dir, "program")
}

// earlier is a process of the first release.
type earlier struct {
	site    *site
	input   io.WriteCloser
	answers *bufio.Scanner
	exited  <-chan struct{}
}

func startEarlier(s *site, program string) *earlier {
	cmd := exec.Command(program)
	for _, d := range s.cfg.Databases {
		cmd.Args = append(cmd.Args, d.DSN)
	}
	output, out, err := os.Pipe()
	s.ok(err)
	defer out.Close()
	e := &earlier{site: s, answers: bufio.NewScanner(output)}
	cmd.Stdout = out
	e.input, err = cmd.StdinPipe()
	s.ok(err)
	e.exited, err = testserver.Spawn(cmd)
	s.ok(err)
	s.Cleanup(func() { e.stop(); output.Close() })
	return e
}

func (e *earlier) stop() {
	e.input.Close()
	<-e.exited
}

func (e *earlier) ask(statement string) string {
	fmt.Fprintln(e.input, statement)
	e.answers.Scan()
	return e.answers.Text()
}

func (e *earlier) want(answer any, statement string) {
	e.site.Helper()
	if got := e.ask(statement); got != fmt.Sprint(answer) {
		e.site.Fatalf("in the first release, %s gave %q, want %v", statement, got, answer)
	}
}

func TestAFormat1FleetServesBothReleasesUntilItIsUpgraded(t *testing.T) {
	t.Parallel()
	program := buildEarlier(t)
	s := unopened(t, testserver.MySQL, 2)
	s.cfg.Since, s.cfg.Now = time.Time{}, nil
	const (
		sixOrders = "INSERT INTO orders (user_id, total) VALUES (1, 1), (2, 1), (3, 1), (4, 1), (5, 1), (6, 1)"
		count     = "SELECT COUNT(*) FROM orders"
	)
	founder := startEarlier(s, program)
	founder.want("ok", createOrders)
	founder.stop()
	s.addDatabase()
	writer, reader := startEarlier(s, program), startEarlier(s, program)
	s = s.reopen()

	writer.want("ok", sixOrders)
	s.run(s.db, sixOrders)
	s.ok(migrations.Activate(ctx, s.cluster, "db2"))
	writer.want("ok", sixOrders)
	s.run(s.ddl, createItems, "ALTER TABLE orders ADD note INT", "CREATE TABLE logs (id BIGINT PRIMARY KEY AUTO_INCREMENT, n INT)")
	writer.want("ok", "INSERT INTO logs (n) VALUES (1)")
	s.ok(migrations.Adopt(ctx, s.cluster, sharding.Table{Name: "logs"}))
	writer.want("ok", "INSERT INTO logs (n) VALUES (1)")
	writer.want("ok", "DROP TABLE items")
	s.run(s.db, sixOrders)
	for user := 1; user <= 6; user++ {
		reader.want(4, fmt.Sprint(count, " WHERE user_id = ", user))
		s.want(4, count+" WHERE user_id = ?", user)
	}
	s.want(2, "SELECT COUNT(*) FROM logs")
	s.wantTables("snowshard_(member|gate)")
	s.wantProblems()
	s.refused(fleet.Of(s.db).Catalog().Allows("users", "period=none"), "snowshard upgrade")
	snapshot := &sql.TxOptions{Isolation: sql.LevelSnapshot, ReadOnly: true}
	_, err := s.db.BeginTx(ctx, snapshot)
	s.refused(err, "snowshard upgrade")
	_, err = migrations.RestorePoint(ctx, s.cluster)
	s.refused(err, "snowshard upgrade")

	s.refused(migrations.Upgrade(ctx, s.cluster), "earlier release")
	writer.want(24, count)
	writer.stop()
	live := s.reopen()
	live.order(7)
	for range 2 {
		s.ok(migrations.Upgrade(ctx, s.cluster))
	}
	s.ok(fleet.Of(s.db).Catalog().Allows("users", "period=none"))
	s.wantTables("snowshard_(member|gate)", "snowshard_gate", "snowshard_member")
	tx, err := live.db.BeginTx(ctx, snapshot)
	s.ok(err)
	s.ok(tx.Commit())
	live.run(live.db, sixOrders)
	for user := 1; user <= 6; user++ {
		live.want(5, count+" WHERE user_id = ?", user)
	}
	s.wantProblems()
	if answer := reader.ask(count); !strings.Contains(answer, "upgrade Snowshard") {
		t.Errorf("after the upgrade, the first release answered %s", answer)
	}
}

func TestUpgradeMendsADatabaseRestoredFromBeforeIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, testserver.MariaDB, 2)
	s.run(s.direct[1], "DROP TABLE snowshard_member, snowshard_gate")
	s.wantProblems("restored db1.: .* run snowshard upgrade")
	s.ok(migrations.Upgrade(ctx, s.cluster))
	s.wantProblems()
	s.wantTables("snowshard_gate", "snowshard_gate")
}
