package directory

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Upkeep builds, cleans and checks directories beside live traffic, in short transactions of its own.
type Upkeep struct {
	keeper Keeper
	conns  connections
}

// NewUpkeep takes a pool for each database of the catalog. Close frees the connections that it takes from them.
func NewUpkeep(t *Table, pools []*sql.DB, horizon time.Time, foundRows bool) *Upkeep {
	u := &Upkeep{conns: connections{dialect: t.dialect, pools: pools}}
	u.conns.conns, u.conns.txs = make([]*sql.Conn, len(pools)), make([]*sql.Tx, len(pools))
	u.keeper = Keeper{Table: t, Conn: &u.conns, Horizon: horizon, FoundRows: foundRows, filling: true}
	return u
}

// Close closes the connections for good, with their settings.
func (u *Upkeep) Close() {
	for _, conn := range u.conns.conns {
		if conn != nil {
			_ = conn.Raw(func(any) error { return driver.ErrBadConn })
		}
	}
}

// Places lists the physical tables that can have rows.
func (u *Upkeep) Places() []catalog.Place { return u.keeper.Places() }

// step runs work in a transaction, and again while it meets others' locks: it is the one to give way.
func (u *Upkeep) step(ctx context.Context, work func() error) error {
	for {
		began := time.Now()
		err := u.conns.end(work())
		if err != nil && !dialect.IsTransient(err) {
			return err
		}
		var pause time.Duration
		if err != nil || u.keeper.dialect.SQLite {
			pause = min(time.Since(began), 100*time.Millisecond) // SQLite's waiters poll, and would never find the file free
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(pause):
		}
		if err == nil {
			return nil
		}
	}
}

// pages passes the distinct values of a table's column to visit, in order, a batch at a time.
func (u *Upkeep) pages(ctx context.Context, database int, table, column string, visit func([]driver.Value) error) error {
	for after := []driver.Value(nil); ; {
		st := Statement{Database: database, SQL: "SELECT DISTINCT " + column + " FROM " + dialect.QualifiedName("", table), Args: after}
		if after != nil {
			st.SQL += " WHERE " + column + " > ?"
		}
		st.SQL += fmt.Sprint(" ORDER BY ", column, " LIMIT ", batchRows)
		var rows [][]driver.Value
		err := u.step(ctx, func() (err error) {
			rows, err = u.conns.Query(ctx, st)
			return err
		})
		if err == nil && len(rows) > 0 {
			err = visit(slices.Concat(rows...))
		}
		if err != nil || len(rows) < batchRows {
			return err
		}
		after = rows[len(rows)-1]
	}
}

// missing returns the entries that some rows of a physical table lack.
func (u *Upkeep) missing(ctx context.Context, at catalog.Place, owners []driver.Value, lock Lock) ([]Entry, error) {
	if lock != NoLock && u.keeper.dialect.SQLite {
		if err := u.keeper.Begin(ctx); err != nil {
			return nil, err
		}
		lock = Exclusive
	}
	rows, err := u.keeper.ReadAt(ctx, at, owners, lock)
	if err != nil {
		return nil, err
	}
	return u.keeper.Absent(ctx, Entries(rows), NoLock)
}

// eachMissing finds rows without entries, with no lock. It then locks their batch, and passes what is still missing to visit.
func (u *Upkeep) eachMissing(ctx context.Context, at catalog.Place, visit func([]Entry) error) error {
	return u.pages(ctx, at.Database, u.keeper.Logical.At(at.Slot), u.keeper.address, func(owners []driver.Value) error {
		var missing []Entry
		err := u.step(ctx, func() (err error) {
			missing, err = u.missing(ctx, at, owners, NoLock)
			return err
		})
		if err != nil || len(missing) == 0 {
			return err
		}
		return u.step(ctx, func() error {
			if missing, err = u.missing(ctx, at, owners, Shared); err != nil {
				return err
			}
			return visit(missing)
		})
	})
}

// Fill gives the rows of a physical table the entries that they lack. It returns the first few that another row's values keep out.
func (u *Upkeep) Fill(ctx context.Context, at catalog.Place) (duplicates []*Duplicate, err error) {
	const enough = 10
	stop := errors.New("enough duplicates")
	err = u.eachMissing(ctx, at, func(missing []Entry) error {
		for len(duplicates) < enough {
			var d *Duplicate
			if err := u.keeper.Apply(ctx, nil, missing); !errors.As(err, &d) {
				return err
			}
			missing = slices.DeleteFunc(missing, d.Entry.Is)
			if !slices.ContainsFunc(duplicates, func(old *Duplicate) bool { return old.Entry.Is(d.Entry) }) {
				duplicates = append(duplicates, d)
			}
		}
		return stop
	})
	if errors.Is(err, stop) {
		err = nil
	}
	return duplicates, err
}

// Missing reports each entry that a row of a physical table lacks.
func (u *Upkeep) Missing(ctx context.Context, at catalog.Place, report func(Entry)) error {
	return u.eachMissing(ctx, at, func(missing []Entry) error {
		for _, e := range missing {
			report(e)
		}
		return nil
	})
}

// Sweep finds the entries of one database's directory that no row needs. It reports them or, if report is nil, removes them.
func (u *Upkeep) Sweep(ctx context.Context, index *Index, database int, report func(Entry)) error {
	k := u.keeper
	return u.pages(ctx, database, index.Directory, OwnerColumn, func(owners []driver.Value) error {
		st := Statement{Database: database}
		st.SQL = "SELECT " + index.entryItems + " FROM " + index.table + " WHERE " + OwnerColumn + " IS NULL"
		if owners = slices.DeleteFunc(owners, func(v driver.Value) bool { return v == nil }); len(owners) > 0 {
			st.SQL, st.Args = st.SQL+" OR "+OwnerColumn+" BETWEEN ? AND ?", []driver.Value{owners[0], owners[len(owners)-1]}
		}
		var orphans []Entry
		err := u.step(ctx, func() error {
			rows, err := u.conns.Query(ctx, st)
			entries := make([]Entry, len(rows))
			for i, row := range rows {
				entries[i] = k.stored(index, database, row)
			}
			if err == nil {
				orphans, err = k.Orphans(ctx, entries, NoLock)
			}
			return err
		})
		if err != nil || len(orphans) == 0 {
			return err
		}
		return u.step(ctx, func() error {
			if report == nil {
				return k.Release(ctx, orphans)
			}
			return u.confirm(ctx, orphans, report)
		})
	})
}

// confirm reports the suspects that were not merely caught in the middle of a commit.
func (u *Upkeep) confirm(ctx context.Context, suspects []Entry, report func(Entry)) error {
	orphans, err := u.keeper.Orphans(ctx, suspects, Shared)
	if err != nil {
		return err
	}
	for _, batch := range u.keeper.batches(orphans) {
		rows, err := u.keeper.query(ctx, on(batch, "SELECT "+batch[0].Index.entryItems+u.keeper.matching(batch)), Shared)
		if err != nil {
			return err
		}
		for _, row := range rows {
			report(u.keeper.stored(batch[0].Index, batch[0].Database, row))
		}
	}
	return nil
}

// DropRange removes the entries of one database's directory whose owners lie in dropped periods: lo <= ID < hi.
func (u *Upkeep) DropRange(ctx context.Context, index *Index, database int, lo, hi int64) error {
	st := Statement{Database: database, Args: []driver.Value{lo, hi}}
	where := fmt.Sprintf(" FROM %[1]s WHERE %[2]s >= ? AND %[2]s < ? LIMIT %[3]d", index.table, OwnerColumn, 5*batchRows)
	if st.SQL = "DELETE" + where; u.keeper.dialect.SQLite {
		st.SQL = "DELETE FROM " + index.table + " WHERE rowid IN (SELECT rowid" + where + ")"
	}
	for removed := int64(1); removed > 0; {
		err := u.step(ctx, func() (err error) {
			removed, err = u.conns.Exec(ctx, st)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
