package session

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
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
func (s *Session) noteRollbacks(ctx context.Context, req *Request) (err error) {
	tx, home := s.tx, s.links[0]
	if tx == nil || !req.mayCall() || req.Direct || !s.dialect().Transactions().HasProcedures || tx.failure() != nil {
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
func (s *Session) followProcedure(ctx context.Context) {
	tx, home := s.tx, s.links[0]
	if !tx.ranProcedure || tx.failure() != nil || home.branch == nil || home.busy || !tx.wroteBeside(home) {
		return
	}
	tx.ranProcedure = false
	ctx, cancel := withGrace(ctx, stepTimeout)
	defer cancel()
	if !dialect.IsUnknownSavepoint(home.probeTransaction(ctx)) {
		return
	}
	if err := s.Commit(ctx); err != nil && !errors.Is(err, errProcedureRolledBack) {
		s.Fleet.Log.WarnContext(ctx, "snowshard: a stored procedure committed at home, and the other databases could not follow", "error", err)
	}
}

// checkRollbacks fails the transaction if home has run a ROLLBACK since noteRollbacks.
func (s *Session) checkRollbacks(ctx context.Context) error {
	tx := s.tx
	if tx.rollbacks == "" || tx.failure() != nil {
		return nil
	}
	now, err := s.links[0].countRollbacks(ctx)
	if err == nil && now != tx.rollbacks {
		tx.doom(errProcedureRolledBack)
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
	rows, err := l.query(ctx, &Statement{Database: l.database, SQL: "SHOW SESSION STATUS LIKE 'Com_rollback'", control: true})
	if err != nil {
		return "", err
	}
	row := make([]driver.Value, 2)
	err = rows.Next(row)
	count := fmt.Sprintf("%s", row[1])
	return count, errors.Join(err, rows.Close())
}
