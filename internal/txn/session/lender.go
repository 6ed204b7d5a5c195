package session

import (
	"context"
	"database/sql/driver"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Lender implements control.Lender. Where database/sql would take the session back and let it forget
// its last statement, a lender first moves what SQL can ask about that into the session's diagnostics.
type Lender struct {
	session *Session
	// keeps is set once home's connection may hold a user variable, a named lock or a temporary table.
	keeps bool
	// inquires is set once the user has asked for warnings or found rows, which cannot be moved.
	inquires bool
	resting  bool // the pool does not count the session

	// These are of the last statement.
	rowCount      int64
	known, counts bool
}

// NewLender takes a session that has run nothing.
func NewLender(s *Session) *Lender {
	s.diagnostics.set(classify.InsertID, true) // a connection from the pool has another session's
	return &Lender{session: s, known: true}
}

// Note follows each statement.
func (l *Lender) Note(ctx context.Context, text string, result driver.Result, err error) {
	req := Request{Result: classify.Scan(l.session.dialect().Syntax, text, nil)}
	l.counts = req.CountsRows
	l.inquires = l.inquires || req.CountsRows || req.Asks&(classify.Warnings|classify.FoundRows) != 0
	l.keeps = l.keeps || l.leavesState(ctx, &req)
	l.rowCount, l.known = affected(Outcome{Result: result, Err: err})
	if req.Verb == classify.Read || err != nil {
		l.rowCount, l.known = -1, true
	}
}

// leavesState is Request.pins without its doubts about DDL and the less common built-in functions.
func (l *Lender) leavesState(ctx context.Context, req *Request) bool {
	s := l.session
	switch syntax := s.dialect().Syntax; {
	case req.Verb == classify.Other:
		return !slices.Contains([]string{"EXPLAIN", "LOAD", "CHECKSUM"}, classify.Keyword(syntax, req.Text))
	case !req.Stateful, req.Verb == classify.Define:
		return false
	default:
		lexer := sqltext.NewLexer(syntax, req.Text)
		for t := lexer.Next(); t.Kind != sqltext.End; t = lexer.Next() {
			ofUser := t.Kind == sqltext.Variable && !strings.HasPrefix(t.Text, "@@")
			if ofUser || t.IsAny("NEXTVAL", "NEXT") || t.IsName() && strings.EqualFold(t.Unquoted(), "GET_LOCK") {
				return true
			}
		}
	}
	return s.routines.mayWrite(ctx, s.Fleet, s.Links.home().database, req)
}

// Lost implements control.Lender.
func (l *Lender) Lost() bool { return l.keeps && l.session.Links.home().lost != nil }

// Release implements control.Lender.
func (l *Lender) Release() {
	s := l.session
	if s.Engaged() {
		return
	}
	for _, link := range s.Links.all {
		atHome := link == s.Links.home()
		if atHome && l.keeps {
			link.stateful = true
			continue
		}
		link.lost = nil
		if link.conn == nil || !l.inquires && (!atHome || !l.holdsInsertID()) {
			l.release(link)
		}
	}
}

func (l *Lender) holdsInsertID() bool {
	return l.session.diagnostics.outdated&classify.InsertID == 0
}

// release gives a link's connection back, unless it has the session's settings.
func (l *Lender) release(link *link) {
	s := l.session
	if d := &s.diagnostics; link == s.Links.home() {
		if l.holdsInsertID() {
			d.set(classify.InsertID, false) // it has gone with a connection that broke
		}
		l.takeRowCount()
		d.outdated |= classify.FoundRows | classify.Warnings
	}
	link.stateful, link.unchecked = false, true
	if link.conn != nil && len(s.settings) == 0 {
		link.pinned = false
		link.kept.trim()
		link.giveBack()
	}
}

func (l *Lender) takeRowCount() {
	if d := &l.session.diagnostics; d.outdated&classify.RowCount == 0 {
		d.rowCount = l.rowCount
		d.set(classify.RowCount, l.known)
	}
}

// Rest implements control.Lender.
func (l *Lender) Rest(ctx context.Context) {
	s := l.session
	if s.Engaged() || l.resting {
		return
	}
	holds := false
	for _, link := range s.Links.all {
		if link.conn == nil {
			continue
		}
		if link == s.Links.home() && (l.keeps || l.counts) || l.hasWarnings(ctx, link) {
			holds = true
			continue
		}
		if link == s.Links.home() && l.holdsInsertID() {
			l.readInsertID(ctx, link)
		}
		l.release(link)
		link.drop(nil) // its next connection is given the settings again
		link.lost = nil
	}
	if !holds {
		l.resting = true
		s.pool.count(-1)
	}
}

func (l *Lender) hasWarnings(ctx context.Context, link *link) bool {
	if link.request != l.session.diagnostics.last || link.warningsLost {
		return false
	}
	count, err := link.value(ctx, "SHOW COUNT(*) WARNINGS")
	l.takeRowCount() // the question has replaced it
	return err == nil && count != "0"
}

func (l *Lender) readInsertID(ctx context.Context, home *link) {
	d := &l.session.diagnostics
	text, _ := home.value(ctx, "SELECT LAST_INSERT_ID()")
	id, err := strconv.ParseInt(text, 10, 64)
	d.set(classify.InsertID, err == nil && (id != 0 || !d.zeroed))
	d.insertID, d.zeroed = id, false
}

// Wake implements control.Lender.
func (l *Lender) Wake() {
	if l.resting {
		l.resting = false
		l.session.pool.count(1)
	}
}

// count changes the number of sessions for which the pool keeps connections.
func (p *pool) count(change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sessions += change
}
