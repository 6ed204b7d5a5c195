package fleet

import (
	"context"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
)

// viewTrust is how old a reading of the catalog may be, for a statement that names one of its SQL views.
// It is shorter than the catalog's own trust because a migration that replaces a view waits it out.
const viewTrust = time.Second

// ForViews returns a catalog whose views no finished statement has replaced or dropped.
func (f *Freshness) ForViews(ctx context.Context) (*catalog.Catalog, error) {
	if r := f.view.latest.Load(); age(r.asked) < min(viewTrust, f.TrustFor()) {
		return r.catalog, nil
	}
	return f.view.ReloadForStatement(ctx)
}

// PropagateViews waits until no process goes by the views that the catalog had before.
func (f *Freshness) PropagateViews(ctx context.Context) error {
	trust := min(viewTrust, f.view.Catalog().Trust)
	return Sleep(ctx, trust+trust/4)
}
