package session

import (
	"cmp"
	"context"
	"database/sql/driver"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// CommitForDDL commits any transaction before DDL. As on MySQL, a statement that does not parse commits nothing.
func (c *TxControl) CommitForDDL(ctx context.Context, text string, args []driver.NamedValue) error {
	if c.current != nil && c.current.opts.ReadOnly {
		return refusal.Transaction.Errorf("", "a read-only transaction cannot change a table; run the DDL outside it")
	}
	// A server prepares neither several statements, nor DDL whose arguments the driver would write in.
	s := c.session
	if s.Engaged() && len(args) == 0 && !classify.One(s.dialect().Syntax, strings.TrimRight(text, "; \t\r\n")).Has(";") {
		var trial Prepared
		_, err := s.Prepare(ctx, &Statement{Database: s.Links.home().database, SQL: text, Prepared: &trial})
		if err = cmp.Or(err, trial.Close()); dialect.IsSyntaxError(err) {
			return err
		}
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
