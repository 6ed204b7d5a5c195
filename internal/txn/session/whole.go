package session

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/token"
)

// A read is whole if it sees all or nothing of each atomic transaction. Package token gives the test, which is made in one of two ways:
//
//	afterwards   The statements run at once, and bring back the sums of their snapshots, which must agree. See tally.go.
//	             If some cannot, the sums must then still be those that were known before. See confirm.go.
//	beforehand   Each database begins a snapshot, and no statement runs until their sums agree. See agree.go.
//
// The first takes no statement more, or one, and serves tables that are quiet. The second can be repeated cheaply, and at last in a pause.

// Read is a query that may ask several databases.
type Read interface {
	// Stems are those of its sharded tables.
	Stems() []string
	// LooksUp reports whether it may read entries of a global index that is not unique, or of displaced rows.
	LooksUp() bool
	// Stateful reports whether its text changes the connection, as @n := @n + 1 does.
	Stateful() bool
	// Start runs it from the beginning. Locked asks for shared locks, unless it has locks of its own.
	Start(ctx context.Context, locked bool) (Rows, error)
	// Ahead reads the first rows into memory. If those are all, it closes the result that it was given.
	Ahead(Rows) (Rows, error)
	// All reads all rows into memory, and closes the result. It refuses more than a statement may hold.
	All(Rows) (Rows, error)
}

// Sequel says whether a read sends further statements after one.
type Sequel uint8

// The sequels, by how likely it is that the statement's own database is asked again.
const (
	NoSequel Sequel = iota
	Elsewhere
	PerhapsHere
	Here
)

// WholeReads is what a cluster's sessions share for the sake of whole reads.
type WholeReads struct {
	// Repeated counts the reads that took another try, and Paused those of them that paused commits.
	Repeated, Paused atomic.Int64

	known token.Known
	// unrest counts against a table the reads that met a commit which the process did not know of, and tears those that it spoilt.
	unrest, tears  token.Unrest
	hosts          hosts
	warnedOfTokens atomic.Bool
}

type method uint8

const (
	undecided method = iota // until a second database comes in sight
	afterwards
	beforehand
)

// reading is a call of ReadWhole.
type reading struct {
	read Read // nil outside one
	keys []token.Key
	// wanted are the links that earlier attempts have needed.
	wanted []*link
	// cautious is set once a database has been asked again against the odds.
	cautious bool
	// detachable is set if the read may leave its transaction, which holds nothing.
	detachable bool
	// locked is set once it takes shared locks at READ COMMITTED.
	locked bool
	// disturbed is set once it has met a commit that the process did not know of, and torn once that has spoilt a try.
	disturbed, torn bool
	// tallied is set if tallies have decided, which tell nothing of such commits.
	tallied          bool
	repeated, paused bool
	pauses           uint64 // numbers those of the session

	// The rest belongs to one attempt.
	serial uint64
	method method
	moment uint64
	mu     sync.Mutex // guards links and their visits, while statements start in parallel
	links  []*link
}

// visit is what an attempt has done on a link.
type visit struct {
	asked     bool // for rows
	scattered bool // in one step with others, so that its rows come from its own tables
	wantsHold bool // before its next statement
	exposed   bool // has answered outside a snapshot, though it may be asked again
	revisited bool // has then been asked an Exhaustive statement
	// tallies has one for each snapshot in which it has answered, while the attempt is checked afterwards.
	tallies []*tally
	// steps are its statements that may have to run again.
	steps []*step
}

var (
	// errAgain means that the read must start again, with what the attempt has learnt.
	errAgain = errors.New("sharding: the read met a commit over several databases")
	// errApart means that a transaction's snapshots disagree, and cannot be taken again.
	errApart = notStored{errors.New("sharding: this transaction's snapshots hold half of another transaction; run it again, " +
		"or for reading alone begin it at sql.LevelSnapshot")}
)

// ChecksReads reports whether the present request's reads must be whole, and would not be so by themselves.
func (s *Session) ChecksReads() bool {
	tx, level := s.Tx.current, s.isolation()
	switch {
	case !s.serving, s.request.Torn, s.request.Direct, level == sql.LevelReadUncommitted:
		return false
	case s.request.Verb == classify.Write: // which locks what it reads
		return false
	case len(s.Fleet.Databases) < 2, !s.dialect().Transactions().HasXA:
		return false
	case tx != nil && (tx.implicit || tx.snapshot || tx.torn || s.request.Locks || level == sql.LevelSerializable):
		return false
	}
	return s.Fleet.Databases[catalog.Home].WasWritable() // or else the DSNs name replicas, which each lag as they like
}

// AllowTorn exempts all statements of the transaction from the check.
func (c *TxControl) AllowTorn() { c.current.torn = true }

// ReadWhole runs a read until its result is whole. It sends nothing more, and allocates nothing, for one that asks one database once.
func (s *Session) ReadWhole(ctx context.Context, read Read) (rows Rows, err error) {
	r := &s.reading
	if r.read != nil || !s.ChecksReads() {
		return read.Start(ctx, false)
	}
	r.read = read
	defer s.endReading()
	tx := s.Tx.current
	if tx != nil && read.LooksUp() {
		tx.looksUp = true
	}
	switch {
	case tx == nil:
		return s.readAlone(ctx, undecided)
	case s.isolation() == sql.LevelReadCommitted:
		return s.readSteadily(ctx)
	}
	rows, err = s.readBeforehand(ctx)
	if errors.Is(err, errApart) && !s.Tx.current.opts.ReadOnly {
		return s.readLocked(ctx)
	}
	return rows, err
}

func (s *Session) endReading() {
	r := &s.reading
	if r.keys != nil && (s.Tx.current == nil || s.isolation() == sql.LevelReadCommitted) {
		s.tears.Observe(r.keys, r.torn)
		if !r.tallied {
			s.unrest.Observe(r.keys, r.disturbed)
		}
	}
	if r.repeated {
		s.Repeated.Add(1)
	}
	if r.paused {
		s.Paused.Add(1)
	}
	r.read, r.keys, r.wanted, r.links = nil, nil, nil, r.links[:0]
	r.cautious, r.detachable, r.repeated, r.paused = false, false, false, false
	r.disturbed, r.torn, r.tallied, r.locked = false, false, false, false
}

// readAlone is a read outside a transaction.
func (s *Session) readAlone(ctx context.Context, first method) (Rows, error) {
	r := &s.reading
	rows, err := s.attempt(ctx, first)
	if errors.Is(err, errAgain) && r.cautious && !r.disturbed {
		r.wanted, r.repeated = nil, false // it has met no commit
		rows, err = s.attempt(ctx, first)
	}
	switch {
	case !errors.Is(err, errAgain):
		return rows, err
	case s.request.Locks:
		return s.readLocked(ctx)
	}
	return s.readBeforehand(ctx)
}

// readBeforehand ends soon, since an attempt that fails adds a database to those whose snapshots the next takes at once.
func (s *Session) readBeforehand(ctx context.Context) (rows Rows, err error) {
	for range len(s.Fleet.Databases) + 3 {
		rows, err = s.attempt(ctx, beforehand)
		if !errors.Is(err, errAgain) {
			return rows, err
		}
	}
	return nil, notStored{err}
}

// attempt runs the read once.
func (s *Session) attempt(ctx context.Context, m method) (rows Rows, err error) {
	r := &s.reading
	r.serial++
	r.method, r.moment, r.links = m, s.known.Moment(), r.links[:0]
	if m == beforehand {
		err = s.reach(ctx, nil, r.wanted...)
	}
	if err == nil {
		rows, err = r.read.Start(ctx, r.locked)
	}
	returned := slices.ContainsFunc(r.links, (*link).returned)
	if err == nil && (r.locked || returned) {
		rows, err = r.read.All(rows) // since the checks must come after the last
	}
	if r.method == afterwards && (len(r.links) > 1 || len(r.links) == 1 && r.links[0].visit.revisited) {
		rows, err = s.confirm(ctx, rows, err)
	}
	if err == nil && returned {
		rows, err = s.reread(ctx, rows)
	}
	if err != nil && slices.ContainsFunc(r.links, (*link).holds) && (dialect.IsDeadlock(err) || dialect.IsNewerThanSnapshot(err)) {
		err = errAgain // outside a transaction, a server would not have let DDL get in the way
	}
	if errors.Is(err, errAgain) {
		r.repeated = r.repeated || slices.ContainsFunc(r.links, func(l *link) bool { return l.visit.asked })
		r.wanted = append(slices.DeleteFunc(r.wanted, r.has), r.links...)
	}
	return s.releaseAfter(ctx, rows, err)
}

func (r *reading) has(l *link) bool { return slices.Contains(r.links, l) }

// tables are the keys that the read must check.
func (s *Session) tables() []token.Key {
	r := &s.reading
	if r.keys == nil {
		r.keys = keysOf(r.read.Stems(), r.read.LooksUp())
	}
	return r.keys
}

func keysOf(stems []string, entries bool) []token.Key {
	keys := append(make([]token.Key, 0, 1+len(stems)), token.AnyTable)
	for _, stem := range stems {
		key := token.KeyOf(stem)
		if slices.Contains(keys, key) {
			continue
		}
		keys = append(keys, key)
		if entries {
			keys = append(keys, key.Entries())
		}
	}
	return keys
}

// Scatter announces statements that are about to start on several databases at once.
func (s *Session) Scatter(ctx context.Context, statements []*Statement) error {
	if s.reading.read == nil {
		return nil
	}
	links := make([]*link, len(statements))
	for i, st := range statements {
		links[i] = s.Links.to(st.Database, false)
	}
	err := s.reach(ctx, statements[0], links...)
	for _, l := range links {
		l.visit.scattered = true
	}
	return err
}

// reach adds links to the attempt, before their statements. Sample is one of those, or nil once the method is decided.
func (s *Session) reach(ctx context.Context, sample *Statement, links ...*link) error {
	r := &s.reading
	before := len(r.links)
	for _, l := range links {
		if !r.has(l) {
			r.links, l.visit = append(r.links, l), visit{}
		}
	}
	switch {
	case len(r.links) == before:
		return nil
	case s.wholeThroughout():
		return s.agreeThroughout(ctx, r.links...)
	case len(r.links) == 1:
		return nil
	}
	if err := s.decide(ctx, sample); err != nil || r.method == afterwards {
		return err
	}
	return s.agree(ctx, slices.Clone(r.links), s.tables())
}

// repeatable reports whether the read leaves nothing behind. A stored function may write, whatever it declares.
func (s *Session) repeatable(ctx context.Context, d *fleet.Database) bool {
	return !s.reading.read.Stateful() && (!s.request.Stateful || !s.routines.mayWrite(ctx, s.Fleet, d, &s.request))
}

// quiet reports whether a check afterwards is likely to pass. Sample is a statement that the read is about to send.
func (s *Session) quiet(sample *Statement) bool {
	r := &s.reading
	if !s.tears.Quiet(s.tables()) {
		return false
	}
	untallied := func(l *link) bool { return l.visit.asked } // while the method was undecided
	return s.unrest.Quiet(r.keys) || !slices.ContainsFunc(r.links, untallied) && s.hostOf(sample) != nil
}

// decide chooses the attempt's method.
func (s *Session) decide(ctx context.Context, sample *Statement) error {
	r := &s.reading
	switch {
	case r.method != undecided:
	case s.quiet(sample) && s.repeatable(ctx, r.links[0].database):
		r.method = afterwards
	case s.Tx.current != nil, s.request.Locks:
		return errAgain
	default:
		r.method = beforehand
	}
	return nil
}

// admit comes before a statement that reads rows.
func (s *Session) admit(ctx context.Context, l *link, st *Statement) error {
	r := &s.reading
	if r.read == nil {
		if s.wholeThroughout() && s.ChecksReads() {
			return s.agreeThroughout(ctx, l)
		}
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := s.reach(ctx, st, l); err != nil {
		return err
	}
	if err := s.foresee(ctx, l, st); err != nil {
		return err
	}
	if r.method == afterwards && (l.visit.tallies == nil || !l.holds() || l.stale()) {
		if l.visit.asked && l.visit.tallies == nil {
			l.visit.tallies = []*tally{{}} // for the statements before the method was decided
		}
		l.visit.tallies = append(l.visit.tallies, &tally{})
	}
	l.visit.asked = true
	return nil
}

// foresee prepares for the statements that follow one, which must share its snapshot if they go to its database.
func (s *Session) foresee(ctx context.Context, l *link, st *Statement) error {
	r, sequel := &s.reading, st.Sequel
	switch {
	case l.visit.exposed && st.Exhaustive && sequel == NoSequel && len(r.links) == 1 && !l.visit.revisited:
		l.visit.revisited = true // only a commit over several databases can now take a row out of its sight
		return nil
	case l.visit.exposed:
		r.cautious = true
		return errAgain
	case sequel >= PerhapsHere && r.detachable: // at READ COMMITTED, they would not
		return errAgain
	case sequel >= PerhapsHere && s.StepsApart() && !r.locked && !s.repeatable(ctx, l.database):
		return errNoSecondLook
	case sequel == NoSequel, l.holds(), s.Tx.current != nil:
		return nil
	}
	again := sequel == Here || sequel == PerhapsHere && r.cautious
	if err := s.decide(ctx, st); err != nil || again && s.request.Locks {
		return errAgain
	}
	l.visit.wantsHold = again || r.method == beforehand
	l.visit.exposed = !l.visit.wantsHold && sequel == PerhapsHere
	return nil
}

// beforeRows does what admit has left to the statement's own goroutine, so that databases begin side by side.
func (s *Session) beforeRows(ctx context.Context, l *link, st *Statement) error {
	if st.Unchecked {
		return nil
	}
	if err := s.admit(ctx, l, st); err != nil || s.reading.read == nil || !l.visit.wantsHold || l.holds() {
		return err
	}
	return l.hold(ctx, "START TRANSACTION WITH CONSISTENT SNAPSHOT")
}

// firstQuery is query. Where confirm may come before the statement's rows are read,
// it waits for the first, which shows that it has its snapshot.
func (l *link) firstQuery(ctx context.Context, st *Statement) (*cursor, error) {
	rows, err := l.query(ctx, st)
	if r := &l.session.reading; err == nil && r.read != nil && !st.Unchecked && l.visit.scattered && r.method == afterwards {
		err = rows.prefetch()
	}
	return rows, err
}

// wholeThroughout reports whether the transaction's statements must be whole together.
func (s *Session) wholeThroughout() bool {
	tx := s.Tx.current
	return tx != nil && tx.opts.ReadOnly && s.isolation() == sql.LevelRepeatableRead
}

// agreeThroughout compares links with all that the transaction has read, for all tables that it has named.
// It fails the transaction if they disagree.
func (s *Session) agreeThroughout(ctx context.Context, links ...*link) error {
	tx := s.Tx.current
	if len(links) == 1 && !slices.ContainsFunc(tx.branches, func(b *branch) bool { return b.read && b.link != links[0] }) {
		return nil
	}
	all := append(make([]*link, 0, len(links)+len(tx.branches)), links...)
	for _, b := range tx.branches {
		if b.read && !slices.Contains(all, b.link) {
			all = append(all, b.link)
		}
	}
	var stems []string
	for _, name := range tx.tables.names {
		stems = append(stems, cmp.Or(stemIn(s.Fleet.View.Catalog(), name), stemIn(tx.tables.since, name)))
	}
	err := s.agree(ctx, all, keysOf(stems, tx.looksUp))
	if errors.Is(err, errApart) {
		tx.fail(err)
	}
	return err
}

func stemIn(c *catalog.Catalog, name string) string {
	if c == nil || c.Table(name) == nil {
		return ""
	}
	return c.Table(name).Stem()
}
