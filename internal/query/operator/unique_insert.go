package operator

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index/directory"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Unique is what an Insert needs for a table with directories.
type Unique struct {
	Table *directory.Table
	// Given writes the query for Keeper.Candidate. It is nil for a plain INSERT, for which any clash is an error.
	Given func(row route.Row, index int) (directory.Statement, error)
	// Value is what a plain INSERT's row gives a column, or nil unless that is a literal or an argument. It may itself be nil.
	Value  func(index int, column string) driver.Value
	Member func(int) (*fleet.Database, error)
	// Order is the one in which the statement meets the indexes.
	Order []*directory.Index
	// Moved are the owners that an upsert's assignments can give a row.
	Moved           []driver.Value
	Ignore, Replace bool
	// Careful locks the place of each row's ID before it is known to exist, at the price of a gap lock.
	Careful bool
}

// ErrUnforeseen means that an upsert met a row that was not in the transaction's snapshot, and has been undone. Run it again with Careful.
var ErrUnforeseen = errors.New("the upsert met a row that it had not locked")

func (u *Unique) owner(row route.Row) driver.Value {
	switch t := u.Table.Logical; {
	case !t.NoID:
		return int64(row.ID)
	case t.Key != "":
		return row.Key
	}
	return row.Parent
}

// insert sends the statements of a plain INSERT, and enters the values that were stored.
func (u *Unique) insert(ctx context.Context, env *Env, p placed, o *outcome) (err error) {
	k, owners := env.Keeper(u.Table), make([]driver.Value, len(p.rows))
	for i, row := range p.rows {
		owners[i] = u.owner(row)
	}
	if err := k.Begin(ctx); err != nil {
		return err
	}
	if entries, ok := u.foresee(owners); ok {
		if err = u.join(ctx, env, p, entries); err == nil {
			err = o.apply(ctx, env, p.statements)
		}
		if err != nil {
			return err
		}
		return k.AsDriverError(ctx, k.Apply(ctx, nil, entries))
	}
	earlier, err := k.Earlier(ctx, owners)
	if err != nil {
		return err
	}
	if err := o.apply(ctx, env, p.statements); err != nil {
		return err
	}
	if len(p.rows) == 1 {
		if entered, err := k.EnterBeside(ctx, p.rows[0].Place, owners[0], p.rows[0].Key); entered || err != nil {
			return err
		}
	}
	return k.AsDriverError(ctx, k.Enter(ctx, owners, earlier))
}

func (u *Unique) foresee(owners []driver.Value) (all []directory.Entry, ok bool) {
	if u.Value == nil {
		return nil, false
	}
	for i, owner := range owners {
		entries, ok := u.Table.Foresee(owner, func(column string) driver.Value { return u.Value(i, column) })
		if !ok {
			return nil, false
		}
		all = append(all, entries...)
	}
	return all, true
}

// join begins the transaction on the databases of the rows and their entries at once.
func (u *Unique) join(ctx context.Context, env *Env, p placed, entries []directory.Entry) error {
	_, databases := byDatabase(p.statements, func(st *session.Statement) *fleet.Database { return st.Database })
	for _, e := range entries {
		if d, err := u.Member(e.Database); err != nil {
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

// merge runs an upsert, an INSERT IGNORE or a REPLACE row by row, since each row must meet those before it.
func (in Insert) merge(ctx context.Context, env *Env, rows []route.Row, o *outcome) (met bool, err error) {
	k, engaged := env.Keeper(in.Unique.Table), env.Session.Engaged()
	if err := k.Begin(ctx); err != nil {
		return false, err
	}
	for i := range rows {
		m := merger{Unique: in.Unique, k: k, env: env, row: rows[i], owner: in.Unique.owner(rows[i]), stale: engaged}
		tables := env.Tables
		err := m.run(ctx, i, func(at catalog.Place) (affected int64, err error) {
			rows[i].Place = at
			st, err := in.Statement(rows, []int{i}, false)
			if err != nil {
				return 0, err
			}
			r, err := env.send(ctx, st)
			if was := o.affected; err == nil {
				if err = o.add(env, r); r.Rows != nil && err == nil {
					return int64(len(o.returned[len(o.returned)-1])), nil
				}
				affected = o.affected - was
			}
			return affected, err
		})
		if err != nil {
			return false, err
		}
		if env.Tables, met = tables, met || len(m.clashes) > 0; m.deleted > 0 && k.CountsReplaced() {
			o.affected, o.writes = o.affected+m.deleted, o.writes+1
		}
	}
	return met && !in.Unique.Replace, nil
}

// merger merges one row. An upsert goes to the table of the first row that it clashes with, where that table's own
// index has the server do the rest. A REPLACE would leave its ID in the wrong table, so it deletes such rows instead.
type merger struct {
	*Unique
	k     directory.Keeper
	env   *Env
	row   route.Row
	owner driver.Value
	stale bool // the transaction's snapshot may be old

	own     []directory.Row   // what the owner has already
	claims  []directory.Entry // made for the row, which may not be inserted after all
	clashes []directory.Entry // of rows that have its values
	deleted int64
}

func (m *merger) run(ctx context.Context, index int, send func(catalog.Place) (int64, error)) error {
	given, err := m.Given(m.row, index)
	if err != nil {
		return err
	}
	candidates, err := m.k.Candidate(ctx, given, m.owner)
	if err == nil {
		err = m.readOwn(ctx, m.Careful)
	}
	slices.SortStableFunc(candidates, func(a, b directory.Entry) int {
		return cmp.Compare(slices.Index(m.Order, a.Index), slices.Index(m.Order, b.Index))
	})
	for i := 0; i < len(candidates) && err == nil && (m.Replace || m.clashes == nil); i++ {
		err = m.meet(ctx, candidates[i])
	}
	if err == nil && m.clashes != nil && m.own == nil && m.stale && !m.Careful {
		if err = m.readOwn(ctx, true); m.own != nil {
			err = ErrUnforeseen
		}
	}
	if err == nil {
		var met []idgen.ID
		for _, clash := range m.clashes {
			id, _ := catalog.Integer(clash.Owner)
			met = append(met, idgen.ID(id))
		}
		err = m.env.displacing.around(ctx, m.env, met, func() error { return m.write(ctx, send) })
	}
	if errors.As(err, new(*directory.Duplicate)) && (m.Ignore || m.Replace || m.clashes == nil) {
		return m.unknowable()
	}
	return m.k.AsDriverError(ctx, err)
}

func (m *merger) readOwn(ctx context.Context, lock bool) (err error) {
	if m.row.Generated {
		return nil
	}
	owner := []driver.Value{m.owner}
	if !lock {
		// Locking an absent ID would lock the end of the table, where every other new row goes.
		if rows, err := m.k.ReadAt(ctx, m.row.Place, owner, directory.NoLock); err != nil || rows == nil {
			return err
		}
	}
	m.own, err = m.k.ReadAt(ctx, m.row.Place, owner, directory.Exclusive)
	return err
}

// meet finds the row that has a candidate's values, or else claims them.
func (m *merger) meet(ctx context.Context, e directory.Entry) error {
	if m.own != nil {
		if holds, err := m.k.Holds(ctx, e, directory.Exclusive); holds || err != nil {
			m.clashes = append(m.clashes, e)
			return err
		}
	}
	if e.Index.Directory == "" {
		return nil
	}
	held, err := m.k.Claim(ctx, e)
	if err != nil {
		return err
	}
	holder, found, err := m.k.Holder(ctx, e, held, directory.Exclusive)
	switch {
	case err != nil:
		return err
	case found:
		if held.SameOwner(e) && !held.Doubtful { // a doubtful one is the holder's only entry, and must stay
			m.claims = append(m.claims, held)
		}
		e.Owner = holder
		m.clashes = append(m.clashes, e)
		return nil
	case !held.SameOwner(e) || held.Doubtful:
		if err = m.k.TakeOver(ctx, e, held); err == nil {
			held, err = m.k.Claim(ctx, e)
		}
	}
	m.claims = append(m.claims, held)
	return err
}

// write sends the row's statement, between two readings of the rows that it can change.
func (m *merger) write(ctx context.Context, send func(catalog.Place) (int64, error)) error {
	at, others := m.row.Place, slices.Clone(m.Moved)
	for _, clash := range m.clashes {
		if !clash.SameOwner(directory.Entry{Owner: m.owner}) {
			others = append(others, clash.Owner)
		}
		if !m.Replace {
			at, _ = m.Table.Locate(clash.Owner)
		}
	}
	if m.own != nil {
		others = append(others, m.owner)
	}
	before, err := m.k.Read(ctx, others, directory.Exclusive)
	if err == nil && m.Replace {
		err = m.deleteClashes(ctx)
	}
	if err != nil {
		return err
	}
	affected, err := send(at)
	if err != nil {
		return err
	}
	after, err := m.readAfter(ctx, others, at)
	if err != nil {
		return err
	}
	if err := m.check(before, after, affected); err != nil {
		return err
	}
	if err := m.k.ApplyAtOnce(ctx, append(directory.Entries(before), m.claims...), directory.Entries(after)); err != nil {
		return err
	}
	return m.k.Precede(slices.DeleteFunc(directory.Entries(after), func(e directory.Entry) bool {
		return !slices.ContainsFunc(m.claims, e.Is)
	}))
}

func (m *merger) deleteClashes(ctx context.Context) error {
	for _, clash := range m.clashes {
		if !clash.SameOwner(directory.Entry{Owner: m.owner}) {
			n, err := m.k.DeleteRow(ctx, clash)
			if m.deleted += n; err != nil {
				return err
			}
		}
	}
	return nil
}

// readAfter also looks for the row's own owner in the table that it was sent to, where it may not belong.
func (m *merger) readAfter(ctx context.Context, others []driver.Value, at catalog.Place) ([]directory.Row, error) {
	after, err := m.k.Read(ctx, others, directory.Exclusive)
	if err != nil || m.own != nil && at == m.row.Place {
		return after, err
	}
	lock := directory.Exclusive
	if m.clashes != nil && !m.Replace {
		lock = directory.NoLock // it is there only if this statement has put it there
	}
	own, err := m.k.ReadAt(ctx, at, []driver.Value{m.owner}, lock)
	return append(after, own...), err
}

// check makes sure that the server has changed no row but those that were read, and has left them where they belong.
func (m *merger) check(before, after []directory.Row, affected int64) error {
	for _, row := range after {
		if err := m.Table.CheckPlaced(row); err != nil && affected > 0 {
			return err
		}
	}
	foreseen := m.clashes != nil && (!m.Replace || m.own != nil)
	grew := len(after)+int(m.deleted) > len(before)
	switch {
	case !m.Replace && len(after) < len(before):
	case foreseen, affected == 0, affected == 1 && (grew || m.Replace):
		return nil
	case !m.Careful:
		return ErrUnforeseen
	}
	return m.unknowable()
}

func (m *merger) unknowable() error {
	return refusal.Value.Errorf(m.Table.Logical.Name, "a unique value of this row turned out otherwise than the statement gives it, and "+
		"clashes with another row; pass values that the columns store unchanged, and leave IGNORE out of an upsert")
}
