package mover

import (
	"context"
	"database/sql"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// checksum is the sum of some rows' hashes, in whichever databases they lie.
type checksum int64

const modulus = 1 << 60

func (c checksum) plus(v any) checksum {
	n, _ := catalog.Integer(v)
	return (c + checksum(n)) % modulus
}

func (t *table) sum() string { return "CAST(COALESCE(SUM(" + t.hash + "), 0) % (1 << 60) AS SIGNED)" }

// Verify compares the tables that it has not compared before, and copies again what differs. Follow must come first.
func (m *Mover) Verify(ctx context.Context) error {
	tables := slices.DeleteFunc(slices.Clone(m.tables), func(t *table) bool { return t.verified })
	err := m.walk(ctx, tables, nil, m.compare)
	for _, t := range tables {
		t.verified = err == nil
	}
	return err
}

// compare marks the addresses in a chunk whose rows differ, or may once an open transaction has committed.
func (m *Mover) compare(ctx context.Context, w *worker, s selection) (rows int64, err error) {
	var inSource checksum
	query := "SELECT COUNT(*), " + s.sum() + s.inSource() + " " + m.Dialect.Locks().ShareLockOrFail()
	err = eachRow(ctx, w.source, query, s.args, func(row []any) error {
		rows, _ = catalog.Integer(row[0])
		inSource = inSource.plus(row[1])
		return nil
	})
	locked := dialect.IsTransient(err)
	if !locked {
		if err != nil {
			return 0, err
		}
		if inTargets, err := w.sumOfTargets(ctx, s); err != nil || inTargets == inSource {
			return rows, err
		}
	}
	copies := map[address]checksum{}
	for _, target := range s.In {
		if _, err := s.sumByAddress(ctx, w.targets[target], s.inTarget(), copies); err != nil {
			return 0, err
		}
	}
	// The lock's holder may have been logged before Follow, so the copy must equal both of its outcomes.
	// The committed rows are read last, in case it ends in between.
	if locked {
		if _, err := w.markDiffering(ctx, s, "READ UNCOMMITTED", copies); err != nil {
			return 0, err
		}
	}
	return w.markDiffering(ctx, s, "READ COMMITTED", copies)
}

func (w *worker) sumOfTargets(ctx context.Context, s selection) (sum checksum, err error) {
	for _, target := range s.In {
		if err == nil {
			err = eachRow(ctx, w.targets[target], "SELECT "+s.sum()+s.inTarget(), s.args, func(row []any) error {
				sum = sum.plus(row[0])
				return nil
			})
		}
	}
	return sum, err
}

func (s selection) sumByAddress(ctx context.Context, conn *sql.Conn, from string, sums map[address]checksum) (rows int64, err error) {
	err = eachRow(ctx, conn, "SELECT "+s.readAddress()+", "+s.hash+from, s.args, func(row []any) error {
		a := s.addressOf(row[0])
		sums[a], rows = sums[a].plus(row[1]), rows+1
		return nil
	})
	return rows, err
}

func (w *worker) markDiffering(ctx context.Context, s selection, level string, copies map[address]checksum) (rows int64, err error) {
	if _, err := w.source.ExecContext(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL "+level); err != nil {
		return 0, err
	}
	originals := map[address]checksum{}
	rows, err = s.sumByAddress(ctx, w.source, s.inSource(), originals)
	for _, sums := range []map[address]checksum{originals, copies} {
		for a := range sums {
			if originals[a] != copies[a] {
				s.markStale(a)
			}
		}
	}
	return rows, err
}
