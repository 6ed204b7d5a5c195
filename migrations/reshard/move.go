package reshard

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/internal/job/mover"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

const (
	// chunkRows keeps the shared locks of a checksum to some milliseconds.
	chunkRows = 5000
	// clashPatience outlasts the recovery of a commit whose process has died.
	clashPatience = time.Minute
	// pauseLimit ends a pause in which a server hangs.
	pauseLimit = 10 * time.Second
)

func newMover(f *fleet.Fleet, meter *job.Meter, sources, targets []*fleet.Database) *mover.Mover {
	m := &mover.Mover{Dialect: f.Dialect, Sources: sources, Targets: targets, ChunkRows: chunkRows, Meter: meter, Patience: clashPatience}
	if f.Dialect.InProcess() {
		m.ChunkRows /= 10 // which are held in memory
	}
	if meter.Rate > 0 {
		m.ChunkRows = min(m.ChunkRows, max(1, meter.Rate/4/mover.Workers/len(sources))) // four waves a second
	}
	return m
}

// move takes the rows of some logical tables to other places in the fleet, and stays level through their change logs.
type move struct {
	*ddl.Move
	fleet *fleet.Fleet
	meter *job.Meter
	mover *mover.Mover

	placement placement
	// rows is an estimate.
	rows int64
	// names has the present name of each physical table, by database and by its name in generation 0.
	names []map[string]string
	// parkedNames are those that a pause gives them in every database, and parked is set once it has.
	parkedNames map[string]string
	parked      bool
	// prepared describes the tables as the mover knows them.
	prepared string
}

// placement is where a move takes rows.
type placement interface {
	// route makes or renames the copies for one slot, and fills in where its rows go. It is called again when the table has changed.
	route(ctx context.Context, t *catalog.Table, slot int, rows *mover.Table) error
	// ready is called before each pause, and last in one that has copied everything.
	ready(context.Context) error
	last(context.Context) error
	decide(*catalog.State)
}

// moving runs work under the locks of some tables, and afterwards removes what it has left.
func moving(ctx context.Context, f *fleet.Fleet, names []string, work func(context.Context, *move) error) error {
	return ddl.Moving(ctx, f, names, func(ctx context.Context, m *ddl.Move) error {
		return work(ctx, &move{Move: m, fleet: f, meter: job.NewMeter(ctx, job.Rows, 0)})
	})
}

// run copies the rows to some databases, which are listed by the catalog's index, and switches. Begin must come first.
func (m *move) run(ctx context.Context, p placement, targets []*fleet.Database) error {
	// A reader that takes a directory's word for an absent value asks no table, and would not learn of the switch.
	warned := make(chan error, 1)
	warning, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() { warned <- m.fleet.Freshness.Propagate(warning) }()

	sources, err := m.fleet.View.Owners(m.fleet.View.Catalog())
	if err != nil {
		return err
	}
	m.placement, m.mover = p, newMover(m.fleet, m.meter, sources, targets)
	defer m.mover.Close()
	m.mover.Renamed = m.presentName
	m.mover.Between = m.follow
	for _, step := range []func(context.Context) error{m.mover.Open, m.prepare, m.copy, m.Log, m.prepare} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	m.mover.FollowListed(m.listed)
	m.meter.Begin(string(Verifying), 0, m.rows)
	replicas := newReplicaWait(m.fleet, slices.DeleteFunc(slices.Clone(targets), func(d *fleet.Database) bool { return d == nil }))
	for over := false; !over || len(warned) == 0; {
		if err := m.level(ctx); err != nil {
			return err
		}
		if over, err = replicas.over(ctx); err != nil {
			return err
		}
		if !over || len(warned) == 0 {
			_ = fleet.Sleep(ctx, replicaPoll) // the next round reports a cancellation
		}
	}
	if err := <-warned; err != nil {
		return err
	}
	paused, err := m.Switch(ctx, ddl.Ending{Level: m.beforePause, Parked: m.inPause, Decide: p.decide})
	if err == nil {
		m.meter.Report(job.Progress{Step: string(Switched), Elapsed: paused})
	}
	return err
}

// key is what the mover knows a slot by.
func key(t *catalog.Table, slot int) string { return catalog.InGeneration(t.At(slot), 0) }

// source is the name that a database has for a physical table at present.
func (m *move) source(database int, t *catalog.Table, slot int) string {
	return m.presentName(database, key(t, slot))
}

func (m *move) presentName(database int, key string) string {
	if m.parked {
		return m.parkedNames[key]
	}
	return m.names[database][key]
}

// holders are the databases that have rows in a slot.
func holders(cat *catalog.Catalog, t *catalog.Table, slot int) (databases []int) {
	for database := range cat.Databases {
		if cat.Holds(t, catalog.Place{Database: database, Slot: slot}) {
			databases = append(databases, database)
		}
	}
	return databases
}

func describe(tables []*catalog.Table) (text string) {
	for _, t := range tables {
		text += fmt.Sprintln(t.Generation, t.Last)
	}
	return text
}

// follow prepares again if rollover has added a period.
func (m *move) follow(ctx context.Context) error {
	tables, err := m.Tables()
	if err != nil || describe(tables) == m.prepared {
		return err
	}
	return m.prepare(ctx)
}

// prepare gives the mover all physical tables, under the names that they have now.
func (m *move) prepare(ctx context.Context) error {
	tables, err := m.Tables()
	if err != nil {
		return err
	}
	if err := m.readNames(ctx, tables); err != nil {
		return err
	}
	var all []mover.Table
	for _, t := range tables {
		for slot := range t.Slots() {
			rows := mover.Table{Name: key(t, slot), From: holders(m.fleet.View.Catalog(), t, slot), Address: t.Address()}
			if rows.From == nil {
				continue
			}
			if err := m.placement.route(ctx, t, slot, &rows); err != nil {
				return err
			}
			all = append(all, rows)
		}
	}
	m.prepared = describe(tables)
	return m.mover.Add(ctx, all)
}

// readNames allows for a pause that came to nothing, after which some databases are a generation behind the catalog.
func (m *move) readNames(ctx context.Context, tables []*catalog.Table) error {
	m.parked, m.names = false, make([]map[string]string, len(m.fleet.View.Catalog().Databases))
	m.parkedNames = map[string]string{}
	for _, t := range tables {
		for slot := range t.Slots() {
			m.parkedNames[key(t, slot)] = catalog.LaterName(t.At(slot), 1)
		}
	}
	return m.EachMember(ctx, func(database int, conn *sql.Conn) error {
		existing, err := m.fleet.Dialect.DDL().Tables(ctx, conn)
		m.names[database] = map[string]string{}
		for _, t := range tables {
			for slot := range t.Slots() {
				name := t.At(slot)
				if t.Renaming && existing.Find(name) == "" {
					name = catalog.FormerName(name)
				}
				m.names[database][key(t, slot)] = name
			}
		}
		return err
	})
}

func (m *move) copy(ctx context.Context) (err error) {
	if m.rows, err = estimate(ctx, m.Move); err != nil {
		return err
	}
	m.meter.Begin(string(Copying), 0, m.rows)
	return m.mover.Copy(ctx)
}

// estimate is about how many rows the tables have.
func estimate(ctx context.Context, m *ddl.Move) (total int64, err error) {
	cat := m.Fleet.View.Catalog()
	sizes := make([]int64, len(cat.Databases))
	err = m.EachMember(ctx, func(database int, conn *sql.Conn) error {
		for _, name := range m.Names {
			for _, table := range ddl.Places(cat, cat.Table(name))[database] {
				rows, _, err := ddl.CountRows(ctx, m.Fleet.Dialect, conn, table)
				if err != nil {
					return err
				}
				sizes[database] += rows
			}
		}
		return nil
	})
	for _, rows := range sizes {
		total += rows
	}
	return total, err
}

func (m *move) listed(ctx context.Context) (all bool, err error) {
	all, err = m.Take(ctx, func(t *catalog.Table, owner driver.Value) {
		if id, _ := catalog.Integer(owner); !t.NoID {
			m.again(t, id)
			return
		}
		if owner != nil && index.OwnersOf(m.fleet.Dialect, t.TableState).Hexadecimal {
			owner, _ = hex.DecodeString(dialect.AsText(owner)) // the server's own digits
		}
		m.mover.Mark(key(t, catalog.AllSlot), owner)
	})
	if err == nil && !all && m.parked {
		return false, fleet.ErrBusy // a large write has just committed, and the app must not wait for its copy
	}
	return all, err
}

// again has the rows with an ID placed and copied anew before the switch. It is safe to call while rows are being placed.
func (m *move) again(t *catalog.Table, id int64) {
	// The last physical table may have taken a month that t does not show yet.
	m.mover.Mark(key(t, min(t.Slot(idgen.ID(id)), t.Slots()-1)), id)
}

// level returns once all is verified, and so little is left to copy that a pause would be short.
func (m *move) level(ctx context.Context) error {
	for {
		if err := m.follow(ctx); err != nil {
			return err
		}
		if err := m.mover.Verify(ctx); err != nil {
			return err
		}
		began := time.Now()
		lag, err := m.mover.CatchUp(ctx)
		if err != nil {
			return err
		}
		m.meter.Begin(string(CatchingUp), 0, int64(lag.Copied))
		if lag.Locked == 0 && (lag.Copied <= smallLag || time.Since(began) <= shortLag) {
			return nil
		}
		if lag.Locked > 0 {
			if err := fleet.Sleep(ctx, 20*time.Millisecond); err != nil {
				return err
			}
		}
	}
}

func (m *move) beforePause(ctx context.Context) error {
	for _, step := range []func(context.Context) error{m.prepare, m.placement.ready, m.level} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// inPause copies the last changes. A row may wait for another, or have others copied again, so that takes a few rounds.
func (m *move) inPause(ctx context.Context) error {
	m.parked = true
	ctx, cancel := context.WithTimeout(ctx, pauseLimit)
	defer cancel()
	if err := awaitPrepared(ctx, m.fleet); err != nil {
		return err
	}
	for range 5 {
		if lag, err := m.mover.CatchUp(ctx); err != nil {
			return err
		} else if lag.Locked == 0 {
			return m.placement.last(ctx)
		}
	}
	return fleet.ErrBusy
}
