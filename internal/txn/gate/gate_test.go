package gate_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/gate"
	"github.com/snowshard/snowshard/internal/txn/resolve"
	"github.com/snowshard/snowshard/sharding"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// site is a gate over two databases, with a direct pool to the second.
type site struct {
	*testing.T
	fleet *fleet.Fleet
	gate  *gate.Gate
	db    *sql.DB
}

func onEachServer(t *testing.T, test func(*site)) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, cfg := &site{T: t}, sharding.Config{Driver: k.Driver(), NoRecovery: true}
		for _, name := range []string{"db0", "db1"} {
			cfg.Databases = append(cfg.Databases, sharding.Database{Name: name, DSN: k.NewDatabase(t)})
		}
		cluster, err := sharding.Open(t.Context(), cfg)
		s.ok(err)
		defer cluster.Close()
		s.fleet, s.db = fleet.Of(cluster.DB()), k.Open(t, cfg.Databases[1].DSN)
		s.gate = gate.New(s.fleet.View, s.fleet.Membership, s.fleet.Connections)
		test(s)
	}, testserver.MySQL, testserver.MariaDB)
}

func (s *site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// conn runs statements on a connection of their own.
func (s *site) conn(statements ...string) *sql.Conn {
	s.Helper()
	conn, err := s.db.Conn(s.Context())
	s.ok(err)
	s.Cleanup(func() { conn.Close() })
	s.exec(conn, statements...)
	return conn
}

func (s *site) exec(conn *sql.Conn, statements ...string) {
	s.Helper()
	for _, statement := range statements {
		_, err := conn.ExecContext(s.Context(), statement)
		s.ok(err)
	}
}

// pause tries again where a busy machine spoils a pause.
func (s *site) pause(read func(*gate.Pause) error) error {
	return gate.Retry(s.Context(), func() error { return s.gate.During(s.Context(), read) })
}

// once is one pause, which must not get as far as its reader.
func (s *site) once() error {
	return s.gate.During(s.Context(), func(*gate.Pause) error {
		s.Error("commits count as paused")
		return nil
	})
}

func TestACommitCannotPassDuringAPause(t *testing.T) {
	onEachServer(t, func(s *site) {
		committer := s.conn()
		var waiting int
		passed := make(chan error, 1)
		s.ok(s.pause(func(*gate.Pause) error {
			if waiting != 0 {
				return nil // an earlier pause has shown it
			}
			go func() {
				_, err := committer.ExecContext(s.Context(), "DO "+gate.Pass)
				passed <- err
			}()
			const query = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE '%metadata lock'"
			for waiting == 0 && len(passed) == 0 {
				s.ok(s.db.QueryRow(query).Scan(&waiting))
			}
			return nil
		}))
		s.ok(<-passed)
		if waiting == 0 {
			s.Error("the commit did not wait")
		}
	})
}

func TestAPauseNeedsTheCommitsInProgressToEnd(t *testing.T) {
	onEachServer(t, func(s *site) {
		committer := s.conn("BEGIN", "DO "+gate.Pass)
		if err := s.once(); !errors.Is(err, gate.ErrNotPaused) || errors.Is(err, context.DeadlineExceeded) {
			s.Errorf("got %v", err)
		}
		s.exec(committer, "COMMIT")
		s.ok(s.pause(func(*gate.Pause) error { return nil }))
	})
}

func TestAPreparedBranchOfTheFleetIsReportedAndSpoilsThePause(t *testing.T) {
	onEachServer(t, func(s *site) {
		var stuck atomic.Bool
		s.gate.OnPrepared = func() { stuck.Store(true) }
		s.conn("CREATE TABLE t (n INT)")
		prepare := func(fleetName string) (rollBack func()) {
			x := resolve.XID{Global: resolve.NewGlobal(fleetName, 0), Database: 1}.String()
			conn := s.conn("XA START "+x, "INSERT INTO t VALUES (1)", "XA END "+x, "XA PREPARE "+x)
			return func() { s.exec(conn, "XA ROLLBACK "+x) }
		}
		defer prepare("ANOTHER")()
		rollBack := prepare(s.fleet.View.Catalog().Fleet)
		if err := s.once(); !errors.Is(err, gate.ErrNotPaused) || !stuck.Load() {
			s.Errorf("got %v; reported: %v", err, stuck.Load())
		}
		rollBack()
		s.ok(s.pause(func(*gate.Pause) error { return nil }))
	})
}

func TestAPauseWhoseLockWasLostDoesNotCount(t *testing.T) {
	onEachServer(t, func(s *site) {
		killer, killed := s.conn(), false
		s.ok(gate.Retry(s.Context(), func() error {
			err := s.gate.During(s.Context(), func(*gate.Pause) error {
				const others = "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"
				rows, err := dialect.Texts(s.Context(), killer, others)
				for _, row := range rows {
					_, _ = killer.ExecContext(s.Context(), "KILL "+row[0]) // it may have gone by itself
				}
				for len(rows) > 0 && err == nil {
					rows, err = dialect.Texts(s.Context(), killer, others)
				}
				killed = true
				return err
			})
			if killed && errors.Is(err, gate.ErrNotPaused) {
				return nil
			}
			return cmp.Or(err, errors.New("the pause counted"))
		}))
	})
}

func TestAPauseCoversOnlyItsOwnServers(t *testing.T) {
	onEachServer(t, func(s *site) {
		thread, err := s.fleet.Connections.IdentifyAdmin(s.Context(), s.conn())
		s.ok(err)
		s.ok(s.pause(func(p *gate.Pause) error {
			if err := p.Covers(p.Databases[1], fleet.Thread{Server: "a former primary"}); !errors.Is(err, gate.ErrNotPaused) {
				return fmt.Errorf("another server gave %v", err) //nolint:errorlint // it must not pass for that error
			}
			return p.Covers(p.Databases[1], thread)
		}))
	})
}

func TestRetryRepeatsOnlyAFailedPauseAndNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for failure, want := range map[error]time.Duration{gate.ErrNotPaused: 15 * time.Second, sql.ErrConnDone: 0} {
			start := time.Now()
			err := gate.Retry(t.Context(), func() error { return failure })
			if took := time.Since(start).Truncate(time.Second); !errors.Is(err, failure) || took != want {
				t.Errorf("got %v after %v, want %v after %v", err, took, failure, want)
			}
		}
	})
}
