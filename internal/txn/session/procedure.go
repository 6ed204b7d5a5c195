package session

import (
	"context"
	"errors"
	"slices"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// A stored procedure can roll back home's part of a transaction and then return as if
// all were well, or with an everyday error. The other databases must not commit alone.
// Nor must they roll back alone after it has committed home's part.

// mayCall reports a request that goes home and may run a procedure, such as CALL and EXECUTE.
func (r *Request) mayCall() bool { return r.Verb == classify.Other && !r.Routed }

var errProcedureRolledBack = errors.New("a stored procedure ran ROLLBACK")

// noteRollbacks precedes a procedure whose ROLLBACK would miss writes to other databases.
func (c *TxControl) noteRollbacks(ctx context.Context, req *Request) (err error) {
	tx, home := c.current, c.session.Links.home()
	if tx == nil || !req.mayCall() || req.Direct || !c.session.dialect().Transactions().HasProcedures || tx.failure() != nil {
		return nil
	}
	tx.ranProcedure = true
	if tx.rollbacks == "" && tx.wroteBeside(home) {
		tx.rollbacks, err = home.countRollbacks(ctx)
	}
	return err
}

func (tx *transaction) wroteBeside(l *link) bool {
	return slices.ContainsFunc(tx.branches, func(b *branch) bool { return b.wrote && b.link != l })
}

// followProcedure commits the transaction if a procedure has committed home's part. On one database that
// would have stored every write, before the call and after, and left nothing to roll back.
func (c *TxControl) followProcedure(ctx context.Context) {
	tx, home := c.current, c.session.Links.home()
	if !tx.ranProcedure || tx.failure() != nil || home.branch == nil || home.busy || !tx.wroteBeside(home) {
		return
	}
	tx.ranProcedure = false
	ctx, cancel := withGrace(ctx, stepTimeout)
	defer cancel()
	if !dialect.IsUnknownSavepoint(home.branch.probeTransaction(ctx)) {
		return
	}
	if err := c.Commit(ctx); err != nil && !errors.Is(err, errProcedureRolledBack) {
		c.session.Fleet.Log.WarnContext(ctx, "snowshard: other databases could not follow the commit of a procedure", "error", err)
	}
}

// checkRollbacks fails the transaction if home has run a ROLLBACK since noteRollbacks.
func (c *TxControl) checkRollbacks(ctx context.Context) error {
	tx := c.current
	if tx.rollbacks == "" || tx.failure() != nil {
		return nil
	}
	now, err := c.session.Links.home().countRollbacks(ctx)
	if err == nil && now != tx.rollbacks {
		tx.fail(errProcedureRolledBack)
		return tx.failure()
	}
	return err
}

// countRollbacks tells a procedure's ROLLBACK from its COMMIT, which a savepoint cannot.
func (l *link) countRollbacks(ctx context.Context) (string, error) {
	if err := l.open(ctx); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return l.value(ctx, "SHOW SESSION STATUS LIKE 'Com_rollback'")
}
