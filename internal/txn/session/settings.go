package session

import (
	"context"
	"slices"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

const maxSettings = 256

// Set runs a session setting at home and on every open connection, and keeps it
// for those that open later.
func (s *Session) Set(ctx context.Context, st Statement) error {
	settings := slices.DeleteFunc(slices.Clone(s.settings), func(old Statement) bool { return old.SQL == st.SQL || old.SQL == s.pin })
	if len(settings) >= maxSettings {
		return refusal.Size.Errorf("",
			"a connection keeps at most %d different SET statements; bind their values, or put them in the DSN", maxSettings)
	}
	for _, l := range s.Links.all {
		if l.busy {
			return l.open(ctx)
		}
	}
	home := s.Links.home()
	if err := home.open(ctx); err != nil {
		return err
	}
	if err := home.variables.set(ctx, st); err != nil {
		return err
	}
	home.noteRequest(&st, false)
	s.checksKeys = nil
	s.ForgetHeld()
	if s.request.Asks&(classify.SetsInsertID|classify.InsertIDVariable) != 0 {
		s.diagnostics.outdated &^= classify.InsertID
		s.diagnostics.zeroed, home.inserter = false, home
	}
	if err := s.learnIsolation(ctx, st.SQL); err != nil {
		s.abandon(home, err)
		return err
	}
	st.Args = slices.Clone(st.Args)
	for i, arg := range st.Args {
		if buffer, ok := arg.Value.([]byte); ok {
			st.Args[i].Value = slices.Clone(buffer) // the caller may reuse it
		}
	}
	added := []Statement{st}
	if s.pin != "" || classify.LeavesToServer(s.Fleet.Dialect, st.SQL, st.Args) {
		answer, err := home.value(ctx, dialect.PinQuery(s.Fleet.Dialect))
		if err != nil {
			s.abandon(home, err)
			return err
		}
		s.pin = dialect.Pin(s.Fleet.Dialect, answer)
		added = append(added, Statement{SQL: s.pin})
	}
	s.settings = append(settings, added...)
	return s.spread(ctx, added)
}

// spread runs new settings on the open connections other than home's.
func (s *Session) spread(ctx context.Context, added []Statement) (failure error) {
	for _, l := range s.Links.all[1:] {
		if l.conn == nil {
			continue
		}
		err := l.checkBreaker()
		for i := 0; err == nil && i < len(added); i++ {
			err = l.variables.set(ctx, added[i])
		}
		if err == nil {
			continue
		}
		s.abandon(l, err)
		if l.branch != nil {
			failure = err
		}
	}
	return failure
}

// abandon closes a connection whose settings are not those that are kept. Its next one replays them, or fails as this did.
func (s *Session) abandon(l *link, cause error) {
	l.drop(cause)
	if l.branch != nil {
		s.Tx.current.fail(cause)
	}
}

// Settings returns the statements that Set has kept, in order.
func (s *Session) Settings() []Statement { return s.settings }

func (v *variables) set(ctx context.Context, st Statement) error {
	l := v.link
	l.kept.clear() // a kept statement holds on to the settings it was prepared under
	l.pinned, st.Database = true, l.database
	_, err := l.exec(ctx, &st)
	return err
}

// replayOnce gives the session's settings to a connection that is new to them.
func (v *variables) replayOnce(ctx context.Context) error {
	if v.link.pinned {
		return nil
	}
	return v.replay(ctx, v.link.session.settings)
}

func (v *variables) replay(ctx context.Context, settings []Statement) error {
	for _, st := range settings {
		if err := v.set(ctx, st); err != nil {
			v.link.drop(nil)
			return err
		}
	}
	return nil
}
