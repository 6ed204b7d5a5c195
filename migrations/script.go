package migrations

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/textual"
)

// ExecContext runs a migration file, one statement after another, up to the first that fails.
func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (result driver.Result, err error) {
	statements := classify.Split(c.fleet.Dialect.Syntax, query)
	steps := make([]classify.Boundary, len(statements))
	for i, statement := range statements {
		steps[i] = statement.Boundary()
		if statement.Verb() == classify.Connection && !textual.SurroundsDump(statement) {
			// The driver refuses it, before those that lead up to it can run: a dump's DROP DATABASE precedes its USE.
			return c.routed.ExecContext(ctx, statement.Text, nil)
		}
	}
	if len(args) > 0 || len(statements) == 0 {
		return c.text.Run(ctx, textual.Statement{Statement: classify.One(c.fleet.Dialect.Syntax, query), Args: args}, nil)
	}
	// Outside a sql.Tx, the next text may get another connection of the pool.
	if !c.inTx && c.abandon == nil && !selfContained(steps) {
		abandon, locked := ctx.Value(abandonKey{}).(context.CancelCauseFunc)
		if !locked || !slices.Equal(steps, []classify.Boundary{classify.Begin}) {
			return nil, refusal.Transaction.Errorf("", "a BEGIN and its COMMIT or ROLLBACK must be in one text; "+
				"send the file whole, use BeginTx, or run the migrator with the context of migrations.Lock")
		}
		c.abandon = abandon
	}
	open, crossed := false, false
	for i := 0; i < len(statements) && err == nil; i++ {
		result, err = c.text.Run(ctx, textual.Statement{Statement: statements[i]}, nil)
		if steps[i] != classify.NoBoundary {
			open, crossed = steps[i] == classify.Begin, true
		}
	}
	if crossed && (!open || err != nil) {
		c.abandon = nil
	}
	if open && err != nil {
		c.Control().Rollback(ctx)
	}
	return result, err
}

// abandonKey leads to the function that cancels the work of a Lock.
type abandonKey struct{}

var errAbandoned = refusal.Transaction.Errorf("", "a connection went back to the pool between a BEGIN and its COMMIT, "+
	"so the transaction was rolled back; end it with COMMIT, and keep it to one text or one sql.Conn")

// watchTransactions lets work send BEGIN on its own, as goose does. A driver cannot tell whether its caller holds
// on to the connection. If it turns out not to, work is cancelled before another statement can run outside the transaction.
func watchTransactions(ctx context.Context, work func(context.Context) error) error {
	ctx, abandon := context.WithCancelCause(ctx)
	err := work(context.WithValue(ctx, abandonKey{}, abandon))
	if errors.Is(context.Cause(ctx), errAbandoned) && (err == nil || errors.Is(err, context.Canceled)) {
		return errAbandoned
	}
	return err
}

// IsValid is called as the connection goes back to the pool, which closes one that is in a transaction.
func (c *conn) IsValid() bool {
	if c.abandon != nil {
		c.abandon(errAbandoned)
		c.abandon = nil
	}
	c.startAfresh()
	return c.routed.IsValid()
}

// selfContained reports whether a text ends the transactions that it begins, and is more than the end of another's.
func selfContained(steps []classify.Boundary) bool {
	marks := slices.DeleteFunc(slices.Clone(steps), func(b classify.Boundary) bool { return b == classify.NoBoundary })
	return len(marks) == 0 || slices.Contains(marks, classify.Begin) && marks[len(marks)-1] != classify.Begin
}

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	inner, err := c.routed.BeginTx(ctx, opts)
	if err != nil {
		return nil, err
	}
	c.inTx = true
	return tx{inner, c}, nil
}

// tx notes the end of a sql.Tx.
type tx struct {
	driver.Tx
	conn *conn
}

func (t tx) Commit() error {
	t.conn.inTx = false
	return t.Tx.Commit()
}

func (t tx) Rollback() error {
	t.conn.inTx = false
	return t.Tx.Rollback()
}
