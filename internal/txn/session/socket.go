package session

import (
	"context"
	"net"
	"sync"
)

// The driver watches a query's context from another goroutine, and waking that twice is nearly a third of the endpoint's
// work for a point read. A link that knows its socket closes that itself when the context ends, as the driver would.

// Dialer is for mysql.RegisterDialContext, which only a program may call, since it holds for the whole process.
func Dialer(network string) func(ctx context.Context, address string) (net.Conn, error) {
	return func(ctx context.Context, address string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, network, address)
		if d, ok := ctx.Value(dialsKey{}).(*dials); ok && err == nil {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.last = socket
			d.count++
		}
		return socket, err
	}
}

type dialsKey struct{}

// dials are the sockets that Dialer has opened for a context.
type dials struct {
	mu    sync.Mutex
	last  net.Conn
	count int
}

// only gives nil if there were several, as when a database's first connection also has it verified.
func (d *dials) only() net.Conn {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.count != 1 {
		return nil
	}
	return d.last
}

// watch returns the context for the driver. Unwatch must follow.
func (c *cursor) watch(ctx context.Context, st *Statement) context.Context {
	socket := c.link.socket
	if socket == nil || !st.Whole || ctx.Done() == nil || ctx.Err() != nil {
		return ctx
	}
	c.stopWatching = context.AfterFunc(ctx, func() { socket.Close() })
	return context.WithoutCancel(ctx)
}

// unwatch returns the context's error in place of err if that has closed the socket.
func (c *cursor) unwatch(err error) error {
	if c.stopWatching == nil || c.stopWatching() {
		return err
	}
	if conn := c.link.conn; conn != nil {
		_ = conn.Close() // so that it is known to be broken
	}
	return c.ctx.Err()
}
