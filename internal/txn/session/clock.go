package session

import (
	"context"
	"database/sql/driver"
	"fmt"
	"io"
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
	return slices.ContainsFunc(s.links, func(l *link) bool { return l.pinnedAt != "" && l.conn != nil })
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
	for _, l := range s.links {
		if l.pinnedAt != "" && l.conn != nil && !l.busy && !l.endpoint.Hung() {
			wg.Go(func() { _ = l.pin(ctx, "") }) // a lost connection has failed its transaction
		}
	}
	wg.Wait()
}

// applyClock gives a link the time that a statement must see.
func (l *link) applyClock(ctx context.Context, st *Statement) error {
	s := l.session
	c := &s.clock
	if s.parent != nil {
		c = &s.parent.clock
	}
	if !c.several || s.clockDenied.Load() {
		return l.pin(ctx, "")
	}
	if !c.named && (!st.Writes || !s.Fleet.Timestamps.WritesClock(ctx, st.Database, st.Tables)) {
		if l.pinnedAt == "" || l.pinnedAt == c.time() {
			return nil
		}
		return l.pin(ctx, "") // a view or stored function would see the time of an earlier request
	}
	at, err := c.read(ctx, l)
	if err != nil {
		return err
	}
	if err = l.pin(ctx, at); !dialect.IsDenied(err) && !dialect.IsReadOnly(err) {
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
	if err := l.pin(ctx, ""); err != nil {
		return "", err
	}
	const query = "SELECT CONCAT(CAST(@@timestamp AS DECIMAL(20, 6))) LIMIT 1"
	rows, err := l.query(ctx, &Statement{Database: l.database, SQL: query, control: true})
	if err != nil {
		return "", err
	}
	defer rows.Close()
	row := make([]driver.Value, 1)
	if err := rows.Next(row); err != nil {
		return "", err
	}
	at := fmt.Sprintf("%s", row[0])
	// Reading to the end keeps the wait under ctx, which Close does not.
	if err := rows.Next(row); err != io.EOF { //nolint:errorlint // a driver's Next returns it bare
		return "", err
	}
	c.at = at
	return at, nil
}

// pin stops the connection's clock at a time or, if that is empty, gives it back to the user's settings.
func (l *link) pin(ctx context.Context, at string) error {
	if l.pinnedAt == at {
		return nil
	}
	statement := "SET timestamp = DEFAULT"
	if at != "" {
		statement = "SET timestamp = " + at
	}
	if err := l.control(ctx, statement); err != nil {
		return err
	}
	l.pinnedAt = at
	setsClock := func(st Statement) bool { return strings.Contains(strings.ToLower(st.SQL), "timestamp") }
	if at == "" && slices.ContainsFunc(l.session.settings, setsClock) {
		return l.replay(ctx)
	}
	return nil
}
