package mover

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// checksum is the sum of some rows' hashes, in whichever databases they lie.
type checksum int64

func (c checksum) plus(hash any) checksum {
	n, _ := catalog.Integer(hash)
	if text, ok := hash.(string); ok {
		digest := sha256.Sum256([]byte(text))
		n = int64(binary.BigEndian.Uint64(digest[:]) >> (64 - dialect.ChecksumBits))
	}
	return (c + checksum(n)) % (1 << dialect.ChecksumBits)
}

// Verify compares the tables that it has not compared before, and copies again what differs. A log must be followed by now.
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
	var inSources checksum
	err = w.read(ctx, s, s.total, m.lock(false), func(_ int, row []any) error {
		n, _ := catalog.Integer(row[0])
		rows, inSources = rows+n, inSources.plus(row[1])
		return nil
	})
	locked := m.log != nil && dialect.IsTransient(err)
	if !locked {
		if err != nil {
			return 0, err
		}
		if inTargets, err := w.sumOfTargets(ctx, s); err != nil || inTargets == inSources {
			return rows, err
		}
	}
	copies := sums{}
	for _, target := range s.In {
		err := eachRow(ctx, w.targets[target], "SELECT "+s.hashByAddress()+s.inTarget(), s.args, func(row []any) error {
			copies.add(s.table, row)
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	// The lock's holder may have been logged before Follow, so the copy must equal both of its outcomes.
	// The committed rows are read last, in case it ends in between.
	if locked {
		if err := w.markUncommitted(ctx, s, copies); err != nil {
			return 0, err
		}
	}
	return w.markDiffering(ctx, s, copies)
}

func (w *worker) sumOfTargets(ctx context.Context, s selection) (sum checksum, err error) {
	for _, target := range s.In {
		if err == nil {
			err = eachRow(ctx, w.targets[target], "SELECT "+s.total+s.inTarget(), s.args, func(row []any) error {
				sum = sum.plus(row[1])
				return nil
			})
		}
	}
	return sum, err
}

// sums are checksums by address.
type sums map[address]checksum

func (t *table) hashByAddress() string { return t.readAddress() + ", " + t.hash }

// add takes a row of hashByAddress.
func (s sums) add(t *table, row []any) {
	a := t.addressOf(row[0])
	s[a] = s[a].plus(row[1])
}

// markUncommitted is for the binary log, which has one source.
func (w *worker) markUncommitted(ctx context.Context, s selection, copies sums) error {
	const level = "SET SESSION TRANSACTION ISOLATION LEVEL "
	if _, err := w.sources[0].ExecContext(ctx, level+"READ UNCOMMITTED"); err != nil {
		return err
	}
	if _, err := w.markDiffering(ctx, s, copies); err != nil {
		return err
	}
	_, err := w.sources[0].ExecContext(ctx, level+"READ COMMITTED")
	return err
}

func (w *worker) markDiffering(ctx context.Context, s selection, copies sums) (rows int64, err error) {
	originals := sums{}
	err = w.read(ctx, s, s.hashByAddress(), "", func(_ int, row []any) error {
		originals.add(s.table, row)
		rows++
		return nil
	})
	for _, side := range []sums{originals, copies} {
		for a := range side {
			if originals[a] != copies[a] {
				s.markStale(a)
			}
		}
	}
	return rows, err
}
