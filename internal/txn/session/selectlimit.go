package session

import "context"

// applySelectLimit has the DSN's sql_select_limit hold for a user's own read, and for no other.
func (l *link) applySelectLimit(ctx context.Context, st *Statement) error {
	if _, limited := l.session.dialect().SelectLimit(); !limited || st.Writes || st.Whole == l.limited {
		return nil
	}
	err := l.control(ctx, l.session.dialect().SetSelectLimit(st.Whole))
	if err == nil {
		l.limited = st.Whole
	}
	return err
}
