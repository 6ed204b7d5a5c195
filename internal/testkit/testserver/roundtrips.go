package testserver

import (
	"net"
	"sync"
	"time"
)

// RoundTrips runs do, and returns the longest chain of round trips through the proxy, over
// all its connections: what do would cost in units of the network's delay.
//
// Replies are held back until the client has been quiet for a while, so that requests which
// do not depend on each other all arrive first. A stalled client or background work can only
// add to the count, so take the least of a few runs.
func (p *Proxy) RoundTrips(do func()) int {
	trips := &tripCounter{asked: map[net.Conn]int{}}
	p.countWith(trips)
	defer p.countWith(nil)
	do()
	trips.mu.Lock()
	defer trips.mu.Unlock()
	return trips.longest
}

func (p *Proxy) countWith(trips *tripCounter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trips = trips
}

const quiet = 15 * time.Millisecond

// tripCounter takes a request to depend on every reply that came before it.
type tripCounter struct {
	mu      sync.Mutex       // guards the fields below
	asked   map[net.Conn]int // the length of the chain that each server connection's reply will end
	longest int
	// lastNew is the time of the latest request that was the first of its length on its connection.
	lastNew time.Time
}

func (c *tripCounter) request(server net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.asked[server] <= c.longest {
		c.asked[server], c.lastNew = c.longest+1, time.Now()
	}
}

// reply holds back a reply that would lengthen the chain.
func (c *tripCounter) reply(server net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.asked[server] > c.longest && time.Since(c.lastNew) < quiet {
		c.mu.Unlock()
		time.Sleep(time.Millisecond)
		c.mu.Lock()
	}
	c.longest = max(c.longest, c.asked[server])
}
