package session

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// A link borrows its connection for a statement or a transaction. What the user's SQL leaves there keeps it longer:
//
//	after                                   it goes back
//	SELECT … FROM orders                    at the session's next request, or when database/sql takes the session back
//	INSERT INTO customers …, as written     only then, since the next statement may ask for anything that a trigger has left
//	db.Prepare("… customers …")             once the sql.Stmt is closed
//	SET, GET_LOCK(…), CALL, @v := …, f(…)   never: it is pinned, and closes with its session
//
// A statement that pins a connection or asks about earlier ones never takes another session's. Forks do not use the pool.

var errNoReplica = errors.New("no replica answers")

// open gives the link a connection that is fit for use.
func (l *link) open(ctx context.Context) error {
	switch {
	case l.lost != nil:
		return l.lost
	case l.busy, l.branch != nil && l.branch.tx.streaming:
		return refusal.Session.Errorf("",
			"database %s is still sending an earlier result on this connection; close its rows first", l.database.Name)
	case l.stale():
		_ = l.release(ctx, "COMMIT") // or else it has closed the connection
	}
	s := l.session
	for l.conn != nil || s.pool.lend(l, s.needsOwn || len(s.settings) > 0) {
		if err := l.check(ctx); err != nil {
			return err
		}
		if l.conn != nil {
			return l.variables.replayOnce(ctx)
		}
	}
	if err := l.checkBreaker(); err != nil {
		return err
	}
	if err := l.connect(ctx); err != nil {
		return err
	}
	return l.variables.replayOnce(ctx)
}

// check closes a connection that is of no more use. It fails if no other may take its place.
func (l *link) check(ctx context.Context) error {
	if !l.settle(ctx) {
		l.drop(nil)
		return ctx.Err()
	}
	if err := l.checkBreaker(); err != nil {
		return err
	}
	if err := l.checkServer(ctx); err != nil {
		return err
	}
	if resetter, ok := l.conn.(driver.SessionResetter); l.unchecked && (l.demoted || ok && resetter.ResetSession(ctx) != nil) {
		l.drop(nil)
	}
	l.unchecked = l.unchecked && l.conn == nil // which holds for the next that is tried
	return nil
}

func (l *link) connect(ctx context.Context) error {
	s := l.session
	s.pool.add(l.shelf)
	if err := l.dial(ctx); err != nil {
		l.forget()
		s.pool.remove(l.shelf)
		var unfit dialect.Unfit
		if ctx.Err() == nil && !errors.As(err, &unfit) && !dialect.IsFromServer(err) {
			err = notStored{err}
		}
		return unreachable(l.database.Name, err)
	}
	l.user, l.dialler, l.unchecked = l, &s.Links, false
	checker, _ := l.conn.(driver.NamedValueChecker)
	s.pool.checker.Store(&checker)
	var err error
	l.thread, err = s.Fleet.Connections.Identify(ctx, l.conn)
	l.kept.quota = s.Kept.quotaOn(l.thread.Server)
	// A server that will not say is still of use, though its statements cannot be killed.
	err = l.answered(ctx, controlStatement, err)
	if err != nil && (l.conn == nil || ctx.Err() != nil) {
		l.drop(nil)
		return err
	}
	return nil
}

func (l *link) dial(ctx context.Context) (err error) {
	l.forget()
	connections := l.session.Fleet.Connections
	if !l.replica {
		var dialled dials
		l.conn, l.server, err = connections.Connect(context.WithValue(ctx, dialsKey{}, &dialled), l.database)
		l.socket = dialled.only()
		return err
	}
	l.conn, l.endpoint = connections.ConnectReplica(ctx, l.database)
	if l.conn == nil {
		return errNoReplica
	}
	return nil
}

// forget leaves the link with no connection.
func (l *link) forget() {
	l.connection = connection{kept: statementCache{link: l, budget: &l.session.Kept}, variables: variables{link: l}}
	if !l.replica {
		l.endpoint = &l.database.Primary
	}
}

// drop closes the connection. Cause, if not nil, is why it cannot go on.
func (l *link) drop(cause error) {
	if l.conn == nil {
		return
	}
	if l.stateful {
		l.lost = cause
	}
	l.close()
	l.conn, l.busy, l.stateful = nil, false, false
	l.session.pool.remove(l.shelf)
}

// giveBack returns the connection to the pool, unless the session still needs this very one.
func (l *link) giveBack() {
	switch {
	case l.conn == nil, l.shelf == nil, l.busy, l.branch != nil, l.holds(), l.pinned, l.prepared > 0:
	case !l.demoted && l.session.pool.takeBack(l):
		l.forget()
	default:
		l.drop(nil)
	}
}

// giveBackBefore frees the connections of earlier requests, while the user holds the session.
func (ls *Links) giveBackBefore(req *Request) {
	if req.Asks&classify.Warnings != 0 {
		return
	}
	for _, l := range ls.all {
		if l.busy || l.chained {
			return // an open result may yet need the others
		}
	}
	for _, l := range ls.all {
		// Another replica, or another node of a cluster product, might lack what the user has already seen.
		if l.conn != nil && !l.stateful && !l.replica && l.server.Sole() {
			l.wantsHeir = true
			l.giveBack()
		}
	}
}

// pins reports whether the request's own text may leave state on a connection that later requests rely on.
func (r *Request) pins() bool {
	return r.Stateful || !r.Routed && r.Verb != classify.Read && r.Verb != classify.Write && r.Verb != classify.Savepoint
}

// noteState notes what the user's own text may leave on the connection.
func (l *link) noteState() {
	req := &l.session.request
	l.stateful, l.pinned = true, l.pinned || req.pins()
	if req.Inserts || req.pins() || req.Asks&classify.SetsInsertID != 0 {
		l.inserter = l
	}
}

// noteCalls pins the connection of a routed statement that calls a stored function, which may take a named lock or set a variable.
func (l *link) noteCalls(ctx context.Context, st *Statement) {
	if s := l.session; s.request.Routed && s.request.Stateful && !l.pinned && !l.replica && l.shelf != nil && !st.Unchecked &&
		s.routines.mayWrite(ctx, s.Fleet, l.database, &s.request) {
		l.stateful, l.pinned = true, true
	}
}
