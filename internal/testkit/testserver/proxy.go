package testserver

import (
	"net"
	"sync"
	"testing"
	"time"
)

// Proxy is a network that can fail, in front of a server that the test started.
type Proxy struct {
	listener net.Listener
	wg       sync.WaitGroup

	mu     sync.Mutex // guards the fields below
	target string
	fault  fault
	delay  time.Duration
	conns  map[net.Conn]struct{}
	trips  *tripCounter // set during RoundTrips
}

type fault int

const (
	healthy fault = iota
	cut
	blackHole
	dropReplies
)

// NewProxy forwards a loopback port to addr until the test ends.
func NewProxy(tb testing.TB, addr string) *Proxy {
	tb.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(tb, err)
	p := &Proxy{listener: l, target: addr, conns: map[net.Conn]struct{}{}}
	p.wg.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			p.wg.Go(func() { p.serve(client) })
		}
	})
	tb.Cleanup(func() {
		l.Close()
		p.Cut()
		p.wg.Wait()
	})
	return p
}

// Addr returns the host and port to connect to in place of the server's.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Redirect sends new connections to addr. Open ones stay with their server, as when a DNS name changes.
func (p *Proxy) Redirect(addr string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = addr
}

// Delay adds d to each round trip, by holding back what clients send.
func (p *Proxy) Delay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = d
}

// Cut closes every connection, and each new one at once.
func (p *Proxy) Cut() { p.set(cut) }

// BlackHole keeps connections open and discards all that is sent, both ways.
func (p *Proxy) BlackHole() { p.set(blackHole) }

// DropReplies lets requests through and discards the server's answers.
func (p *Proxy) DropReplies() { p.set(dropReplies) }

// Restore ends the fault. Connections that lived through it are closed, since
// they may have lost bytes.
func (p *Proxy) Restore() { p.set(healthy) }

func (p *Proxy) set(f fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f == cut || f == healthy && p.fault != healthy {
		for c := range p.conns {
			c.Close()
		}
	}
	p.fault = f
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	p.mu.Lock()
	refused := p.fault == cut
	if !refused {
		p.conns[client], p.conns[server] = struct{}{}, struct{}{}
	}
	p.mu.Unlock()
	if refused {
		return
	}
	p.wg.Go(func() { p.forward(server, client, false) })
	p.forward(client, server, true)
}

func (p *Proxy) forward(to, from net.Conn, replies bool) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		p.mu.Lock()
		f, trips, delay := p.fault, p.trips, p.delay
		p.mu.Unlock()
		if !replies {
			time.Sleep(delay)
		}
		if err == nil && trips != nil && replies {
			trips.reply(from)
		} else if err == nil && trips != nil {
			trips.request(to)
		}
		if err == nil && (f == healthy || f == dropReplies && !replies) {
			_, err = to.Write(buf[:n])
		}
		if err != nil {
			break
		}
	}
	to.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, to)
}
