package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/bench"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// asCommand makes the test binary the command, in a process that a test starts.
const asCommand = "SNOWSHARD_TEST_AS_COMMAND"

func init() {
	if os.Getenv(asCommand) != "" {
		main()
	}
}

// startProcess has the endpoint in a process of its own, which SIGTERM stops.
func startProcess(tb testing.TB) *served {
	s := newServed(tb, testserver.MySQL)
	s.start(func(ctx context.Context, out io.Writer) int {
		cmd := exec.CommandContext(ctx, os.Args[0], "serve", "-c", s.config, "--listen", "127.0.0.1:0")
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), asCommand+"=1"), out, out
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		_ = cmd.Run() // which reports the context's end
		return cmd.ProcessState.ExitCode()
	})
	return s
}

func TestSIGTERMEndsServeWithoutAnError(t *testing.T) {
	t.Parallel()
	s := startProcess(t)
	s.want("1", s.connect("reader", ""), "SELECT 1")
	s.stop()
	if code := <-s.exited; code != 0 {
		t.Errorf("it exited with %d", code)
	}
}

// BenchmarkServedRead compares a read by ID through the endpoint with one straight from a plain table.
func BenchmarkServedRead(b *testing.B) {
	s := startProcess(b)
	plain, writer := s.kind.Open(b, s.kind.NewDatabase(b)), s.open("writer", "")
	s.exec(writer, makeOrders)
	s.exec(plain, makeOrders)
	var ids []int64
	for user := range 100 {
		id, _ := s.exec(writer, fmt.Sprintf("INSERT INTO orders (user_id, total, note) VALUES (%d, 1, 'skis')", user)).LastInsertId()
		ids = append(ids, id)
		s.exec(plain, fmt.Sprintf("INSERT INTO orders VALUES (%d, %d, 1, 'skis')", id, user))
	}
	const query = "SELECT * FROM orders WHERE id = "
	reads := func(read func(id int64) *sql.Row) func(int) {
		return func(n int) {
			var id, user, total, note string
			for i := range n {
				if err := read(ids[i%len(ids)]).Scan(&id, &user, &total, &note); err != nil {
					b.Fatal(err)
				}
			}
		}
	}
	serial := 0 // makes each text a new one, as it would be in a large table
	text := func(db *sql.DB) func(int) {
		return reads(func(id int64) *sql.Row {
			serial++
			return db.QueryRow(fmt.Sprint(query, id, " -- ", serial))
		})
	}
	prepared := func(db *sql.DB) func(int) {
		stmt, err := db.Prepare(query + "?")
		s.ok(err)
		return reads(func(id int64) *sql.Row { return stmt.QueryRow(id) })
	}
	reader := s.open("reader", "")
	b.Run("Text", func(b *testing.B) { bench.Compare(b, 300, text(reader), text(plain)) })
	// The driver prepares, runs and closes a statement for each.
	bound := func(db *sql.DB) func(int) {
		return reads(func(id int64) *sql.Row { return db.QueryRow(query+"?", id) })
	}
	b.Run("Bound", func(b *testing.B) { bench.Compare(b, 300, bound(reader), bound(plain)) })
	b.Run("Prepared", func(b *testing.B) { bench.Compare(b, 300, prepared(reader), prepared(plain)) })
}

// BenchmarkIdleClients counts the connections to two databases once 1,000 clients have been silent for a while.
func BenchmarkIdleClients(b *testing.B) {
	s := startProcess(b)
	threads := s.threads()
	before := threads("TRUE")
	s.leaveIdle(1000)
	atOnce := threads("TRUE")
	for b.Loop() {
		time.Sleep(15 * time.Second)
	}
	b.ReportMetric(float64(before), "before")
	b.ReportMetric(float64(atOnce), "at-once")
	b.ReportMetric(float64(threads("TRUE")), "after-15s")
	b.ReportMetric(0, "ns/op")
}
