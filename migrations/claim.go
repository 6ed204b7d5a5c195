package migrations

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/sharding"
)

// Restore says what restored databases are to their originals.
type Restore string

// The kinds of restore.
const (
	// Moved databases take the place of their originals, which no process uses any more.
	Moved Restore = "moved"
	// Copy is a whole fleet beside its original, which lives on.
	Copy Restore = "copy"
)

// Claim says what databases that were restored under other schema names are. While their
// originals may be on the same server, the cluster neither recovers prepared branches
// nor commits over several databases until then, and Health fails.
//
// A Copy gets a fleet name of its own; every one of its schemas must have a new name.
// Moved databases keep the fleet's name, and take over its prepared branches. Running
// processes follow without a restart.
func Claim(ctx context.Context, cluster *sharding.Cluster, as Restore) error {
	if as != Moved && as != Copy {
		return fmt.Errorf("migrations: a restored fleet is %q or %q, not %q", Moved, Copy, as)
	}
	f := fleetOf(cluster)
	return ddl.Locked(ctx, f, func(ctx context.Context, c *ddl.Coordinator) error {
		members, err := f.View.Deciders(f.View.Catalog())
		if err != nil {
			return err
		}
		switch resumed := f.View.Catalog().CopiedFrom != ""; {
		case resumed && as == Moved:
			return refusal.Fleet.Errorf("", "%w", fleet.ErrHalfClaimed)
		case !resumed && as == Copy:
			if needed, err := needsName(ctx, f, members); err != nil || !needed {
				return err
			}
			if err := c.Update(ctx, func(s *catalog.State) { s.Fleet, s.CopiedFrom = catalog.NewFleetName(), s.Fleet }); err != nil {
				return err
			}
		}
		if err := c.Each(ctx, members, func(i int, _ *sql.Conn) error { return f.Membership.Claim(ctx, members[i]) }); err != nil {
			return fmt.Errorf("migrations: %w", err)
		}
		if as == Copy {
			// This name is in the shared counter's Redis keys, whose blocks of IDs only the original has granted.
			_, err := f.Store.DB.ExecContext(ctx, "UPDATE snowshard_id_settings SET name = ? WHERE id = 1", rand.Text())
			if err != nil && !dialect.IsMissingTable(err) {
				return fmt.Errorf("migrations: rename the copy's ID tables: %w", err)
			}
		}
		return c.Update(ctx, func(s *catalog.State) { s.CopiedFrom = "" })
	})
}

// needsName is false for a fleet that lies where it always has. It refuses a mixture,
// since one DSN of a copy's config may still lead to the original.
func needsName(ctx context.Context, f *fleet.Fleet, members []*fleet.Database) (bool, error) {
	inPlace := make([]bool, len(members))
	err := fleet.Each(members, func(i int, d *fleet.Database) (err error) {
		if err = f.Membership.Verify(ctx, d); err == nil {
			inPlace[i], err = f.Membership.InPlace(ctx, d)
		}
		return err
	})
	if err != nil {
		return false, fmt.Errorf("migrations: %w", err)
	}
	needed := slices.Contains(inPlace, false)
	if i := slices.Index(inPlace, true); needed && i >= 0 {
		return false, refusal.Fleet.Errorf("", "database %s lies in a schema of the original's name, and may be the original; "+
			"correct its DSN, or restore it under another name too", members[i].Name)
	}
	return needed, nil
}
