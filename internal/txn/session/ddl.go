package session

import (
	"context"

	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// CommitForDDL commits any transaction, before DDL that runs on other connections.
func (s *Session) CommitForDDL(ctx context.Context) error {
	if s.tx != nil && s.tx.opts.ReadOnly {
		return refusal.Transaction.Errorf("", "a read-only transaction cannot change a table; run the DDL outside it")
	}
	return s.Commit(ctx)
}
