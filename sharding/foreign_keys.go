package sharding

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Orphans is how migrations.Check finds the values of a foreign key that have no parent.
func (c connector) Orphans(ctx context.Context, key catalog.ForeignKey, most int) ([][]driver.Value, error) {
	s := session.New(c.shared)
	defer s.Close()
	own := s.Fork() // which borrows nothing from the pool
	defer own.Close()
	return c.engine.Orphans(ctx, own, key, most)
}
