package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// Under the command's name, the test binary is the command.
func init() {
	if filepath.Base(os.Args[0]) == "snowshard" {
		main()
	}
}

// The manual is read before any test changes the working directory.
var backupsPage, _ = os.ReadFile("../../docs/backups.md")

// operator follows the manual in one folder, with programs that lead to one server.
type operator struct {
	*testing.T
	kind   testserver.Kind
	dir    string
	server *testserver.Server
}

func (o operator) ok(err error) {
	o.Helper()
	if err != nil {
		o.Fatal(err)
	}
}

// command is the manual's first block of shell commands that has some word.
func (o operator) command(word string, env ...string) *exec.Cmd {
	bin := o.TempDir()
	self, err := os.Executable()
	o.ok(err)
	o.ok(os.Symlink(self, filepath.Join(bin, "snowshard")))
	host, port, err := net.SplitHostPort(o.server.Addr())
	o.ok(err)
	for _, name := range []string{"mysql", "mysqldump", "mysqlbinlog"} {
		script := fmt.Sprintf("#!/bin/sh\nexec %q --no-defaults -h%s -P%s -uroot \"$@\"\n", o.kind.Client(o, name), host, port)
		o.ok(os.WriteFile(filepath.Join(bin, name), []byte(script), 0o700))
	}
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(backupsPage, -1) {
		script := string(block[1])
		if o.kind == testserver.MariaDB {
			script = strings.NewReplacer("--source-data", "--master-data", "--skip-gtids", "").Replace(script)
		}
		if strings.Contains(script, word) {
			cmd := exec.CommandContext(o.Context(), "bash", "-e", "-o", "pipefail", "-c", script)
			cmd.Dir, cmd.Env = o.dir, append(env, "PATH="+bin+":"+os.Getenv("PATH"))
			return cmd
		}
	}
	o.Fatalf("the manual has no command with %q", word)
	return nil
}

func (o operator) follow(word string, env ...string) {
	o.Helper()
	if out, err := o.command(word, env...).CombinedOutput(); err != nil {
		o.Fatalf("%s: %v\n%s", word, err, out)
	}
}

func (o operator) await(what string, done func() bool) {
	o.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			o.Fatal("still waiting for", what)
		}
	}
}

// dsn is that of the first database that a server has made.
func (o operator) dsn() string { return fmt.Sprintf("root@tcp(%s)/test1", o.server.Addr()) }

func (o operator) direct(statements ...string) *sql.DB {
	db := o.kind.Open(o, o.dsn())
	db.SetMaxOpenConns(1)
	for _, statement := range statements {
		_, err := db.Exec(statement)
		o.ok(err)
	}
	return db
}

func (o operator) texts(db *sql.DB, query string) [][]string {
	o.Helper()
	rows, err := dialect.Texts(o.Context(), db, query)
	o.ok(err)
	return rows
}

func (o operator) awaitLogCopy() {
	end, err := dialect.Dialect{}.Status().LogEnd(o.Context(), o.direct())
	o.ok(err)
	o.await("the copy of the log", func() bool {
		copied, err := os.Stat(filepath.Join(o.dir, "logs", end.File))
		return err == nil && copied.Size() >= end.Offset
	})
}

// openFleet writes the config of two servers into the first one's folder.
func openFleet(on [2]operator) *sharding.Cluster {
	const config = "{driver: mysql, databases: [{name: a, dsn: %q}, {name: b, dsn: %q}], " +
		"tables: [{name: accounts, key: owner, period: none}, {name: entries, key: owner, period: none}]}"
	o, path := on[0], filepath.Join(on[0].dir, "snowshard.yaml")
	o.ok(os.WriteFile(path, fmt.Appendf(nil, config, on[0].dsn(), on[1].dsn()), 0o600))
	file, err := configfile.Read(path)
	o.ok(err)
	cluster, err := sharding.Open(o.Context(), file.Config)
	o.ok(err)
	o.Cleanup(func() { cluster.Close() })
	return cluster
}

func transfer(db *sql.DB, serial int64, from, to int) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback()
	for owner, amount := range map[int]int{from: -1, to: 1} {
		if _, err := tx.Exec("UPDATE accounts SET balance = balance + ? WHERE owner = ?", amount, owner); err != nil {
			return err
		}
		if _, err := tx.Exec("INSERT INTO entries (owner, transfer, amount) VALUES (?, ?, ?)", owner, serial, amount); err != nil {
			return err
		}
	}
	return tx.Commit()
}

func TestTheManualsBackupIsRestoredUnderTransfers(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		backUpAndRestore(t, k)
	}, testserver.MySQL, testserver.MariaDB)
}

func backUpAndRestore(t *testing.T, k testserver.Kind) {
	var on [2]operator
	for i := range on {
		on[i] = operator{t, k, t.TempDir(), testserver.Start(t, k, testserver.BinlogArgs(k, i+1)...)}
		on[i].server.NewDatabase(t)
		_, err := testserver.Spawn(on[i].command("--stop-never"))
		on[i].ok(err)
	}
	o, cluster := on[0], openFleet(on)
	for _, statement := range []string{
		"CREATE TABLE accounts (id BIGINT PRIMARY KEY, owner INT, balance INT, KEY (owner))",
		"CREATE TABLE entries (id BIGINT PRIMARY KEY, owner INT, transfer INT, amount INT)", "CREATE TABLE notes (n INT PRIMARY KEY)",
	} {
		_, err := migrations.DB(cluster).Exec(statement)
		o.ok(err)
	}
	const clients, accountsEach = 3, 8
	for owner := range clients * accountsEach {
		_, err := cluster.DB().Exec("INSERT INTO accounts (owner, balance) VALUES (?, 0)", owner)
		o.ok(err)
	}

	// Each client makes its transfers in order, so a count for each says which are acknowledged.
	var acknowledged [clients]atomic.Int64
	var running sync.WaitGroup
	traffic, stop := context.WithCancel(t.Context())
	defer running.Wait()
	defer stop()
	for c := range clients {
		running.Go(func() {
			for n := 0; traffic.Err() == nil; n++ {
				if err := transfer(cluster.DB(), int64(n*clients+c), c+clients*(n%accountsEach), c+clients*((n+1)%accountsEach)); err != nil {
					t.Error(err)
					return
				}
				acknowledged[c].Add(1)
			}
		})
	}
	counts := func() (n [clients]int64) {
		for c := range n {
			n[c] = acknowledged[c].Load()
		}
		return n
	}
	awaitTransfers := func() {
		before := counts()
		o.await("transfers", func() bool { return t.Failed() || counts()[0] > before[0]+10 })
	}

	// Transfers are often prepared at the dump's snapshot. This branch is for certain.
	branch := o.direct("XA START 'early'", "INSERT INTO notes VALUES (1)", "XA END 'early'", "XA PREPARE 'early'")
	for _, o := range on {
		awaitTransfers()
		o.follow("mysqldump")
	}
	o.texts(branch, "XA COMMIT 'early'")
	awaitTransfers()
	atPoint := counts()
	o.follow("restore-point")
	awaitTransfers()
	stop()
	running.Wait()
	o.ok(cluster.Close())
	o.direct("FLUSH LOGS", "XA START 'late'", "INSERT INTO notes VALUES (2)", "XA END 'late'", "XA PREPARE 'late'")

	var point struct {
		Servers []struct {
			File     string
			Position int64
		}
	}
	text, err := os.ReadFile(filepath.Join(o.dir, "points.json"))
	o.ok(err)
	o.ok(json.Unmarshal(text, &point))
	for _, o := range on {
		o.awaitLogCopy()
		o.server.Kill()
	}
	restore := func(until func(server int) string) {
		for i := range on {
			on[i].server.Kill()
			on[i].server = testserver.Start(t, k, testserver.BinlogArgs(k, i+11)...)
			on[i].follow("restore-log", "POINT="+until(i))
		}
	}

	restore(func(i int) string { return fmt.Sprint(point.Servers[i].File, ":", point.Servers[i].Position) })
	if restored := checkBooks(on, atPoint[:], 1); restored[0] >= counts()[0] {
		t.Errorf("%v of %v transfers are restored, so the replay did not stop at the point", restored, counts())
	}
	restore(func(int) string { return "end" })
	on[0].direct("XA COMMIT 'late'")
	atEnd := counts()
	checkBooks(on, atEnd[:], 2)
}

// checkBooks ends a restore, and returns how many transfers of each client it has.
func checkBooks(on [2]operator, acknowledged []int64, notes int) (restored []int64) {
	o, cluster := on[0], openFleet(on)
	defer cluster.Close()
	o.follow("snowshard check")
	for _, query := range []string{
		"SELECT transfer FROM entries GROUP BY transfer HAVING COUNT(*) <> 2 OR SUM(amount) <> 0",
		"SELECT owner FROM accounts a WHERE balance <> (SELECT SUM(amount) FROM entries e WHERE e.owner = a.owner)",
		fmt.Sprint("SELECT COUNT(*) FROM notes HAVING COUNT(*) <> ", notes),
	} {
		if rows := o.texts(cluster.DB(), query); len(rows) > 0 {
			o.Errorf("%s gave %v", query, rows)
		}
	}
	for c, least := range acknowledged {
		var count, last int64
		o.ok(cluster.DB().QueryRow("SELECT COUNT(*) DIV 2, MAX(transfer) FROM entries WHERE transfer % ? = ?",
			len(acknowledged), c).Scan(&count, &last))
		if count < least || last/int64(len(acknowledged)) != count-1 {
			o.Errorf("client %d has %d transfers, up to %d, and %d were acknowledged", c, count, last, least)
		}
		restored = append(restored, count)
	}
	return restored
}
