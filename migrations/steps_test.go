package migrations_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/mattn/go-sqlite3"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// fate is what becomes of a migrating process after one of its steps.
type fate int

const (
	goesOn fate = iota
	cancelled
	killed
)

// A step is a statement that another process could see the effect of.
var (
	isStep = regexp.MustCompile(`UPDATE snowshard_catalog|RENAME T|(CREATE|DROP|ALTER) (UNIQUE )?(TABLE|INDEX)|` +
		`(INSERT|REPLACE|ABORT) INTO|DELETE |XA PREPARE`)
	isNoStep = regexp.MustCompile(`SHOW CREATE|snowshard_trial`)
)

// stepwise is inSteps for DDL.
func (s *site) stepwise(statement string, after func(step string) fate) error {
	return s.inSteps(func(ctx context.Context, operator *site) error {
		return failure(operator.db.ExecContext(ctx, statement))
	}, after)
}

// inSteps runs work as a process of its own would, and holds that still after each step, until the caller has chosen its fate.
func (s *site) inSteps(work func(ctx context.Context, operator *site) error, after func(step string) fate) error {
	type held struct {
		step string
		fate chan fate
	}
	steps, ended := make(chan held), make(chan struct{})
	defer close(ended)
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	operator := s.anyOperator(func(statement []byte) bool {
		if !isStep.Match(statement) || isNoStep.Match(statement) {
			return true
		}
		h := held{string(statement), make(chan fate, 1)}
		select {
		case steps <- h:
			return <-h.fate != killed
		case <-ended:
			return false
		}
	})
	result := make(chan error, 1)
	go func() { result <- work(running, operator) }()
	for dead := false; ; {
		select {
		case h := <-steps:
			func() {
				next := killed // if the test fails here
				defer func() { h.fate <- next }()
				if !dead {
					next = after(h.step)
				}
				if dead = next == killed; next == cancelled {
					cancel()
				}
			}()
		case err := <-result:
			_ = operator.cluster.Close() // which fails in a dead process
			return err
		}
	}
}

// stored reads the catalog as it is, even in a pause.
func (s *site) stored() (state catalog.State) {
	s.Helper()
	db := s.direct[0]
	if s.kind == testserver.SQLite {
		db, _ = sql.Open(s.kind.Driver(), s.files()["catalog.sql"]) // which only fails for an unknown driver
		defer db.Close()
	}
	s.ok(json.Unmarshal([]byte(s.rows(db, "SELECT body FROM snowshard_catalog")[0]), &state))
	return state
}

// letPauseLapse spares a test the seconds for which a dead process's pause would last.
func (s *site) letPauseLapse() {
	s.Helper()
	if s.stored().PausedUntil != 0 {
		s.ok(fleet.Of(s.db).View.UpdateInPause(ctx, func(state *catalog.State) error { state.PausedUntil = 0; return nil }))
	}
}

// anyOperator is operator on SQLite too.
func (s *site) anyOperator(answered func(statement []byte) bool) *site {
	if s.kind != testserver.SQLite {
		return s.operator(answered)
	}
	// The catalog's file is opened by the driver's name, and this is the only other name that stands for SQLite.
	registerTappedSQLite()
	opened := false
	defer func() { opened = true }()
	network := &tap{answered: func(statement []byte) bool { return !opened || answered(statement) }}
	for _, d := range s.cfg.Databases {
		fileTaps.Store(folderOf(d.DSN), network)
	}
	return s.reopen(noRollover, noRecovery, func(cfg *sharding.Config) { cfg.Driver = dialect.PureSQLiteDriver })
}

var (
	fileTaps             sync.Map // by folder
	registerTappedSQLite = sync.OnceFunc(func() { sql.Register(dialect.PureSQLiteDriver, tappedSQLite{}) })
)

func folderOf(dsn string) string { return filepath.Dir(strings.TrimPrefix(dsn, "file:")) }

type tappedSQLite struct{}

func (tappedSQLite) Open(dsn string) (driver.Conn, error) {
	network, _ := fileTaps.Load(folderOf(dsn))
	conn, err := new(sqlite3.SQLiteDriver).Open(dsn)
	if err != nil {
		return nil, err
	}
	return tappedFile{conn.(*sqlite3.SQLiteConn), network.(*tap)}, nil
}

type tappedFile struct {
	*sqlite3.SQLiteConn
	tap *tap
}

// ExecContext tells the tap nothing within a transaction, which has the whole file to itself.
func (c tappedFile) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if c.tap.dead.Load() {
		return nil, errDead
	}
	result, err := c.SQLiteConn.ExecContext(ctx, query, args)
	if c.AutoCommit() && !c.tap.answered([]byte(query)) {
		c.tap.dead.Store(true)
		return nil, errDead
	}
	return result, err
}
