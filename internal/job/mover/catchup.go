package mover

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Follow starts to read the only source's binary log, from its present end.
func (m *Mover) Follow(ctx context.Context) (err error) {
	if m.log, err = OpenLog(ctx, m.Dialect, m.Sources[0]); err != nil {
		return err
	}
	for _, t := range m.tables {
		m.log.watch(t)
	}
	return nil
}

// Listed takes a batch of entries from change logs, and calls Mark for each. It reports whether that was all of them.
type Listed func(context.Context) (all bool, err error)

// Mark has the rows at an address copied again. Place and Listed may call it. It ignores a table that has yet to be added and verified.
func (m *Mover) Mark(table string, address any) {
	if t := m.byName[table]; t != nil {
		t.markStale(t.addressOf(address))
	}
}

// FollowListed has changes come from the logs that writers keep. All of them must do so by now.
func (m *Mover) FollowListed(listed Listed) { m.listed = listed }

// lock is the clause with which a read cannot miss a change that the log has named.
func (m *Mover) lock(wait bool) string {
	switch {
	case m.log == nil:
		return ""
	case wait:
		return m.Dialect.Locks().ShareLock()
	}
	return m.Dialect.Locks().ShareLockOrFail()
}

// changes returns a function that marks some of the addresses that have changed by now, until it reports that it has marked all.
func (m *Mover) changes(ctx context.Context) (next func() (all bool, err error), err error) {
	if m.log == nil {
		return func() (bool, error) { return m.listed(ctx) }, nil
	}
	w := <-m.idle
	defer func() { m.idle <- w }()
	end, err := m.Dialect.Status().LogEnd(ctx, w.sources[0])
	return func() (bool, error) { return m.log.readUntil(ctx, end, maxMarked) }, err
}

const (
	// maxMarked bounds the addresses that are read from the log before their rows are copied.
	maxMarked = 50_000
	// batchAddresses is the most in one statement.
	batchAddresses = 500
)

// Lag is what a call of CatchUp had to do.
type Lag struct {
	// Copied counts the addresses whose rows were copied, and Locked those that open transactions, or
	// rows which have yet to give up a unique value, have kept for the next call.
	Copied, Locked int
}

// CatchUp copies again all rows that were changed before the call, or found to differ, and compares their checksums.
func (m *Mover) CatchUp(ctx context.Context) (lag Lag, err error) {
	next, err := m.changes(ctx)
	for all := false; !all && err == nil; {
		if all, err = next(); err == nil {
			lag.Copied += m.countStale()
			err = m.refreshAll(ctx, (*table).takeStale)
		}
	}
	// Until all is verified, a row that is in another's way may be one that nothing has named yet.
	if err == nil && m.verified() {
		err = m.refreshAll(ctx, func(t *table) []address { return slices.Collect(maps.Keys(t.clashing)) })
	}
	lag.Locked = m.countStale()
	for _, t := range m.tables {
		lag.Locked += len(t.clashing)
	}
	return lag, err
}

func (m *Mover) verified() bool {
	return !slices.ContainsFunc(m.tables, func(t *table) bool { return !t.verified })
}

func (m *Mover) countStale() (n int) {
	for _, t := range m.tables {
		n += len(t.stale)
	}
	return n
}

func (t *table) takeStale() []address {
	t.mu.Lock()
	defer t.mu.Unlock()
	addresses := slices.Collect(maps.Keys(t.stale))
	t.stale = map[address]bool{}
	return addresses
}

// refreshAll has one worker to a table, so that its rows are written in the order in which they were read.
func (m *Mover) refreshAll(ctx context.Context, due func(*table) []address) error {
	return each(ctx, m, m.tables, func(ctx context.Context, w *worker, t *table) error {
		r := refresher{worker: w, table: t, patient: true}
		for batch := range slices.Chunk(due(t), batchAddresses) {
			if err := r.around(ctx, batch); err != nil {
				return fmt.Errorf("%s: %w", t.Name, err)
			}
		}
		return nil
	})
}

type refresher struct {
	*worker
	*table
	// patient is set until a wait has timed out. One long transaction may hold any number of rows.
	patient bool
}

// around copies the rows at some addresses. If it meets a lock or a duplicate it halves them, and waits only for a single one.
func (r *refresher) around(ctx context.Context, addresses []address) error {
	err := r.replace(ctx, addresses, r.mover.lock(len(addresses) == 1 && r.patient))
	half := len(addresses) / 2
	switch {
	case err == nil:
		for _, a := range addresses {
			delete(r.clashing, a)
		}
		return nil
	case dialect.IsDuplicate(err):
		if half == 0 {
			return r.clash(addresses[0], err)
		}
	case !dialect.IsTransient(err):
		return err
	case half == 0 || !r.patient || r.mover.log == nil:
		r.patient = r.patient && !dialect.IsLockTimeout(err)
		r.markStale(addresses...)
		return nil
	}
	if err := r.around(ctx, addresses[:half]); err != nil {
		return err
	}
	return r.around(ctx, addresses[half:])
}

// clash keeps an address for later. The row in its way has usually given up the value, in a commit that has not ended everywhere.
// To replace that row instead could lose it, if it is the one that has taken the value.
func (r *refresher) clash(a address, duplicate error) error {
	since := r.clashing[a]
	switch {
	case since.IsZero() && r.mover.verified():
		since = time.Now()
	case !since.IsZero() && time.Since(since) > r.mover.Patience:
		return fmt.Errorf("the row with %s %v has the unique values of another; change or delete one of the two, and run this again: %w",
			r.Address, a, duplicate)
	}
	r.clashing[a] = since
	return nil
}

func (r *refresher) replace(ctx context.Context, addresses []address, lock string) error {
	s := r.among(addresses)
	for _, target := range s.In {
		if err := exec(ctx, r.targets[target], "DELETE"+s.inTarget(), s.args); err != nil {
			return err
		}
	}
	var read checksum
	err := r.transfer(ctx, s, r.mover.Dialect.DDL().InsertOrFail(), []string{s.hash}, lock, func(hash []any) { read = read.plus(hash[0]) })
	if err != nil {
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
