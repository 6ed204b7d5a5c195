package session

import (
	"context"
	"database/sql/driver"
	"fmt"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/control"
)

// Request is a user's statement, which may become many Statements.
type Request struct {
	classify.Result
	// Routed is set if it names a sharded table, and Direct if it runs under WithDatabase.
	Routed, Direct bool
	// Torn is set if its reads need not be whole.
	Torn bool
	// WritesHome is set if it is routed for what it reads, and writes an unsharded table.
	WritesHome bool
}

// Outcome is how a request ended.
type Outcome struct {
	// Result is nil for a query, and on an error.
	Result driver.Result
	// Generated is set if Result's LastInsertId tells of IDs that the library made, and is not a server's own.
	Generated bool
	Err       error
}

// diagnostics is what SQL can ask about earlier statements, such as ROW_COUNT().
// The question goes home, whose connection knows only what ran there. So the
// session notes where home is out of date, and then supplies the value or refuses.
type diagnostics struct {
	session *Session
	// outdated are the facts for which home's own answer would be wrong.
	outdated classify.Facts
	// unknown are those for which the session has no value either.
	unknown            classify.Facts
	insertID, rowCount int64
	// zeroed is set while home's LAST_INSERT_ID() is 0 in place of an unknown ID.
	zeroed bool
	// serial numbers the requests, and last is the latest that counts as a statement.
	serial, last uint64
}

// Before begins a request. Unless it fails, After must follow.
func (s *Session) Before(ctx context.Context, req Request) error {
	if !s.Engaged() {
		s.Links.giveBackBefore(&req)
	}
	asks := req.Asks &^ s.diagnostics.outdated & (classify.RowCount | classify.FoundRows | classify.Warnings)
	if req.Direct {
		asks, req.Asks = req.Asks, 0 // that database answers for itself
	} else if req.Routed && req.Asks&^(classify.InsertID|classify.SetsInsertID) != 0 {
		return refusal.Session.Errorf(req.Mention,
			"each database would answer for its own last statement; read the value first, and pass it as an argument")
	}
	if err := s.Tx.noteRollbacks(ctx, &req); err != nil {
		s.Tx.rollbackIfFailed(ctx)
		return err
	}
	s.ctx, s.request, s.serving = ctx, req, true
	s.needsOwn = !req.Routed && (asks != 0 || req.pins())
	s.diagnostics.serial++
	return nil
}

// After ends a request, though its rows may still be open.
func (s *Session) After(out Outcome) {
	s.Tx.rollbackIfFailed(s.ctx)
	d, req := &s.diagnostics, &s.request
	switch sqlite := s.dialect().SQLite; {
	case !req.Routed && s.Links.home().request == d.serial:
		d.ranAtHome(req, out, sqlite)
	case sqlite:
		d.ranOnSQLite(req, out)
	default:
		d.ranElsewhere(req, out)
	}
	if req.Routed && req.Inserts && out.Err == nil {
		d.inserted(out, control.GeneratedIn(s.ctx), s.dialect().SQLite)
	}
	s.clock.several, s.clock.at = false, ""
	s.ctx, s.request, s.serving, s.needsOwn = context.Background(), Request{}, false, false
}

func (d *diagnostics) ranAtHome(req *Request, out Outcome, sqlite bool) {
	d.last = d.serial
	d.outdated &^= classify.Warnings
	if !sqlite || req.Verb == classify.Write {
		d.outdated &^= classify.RowCount
	}
	if req.Verb == classify.Read && req.Asks&classify.Warnings == 0 && out.Err == nil {
		d.outdated &^= classify.FoundRows
	}
	if sqlite && req.Inserts && out.Err == nil {
		if n, known := affected(out); n > 0 || !known {
			d.outdated &^= classify.InsertID
		}
	}
}

func (d *diagnostics) ranElsewhere(req *Request, out Outcome) {
	d.last = d.serial
	d.outdated |= classify.Warnings
	if req.Verb == classify.Read && req.CountsRows && out.Err == nil {
		d.outdated &^= classify.FoundRows // SQL_CALC_FOUND_ROWS runs at home or not at all
	} else if req.Verb != classify.Savepoint {
		d.outdated |= classify.FoundRows
	}
	n, known := affected(out)
	if req.Verb == classify.Read || out.Err != nil {
		n, known = -1, true
	}
	d.rowCount = n
	d.set(classify.RowCount, known)
}

// ranOnSQLite follows changes(), which only writes move.
func (d *diagnostics) ranOnSQLite(req *Request, out Outcome) {
	if req.Verb == classify.Write {
		n, known := affected(out)
		d.rowCount = n
		d.set(classify.RowCount, known)
		d.outdated |= classify.TotalChanges
	}
}

func affected(out Outcome) (n int64, known bool) {
	if out.Result == nil || out.Err != nil {
		return 0, false
	}
	n, err := out.Result.RowsAffected()
	return n, err == nil
}

// inserted notes an insert into a sharded table. On MySQL an ID that the user gave changes nothing.
func (d *diagnostics) inserted(out Outcome, byPlugin *control.Generated, sqlite bool) {
	n, known := affected(out)
	switch {
	case known && n == 0 && (sqlite || byPlugin != nil || !out.Generated): // though id = LAST_INSERT_ID(id) needs no change
	case byPlugin != nil:
		d.insertID = byPlugin.ID
		d.set(classify.InsertID, byPlugin.ID != 0)
	case !known:
		d.set(classify.InsertID, false)
	case out.Generated:
		if id, err := out.Result.LastInsertId(); id != 0 || err != nil || sqlite {
			d.insertID = id
			d.set(classify.InsertID, id != 0)
		}
	case sqlite:
		d.set(classify.InsertID, false)
	}
}

// set notes that home's answer is out of date, and whether the session has the right one.
func (d *diagnostics) set(fact classify.Facts, known bool) {
	d.outdated |= fact
	d.unknown |= fact
	if known {
		d.unknown &^= fact
	}
}

// noteRequest notes that a link runs one of the request's statements. More is set if others will follow it.
func (l *link) noteRequest(st *Statement, more bool) {
	serial := l.session.diagnostics.serial
	l.warningsLost = l.request == serial || more || len(st.Tables) > 1
	l.request = serial
	l.foreignWarnings = l.foreignWarnings && st.Tables == nil && !l.session.request.NeedsHome
}

// supply changes a statement that asks about earlier ones, so that its answer is right.
func (d *diagnostics) supply(ctx context.Context, st *Statement) error {
	s := d.session
	req := &s.request
	if req.Asks != 0 {
		st.Replica = false
	}
	if st.Database != s.Links.home().database {
		return nil
	}
	st.Verbatim = st.Verbatim || st.Writes && req.WritesHome // so home makes its IDs, and fires its triggers
	if !st.Verbatim {
		return nil
	}
	if err := d.clearForeignWarnings(ctx); err != nil {
		return err
	}
	if err := d.noteForeignID(ctx); err != nil || d.outdated == 0 && !d.zeroed {
		return err
	}
	stale := req.Asks & d.outdated
	switch {
	case stale&classify.FoundRows != 0:
		return refusal.Session.Errorf("", "FOUND_ROWS() cannot tell of a statement on a sharded table; count its rows with COUNT(*)")
	case stale&classify.TotalChanges != 0:
		return refusal.Session.Errorf("", "total_changes() cannot count changes to sharded tables; add up sql.Result.RowsAffected")
	case stale&classify.Warnings != 0:
		return d.forward(st)
	}
	if stale&classify.RowCount != 0 {
		const advice = "the last statement's row count is not known here; use sql.Result.RowsAffected, or select it in a column of its own"
		if err := d.substitute(st, classify.RowCount, d.rowCount, advice); err != nil {
			return err
		}
	}
	if !s.dialect().SQLite {
		return d.sendInsertID(ctx, stale)
	}
	if stale&classify.InsertID != 0 {
		return d.substitute(st, classify.InsertID, d.insertID, unknownID)
	}
	return nil
}

// noteForeignID keeps a question about LAST_INSERT_ID() from reading what another session has left on home's connection.
func (d *diagnostics) noteForeignID(ctx context.Context) error {
	asks, home := d.session.request.Asks, d.session.Links.home()
	if asks&(classify.InsertID|classify.InsertIDVariable) == 0 {
		return nil
	}
	if err := home.open(ctx); err != nil {
		return err
	}
	if home.inserter != nil && home.inserter != home {
		d.outdated |= classify.InsertID
	}
	return nil
}

// clearForeignWarnings keeps another session's warnings from outlasting a statement that names no table.
func (d *diagnostics) clearForeignWarnings(ctx context.Context) error {
	s, home := d.session, d.session.Links.home()
	clearing := s.dialect().ClearWarnings()
	if clearing == "" || s.request.NeedsHome || s.request.Verb == classify.Write || s.request.Asks&^classify.Warnings != 0 {
		return nil
	}
	if err := home.open(ctx); err != nil || !home.foreignWarnings {
		return err
	}
	home.foreignWarnings = false
	return home.control(ctx, clearing)
}

const unknownID = "the ID of the last insert is not known here; insert one row with Exec and its ID left out, or use Cluster.NewID"

func (d *diagnostics) substitute(st *Statement, fact classify.Facts, value int64, advice string) error {
	sql, ok := classify.Substitute(d.session.dialect().Syntax, st.SQL, fact, value)
	if !ok || d.unknown&fact != 0 {
		return refusal.Session.Errorf("", "%s", advice)
	}
	st.SQL, st.Binary, st.Prepared = sql, st.Prepared != nil, nil
	return nil
}

// forward sends a question about warnings to the one connection that ran the last statement.
func (d *diagnostics) forward(st *Statement) error {
	s := d.session
	var ran []*link
	for _, l := range s.Links.all {
		if l.request == d.last {
			ran = append(ran, l)
		}
	}
	if len(ran) == 1 && ran[0].conn == nil {
		s.pool.lend(ran[0], true)
		if !ran[0].settle(s.ctx) {
			ran[0].drop(nil)
		}
	}
	if req := s.request; len(ran) != 1 || ran[0].conn == nil || ran[0].replica || ran[0].warningsLost ||
		req.Asks != classify.Warnings || req.Verb != classify.Read || req.NeedsHome {
		return refusal.Session.Errorf("", "warnings can be read only after a statement for one physical table, by SHOW WARNINGS or "+
			"SELECT @@warning_count alone; use a strict sql_mode, which makes them errors")
	}
	st.Database, st.Prepared = ran[0].database, nil
	s.request.Routed = true // home is no wiser for it
	return nil
}

// sendInsertID tells home the last ID, before a statement that may read or replace it.
// A write may do either, in a trigger or through AUTO_INCREMENT. Home then keeps the value itself.
func (d *diagnostics) sendInsertID(ctx context.Context, stale classify.Facts) error {
	s := d.session
	req, home := &s.request, s.Links.home()
	reads := req.Asks&(classify.InsertID|classify.InsertIDVariable) != 0
	send := d.outdated&classify.InsertID != 0 && (reads || req.Asks&classify.SetsInsertID != 0 || req.Verb == classify.Write ||
		req.Verb == classify.Other || req.Asks == 0 && s.routines.mayHaveCalled(s.Fleet, home.database, req))
	if !send && (!reads || !d.zeroed) {
		return nil
	}
	if req.Asks&^stale&(classify.RowCount|classify.FoundRows|classify.Warnings) != 0 {
		return refusal.Session.Errorf("", "after an insert into a sharded table, read LAST_INSERT_ID() in a statement of its own")
	}
	if err := home.open(ctx); err != nil {
		return err
	}
	if send {
		d.zeroed = d.unknown&classify.InsertID != 0
		if d.zeroed {
			d.insertID = 0
		}
		if err := home.control(ctx, fmt.Sprint("SET last_insert_id = ", d.insertID)); err != nil {
			return err
		}
		d.outdated &^= classify.InsertID
		home.inserter = home
	}
	if !reads || !d.zeroed {
		return nil
	}
	replaced, err := home.value(ctx, "SELECT 1 FROM DUAL WHERE LAST_INSERT_ID() <> 0")
	if err != nil {
		return err
	}
	d.zeroed = replaced == ""
	if !d.zeroed {
		return nil
	}
	return refusal.Session.Errorf("", unknownID)
}
