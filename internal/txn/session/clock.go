package session

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// clock gives the statements of one request one NOW(), through the session variable
// timestamp. Unlike a rewrite of the text, that also reaches column defaults and ON UPDATE.
type clock struct {
	several bool // the request sends more than one statement
	named   bool // its text reads the clock

	mu sync.Mutex // guards at, while reads start in parallel
	at string     // a server's @@timestamp; empty until a statement needs it
}

// ShareClock says that the request will send several statements. If they read the
// clock they will all get one time, and ReleaseClock should follow.
func (s *Session) ShareClock() {
	if s.parent == nil && s.serving && !s.dialect().InProcess() {
		s.clock.several, s.clock.named = true, s.request.Clock
	}
}

// ClockPinned reports whether ReleaseClock has anything to do.
func (s *Session) ClockPinned() bool {
	return slices.ContainsFunc(s.Links.all, func(l *link) bool { return l.variables.pinnedAt != "" && l.conn != nil })
}

// ReleaseClock lets time run again once a request's rows are closed, so that the next
// statement need not. A link that it cannot reach is put right at its next use.
func (s *Session) ReleaseClock(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	ctx, cancel := withGrace(ctx, stepTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, l := range s.Links.all {
		if l.variables.pinnedAt != "" && l.conn != nil && !l.busy && !l.endpoint.Hung() {
			wg.Go(func() { _ = l.variables.pin(ctx, "") }) // a lost connection has failed its transaction
		}
	}
	wg.Wait()
}

// applyClock gives a link the time that a statement must see.
func (v *variables) applyClock(ctx context.Context, st *Statement) error {
	s := v.link.session
	c := &s.clock
	if s.parent != nil {
		c = &s.parent.clock
	}
	if !c.several || s.clockDenied.Load() {
		return v.pin(ctx, "")
	}
	if !c.named && (!st.Writes || !s.Fleet.Timestamps.WritesClock(ctx, st.Database, st.Tables)) {
		if v.pinnedAt == "" || v.pinnedAt == c.time() {
			return nil
		}
		return v.pin(ctx, "") // a view or stored function would see the time of an earlier request
	}
	at, err := c.read(ctx, v.link)
	if err != nil {
		return err
	}
	err = v.pin(ctx, at)
	if !dialect.IsDenied(err) && !dialect.IsReadOnly(err) {
		return err
	}
	if !s.clockDenied.Swap(true) {
		s.Fleet.Log.WarnContext(ctx, "snowshard: each physical table will have its own NOW(); turn secure_timestamp off", "error", err)
	}
	return nil
}

func (c *clock) time() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.at
}

// read asks the first server that the request reaches, so that the app's own clock plays no part.
func (c *clock) read(ctx context.Context, l *link) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.at != "" {
		return c.at, nil
	}
	if err := l.variables.pin(ctx, ""); err != nil {
		return "", err
	}
	at, err := l.value(ctx, "SELECT CONCAT(CAST(@@timestamp AS DECIMAL(20, 6))) LIMIT 1")
	if err == nil {
		c.at = at
	}
	return at, err
}

// pin stops the connection's clock at a time or, if that is empty, gives it back to the user's settings.
func (v *variables) pin(ctx context.Context, at string) error {
	if v.pinnedAt == at {
		return nil
	}
	statement := "SET timestamp = DEFAULT"
	if at != "" {
		statement = "SET timestamp = " + at
	}
	if err := v.link.control(ctx, statement); err != nil {
		return err
	}
	v.pinnedAt = at
	setsClock := func(st Statement) bool { return strings.Contains(strings.ToLower(st.SQL), "timestamp") }
	settings := v.link.session.settings
	if at != "" || !slices.ContainsFunc(settings, setsClock) {
		return nil
	}
	setsID := func(st Statement) bool {
		return !setsClock(st) && strings.Contains(strings.ToLower(st.SQL), "last_insert_id")
	}
	return v.replay(ctx, slices.DeleteFunc(slices.Clone(settings), setsID))
}
