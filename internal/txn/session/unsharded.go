package session

import (
	"context"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
)

// UseUnsharded is Use for any text, which goes home as it is if its tables have been made plain since the transaction began.
func (s *Session) UseUnsharded(ctx context.Context, cat *catalog.Catalog, text string) error {
	tx := s.Tx.current
	if tx == nil || tx.tables.since == nil || tx.tables.since == cat {
		return nil
	}
	for _, t := range cat.Dropped {
		if !t.Unsharded || tx.tables.since.Unsharded(t.Name) || !strings.Contains(strings.ToLower(text), strings.ToLower(t.Name)) {
			continue
		}
		for _, b := range tx.branches {
			if err := s.seesRebuild(ctx, b, t.Rebuilt); err != nil {
				return err
			}
		}
	}
	return nil
}
