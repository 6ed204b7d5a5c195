package fleet

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
)

// Clock tells which periods have begun. It has three witnesses: home's clock, this process's, and the catalog,
// whose periods were made one ahead of the present. Its answers hold as long as either clock is right.
type Clock struct {
	given   func() time.Time // replaces both clocks, unless it is nil
	last    atomic.Pointer[clockReading]
	reached atomic.Int64 // the highest Present.Earliest so far, in Unix seconds
}

type clockReading struct {
	home  time.Time
	taken time.Time // its monotonic part lets home's time run on, whatever this process's clock does
	begun time.Time // the start of the newest period that the catalog shows to have begun
}

const (
	// sameTime is the difference that is none, since home tells whole seconds.
	sameTime = 2 * time.Second
	// maxSkew is the difference at which one of the clocks is plainly wrong.
	maxSkew = time.Hour
)

// observe takes in a reading of the catalog and of home's clock.
func (c *Clock) observe(cat *catalog.Catalog, home time.Time) {
	r := &clockReading{home: home, taken: time.Now()}
	for _, t := range cat.Tables {
		r.begun = later(r.begun, t.Period.Start(t.Last-1))
	}
	c.last.Store(r)
}

func (c *Clock) read() (own, home time.Time) {
	if c.given != nil {
		own = c.given()
		return own, own
	}
	r, now := c.last.Load(), time.Now()
	own, home = now.Round(0), r.home.Add(now.Sub(r.taken))
	if own.Sub(home).Abs() < sameTime {
		return own, own
	}
	return own, home
}

// Present bounds the true time.
func (c *Clock) Present() catalog.Present {
	slow, fast := c.read()
	if fast.Before(slow) {
		slow, fast = fast, slow
	}
	begun := c.last.Load().begun
	earliest := later(slow, begun)
	if earliest.After(fast) {
		earliest = fast // both clocks contradict the catalog
	}
	reached := c.reached.Load()
	if earliest.Unix() > reached {
		c.reached.CompareAndSwap(reached, earliest.Unix())
	}
	return catalog.Present{Earliest: earliest, Latest: later(later(fast, begun), time.Unix(reached, 0))}
}

// Now is a time that has surely come.
func (c *Clock) Now() time.Time { return c.Present().Earliest }

// Lead is how far this process's clock is ahead of home's.
func (c *Clock) Lead() time.Duration {
	own, home := c.read()
	return own.Sub(home)
}

// Check fails if one of the clocks is plainly wrong.
func (c *Clock) Check() error {
	own, home := c.read()
	if own.Sub(home).Abs() <= maxSkew {
		return nil
	}
	return fmt.Errorf("this process's clock reads %s and home's %s; correct whichever is wrong",
		own.UTC().Format(time.RFC3339), home.UTC().Format(time.RFC3339))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
