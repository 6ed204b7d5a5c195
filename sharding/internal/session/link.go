package session

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/refusal"
)

// link is the session's raw connection to one database.
type link struct {
	session  *Session
	database *fleet.Database
	replica  bool

	conn   driver.Conn // nil while closed
	kept   *statements
	branch *branch

	// starting is held while a read starts, perhaps beside those of other links.
	starting sync.Mutex

	unchecked bool // has lain in the pool since its last use
	busy      bool // a result is being read
	// A user's own statements may have left state, such as a named lock, that a
	// new connection would lack. Then the loss of the link is reported until the
	// session next leaves the pool.
	stateful bool
	lost     error
}

var errNoReplica = errors.New("no replica answers")

func (l *link) open(ctx context.Context) error {
	switch {
	case l.lost != nil:
		return l.lost
	case l.busy:
		return refusal.Errorf("database %s is still sending an earlier result on this connection; close its rows first", l.database.Name)
	}
	if resetter, ok := l.conn.(driver.SessionResetter); ok && l.unchecked && resetter.ResetSession(ctx) != nil {
		l.drop(nil)
	}
	if l.unchecked = false; l.conn != nil {
		return nil
	}
	if l.replica {
		if l.conn, _ = l.session.Fleet.ConnectReplica(ctx, l.database); l.conn == nil {
			return errNoReplica
		}
		return l.replay(ctx)
	}
	conn, err := l.session.Fleet.Connect(ctx, l.database)
	if err != nil {
		return unreachable(l.database.Name, err)
	}
	l.conn = conn
	return l.replay(ctx)
}

// drop closes the connection. Cause, if not nil, is why it cannot go on.
func (l *link) drop(cause error) {
	if l.conn == nil {
		return
	}
	if l.stateful {
		l.lost = cause
	}
	l.forget()
	_ = l.conn.Close() // nothing more can be done with it
	l.conn, l.busy = nil, false
}

func (l *link) valid() bool {
	validator, ok := l.conn.(driver.Validator)
	return !ok || validator.IsValid()
}

func (l *link) ping(ctx context.Context) error {
	if pinger, ok := l.conn.(driver.Pinger); ok {
		return l.failed(pinger.Ping(ctx))
	}
	return nil
}

// failed notes what an error means for the link and its transaction, and returns the error to report.
func (l *link) failed(err error) error {
	if err == nil {
		return nil
	}
	undone := l.conn == nil || dialect.IsDisconnect(err) || !l.valid()
	if undone {
		cause := unreachable(l.database.Name, err)
		if l.drop(cause); !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
			err = cause
		}
	}
	if l.branch != nil && (undone || l.rolledBack(err)) {
		l.session.tx.doom(err)
	}
	return err
}

// rolledBack reports whether the server has undone the whole branch, and not only the statement.
func (l *link) rolledBack(err error) bool {
	if sqlite, ok := l.conn.(interface{ AutoCommit() bool }); ok {
		return sqlite.AutoCommit()
	}
	if !dialect.IsLockTimeout(err) {
		return dialect.IsRolledBack(err)
	}
	ctx, cancel := settling()
	defer cancel()
	rows, err := l.query(ctx, &Statement{Database: l.database, SQL: "SELECT 1 FROM DUAL WHERE NOT @@innodb_rollback_on_timeout"})
	if err != nil {
		return true
	}
	defer rows.Close()
	return rows.Next(make([]driver.Value, 1)) != nil
}

const settlePatience = 30 * time.Second

// settling is the context of the steps that end or undo work. They must go on
// after the user's context is done, but not for ever.
func settling() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), settlePatience)
}

// control runs statements of the library's own.
func (l *link) control(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := l.exec(ctx, &Statement{Database: l.database, SQL: sql}); err != nil {
			return err
		}
	}
	return nil
}

// trace keeps st from escaping to the heap when there is no tracer.
func (l *link) trace(ctx context.Context, st *Statement) (context.Context, func(error)) {
	if l.session.Trace == nil {
		return ctx, func(error) {}
	}
	traced := *st
	return l.session.Trace(ctx, &traced)
}

func (l *link) closed() error { return unreachable(l.database.Name, driver.ErrBadConn) }

// direct reports whether a statement may be offered to the connection unprepared.
func (l *link) direct(st *Statement) bool {
	return st.Prepared == nil && (!st.Binary || l.session.dialect().InProcess())
}

func (l *link) exec(ctx context.Context, st *Statement) (result driver.Result, err error) {
	if l.conn == nil {
		return nil, l.closed()
	}
	l.stateful = l.stateful || st.Verbatim
	ctx, end := l.trace(ctx, st)
	err = driver.ErrSkip
	if execer, ok := l.conn.(driver.ExecerContext); ok && l.direct(st) {
		result, err = execer.ExecContext(ctx, st.SQL, st.Args)
	}
	if errors.Is(err, driver.ErrSkip) {
		var stmt statement
		if stmt, err = l.statement(ctx, st); err == nil {
			result, err = stmt.ExecContext(ctx, st.Args)
			stmt.release()
		}
	}
	err = l.failed(err)
	end(err)
	return result, err
}

func (l *link) query(ctx context.Context, st *Statement) (_ *cursor, err error) {
	if l.conn == nil {
		return nil, l.closed()
	}
	l.stateful = l.stateful || st.Verbatim
	c := &cursor{link: l}
	ctx, c.end = l.trace(ctx, st)
	err = driver.ErrSkip
	if queryer, ok := l.conn.(driver.QueryerContext); ok && l.direct(st) {
		c.rows, err = queryer.QueryContext(ctx, st.SQL, st.Args)
	}
	if errors.Is(err, driver.ErrSkip) {
		if c.stmt, err = l.statement(ctx, st); err == nil {
			c.rows, err = c.stmt.QueryContext(ctx, st.Args)
		}
	}
	if err != nil {
		c.stmt.release()
		err = l.failed(err)
		c.end(err)
		return nil, err
	}
	l.busy = !l.session.dialect().InProcess()
	return c, nil
}

// begin starts a plain transaction.
func (l *link) begin(ctx context.Context, opts driver.TxOptions) (tx driver.Tx, err error) {
	beginner, ok := l.conn.(driver.ConnBeginTx)
	if !ok {
		return nil, unreachable(l.database.Name, errors.New("its driver does not implement driver.ConnBeginTx"))
	}
	err = l.step(ctx, "BEGIN", func() error {
		tx, err = beginner.BeginTx(ctx, opts)
		return err
	})
	return tx, err
}

// step traces something that the driver does with SQL of its own.
func (l *link) step(ctx context.Context, sql string, do func() error) error {
	if l.conn == nil {
		return l.closed()
	}
	_, end := l.trace(ctx, &Statement{Database: l.database, SQL: sql})
	err := l.failed(do())
	end(err)
	return err
}
