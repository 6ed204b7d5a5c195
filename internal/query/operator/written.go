package operator

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Written is the result of a write that the router has put together.
type Written struct {
	LastID, Affected int64
	// Several is set if several rows were given IDs that do not follow from LastID.
	Several bool
	// Existing is set if LastID is not one that was made for a new row, and so leaves LAST_INSERT_ID() as it was.
	Existing bool
}

// LastInsertId is an error for IDs that are not consecutive: callers such as GORM would count up from it, or take 0 for no IDs.
func (w Written) LastInsertId() (int64, error) {
	if w.Several {
		return 0, errors.New("sharding: the rows are stored, so do not send them again, but their IDs do not follow from the first; " +
			"to know the IDs of a batch, take them from Cluster.NewID beforehand, or install gormplugin")
	}
	return w.LastID, nil
}

// RowsAffected implements driver.Result.
func (w Written) RowsAffected() (int64, error) { return w.Affected, nil }

// updated is what MySQL counts for an upsert of one row that has changed another.
const updated = 2

// written gives the result of an Insert the LastInsertId that one table would.
func (in Insert) written(env *Env, p *placed, result driver.Result) (Result, error) {
	affected, err := result.RowsAffected()
	w, first := Written{Affected: affected}, p.rows[0]
	if len(p.rows) == 1 && !first.Generated && !in.Table.LocalUnique && !in.probes() {
		p.met = int64(first.ID)
	}
	// Through a local unique index, an upsert may change another row without a word.
	unsure := in.Table.LocalUnique && in.Conflict.Updates && !in.Conflict.SetsLastID && (!in.Conflict.RevealsID || !first.Generated)
	if in.Conflict.SetsLastID && err == nil {
		w.LastID, err = result.LastInsertId()
	}
	switch {
	case w.LastID != 0:
	case len(p.rows) == 1 && p.met != 0 && in.Conflict.Updates && affected == updated && !in.Table.NoID:
		w.LastID, w.Existing = p.met, true
	case !slices.ContainsFunc(p.rows, func(row route.Row) bool { return row.Generated }):
		return Result{Write: result}, nil
	case len(p.rows) == 1:
		if affected > 0 && p.met == 0 && !unsure {
			w.LastID = int64(first.ID)
		}
	case p.met != 0 || unsure || affected != int64(len(p.rows)) || !countUp(p.rows):
		w.Several = true
	case env.ReportsLastID:
		w.LastID = int64(p.rows[len(p.rows)-1].ID)
	default:
		w.LastID = int64(first.ID)
	}
	return Result{Write: w}, err
}

// countUp reports whether all rows have new IDs, each one more than the last.
func countUp(rows []route.Row) bool {
	for i, row := range rows {
		if !row.Generated || row.ID != rows[0].ID+idgen.ID(i) {
			return false
		}
	}
	return true
}

// sendRevealing is send under Conflict.RevealsID. At home the statement would change what the user's LAST_INSERT_ID() gives.
func (in Insert) sendRevealing(ctx context.Context, env *Env, p *placed) (r Result, err error) {
	var saved variables
	database := p.statements[0].Database
	if p.rows[0].Place.Database == catalog.Home {
		if saved, err = env.readVariables(ctx, database, []string{dialect.LastInsertID}); err != nil {
			return r, err
		}
	}
	if r, err = in.send(ctx, env, p); err != nil {
		return r, err
	}
	if p.met, err = r.Write.LastInsertId(); err != nil || p.met == 0 {
		return r, err
	}
	return r, env.setVariables(ctx, database, saved)
}

// Met gives the result of an upsert of one row the ID of the row that it has changed, if it has.
func Met(result driver.Result, id int64) driver.Result {
	if affected, err := result.RowsAffected(); err != nil || affected != updated || id == 0 {
		return result
	}
	return Written{LastID: id, Affected: updated, Existing: true}
}
