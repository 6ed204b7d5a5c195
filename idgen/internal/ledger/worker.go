package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/snowshard/snowshard/idgen/internal/ticks"
)

// row is a worker number, or a part of one. Every tick up to high may be in an ID; those from first
// on belong to whoever has the token.
type row struct {
	worker        int // see keyOf
	first, high   int64
	token, holder string
	expires       int64 // Unix milliseconds, on the server's clock
}

// rows returns the worker numbers from lo through hi that were ever used, in order.
func (p primary) rows(ctx context.Context, lo, hi int) ([]row, error) {
	rows, err := p.db.QueryContext(ctx, fmt.Sprintf("SELECT worker, first_tick, high_tick, token, holder, expires_ms"+
		" FROM snowshard_id_workers WHERE worker BETWEEN %d AND %d ORDER BY worker", lo, hi)) // bound values would cost a round trip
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

func (p primary) row(ctx context.Context, worker int) (row, error) {
	rows, err := p.rows(ctx, worker, worker)
	return append(rows, unused(worker))[0], err
}

// heldAt reports whether a lease is live. One that ends too far ahead was granted before the server's clock was set back.
func (r row) heldAt(now time.Time, longest time.Duration) bool {
	return now.UnixMilli() < r.expires && r.expires <= now.Add(longest).UnixMilli()
}

// add makes an unused row, unless there is one.
func (p primary) add(ctx context.Context, worker int, token string) error {
	_, err := p.db.ExecContext(ctx, p.dialect.insertIgnore+" INTO snowshard_id_workers"+
		" (worker, first_tick, high_tick, token, holder, expires_ms, version) VALUES (?, 0, -1, ?, '', 0, 0)", worker, token)
	return err
}

// take gives a row to a new holder. It reports false if the row is no longer as old has it.
func (v *visit) take(ctx context.Context, old, next row) (bool, error) {
	if old == unused(old.worker) {
		if err := v.add(ctx, old.worker, ""); err != nil {
			return false, err
		}
	}
	return v.changed(ctx, "UPDATE snowshard_id_workers"+
		" SET first_tick = ?, high_tick = ?, token = ?, holder = ?, expires_ms = ?, version = version + 1"+
		" WHERE worker = ? AND first_tick = ? AND high_tick = ? AND expires_ms = ?",
		next.first, next.high, next.token, next.holder, next.expires, old.worker, old.first, old.high, old.expires)
}

// Holder describes a worker number that has been used.
type Holder struct {
	Worker       int
	Held         bool
	GrantedUntil time.Time
	Label        string
	Parts        int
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
	rows, err := p.rows(ctx, -math.MaxInt, math.MaxInt)
	longest := time.Duration(math.MaxInt64)
	if i := slices.IndexFunc(rows, func(r row) bool { return r.worker == runRow }); i >= 0 {
		longest = time.Duration(rows[i].first) * s.tick
	}
	var holders []Holder
	parts := map[int]int{}
	for _, r := range rows { // the parts come first
		switch worker, _ := splitKey(r.worker); {
		case r.worker < runRow && r.heldAt(s.now, longest):
			parts[worker]++
		case r.worker > runRow:
			holders = append(holders, Holder{
				Worker: worker, Held: r.heldAt(s.now, longest), Label: r.holder, Parts: parts[worker],
				GrantedUntil: ticks.Start(s.epoch, s.tick, uint64(r.high+1)),
			})
		}
	}
	return holders, err
}
