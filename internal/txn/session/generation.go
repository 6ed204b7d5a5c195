package session

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

func (l *link) exec(ctx context.Context, st *Statement) (driver.Result, error) {
	result, err := l.execOnce(ctx, st)
	if err != nil && dialect.IsMissingTable(err) {
		return underFormerNames(ctx, l, *st, err, (*link).execOnce)
	}
	return result, err
}

func (l *link) query(ctx context.Context, st *Statement) (*cursor, error) {
	rows, err := l.queryOnce(ctx, st)
	if err != nil && dialect.IsMissingTable(err) {
		return underFormerNames(ctx, l, *st, err, (*link).queryOnce)
	}
	return rows, err
}

// underFormerNames sends a statement again, if its missing tables are still waiting to be renamed to a new generation
// in this database. They may be renamed meanwhile. It takes a copy, so that the caller's statement can stay on the stack.
func underFormerNames[T any](
	ctx context.Context, l *link, st Statement, missing error, send func(*link, context.Context, *Statement) (T, error),
) (result T, err error) {
	former := st
	if former.SQL, former.Prepared = l.session.Fleet.Catalog().UnderFormerNames(st.SQL), nil; former.SQL == st.SQL {
		return result, missing
	}
	if result, err = send(l, ctx, &former); dialect.IsMissingTable(err) {
		return send(l, ctx, &st)
	}
	return result, err
}
