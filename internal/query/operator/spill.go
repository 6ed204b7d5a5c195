package operator

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"slices"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// A batch of carried rows ends at this many bytes or rows.
const batchBytes, batchRows = 1 << 20, 10_000

// spill is a connection of the statement's own that holds carried rows in temporary tables.
// It cannot be the session's: those tables fail in an XA branch and in a read-only transaction.
// Closing it drops them. Nothing bounds their number but the pool: a statement that waited for a turn
// could be waiting for its own caller, or for a transaction that waits for its locks.
type spill struct {
	database *fleet.Database
	conn     Conn // nil until the first rows
	bytes    int
}

func (s *spill) write(ctx context.Context, env *Env, t *carry.Table, bytes int) error {
	s.bytes, env.spilled = s.bytes+bytes, env.spilled+bytes
	if env.spilled > env.MaxSpillBytes {
		return refusal.Size.Errorf(env.Table, "the rows of %s, which must be brought to one database, need more than %d bytes; "+
			"add a condition on them, or raise Config.MaxSpillBytes", t.Of, env.MaxSpillBytes)
	}
	if s.conn == nil {
		s.conn = env.Fork()
	}
	return s.run(ctx, t.Spill())
}

func (s *spill) run(ctx context.Context, commands []carry.Command) error {
	for _, c := range commands {
		st := &session.Statement{Database: s.database, SQL: c.SQL, Args: named(c.Args), Keep: c.Args != nil, Verbatim: true, Carried: c.Rows}
		if _, err := s.conn.Exec(ctx, st); err != nil {
			return err
		}
	}
	return nil
}

func (s *spill) close(env *Env) error {
	env.spilled, s.bytes = env.spilled-s.bytes, 0
	conn := s.conn
	s.conn = nil
	if conn == nil {
		return nil
	}
	return conn.Close()
}

// batches yields a loaded table's rows, wherever they lie, at least once. If they are
// spilled, rows that are equal in the columns of order follow each other.
func (s *spill) batches(ctx context.Context, t *carry.Table, order []int, yield func([][]driver.Value) error) error {
	if t.Len() == 0 {
		return yield(nil)
	}
	if !t.Spilled() {
		for rows := range slices.Chunk(t.Rows(), batchRows) {
			if err := yield(rows); err != nil {
				return err
			}
		}
		return nil
	}
	result, err := s.conn.Query(ctx, &session.Statement{Database: s.database, SQL: t.Scan(order), Verbatim: true}, nil)
	if err != nil {
		return err
	}
	defer result.Close()
	batch, bytes := t.With(nil), 0
	for row := make([]driver.Value, len(t.Columns)); ; {
		err := result.Next(row)
		if errors.Is(err, io.EOF) {
			return yield(batch.Rows())
		} else if err != nil {
			return err
		}
		if bytes >= batchBytes || batch.Len() == batchRows {
			if err := yield(batch.Rows()); err != nil {
				return err
			}
			batch, bytes = t.With(nil), 0
		}
		size, err := batch.Add(row)
		if err != nil {
			return err
		}
		bytes += size
	}
}
