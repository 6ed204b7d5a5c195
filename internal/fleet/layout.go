package fleet

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// ChangeLayout gives the catalog the config's layout, if that differs. A layout that routes as the
// catalog's does, such as Wide after Classic, can follow at any time. Any other must have been chosen
// rather than be the default, and can follow only while no row has been placed.
//
// The store of the IDs records the layout of its first ID and refuses all others. So making one ID
// shows that the old layout has made none, and keeps it from making any.
func (f *Fleet) ChangeLayout(ctx context.Context, chosen bool, ids idgen.Source) error {
	cat := f.View.Catalog()
	stored := cat.IDLayout()
	if stored.Equal(f.Layout) {
		return nil
	}
	differs := fmt.Sprintf("the config's layout is %v but the fleet's IDs have %v; use the fleet's layout", f.Layout, stored)
	reroutes := !routeAlike(stored, f.Layout)
	if reroutes && !chosen {
		return errors.New(differs)
	} else if reroutes {
		if err := f.mayReroute(ctx, cat); err != nil {
			return fmt.Errorf("%s: %w", differs, err)
		}
	}
	if err := ids.Fill(ctx, cat.HomeShard(), make([]idgen.ID, 1)); err != nil {
		return fmt.Errorf("%s, or reset the ID tables to change it: %w", differs, err)
	}
	_, err := f.View.Update(ctx, func(s *catalog.State) error {
		s.Layout = catalog.Layout(f.Layout)
		if reroutes {
			s.UpgradeEnds = time.Now().Add(s.Trust + s.Trust/4).UTC()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return f.awaitUpgrade(ctx)
}

// awaitUpgrade returns once no process can still go by the format or the layout that the catalog had before.
func (f *Fleet) awaitUpgrade(ctx context.Context) error {
	c := f.View.Catalog()
	if left := time.Until(c.UpgradeEnds); left > 0 && left < 2*c.Trust {
		return Sleep(ctx, left)
	}
	return nil
}

// routeAlike disregards where the worker's bits end and the sequence's begin.
func routeAlike(a, b idgen.Layout) bool {
	b.WorkerBits, b.SequenceBits = a.WorkerBits, b.WorkerBits+b.SequenceBits-a.WorkerBits
	return a.Equal(b)
}

// mayReroute says why the rows would not be found under the config's layout.
func (f *Fleet) mayReroute(ctx context.Context, cat *catalog.Catalog) error {
	state := cat.State
	state.Layout = catalog.Layout(f.Layout)
	if _, err := catalog.New(state, cat.Version); err != nil {
		return err
	}
	anHourAgo := f.Clock.Now().Add(-time.Hour)
	if lowest, _ := f.Layout.Bounds(anHourAgo, anHourAgo); int64(lowest) < cat.LegacyBelow {
		return fmt.Errorf("its IDs would be below %d, among those of adopted tables", cat.LegacyBelow)
	}
	for _, entry := range cat.Tables {
		t := cat.Table(entry.Name)
		if t.Period != catalog.None && t.First < t.Period.Of(f.Layout.Epoch) {
			return fmt.Errorf("%s has periods from before its epoch", t.Name)
		}
		if t.NoID && t.Parent == "" {
			continue // placed by the hash of its key alone
		}
		if err := f.checkEmpty(ctx, cat, t); err != nil {
			return err
		}
	}
	return nil
}

// checkEmpty disregards an adopted table, whose rows stay where they are under any layout.
func (f *Fleet) checkEmpty(ctx context.Context, cat *catalog.Catalog, t *catalog.Table) error {
	for i := range cat.Databases {
		for slot := catalog.Legacy + 1; slot < t.Slots() && cat.Owns(i); slot++ {
			d, err := f.View.Member(i)
			if err != nil {
				return err
			}
			err = d.Admin.QueryRowContext(ctx, "SELECT 1 FROM "+sqltext.Quote(t.At(slot))+" LIMIT 1").Scan(new(int))
			if err == nil {
				return fmt.Errorf("%s has rows that were placed by it", t.Name)
			} else if !errors.Is(err, sql.ErrNoRows) {
				return fmt.Errorf("database %s: %w", d.Name, err)
			}
		}
	}
	return nil
}
