package session

import (
	"context"
	"database/sql"
	"reflect"
	"slices"
	"sync"
	"time"
)

// Peek calls read with a session whose plain reads see the newest rows, at a level of
// sql.LevelReadCommitted or below. Within the transaction itself such a read could see
// an old snapshot, or fix the snapshot too early for the user's later reads.
func (s *Session) Peek(level sql.IsolationLevel, read func(*Session) error) error {
	return s.side.lend(s.ctx, func(side *Session) (*Session, error) {
		if side != nil && !slices.EqualFunc(side.settings, s.settings, func(a, b Statement) bool { return reflect.DeepEqual(a, b) }) {
			_ = side.Close() // which cannot fail
			side = nil
		}
		if side == nil {
			side = s.Fork()
		}
		side.Links.LeavePool()
		defer side.Links.EnterPool()
		for i, l := range side.Links.all {
			if own := s.Links.all[i]; own.conn != nil && own.thread.Server != l.thread.Server {
				l.drop(nil) // one of them leads to a former primary
			}
		}
		side.parent, side.peeking = s, level
		return side, read(side)
	})
}

// sideSlot holds the one session that all of a cluster's connections take turns to use for Peek. So a job queue
// neither dials for each read nor doubles its connections. Its reads wait for no row lock, so a turn cannot deadlock.
type sideSlot struct {
	once sync.Once
	free chan idleSide
}

// idleSide is the content of a sideSlot. Its session is nil if none is open.
type idleSide struct {
	session *Session
	since   time.Time
}

// sidePatience is the longest turn. A read that takes longer keeps its session to itself, and the next gets a new one.
const sidePatience = time.Second

func (s *sideSlot) init() {
	s.free = make(chan idleSide, 1)
	s.free <- idleSide{}
}

// lend calls use in its turn, with the open session or nil. Use returns the session to keep.
func (s *sideSlot) lend(ctx context.Context, use func(*Session) (*Session, error)) error {
	s.once.Do(s.init)
	var idle idleSide
	select {
	case idle = <-s.free:
	case <-ctx.Done():
		return ctx.Err()
	}
	turn := time.AfterFunc(sidePatience, func() { s.free <- idleSide{} })
	side, err := use(idle.session)
	if turn.Stop() {
		s.free <- idleSide{side, time.Now()}
	} else {
		_ = side.Close() // which cannot fail
	}
	return err
}

func (s *sideSlot) closeIdle(longerThan time.Duration) {
	s.once.Do(s.init)
	select {
	case idle := <-s.free:
		if idle.session != nil && time.Since(idle.since) >= longerThan {
			_ = idle.session.Close() // which cannot fail
			idle.session = nil
		}
		s.free <- idle
	default:
	}
}

// KeepsGapsLocked reports whether the user's transaction may be at a level where a locking read keeps others from inserting.
func (s *Session) KeepsGapsLocked() bool {
	if s.Tx.current == nil || s.Tx.current.implicit {
		return false
	}
	return s.isolation() > sql.LevelReadCommitted
}

// Fork returns a new session with the same settings and NOW(), outside any transaction. The caller closes it.
func (s *Session) Fork() *Session {
	fork := newUnpooled(s.Shared)
	fork.parent, fork.settings = s, slices.Clone(s.settings)
	return fork
}
