package sharding

import (
	"context"

	"github.com/snowshard/snowshard/internal/txn/resolve"
)

// Branch is one database's prepared part of a transaction. It holds its row locks until it is finished.
type Branch struct {
	Database string
	// XID is the transaction's global name, as XA RECOVER shows it.
	XID string
	// Committed is the outcome. Only Recover sets it.
	Committed bool
}

// Prepared lists the fleet's prepared branches, including those of commits in
// progress. With an error, it lists those of the databases that answered.
func (c *Cluster) Prepared(ctx context.Context) ([]Branch, error) {
	xids, err := c.shared.Resolver.Prepared(ctx)
	var branches []Branch
	for _, x := range xids {
		branches = append(branches, c.branch(x, false))
	}
	return branches, err
}

// Recover finishes the branches that dead processes left prepared, and returns
// them. Under [Atomic] the open clusters take turns to do so every 5 seconds.
// After the restore of one database, it also lets reads over several be checked again.
func (c *Cluster) Recover(ctx context.Context) ([]Branch, error) {
	outcomes, err := c.shared.Resolver.Recover(ctx)
	if err == nil && c.shared.Resolver.InDoubt.Load() == 0 {
		err = c.shared.Resolver.LevelTokens(ctx)
	}
	var branches []Branch
	for _, o := range outcomes {
		branches = append(branches, c.branch(o.XID, o.Committed))
	}
	return branches, err
}

func (c *Cluster) branch(x resolve.XID, committed bool) Branch {
	return Branch{c.fleet.View.Catalog().Databases[x.Database].Name, x.Global, committed}
}
