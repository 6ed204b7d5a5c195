package migrations

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/sharding"
)

// Upgrade makes those of the library's tables that a database lacks, as one of an earlier release or from an old backup may.
// The catalog needs no call: sharding.Open has brought it to the newest format.
func Upgrade(ctx context.Context, cluster *sharding.Cluster) error {
	f := fleetOf(cluster)
	err := ddl.Locked(ctx, f, func(ctx context.Context, c *ddl.Coordinator) error {
		members, err := f.View.Members()
		if err != nil {
			return err
		}
		if err := c.Each(ctx, members, func(i int, _ *sql.Conn) error { return f.Membership.Enroll(ctx, members[i]) }); err != nil {
			return fmt.Errorf("migrations: %w", err)
		}
		return f.Freshness.Publish(ctx)
	})
	if err == nil && f.NeedXA {
		_, err = cluster.Recover(ctx) // since commits may have stored tokens in only some databases
	}
	return err
}
