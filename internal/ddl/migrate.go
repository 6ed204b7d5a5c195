package ddl

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
)

// migration is a run of Migrate. An app that migrates at each start mostly has nothing to change, and must then start at once,
// whatever else is running. So the first pass takes no lock. If it comes to a change, later passes hold the lock of the table
// in hand, from its inspection through its last statement. They wait only for a table that they have found a change for.
type migration struct {
	fleet *fleet.Fleet
	// awaited are the tables that have needed their lock. It is nil in the first pass.
	awaited []string

	// table is in hand. Unlock is nil unless it is locked, and lock is nil too if the caller has the fleet's.
	table  string
	lock   *job.Lock
	unlock func()
	// failure is why a lock could not be taken.
	failure error
}

var errNeedsLock = errors.New("this changes the schema, so the migration starts again with the table's lock")

// Migrate runs work, which inspects one table after another and changes what differs. Work must
// call Visit as it turns to each table, sharded or not, and must be repeatable.
func Migrate(ctx context.Context, f *fleet.Fleet, work func(context.Context) error) error {
	if scopeOf(ctx).migration != nil {
		return work(ctx)
	}
	for m := (&migration{fleet: f}); ; m.awaited = append(m.awaited, m.table) {
		if _, err := f.View.Reload(ctx); err != nil {
			return err
		}
		if again, err := m.pass(ctx, work); !again {
			return err
		}
	}
}

// pass asks for another after any failure on a table that was not locked, since another process may have been changing it.
func (m *migration) pass(ctx context.Context, work func(context.Context) error) (again bool, err error) {
	m.table = ""
	defer m.release()
	err = work(narrow(ctx, func(s *scope) { s.migration = m }))
	if m.failure != nil {
		return false, m.failure
	}
	return err != nil && m.table != "" && m.unlock == nil && ctx.Err() == nil, err
}

func (m *migration) release() {
	if m.unlock != nil {
		m.unlock()
	}
	m.lock, m.unlock = nil, nil
}

// Visit tells the Migrate of a context, if it has one, that its work turns to a table.
func Visit(ctx context.Context, table string) {
	m := scopeOf(ctx).migration
	if m == nil || m.failure != nil || strings.EqualFold(m.table, table) {
		return
	}
	m.release()
	m.table = table
	if m.awaited == nil {
		return
	}
	outside := narrow(ctx, func(s *scope) { s.migration = nil })
	locked, unlock, err := lockTable(outside, m.fleet, table, slices.Contains(m.awaited, table))
	if err == nil {
		m.lock, m.unlock = held(locked, m.fleet, job.Table(table)), unlock
	} else if !errors.Is(err, job.ErrLocked) {
		m.failure = err
	}
}

// MayChange fails within a Migrate that lacks the lock of the table in hand.
func MayChange(ctx context.Context) error {
	if m := scopeOf(ctx).migration; m != nil && m.unlock == nil {
		return errNeedsLock
	}
	return nil
}
