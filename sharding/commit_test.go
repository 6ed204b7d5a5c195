package sharding_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// wireFault breaks a connection at the first statement for a database that holds a text.
type wireFault struct {
	database, text string
	// after lets the server run the statement, and loses its answer.
	after bool
	// fatal breaks every other connection too and allows no new one, as if the process had died.
	fatal bool
}

// wiring is the network between one cluster and its servers.
type wiring struct {
	mu    sync.Mutex // guards the fields below
	fault *wireFault
	dead  bool
	conns []net.Conn
}

// attach is a change of config that puts the wiring in front of every database.
func (w *wiring) attach(cfg *sharding.Config) {
	cfg.Databases = slices.Clone(cfg.Databases)
	for i, d := range cfg.Databases {
		parsed, _ := mysql.ParseDSN(d.DSN)
		parsed.Logger = &mysql.NopLogger{}
		parsed.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			if w.dead {
				return nil, net.ErrClosed
			}
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			w.conns = append(w.conns, conn)
			return &wire{conn.(*net.TCPConn), w, d.Name, false}, nil
		}
		cfg.Databases[i].Connector, _ = mysql.NewConnector(parsed)
		cfg.Databases[i].DSN = ""
	}
}

// arm sets the next fault, and reports whether the last one has struck.
func (w *wiring) arm(f *wireFault) (struck bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	struck, w.fault, w.dead = w.fault == nil, f, false
	return struck
}

type wire struct {
	*net.TCPConn
	wiring   *wiring
	database string
	routed   bool // has carried a user's statement, and so is not the resolver's
}

func (c *wire) Write(packet []byte) (int, error) {
	w := c.wiring
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.fault
	c.routed = c.routed || bytes.Contains(packet, []byte("events_"))
	if f == nil || !c.routed || f.database != c.database || !bytes.Contains(packet, []byte(f.text)) {
		return c.TCPConn.Write(packet)
	}
	if w.fault, w.dead = nil, f.fatal; f.after {
		_, _ = c.TCPConn.Write(packet)
		_, _ = c.Read(make([]byte, 1))
	}
	for _, conn := range w.conns {
		if f.fatal || conn == c.TCPConn {
			conn.Close()
		}
	}
	return len(packet), nil
}

// wired returns the same shop as a second process sees it, through wiring that can fail.
func (s *shop) wired(mode sharding.CommitMode) (*shop, *wiring) {
	other, w := *s, &wiring{}
	other.cfg.Commit, other.cfg.Tracer = mode, nil
	w.attach(&other.cfg)
	other.cluster = open(s.TB, other.cfg)
	other.db = other.cluster.DB()
	return &other, w
}

// writeEach begins a transaction that inserts an event n in each of the databases, in that order.
func (s *shop) writeEach(n int, databases ...int) *sql.Tx {
	s.Helper()
	tx := s.begin()
	for _, database := range databases {
		s.exec(tx, "INSERT INTO events VALUES (?, ?)", s.id(database, 0), n)
	}
	return tx
}

// holders lists the databases in which an event n is committed.
func (s *shop) holders(n int) (databases []int) {
	s.Helper()
	for i, db := range s.direct {
		if s.number(db, "SELECT COUNT(*) FROM events_202501 WHERE n = ?", n) > 0 {
			databases = append(databases, i)
		}
	}
	return databases
}

// recoverAll runs recovery until the servers hold no open write to events, prepared or not.
func (s *shop) recoverAll() {
	s.Helper()
	eventually(s, "no branch is left", func() bool {
		_, err := s.cluster.Recover(context.Background())
		s.ok(err)
		return !slices.ContainsFunc(s.direct, func(db *sql.DB) bool {
			_, err := db.Exec("SELECT * FROM events_202501 FOR UPDATE NOWAIT")
			return err != nil
		})
	})
}

func TestCommitSurvivesAFaultAtEachStep(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		// db1 is written first, so its COMMIT is the decision.
		steps := []wireFault{{database: "db1", text: "snowshard_decisions"}}
		branchSteps := func(texts ...string) {
			for _, text := range texts {
				steps = append(steps, wireFault{database: "db0", text: text}, wireFault{database: "db2", text: text})
			}
		}
		if k == testserver.MariaDB {
			branchSteps("snowshard_decisions")
		}
		branchSteps("XA END", "XA PREPARE")
		decision := len(steps)
		steps = append(steps, wireFault{database: "db1", text: "COMMIT"})
		branchSteps("XA COMMIT")

		s := newShop(t, k, nil, "events")
		victim, w := s.wired(sharding.Atomic)
		faults, stored := make([]wireFault, 4*len(steps)), make([][]int, 4*len(steps))
		for n := range faults {
			step, f := n/4, steps[n/4]
			f.after, f.fatal = n&1 > 0, n&2 > 0
			if faults[n] = f; step > decision || step == decision && f.after {
				stored[n] = []int{0, 1, 2}
			}
			victim.refreshPool()
			tx := victim.writeEach(n, 1, 0, 2)
			w.arm(&f)
			err := tx.Commit()
			if !w.arm(nil) {
				t.Fatalf("%+v never struck", f)
			}
			var broken *sharding.DatabaseError
			switch unknown := errors.Is(err, sharding.ErrCommitUnknown); {
			case step == decision && f.fatal && !unknown, step != decision && unknown, step == decision && f.after && !f.fatal && err != nil:
				t.Errorf("%+v: Commit returned %v", f, err)
			case !unknown && (err == nil) != (stored[n] != nil):
				t.Errorf("%+v: Commit returned %v, but the outcome is %v", f, err, stored[n])
			case err != nil && (!errors.As(err, &broken) || !f.fatal && broken.Database != f.database):
				t.Errorf("%+v: the error does not name the database: %v", f, err)
			}
		}
		victim.cluster.Close() // fails for the connections that were broken
		s.recoverAll()
		for n, f := range faults {
			if got := s.holders(n); !slices.Equal(got, stored[n]) {
				t.Errorf("%+v: stored in %v, want %v", f, got, stored[n])
			}
		}
	}, servers...)
}

func TestSoleWriterAfterAReaderSurvivesAFaultAtEachStep(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		steps := []string{"XA COMMIT", "XA END"}
		if k == testserver.MariaDB {
			steps = append(steps, "XA PREPARE")
		}
		s := newShop(t, k, nil, "events")
		victim, w := s.wired(sharding.Atomic)
		for n := range 2 * len(steps) {
			f := wireFault{database: "db1", text: steps[n/2], after: n%2 == 1}
			tx := victim.begin()
			s.query(tx, "SELECT * FROM events WHERE id = ?", s.id(0, 0))
			s.exec(tx, "INSERT INTO events VALUES (?, ?)", s.id(1, 0), n)
			w.arm(&f)
			err := tx.Commit()
			s.failsOn(1, err)
			committing := f.text == "XA COMMIT"
			if s.recoverAll(); errors.Is(err, sharding.ErrCommitUnknown) != committing || (s.holders(n) != nil) != (committing && f.after) {
				t.Errorf("%+v: stored in %v, with %v", f, s.holders(n), err)
			}
		}
	}, servers...)
}

// refreshPool discards the idle connections, which a fault may have broken.
func (s *shop) refreshPool() {
	s.db.SetMaxIdleConns(0)
	s.db.SetMaxIdleConns(2)
}

func TestCommitWithoutTwoPhasesSaysWhatItKnows(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		victim, w := s.wired(sharding.BestEffort)
		for n, c := range []struct {
			fault     wireFault
			written   []int
			committed []string // as a PartialCommitError lists them
			stored    []int
		}{
			{wireFault{database: "db1"}, []int{1}, nil, nil},
			{wireFault{database: "db1", after: true}, []int{1}, nil, []int{1}},
			{wireFault{database: "db2"}, []int{2, 0, 1}, nil, nil},
			{wireFault{database: "db0"}, []int{2, 0, 1}, []string{"db2"}, []int{2}},
			{wireFault{database: "db1", after: true}, []int{2, 0, 1}, []string{"db2", "db0"}, []int{0, 1, 2}},
		} {
			tx := victim.writeEach(n, c.written...)
			c.fault.text = "COMMIT"
			w.arm(&c.fault)
			err := tx.Commit()
			s.recoverAll()
			partial := &sharding.PartialCommitError{Failed: c.fault.database}
			errors.As(err, &partial)
			if got := s.holders(n); !slices.Equal(got, c.stored) || !errors.Is(err, sharding.ErrCommitUnknown) ||
				!slices.Equal(partial.Committed, c.committed) || partial.Failed != c.fault.database {
				t.Errorf("%+v: stored in %v, with %v", c, got, err)
			}
		}
	}, servers...)
}

func TestSplitCommitOnSQLiteListsWhoCommitted(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.SQLite, func(cfg *sharding.Config) {
		cfg.Databases[2].DSN += "&_timeout=1"
	}, "events")
	// An open read keeps db2 from committing.
	reader, err := s.direct[2].Begin()
	s.ok(err)
	s.query(reader, "SELECT * FROM events_202501")
	err = s.writeEach(1, 1, 2, 0).Commit()
	s.ok(reader.Rollback())
	var partial *sharding.PartialCommitError
	if !errors.As(err, &partial) || fmt.Sprint(partial.Committed, partial.Failed, s.holders(1)) != "[db1]db2[1]" ||
		errors.Is(err, sharding.ErrCommitUnknown) {
		t.Errorf("stored in %v, with %v", s.holders(1), err)
	}
	s.ok(s.writeEach(2, 0, 1, 2).Commit())
}

func TestLostLocksFailTheCommit(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "events")
		for n, c := range []struct {
			level sql.IsolationLevel
			lock  string
			holds bool
		}{{sql.LevelDefault, " FOR UPDATE", true}, {sql.LevelSerializable, "", true}, {sql.LevelDefault, "", false}} {
			tx := s.begin(sql.TxOptions{Isolation: c.level})
			s.exec(tx, "INSERT INTO events VALUES (?, ?)", s.id(0, 0), n)
			s.query(tx, "SELECT * FROM events WHERE id = ?"+c.lock, s.id(1, 0))
			s.sever(tx, 1)
			if err := tx.Commit(); (err != nil) != c.holds || (s.holders(n) == nil) != c.holds {
				t.Errorf("%+v: stored in %v, with %v", c, s.holders(n), err)
			}
		}
	}, servers...)
}

// sever has the server end the connection to one database, and waits until it is gone.
func (s *shop) sever(on runner, database int) {
	s.Helper()
	rows, err := read(on.QueryContext(sharding.WithDatabase(context.Background(), fmt.Sprint("db", database)), "SELECT CONNECTION_ID()"))
	s.ok(err)
	id := rows.rows[0][:len(rows.rows[0])-1]
	s.exec(s.direct[database], "KILL "+id)
	eventually(s, "the connection is gone", func() bool {
		return s.number(s.direct[database], "SELECT COUNT(*) FROM information_schema.processlist WHERE id = "+id) == 0
	})
}
