package ddl

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// A reference table gets its copies in steps, each of which can be run again, under the table's lock:
//
//	list      the catalog has it, and after a wait every process routes its writes
//	make      each database gets an empty table like home's
//	carry     writers take their rows there. Those who have missed that fail at the table's epoch, and are planned again.
//	fill      the rows that were there before follow, a page at a time
//
// Until the last, and whenever a step fails, it is read at home as any other table is. A change of its
// definition takes the steps back to the first, runs at home, and takes them again.

// referenceKeeper takes those steps for one table.
type referenceKeeper struct {
	*Coordinator
	name string
}

func (k referenceKeeper) entry() *catalog.Reference { return k.fleet.View.Catalog().Reference(k.name) }

func (k referenceKeeper) update(ctx context.Context, change func(*catalog.Reference)) error {
	return k.Update(ctx, func(s *catalog.State) { change(s.Reference(k.name)) })
}

func keeping(ctx context.Context, f *fleet.Fleet, name string, work func(context.Context, referenceKeeper) error) error {
	return changing(ctx, f, name, func(ctx context.Context, c *Coordinator) error { return work(ctx, referenceKeeper{c, name}) })
}

// KeepReferences makes reference tables of those of the named ones that exist at home, and gives every database the copies that
// it lacks of any. It does no I/O if there is nothing to do.
func KeepReferences(ctx context.Context, f *fleet.Fleet, names ...string) error {
	for _, name := range names {
		if f.View.Catalog().Reference(name) != nil {
			continue
		}
		if err := keeping(ctx, f, name, func(ctx context.Context, k referenceKeeper) error { return k.list(ctx, names) }); err != nil {
			return err
		}
	}
	if err := announceReferences(ctx, f); err != nil {
		return err
	}
	var errs []error
	for _, name := range uncopied(f.View.Catalog()) {
		errs = append(errs, keeping(ctx, f, name, func(ctx context.Context, k referenceKeeper) error { return k.attach(ctx) }))
	}
	return errors.Join(errs...)
}

// resumeReferences is KeepReferences for what a dead process has left, and waits for no lock.
func resumeReferences(ctx context.Context, f *fleet.Fleet) error {
	var errs []error
	for _, name := range uncopied(f.View.Catalog()) {
		errs = append(errs, unlessLocked(ctx, f, name, func(ctx context.Context, c *Coordinator) error {
			return referenceKeeper{c, name}.attach(ctx)
		}))
	}
	return errors.Join(errs...)
}

func uncopied(cat *catalog.Catalog) (names []string) {
	for _, r := range cat.References {
		if !cat.Copied(r.Name) {
			names = append(names, r.Name)
		}
	}
	return names
}

// list enters a table in the catalog, if it exists and can have copies. Beside names others that are about to be entered.
func (k referenceKeeper) list(ctx context.Context, beside []string) error {
	f := k.fleet
	existing, err := f.Dialect.DDL().Tables(ctx, k.Home())
	if k.name = existing.Find(k.name); err != nil || k.name == "" || k.entry() != nil {
		return err
	}
	if _, sharded := f.View.Rule(k.name); sharded {
		return refusal.Schema.Errorf(k.name, "it is sharded, and so cannot be a reference table too; unshard it first, or declare it one way")
	}
	if f.OneDatabase && len(f.Databases) > 1 {
		return refusal.Schema.Errorf(k.name, "a write to a reference table goes to every database, which Config.Commit forbids; "+
			"choose sharding.Atomic, or leave the table unsharded")
	}
	if _, _, err := k.inspect(ctx, beside); err != nil {
		return err
	}
	if err := k.checkNamesFree(ctx, 0); err != nil {
		return err
	}
	_, err = k.Home().ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+catalog.EpochTable+
		" (name VARCHAR(64) NOT NULL PRIMARY KEY, epoch BIGINT NOT NULL)"+f.Dialect.DDL().TableOptions())
	if err != nil {
		return err
	}
	// The row of an earlier table of this name may be ahead of the new entry.
	epoch := f.View.Catalog().Version
	if err := k.storeEpoch(ctx, epoch); err != nil {
		return err
	}
	return k.Update(ctx, func(s *catalog.State) {
		s.AddReference(k.name)
		s.Reference(k.name).Epoch = epoch
	})
}

// checkNamesFree refuses if one of the databases from the first on has rows under the table's name.
func (k referenceKeeper) checkNamesFree(ctx context.Context, first int) error {
	return k.EachMember(ctx, func(database int, conn *sql.Conn) error {
		if database == catalog.Home || database < first {
			return nil
		}
		if full, err := populated(ctx, conn, k.name); !full {
			return unlessMissing(err)
		}
		return refusal.Schema.Errorf(k.name, "a table of this name holds rows here, where its copy would go; rename or drop that table")
	})
}

func unlessMissing(err error) error {
	if dialect.IsMissingTable(err) {
		return nil
	}
	return err
}

// announceReferences returns once every process routes the writes that the catalog has it watch.
func announceReferences(ctx context.Context, f *fleet.Fleet) error {
	waited := f.View.Catalog().References
	if !slices.ContainsFunc(waited, func(r catalog.Reference) bool { return !r.Announced }) {
		return nil
	}
	if err := f.Freshness.Propagate(ctx); err != nil {
		return err
	}
	err := f.View.UpdateInPause(ctx, func(s *catalog.State) error {
		for _, old := range waited {
			if r := s.Reference(old.Name); r != nil && r.Epoch == old.Epoch && slices.Equal(r.Views, old.Views) {
				r.Announced = true
			}
		}
		return nil
	})
	if err == nil {
		_, err = f.View.Reload(ctx)
	}
	return err
}

// attach takes the steps that are left. A table that has gone from home leaves the catalog, and loses its copies.
func (k referenceKeeper) attach(ctx context.Context) error {
	cat, r := k.fleet.View.Catalog(), k.entry()
	if r == nil || cat.Copied(k.name) {
		return nil
	}
	k.name = r.Name
	def, traits, err := k.inspect(ctx, nil)
	if dialect.IsMissingTable(err) {
		return k.forget(ctx)
	} else if err != nil {
		return err
	}
	if err := k.learn(ctx, traits); err != nil {
		return err
	}
	databases := len(cat.Databases)
	if err := k.makeCopies(ctx, def, databases); err != nil {
		return err
	}
	if err := k.carryTo(ctx, databases); err != nil {
		return err
	}
	err = withCopies(ctx, k.fleet, k.fleet.View.Catalog(), k.name, func(copies index.Copies, pools []*sql.DB) error {
		copies.Databases = slices.DeleteFunc(copies.Databases, func(database int) bool { return database < k.entry().Filled })
		return copies.Backfill(ctx, pools)
	})
	if err != nil {
		return err
	}
	return k.update(ctx, func(r *catalog.Reference) { r.Filled = databases })
}

// withCopies passes work the means to fill and check the copies of a table, unless it has none.
func withCopies(ctx context.Context, f *fleet.Fleet, cat *catalog.Catalog, name string, work func(index.Copies, []*sql.DB) error) error {
	copies := index.Copies{Table: name, Databases: cat.CopiesOf(cat.Reference(name)), Dialect: f.Dialect}
	if copies.Databases == nil {
		return nil
	}
	pools := make([]*sql.DB, len(cat.Databases))
	for _, database := range append([]int{catalog.Home}, copies.Databases...) {
		d, err := f.View.Member(database)
		if err != nil {
			return err
		}
		pools[database] = d.Admin
	}
	var err error
	if copies.Blueprint, err = f.Dialect.Blueprint(ctx, pools[catalog.Home], name); err != nil {
		return err
	}
	return work(copies, pools)
}

// makeCopies gives so many databases a table with a definition. It keeps one that has it already, with its rows.
func (k referenceKeeper) makeCopies(ctx context.Context, def Definition, databases int) error {
	if made := k.entry().Made; made < databases {
		if err := k.checkNamesFree(ctx, made); err != nil {
			return err
		}
		if err := k.update(ctx, func(r *catalog.Reference) { r.Made = databases }); err != nil {
			return err
		}
	}
	return k.eachFence(ctx, func(database int, fence fleet.Fence) error {
		if database == catalog.Home || database < k.entry().Carried || database >= databases {
			return nil
		}
		found, err := Define(ctx, k.fleet.Dialect, fence.Conn, def.rule, k.name)
		if unlessMissing(err) != nil || err == nil && found.key() == def.key() {
			return err
		}
		if err := dropInTurns(ctx, fence, []string{k.name}, func(string) {}); err != nil {
			return err
		}
		return def.create(ctx, fence.Conn, k.name)
	})
}

// carryTo returns once every write that can still commit keeps the copies of just so many databases.
func (k referenceKeeper) carryTo(ctx context.Context, databases int) error {
	if k.entry().Carried != databases {
		epoch := k.fleet.View.Catalog().Version
		if err := k.update(ctx, func(r *catalog.Reference) { r.Carried, r.Epoch = databases, max(r.Epoch+1, epoch) }); err != nil {
			return err
		}
	}
	return k.storeEpoch(ctx, k.entry().Epoch)
}

// storeEpoch waits for the open transactions that have written to the table.
func (k referenceKeeper) storeEpoch(ctx context.Context, epoch int64) error {
	home, err := k.Fence(ctx, k.fleet.Databases[catalog.Home])
	if err != nil {
		return err
	}
	return home.Run(ctx, func() error {
		_, err := home.Conn.ExecContext(ctx, "REPLACE INTO "+catalog.EpochTable+" VALUES (?, ?)", k.name, epoch)
		return err
	})
}

// detach returns once no process reads the copies or writes to them.
func (k referenceKeeper) detach(ctx context.Context) error {
	r := k.entry()
	if r == nil {
		return nil
	}
	k.name = r.Name
	if r.Filled > 0 {
		if err := k.update(ctx, func(r *catalog.Reference) { r.Filled = 0 }); err != nil {
			return err
		}
	}
	if k.fleet.View.Catalog().CopiesOf(r) != nil {
		if err := k.fleet.Freshness.Propagate(ctx); err != nil {
			return err
		}
	}
	return k.carryTo(ctx, 0)
}

// forget makes it a plain table again, if it is still there.
func (k referenceKeeper) forget(ctx context.Context) error {
	if err := k.detach(ctx); err != nil {
		return err
	}
	err := k.eachFence(ctx, func(database int, fence fleet.Fence) error {
		if database == catalog.Home || database >= k.entry().Made {
			return nil
		}
		return dropInTurns(ctx, fence, []string{k.name}, func(string) {})
	})
	if err != nil {
		return err
	}
	return k.Update(ctx, func(s *catalog.State) { s.RemoveReference(k.name) })
}

// DropCopies makes a reference table a plain one at home again.
func DropCopies(ctx context.Context, f *fleet.Fleet, name string) error {
	return keeping(ctx, f, name, func(ctx context.Context, k referenceKeeper) error {
		r := k.entry()
		if r == nil {
			return nil
		}
		k.name = r.Name
		if child := slices.IndexFunc(r.Cascades, func(child string) bool { return !strings.EqualFold(child, name) }); child >= 0 {
			return refusal.Schema.Errorf(name, "a foreign key cascades from it into the reference table %s; unshard that too", r.Cascades[child])
		}
		return k.forget(ctx)
	})
}

// recopy makes the copies of a table equal to it, whatever has become of them. Those that have its definition stay in use.
func recopy(ctx context.Context, f *fleet.Fleet, name string) error {
	return keeping(ctx, f, name, func(ctx context.Context, k referenceKeeper) error {
		cat := f.View.Catalog()
		if drifted, err := Drifted(ctx, f, cat, name); err != nil || len(drifted) > 0 || !cat.Copied(name) {
			if err := cmp.Or(unlessMissing(err), k.detach(ctx)); err != nil {
				return err
			}
			return k.attach(ctx)
		}
		k.name = cat.Reference(name).Name
		if err := k.relearn(ctx); err != nil {
			return err
		}
		return withCopies(ctx, f, cat, k.name, func(copies index.Copies, pools []*sql.DB) error { return copies.Backfill(ctx, pools) })
	})
}

// Drifted says, by database, how each copy of a table departs from the definition that it should have.
func Drifted(ctx context.Context, f *fleet.Fleet, cat *catalog.Catalog, name string) (map[int]string, error) {
	r, drifted := cat.Reference(name), map[int]string{}
	want, err := copyDefinitionOf(ctx, f.Dialect, f.Databases[catalog.Home].Admin, r.Name)
	if err != nil {
		return nil, err
	}
	for _, database := range cat.CopiesOf(r) {
		d, err := f.View.Member(database)
		if err != nil {
			return nil, err
		}
		switch found, err := Define(ctx, f.Dialect, d.Admin, want.rule, r.Name); {
		case dialect.IsMissingTable(err):
			drifted[database] = "does not exist"
		case err != nil:
			return nil, err
		case found.key() != want.key():
			drifted[database] = found.Differences(want)
		}
	}
	return drifted, nil
}

// DifferingRows counts, by database, the rows in which the copies of a table differ from it.
func DifferingRows(ctx context.Context, f *fleet.Fleet, cat *catalog.Catalog, name string) (rows map[int]int, err error) {
	err = withCopies(ctx, f, cat, name, func(copies index.Copies, pools []*sql.DB) (err error) {
		rows, err = copies.Differing(ctx, pools)
		return err
	})
	return rows, err
}
