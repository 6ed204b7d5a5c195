package session

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/deadlock"
)

// transaction begins on each database when a statement first goes there. The
// first uses a plain BEGIN, so a transaction on one database pays nothing; later
// ones use XA, under an XID that names the first.
type transaction struct {
	session     *Session
	opts        driver.TxOptions
	savepoints  []savepoint  // replayed on a database that joins late
	inStatement bool         // within Atomically
	implicit    bool         // made by Atomically, for one statement
	snapshot    bool         // has begun on every database, at sql.LevelSnapshot
	streaming   bool         // belongs to the open rows of one statement, and takes no other
	looksUp     bool         // has read index entries that must be whole with their rows
	torn        bool         // its reads need not be whole
	shard       int          // of spread rows; -1 until chosen
	order       *commitOrder // nil unless something has been asked of the commit

	mu       sync.Mutex // guards branches, global and changes, while links join in parallel
	branches []*branch
	global   string
	changes  changes
	// first and one are storage, so that a transaction on one database is one allocation.
	first branch
	one   [1]*branch

	held      map[string]bool // see Hold
	watch     deadlock.Transaction
	tables    tableUse
	rollbacks string // home's count of them before a procedure, or empty
	// ranProcedure is set once a procedure may have run at home.
	ranProcedure bool
	failed       atomic.Pointer[error]
}

func errRolledBack(cause error) error {
	return fmt.Errorf("sharding: the transaction has been rolled back; run it again from the start: %w", cause)
}

// fail marks the transaction as failed, because a server has undone one of its branches.
func (tx *transaction) fail(cause error) {
	err := errRolledBack(cause)
	tx.failed.CompareAndSwap(nil, &err)
}

func (tx *transaction) failure() error {
	if err := tx.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// TxControl begins and ends the transactions of a session.
type TxControl struct {
	session *Session
	current *transaction // nil outside one
}

// Begin starts a transaction, without a word to any database.
func (c *TxControl) Begin(opts driver.TxOptions) error {
	level := sql.IsolationLevel(opts.Isolation)
	switch {
	case c.current != nil:
		return refusal.Transaction.Errorf("", "this connection is in a transaction already; use a savepoint to nest")
	case c.session.dialect().Transactions().HasXA && !slices.Contains([]sql.IsolationLevel{
		sql.LevelDefault, sql.LevelReadUncommitted, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable,
	}, level):
		return refusal.Transaction.Errorf("", "MySQL has no isolation level %v; use one of the four standard levels", level)
	}
	c.current = &transaction{session: c.session, opts: opts, shard: -1}
	c.current.tables.since = c.session.Fleet.View.Catalog()
	return nil
}

// InTransaction reports whether locks will outlast the next statement.
func (s *Session) InTransaction() bool { return s.Tx.current != nil }

// Engaged reports whether a transaction has begun on some database.
func (s *Session) Engaged() bool { return s.Tx.current != nil && len(s.Tx.current.branches) > 0 }

// Spread returns the shard for rows that nothing steers: one for each statement,
// or for the whole of a transaction.
func (s *Session) Spread() int {
	tx := s.Tx.current
	if tx == nil {
		return s.Fleet.View.Spread()
	}
	if s.Mode == OneDatabase {
		if writers := tx.writers(); len(writers) > 0 {
			if shards := writers[0].link.shards(); len(shards) > 0 && !slices.Contains(shards, tx.shard) {
				tx.shard = shards[0]
			}
		}
	}
	if tx.shard < 0 {
		tx.shard = s.Fleet.View.Spread()
	}
	return tx.shard
}

// Inserted notes the shard of a new row, for the transaction's later spread rows to share.
func (s *Session) Inserted(shard int) {
	if s.Tx.current != nil && s.Tx.current.shard < 0 {
		s.Tx.current.shard = shard
	}
}

func (tx *transaction) writers() (writers []*branch) {
	for _, b := range tx.branches {
		if b.wrote {
			writers = append(writers, b)
		}
	}
	return writers
}

// Rollback ends the transaction. It cannot fail, and outlasts ctx only briefly.
func (c *TxControl) Rollback(ctx context.Context) {
	if c.current != nil {
		c.followProcedure(ctx)
	}
	if c.current != nil {
		c.current.rollback(ctx)
		c.current = nil
	}
}

// rollbackIfFailed frees the locks of a failed transaction at once, rather than when the user rolls back.
func (c *TxControl) rollbackIfFailed(ctx context.Context) {
	if tx := c.current; tx != nil && tx.failure() != nil {
		tx.rollback(ctx)
		tx.branches = nil
	}
}

// rowsClosed is rollbackIfFailed for an error that came among the rows, after their request was over.
func (c *TxControl) rowsClosed(ctx context.Context) {
	s, tx := c.session, c.current
	if !s.serving && tx != nil && tx.failure() != nil && !slices.ContainsFunc(s.Links.all, func(l *link) bool { return l.busy }) {
		c.rollbackIfFailed(ctx)
	}
}

// rollback rolls back the open branches side by side, so that one which hangs keeps no other's locks.
func (tx *transaction) rollback(ctx context.Context) {
	tx.watch.End()
	if slices.ContainsFunc(tx.branches, (*branch).open) {
		parallel(tx.branches, func(b *branch) error {
			b.rollback(ctx)
			return nil
		})
	}
}
