package fleet

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Endpoint is what one DSN leads to, a primary or a replica, with its circuit breaker.
//
// A timeout does not open the breaker, since a slow statement or a lock wait looks
// the same. It starts a probe on a new connection. The breaker opens if neither the
// probe nor any other call is answered for a second, and closes at the first answer.
type Endpoint struct {
	name      string
	database  *Database
	connector driver.Connector // whose connections are not checked; see dial
	admission
	servers servers

	dialFailed atomic.Pointer[time.Time]
	outage     atomic.Pointer[outage]
	kills      killQueue
}

// outage lasts from a call that got no answer until any call gets one.
type outage struct {
	end context.CancelFunc
	// confirmed is set once the silence has lasted for silenceLimit.
	confirmed atomic.Bool
	// refusing is set while probes fail at once. So do calls, which therefore need
	// no breaker, and get through as soon as the server is back.
	refusing atomic.Bool
}

const (
	probeDelay     = 50 * time.Millisecond // in which a busy server answers another call, and needs no probe
	silenceLimit   = time.Second
	probeInterval  = 250 * time.Millisecond
	quickRefusal   = 100 * time.Millisecond
	shortProbe     = 2 * time.Second  // soon notices that the server is back
	longProbe      = 30 * time.Second // reaches a server whose handshake is always slow
	rememberedDial = 3 * time.Second
)

// ErrHung is the cause of calls that an open breaker fails.
var ErrHung = errors.New("it has stopped answering, so calls fail at once until a probe gets through")

// Hung reports whether the breaker is open.
func (e *Endpoint) Hung() bool {
	o := e.outage.Load()
	return o != nil && o.confirmed.Load() && !o.refusing.Load()
}

// Down reports whether work that can go elsewhere should.
func (e *Endpoint) Down() bool {
	if o := e.outage.Load(); o != nil && (o.confirmed.Load() || o.refusing.Load()) {
		return true
	}
	failed := e.dialFailed.Load()
	return failed != nil && time.Since(*failed) < rememberedDial
}

// Answered notes that the server has replied, if only with an error.
func (e *Endpoint) Answered() {
	if o := e.outage.Load(); o != nil && e.outage.CompareAndSwap(o, nil) {
		o.end()
	}
}

// Suspect notes that a call to e got no answer, and starts a probe unless one is under way.
func (c *Connections) Suspect(e *Endpoint) {
	if e.outage.Load() != nil {
		return
	}
	ctx, end := context.WithCancel(c.Life)
	if o := (&outage{end: end}); e.outage.CompareAndSwap(nil, o) {
		go c.watch(ctx, e, o)
	} else {
		end()
	}
}

// dialled notes the outcome of an attempt to connect.
func (c *Connections) dialled(ctx context.Context, e *Endpoint, err error) {
	if err == nil {
		e.dialFailed.Store(nil)
		return
	}
	if ctx.Err() == nil {
		now := time.Now()
		e.dialFailed.Store(&now)
	}
	c.Suspect(e)
}

// watch probes until ctx ends, with the outage or with the fleet.
func (c *Connections) watch(ctx context.Context, e *Endpoint, o *outage) {
	if Sleep(ctx, probeDelay) != nil {
		return
	}
	var probes sync.WaitGroup
	defer probes.Wait()
	probes.Go(func() { e.probe(ctx, o, longProbe) })
	if Sleep(ctx, silenceLimit) != nil {
		return
	}
	o.confirmed.Store(true)
	c.Log.WarnContext(ctx, "snowshard: database does not answer", "database", e.name)
	e.probe(ctx, o, shortProbe)
	if c.Life.Err() == nil {
		c.Log.InfoContext(ctx, "snowshard: database answers again", "database", e.name)
	}
}

// probe asks again and again for an answer that needs no lock, until ctx ends.
func (e *Endpoint) probe(ctx context.Context, o *outage, timeout time.Duration) {
	for again := true; again; again = Sleep(ctx, probeInterval) == nil {
		start := time.Now()
		err := e.withConn(ctx, timeout, func(ctx context.Context, conn *sql.Conn) error {
			_, err := conn.ExecContext(ctx, "SELECT 1")
			return err
		})
		if err == nil || dialect.IsFromServer(err) {
			e.Answered()
			return
		}
		o.refusing.Store(time.Since(start) < quickRefusal)
	}
}

// withConn calls do with a new connection, and closes it.
func (e *Endpoint) withConn(ctx context.Context, timeout time.Duration, do func(context.Context, *sql.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	db := sql.OpenDB(struct{ driver.Connector }{e.connector}) // hides Close, since the connector may be the user's
	defer db.Close()
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return do(ctx, conn)
}
