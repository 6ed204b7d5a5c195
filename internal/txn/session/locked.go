package session

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"slices"

	"github.com/snowshard/snowshard/internal/fleet/replication"
)

// readLocked needs no check: it waits for the commits that are under way, and holds off those that would come between.
// Outside a transaction it begins one, so that the locks last and the deadlock detector knows of them.
func (s *Session) readLocked(ctx context.Context) (Rows, error) {
	r := &s.reading
	read := r.read
	r.read, r.repeated = nil, true
	if s.Tx.current != nil {
		return s.startLocked(ctx, read)
	}
	tx := &transaction{session: s, shard: -1, implicit: true}
	if s.isolation() != sql.LevelRepeatableRead {
		tx.opts.Isolation = driver.IsolationLevel(sql.LevelRepeatableRead) // which locks gaps
	}
	s.Tx.current = tx
	rows, err := s.startLocked(ctx, read)
	s.Tx.current = nil
	own := &TxControl{session: s, current: tx}
	switch {
	case err != nil:
		own.Rollback(ctx)
		return nil, err
	case slices.ContainsFunc(tx.branches, func(b *branch) bool { return b.link.busy }):
		tx.streaming = true
		return &lockedRows{rows, ctx, own}, nil
	}
	if err := own.Commit(ctx); err != nil {
		return nil, cmp.Or(err, rows.Close())
	}
	_, _ = s.refresh(ctx) // only so that the next read need not come this way
	return rows, nil
}

// startLocked runs a read with locks, and reads its first rows. A former primary hears of no more commits, and its locks hold
// none up. So each database must be writable once it has given its last row, and one that is still sending must have been before.
func (s *Session) startLocked(ctx context.Context, read Read) (Rows, error) {
	tx := s.Tx.current
	if err := tx.checkWritable(ctx); err != nil {
		return nil, err
	}
	rows, err := read.Start(ctx, true)
	if err == nil {
		rows, err = read.Ahead(rows)
	}
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(tx.branches, func(b *branch) bool { return b.link.busy }) {
		return &watchedRows{Rows: rows, ctx: ctx, tx: tx}, nil
	}
	if err := tx.checkWritable(ctx); err != nil {
		_ = rows.Close() // the first error says more
		return nil, err
	}
	return rows, nil
}

// checkWritable fails the transaction if one of its databases takes no writes.
func (tx *transaction) checkWritable(ctx context.Context) error {
	for _, b := range tx.branches {
		if !b.open() || b.link.busy {
			continue
		}
		writable, err := b.link.value(ctx, "SELECT 1 FROM DUAL WHERE "+replication.Writable+" LIMIT 1")
		if err != nil {
			return err
		} else if writable == "" {
			return b.link.superseded(replication.ErrReadOnly)
		}
	}
	return nil
}

// watchedRows end with an error if a database has stopped taking writes while they were read.
type watchedRows struct {
	Rows
	ctx context.Context
	tx  *transaction
}

func (r *watchedRows) Next(dest []driver.Value) error {
	err := r.Rows.Next(dest)
	if errors.Is(err, io.EOF) {
		return cmp.Or(r.Close(), r.tx.checkWritable(r.ctx), err)
	}
	return err
}

// lockedRows end their transaction when they are closed.
type lockedRows struct {
	Rows
	ctx context.Context
	tx  *TxControl
}

func (r *lockedRows) Close() error {
	err := r.Rows.Close()
	if r.tx.current == nil {
		return err
	}
	r.tx.current.streaming = false
	if err != nil {
		r.tx.Rollback(r.ctx)
		return err
	}
	return r.tx.Commit(r.ctx)
}
