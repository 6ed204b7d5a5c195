package migrations

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"

	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/sharding"
)

// Upgrade moves a fleet from format 1 to format 2, beside live traffic. No row moves.
// There is no way back, and a program built with a release that knows only format 1
// cannot use the fleet afterwards: replace all of those first. Upgrade refuses while
// one holds a worker number, but cannot see those that hold none.
//
// It takes a little longer than Config.CatalogTrust. On a fleet in format 2 it only
// makes what a database restored from an earlier backup lacks.
func Upgrade(ctx context.Context, cluster *sharding.Cluster) error {
	f := fleetOf(cluster)
	return ddl.Locked(ctx, f, func(ctx context.Context, c *ddl.Coordinator) error {
		upgraded := f.Catalog().Format == catalog.Format
		if !upgraded {
			if err := noEarlierRelease(ctx, f); err != nil {
				return err
			}
		}
		members, err := f.Members()
		if err != nil {
			return err
		}
		if err := c.Each(ctx, members, func(i int, _ *sql.Conn) error { return f.Upgrade(ctx, members[i]) }); err != nil {
			return fmt.Errorf("migrations: %w", err)
		}
		if upgraded {
			return f.Publish(ctx)
		}
		if err := c.Update(ctx, func(s *catalog.State) { s.Format = catalog.Format }); err != nil {
			return err
		}
		return f.Propagate(ctx)
	})
}

func noEarlierRelease(ctx context.Context, f *fleet.Fleet) error {
	holders, err := sqlstore.Holders(ctx, f.Store.DB, f.Driver)
	if err != nil || len(holders) == 0 {
		return err
	}
	// Later releases put the format that they read before their token.
	earlier, err := dialect.Texts(ctx, f.Store.DB, "SELECT worker FROM snowshard_id_workers WHERE token <> '' AND token NOT LIKE '%:%'")
	workers := slices.Concat(earlier...)
	for _, h := range holders {
		if h.Held && slices.Contains(workers, strconv.Itoa(h.Worker)) {
			return refusal.Fleet.Errorf("", "%s holds worker number %d and runs an earlier release, which cannot read format 2; "+
				"replace it, or if it has died, wait for its lease to run out", h.Label, h.Worker)
		}
	}
	return err
}
