package session

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

func (l *link) exec(ctx context.Context, st *Statement) (driver.Result, error) {
	result, err := l.execOnce(ctx, st)
	if err != nil {
		result, err = resend(ctx, l, *st, err, (*link).execOnce)
	}
	return result, withLogicalNames(l.session.Fleet, err, st.Tables)
}

func (l *link) query(ctx context.Context, st *Statement) (*cursor, error) {
	rows, err := l.queryOnce(ctx, st)
	if err != nil {
		rows, err = resend(ctx, l, *st, err, (*link).queryOnce)
	}
	if err != nil {
		return nil, withLogicalNames(l.session.Fleet, err, st.Tables)
	}
	rows.tables, rows.strict = st.Tables, st.Strict && st.Locks && !st.Writes
	return rows, nil
}

// resend sends a statement in another form, if the server has refused to start it and that form may help.
// It takes a copy, so that the caller's statement can stay on the stack.
func resend[T any](
	ctx context.Context, l *link, st Statement, failure error, send func(*link, context.Context, *Statement) (T, error),
) (result T, err error) {
	if dialect.IsDefinitionEvicted(failure) && len(st.Tables) > 0 {
		st.evicted = failure
		return send(l, ctx, &st)
	}
	if !dialect.IsMissingTable(failure) {
		return result, failure
	}
	// Its tables may still be waiting to be renamed to a new generation in this database, and may be renamed meanwhile.
	former := st
	former.SQL, former.Prepared = l.session.Fleet.View.Catalog().UnderFormerNames(st.SQL), nil
	if former.SQL == st.SQL {
		return result, failure
	}
	result, err = send(l, ctx, &former)
	if dialect.IsMissingTable(err) {
		return send(l, ctx, &st)
	}
	return result, err
}
