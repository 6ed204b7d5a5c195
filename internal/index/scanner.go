package index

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
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Scanner backfills, checks and sweeps a table's indexes beside live traffic, in short transactions of its own.
type Scanner struct {
	*Table
	tx    Tx
	conns connections
}

// NewScanner takes a pool for each database of the catalog. Close frees the connections that it takes from them.
func NewScanner(t *Table, pools []*sql.DB, horizon time.Time, foundRows bool) *Scanner {
	t = t.withoutChangeLog()
	s := &Scanner{Table: t, conns: connections{dialect: t.dialect, pools: pools}}
	s.conns.conns, s.conns.txs = make([]*sql.Conn, len(pools)), make([]*sql.Tx, len(pools))
	s.tx = Tx{Table: t, Conn: &s.conns, Horizon: horizon, FoundRows: foundRows, backfilling: true}
	return s
}

// Close closes the connections for good, with their settings.
func (s *Scanner) Close() {
	for _, conn := range s.conns.conns {
		if conn != nil {
			_ = conn.Raw(func(any) error { return driver.ErrBadConn })
		}
	}
}

// Places lists the physical tables that can have rows.
func (s *Scanner) Places() []catalog.Place { return Places(s.Catalog, s.Logical, s.tx.Horizon) }

// step runs work in a transaction, and again while it meets others' locks: it is the one to give way.
func (s *Scanner) step(ctx context.Context, work func() error) error {
	for {
		began := time.Now()
		err := s.conns.end(work())
		if err != nil && !dialect.IsTransient(err) {
			return err
		}
		var pause time.Duration
		if err != nil || s.dialect.Locks().DatabaseLock() != "" {
			pause = min(time.Since(began), 100*time.Millisecond) // those who wait for a whole database poll, and would never find it free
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

// pages passes the distinct values of a table's order to visit, a batch at a time.
func (s *Scanner) pages(ctx context.Context, database int, of *storage, visit func([]driver.Value) error) error {
	for after := []driver.Value(nil); ; {
		st := Statement{Database: database, Args: slices.Concat(of.filterArgs, after)}
		st.SQL = "SELECT DISTINCT " + of.order + " FROM " + sqltext.Quote(of.table) + " WHERE " + of.filter
		if after != nil {
			st.SQL += " AND " + of.order + " > ?"
		}
		st.SQL += fmt.Sprint(" ORDER BY ", of.order, " LIMIT ", batchRows)
		var rows [][]driver.Value
		err := s.step(ctx, func() (err error) {
			rows, err = s.conns.Query(ctx, st)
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
func (s *Scanner) missing(ctx context.Context, at catalog.Place, owners []driver.Value, lock Lock) ([]Entry, error) {
	if lock != NoLock {
		if err := s.tx.Begin(ctx); err != nil {
			return nil, err
		}
		lock = s.tx.waiting(lock)
	}
	rows, err := s.tx.ReadAt(ctx, at, s.Logical.Address(), owners, lock)
	if err != nil {
		return nil, err
	}
	return s.tx.absent(ctx, Entries(rows), NoLock)
}

// eachMissing finds rows without entries, with no lock. It then locks their batch, and passes what is still missing to visit.
func (s *Scanner) eachMissing(ctx context.Context, at catalog.Place, visit func([]Entry) error) error {
	rows := &storage{table: s.Logical.At(at.Slot), order: s.address, filter: "TRUE"}
	return s.pages(ctx, at.Database, rows, func(owners []driver.Value) error {
		var missing []Entry
		err := s.step(ctx, func() (err error) {
			missing, err = s.missing(ctx, at, owners, NoLock)
			return err
		})
		if err != nil || len(missing) == 0 {
			return err
		}
		return s.step(ctx, func() error {
			if missing, err = s.missing(ctx, at, owners, Shared); err != nil {
				return err
			}
			return visit(missing)
		})
	})
}

// Backfill gives the rows of a physical table the entries that they lack. It returns the first few that another row's values keep out.
func (s *Scanner) Backfill(ctx context.Context, at catalog.Place) (duplicates []*Duplicate, err error) {
	const enough = 10
	stop := errors.New("enough duplicates")
	err = s.eachMissing(ctx, at, func(missing []Entry) error {
		for len(duplicates) < enough {
			var d *Duplicate
			if err := s.tx.Apply(ctx, nil, missing); !errors.As(err, &d) {
				return err
			}
			missing = slices.DeleteFunc(missing, d.Entry.is)
			if !slices.ContainsFunc(duplicates, func(old *Duplicate) bool { return old.Entry.is(d.Entry) }) {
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
func (s *Scanner) Missing(ctx context.Context, at catalog.Place, report func(Entry)) error {
	return s.eachMissing(ctx, at, func(suspects []Entry) error {
		missing, err := s.tx.absent(ctx, suspects, Shared) // which waits for the rest of a commit
		for _, e := range missing {
			report(e)
		}
		return err
	})
}

// Sweep removes the orphans that one database has of an index.
func (s *Scanner) Sweep(ctx context.Context, index Index, database int) error {
	return s.eachOrphan(ctx, index, database, func(suspects []Entry) error { return s.tx.Release(ctx, suspects) })
}

// Orphans reports them instead, unless they were merely caught in the middle of a commit.
func (s *Scanner) Orphans(ctx context.Context, index Index, database int, report func(Entry)) error {
	return s.eachOrphan(ctx, index, database, func(suspects []Entry) error {
		orphans, err := s.tx.orphans(ctx, suspects, Shared)
		if err != nil {
			return err
		}
		gone, err := s.tx.absent(ctx, orphans, Shared)
		if err != nil {
			return err
		}
		for _, e := range without(orphans, gone) {
			report(e)
		}
		return nil
	})
}

// eachOrphan finds entries that no row seems to need, with no lock, and passes them to visit in a step of its own.
func (s *Scanner) eachOrphan(ctx context.Context, index Index, database int, visit func([]Entry) error) error {
	of := index.storage()
	return s.pages(ctx, database, of, func(values []driver.Value) error {
		st, within := Statement{Database: database, Args: of.filterArgs}, of.order+" IS NULL"
		values = slices.DeleteFunc(values, func(v driver.Value) bool { return v == nil })
		if len(values) > 0 {
			within, st.Args = within+" OR "+of.order+" BETWEEN ? AND ?", append(slices.Clip(st.Args), values[0], values[len(values)-1])
		}
		st.SQL = "SELECT " + of.columns + " FROM " + sqltext.Quote(of.table) + " WHERE " + of.filter + " AND (" + within + ")"
		var suspects []Entry
		err := s.step(ctx, func() error {
			entries, err := s.tx.Find(ctx, index, st, NoLock, "")
			if err == nil {
				suspects, err = s.tx.orphans(ctx, entries, NoLock)
			}
			return err
		})
		if err != nil || len(suspects) == 0 {
			return err
		}
		return s.step(ctx, func() error { return visit(suspects) })
	})
}

// SweepRange is Sweep after the rows with lo <= ID < hi have gone with their physical tables.
func (s *Scanner) SweepRange(ctx context.Context, index Index, database int, lo, hi int64) error {
	u := s.ValuedIn(index.storage().table)
	if u == nil {
		return s.Sweep(ctx, index, database)
	}
	sql := s.dialect.DeleteSome(u.quoted, OwnerColumn+" >= ? AND "+OwnerColumn+" < ?", 5*batchRows)
	for removed := int64(1); removed > 0; {
		err := s.step(ctx, func() (err error) {
			removed, err = s.conns.Exec(ctx, Statement{Database: database, SQL: sql, Args: []driver.Value{lo, hi}})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
