package operator

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// maintains reports whether the rows need entries, or may change those of others.
func (in Insert) maintains(rows []route.Row) bool {
	t := in.Indexes
	return t != nil && (t.Valued != nil || t.ChangeLog != nil || in.Conflict.Displaces || slices.ContainsFunc(rows, in.displaced))
}

func (in Insert) displaced(row route.Row) bool {
	buckets, err := in.Catalog.Displaced(in.Table, row.ID, row.Key, row.Parent)
	return buckets != nil || err != nil
}

func (in Insert) owner(row route.Row) driver.Value {
	switch {
	case !in.Table.NoID:
		return int64(row.ID)
	case in.Table.Key != "":
		return row.Key
	}
	return row.Parent
}

// sendIndexed sends the rows of a table with global indexes, and makes those follow.
func (in Insert) sendIndexed(ctx context.Context, env *Env, p *placed, o *outcome) error {
	tx, engaged, owners := env.IndexTx(in.Indexes, false), env.Session.Engaged(), make([]driver.Value, len(p.rows))
	for i, row := range p.rows {
		owners[i] = in.owner(row)
	}
	err := tx.Begin(ctx)
	switch {
	case err != nil:
	case in.probes():
		for i := 0; i < len(p.rows) && err == nil; i++ {
			u := upsertRow{Insert: in, env: env, placed: p, number: i, stale: engaged, probe: index.Probe{Tx: tx, Owner: owners[i]}}
			err = u.run(ctx, o)
		}
	case in.Conflict.Displaces:
		err = in.sendOver(ctx, env, tx, p, owners, o)
	default:
		err = in.sendNew(ctx, env, tx, p, owners, o)
	}
	return tx.AsDriverError(ctx, err)
}

// sendNew is for rows that change no other. It enters the values that were stored.
func (in Insert) sendNew(ctx context.Context, env *Env, tx index.Tx, p *placed, owners []driver.Value, o *outcome) error {
	displaces := slices.ContainsFunc(p.rows, in.displaced)
	if entries, ok := in.predict(owners); ok && !displaces {
		err := join(ctx, env, p, entries)
		if err == nil {
			err = p.apply(ctx, env, o)
		}
		if err != nil {
			return err
		}
		return tx.Apply(ctx, nil, entries)
	}
	earlier, err := tx.Earlier(ctx, owners)
	if err != nil {
		return err
	}
	if err := p.apply(ctx, env, o); err != nil {
		return err
	}
	if len(p.rows) == 1 && !displaces {
		if entered, err := tx.EnterBeside(ctx, p.rows[0].Place, owners[0], p.rows[0].Key); entered || err != nil {
			return err
		}
	}
	return tx.Enter(ctx, owners, earlier)
}

func (in Insert) predict(owners []driver.Value) (all []index.Entry, ok bool) {
	for i, owner := range owners {
		entries, ok := in.Indexes.Predict(owner, func(column string) driver.Value { return in.Rows.Value(i, column) })
		if !ok {
			return nil, false
		}
		all = append(all, entries...)
	}
	return all, true
}

// join begins the transaction on the databases of the rows and their entries at once.
func join(ctx context.Context, env *Env, p *placed, entries []index.Entry) error {
	_, databases := byDatabase(p.statements, func(st *session.Statement) *fleet.Database { return st.Database })
	for _, e := range entries {
		if d, err := env.Member(e.Database); err != nil {
			return err
		} else if !slices.Contains(databases, d) {
			databases = append(databases, d)
		}
	}
	if len(databases) == 1 {
		return nil
	}
	return env.Session.Join(ctx, databases)
}

// sendOver is for an upsert or a REPLACE on a table with no unique directory, whose rows meet only those of their own physical table.
func (in Insert) sendOver(ctx context.Context, env *Env, tx index.Tx, p *placed, owners []driver.Value, o *outcome) error {
	before, err := in.lockExisting(ctx, tx, owners)
	if err == nil {
		err = in.apply(ctx, env, p, o)
	}
	if err != nil {
		return err
	}
	after, err := tx.Read(ctx, slices.Concat(owners, in.Conflict.Moved), index.Exclusive)
	if err == nil && tx.HasNonUnique() && !in.Conflict.LocksID && o.affected > int64(len(after)+len(before)) {
		return ErrDeclined // a new row counts once and a changed one twice, so it has changed a row whose old entries are not known
	}
	if err == nil && in.Table.LocalUnique {
		after, err = in.readByValue(ctx, tx, p, after)
	}
	if err == nil {
		err = in.Placement.CheckRows(before, after)
	}
	if err != nil {
		return err
	}
	return tx.Apply(ctx, index.Entries(before), index.Entries(after))
}

// lockExisting locks only the rows that a plain read finds, since two inserts that had locked the gap for a new ID would deadlock.
func (in Insert) lockExisting(ctx context.Context, tx index.Tx, owners []driver.Value) ([]index.Row, error) {
	if !in.Conflict.LocksID {
		existing, err := tx.Read(ctx, owners, index.NoLock)
		if err != nil {
			return nil, err
		}
		owners = make([]driver.Value, len(existing))
		for i, row := range existing {
			owners[i] = row.Owner
		}
	}
	return tx.Read(ctx, owners, index.Exclusive)
}

// readByValue adds the rows with other IDs that an upsert may have met through a local unique index. It finds them by their new values.
func (in Insert) readByValue(ctx context.Context, tx index.Tx, p *placed, rows []index.Row) ([]index.Row, error) {
	for _, members := range ByPlace(len(p.rows), func(i int) catalog.Place { return p.rows[i].Place }) {
		var keys, parents []driver.Value
		for _, i := range members {
			keys, parents = append(keys, p.rows[i].Key), append(parents, p.rows[i].Parent)
		}
		for _, column := range []struct {
			name    string
			mutable bool
			values  []driver.Value
		}{{in.Table.Key, in.Table.MutableKey, append(keys, in.Conflict.Keys...)},
			{in.Table.Parent, in.Table.MutableParent, append(parents, in.Conflict.Parents...)}} {
			if !column.mutable {
				continue
			}
			found, err := tx.ReadAt(ctx, p.rows[members[0]].Place, column.name, column.values, index.Exclusive)
			if err != nil {
				return nil, err
			}
			rows = append(rows, found...)
		}
	}
	return rows, nil
}
