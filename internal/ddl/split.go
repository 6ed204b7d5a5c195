package ddl

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index/displaced"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Settle finishes what a change of table names has left half done. Whoever takes the lock does so first.
func (c *Coordinator) Settle(ctx context.Context) error {
	cat := c.fleet.Catalog()
	var err error
	switch split := cat.Split; {
	case split == nil || split.Attempt == 0:
	case split.Switched:
		err = c.completeStandIns(ctx, cat)
	default:
		// The source's lock waits out the RENAME of a splitter that has died.
		err = c.On(ctx, c.fleet.Named(split.From), func(*sql.Conn) error { return c.fleet.LiftFence(ctx, cat) })
	}
	if err != nil {
		return err
	}
	return c.finishRenaming(ctx)
}

// PrepareTarget gives a target of a split the tables that it will hold, as the source defines them. It keeps
// the rows that an earlier run has copied, unless their table has since been altered, renamed or dropped.
// It leaves alone the tables that this run is filling, even if the target's server prints them otherwise.
func (c *Coordinator) PrepareTarget(ctx context.Context, after *catalog.Catalog, target *fleet.Database, filling []string) error {
	cat, d := c.fleet.Catalog(), c.fleet.Dialect
	source, err := c.conn(ctx, c.fleet.Named(cat.Split.From))
	if err != nil {
		return err
	}
	return c.On(ctx, target, func(conn *sql.Conn) error {
		if err := c.fleet.Enroll(ctx, target); err != nil {
			return err
		}
		holdings := after.Holdings(after.Index(target.Name))
		err := dropEach(ctx, d, conn, func(name string) bool {
			wanted := slices.ContainsFunc(holdings, func(h catalog.Holding) bool { return strings.EqualFold(h.Name, name) })
			return !wanted && !fleet.IsMemberTable(name) && isCopy(cat, name)
		})
		if err != nil {
			return err
		}
		for _, h := range holdings {
			if slices.Contains(filling, h.Name) {
				continue
			}
			if err := copyDefinition(ctx, d, source, conn, SourceName(cat, h), h); err != nil {
				return fmt.Errorf("%s: %w", h.Name, err)
			}
		}
		return nil
	})
}

// SourceName is what the source of a split calls a table of a target.
func SourceName(before *catalog.Catalog, h catalog.Holding) string {
	if h.Table == nil || h.Directory >= 0 {
		return h.Name
	}
	return before.Table(h.Table.Name).At(h.Slot)
}

func copyDefinition(ctx context.Context, d dialect.Dialect, source, target *sql.Conn, name string, h catalog.Holding) error {
	if h.Table == nil {
		return displaced.Create(ctx, d, target)
	}
	rule := h.Table.Rule
	if h.Directory >= 0 {
		rule = catalog.Rule{Name: h.Name}
	}
	def, err := Define(ctx, d, source, rule, name)
	if err != nil {
		return err
	}
	switch found, err := Define(ctx, d, target, rule, h.Name); {
	case dialect.IsMissingTable(err):
	case err != nil || found.key() == def.key():
		return err
	default:
		if err := drop(ctx, target, h.Name); err != nil {
			return err
		}
	}
	return def.create(ctx, target, h.Name)
}

// ClearTarget drops all that a split has made in a database. It leaves alone one that the split has never written to.
func (c *Coordinator) ClearTarget(ctx context.Context, target *fleet.Database) error {
	if enrolled, err := c.fleet.IsEnrolled(ctx, target); err != nil {
		return fmt.Errorf("database %s: %w", target.Name, err)
	} else if !enrolled {
		return nil
	}
	return c.On(ctx, target, func(conn *sql.Conn) error {
		copied := func(name string) bool { return isCopy(c.fleet.Catalog(), name) && !fleet.IsMemberTable(name) }
		if err := dropEach(ctx, c.fleet.Dialect, conn, copied); err != nil {
			return err
		}
		return dropEach(ctx, c.fleet.Dialect, conn, fleet.IsMemberTable) // last, so that a rerun still knows the database
	})
}

// isCopy reports whether a table in a target, which was empty at the start, is one that a split would make.
func isCopy(cat *catalog.Catalog, name string) bool {
	logical := name[:max(0, strings.LastIndexByte(name, '_'))]
	return catalog.Reserved(name) || cat.Table(logical) != nil || cat.FindDropped(logical) != nil
}

func dropEach(ctx context.Context, d dialect.Dialect, conn *sql.Conn, unwanted func(table string) bool) error {
	existing, err := d.Tables(ctx, conn)
	for _, name := range existing {
		if err == nil && unwanted(name) {
			err = drop(ctx, conn, name)
		}
	}
	return err
}

// ErrBusy means that open transactions kept a fence from its tables.
var ErrBusy = errors.New("open transactions hold its tables")

// fencePatience bounds the wait for open transactions, behind which all new statements queue.
const fencePatience = 400 * time.Millisecond

// Park renames the source's tables away, under the fence that the catalog shows.
func (c *Coordinator) Park(ctx context.Context) error {
	cat, d := c.fleet.Catalog(), c.fleet.Dialect
	source := c.fleet.Named(cat.Split.From)
	from, to := cat.Fence()
	if len(from) == 0 {
		return nil
	}
	return c.On(ctx, source, func(conn *sql.Conn) error {
		limit, err := d.TableLockWait(ctx, conn)
		if err != nil {
			return err
		}
		// These hold if this process freezes. MariaDB waits within InnoDB for a prepared branch whose owner has died.
		if _, err := conn.ExecContext(ctx, "SET SESSION lock_wait_timeout = 1, innodb_lock_wait_timeout = 1"); err != nil {
			return err
		}
		var watching sync.WaitGroup
		renamed := make(chan struct{})
		watching.Go(func() { interruptWait(ctx, source, c.threads[source], renamed) })
		err = d.Rename(ctx, conn, from, to)
		close(renamed)
		if watching.Wait(); dialect.IsTransient(err) || dialect.IsInterrupted(err) {
			err = ErrBusy
		}
		return errors.Join(err, d.SetTableLockWait(ctx, conn, limit))
	})
}

// interruptWait ends a RENAME that still waits for a lock after fencePatience, which is less than a server can be told to wait.
// One that has its locks goes on, however many tables it has. If this fails, the server's own limit holds.
func interruptWait(ctx context.Context, d *fleet.Database, thread fleet.Thread, done <-chan struct{}) {
	waiting := "SELECT 1 FROM information_schema.processlist WHERE state LIKE 'Waiting for%lock' AND id = " + thread.Holder()
	for pause := fencePatience; ; pause = 20 * time.Millisecond {
		select {
		case <-done:
			return
		case <-time.After(pause):
		}
		if rows, _ := dialect.Texts(ctx, d.Admin, waiting); len(rows) > 0 {
			_ = d.Primary.Interrupt(ctx, thread)
		}
	}
}

// TryPrivileges does to a table of its own what a split does to those of its source and targets.
func (c *Coordinator) TryPrivileges(ctx context.Context, d *fleet.Database) error {
	table, renamed := sqltext.Quote(trialTable), sqltext.Quote(trialTable+"2")
	return c.On(ctx, d, func(conn *sql.Conn) (err error) {
		clean := "DROP TABLE IF EXISTS " + table + ", " + renamed
		for _, statement := range []string{
			clean, "CREATE TABLE " + table + " (id INT PRIMARY KEY)", "REPLACE INTO " + table + " VALUES (1)",
			"UPDATE " + table + " SET id = id + 1", "LOCK TABLES " + table + " WRITE", "UNLOCK TABLES",
			"RENAME TABLE " + table + " TO " + renamed,
		} {
			if _, err = conn.ExecContext(ctx, statement); err != nil {
				break
			}
		}
		if _, failed := conn.ExecContext(ctx, clean); err == nil {
			err = failed
		}
		return err
	})
}
