package session

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"
)

// readLocked needs no check: it waits for the commits that are under way, and holds off those that would come between.
// Outside a transaction it begins one, so that the locks last and the deadlock detector knows of them.
func (s *Session) readLocked(ctx context.Context) (Rows, error) {
	r := &s.reading
	read := r.read
	r.read, r.repeated = nil, true
	if s.Tx.current != nil {
		return read.Start(ctx, true)
	}
	tx := &transaction{session: s, shard: -1, implicit: true}
	if s.isolation() != sql.LevelRepeatableRead {
		tx.opts.Isolation = driver.IsolationLevel(sql.LevelRepeatableRead) // which locks gaps
	}
	s.Tx.current = tx
	rows, err := read.Start(ctx, true)
	if err == nil {
		rows, err = read.Ahead(rows)
	}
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
