package session

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// chain is the rows of several reads of one database, each started when the one
// before is used up. Outside a transaction it opens one of its own, so that the
// reads share a snapshot as one statement's would.
type chain struct {
	*cursor
	ctx      context.Context
	next     func() (*Statement, error) // nil after the last
	snapshot driver.Tx
}

func newChain(ctx context.Context, l *link, first *Statement, next func() (*Statement, error)) (_ Rows, err error) {
	c := &chain{ctx: ctx, next: next}
	if l.branch == nil && !l.holds() {
		var opts driver.TxOptions
		if l.session.isolation() == sql.LevelReadCommitted && !first.Locks {
			opts.Isolation = driver.IsolationLevel(sql.LevelRepeatableRead)
		}
		c.snapshot, err = l.begin(ctx, opts)
		if err != nil {
			return nil, err
		}
		l.chained = true
	}
	c.cursor, err = l.firstQuery(ctx, first)
	if err != nil {
		_ = c.release(l) // the query's error says more
		return nil, err
	}
	return c, nil
}

func (c *chain) Next(dest []driver.Value) error {
	for {
		if err := c.cursor.Next(dest); !errors.Is(err, io.EOF) || c.next == nil {
			return err
		}
		st, err := c.next()
		if st == nil || err != nil {
			c.next = nil
			if err == nil {
				err = io.EOF
			}
			return err
		}
		if err := c.cursor.Close(); err != nil {
			return err
		}
		following, err := c.link.query(c.ctx, st)
		if dialect.IsMissingTable(err) {
			// Rows may have gone out, so only the caller can start again.
			return notStored{fmt.Errorf("sharding: a table was altered or pruned while the result was read; run the query again: %w", err)}
		} else if err != nil {
			return err
		}
		c.cursor = following
	}
}

func (c *chain) Close() error {
	err := c.cursor.Close()
	if released := c.release(c.link); err == nil {
		err = released
	}
	return err
}

func (c *chain) release(l *link) error {
	snapshot := c.snapshot
	if snapshot == nil {
		return nil
	}
	c.snapshot, l.chained = nil, false
	if l.conn == nil {
		return nil
	}
	var err error
	if c.ctx.Done() == nil || l.session.dialect().InProcess() {
		err = l.step(c.ctx, "COMMIT", snapshot.Commit)
	} else {
		ctx, cancel := withGrace(c.ctx, stepTimeout) // which a driver.Tx would not take
		defer cancel()
		err = l.control(ctx, "COMMIT")
	}
	if err != nil {
		l.drop(err)
	}
	return err
}
