// Package textual runs the statements of a client that says everything in SQL: the shell, a migration file, or a client
// of the endpoint. A Go program calls BeginTx, and the driver refuses the text that would hold on one database only.
// Such a client sends BEGIN, SET autocommit = 0, USE and a dump's LOCK TABLES, and a Session turns them into those calls.
package textual

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Conn is a connection of Cluster.DB.
type Conn interface {
	driver.Conn
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	Control() control.Session
}

// Options say what kind of client a session has.
type Options struct {
	// ReadOnly admits only queries, and has the servers refuse what their text hides, such as a function that writes.
	ReadOnly bool
	// Pooled is set if the connection may serve another caller after any statement. It then takes no modes, such as autocommit = 0.
	Pooled bool
	// Remote is set for a client of the endpoint.
	Remote *Remote
}

// Remote is a client that stays connected for long, among many others, and has less right than the DSNs.
// Its session gives connections back between statements, and its DSNs have charset=utf8mb4.
type Remote struct {
	// ID is its CONNECTION_ID().
	ID uint32
	// MaySet returns the refusal of a variable, or of a SET that assigns none, as in "role".
	MaySet func(name string) error
}

// ErrOnlyReads is the refusal under Options.ReadOnly.
var ErrOnlyReads = errors.New("this session only reads")

// Session serves one goroutine at a time.
type Session struct {
	options Options
	conn    Conn
	control control.Session
	fleet   *fleet.Fleet
	lender  control.Lender // nil unless the client is remote

	modes    modes
	charsets Charsets
	lock     lock
	dumped   bool // mysqldump's own variable has been set
	wrapped  bool // the last statement had a transaction of its own
}

// New starts a session on a connection.
func New(conn Conn, options Options) *Session {
	s := &Session{options: options, conn: conn, control: conn.Control(), modes: modes{selectLimit: noLimit}}
	s.fleet = s.control.Fleet()
	if options.Remote != nil {
		s.lender, s.charsets = s.control.Lender(), Charsets{Client: "utf8mb4", Results: "utf8mb4", untouched: true}
	}
	return s
}

// Open starts a session on a new connection of Cluster.DB, which is outside that one's pool. Close it before the cluster.
func Open(ctx context.Context, db *sql.DB, options Options) (*Session, error) {
	conn, err := db.Driver().(driver.Connector).Connect(ctx)
	if err != nil {
		return nil, err
	}
	return New(conn.(Conn), options), nil
}

// Close rolls back any transaction, and closes the connection.
func (s *Session) Close(ctx context.Context) error {
	if s.lender != nil {
		s.lender.Wake()
	}
	s.control.Rollback(ctx)
	return s.conn.Close()
}

// Rest is for a remote client that has been silent for a while. See control.Lender.
func (s *Session) Rest(ctx context.Context) { s.lender.Rest(ctx) }

// Lost reports that a remote client's variables, named locks or temporary tables have gone with a connection.
func (s *Session) Lost() bool { return s.lender.Lost() }

// Statement is one statement of the client's.
type Statement struct {
	classify.Statement
	Args []driver.NamedValue
	// Prepared has values read in the binary protocol, even if there are no arguments.
	Prepared bool
}

// Reader takes one result of a statement, of which a procedure gives several. It need not close the rows.
type Reader func(session.Rows) error

// nothing is the result of a statement that changes no row.
type nothing struct{}

func (nothing) LastInsertId() (int64, error) { return 0, nil }
func (nothing) RowsAffected() (int64, error) { return 0, nil }

// Run runs a statement, and hands any rows to read. If that is nil they are discarded.
func (s *Session) Run(ctx context.Context, st Statement, read Reader) (driver.Result, error) {
	if s.lender != nil {
		s.lender.Wake()
		defer s.lender.Release()
	}
	steered, err := s.steer(ctx, st)
	if steered || err != nil {
		return nothing{}, err
	}
	result, err := s.within(ctx, s.withSelectLimit(st), read)
	if dialect.IsRolledBack(err) && !s.options.Pooled {
		s.control.Rollback(ctx) // as on one server, a deadlock's victim is in no transaction
	}
	return result, err
}

// steer follows a statement that concerns the session, and reports whether it was one.
func (s *Session) steer(ctx context.Context, st Statement) (bool, error) {
	switch verb := st.Verb(); {
	case verb == classify.Transact && len(st.Args) == 0:
		return true, s.cross(ctx, st.Statement)
	case st.At(0).Is("SET") && verb == classify.Set && len(st.Args) == 0:
		return true, s.set(ctx, st.Statement)
	case st.At(0).Is("USE") && len(st.Tokens) == 2 && !s.options.Pooled:
		if name := st.At(1).Unquoted(); name != s.fleet.Dialect.Schema {
			return true, refusal.Session.Errorf("", "the fleet is one database, so USE cannot name %s; use %s", name, s.fleet.Dialect.Schema)
		}
		return true, nil
	}
	return s.followLock(ctx, st.Statement)
}

// send hands a statement to the driver.
func (s *Session) send(ctx context.Context, st Statement, read Reader) (result driver.Result, err error) {
	text := s.withOwnValues(st.Statement)
	if read == nil || !givesRows(st.Statement) {
		result, err = s.conn.ExecContext(ctx, text, st.Args)
	} else {
		err = s.query(ctx, text, st, read)
	}
	if s.lender != nil {
		s.lender.Note(ctx, text, result, err)
	}
	if result == nil {
		result = nothing{}
	}
	return result, err
}

func givesRows(st classify.Statement) bool {
	if st.ChangesRows() {
		return st.Has("RETURNING")
	}
	return !st.IsDDL() && !st.At(0).IsAny("CREATE", "DROP", "LOAD", "SET")
}

func (s *Session) query(ctx context.Context, text string, st Statement, read Reader) (err error) {
	var rows driver.Rows
	if st.Prepared && len(st.Args) == 0 {
		var stmt driver.Stmt
		stmt, err = s.conn.PrepareContext(ctx, text)
		if err != nil {
			return err
		}
		defer stmt.Close() // at once, since it holds on to a connection
		rows, err = stmt.(driver.StmtQueryContext).QueryContext(ctx, nil)
	} else {
		rows, err = s.conn.QueryContext(ctx, text, st.Args)
	}
	if err != nil {
		return err
	}
	if st.At(0).Is("SHOW") && st.Tokens[:min(3, len(st.Tokens))].Has("VARIABLES") && !st.At(1).Is("GLOBAL") {
		rows = variables{rows.(session.Rows), s.modes}
	}
	return cmp.Or(readAll(rows.(session.Rows), read), rows.Close())
}

// readAll reads each result. A procedure may fail after any of them.
func readAll(rows session.Rows, read Reader) error {
	for {
		if len(rows.Columns()) > 0 {
			if err := read(rows); err != nil {
				return err
			}
		} else if err := rows.Next(nil); !errors.Is(err, io.EOF) { // SQLite runs a statement only then
			return err
		}
		sets, ok := rows.(driver.RowsNextResultSet)
		if !ok || !sets.HasNextResultSet() {
			return nil
		}
		if err := sets.NextResultSet(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// one takes a text of the session's own making.
func (s *Session) one(text string) Statement {
	return Statement{Statement: classify.One(s.fleet.Dialect.Syntax, text)}
}
