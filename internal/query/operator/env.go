package operator

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"math"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Conn sends statements.
type Conn interface {
	Exec(context.Context, *session.Statement) (driver.Result, error)
	Query(ctx context.Context, st *session.Statement, next func() (*session.Statement, error)) (session.Rows, error)
	Close() error
}

// Session is what operators need of a session.Session.
type Session interface {
	Conn
	Atomically(do func() error) error
	Join(context.Context, []*fleet.Database) error
	Parallel(ctx context.Context, databases []*fleet.Database, do func(i int) error) error
	InTransaction() bool
	Engaged() bool
	Spread() int
	Inserted(shard int)
	CommitsInTurn() bool
	CommitBefore(first, then string, required bool) bool
	AfterCommit(cleanUp func(context.Context) error)
	AfterPartialCommit(repair func(context.Context, *session.PartialCommitError) error)
	Origin(entry, database string) string
	Anywhere(ctx context.Context, ask func(database int) error) error
	QueryAside(context.Context, *session.Statement) (session.Rows, error)
	Prepare(context.Context, *session.Statement) (inputs int, err error)
	TemporaryHost() *fleet.Database
	ShareClock()
	Scatter(context.Context, []*session.Statement) error
	Peek(sql.IsolationLevel, func(*session.Session) error) error
	KeepsGapsLocked() bool
}

// Members finds the database at a position of the catalog, as a fleet.View does.
type Members interface {
	Member(int) (*fleet.Database, error)
}

// Limits bound one statement.
type Limits struct{ MaxTables, MaxHeldBytes, MaxSpillBytes int }

// Env is what the operators of one execution share.
type Env struct {
	Limits
	Members
	Session Session
	// Fork returns new connections with the session's settings, outside its transaction.
	Fork func() Conn
	// MaxPacket is the smallest max_allowed_packet of the databases, or 0 for no limit.
	MaxPacket int
	IDs       idgen.Source
	Dialect   dialect.Dialect
	// Located is the catalog with a locator. It may be nil if no ID needs one.
	Located *catalog.Catalog
	// Horizon is a time that no row's ID has reached.
	Horizon time.Time
	// FoundRows is set if a count of affected rows includes those that were left unchanged.
	FoundRows bool
	// Table is the logical table that refusals name.
	Table string
	// WantsRows is set for a Query, and unset for an Exec.
	WantsRows bool
	// ReportsLastID is set on SQLite, whose LastInsertId of a batch is its last row's. MySQL's is the first's.
	ReportsLastID bool
	// Whole is set if the session checks that the read sees no half of a transaction.
	Whole bool

	// Tables and Moved count the physical tables touched, and the rows carried, so far.
	Tables, Moved int

	held, spilled int // bytes
	sequel        sequel
	copied        []Copied // of the enclosing KeepCopies
}

// touch charges the statement for physical tables.
func (env *Env) touch(tables int) error {
	env.Tables += tables
	if env.Tables > env.MaxTables {
		return TooManyTables(env.Table, env.Tables, env.MaxTables)
	}
	return nil
}

// TooManyTables is the refusal for Limits.MaxTables.
func TooManyTables(table string, tables, limit int) error {
	return refusal.Size.Errorf(table, "it would touch %d physical tables, over the limit of %d; "+
		"narrow the range of IDs, or raise Config.MaxTables", tables, limit)
}

func (env *Env) tooMuchHeld(what string) error {
	return refusal.Size.Errorf(env.Table, "the rows of %s need more than %d bytes; narrow it, or raise Config.MaxHeldBytes",
		what, env.MaxHeldBytes)
}

// maxCarried is the most bytes of rows that one statement takes to a server. The rest of a packet is for its text, and for escapes.
func (env *Env) maxCarried() int { return cmp.Or(env.MaxPacket, math.MaxInt) / 4 * 3 }

func (env *Env) tooMuchCarried(what string) error {
	if env.MaxHeldBytes <= env.maxCarried() {
		return env.tooMuchHeld(what)
	}
	return refusal.Size.Errorf(env.Table, "the rows of %s need more than %d bytes; narrow it, or raise the servers' max_allowed_packet",
		what, env.maxCarried())
}

// send runs a statement as a read or, if it writes and no rows are wanted, as a write.
func (env *Env) send(ctx context.Context, st *session.Statement) (r Result, err error) {
	if err := env.touch(len(st.Tables)); err != nil {
		return r, err
	}
	env.foretell(st)
	if st.Writes && !env.WantsRows {
		r.Write, err = env.Session.Exec(ctx, st)
	} else {
		r.Rows, err = env.Session.Query(ctx, st, nil)
	}
	return r, err
}
