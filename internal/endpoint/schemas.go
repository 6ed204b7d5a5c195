package endpoint

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync"
	"time"
)

// schemasLife is how long a new schema on home's server may go unnoticed.
const schemasLife = time.Second

// schemas implements wall.Server.
type schemas struct {
	home *sql.DB

	mu    sync.Mutex // guards the fields below
	names map[string]bool
	read  time.Time
}

func (s *schemas) HasSchema(ctx context.Context, name string) (bool, error) {
	s.mu.Lock()
	names, fresh := s.names, time.Since(s.read) < schemasLife
	s.mu.Unlock()
	if fresh {
		return names[strings.ToLower(name)], nil
	}
	now := time.Now()
	ctx, cancel := context.WithTimeout(ctx, schemasLife)
	defer cancel()
	const query = "SELECT SCHEMA_NAME FROM information_schema.SCHEMATA WHERE HEX(SCHEMA_NAME) <> HEX(DATABASE())"
	rows, err := s.home.QueryContext(ctx, query)
	var newest map[string]bool
	if err == nil {
		newest, err = readNames(rows)
	}
	switch {
	case err == nil:
		names = newest
	case names == nil || errors.Is(ctx.Err(), context.Canceled):
		return false, err
	default:
		now = time.Now() // home is down, and a statement for another database must still run
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.names, s.read = names, now
	return names[strings.ToLower(name)], nil
}

func readNames(rows *sql.Rows) (map[string]bool, error) {
	defer rows.Close()
	names := map[string]bool{}
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			return nil, err
		}
		names[strings.ToLower(name)] = true
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	return names, nil
}

func (s *schemas) HasTable(ctx context.Context, schema, name string) (has bool, err error) {
	const query = "SELECT COUNT(*) > 0 FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?"
	err = s.home.QueryRowContext(ctx, query, schema, name).Scan(&has)
	return has, err
}
