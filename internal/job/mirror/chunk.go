package mirror

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
)

// walk deals with tables in chunks, each from after an address. Between waves of chunks nothing else
// runs: there it catches up with the log, if that is followed, and calls Step.
func (m *Mirror) walk(
	ctx context.Context, tables []*table, start map[*table]address, do func(context.Context, *worker, selection) (rows int64, err error),
) error {
	var wave []selection
	for i, t := range tables {
		for after, more := start[t], true; more; {
			last, err := m.boundary(ctx, t, after)
			if err != nil {
				return fmt.Errorf("%s: %w", t.Name, err)
			}
			wave, after, more = append(wave, t.between(after, last)), last, last != nil
			if len(wave) < Workers && (more || i < len(tables)-1) {
				continue
			}
			if err := m.run(ctx, wave, do); err != nil {
				return err
			}
			wave = nil
		}
	}
	return nil
}

func (m *Mirror) run(ctx context.Context, wave []selection, do func(context.Context, *worker, selection) (int64, error)) error {
	var rows atomic.Int64
	err := each(ctx, m, wave, func(ctx context.Context, w *worker, s selection) error {
		n, err := do(ctx, w, s)
		if rows.Add(n); err != nil {
			return fmt.Errorf("%s: %w", s.Name, err)
		}
		return nil
	})
	if err == nil && m.log != nil {
		_, err = m.CatchUp(ctx)
	}
	if err != nil {
		return err
	}
	return m.Step(ctx, rows.Load())
}

// boundary is the last address of the chunk that follows after, or nil if that is the last chunk.
func (m *Mirror) boundary(ctx context.Context, t *table, after address) (address, error) {
	w := <-m.idle
	defer func() { m.idle <- w }()
	s := t.between(after, nil)
	return t.oneAddress(ctx, w.source, s.inSource(), fmt.Sprint("LIMIT 1 OFFSET ", m.ChunkRows-1), s.args)
}

func (t *table) oneAddress(ctx context.Context, conn *sql.Conn, from, limit string, args []any) (found address, err error) {
	query := fmt.Sprintf("SELECT %s%s AND %[3]s IS NOT NULL ORDER BY %[3]s %s", t.readAddress(), from, t.column(), limit)
	err = eachRow(ctx, conn, query, args, func(row []any) error { found = t.addressOf(row[0]); return nil })
	return found, err
}
