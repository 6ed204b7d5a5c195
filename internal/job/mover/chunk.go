package mover

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
)

// chunk is the rows of the table at an index, up to an address, or to its end if that is nil.
type chunk struct {
	selection
	index int
	last  address
}

// walk deals with tables in chunks, each table from after an address. Between waves of chunks nothing else
// runs: there it catches up with the log, if that is followed, and calls Between.
func (m *Mover) walk(
	ctx context.Context, tables []*table, start map[*table]address, do func(context.Context, *worker, selection) (rows int64, err error),
) error {
	cut := func(before *chunk) (wave []chunk, err error) {
		c := chunk{index: -1}
		if before != nil {
			c = *before
		}
		for len(wave) < Workers && (c.last != nil || c.index < len(tables)-1) {
			after := c.last
			if after == nil {
				c.index++
				after = start[tables[c.index]]
			}
			t := tables[c.index]
			if c.last, err = m.boundary(ctx, t, after); err != nil {
				return nil, fmt.Errorf("%s: %w", t.Name, err)
			}
			c.selection = t.between(after, c.last)
			wave = append(wave, c)
		}
		return wave, nil
	}
	return job.Scan(ctx, m.Meter, Workers, cut, func(wave []chunk) (int64, error) { return m.run(ctx, wave, do) })
}

func (m *Mover) run(ctx context.Context, wave []chunk, do func(context.Context, *worker, selection) (int64, error)) (int64, error) {
	var rows atomic.Int64
	began := time.Now()
	err := each(ctx, m, wave, func(ctx context.Context, w *worker, c chunk) error {
		n, err := do(ctx, w, c.selection)
		if err != nil {
			return fmt.Errorf("%s: %w", c.Name, err)
		}
		rows.Add(n)
		return nil
	})
	if err == nil && (m.log != nil || m.listed != nil) {
		_, err = m.CatchUp(ctx)
	}
	if err == nil && m.Between != nil {
		err = m.Between(ctx)
	}
	if err == nil && m.Dialect.InProcess() {
		// Those who wait for a whole database poll, and would never find it free.
		err = fleet.Sleep(ctx, min(time.Since(began), 100*time.Millisecond))
	}
	return rows.Load(), err
}

// boundary is the last address of the chunk that follows after, or nil if that is the last chunk. Each source may shorten it.
func (m *Mover) boundary(ctx context.Context, t *table, after address) (last address, err error) {
	w := <-m.idle
	defer func() { m.idle <- w }()
	for _, source := range t.From {
		s := t.between(after, last)
		found, err := t.oneAddress(ctx, w.sources[source], s.inSource(source), fmt.Sprint("LIMIT 1 OFFSET ", m.ChunkRows-1), s.args)
		if err != nil {
			return nil, err
		} else if found != nil {
			last = found
		}
	}
	return last, nil
}

func (t *table) oneAddress(ctx context.Context, conn *sql.Conn, from, limit string, args []any) (found address, err error) {
	query := fmt.Sprintf("SELECT %s%s AND %[3]s IS NOT NULL ORDER BY %[3]s %s", t.readAddress(), from, t.column(), limit)
	err = eachRow(ctx, conn, query, args, func(row []any) error { found = t.addressOf(row[0]); return nil })
	return found, err
}
