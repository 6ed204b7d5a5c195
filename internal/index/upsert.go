package index

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Columns are those that the values of any unique index depend on, each after those that it is generated from.
func (t *Table) Columns() (columns []catalog.Column) {
	for _, u := range t.Uniques {
		for _, c := range u.Columns {
			if !slices.ContainsFunc(columns, func(listed catalog.Column) bool { return listed.Name == c.Name }) {
				columns = append(columns, c)
			}
		}
	}
	return columns
}

// Probe finds the rows that one new row of an upsert, an INSERT IGNORE or a REPLACE clashes with, before it is sent.
// It works from an estimate, since only an INSERT shows what a column makes of a value.
type Probe struct {
	Tx    Tx
	Owner driver.Value
	// Exists is set if the owner has rows already, and they are locked.
	Exists bool
	// Clashes has an entry for each row that has the new one's values, with that row's owner.
	Clashes []Entry

	reserved []Entry // for the new row, which may not be inserted after all
}

// Run goes through the indexes in order, and stops at the first clash unless all are wanted.
// Given is a query for one row, with those Columns of the new row that are not generated.
func (p *Probe) Run(ctx context.Context, given Statement, order []*Unique, all bool) error {
	candidates, err := p.candidates(ctx, given)
	for _, u := range order {
		if e, ok := candidates[u]; ok && err == nil && (all || p.Clashes == nil) {
			delete(candidates, u)
			err = p.meet(ctx, u, e)
		}
	}
	return err
}

// candidates returns the entries that the new row is likely to have.
func (p *Probe) candidates(ctx context.Context, given Statement) (map[*Unique]Entry, error) {
	tx := p.Tx
	var converted, generated, items []string
	for _, c := range tx.Columns() {
		kind, name := readType(tx.dialect, c.Type, c.Collation), sqltext.Quote(c.Name)
		if c.Generated != "" {
			generated = append(generated, kind.stored("("+c.Generated+")")+" AS "+name)
		} else {
			converted = append(converted, kind.stored(name)+" AS "+name)
		}
	}
	// With a LIMIT, each step is evaluated once.
	from := "SELECT " + strings.Join(converted, ", ") + " FROM (" + given.SQL + " LIMIT 1) AS _given"
	for _, item := range generated {
		from = "SELECT _row.*, " + item + " FROM (" + from + " LIMIT 1) AS _row"
	}
	for _, u := range tx.Uniques {
		items = append(items, u.rowItems...)
	}
	given.SQL = "SELECT " + strings.Join(items, ", ") + " FROM (" + from + " LIMIT 1) AS _row"
	rows, err := tx.Conn.Query(ctx, given)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	candidates, row := map[*Unique]Entry{}, rows[0]
	for _, u := range tx.Uniques {
		entries, err := u.entries(Row{Owner: p.Owner}, row[:len(u.rowItems)])
		if err != nil {
			return nil, err
		}
		row = row[len(u.rowItems):]
		for _, e := range entries {
			candidates[u] = e
		}
	}
	return candidates, nil
}

// meet finds the row that has a candidate's values, or else reserves them.
func (p *Probe) meet(ctx context.Context, u *Unique, e Entry) error {
	tx := p.Tx
	if p.Exists {
		if holds, err := u.holds(ctx, tx, e, Exclusive); holds || err != nil {
			p.Clashes = append(p.Clashes, e)
			return err
		}
	}
	if u.Directory == "" {
		return nil
	}
	held, err := u.reserveOne(ctx, tx, e)
	if err != nil {
		return err
	}
	own := SameOwner(held.Owner, e.Owner) && !held.unverified // an unverified one is the holder's only entry, and must stay
	holder, found, err := u.holder(ctx, tx, e, held, Exclusive)
	switch {
	case err != nil:
		return err
	case found:
		e.Owner = holder
		p.Clashes = append(p.Clashes, e)
	case !own:
		if err := u.takeOver(ctx, tx, e, held.Entry); err != nil {
			return err
		}
		held, err = u.reserveOne(ctx, tx, e)
	}
	if own || !found {
		p.reserved = append(p.reserved, held.Entry)
	}
	return err
}

func (u *Unique) reserveOne(ctx context.Context, tx Tx, e Entry) (reservation, error) {
	isNew, err := u.reserve(ctx, tx, []Entry{e})
	if err != nil {
		return reservation{}, err
	}
	held, err := u.reserved(ctx, tx, e)
	if isNew && err == nil {
		held.unverified = false
		tx.noteNew(held.Entry)
	}
	return held, err
}

// HighestID is that of a physical table in the transaction's snapshot, or 0.
func (p *Probe) HighestID(ctx context.Context, at catalog.Place) (int64, error) {
	st := Statement{Database: at.Database, Table: p.Tx.Logical.At(at.Slot)}
	st.SQL = "SELECT MAX(" + sqltext.Quote(p.Tx.Logical.ID) + ") FROM " + sqltext.Quote(st.Table)
	rows, err := p.Tx.query(ctx, st, NoLock)
	if err != nil {
		return 0, err
	}
	id, _ := catalog.Integer(rows[0][0])
	return id, nil
}

// DeleteClashes deletes the rows of other owners that the new row clashes with.
func (p *Probe) DeleteClashes(ctx context.Context) (deleted int64, err error) {
	tx := p.Tx
	for _, e := range p.Clashes {
		if u, ok := e.Index.(*Unique); ok && !SameOwner(e.Owner, p.Owner) {
			at, _, err := tx.Locate(e.Owner)
			if err != nil {
				return 0, err
			}
			st := Statement{Database: at.Database, Table: tx.Logical.At(at.Slot), Args: e.withOwner()}
			st.SQL = "DELETE FROM " + sqltext.Quote(st.Table) + " WHERE " + u.rowEqual + " AND " + tx.is(tx.address)
			n, err := tx.exec(ctx, st)
			if err != nil {
				return 0, err
			}
			deleted += n
		}
	}
	return deleted, nil
}

// Confirmed reports whether the row that has been stored has the values for which others were deleted.
func (p *Probe) Confirmed(stored []Row) bool {
	entries := Entries(stored)
	for _, clash := range p.Clashes {
		other := !SameOwner(clash.Owner, p.Owner)
		clash.Owner = p.Owner
		if other && !slices.ContainsFunc(entries, clash.is) {
			return false
		}
	}
	return true
}

// Apply is Tx.Apply that also gives up what was reserved in vain.
func (p *Probe) Apply(ctx context.Context, before, after []Row) error {
	entries := Entries(after)
	err := p.Tx.Apply(ctx, append(Entries(before), p.reserved...), entries)
	if err == nil {
		err = p.Tx.precede(without(p.reserved, without(p.reserved, entries)))
	}
	return err
}
