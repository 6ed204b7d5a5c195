package deadlock

import (
	"cmp"
	"slices"
)

// threadID names a connection of any process.
type threadID struct {
	id     int64
	server string
}

// global is a global transaction that waits, of any process.
type global struct {
	// began is in Unix microseconds, by its own process's clock. All that matters is that everyone sees the same order.
	began   int64
	name    string
	threads []threadID
}

func (m global) compare(other global) int {
	return cmp.Or(cmp.Compare(m.began, other.began), cmp.Compare(m.name, other.name))
}

// merge joins the parts that different servers know of each global transaction, and puts the oldest first.
func merge(parts []global) (globals []global) {
	slices.SortFunc(parts, global.compare)
	for _, part := range parts {
		if last := len(globals) - 1; last >= 0 && globals[last].compare(part) == 0 {
			globals[last].threads = slices.Concat(globals[last].threads, part.threads)
		} else {
			globals = append(globals, part)
		}
	}
	return globals
}

// wait says that a thread cannot go on until a transaction on the same server ends.
// A thread that is blocked by several has a wait for each.
type wait struct {
	id     waitID
	waiter threadID
	// holders has one ID if the server names the transaction. Otherwise it has all that it could be.
	holders []int64
}

// waitID is the same in two readings only if the wait lasted from one to the other.
type waitID struct {
	waiter  int64
	request string
	holder  uint64
}

// node is a thread of the wait-for graph.
type node struct {
	owner *party
	waits []*edge
	seen  int // the last search that reached it
}

// party is a global transaction, or the local one of a thread that belongs to none.
type party struct {
	nodes    []*node
	blocks   []*edge // those of which it may be the holder
	pending  int     // its own edges that are not released
	linked   bool    // a search may cross from one of its threads to the others
	finished bool    // it can end, or has been chosen as a victim
}

type edge struct {
	waiter   *party
	holders  []*node
	released bool // it may end without help
}

type graph struct {
	nodes    map[threadID]*node
	parties  []*party // the global transactions in order, then the rest
	searches int
}

// victims names one global transaction in each deadlock. They are given oldest first.
//
// It links the threads of each in that order, and the one whose linking closes a
// cycle is the victim. So that is the youngest of those that carry the cycle from one
// database to another, and never one that only queues for a row within it.
func victims(globals []global, waits []wait) (names []string) {
	g := newGraph(globals, waits)
	for _, p := range g.parties {
		if p.pending == 0 {
			p.finish()
		}
	}
	for i, m := range globals {
		p := g.parties[i]
		p.linked = true
		if !p.finished && g.inCycle(p) {
			names = append(names, m.name)
			p.finish()
		}
	}
	return names
}

func newGraph(globals []global, waits []wait) *graph {
	g := &graph{nodes: map[threadID]*node{}}
	for _, m := range globals {
		g.add(m.threads...)
	}
	for _, w := range waits {
		from := g.node(w.waiter)
		e := &edge{waiter: from.owner}
		for _, id := range w.holders {
			// Branches of one transaction lock different databases, so among several suspects they are not the one.
			if to := g.node(threadID{id: id, server: w.waiter.server}); to.owner != from.owner || len(w.holders) == 1 {
				e.holders, to.owner.blocks = append(e.holders, to), append(to.owner.blocks, e)
			}
		}
		if len(e.holders) > 0 {
			from.waits = append(from.waits, e)
			from.owner.pending++
		}
	}
	return g
}

func (g *graph) add(threads ...threadID) {
	p := &party{}
	for _, thread := range threads {
		g.nodes[thread] = &node{owner: p}
		p.nodes = append(p.nodes, g.nodes[thread])
	}
	g.parties = append(g.parties, p)
}

func (g *graph) node(thread threadID) *node {
	if g.nodes[thread] == nil {
		g.add(thread)
	}
	return g.nodes[thread]
}

// finish releases all that may be waiting for p, and so on. What is never released
// is sure to wait for ever, even where the holder of a lock is only suspected.
func (p *party) finish() {
	if p.finished {
		return
	}
	p.finished = true
	for _, e := range p.blocks {
		if !e.released {
			e.released = true
			e.waiter.pending--
			if e.waiter.pending == 0 {
				e.waiter.finish()
			}
		}
	}
}

// inCycle reports whether waits that are not released lead from p back to p.
func (g *graph) inCycle(p *party) bool {
	g.searches++
	for stack := slices.Clone(p.nodes); len(stack) > 0; {
		n := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if n.seen == g.searches {
			continue
		}
		n.seen = g.searches
		if n.owner.linked {
			stack = append(stack, n.owner.nodes...)
		}
		for _, e := range n.waits {
			if e.released {
				continue
			}
			if slices.ContainsFunc(e.holders, func(holder *node) bool { return holder.owner == p }) {
				return true
			}
			stack = append(stack, e.holders...)
		}
	}
	return false
}
