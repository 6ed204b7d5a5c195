package session

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/dialect"
)

func (l *link) exec(ctx context.Context, st *Statement) (driver.Result, error) {
	return underEitherName(ctx, l, st, (*link).execOnce)
}

func (l *link) query(ctx context.Context, st *Statement) (*cursor, error) {
	return underEitherName(ctx, l, st, (*link).queryOnce)
}

// underEitherName sends a statement and, if its tables are still waiting to be renamed to a new
// generation in this database, sends it again under their former names. They may be renamed meanwhile.
func underEitherName[T any](
	ctx context.Context, l *link, st *Statement, send func(*link, context.Context, *Statement) (T, error),
) (T, error) {
	result, err := send(l, ctx, st)
	if err == nil || !dialect.IsMissingTable(err) {
		return result, err
	}
	former := *st
	if former.SQL, former.Prepared = l.session.Fleet.Catalog().UnderFormerNames(st.SQL), nil; former.SQL == st.SQL {
		return result, err
	}
	if result, err = send(l, ctx, &former); dialect.IsMissingTable(err) {
		return send(l, ctx, st)
	}
	return result, err
}
