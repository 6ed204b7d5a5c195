package mover

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Follow starts to read the source's binary log, from its present end.
func (m *Mover) Follow(ctx context.Context) (err error) {
	if m.log, err = OpenLog(ctx, m.Dialect, m.Source); err != nil {
		return err
	}
	for _, t := range m.tables {
		m.log.watch(t)
	}
	return nil
}

const (
	// maxMarked bounds the addresses that are read from the log before their rows are copied.
	maxMarked = 50_000
	// batchAddresses is the most in one statement.
	batchAddresses = 500
)

// Lag is what a call of CatchUp had to do.
type Lag struct {
	// Copied counts the addresses whose rows were copied, and Locked those that open transactions have kept for the next call.
	Copied, Locked int
}

// CatchUp copies again all rows that were changed before the call, or found to differ, and compares their checksums.
func (m *Mover) CatchUp(ctx context.Context) (lag Lag, err error) {
	w := <-m.idle
	end, err := m.Dialect.Status().LogEnd(ctx, w.source)
	m.idle <- w
	if err != nil {
		return lag, err
	}
	for reached := false; !reached; {
		if reached, err = m.log.readUntil(ctx, end, maxMarked); err != nil {
			return lag, err
		}
		tables := slices.DeleteFunc(slices.Clone(m.tables), func(t *table) bool { return len(t.stale) == 0 })
		lag.Copied += countStale(tables)
		// One worker to a table, so that its rows are written in the order in which they were read.
		if err := each(ctx, m, tables, m.refresh); err != nil {
			return lag, err
		}
		lag.Locked = countStale(tables)
	}
	return lag, nil
}

func countStale(tables []*table) (n int) {
	for _, t := range tables {
		n += len(t.stale)
	}
	return n
}

func (m *Mover) refresh(ctx context.Context, w *worker, t *table) error {
	addresses := slices.Collect(maps.Keys(t.stale))
	t.stale = map[address]bool{}
	r := refresher{worker: w, table: t, dialect: &m.Dialect, patient: true}
	for batch := range slices.Chunk(addresses, batchAddresses) {
		if err := r.around(ctx, batch); err != nil {
			return fmt.Errorf("%s: %w", t.Name, err)
		}
	}
	return nil
}

type refresher struct {
	*worker
	*table
	dialect *dialect.Dialect
	// patient is set until a wait has timed out. One long transaction may hold any number of rows.
	patient bool
}

// around copies the rows at some addresses. If it meets a lock it halves them, and waits only for a single one.
func (r *refresher) around(ctx context.Context, addresses []address) error {
	lock := r.dialect.Locks().ShareLock()
	if len(addresses) > 1 || !r.patient {
		lock = r.dialect.Locks().ShareLockOrFail()
	}
	err := r.replace(ctx, addresses, lock)
	switch half := len(addresses) / 2; {
	case !dialect.IsTransient(err):
		return err
	case half == 0 || !r.patient:
		r.patient = r.patient && !dialect.IsLockTimeout(err)
		r.markStale(addresses...)
		return nil
	default:
		if err := r.around(ctx, addresses[:half]); err != nil {
			return err
		}
		return r.around(ctx, addresses[half:])
	}
}

func (r *refresher) replace(ctx context.Context, addresses []address, lock string) error {
	s := r.among(addresses)
	for _, target := range s.In {
		if err := exec(ctx, r.targets[target], "DELETE"+s.inTarget(), s.args); err != nil {
			return err
		}
	}
	var read checksum
	if err := r.transfer(ctx, s, []string{s.hash}, lock, func(hash []any) { read = read.plus(hash[0]) }); err != nil {
		return err
	}
	switch stored, err := r.sumOfTargets(ctx, s); {
	case err != nil || stored == read:
		return err
	case len(addresses) > 1:
		for _, a := range addresses {
			if err := r.replace(ctx, []address{a}, lock); err != nil {
				return err
			}
		}
		return nil
	}
	return fmt.Errorf("the row with %s %v cannot be copied exactly, as JSON with a date, bytes or a long number in it cannot, "+
		"nor a generated column that depends on the time zone; store the value in another form, "+
		"such as CAST(CAST(j AS CHAR) AS JSON), and run this again",
		s.Address, addresses[0])
}
