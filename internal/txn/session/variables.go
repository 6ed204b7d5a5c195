package session

import (
	"context"
	"database/sql"
	"strings"
)

// variables is what the library has set on one connection, so that it sends a SET only where a statement needs another value.
type variables struct {
	link *link

	pinnedAt string             // its timestamp, or empty while its clock runs
	peeking  sql.IsolationLevel // its level, in a side session
	limited  bool               // sql_select_limit is in force
	unlocked bool               // it may have lost the lock by which a kill finds it
}

// apply gives the connection what a statement needs.
func (v *variables) apply(ctx context.Context, st *Statement) error {
	if err := v.keepKillable(ctx); err != nil {
		return err
	}
	if err := v.applyPeeking(ctx); err != nil {
		return err
	}
	if err := v.applyClock(ctx, st); err != nil {
		return err
	}
	return v.applySelectLimit(ctx, st)
}

// keepKillable looks after the named lock by which a kill finds the connection. It gives the lock up before a user's
// RELEASE_ALL_LOCKS(), which would count it. After that or a procedure, it takes it again for a statement that may be killed.
func (v *variables) keepKillable(ctx context.Context) (err error) {
	l := v.link
	req := &l.session.request
	switch {
	case l.thread.ID == 0:
		return nil
	case req.ReleasesLocks:
		v.unlocked = true
		return l.control(ctx, l.thread.Unlock())
	case v.unlocked && req.Asks == 0 && (ctx.Done() != nil || l.branch != nil):
		err = l.control(ctx, l.thread.Lock())
		v.unlocked = err != nil
	}
	v.unlocked = v.unlocked || l.session.serving && req.mayCall()
	return err
}

// applyPeeking gives a link of a side session its isolation level.
func (v *variables) applyPeeking(ctx context.Context) error {
	level := v.link.session.peeking
	if v.peeking == level {
		return nil
	}
	statements := []string{"SET SESSION TRANSACTION ISOLATION LEVEL " + strings.ToUpper(level.String())}
	if v.peeking == sql.LevelDefault {
		// It must not queue for long behind DDL that waits for the user's own transaction.
		statements = append(statements, "SET SESSION lock_wait_timeout = 1")
	}
	err := v.link.control(ctx, statements...)
	if err == nil {
		v.peeking = level
	}
	return err
}

// applySelectLimit has the DSN's sql_select_limit hold for a user's own read, and for no other.
func (v *variables) applySelectLimit(ctx context.Context, st *Statement) error {
	l := v.link
	if _, limited := l.session.dialect().SelectLimit(); !limited || st.Writes || st.Whole == v.limited {
		return nil
	}
	err := l.control(ctx, l.session.dialect().SetSelectLimit(st.Whole))
	if err == nil {
		v.limited = st.Whole
	}
	return err
}
