package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/snowshard/snowshard/idgen/internal/ticks"
)

// row is a worker number. Every tick up to high may be in an ID; those from first
// on belong to whoever has the token.
type row struct {
	worker        int
	first, high   int64
	token, holder string
	expires       int64 // Unix milliseconds, on the server's clock
}

// rows returns the worker numbers from lo through hi that were ever used, in order.
func (p primary) rows(ctx context.Context, lo, hi int) ([]row, error) {
	rows, err := p.db.QueryContext(ctx, "SELECT worker, first_tick, high_tick, token, holder, expires_ms"+
		" FROM snowshard_id_workers WHERE worker BETWEEN ? AND ? ORDER BY worker", lo, hi)
	if err != nil {
		return nil, fmt.Errorf("reading snowshard_id_workers: %w", err)
	}
	defer rows.Close()
	var all []row
	for rows.Next() {
		var r row
		if err := rows.Scan(&r.worker, &r.first, &r.high, &r.token, &r.holder, &r.expires); err != nil {
			return nil, err
		}
		all = append(all, r)
	}
	return all, rows.Err()
}

func unused(worker int) row { return row{worker: worker, high: -1} }

// take gives a worker number, with the ticks after its old high-water mark, to a
// new holder. It reports false if the row is no longer as old has it.
func (v *visit) take(ctx context.Context, old, next row) (bool, error) {
	if old == unused(old.worker) {
		_, err := v.db.ExecContext(ctx, v.dialect.insertIgnore+" INTO snowshard_id_workers"+
			" (worker, first_tick, high_tick, token, holder, expires_ms, version) VALUES (?, 0, -1, '', '', 0, 0)", old.worker)
		if err != nil {
			return false, err
		}
	}
	return v.changed(ctx, "UPDATE snowshard_id_workers"+
		" SET first_tick = ?, high_tick = ?, token = ?, holder = ?, expires_ms = ?, version = version + 1"+
		" WHERE worker = ? AND high_tick = ? AND expires_ms = ?",
		old.high+1, next.high, next.token, next.holder, next.expires, old.worker, old.high, old.expires)
}

// extend raises the high-water mark, never lowering it, if the token has held the
// number ever since first. Then every tick from first through high is its own.
func (v *visit) extend(ctx context.Context, r row) (bool, error) {
	return v.changed(ctx, "UPDATE snowshard_id_workers SET high_tick = "+v.dialect.greatest+"(high_tick, ?), expires_ms = "+
		v.dialect.greatest+"(expires_ms, ?), version = version + 1 WHERE worker = ? AND token = ? AND first_tick = ?",
		r.high, r.expires, r.worker, r.token, r.first)
}

// Holder describes a worker number that has been used.
type Holder struct {
	Worker       int
	Held         bool
	GrantedUntil time.Time
	Label        string
}

// Holders lists the worker numbers that have been used. It makes no tables.
func (l *Ledger) Holders(ctx context.Context) ([]Holder, error) {
	p := primary{db: l.pool, dialect: &l.dialect} // any server will do for a report
	if exists, err := p.hasTable(ctx, tables[len(tables)-1].name); !exists {
		return nil, err
	}
	s, err := p.settings(ctx)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	rows, err := p.rows(ctx, 0, math.MaxInt)
	var holders []Holder
	for _, r := range rows {
		holders = append(holders, Holder{
			Worker: r.worker, Held: r.expires > s.now.UnixMilli(), Label: r.holder,
			GrantedUntil: ticks.Start(s.epoch, s.tick, uint64(r.high+1)),
		})
	}
	return holders, err
}
