package session

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/unprepared"
)

type contextStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// statement is a prepared statement for one use.
type statement struct {
	contextStmt
	// fresh is set if it was prepared for this use. It is then kept or closed
	// afterwards, when the width of its result is known.
	fresh bool
	key   signature
	// memory is 0 if it must not be kept. Tables is how often a column counts.
	memory, tables int64
}

// release ends the use of a statement, whose rows, if any, are closed.
func (c *statementCache) release(s statement, rows driver.Rows) {
	if !s.fresh {
		return
	}
	if s.memory > 0 && rows != nil {
		s.memory += columnMemory * s.tables * int64(len(rows.Columns()))
	}
	if s.memory == 0 || c.link.conn == nil || !c.keep(s.key, s.contextStmt, s.memory) {
		_ = s.Close() // a broken connection shows at its next use
	}
}

// statement finds or prepares a statement. The server prepares a kept one anew
// by itself when its tables change.
func (c *statementCache) statement(ctx context.Context, st *Statement) (statement, error) {
	l := c.link
	if p := st.Prepared; p != nil {
		err := p.prepare(ctx, l, st.SQL)
		return statement{contextStmt: p.stmt}, err
	}
	if conn, ok := l.conn.(unprepared.Conn); ok && st.evicted != nil {
		return statement{contextStmt: unprepared.Stmt{Conn: conn, Syntax: l.session.dialect().Syntax, SQL: st.SQL, Cause: st.evicted}}, nil
	}
	key := signatureOf(st)
	c.trim()
	if st.Keep {
		if stmt := c.get(key); stmt != nil {
			return statement{contextStmt: stmt}, nil
		}
		if err := c.renewQuota(ctx); err != nil {
			return statement{}, err
		}
	}
	stmt, err := c.prepare(ctx, st.SQL)
	if err != nil {
		return statement{}, err
	}
	s := statement{contextStmt: stmt, fresh: true, key: key, tables: int64(max(1, len(st.Tables)))}
	if st.Keep {
		s.memory = memoryOf(st)
	}
	return s, nil
}

func (c *statementCache) prepare(ctx context.Context, sql string) (contextStmt, error) {
	stmt, err := c.prepareOnce(ctx, sql)
	// Closing a statement has no reply, and sessions at work give way only at their
	// next statement, so wait a little.
	for wait := time.Millisecond; dialect.IsTooManyPrepared(err) && wait < time.Second; wait *= 4 {
		c.evict()
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		stmt, err = c.prepareOnce(ctx, sql)
	}
	return stmt, err
}

func (c *statementCache) prepareOnce(ctx context.Context, sql string) (_ contextStmt, err error) {
	l := c.link
	var stmt driver.Stmt
	if preparer, ok := l.conn.(driver.ConnPrepareContext); ok {
		stmt, err = preparer.PrepareContext(ctx, sql)
	} else {
		stmt, err = l.conn.Prepare(sql)
	}
	if err != nil {
		return nil, err
	}
	if usable, ok := stmt.(contextStmt); ok {
		return usable, nil
	}
	return nil, errors.Join(unreachable(l.database.Name, errors.New("its driver's statements take no context")), stmt.Close())
}

// Prepared is a user's statement that is prepared on one database, as written.
type Prepared struct {
	link *link
	conn driver.Conn
	stmt contextStmt
}

// Prepare prepares a statement at once, so that its errors come when they would without a cluster.
func (s *Session) Prepare(ctx context.Context, st *Statement) (inputs int, err error) {
	l := s.Links.to(st.Database, false)
	if s.Tx.current != nil {
		if err := s.Tx.current.failure(); err != nil {
			return 0, err
		}
	}
	if err := l.open(ctx); err != nil {
		return 0, err
	}
	prepared := st.Prepared
	prepare := func(l *link, ctx context.Context, st *Statement) (int, error) {
		if err := prepared.prepare(ctx, l, st.SQL); err != nil {
			return 0, l.answered(ctx, ordinary, err)
		}
		return prepared.stmt.NumInput(), nil
	}
	if inputs, err = prepare(l, ctx, st); err != nil {
		return resend(ctx, l, *st, err, prepare)
	}
	return inputs, nil
}

func (p *Prepared) prepare(ctx context.Context, l *link, sql string) (err error) {
	if p.stmt != nil && p.link == l && p.conn == l.conn {
		return nil
	}
	if err := p.Close(); err != nil {
		return err
	}
	p.link, p.conn = l, l.conn
	p.stmt, err = l.kept.prepare(ctx, sql)
	if err == nil {
		l.prepared++
	}
	return err
}

// Close may be called while the session lies in the pool.
func (p *Prepared) Close() error {
	stmt := p.stmt
	p.stmt = nil
	if stmt == nil {
		return nil
	}
	p.link.session.Links.mu.Lock()
	defer p.link.session.Links.mu.Unlock()
	if !p.link.detached && p.conn == p.link.conn {
		p.link.prepared--
	} else if !p.link.session.dialect().InProcess() {
		return nil // it went with its connection
	}
	return stmt.Close()
}
