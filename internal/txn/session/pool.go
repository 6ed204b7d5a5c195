package session

import (
	"context"
	"database/sql/driver"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/txn/token"
)

// connection is a raw connection, with what the library has set and prepared on it. It belongs to one link, or lies in the pool.
type connection struct {
	conn      driver.Conn     // nil in a link that has none
	socket    net.Conn        // nil unless Dialer has told
	endpoint  *fleet.Endpoint // nil until a replica is chosen
	server    *fleet.Server   // nil for a replica
	thread    fleet.Thread
	kept      statementCache
	variables variables
	snapshot  snapshot
	slot      token.Slot // for the tokens of its commits
	parting   *parting   // nil unless a COMMIT may still be under way

	demoted  bool // its server has refused a write as read-only, so it is not used for another caller
	pinned   bool // has state of its session's own, such as a named lock, and stays with it until either closes
	prepared int  // the user's open sql.Stmts, for which it stays as well

	// rebuilt is the latest rebuild whose copies a replica is known to have whole.
	rebuilt int64

	// user is the last link to have had it, and inserter the last that may have set its LAST_INSERT_ID().
	user, inserter *link
	idleSince      time.Time
	// foreignWarnings is set until its present user has named a table.
	foreignWarnings bool

	// It closes with the session that dialled it, which is how the limits that an app sets on its sql.DB reach it.
	// They do not close a sql.Conn that the app holds, so what one of those lends also closes with its heir, the next borrower.
	dialler, heir *Links
	wantsHeir     bool
}

func (c *connection) expired() bool {
	return c.dialler.closed.Load() || c.heir != nil && c.heir.closed.Load()
}

func (c *connection) close() {
	ctx, cancel := context.WithTimeout(context.Background(), gracePeriod)
	defer cancel()
	c.settle(ctx)
	c.kept.clear()
	_ = c.conn.Close() // nothing more can be done with it
}

// pool holds the connections that no session is using. It never makes a session wait, since that could close a
// cycle of waits which no deadlock detector sees: a session that finds no connection dials one.
type pool struct {
	// checker converts arguments as the newest connection's driver does. It points to nil if that has no converter of its own.
	checker atomic.Pointer[driver.NamedValueChecker]

	mu       sync.Mutex // guards the fields below, and the shelves
	shelves  []shelf    // in the order of Links.all
	sessions int
}

// shelf is the pool of one database's primary, or of its replicas.
type shelf struct {
	idle []connection // the longest idle first
	open int          // idle, borrowed or being dialled
}

// take removes an idle connection.
func (s *shelf) take(i int) connection {
	c := s.idle[i]
	s.idle = slices.Delete(s.idle, i, i+1)
	return c
}

// join counts a new session, and gives its links their shelves.
func (p *pool) join(links []*link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shelves == nil {
		p.shelves = make([]shelf, len(links))
	}
	for i, l := range links {
		l.shelf = &p.shelves[i]
	}
	p.sessions++
}

// leave follows the closing of a session. No database keeps more connections than there are sessions.
func (p *pool) leave() {
	p.mu.Lock()
	p.sessions--
	p.mu.Unlock()
	p.closeIdle(func(_ *shelf, c connection) bool { return c.expired() })
	p.closeIdle(func(s *shelf, _ connection) bool { return s.open > p.sessions })
}

// lend gives a link the connection that was used last, so that the others can grow idle. With own, only one that it had last will do.
func (p *pool) lend(l *link, own bool) bool {
	if l.shelf == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	i := len(l.shelf.idle) - 1
	for own && i >= 0 && l.shelf.idle[i].user != l {
		i--
	}
	if i < 0 {
		return false
	}
	l.connection = l.shelf.take(i)
	l.kept.link, l.variables.link = l, l
	if links := &l.session.Links; l.wantsHeir && l.heir == nil && l.dialler != links {
		l.heir = links
	}
	l.foreignWarnings = l.foreignWarnings || l.user != l
	l.user, l.unchecked = l, true
	return true
}

// takeBack reports whether the pool has taken a link's connection.
func (p *pool) takeBack(l *link) bool {
	l.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.expired() || l.shelf.open > p.sessions {
		return false
	}
	l.shelf.idle = append(l.shelf.idle, l.connection)
	return true
}

// add counts a connection that is about to be dialled. If there are enough, it closes an idle one in exchange.
func (p *pool) add(to *shelf) {
	if to == nil {
		return
	}
	p.mu.Lock()
	to.open++
	from := p.crowded(to)
	if from == nil {
		p.mu.Unlock()
		return
	}
	from.open--
	spare := from.take(0)
	p.mu.Unlock()
	spare.close()
}

// remove counts a borrowed connection that has been closed, or could not be dialled.
func (p *pool) remove(from *shelf) {
	if from == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	from.open--
}

// crowded returns the shelf that must give up a connection now that another has grown, or nil.
func (p *pool) crowded(grown *shelf) (oldest *shelf) {
	if grown.open > p.sessions && len(grown.idle) > 0 {
		return grown
	}
	var open, idle int
	for i := range p.shelves {
		s := &p.shelves[i]
		open, idle = open+s.open, idle+len(s.idle)
		if len(s.idle) > 0 && (oldest == nil || s.idle[0].idleSince.Before(oldest.idle[0].idleSince)) {
			oldest = s
		}
	}
	if used := p.shelvesInUse(); float64(open) <= float64(used)*allowance(max(p.sessions, open-idle), used) {
		return nil
	}
	return oldest
}

func (p *pool) shelvesInUse() (n int) {
	for i := range p.shelves {
		if p.shelves[i].open > 0 {
			n++
		}
	}
	return n
}

// allowance is how many connections a database needs if borrowers choose among the databases at random: its share,
// two standard deviations, and three more. Then fewer than one statement in 300 has to dial.
func allowance(borrowers, databases int) float64 {
	share := float64(borrowers) / float64(databases)
	return share + 2*math.Sqrt(share) + 3
}

// shrink closes the connections that a burst has left behind.
func (p *pool) shrink() {
	p.closeIdle(func(s *shelf, c connection) bool {
		return time.Since(c.idleSince) >= idleLife && float64(s.open) > allowance(p.sessions, p.shelvesInUse())
	})
}

// closeIdle asks about each idle connection under the pool's mutex, the longest idle first.
func (p *pool) closeIdle(unwanted func(*shelf, connection) bool) {
	var closing []connection
	p.mu.Lock()
	for i := range p.shelves {
		s := &p.shelves[i]
		s.idle = slices.DeleteFunc(s.idle, func(c connection) bool {
			if !unwanted(s, c) {
				return false
			}
			s.open--
			closing = append(closing, c)
			return true
		})
	}
	p.mu.Unlock()
	for i := range closing {
		closing[i].close()
	}
}

// trim trims the statement caches of idle connections. Each is off its shelf meanwhile, so that no borrower waits for a server.
func (p *pool) trim() {
	for {
		s, c := p.takeOverfull()
		if s == nil {
			return
		}
		if !c.settle(context.Background()) {
			c.close()
			p.remove(s)
			continue
		}
		c.kept.trim()
		p.mu.Lock()
		i, _ := slices.BinarySearchFunc(s.idle, c.idleSince, func(other connection, t time.Time) int { return other.idleSince.Compare(t) })
		s.idle = slices.Insert(s.idle, i, c)
		p.mu.Unlock()
		p.closeIdle(func(_ *shelf, c connection) bool { return c.expired() }) // its session may have closed meanwhile
	}
}

func (p *pool) takeOverfull() (*shelf, connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range p.shelves {
		s := &p.shelves[i]
		if i := slices.IndexFunc(s.idle, func(c connection) bool { return c.kept.overfull() }); i >= 0 {
			return s, s.take(i)
		}
	}
	return nil, connection{}
}
