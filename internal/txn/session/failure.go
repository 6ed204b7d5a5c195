package session

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// answered is failed, for the outcome of a round trip: it also tells the circuit breaker of a reply.
func (l *link) answered(ctx context.Context, kind statementKind, err error) error {
	if err == nil || dialect.IsFromServer(err) {
		l.endpoint.Answered()
	}
	return l.failed(ctx, kind, err)
}

// failed notes what an error means for the link and its transaction, and returns the error to report.
func (l *link) failed(ctx context.Context, kind statementKind, err error) error {
	if deadlock := l.stopWatch(kind, err); deadlock != nil || err == nil {
		return deadlock
	}
	l.demoted = l.demoted || dialect.IsReadOnly(err)
	undone := l.conn == nil || dialect.IsDisconnect(err) || !l.valid()
	if undone {
		cause := unreachable(l.database.Name, err)
		l.session.Fleet.Connections.Suspect(l.endpoint)
		l.kill(cause)
		switch {
		case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		case kind == autocommitWrite, kind == definition:
			err = cause
		case kind == ordinary && l.branch == nil && l.session.routines.mayHaveCalled(l.session.Fleet, l.database, &l.session.request):
			err = cause
		default:
			err = unreachable(l.database.Name, notStored{err})
		}
	}
	if b := l.branch; b != nil && (undone || b.rolledBack(ctx, kind, err)) {
		b.tx.fail(err)
	}
	return err
}

// rolledBack reports whether the server has undone the whole branch, and not only
// the statement. Missing that would let the other branches commit alone, so for an
// error that is not known either way the server is asked.
func (b *branch) rolledBack(ctx context.Context, kind statementKind, err error) bool {
	l := b.link
	if sqlite, ok := l.conn.(interface{ AutoCommit() bool }); ok {
		return sqlite.AutoCommit()
	}
	switch {
	case dialect.IsRolledBack(err):
		return true
	case kind == controlStatement, kind == definition, !dialect.IsFromServer(err), kind != call && dialect.IsStatementError(err):
		return false
	}
	ctx, cancel := withGrace(ctx, stepTimeout)
	defer cancel()
	l.warningsLost = true
	if kind != call && dialect.IsLockTimeout(err) {
		survives, err := l.value(ctx, "SELECT 1 FROM DUAL WHERE NOT @@innodb_rollback_on_timeout")
		return err != nil || survives == ""
	}
	return b.probeTransaction(ctx) != nil
}

// probeTransaction fails outside a transaction, where a savepoint is forgotten at once, and in a failed XA branch, which refuses one.
func (b *branch) probeTransaction(ctx context.Context) error {
	return b.link.control(ctx, "SAVEPOINT "+probeSavepoint, "RELEASE SAVEPOINT "+probeSavepoint)
}

// statementKind is what the handling of an error needs to know of its statement.
type statementKind uint8

const (
	ordinary         statementKind = iota // a read, or any statement of a transaction
	controlStatement                      // the library's own
	autocommitWrite                       // may be stored even though its answer is lost
	definition                            // DDL in a transaction, which define follows
	call                                  // a procedure in a transaction, whose handler may roll back after any error
)

func (l *link) kindOf(st *Statement) statementKind {
	switch {
	case st.control:
		return controlStatement
	case st.Writes && l.branch == nil:
		return autocommitWrite
	case st.Defines && l.session.dialect().Transactions().DDLCommits:
		return definition
	case st.Verbatim && l.branch != nil && l.session.request.mayCall():
		return call
	}
	return ordinary
}

// checkBreaker fails a call to a database that hangs, and the transaction if that has a branch there.
func (l *link) checkBreaker() error {
	switch {
	case l.endpoint == nil || !l.endpoint.Hung():
		return nil
	case l.replica:
		l.drop(nil) // another may answer
		return nil
	}
	err := l.hung()
	if l.branch != nil {
		l.branch.tx.fail(err)
	}
	return err
}

func (l *link) hung() error { return unreachable(l.database.Name, notStored{fleet.ErrHung}) }

func (l *link) closed() error { return unreachable(l.database.Name, notStored{driver.ErrBadConn}) }

// kill closes the connection and has the server end its thread, which would
// otherwise run on, or wait, with its locks. A commit is left to finish.
func (l *link) kill(cause error) {
	if s, endpoint, thread := l.session, l.endpoint, l.thread; l.conn != nil && thread.ID != 0 && !l.committing {
		defer s.kills.start(func() { s.Fleet.Connections.Kill(s.Fleet.Life, endpoint, thread) })
	}
	l.drop(cause)
}
