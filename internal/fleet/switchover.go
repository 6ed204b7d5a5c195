package fleet

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/snowshard/snowshard/internal/fleet/replication"
)

// After a switchover the old primary may stay writable, and whatever is written there is lost. Nothing on
// that server shows it: only a dial does, by reaching another. But a cluster product can have several
// primaries behind one name. So such a dial only begins a new epoch, in which each other
// server must be reached again before its connections are used.

const (
	// primaryDials is how many dials must all miss a server before it counts as superseded.
	primaryDials = 32
	// followInterval is about the longest that an endpoint in use goes without a dial.
	// It is also the least time between epochs while the endpoint has several primaries.
	followInterval = 5 * time.Second
	// dialInterval is a little longer, so that the dials of recovery suffice in a process that makes every pass.
	dialInterval = followInterval + followInterval/10
	// restAfter is how long an endpoint that no statement uses is still dialled in the background.
	restAfter = 20 * time.Second
)

// Server is one of the servers that an endpoint has led to.
type Server struct {
	endpoint   *Endpoint
	name       string
	epoch      atomic.Uint64 // the latest in which a dial reached it
	superseded atomic.Bool
	seeking    chan struct{} // holds a token while dials look for it
}

// servers is an endpoint's record of them.
type servers struct {
	epoch atomic.Uint64
	used  atomic.Bool // by a user's connection, since keepFollowing last looked
	// resting is set while keepFollowing does not dial. Whoever wants to use a connection then does, first.
	resting   atomic.Bool
	following singleflight.Group

	mu      sync.Mutex // guards the fields below
	known   map[string]*Server
	dialled time.Time // or tried to, by follow
	several time.Time // when a server was last found again
}

func (all *servers) knows(name string) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.known[name] != nil
}

// reached notes the server of a dial that began in some epoch. One that was overtaken by a later epoch proves nothing in that.
func (e *Endpoint) reached(role replication.Role, began uint64) *Server {
	all := &e.servers
	all.mu.Lock()
	defer all.mu.Unlock()
	s, known := all.known[role.Server]
	if !known {
		s = &Server{endpoint: e, name: role.Server, seeking: make(chan struct{}, 1)}
		if all.known == nil {
			all.known = map[string]*Server{}
		}
		all.known[s.name] = s
	}
	all.dialled = time.Now()
	if role.Writable && began == all.epoch.Load() && (!known || time.Since(all.several) > followInterval) {
		for _, other := range all.known {
			if other != s && other.epoch.Load() == began {
				s.epoch.Store(began + 1)
				all.epoch.Store(began + 1)
				return s
			}
		}
	}
	s.epoch.Store(max(s.epoch.Load(), began))
	return s
}

// Current returns nil if connections to s may be used, and replication.ErrSuperseded if its endpoint
// no longer leads there. It does no I/O unless a dial has found another server, or the endpoint has been resting. A nil Server is current.
func (s *Server) Current(ctx context.Context) error {
	if s == nil {
		return nil
	}
	if err := s.endpoint.use(ctx); err != nil || s.inEpoch() {
		return err
	}
	select {
	case s.seeking <- struct{}{}:
		defer func() { <-s.seeking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	switch {
	case s.superseded.Load():
		return replication.ErrSuperseded
	case s.inEpoch():
		return nil
	}
	err := s.endpoint.seek(ctx, s.name)
	all := &s.endpoint.servers
	all.mu.Lock()
	defer all.mu.Unlock()
	switch {
	case err == nil:
		all.several = time.Now()
	case errors.Is(err, replication.ErrSuperseded):
		s.superseded.Store(true)
		delete(all.known, s.name)
	}
	return err
}

// Sole reports whether a new dial can be expected to reach s again. A nil Server is sole.
func (s *Server) Sole() bool {
	if s == nil {
		return true
	}
	all := &s.endpoint.servers
	all.mu.Lock()
	defer all.mu.Unlock()
	return len(all.known) == 1
}

func (s *Server) inEpoch() bool { return s.epoch.Load() >= s.endpoint.servers.epoch.Load() }

// seek dials until it reaches a server.
func (e *Endpoint) seek(ctx context.Context, name string) error {
	for range primaryDials {
		conn, found, err := e.dial(ctx)
		if err != nil {
			return err
		}
		_ = conn.Close() // it has served its purpose
		if found == nil || found.name == name {
			return nil
		}
	}
	return replication.ErrSuperseded
}

// keepFollowing dials a primary that users' statements have lately used, unless the library's own work has just done so.
func (e *Endpoint) keepFollowing(ctx context.Context) {
	var lastUse time.Time
	for wait := dialInterval; !e.database.inProcess && Sleep(ctx, wait) == nil; {
		if e.servers.used.Swap(false) {
			lastUse = time.Now()
		}
		if time.Since(lastUse) > restAfter {
			e.servers.resting.Store(true)
			wait = dialInterval
			continue
		}
		_ = e.follow(ctx) // which fails only when ctx ends
		e.servers.resting.Store(false)
		wait = max(e.servers.untilDial(), probeInterval)
	}
}

// use precedes each use of a user's connection.
func (e *Endpoint) use(ctx context.Context) error {
	if !e.servers.used.Load() {
		e.servers.used.Store(true)
	}
	if !e.servers.resting.Load() {
		return nil
	}
	return e.follow(ctx)
}

// follow dials if that is due. A failure is for users' statements to report, since open connections may go on.
func (e *Endpoint) follow(ctx context.Context) error {
	all := &e.servers
	if all.untilDial() > 0 || e.Down() {
		return nil
	}
	dialled := all.following.DoChan("", func() (any, error) {
		patient, cancel := context.WithTimeout(e.database.view.Life, dialInterval)
		defer cancel()
		if conn, _, err := e.dial(patient); err == nil {
			return nil, conn.Close()
		}
		all.mu.Lock()
		defer all.mu.Unlock()
		all.dialled = time.Now()
		return nil, nil
	})
	select {
	case <-dialled:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (all *servers) untilDial() time.Duration {
	all.mu.Lock()
	defer all.mu.Unlock()
	return dialInterval - age(all.dialled)
}
