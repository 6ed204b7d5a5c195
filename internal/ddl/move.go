package ddl

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Move alters some tables together by taking their rows to other databases. It has the change logs and the switch of a
// rebuild, and is cleaned up as one is. The caller copies the rows.
//
//	Begin     the catalog shows an alteration, so work on the whole fleet waits
//	Log       every writer lists the rows that it changes
//	Switch    all tables are parked, and one update of the catalog decides for all
type Move struct {
	*Coordinator
	// Names are the tables, as the catalog spells them.
	Names []string

	locks map[string]*Coordinator
	// version tells its logs from those of an earlier move, which a paused process must not find again.
	version int64
}

// Moving runs work under the locks of some tables, which need not exist, and cleans up after it.
func Moving(ctx context.Context, f *fleet.Fleet, names []string, work func(context.Context, *Move) error) error {
	return changingAll(ctx, f, names, func(ctx context.Context, all map[string]*Coordinator) error {
		cat := f.View.Catalog()
		m := &Move{Coordinator: all[names[0]], locks: all}
		for _, name := range names {
			if t := cat.Table(name); t != nil && !slices.Contains(m.Names, t.Name) {
				m.Names = append(m.Names, t.Name)
			}
		}
		return work(ctx, m)
	})
}

func (m *Move) logOf(table string) string {
	return fmt.Sprintf("%schanges_%08x_%d", catalog.ReservedPrefix, crc32.ChecksumIEEE([]byte(strings.ToLower(table))), m.version)
}

// Tables returns the catalog's present entries. It fails if another process has taken the move for dead.
func (m *Move) Tables() (tables []*catalog.Table, err error) {
	cat := m.fleet.View.Catalog()
	for _, name := range m.Names {
		t := cat.Table(name)
		if t == nil || !m.owns(&t.TableState) {
			return nil, errLockLost(name)
		}
		tables = append(tables, t)
	}
	return tables, nil
}

func (m *Move) owns(t *catalog.TableState) bool {
	return t != nil && t.Altering != nil && slices.Contains(t.Altering.Leftovers, m.logOf(t.Name))
}

func errLockLost(table string) error {
	return refusal.Schema.Errorf(table, "its lock was lost, and no row has moved; run this again")
}

// eachEntry is a change of the catalog that is made to all tables or none.
func (m *Move) eachEntry(change func(*catalog.State, *catalog.TableState) error) func(*catalog.State) error {
	return func(s *catalog.State) error {
		for _, name := range m.Names {
			if !m.owns(s.Find(name)) {
				return errLockLost(name)
			}
			if err := change(s, s.Find(name)); err != nil {
				return err
			}
		}
		return nil
	}
}

// update changes the catalog if all locks are still held. It leaves a pause as it is.
func (m *Move) update(ctx context.Context, change func(*catalog.State) error) error {
	for _, c := range m.locks {
		if err := c.Check(ctx); err != nil {
			return err
		}
	}
	return m.fleet.View.UpdateInPause(ctx, change)
}

// Begin enters the move in the catalog.
func (m *Move) Begin(ctx context.Context) error {
	return beside(ctx, m.fleet, func(ctx context.Context, _ *Coordinator) error {
		cat := m.fleet.View.Catalog()
		m.version = cat.Version
		if cat.Split != nil {
			return refusal.Fleet.Errorf("", "%s is being split; finish that with %s, or abort it", cat.Split.From, cat.Split.Command())
		}
		for _, name := range m.Names {
			t := cat.Table(name)
			if t == nil {
				return fleet.NotCreated(name)
			}
			if err := CheckRoomToMove(t); err != nil {
				return err
			}
		}
		return m.Update(ctx, func(s *catalog.State) {
			for _, name := range m.Names {
				s.Find(name).Altering = &catalog.Alteration{Leftovers: []string{m.logOf(name)}}
			}
		})
	})
}

// CheckRoomToMove refuses a table whose physical tables would get names that are too long.
func CheckRoomToMove(t *catalog.Table) error { return checkRoom(t.TableState, t.Generation+3) }

// Log makes the change logs, and returns once every writer keeps them. The tables are then a generation further.
func (m *Move) Log(ctx context.Context) error {
	tables, err := m.Tables()
	if err != nil {
		return err
	}
	err = m.EachMember(ctx, func(_ int, conn *sql.Conn) (err error) {
		// Take must lock no gap of a log, where it would meet the writers.
		for _, setting := range m.fleet.Dialect.DDL().ForCopying() {
			if _, err := conn.ExecContext(ctx, setting); err != nil {
				return err
			}
		}
		for i := 0; i < len(tables) && err == nil; i++ {
			err = index.CreateChangeLog(ctx, m.fleet.Dialect, conn, tables[i].TableState, m.logOf(tables[i].Name))
		}
		return err
	})
	if err != nil {
		return err
	}
	err = beside(ctx, m.fleet, func(ctx context.Context, _ *Coordinator) error {
		return m.update(ctx, m.eachEntry(func(s *catalog.State, t *catalog.TableState) error {
			s.NextGeneration(t)
			s.SetChangeLog(t, m.logOf(t.Name))
			return nil
		}))
	})
	if err != nil {
		return err
	}
	return m.inPauses(ctx, nil, func(ctx context.Context, _ *pause) error {
		return m.update(ctx, m.eachEntry(func(_ *catalog.State, t *catalog.TableState) error {
			t.Altering.Switching = false
			return nil
		}))
	})
}

// Take removes a batch of entries from each log, and passes their owners to mark. It reports whether that was all of them.
func (m *Move) Take(ctx context.Context, mark func(t *catalog.Table, owner driver.Value)) (all bool, err error) {
	tables, err := m.Tables()
	if err != nil {
		return false, err
	}
	cat := m.fleet.View.Catalog()
	more := make([]bool, len(cat.Databases))
	err = m.EachMember(ctx, func(database int, conn *sql.Conn) error {
		for _, t := range tables {
			if t.ChangeLog() == "" {
				return errLockLost(t.Name)
			}
			owners, err := index.For(m.fleet.Dialect, cat, t).ChangeLog.Take(ctx, conn, logBatch)
			if err != nil && !dialect.IsTransient(err) {
				return err
			}
			for _, owner := range owners {
				mark(t, owner)
			}
			more[database] = more[database] || len(owners) == logBatch || err != nil
		}
		return nil
	})
	return !slices.Contains(more, true), err
}

// inPauses is the Coordinator's, for all tables.
func (m *Move) inPauses(ctx context.Context, before func(context.Context) error, work func(context.Context, *pause) error) error {
	err := m.update(ctx, m.eachEntry(func(_ *catalog.State, t *catalog.TableState) error {
		t.Altering.Switching = true
		return nil
	}))
	if err != nil {
		return err
	}
	return m.Coordinator.inPauses(ctx, m.Names[0], before, func(ctx context.Context, p *pause) error {
		for _, name := range m.Names[1:] {
			other := &pause{Coordinator: p.Coordinator, catalog: p.catalog, table: p.catalog.Table(name), patience: p.patience}
			if other.table == nil || !m.owns(&other.table.TableState) {
				return errLockLost(name)
			}
			if other.table.Renaming {
				if err := other.finishRenaming(ctx); err != nil {
					return err
				}
			}
		}
		return work(ctx, p)
	})
}

// Ending is the caller's part of a switch.
type Ending struct {
	// Level comes before each pause, when rollover is already held off. It leaves little to copy.
	Level func(context.Context) error
	// Parked copies the rest. The sources then have the names of the next generation. It may fail with fleet.ErrBusy.
	Parked func(context.Context) error
	// Decide is applied with the decision, after which the tables are two generations on.
	Decide func(*catalog.State)
}

// Switch ends the move in the first pause that open transactions let pass, and returns how long that took.
func (m *Move) Switch(ctx context.Context, e Ending) (paused time.Duration, err error) {
	var began time.Time
	level := func(ctx context.Context) error {
		defer func() { began = time.Now() }()
		return e.Level(ctx)
	}
	err = m.inPauses(ctx, level, func(ctx context.Context, p *pause) (err error) {
		attempt := p.catalog.Version
		defer func() {
			ctx, cancel := withGrace(ctx)
			defer cancel()
			if err != nil { // or whoever misses a table gives the attempt up
				_ = m.fleet.View.UpdateInPause(ctx, m.giveUp(attempt, p.parked.Load()))
			}
		}()
		if err := m.park(ctx, p, attempt); err != nil {
			return err
		}
		if err := e.Parked(ctx); err != nil {
			return err
		}
		if err := m.markRebuilt(ctx, attempt); err != nil {
			return err
		}
		return m.decide(ctx, attempt, e.Decide)
	})
	return time.Since(began), err
}

// park takes the tables away in one statement for each database, so that no transaction finds only some of them there.
func (m *Move) park(ctx context.Context, p *pause, attempt int64) error {
	err := m.update(ctx, m.eachEntry(func(_ *catalog.State, t *catalog.TableState) error {
		if t.Generation != p.catalog.Table(t.Name).Generation {
			return errOvertaken
		}
		t.Altering.Attempt = attempt
		return checkRoom(*t, t.Generation+2)
	}))
	if err != nil {
		return err
	}
	return m.eachFence(ctx, func(database int, fence fleet.Fence) error {
		var from, to []string
		for _, name := range m.Names {
			for _, table := range Places(p.catalog, p.catalog.Table(name))[database] {
				from, to = append(from, table), append(to, catalog.LaterName(table, 1))
			}
		}
		err := fence.Try(ctx, p.patience, func() error { return m.fleet.Dialect.DDL().Rename(ctx, fence.Conn, from, to) })
		if !errors.Is(err, fleet.ErrBusy) {
			p.parked.Store(true)
		}
		return err
	})
}

func (m *Move) giveUp(attempt int64, parked bool) func(*catalog.State) error {
	return m.eachEntry(func(s *catalog.State, t *catalog.TableState) error {
		if parked {
			s.GiveUpAttempt(t.Name, attempt)
		} else if t.Altering.Attempt == attempt {
			t.Altering.Attempt = 0
		}
		return nil
	})
}

func (m *Move) decide(ctx context.Context, attempt int64, change func(*catalog.State)) error {
	switchAll := m.eachEntry(func(s *catalog.State, t *catalog.TableState) error {
		if t.Altering.Attempt != attempt {
			return errOvertaken
		}
		s.Switch(t)
		t.Rebuilt, t.Altering.Switching = attempt, false
		return nil
	})
	var decided []catalog.TableState
	err := m.update(ctx, func(s *catalog.State) error {
		if err := switchAll(s); err != nil {
			return err
		}
		change(s)
		decided = s.Tables
		return nil
	})
	if err != nil {
		return err
	}
	ctx, cancel := withGrace(ctx)
	defer cancel()
	return finishUnsharding(ctx, m.fleet, decided)
}

// CreateCopy makes, in any database, a table that can take the place of a physical one. That is read in the database where it lies.
func (m *Move) CreateCopy(ctx context.Context, t *catalog.Table, from *sql.Conn, source string, to *sql.Conn, name string) error {
	def, err := Define(ctx, m.fleet.Dialect, from, t.Rule, source)
	if err != nil {
		return err
	}
	if err := drop(ctx, to, name); err != nil {
		return err
	}
	return def.createBeside(ctx, to, name, def)
}
