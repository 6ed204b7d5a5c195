package operator

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Conflict says what an Insert does about a row that is in the way of a new one. The zero Conflict fails.
type Conflict struct {
	// Ignores is also set for SQLite's DO NOTHING.
	Ignores, Replaces, Updates bool
	// Displaces is set if the row that is met may gain or lose entries of a mutable key or parent, or of an index.NonUnique.
	Displaces bool
	// Order is the one in which the statement meets the unique indexes.
	Order []*index.Unique
	// Moved are the owners that the assignments can give a row. Keys and Parents are what they can give its mutable columns.
	Moved, Keys, Parents []driver.Value
	// LocksID locks the place of each row's ID before it is known to exist, at the price of a gap lock.
	LocksID bool
	// RevealsID is set if the statement ends in id = LAST_INSERT_ID(id), to tell which row it has met.
	RevealsID bool
	// SetsLastID is set if the user has written that.
	SetsLastID bool
	// UsesNewID is set if the row that is met may be given a value made from the new row's ID.
	UsesNewID bool
}

// probes reports whether each row must first look for the rows that it clashes with, which may lie in any physical table.
func (in Insert) probes() bool {
	return in.Indexes != nil && in.Indexes.Directories != nil && (in.Conflict.Ignores || in.Conflict.Replaces || in.Conflict.Updates)
}

// upsertRow sends one row that probes. An upsert goes to the table of the first row that it clashes with, where that table's
// own index has the server do the rest. A REPLACE would leave its ID in the wrong table, so it deletes such rows instead.
//
// The probe works from an estimate. If the server turns out to have done anything that the probe did not lead one to expect, the
// statement is declined.
type upsertRow struct {
	Insert
	env    *Env
	placed *placed
	number int
	stale  bool // the transaction's snapshot may be old
	probe  index.Probe
}

func (u *upsertRow) run(ctx context.Context, o *outcome) error {
	tables := u.env.Tables
	defer func() { u.env.Tables = tables }() // rows go to the same ones
	err := u.findClashes(ctx)
	if dialect.IsUnknownColumn(err) || u.Conflict.Ignores && dialect.IsStatementError(err) {
		return ErrDeclined // a default that reads another column, or a value that only IGNORE makes fit
	}
	if err == nil {
		err = u.write(ctx, o)
	}
	if errors.As(err, new(*index.Duplicate)) && (u.Conflict.Ignores || u.Conflict.Replaces || u.probe.Clashes == nil) {
		return ErrDeclined
	}
	return u.placed.blame(err, []int{u.number})
}

func (u *upsertRow) findClashes(ctx context.Context) error {
	err := u.lockOwn(ctx, u.Conflict.LocksID)
	if err == nil {
		err = u.probe.Run(ctx, u.Rows.Given(u.placed.rows[u.number], u.number), u.Conflict.Order, u.Conflict.Replaces)
	}
	if err != nil || u.probe.Clashes == nil || u.probe.Exists || !u.stale || u.Conflict.LocksID {
		return err
	}
	// The row's own ID comes before the clash, and may be newer than the snapshot.
	if err := u.lockOwn(ctx, true); err != nil || !u.probe.Exists {
		return err
	}
	return ErrDeclined
}

// lockOwn locks the rows that the owner has already.
func (u *upsertRow) lockOwn(ctx context.Context, evenIfAbsent bool) error {
	row, owner := u.placed.rows[u.number], []driver.Value{u.probe.Owner}
	if row.Generated {
		return nil
	}
	if !evenIfAbsent {
		// Locking an absent ID would lock the end of the table, where every other new row goes.
		if rows, err := u.probe.Tx.ReadAt(ctx, row.Place, u.Table.Address(), owner, index.NoLock); err != nil || rows == nil {
			return err
		}
	}
	own, err := u.probe.Tx.ReadAt(ctx, row.Place, u.Table.Address(), owner, index.Exclusive)
	u.probe.Exists = own != nil
	return err
}

// write sends the row's statement, between two readings of the rows that it can change.
func (u *upsertRow) write(ctx context.Context, o *outcome) error {
	tx, row := u.probe.Tx, &u.placed.rows[u.number]
	own, others, tried := row.Place, slices.Clone(u.Conflict.Moved), []driver.Value{u.probe.Owner}
	for _, clash := range u.probe.Clashes {
		if !index.SameOwner(clash.Owner, u.probe.Owner) {
			others = append(others, clash.Owner)
		}
		if !u.Conflict.Replaces {
			at, _, err := tx.Locate(clash.Owner)
			if err != nil {
				return err
			}
			row.Place = at
			u.placed.met, _ = catalog.Integer(clash.Owner)
		}
	}
	if u.probe.Exists {
		others = append(others, u.probe.Owner)
	}
	before, err := tx.Read(ctx, others, index.Exclusive)
	var deleted int64
	if err == nil && u.Conflict.Replaces {
		deleted, err = u.probe.DeleteClashes(ctx)
	}
	if err != nil {
		return err
	}
	affected, err := u.send(ctx, o)
	if dialect.IsOutOfRange(err) && u.takesStandIn() {
		var standIn int64
		standIn, affected, err = u.sendWithStandIn(ctx, o)
		tried = append(tried, standIn)
	}
	if err != nil {
		return err
	}
	after, err := u.readAfter(ctx, others, tried, row.Place == own)
	switch {
	case err != nil:
		return err
	case !u.expected(before, after, affected, deleted):
		return ErrDeclined
	case deleted > 0 && !u.env.ReportsLastID: // SQLite does not count them
		o.affected, o.writes = o.affected+deleted, o.writes+1
	}
	if err := u.Placement.CheckRows(before, after); err != nil {
		return err
	}
	return u.probe.Apply(ctx, before, after)
}

// send returns how many rows the statement has affected, or returned.
func (u *upsertRow) send(ctx context.Context, o *outcome) (affected int64, err error) {
	st, err := u.Rows.Statement(u.placed.rows, []int{u.number}, false)
	if err != nil {
		return 0, err
	}
	was := o.affected
	if err := o.apply(ctx, u.env, Send{st}); err != nil || !u.env.WantsRows {
		return o.affected - was, err
	}
	return int64(len(o.returned[len(o.returned)-1])), nil
}

// takesStandIn reports a row that only serves to update an adopted one, whatever its own ID.
func (u *upsertRow) takesStandIn() bool {
	row := u.placed.rows[u.number]
	return row.Place.Slot == catalog.Legacy && u.Conflict.Updates && u.probe.Clashes != nil && !u.probe.Exists && !u.Table.NoID &&
		(row.Generated || !u.Conflict.UsesNewID)
}

// sendWithStandIn gives the row the ID that AUTO_INCREMENT would. An adopted table's ID may be an INT, and a server
// converts a row before it looks for clashes.
func (u *upsertRow) sendWithStandIn(ctx context.Context, o *outcome) (standIn, affected int64, err error) {
	row := &u.placed.rows[u.number]
	highest, err := u.probe.HighestID(ctx, row.Place)
	if err == nil {
		// Others have the same stand-in, and would deadlock on it. They queue for the last row instead.
		_, err = u.probe.Tx.ReadAt(ctx, row.Place, u.Table.Address(), []driver.Value{highest}, index.Exclusive)
	}
	if err != nil {
		return 0, 0, err
	}
	was := *row
	row.ID, row.Generated = idgen.ID(highest+1), true
	affected, err = u.send(ctx, o)
	*row = was
	return highest + 1, affected, err
}

// readAfter also looks for the owners that the row was tried with in the table that it was sent to, where it may not belong.
func (u *upsertRow) readAfter(ctx context.Context, others, tried []driver.Value, inOwnTable bool) ([]index.Row, error) {
	after, err := u.probe.Tx.Read(ctx, others, index.Exclusive)
	if err != nil || u.probe.Exists && inOwnTable {
		return after, err
	}
	lock := index.Exclusive
	if u.probe.Clashes != nil && !u.Conflict.Replaces && len(tried) == 1 { // a stand-in may be the ID of a row newer than the snapshot
		lock = index.NoLock // it is there only if this statement has put it there
	}
	own, err := u.probe.Tx.ReadAt(ctx, u.placed.rows[u.number].Place, u.Table.Address(), tried, lock)
	return append(after, own...), err
}

// expected reports whether the server has changed no row but those that were read, and has met those that the probe did.
func (u *upsertRow) expected(before, after []index.Row, affected, deleted int64) bool {
	clashed, grew := u.probe.Clashes != nil, len(after)+int(deleted) > len(before)
	switch {
	case u.Conflict.Replaces:
		return u.probe.Confirmed(after) && (affected <= 1 || clashed && u.probe.Exists)
	case len(after) < len(before), clashed && grew:
		return false
	}
	return clashed || affected == 0 || affected == 1 && grew
}
