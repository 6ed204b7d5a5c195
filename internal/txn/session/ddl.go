package session

import (
	"cmp"
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// CommitForDDL commits any transaction, before DDL that runs on other connections.
func (c *TxControl) CommitForDDL(ctx context.Context) error {
	if c.current != nil && c.current.opts.ReadOnly {
		return refusal.Transaction.Errorf("", "a read-only transaction cannot change a table; run the DDL outside it")
	}
	return c.Commit(ctx)
}

// define follows MySQL, where most DDL commits the transaction, often even if it
// then fails. A savepoint that is gone afterwards shows that it did.
func (c *TxControl) define(ctx context.Context, l *link, st *Statement) (driver.Result, error) {
	if err := l.control(ctx, "SAVEPOINT "+statementSavepoint); err != nil {
		return nil, err
	}
	result, err := l.exec(ctx, st)
	graced, cancel := withGrace(ctx, stepTimeout)
	defer cancel()
	if gone := l.control(graced, "RELEASE SAVEPOINT "+statementSavepoint); dialect.IsFromServer(gone) && c.current.failure() == nil {
		err = cmp.Or(err, c.Commit(graced))
	}
	return result, err
}
