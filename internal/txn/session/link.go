package session

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"sync"

	"github.com/snowshard/snowshard/internal/fleet"
)

// link is the session's way to one database. It has a connection while it needs one.
type link struct {
	session  *Session
	database *fleet.Database
	replica  bool
	shelf    *shelf // nil if it does not use the pool

	connection
	branch  *branch
	visit   visit
	scratch []driver.Value // for rows that are discarded

	// request is the serial of the last request that it served, and warningsLost is
	// set unless the connection's warnings are all that request's.
	request      uint64
	warningsLost bool

	// starting is held while a statement starts, perhaps beside those of other links.
	starting sync.Mutex

	unchecked  bool // its connection has lain in a pool since it was last checked
	busy       bool // a result is being read
	chained    bool // is in the transaction of a chain
	committing bool
	detached   bool // left to a commit in the background; guarded by the mu of the session's Links
	// A user's own statements may have left state, such as a named lock, that a
	// new connection would lack. Then the loss of the link is reported until the
	// session next leaves the pool.
	stateful bool
	lost     error
}

func newLink(s *Session, d *fleet.Database, replica bool) *link {
	l := &link{session: s, database: d, replica: replica}
	l.forget()
	return l
}

func (l *link) valid() bool {
	validator, ok := l.conn.(driver.Validator)
	return !ok || validator.IsValid()
}

func (l *link) ping(ctx context.Context) error {
	if pinger, ok := l.conn.(driver.Pinger); ok {
		return l.answered(ctx, controlStatement, pinger.Ping(ctx))
	}
	return nil
}

// control runs statements of the library's own.
func (l *link) control(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := l.exec(ctx, &Statement{Database: l.database, SQL: sql, control: true}); err != nil {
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

// direct reports whether a statement may be offered to the connection unprepared.
func (l *link) direct(st *Statement) bool {
	return st.Prepared == nil && (!st.Binary || l.session.dialect().InProcess())
}

// start precedes every statement that is sent.
func (l *link) start(st *Statement) error {
	if l.conn == nil {
		return l.closed()
	}
	if st.Verbatim {
		l.noteState()
	}
	return l.startWatch(st)
}

func (l *link) execOnce(ctx context.Context, st *Statement) (result driver.Result, err error) {
	if err := l.start(st); err != nil {
		return nil, err
	}
	ctx, end := l.trace(ctx, st)
	err = driver.ErrSkip
	if execer, ok := l.conn.(driver.ExecerContext); ok && l.direct(st) {
		result, err = execer.ExecContext(ctx, st.SQL, st.Args)
	}
	if errors.Is(err, driver.ErrSkip) {
		var stmt statement
		stmt, err = l.kept.statement(ctx, st)
		if err == nil {
			result, err = stmt.ExecContext(ctx, st.Args)
			l.kept.release(stmt, nil)
		}
	}
	err = l.answered(ctx, l.kindOf(st), err)
	end(err)
	return result, err
}

func (l *link) queryOnce(ctx context.Context, st *Statement) (_ *cursor, err error) {
	if err := l.start(st); err != nil {
		return nil, err
	}
	c := &cursor{ctx: ctx, link: l, kind: l.kindOf(st)}
	ctx, c.end = l.trace(c.watch(ctx, st), st)
	err = driver.ErrSkip
	if queryer, ok := l.conn.(driver.QueryerContext); ok && l.direct(st) {
		c.rows, err = queryer.QueryContext(ctx, st.SQL, st.Args)
	}
	if errors.Is(err, driver.ErrSkip) {
		c.stmt, err = l.kept.statement(ctx, st)
		if err == nil {
			c.rows, err = c.stmt.QueryContext(ctx, st.Args)
		}
	}
	if err != nil {
		l.kept.release(c.stmt, nil)
		err = l.answered(c.ctx, c.kind, c.unwatch(err))
		c.end(err)
		return nil, err
	}
	l.endpoint.Answered()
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
	err := l.answered(ctx, controlStatement, do())
	end(err)
	return err
}

// value runs a query of the library's own. It returns the last column of the first row, or nothing if there is no row.
func (l *link) value(ctx context.Context, query string) (string, error) {
	rows, err := l.query(ctx, &Statement{Database: l.database, SQL: query, control: true})
	if err != nil {
		return "", err
	}
	row := make([]driver.Value, len(rows.Columns()))
	var text sql.NullString
	err = rows.Next(row)
	switch {
	case err == nil:
		err = text.Scan(row[len(row)-1])
	case errors.Is(err, io.EOF):
		err = nil
	}
	return text.String, cmp.Or(err, rows.Close())
}
