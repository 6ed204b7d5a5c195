package migrations_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

const childVariable = "SNOWSHARD_TEST_TRAFFIC"

// traffic is what a child process is told.
type traffic struct {
	Databases []sharding.Database
	Offset    time.Duration
	FirstUser int
}

const usersEach = 8

// runChild writes and reads back until its input ends. It prints each order that
// it has committed, follows the clock on its input, and dies of any error.
func runChild(plan string) {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	var (
		job    traffic
		offset atomic.Int64
		done   atomic.Bool
	)
	must(json.Unmarshal([]byte(plan), &job))
	offset.Store(int64(job.Offset))
	go func() {
		var next int64
		for input := json.NewDecoder(os.Stdin); input.Decode(&next) == nil; {
			offset.Store(next)
		}
		done.Store(true)
	}()
	cluster, err := sharding.Open(ctx, sharding.Config{
		TableRows: 1,
		Driver:    "mysql", Databases: job.Databases, Now: func() time.Time { return time.Now().Add(time.Duration(offset.Load())) },
	})
	must(err)
	defer cluster.Close()
	db := cluster.DB()
	insert := func(on dialect.Querier, query string, args ...any) string {
		result, err := on.ExecContext(ctx, query, args...)
		must(err)
		id, err := result.LastInsertId()
		must(err)
		return fmt.Sprint(id)
	}
	expect := func(want []string, query string, args ...any) {
		rows, err := dialect.Texts(ctx, db, query, args...)
		must(err)
		if got := slices.Concat(rows...); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			log.Fatalf("%s %v gave %v, want %v", query, args, got, want)
		}
	}
	orders, tickets := map[int][]string{}, map[int][]string{}
	for n := 0; !done.Load(); n++ {
		user := job.FirstUser + n%usersEach
		tx, err := db.Begin()
		must(err)
		order := insert(tx, "INSERT INTO orders (user_id, total) VALUES (?, 1)", user)
		insert(tx, "INSERT INTO items (order_id) VALUES (?)", order)
		must(tx.Commit())
		orders[user] = append(orders[user], order)
		tickets[user] = append(tickets[user], insert(db, "INSERT INTO tickets (user_id) VALUES (?)", user))

		expect(orders[user], "SELECT id FROM orders WHERE user_id = ?", user)
		expect(orders[user], "SELECT o.id FROM orders o JOIN items i ON i.order_id = o.id WHERE o.user_id = ?", user)
		expect(tickets[user], "SELECT id FROM tickets WHERE user_id = ?", user)
		expect([]string{fmt.Sprint(user)}, "SELECT user_id FROM tickets WHERE id = ?", tickets[user][0])
		expect([]string{fmt.Sprint(n + 1)}, "SELECT SUM(total) FROM orders WHERE user_id BETWEEN ? AND ?",
			job.FirstUser, job.FirstUser+usersEach-1)
		fmt.Println(order)
	}
}

type child struct {
	input  io.WriteCloser
	errors bytes.Buffer
	exited <-chan struct{}
	cmd    *exec.Cmd

	mu     sync.Mutex // guards orders and ended
	orders []string
	ended  bool
}

func startChild(s *site, firstUser int) *child {
	plan, err := json.Marshal(traffic{s.cfg.Databases, time.Duration(s.offset.Load()), firstUser})
	s.ok(err)
	c := &child{cmd: exec.Command(os.Args[0])}
	output, out := io.Pipe()
	c.cmd.Env, c.cmd.Stdout, c.cmd.Stderr = append(os.Environ(), childVariable+"="+string(plan)), out, &c.errors
	c.input, err = c.cmd.StdinPipe()
	s.ok(err)
	c.exited, err = testserver.Spawn(c.cmd)
	s.ok(err)
	s.Cleanup(func() { c.input.Close(); <-c.exited })
	go func() { <-c.exited; out.Close() }()
	go func() {
		for lines, more := bufio.NewScanner(output), true; more; {
			more = lines.Scan()
			c.mu.Lock()
			if c.ended = !more; more {
				c.orders = append(c.orders, lines.Text())
			}
			c.mu.Unlock()
		}
	}()
	return c
}

func (c *child) progress() (orders int, ended bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.orders), c.ended
}

func TestYearsOfOperationsUnderLiveTraffic(t *testing.T) {
	s := newSite(t, testserver.MySQL, 2, noRollover, func(cfg *sharding.Config) {
		cfg.Since, cfg.CatalogTrust = january.AddDate(0, 1, 0), time.Second
	})
	s.run(s.ddl, createOrders, createItems, "CREATE TABLE tickets (id BIGINT PRIMARY KEY AUTO_INCREMENT, user_id BIGINT)")
	recent := s.order(0)
	s.insert("INSERT INTO orders (id, user_id) VALUES (?, 0)", s.oldID(time.February, recent))
	s.addDatabase()
	s.setClock(time.Date(2025, time.April, 30, 23, 30, 0, 0, time.UTC))
	s = s.reopen()
	children := []*child{startChild(s, 100), startChild(s, 200)}

	for _, step := range []struct {
		name string
		do   func() error
	}{
		{"the start", func() error { return nil }},
		{"growth", func() error { return migrations.Activate(ctx, s.cluster, "db2") }},
		{"a migration", func() error {
			return failure(s.ddl.Exec("ALTER TABLE orders ADD note VARCHAR(9) AFTER id, ADD INDEX (user_id)"))
		}},
		{"rollover", func() error {
			s.setClock(time.Date(2025, time.May, 1, 0, 0, 0, 0, time.UTC))
			for _, c := range children {
				fmt.Fprintln(c.input, s.offset.Load())
			}
			eventually(t, "the apps have made June", func() bool { return len(s.tables(2, "_202506")) == 2 && len(s.problems()) == 0 })
			return nil
		}},
		{"retention", func() error {
			_, err := migrations.Prune(ctx, s.cluster, beforeApril("orders", "items"))
			return err
		}},
		{"adoption", func() error { return migrations.Adopt(ctx, s.cluster, sharding.Table{Name: "tickets", Key: "user_id"}) }},
	} {
		if err := step.do(); err != nil {
			t.Fatalf("%s: %v", step.name, err)
		}
		for _, c := range children {
			before, _ := c.progress()
			eventually(t, "traffic goes on after "+step.name, func() bool {
				orders, ended := c.progress()
				if ended {
					t.Fatalf("a process died at %s: %s", step.name, &c.errors)
				}
				return orders >= before+2*usersEach
			})
		}
	}

	want := []string{recent.String()}
	for _, c := range children {
		c.input.Close()
		eventually(t, "the process ends", func() bool { _, ended := c.progress(); return ended })
		if want = append(want, c.orders...); !c.cmd.ProcessState.Success() {
			t.Fatal(&c.errors)
		}
	}
	if got := s.storedOrders(); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("%d orders are stored and %d were acknowledged", len(got), len(want))
	}
	s.want(len(want)-1, "SELECT COUNT(*) FROM tickets")
	if len(s.rows(s.direct[2], "SELECT id FROM "+s.named("orders_202505"))) == 0 ||
		len(s.rows(s.direct[1], "SELECT id FROM "+s.named("tickets_202505"))) == 0 {
		t.Error("no rows went to the new database, month or table")
	}
	s.wantProblems()
	t.Logf("%d orders, with no error", len(want))
}

// storedOrders reads past the router, and checks each row's place against its bits.
func (s *site) storedOrders() (ids []string) {
	for database, db := range s.direct {
		for _, table := range s.tables(database, "^orders_") {
			for _, text := range s.rows(db, "SELECT id FROM "+table) {
				id, err := idgen.Parse(text)
				s.ok(err)
				if parts := idgen.Classic().Decode(id); parts.Shard != database || !strings.Contains(table, parts.Time.Format("200601")) {
					s.Errorf("order %d lies in db%d.%s", id, database, table)
				}
				ids = append(ids, text)
			}
		}
	}
	slices.Sort(ids)
	return ids
}
