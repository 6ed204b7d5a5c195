package migrations

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/sharding"
)

// Report is a fleet at a glance.
type Report struct {
	// Format is that of the stored catalog; see Upgrade.
	Format    int
	Layout    idgen.Layout
	Databases []DatabaseReport
	Tables    []TableReport
	Leases    []sqlstore.Holder
	Prepared  []sharding.Branch
}

// DatabaseReport describes a database of the config.
type DatabaseReport struct {
	Name   string
	Shards []int
	// Active is set once it takes new rows.
	Active bool
	// Retired is set once it has been split, and can leave the config.
	Retired bool
	// Answered is set if all its tables could be counted.
	Answered bool
	// Rows are those of its sharded tables.
	Rows int64
}

// TableReport describes a sharded table.
type TableReport struct {
	sharding.Table
	// Periods are oldest first, starting with an adopted table.
	Periods []PeriodReport
}

// PeriodReport describes the physical tables of one name.
type PeriodReport struct {
	Table string
	// Start is that of its first period that has not been pruned. It is zero for an adopted table, and for one without periods.
	Start time.Time
	// Rows are those of all databases. On MySQL the size of a physical table with
	// more than 10,000 is the server's guess, and Estimated is set.
	Rows      int64
	Estimated bool
}

// Status describes a fleet without changing or locking it. With an error that
// names databases, the report covers the others.
func Status(ctx context.Context, cluster *sharding.Cluster) (Report, error) {
	f := fleetOf(cluster)
	cat, err := f.View.Reload(ctx)
	if err != nil {
		return Report{}, err
	}
	c := rowCounter{Report: Report{Format: cat.Format, Layout: cat.IDLayout()}, fleet: f, catalog: cat,
		progress: job.NewMeter(ctx, job.Tables, physicalTables(cat))}
	for _, t := range cat.Tables {
		table := TableReport{Table: sharding.Table(catalog.Declare[sharding.Period](t.Rule))}
		table.Periods = []PeriodReport{{Table: t.Legacy}}
		for _, n := range t.StartsIn(t.First, t.Last) {
			table.Periods = append(table.Periods, PeriodReport{Table: t.PeriodName(n), Start: t.Period.Start(max(n, t.First))})
		}
		c.Tables = append(c.Tables, table)
	}
	c.Databases = make([]DatabaseReport, len(f.Databases))
	_, unlisted := f.View.Members()
	counted := fleet.Each(f.Databases, func(i int, d *fleet.Database) (err error) {
		index := cat.Index(d.Name)
		c.Databases[i] = DatabaseReport{Name: d.Name, Shards: shardsOf(cat, d), Active: cat.Active(index) && index < cat.Writable}
		if c.Databases[i].Retired = cat.Retired(index); c.Databases[i].Retired {
			return nil
		}
		c.Databases[i].Rows, err = c.database(ctx, index, d)
		c.Databases[i].Answered = err == nil
		return err
	})
	for i := range c.Tables {
		c.Tables[i].Periods = slices.DeleteFunc(c.Tables[i].Periods, func(p PeriodReport) bool { return p.Table == "" })
	}
	var leases, prepared error
	c.Leases, leases = sqlstore.Holders(ctx, f.Store.DB, f.Driver)
	if c.Prepared, prepared = cluster.Prepared(ctx); counted != nil || unlisted != nil || !f.NeedXA {
		prepared = nil // a cause that is reported already, or a privilege that is not needed
	}
	return c.Report, errors.Join(unlisted, counted, leases, prepared)
}

func shardsOf(cat *catalog.Catalog, d *fleet.Database) []int {
	if index := cat.Index(d.Name); index >= 0 {
		return append([]int{}, cat.Databases[index].Shards...)
	} else if cat.Dealt && d.ByPosition {
		return []int{}
	}
	return slices.Clone(d.Shards)
}

type rowCounter struct {
	fleet    *fleet.Fleet
	catalog  *catalog.Catalog
	progress *job.Meter

	mu sync.Mutex // guards Tables, whose Periods are by slot meanwhile
	Report
}

func (c *rowCounter) database(ctx context.Context, index int, d *fleet.Database) (total int64, err error) {
	if err := c.fleet.Membership.Verify(ctx, d); err != nil || !c.catalog.Active(index) {
		return 0, err
	}
	conn, err := d.Admin.Conn(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	for _, t := range c.Tables {
		for slot := range t.Periods {
			p := &t.Periods[slot]
			if slot == catalog.Legacy && (index < 0 || !c.catalog.Holds(c.catalog.Table(t.Name), catalog.Place{Database: index, Slot: slot})) {
				continue
			}
			rows, estimated, err := ddl.CountRows(ctx, c.fleet.Dialect, conn, p.Table)
			if err != nil {
				return total, err
			}
			c.mu.Lock()
			p.Rows, p.Estimated, total = p.Rows+rows, p.Estimated || estimated, total+rows
			c.mu.Unlock()
			c.progress.Count(1)
		}
	}
	return total, nil
}
