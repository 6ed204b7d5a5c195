package session

import (
	"context"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// applySelectLimit has the DSN's sql_select_limit hold for a user's own read, and for no other.
func (l *link) applySelectLimit(ctx context.Context, st *Statement) error {
	if _, limited := l.session.dialect().SelectLimit(); !limited || st.Writes || st.Whole == l.limited {
		return nil
	}
	err := l.control(ctx, dialect.SetSelectLimit(st.Whole))
	if err == nil {
		l.limited = st.Whole
	}
	return err
}
