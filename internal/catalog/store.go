package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/querier"
)

// ErrAbsent means that no catalog has been created.
var ErrAbsent = errors.New("there is no catalog")

// Store keeps the catalog in one row, which changes by compare-and-swap on its version.
type Store struct {
	DB      *sql.DB
	Dialect dialect.Dialect

	conn *sql.Conn
}

// On returns the store as one connection reaches it.
func (s Store) On(conn *sql.Conn) Store {
	s.conn = conn
	return s
}

func (s Store) querier() querier.Querier {
	if s.conn != nil {
		return s.conn
	}
	return s.DB
}

// Create stores the first version, unless another process has just done so.
func (s Store) Create(ctx context.Context, state State) error {
	body, err := json.Marshal(state)
	if err != nil {
		return err
	}
	const ddl = "CREATE TABLE IF NOT EXISTS snowshard_catalog (id INT NOT NULL PRIMARY KEY, format INT NOT NULL, " +
		"version BIGINT NOT NULL, body LONGTEXT NOT NULL)"
	if _, err := s.querier().ExecContext(ctx, ddl+s.Dialect.DDL().TableOptions()); err != nil {
		return err
	}
	const insert = "INSERT INTO snowshard_catalog (id, format, version, body) VALUES (1, ?, 1, ?)"
	_, err = s.querier().ExecContext(ctx, insert, state.Format, string(body))
	if dialect.IsDuplicate(err) {
		return nil
	}
	return err
}

// Poll returns the stored version and the server's clock.
func (s Store) Poll(ctx context.Context) (version int64, now time.Time, err error) {
	var unix int64
	query := "SELECT version, " + s.Dialect.UnixNow() + " FROM snowshard_catalog WHERE id = 1"
	err = s.querier().QueryRowContext(ctx, query).Scan(&version, &unix)
	return version, time.Unix(unix, 0), absent(err)
}

// Load reads the catalog.
func (s Store) Load(ctx context.Context) (*Catalog, error) {
	state, version, _, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	return New(state, version)
}

// Update applies change to the newest state and stores the result. It calls
// change again if another process stored a version meanwhile.
func (s Store) Update(ctx context.Context, change func(*State) error) error {
	for {
		state, version, stored, err := s.read(ctx)
		if err != nil {
			return err
		}
		format := state.Format
		if err := change(&state); err != nil {
			return err
		}
		if _, err := New(state, version+1); err != nil {
			return err
		}
		body, err := reencode(format, stored, state)
		if err != nil {
			return err
		}
		const swap = "UPDATE snowshard_catalog SET version = version + 1, format = ?, body = ? WHERE id = 1 AND version = ?"
		result, err := s.querier().ExecContext(ctx, swap, state.Format, string(body), version)
		if err != nil {
			return err
		}
		if n, err := result.RowsAffected(); err != nil || n == 1 {
			return err
		}
	}
}

func (s Store) read(ctx context.Context) (state State, version int64, body []byte, err error) {
	var format int
	const query = "SELECT format, version, body FROM snowshard_catalog WHERE id = 1"
	err = s.querier().QueryRowContext(ctx, query).Scan(&format, &version, &body)
	if err != nil {
		return state, 0, nil, absent(err)
	}
	state, err = decode(format, body)
	return state, version, body, err
}

func absent(err error) error {
	if errors.Is(err, sql.ErrNoRows) || dialect.IsMissingTable(err) {
		return ErrAbsent
	}
	return err
}
