package session

import (
	"context"
	"database/sql/driver"
)

// parting is the COMMIT of a snapshot that has only been read. Nothing depends on its answer,
// so it is the connection's next user who waits for that, and not the reader.
type parting struct {
	done   chan struct{}
	cancel context.CancelFunc
	err    error // set when done is closed
}

// part ends the link's hold, and gives its connection back meanwhile. It reports false if the session still needs that.
func (l *link) part(ctx context.Context) bool {
	execer, ok := l.conn.(driver.ExecerContext)
	needed := l.shelf == nil || l.busy || l.pinned || l.prepared > 0 || l.stateful || l.variables.pinnedAt != "" || !l.server.Sole()
	if !ok || needed || l.demoted || l.endpoint.Hung() {
		return false
	}
	ctx, end := l.trace(ctx, &Statement{Database: l.database, SQL: "COMMIT", control: true})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
	p := &parting{done: make(chan struct{}), cancel: cancel}
	go func() {
		defer close(p.done)
		defer cancel()
		_, p.err = execer.ExecContext(ctx, "COMMIT", nil)
		end(p.err)
	}()
	l.snapshot, l.parting, l.wantsHeir = snapshot{}, p, true
	l.giveBack()
	return true
}

// settle waits for the answer to a parting COMMIT. It reports whether the connection is still of use.
func (c *connection) settle(ctx context.Context) bool {
	p := c.parting
	if p == nil {
		return true
	}
	select {
	case <-p.done:
	case <-ctx.Done():
		p.cancel()
		<-p.done
	}
	c.parting = nil
	return p.err == nil
}
