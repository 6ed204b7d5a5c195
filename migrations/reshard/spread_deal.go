package reshard

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/job/mover"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// dealer places the rows of a spread, and fills the new locators. Nobody else knows those yet, so their entries may still change.
//
// A child goes by its parent's entry. If the parent has none, it gets one on trust. When a row turns out to belong in another
// shard than its entry says, because of that or since its key has changed, its children are placed again.
type dealer struct {
	*spreader
	future *catalog.Catalog

	mu      sync.Mutex // guards highest
	highest idgen.ID   // of those that have entries
}

func (s *spreader) newDealer() (*dealer, error) {
	future, err := s.ruled(s.fleet.View.Catalog())
	return &dealer{spreader: s, future: future}, err
}

// entries is a catalog.Locator that knows those of one batch.
type entries map[entryKey]int

type entryKey struct {
	locator int64
	id      idgen.ID
}

func (e entries) Find(_ *catalog.Catalog, r catalog.OldRule, ids []idgen.ID, _ bool) (shards []int, err error) {
	for _, id := range ids {
		shard, known := e[entryKey{r.Locator, id}]
		if !known {
			shard = catalog.Unbound
		}
		shards = append(shards, shard)
	}
	return shards, nil
}

func (e entries) Bind(*catalog.Catalog, catalog.OldRule, []idgen.ID, []int) error { return nil }
func (e entries) Overtaken(*catalog.Catalog) (bool, error)                        { return false, nil }
func (e entries) Within(context.Context) catalog.Locator                          { return e }

func (e entries) add(r catalog.OldRule, shards map[idgen.ID]int) {
	for id, shard := range shards {
		e[entryKey{r.Locator, id}] = shard
	}
}

// locatedParents are the parents that need an entry, but for those that an earlier one of the rows will give theirs.
func locatedParents(cat *catalog.Catalog, t *catalog.Table, rows []catalog.NewRow) []idgen.ID {
	earlier := map[idgen.ID]bool{}
	ids := cat.Located(t.Old.Parents, len(rows), func(i int) driver.Value {
		parent, _ := catalog.Integer(rows[i].Parent)
		defer func() { earlier[rows[i].ID] = t.Old.Parents == t.Old.IDs }()
		if earlier[idgen.ID(parent)] {
			return nil
		}
		return parent
	})
	slices.Sort(ids)
	return slices.Compact(ids)
}

// settle gives a row of a slot its database, and the entry that it needs. Cat must have those entries for its Locator.
func (e entries) settle(cat *catalog.Catalog, t *catalog.Table, slot int, row catalog.NewRow) (database int, err error) {
	if t.NoID {
		_, at, err := cat.LocateBy(t, cmp.Or(row.Key, row.Parent))
		return at.Database, err
	}
	if r := t.Old.IDs; r.Locator != 0 && cat.Covers(r, row.ID) {
		shard, steered, err := cat.Steer(t, row.Key, row.Parent)
		if err != nil {
			return 0, err
		} else if !steered {
			shard = cat.Unsteered(r, row.ID)
		}
		e[entryKey{r.Locator, row.ID}] = shard
	}
	shard, _ := cat.ShardOf(t, row.ID) // these entries cannot fail
	at := catalog.Place{Slot: slot}
	at.Database, _ = cat.Owner(shard)
	if fits, err := cat.KeyFits(t, at, row.Key); t.Key != "" && !fits {
		return 0, cmp.Or(err, errMisfit(t, t.Key))
	}
	if fits, err := cat.ParentFits(t, at, row.Parent); !fits {
		return 0, cmp.Or(err, errMisfit(t, t.Parent))
	}
	return at.Database, nil
}

func errMisfit(t *catalog.Table, column string) error {
	return refusal.Placement.Errorf(t.Name,
		"%s leads to another database than the row must lie in; tag that column mutable and migrate", column)
}

func (d *dealer) place(ctx context.Context, present *catalog.Table, slot int, batch []mover.Row) error {
	t, known := d.future.Table(present.Name), entries{}
	cat, rows := d.future.With(known), make([]catalog.NewRow, len(batch))
	for i := range batch {
		rows[i] = catalog.RowOf(batch[i].Values)
	}
	if err := d.learnParents(ctx, t, rows, known); err != nil {
		return err
	}
	own := map[idgen.ID]int{}
	for i, row := range rows {
		var err error
		if batch[i].To, err = known.settle(cat, t, slot, row); err != nil {
			return fmt.Errorf("the row %v: %w", cmp.Or(batch[i].Values[0], row.Key, row.Parent), err)
		}
		if r := t.Old.IDs; r.Locator != 0 && cat.Covers(r, row.ID) {
			own[row.ID] = known[entryKey{r.Locator, row.ID}]
		}
	}
	if err := d.enter(ctx, t, own); err != nil {
		return err
	}
	return d.listDisplaced(ctx, cat, t, rows)
}

func (d *dealer) learnParents(ctx context.Context, t *catalog.Table, rows []catalog.NewRow, known entries) error {
	r, parents := t.Old.Parents, locatedParents(d.future, t, rows)
	found, err := d.fleet.Locators.Read(ctx, d.future, r, parents)
	if err != nil {
		return err
	}
	known.add(r, found)
	trusted := map[idgen.ID]int{}
	for _, id := range parents {
		if _, has := found[id]; !has {
			trusted[id] = d.future.Unsteered(r, id)
		}
	}
	found, err = d.fleet.Locators.Reserve(ctx, d.future, r, trusted)
	known.add(r, found)
	return err
}

// enter stores the entries of a table's rows.
func (d *dealer) enter(ctx context.Context, t *catalog.Table, own map[idgen.ID]int) error {
	stored, err := d.fleet.Locators.Reserve(ctx, d.future, t.Old.IDs, own)
	if err != nil {
		return err
	}
	var (
		changed []any
		highest idgen.ID
	)
	for id, shard := range own {
		if highest = max(highest, id); stored[id] == shard {
			delete(own, id)
		} else {
			changed = append(changed, int64(id))
		}
	}
	d.mu.Lock()
	d.highest = max(d.highest, highest)
	d.mu.Unlock()
	if changed == nil {
		return nil
	}
	if err := d.fleet.Locators.Replace(ctx, d.future, t.Old.IDs, own); err != nil {
		return err
	}
	for _, child := range d.childrenOf(t.Name) {
		if err := d.placeAgain(ctx, d.fleet.View.Catalog().Table(child), changed); err != nil {
			return err
		}
	}
	return nil
}

// placeAgain marks a table's rows that have some parents.
func (d *dealer) placeAgain(ctx context.Context, t *catalog.Table, parents []any) error {
	for slot := range t.Slots() {
		for _, database := range holders(d.fleet.View.Catalog(), t, slot) {
			name := d.source(database, t, slot)
			if catalog.InGeneration(name, 0) == "" {
				continue // a period that the mover has yet to come to
			}
			source, err := d.fleet.View.Member(database)
			if err != nil {
				return err
			}
			children, err := dialect.Values(ctx, source.Admin, fmt.Sprintf("SELECT DISTINCT %s + 0 FROM %s WHERE %s IN (?%s)",
				sqltext.Quote(t.Address()), sqltext.Quote(name), sqltext.Quote(t.Parent), strings.Repeat(", ?", len(parents)-1)), parents...)
			if err != nil {
				return err
			}
			for _, child := range children {
				address, _ := catalog.Integer(child[0])
				d.mover.Mark(key(t, slot), address)
			}
		}
	}
	return nil
}

// listDisplaced adds the entries that rows with a mutable column will need. Until the switch they cost a lookup a read, no more.
func (d *dealer) listDisplaced(ctx context.Context, cat *catalog.Catalog, t *catalog.Table, rows []catalog.NewRow) error {
	if !t.Mutable() {
		return nil
	}
	statements, err := index.For(d.fleet.Dialect, cat, t).Displaced.Additions(rows)
	for _, st := range statements {
		database, err := d.fleet.View.Member(st.Database)
		if err != nil {
			return err
		}
		args := make([]any, len(st.Args))
		for i, v := range st.Args {
			args[i] = v
		}
		for again := true; again; again = dialect.IsTransient(err) {
			_, err = database.Admin.ExecContext(ctx, st.SQL, args...)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// decide gives the tables their rules. A process may make IDs for children at home until it has seen those.
func (d *dealer) decide(s *catalog.State) {
	now := d.fleet.Clock.Present().Latest
	_, until := d.future.IDLayout().Bounds(now, now.Add(s.Trust))
	end := func(r *catalog.OldRule) {
		if r.Until == math.MaxInt64 {
			r.Until = int64(max(until, d.highest+1))
		}
	}
	for _, name := range d.Names {
		old := d.future.Table(name).Old
		end(&old.IDs)
		end(&old.Parents)
		s.SetOld(name, old)
	}
}
