package sharding_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/sharding"
)

const (
	poolClients = 32
	eventByID   = "SELECT n FROM events WHERE id = ?"
)

// newPooledShop has one event in each database, and returns their IDs.
func newPooledShop(t *testing.T, k testserver.Kind, databases int) (s *shop, ids []int64) {
	s = newShop(t, k, func(cfg *sharding.Config) {
		cfg.Since, cfg.Databases, cfg.Tracer = today.AddDate(0, 0, -1), newConfig(t, k, databases).Databases, nil
	}, "events")
	s.db.SetMaxIdleConns(poolClients)
	for i := range databases {
		ids = append(ids, s.id(i, 3))
		s.exec(s.db, "INSERT INTO events (id, n) VALUES (?, ?)", ids[i], i)
	}
	return s, ids
}

// threads lists the connections to a database.
func (s *shop) threads(database int) []string {
	s.direct[database].SetMaxIdleConns(0)
	return s.query(s.direct[database], "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()")
}

// awaitConnections waits until the counts for the databases are as wanted, since upkeep dials now and then.
func (s *shop) awaitConnections(what string, wanted func(counts []int, total int) bool) {
	s.Helper()
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		counts, total := make([]int, len(s.direct)), 0
		for i := range counts {
			counts[i] = len(s.threads(i))
			total += counts[i]
		}
		if wanted(counts, total) {
			s.Logf("%s: %d connections, %v", what, total, counts)
			return
		}
		if time.Now().After(deadline) {
			s.Fatalf("want %s, and the databases have %v connections", what, counts)
		}
	}
}

func (s *shop) hold() *sql.Conn {
	s.Helper()
	conn, err := s.db.Conn(s.Context())
	s.ok(err)
	s.Cleanup(func() { conn.Close() })
	return conn
}

func TestConnectionsStayFewThoughAllClientsCrowdEachDatabaseInTurn(t *testing.T) {
	t.Parallel()
	s, ids := newPooledShop(t, testserver.MySQL, 4)
	var clients []*sql.Conn
	for range poolClients {
		clients = append(clients, s.hold())
	}
	for _, id := range ids {
		for _, client := range clients {
			s.number(client, eventByID, id)
		}
		s.awaitConnections("under 80", func(_ []int, total int) bool { return total >= poolClients && total < 80 })
	}
}

func TestConcurrentClientsGiveEachDatabaseItsShareOfConnections(t *testing.T) {
	t.Parallel()
	s, ids := newPooledShop(t, testserver.MySQL, 16)
	var clients sync.WaitGroup
	for client := range uint64(poolClients) {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(client, 1))
			for range 200 {
				database, got := random.IntN(len(ids)), -1
				// A uint64 is converted by the driver, which takes no connection.
				if err := s.db.QueryRow(eventByID, uint64(ids[database])).Scan(&got); err != nil || got != database {
					t.Errorf("read %d from db%d: %v", got, database, err)
					return
				}
			}
		})
	}
	clients.Wait()
	s.awaitConnections("a quarter of one for each client and database", func(counts []int, total int) bool {
		return total <= poolClients*len(ids)/4 && slices.Max(counts) < poolClients*3/4
	})
}

func TestAConnectionsStateStaysWithItsCaller(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, ids := newPooledShop(t, k, 2)
		s.exec(s.direct[0], "CREATE TABLE notes (id BIGINT PRIMARY KEY AUTO_INCREMENT, n INT) AUTO_INCREMENT = 70")
		s.exec(s.direct[0], "CREATE TRIGGER noted BEFORE INSERT ON notes FOR EACH ROW SET @noted = NEW.n")
		s.exec(s.direct[0], "CREATE PROCEDURE mark() SET @marked = 5")
		for _, c := range []struct {
			change, question string
			own              int64
		}{
			{"SET @v = 5", "SELECT IFNULL(@v, 0)", 5},
			{"SELECT @w := 5", "SELECT IFNULL(@w, 0)", 5},
			{"CALL mark()", "SELECT IFNULL(@marked, 0)", 5},
			{"INSERT INTO notes (n) VALUES (5)", "SELECT LAST_INSERT_ID()", 70},
			{"INSERT INTO notes (n) VALUES (5)", "SELECT IFNULL(@noted, 0)", 5},
			{"SELECT GET_LOCK(DATABASE(), 0)", "SELECT IS_USED_LOCK(DATABASE()) <=> CONNECTION_ID()", 1},
			{"CREATE TEMPORARY TABLE notes AS SELECT 9 AS n", "SELECT COUNT(*) FROM notes WHERE n = 9", 1},
			{"SET div_precision_increment = 9", "SELECT @@div_precision_increment = 9 FROM events WHERE n = 1", 1},
			{"SELECT SQL_CALC_FOUND_ROWS 1 UNION SELECT 2 UNION SELECT 3 LIMIT 1", "SELECT FOUND_ROWS() = 3", 1},
			{"SELECT CAST('x' AS SIGNED)", "SELECT @@warning_count", 1},
		} {
			for _, held := range []bool{true, false} {
				other, caller := s.hold(), s.hold()
				s.exec(caller, c.change)
				if !held {
					s.ok(caller.Close())
				}
				if got := s.number(other, c.question); got != 0 {
					t.Errorf("after %s, another connection answers %s with %d", c.change, c.question, got)
				}
				if held {
					if got := s.number(caller, c.question); got != c.own {
						t.Errorf("after %s, its own connection answers %s with %d", c.change, c.question, got)
					}
					s.ok(caller.Close())
				}
				s.ok(other.Close())
				s.db.SetMaxIdleConns(0)
				s.db.SetMaxIdleConns(2)
				s.awaitConnections("none", func(_ []int, total int) bool { return total == 0 })
			}
		}

		// What is pinned or prepared outlasts other statements, and other callers' use of the pool.
		caller, other := s.hold(), s.hold()
		s.exec(caller, "SET @v = 5")
		count, err := other.PrepareContext(t.Context(), "SELECT COUNT(*) FROM notes")
		s.ok(err)
		s.exec(caller, "UPDATE IGNORE events SET n = 'x' WHERE id = ?", ids[1])
		for _, id := range ids {
			s.number(other, eventByID, id)
			s.number(s.db, eventByID, id)
		}
		if warnings := s.query(caller, "SHOW WARNINGS"); len(warnings) != 1 {
			t.Errorf("the caller's warnings are %v", warnings)
		}
		var notes int
		s.ok(count.QueryRow().Scan(&notes))
		if v := s.number(caller, "SELECT @v"); v != 5 || notes != 4 {
			t.Errorf("@v is %d, and there are %d notes", v, notes)
		}
	}, servers...)
}

func TestThePoolSettingsOfTheAppReachTheDatabases(t *testing.T) {
	t.Parallel()
	s, ids := newPooledShop(t, testserver.MySQL, 2)
	readAll := func(on runner) {
		for _, id := range ids {
			s.number(on, eventByID, id)
		}
	}
	var transactions []*sql.Tx
	for range 8 {
		transactions = append(transactions, s.begin())
		readAll(transactions[len(transactions)-1])
	}
	for _, tx := range transactions {
		s.ok(tx.Commit())
	}
	s.awaitConnections("8 each", func(counts []int, _ int) bool { return slices.Equal(counts, []int{8, 8}) })
	s.db.SetMaxIdleConns(3)
	s.awaitConnections("3 each at most", func(counts []int, _ int) bool { return slices.Max(counts) <= 3 })
	s.db.SetMaxIdleConns(0)
	s.awaitConnections("none", func(_ []int, total int) bool { return total == 0 })

	// A connection that a held sql.Conn has dialled and lent is no exception to the lifetime.
	s.db.SetMaxIdleConns(3)
	held := s.hold()
	s.number(held, eventByID, ids[1])
	s.number(held, eventByID, ids[0])
	readAll(s.db)
	s.awaitConnections("2 at home and 1 in db1", func(counts []int, _ int) bool { return slices.Equal(counts, []int{2, 1}) })
	s.db.SetConnMaxLifetime(time.Millisecond)
	s.awaitConnections("only the held one", func(counts []int, _ int) bool { return slices.Equal(counts, []int{1, 0}) })

	s.number(held, eventByID, ids[1])
	s.ok(s.cluster.Close())
	s.awaitConnections("only the held one", func(counts []int, _ int) bool { return slices.Equal(counts, []int{0, 1}) })
	s.ok(held.Close())
	s.awaitConnections("none", func(_ []int, total int) bool { return total == 0 })
}

// stateProbe leaves a number in a connection, and asks for it. Each # is the number, and $ the ID of an event outside home.
type stateProbe struct {
	change, question, undo string
	// lasts is set if other statements may come in between.
	lasts bool
}

var stateProbes = []stateProbe{
	{"SET @v = #", "SELECT @v", "", true},
	{"SELECT n + # - 1 INTO @w FROM events WHERE id = $", "SELECT @w", "", true},
	{"SET group_concat_max_len = #", "SELECT @@group_concat_max_len FROM events WHERE id = $", "", true},
	{"CREATE TEMPORARY TABLE own AS SELECT # AS n FROM events WHERE id = $", "SELECT own.n FROM own JOIN events ON id = $",
		"DROP TEMPORARY TABLE own", true},
	{"DO GET_LOCK(CONCAT(DATABASE(), #), 0)", "SELECT # * RELEASE_LOCK(CONCAT(DATABASE(), #))", "", true},
	{"INSERT INTO notes SELECT LAST_INSERT_ID(#)", "SELECT LAST_INSERT_ID()", "", true},
	{"INSERT INTO notes VALUES (#)", "SELECT MAX(id) FROM notes WHERE id = #", "", true},
	{"INSERT INTO events (n) VALUES (#)", "SELECT n FROM events WHERE id = LAST_INSERT_ID()", "", true},
	{"SELECT CAST('#x' AS SIGNED) FROM events WHERE id = $", "SELECT @@warning_count", "", false},
	{"UPDATE events SET n = n WHERE id = $", "SELECT ROW_COUNT() + # AS n", "", false},
}

func TestCallersKeepTheirStateWhileOthersBorrowAndAreKilled(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, ids := newPooledShop(t, k, 2)
		s.exec(s.direct[0], "CREATE TABLE notes (id BIGINT PRIMARY KEY)")
		s.db.SetMaxIdleConns(1) // so that connections close with their diallers, and callers start afresh
		ctx, stop := context.WithCancel(t.Context())
		var others, callers sync.WaitGroup
		others.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
				_, _ = s.db.ExecContext(brief, "SELECT SLEEP(9) FROM events WHERE id = ?", ids[i%2]) // which is killed
				cancel()
			}
		})
		for caller := range 6 {
			callers.Go(func() {
				for round := range 2 * len(stateProbes) {
					probe := stateProbes[(caller+round)%len(stateProbes)]
					if err := probe.run(ctx, s.db, int64(1000*(caller+1)+round), ids); err != nil {
						t.Errorf("after %s: %v", probe.change, err)
					}
				}
			})
		}
		callers.Wait()
		stop()
		others.Wait()
	}, servers...)
}

func (p stateProbe) run(ctx context.Context, db *sql.DB, number int64, ids []int64) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	values := strings.NewReplacer("#", fmt.Sprint(number), "$", fmt.Sprint(ids[1]))
	if _, err := conn.ExecContext(ctx, values.Replace(p.change)); err != nil {
		return err
	}
	var got int64
	for _, id := range ids {
		if p.lasts {
			err = errors.Join(err, conn.QueryRowContext(ctx, eventByID, id).Scan(&got))
		}
		err = errors.Join(err, db.QueryRowContext(ctx, eventByID, id).Scan(&got))
	}
	err = errors.Join(err, conn.QueryRowContext(ctx, values.Replace(p.question)).Scan(&got))
	if strings.Contains(p.question, "@@warning_count") {
		number = 1
	}
	if err == nil && got != number {
		return fmt.Errorf("%s gave %d, want %d", p.question, got, number)
	}
	if err == nil && p.undo != "" {
		_, err = conn.ExecContext(ctx, p.undo)
	}
	return err
}

func TestATemporaryTableIsWrittenFromRowsInAnyDatabase(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, ids := newPooledShop(t, k, 2)
		conn := s.hold()
		s.exec(conn, "CREATE TEMPORARY TABLE own (id BIGINT PRIMARY KEY, n BIGINT)")
		for _, ctx := range []context.Context{t.Context(), control.WithGeneralPath(t.Context())} {
			for _, id := range ids {
				for _, write := range []string{
					"INSERT INTO own SELECT id, n FROM events WHERE id = ?",
					"UPDATE own SET n = 7 + (SELECT n FROM events WHERE id = ?)",
					"UPDATE own JOIN events e ON e.id = own.id SET own.n = e.n WHERE e.id = ?",
					"DELETE FROM own WHERE n IN (SELECT n FROM events WHERE id = ?)",
				} {
					result, err := conn.ExecContext(ctx, write, id)
					if err != nil {
						t.Fatalf("%s: %v", write, err)
					}
					if n, _ := result.RowsAffected(); n != 1 {
						t.Errorf("%s changed %d rows", write, n)
					}
				}
			}
		}
	}, servers...)
}
