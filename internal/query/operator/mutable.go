package operator

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index/displaced"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Mutable keeps the entries of a table's displaced rows in step with a write. It reads the rows'
// keys and parents before and after, so the server decides what the statement does to them.
type Mutable struct {
	displaced.List
	Member func(int) (*fleet.Database, error)
	// Assigns is set if the write may give an existing row another ID, key or parent, and NewIDs are the IDs that it assigns.
	Assigns bool
	NewIDs  []idgen.ID
	// Admit refuses a row, of displaced.List.Select, whose new values may not lie at a place.
	Admit func(row []driver.Value, at catalog.Place) error
}

// Begin comes before a write's first read. SQLite has no locking read, and does not let a
// transaction that has read wait for another writer, so every database is locked, in order.
func (m *Mutable) Begin(ctx context.Context, env *Env) error {
	if m == nil || !m.Dialect.SQLite {
		return nil
	}
	locks := make([]displaced.Statement, len(m.Catalog.Databases))
	for database := range locks {
		locks[database] = displaced.Statement{Database: database, SQL: displaced.WriteLock}
	}
	return m.exec(ctx, env, locks)
}

// Find reads buckets into rows, and returns the statements that it has sent.
func (m *Mutable) Find(
	ctx context.Context, env *Env, buckets []catalog.Bucket, lock string, replica bool, rows map[int64][]idgen.ID,
) (sent []*session.Statement, err error) {
	for _, b := range buckets {
		rows[b.Hash] = nil
	}
	for _, find := range m.List.Find(buckets, lock) {
		st, err := m.statement(find)
		if err != nil {
			return nil, err
		}
		st.Locks, st.Replica, sent = lock != "", replica, append(sent, st)
		found, err := m.query(ctx, env, st)
		if err != nil {
			return nil, err
		}
		for _, row := range found {
			hash, _ := catalog.Integer(row[0])
			id, _ := catalog.Integer(row[1])
			rows[hash] = append(rows[hash], idgen.ID(id))
		}
	}
	return sent, nil
}

func (m *Mutable) statement(s displaced.Statement) (*session.Statement, error) {
	d, err := m.Member(s.Database)
	st := &session.Statement{Database: d, SQL: s.SQL, Keep: len(s.Args) <= 4}
	for i, arg := range s.Args {
		st.Args = append(st.Args, driver.NamedValue{Ordinal: i + 1, Value: arg})
	}
	return st, err
}

func (m *Mutable) query(ctx context.Context, env *Env, st *session.Statement) ([][]driver.Value, error) {
	r, err := env.Session.Query(ctx, st, nil)
	if err != nil {
		return nil, err
	}
	_, rows, fits, err := env.collect(r)
	if err == nil && !fits {
		err = env.tooMuchHeld("its displaced rows")
	}
	return rows, err
}

// selection names rows of a physical table by the values of a column.
type selection struct {
	at     catalog.Place
	column string
	values []any
}

func (m *Mutable) byID(ids []idgen.ID) (all []selection) {
	locate := func(id idgen.ID) (catalog.Place, bool) { return m.Catalog.Locate(m.Table, id) }
	ids = slices.DeleteFunc(slices.Clone(ids), func(id idgen.ID) bool { _, held := locate(id); return !held })
	for _, members := range ByPlace(len(ids), func(i int) catalog.Place { at, _ := locate(ids[i]); return at }) {
		s := selection{column: m.Table.ID}
		s.at, _ = locate(ids[members[0]])
		for _, i := range members {
			s.values = append(s.values, int64(ids[i]))
		}
		all = append(all, s)
	}
	return all
}

// read calls do with the ID, key and parent of each selected row.
func (m *Mutable) read(ctx context.Context, env *Env, all []selection, lock string, do func([]driver.Value, catalog.Place) error) error {
	for _, s := range all {
		for values := range slices.Chunk(s.values, displaced.Batch) {
			text := m.Select(s.at.Slot) + " WHERE " + sqltext.Quote(s.column) + displaced.In(len(values)) + " " + lock
			st, err := m.statement(displaced.Statement{Database: s.at.Database, SQL: text, Args: values})
			if err != nil {
				return err
			}
			st.Locks, st.Tables = lock != "", m.Table.Only(s.at.Slot)
			rows, err := m.query(ctx, env, st)
			for i := 0; i < len(rows) && err == nil; i++ {
				err = do(rows[i], s.at)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// before locks rows, and returns their entries.
func (m *Mutable) before(ctx context.Context, env *Env, ids []idgen.ID) (all []displaced.Entry, err error) {
	err = m.read(ctx, env, m.byID(ids), m.Dialect.UpdateLock(), func(row []driver.Value, _ catalog.Place) error {
		entries, _ := m.Entries(row) // a value that belongs nowhere has none
		all = append(all, entries...)
		return nil
	})
	return all, err
}

// after reads the rows as the write has left them, and adds and removes entries.
func (m *Mutable) after(ctx context.Context, env *Env, rows []selection, before []displaced.Entry) error {
	var now []displaced.Entry
	err := m.read(ctx, env, rows, m.Dialect.UpdateLock(), func(row []driver.Value, at catalog.Place) error {
		entries, _ := m.Entries(row)
		now = append(now, entries...)
		if m.Admit == nil {
			return nil
		}
		return m.Admit(row, at)
	})
	if err != nil {
		return err
	}
	added := now
	if m.Table.Pending == (catalog.Pending{}) {
		added = displaced.Without(now, before)
	}
	if err := m.exec(ctx, env, m.Add(added)); err != nil {
		return err
	}
	unused := displaced.Without(before, now)
	if !env.Session.CommitsInTurn() {
		return m.exec(ctx, env, m.Remove(unused))
	}
	// A commit may stop between two databases, so entries come before their rows and go after them.
	for _, e := range added {
		entry, row := m.databases(e)
		env.Session.CommitBefore(entry, row, false)
	}
	if len(added) > 0 {
		env.Session.AfterPartialCommit(func(ctx context.Context, p *session.PartialCommitError) error { return m.restore(ctx, added, p) })
	}
	if len(unused) > 0 {
		env.Session.AfterCommit(func(ctx context.Context) error { return m.release(ctx, env, unused) })
	}
	return nil
}

// databases names those of an entry and of its row.
func (m *Mutable) databases(e displaced.Entry) (entry, row string) {
	at, _ := m.Catalog.Locate(m.Table, e.ID)
	return m.Catalog.Databases[m.Database(e.Bucket)].Name, m.Catalog.Databases[at.Database].Name
}

// restore adds the entries whose rows may have committed without them, as when two databases list each other's rows.
func (m *Mutable) restore(ctx context.Context, entries []displaced.Entry, p *session.PartialCommitError) error {
	lost := slices.DeleteFunc(slices.Clone(entries), func(e displaced.Entry) bool {
		entry, row := m.databases(e)
		return entry == row || slices.Contains(p.Committed, entry) || row != p.Failed && !slices.Contains(p.Committed, row)
	})
	for _, st := range m.Add(lost) {
		d, err := m.Member(st.Database)
		if err == nil {
			_, err = d.Admin.ExecContext(ctx, st.SQL, st.Args...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// release removes entries, unless their rows have come to need them again.
func (m *Mutable) release(ctx context.Context, env *Env, entries []displaced.Entry) error {
	ids := make([]idgen.ID, len(entries))
	for i, e := range entries {
		ids[i] = e.ID
	}
	if err := m.Begin(ctx, env); err != nil {
		return err
	}
	needed, err := m.before(ctx, env, ids)
	if err != nil {
		return err
	}
	return m.exec(ctx, env, m.Remove(displaced.Without(entries, needed)))
}

func (m *Mutable) exec(ctx context.Context, env *Env, statements []displaced.Statement) error {
	for _, s := range statements {
		st, err := m.statement(s)
		if err != nil {
			return err
		}
		st.Writes = true
		if _, err := env.Session.Exec(ctx, st); err != nil {
			return err
		}
	}
	return nil
}

// around runs an UPDATE or a DELETE that changes at most these rows. It belongs under Atomic. A nil Mutable just runs it.
func (m *Mutable) around(ctx context.Context, env *Env, ids []idgen.ID, write func() error) error {
	if m == nil {
		return write()
	}
	before, err := m.before(ctx, env, ids)
	if err != nil {
		return err
	}
	if err := write(); err != nil || before == nil && !m.Assigns {
		return err
	}
	return m.after(ctx, env, m.byID(slices.Concat(ids, m.NewIDs)), before)
}

func idsOf(rows [][]driver.Value, column int) []idgen.ID {
	ids := make([]idgen.ID, len(rows))
	for i, row := range rows {
		id, _ := catalog.Integer(row[column])
		ids[i] = idgen.ID(id)
	}
	return ids
}
