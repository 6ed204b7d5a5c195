package session

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/deadlock"
	"github.com/snowshard/snowshard/internal/txn/resolve"
)

// Mode says how writes to several databases commit. Its values are sharding.CommitMode's.
type Mode int

// The modes.
const (
	Atomic Mode = iota
	OneDatabase
	BestEffort
)

// Shared is what the sessions of a cluster have in common.
type Shared struct {
	Fleet    *fleet.Fleet
	Mode     Mode
	Resolver *resolve.Resolver
	// Deadlocks, if set, ends deadlocks across databases.
	Deadlocks *deadlock.Detector
	// Trace, if set, is called before each physical statement, and its result after.
	Trace func(context.Context, *Statement) (context.Context, func(error))
	Kept  Budget
	WholeReads

	answered       atomic.Int64 // the database that openAny last reached
	clockDenied    atomic.Bool  // a server does not let a session set its time
	commits, kills tasks
	sessions       sync.Map // its keys are the Links of the open sessions
	pool           pool
	side           sideSlot
	routines       routines
}

// Statement is SQL for one database.
type Statement struct {
	Database *fleet.Database
	SQL      string
	Args     []driver.NamedValue
	Tables   []string
	// Carried counts the rows and join values from other statements that it holds.
	Carried int

	Writes, Locks bool
	// Strict is set for a locking read that fails on the warnings which strict mode makes errors of in a write.
	Strict bool
	// Verbatim is set for the user's own text, which may rely on the connection's state.
	Verbatim bool
	// Whole is set if its rows are the user's result as they stand.
	Whole bool
	// Unchecked is set if whole reads may leave it out: it reads no rows of a table, or reads or writes a unique index's entries.
	Unchecked bool
	// Sequel is what the same read will send after it.
	Sequel Sequel
	// Exhaustive is set if it follows a lookup, and reads every table of its database that an entry could have named.
	Exhaustive bool
	// Unites is set if it may become part of a UNION ALL, since neither the order of its rows nor their metadata matters.
	Unites bool
	// Stem is that of the table whose index entries it writes.
	Stem string
	// Defines is set for DDL.
	Defines bool
	// Keep allows the statement to stay prepared on the connection.
	Keep bool
	// Version tells apart the definitions of its tables where their names do not, since a kept statement remembers its columns' types.
	Version uint64
	// Binary prepares it even where the driver could send it as text.
	Binary bool
	// Replica allows a replica to answer.
	Replica bool
	// Prepared, if set, holds the statement for the user's sql.Stmt.
	Prepared *Prepared

	control bool  // is the session's own
	evicted error // is why it goes as text, if it does
}

// Session serves one goroutine at a time, except that reads of different
// databases may start in parallel, and writes may run so within Parallel.
type Session struct {
	*Shared
	Links    Links
	Tx       TxControl
	settings []Statement
	pin      string // the last of them, once one has left its value to the server
	// setIsolation is the level that they have chosen, if any.
	setIsolation sql.IsolationLevel

	// checksKeys is nil until ChecksForeignKeys has asked.
	checksKeys *bool
	// serving, ctx and request are set from Before to After, and so is needsOwn if no other session's connection will do.
	serving     bool
	needsOwn    bool
	ctx         context.Context
	request     Request
	diagnostics diagnostics
	clock       clock
	reading     reading

	// parent is set in a fork, and peeking in the one that serves Peek.
	parent  *Session
	peeking sql.IsolationLevel
}

// New connects to nothing yet.
func New(shared *Shared) *Session {
	s := newUnpooled(shared)
	if !shared.dialect().InProcess() { // where a connection costs no server anything
		shared.pool.join(s.Links.all)
	}
	return s
}

func newUnpooled(shared *Shared) *Session {
	s := &Session{Shared: shared, ctx: context.Background(), Links: Links{shared: shared}}
	s.Tx.session, s.diagnostics.session = s, s
	for _, replica := range []bool{false, true} {
		for _, d := range shared.Fleet.Databases {
			s.Links.all = append(s.Links.all, newLink(s, d, replica))
		}
	}
	shared.sessions.Store(&s.Links, nil)
	return s
}

// Exec runs a statement, within the transaction if there is one.
func (s *Session) Exec(ctx context.Context, st *Statement) (driver.Result, error) {
	if err := s.diagnostics.supply(ctx, st); err != nil {
		return nil, err
	}
	l := s.Links.to(st.Database, false)
	defines := st.Defines && s.Tx.current != nil && s.dialect().Transactions().DDLCommits
	if !defines { // which runs alone, and may commit
		l.starting.Lock()
		defer l.starting.Unlock()
	}
	if err := s.enter(ctx, l, st); err != nil {
		return nil, err
	}
	l.noteRequest(st, false)
	if defines {
		return s.Tx.define(ctx, l, st)
	}
	return l.exec(ctx, st)
}

// Query runs a statement that returns rows. If next is not nil, it yields
// further reads of the same database, and then nil; their rows follow.
func (s *Session) Query(ctx context.Context, st *Statement, next func() (*Statement, error)) (Rows, error) {
	if err := s.diagnostics.supply(ctx, st); err != nil {
		return nil, err
	}
	if st.Replica && s.Tx.current == nil && len(st.Database.Replicas) > 0 {
		rows, err := s.queryOn(ctx, s.Links.to(st.Database, true), st, next)
		if err == nil || ctx.Err() != nil {
			return rows, err
		}
	}
	l := s.Links.to(st.Database, false)
	if err := s.beforeRows(ctx, l, st); err != nil {
		return nil, err
	}
	rows, err := s.queryOn(ctx, l, st, next)
	// A server starts a read again that deadlocks with DDL over tables, but not on a connection that holds a named lock.
	for try := 0; try < 3 && err != nil && s.Tx.current == nil && !l.holds() && !st.Writes && !st.Locks && dialect.IsDeadlock(err); try++ {
		rows, err = s.queryOn(ctx, l, st, next)
	}
	return rows, err
}

func (s *Session) queryOn(ctx context.Context, l *link, st *Statement, next func() (*Statement, error)) (Rows, error) {
	l.starting.Lock()
	defer l.starting.Unlock()
	held := l.holds() && !l.stale()
	if err := s.enter(ctx, l, st); err != nil {
		return nil, err
	}
	if err := l.checkCopies(ctx); err != nil {
		return nil, err
	}
	if held && !l.holds() {
		return nil, errAgain // its snapshot has gone with its connection
	}
	l.noteRequest(st, next != nil)
	if next != nil {
		return newChain(ctx, l, st, next)
	}
	rows, err := l.queryTallied(ctx, st)
	if err != nil {
		return nil, err
	}
	return l.noteStep(st, rows), nil
}

// enter makes a link ready for a statement.
func (s *Session) enter(ctx context.Context, l *link, st *Statement) (err error) {
	if s.Tx.current != nil {
		err = s.Tx.current.join(ctx, l, st)
	} else {
		err = l.open(ctx)
	}
	if err != nil {
		return err
	}
	l.noteCalls(ctx, st)
	if err := l.fitPacket(st); err != nil {
		return err
	}
	return l.variables.apply(ctx, st)
}

// Close closes every connection, which rolls back what is not prepared.
func (s *Session) Close() error {
	s.sessions.Delete(&s.Links)
	if s.Tx.current != nil {
		s.Tx.current.watch.End()
	}
	s.Links.close()
	return nil
}

func (s *Shared) dialect() *dialect.Dialect { return &s.Fleet.Dialect }
