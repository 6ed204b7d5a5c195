package ddl

import (
	"context"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// A server's dictionary gives no error for a table that has just got another name. So whoever asks it about physical tables must
// make sure afterwards that no switch came in between.

// Undisturbed reports that the physical tables have had their names in a catalog from its reading until now.
// A pause renames nothing for longer than AwaitPause trusts a reading, so a quick question needs no second one.
func Undisturbed(ctx context.Context, f *fleet.Fleet, before *catalog.Catalog) (bool, error) {
	now, err := f.View.AwaitPause(ctx)
	return err == nil && now == before && !Stranded(now), err
}

// OnSample calls ask with the present name of a table's sample, until no switch has disturbed it.
func OnSample(ctx context.Context, f *fleet.Fleet, name string, ask func(t *catalog.Table, sample string) error) error {
	for {
		cat, t, err := f.View.Table(ctx, name)
		if err != nil {
			return err
		}
		_, sample := Sample(f.Settings, t)
		if err = ask(t, sample); dialect.IsMissingTable(err) && t.Renaming {
			if err = ask(t, catalog.FormerName(sample)); dialect.IsMissingTable(err) {
				err = ask(t, sample)
			}
		}
		if dialect.IsMissingTable(err) {
			_, _ = f.View.Reload(ctx) // whose failure shows next
		}
		if undisturbed, failed := Undisturbed(ctx, f, cat); failed != nil {
			return failed
		} else if undisturbed {
			return err
		}
		if err := Rescue(ctx, f); err != nil {
			return err
		}
	}
}
