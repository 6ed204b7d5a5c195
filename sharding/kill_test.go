package sharding_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"testing"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// renumbered is a connection through a proxy that numbers connections itself, and so passes on no KILL of a plain number.
type renumbered struct{ net.Conn }

var killByNumber = regexp.MustCompile(`KILL( QUERY| CONNECTION)? \d+$`)

func (c renumbered) Write(packet []byte) (int, error) {
	return c.Conn.Write(killByNumber.ReplaceAllFunc(packet, func(kill []byte) []byte {
		return append([]byte("DO 0"), bytes.Repeat([]byte(" "), len(kill)-4)...)
	}))
}

func TestAKillFindsItsConnectionByALock(t *testing.T) {
	t.Parallel()
	mysql.RegisterDialContext("renumbered", func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		return renumbered{conn}, err
	})
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, func(cfg *sharding.Config) {
			for i, d := range cfg.Databases {
				cfg.Databases[i].DSN = regexp.MustCompile(`@tcp`).ReplaceAllString(d.DSN, "@renumbered")
			}
		}, "users")
		s.exec(s.db, "INSERT INTO users VALUES (1, 'held')")
		s.exec(s.db, "CREATE PROCEDURE let_go() DO RELEASE_ALL_LOCKS()")
		s.query(s.begin(), "SELECT * FROM users FOR UPDATE")
		for i, before := range []string{"DO BENCHMARK(1 << 24, UUID_SHORT())", "SELECT RELEASE_ALL_LOCKS()", "CALL let_go()"} {
			conn, update := s.pinned(), fmt.Sprintf("UPDATE users SET name = 'waiter %d'", i)
			s.exec(conn, before)
			ctx, cancel := context.WithCancel(t.Context())
			var waiter errgroup.Group
			waiter.Go(func() error {
				_, err := conn.ExecContext(ctx, update)
				return err
			})
			s.waitsForLock(0, update)
			cancel()
			if err := waiter.Wait(); !errors.Is(err, context.Canceled) {
				t.Errorf("after %s: %v", before, err)
			}
			// Left alone, it would wait for the row until innodb_lock_wait_timeout.
			const waiting = "SELECT COALESCE(MAX(time), -1) FROM information_schema.processlist WHERE db = DATABASE() AND info = ?"
			eventually(t, "the statement is killed", func() bool {
				seconds := s.number(s.direct[0], waiting, update)
				if seconds > 30 {
					t.Fatalf("after %s the kill has missed", before)
				}
				return seconds < 0
			})
		}
		conn := s.pinned()
		s.exec(conn, "DO GET_LOCK(DATABASE(), 0)")
		if n := s.number(conn, "SELECT RELEASE_ALL_LOCKS()"); n != 1 {
			t.Errorf("RELEASE_ALL_LOCKS() counts %d locks, and the user took one", n)
		}
	}, servers...)
}

func TestAReadThatDeadlocksWithARenameStartsAgain(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil)
		s.exec(s.db, "CREATE TABLE a (n INT)")
		s.exec(s.db, "CREATE TABLE b (n INT)")
		holder := s.begin()
		s.query(holder, "SELECT * FROM a")
		var both errgroup.Group
		for i, query := range []string{"RENAME TABLE a TO c, b TO a, c TO b", "SELECT * FROM b, a"} {
			both.Go(func() error {
				_, err := read(s.db.Query(query))
				return err
			})
			eventually(t, "it waits for a table", func() bool {
				const waiting = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE '%metadata lock'"
				return s.number(s.direct[0], waiting) > int64(i)
			})
		}
		s.ok(errors.Join(holder.Commit(), both.Wait()))
	}, servers...)
}
