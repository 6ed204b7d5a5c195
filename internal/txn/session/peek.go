package session

import (
	"context"
	"database/sql"
	"slices"
	"strings"
)

// Peek calls read with a session whose plain reads see the newest rows, at a level of
// sql.LevelReadCommitted or below. Within the transaction itself such a read could see
// an old snapshot, or fix the snapshot too early for the user's later reads.
//
// The side session stays open with this one, so that a job queue does not dial for each claim.
func (s *Session) Peek(level sql.IsolationLevel, read func(*Session) error) error {
	sameSettings := func(a, b Statement) bool {
		return a.SQL == b.SQL && len(a.Args) == 0 || a.SQL == b.SQL && &a.Args[0] == &b.Args[0]
	}
	if s.side != nil && !slices.EqualFunc(s.side.settings, s.settings, sameSettings) {
		s.closeSide()
	}
	if s.side == nil {
		s.side = s.Fork()
	}
	side := s.side
	side.Resume()
	defer side.Park()
	for i, l := range side.links {
		if own := s.links[i]; own.conn != nil && own.thread.Run != l.thread.Run {
			l.drop(nil) // it leads to a former primary
		}
	}
	side.peeking = level
	return read(side)
}

func (s *Session) closeSide() {
	if s.side != nil {
		_ = s.side.Close() // which cannot fail
		s.side = nil
	}
}

// Serializable reports whether the transaction was begun at that level.
func (s *Session) Serializable() bool {
	return s.tx != nil && sql.IsolationLevel(s.tx.opts.Isolation) == sql.LevelSerializable
}

// applyPeeking gives a link of a side session its isolation level.
func (l *link) applyPeeking(ctx context.Context) error {
	level := l.session.peeking
	if l.peeking == level {
		return nil
	}
	statements := []string{"SET SESSION TRANSACTION ISOLATION LEVEL " + strings.ToUpper(level.String())}
	if l.peeking == sql.LevelDefault {
		// It must not queue for long behind DDL that waits for the user's own transaction.
		statements = append(statements, "SET SESSION lock_wait_timeout = 1")
	}
	err := l.control(ctx, statements...)
	if err == nil {
		l.peeking = level
	}
	return err
}
