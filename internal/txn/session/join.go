package session

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/resolve"
)

// Join begins the transaction on distinct databases at once, where statements that must
// then run in turn would each spend a round trip on it. Within Atomically it also sets their
// savepoints. Outside a transaction it does nothing.
//
// The first to join records the decision of a two-phase commit, so list first one that will be written.
func (s *Session) Join(ctx context.Context, databases []*fleet.Database) error {
	tx := s.Tx.current
	if tx == nil || len(databases) == 0 {
		return nil
	}
	if err := tx.failure(); err != nil {
		return err
	}
	links := make([]*link, len(databases))
	for i, d := range databases {
		links[i] = s.Links.to(d, false)
	}
	if err := cmp.Or(parallel(links, func(l *link) error { return l.open(ctx) })...); err != nil {
		return err
	}
	var (
		branches []*branch
		refused  error
	)
	for _, l := range links {
		b := l.branch
		if b == nil {
			b, refused = tx.addBranch(l)
			if refused != nil {
				break // those added so far must still start
			}
		}
		branches = append(branches, b)
	}
	return cmp.Or(refused, cmp.Or(parallel(branches, func(b *branch) error {
		if !b.open() {
			if err := b.start(ctx); err != nil {
				return err
			}
		}
		return b.markStatement(ctx)
	})...))
}

// Parallel joins distinct databases, and calls do for all at once with each one's index in
// the list. Each call may use only its own database, and must close its rows. Parallel
// returns when all have, with the first error in the order of the list.
//
// It is for writes within Atomically that cannot wait for each other's rows, such as inserts
// with new IDs. Two equal batches of other writes would deadlock unless both keep one order.
func (s *Session) Parallel(ctx context.Context, databases []*fleet.Database, do func(i int) error) error {
	// SQLite locks whole files, so there any two writes clash. OneDatabase refuses the second.
	if s.dialect().InProcess() || s.Mode == OneDatabase {
		for i := range databases {
			if err := do(i); err != nil {
				return err
			}
		}
		return nil
	}
	if err := s.Join(ctx, databases); err != nil {
		return err
	}
	return cmp.Or(parallel(databases, func(d *fleet.Database) error { return do(slices.Index(databases, d)) })...)
}

// join brings a link into the transaction, for a statement. Other links may be joining meanwhile.
func (tx *transaction) join(ctx context.Context, l *link, st *Statement) error {
	s := tx.session
	if err := cmp.Or(tx.failure(), tx.allows(l, st)); err != nil {
		return err
	}
	if err := l.open(ctx); err != nil {
		return err
	}
	if l.branch == nil {
		b, err := tx.addBranch(l)
		if err != nil {
			return err
		}
		if err := b.start(ctx); err != nil {
			return err
		}
	}
	b := l.branch
	// Its snapshot may be older than the rows that a split has copied there, and would show none of them.
	if b.early && s.Fleet.View.Catalog().Index(l.database.Name) >= 0 {
		tx.fail(notStored{fmt.Errorf("database %s has been given shards since the transaction first used it", l.database.Name)})
		return tx.failure()
	}
	if st.Writes {
		b.writes++
		if err := b.markStatement(ctx); err != nil {
			return err
		}
	}
	b.wrote = b.wrote || st.Writes
	if st.Writes && !st.Unchecked {
		tx.noteChange(b, st)
	}
	b.read = b.read || !st.Unchecked && !st.Locks && !s.request.Torn && !s.request.Direct
	if !b.wrote && !b.called && !tx.opts.ReadOnly && s.dialect().Transactions().HasXA && s.Fleet.Databases[catalog.Home].WasWritable() {
		b.called = s.routines.mayWrite(ctx, s.Fleet, l.database, &s.request)
	}
	b.locked = b.locked || st.Locks || sql.IsolationLevel(tx.opts.Isolation) == sql.LevelSerializable
	return nil
}

func (tx *transaction) allows(l *link, st *Statement) error {
	commits := st.Defines && tx.session.dialect().Transactions().DDLCommits
	if !commits && (!st.Writes || tx.session.Mode != OneDatabase) {
		return nil
	}
	for i, b := range tx.branches {
		switch {
		case commits && b.link != l && (b.wrote || b.called || i == 0):
			return refusal.Transaction.Errorf("",
				"DDL would commit this transaction on %s but not on %s; run it outside the transaction",
				l.database.Name, b.link.database.Name)
		case b.link != l && b.wrote:
			return refusal.Transaction.Errorf("",
				"this would write to both %s and %s, which Config.Commit forbids; "+
					"give the rows one key or parent, or choose sharding.Atomic",
				b.link.database.Name, l.database.Name)
		}
	}
	return nil
}

// addBranch gives a link its place in the transaction, and its XID if it needs one.
// The caller then starts the branch, with no lock held.
func (tx *transaction) addBranch(l *link) (*branch, error) {
	s := tx.session
	if err := tx.checkLateJoin(l); err != nil {
		return nil, err
	}
	early := s.Fleet.View.Catalog().Index(l.database.Name) < 0
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if len(tx.branches) == 0 {
		tx.first, tx.global = branch{tx: tx, link: l, early: early}, ""
		tx.branches = append(tx.one[:0], &tx.first)
		return &tx.first, nil
	}
	b := &branch{tx: tx, link: l, early: early}
	if s.Mode == Atomic && !tx.opts.ReadOnly && s.dialect().Transactions().HasXA {
		c := s.Fleet.View.Catalog()
		b.xid = resolve.XID{Decider: c.Index(tx.first.link.database.Name), Database: c.Index(l.database.Name)}
		if b.xid.Decider < 0 || b.xid.Database < 0 {
			return nil, refusal.Transaction.Errorf("",
				"a database that is not active cannot share a transaction with another; activate it first")
		}
		if tx.global == "" {
			tx.global = resolve.NewGlobal(c.Fleet, b.xid.Decider)
		}
		b.xid.Global = tx.global
	}
	tx.branches = append(tx.branches, b)
	return b, nil
}

// removeBranch takes out a branch that could not start. The transaction goes on
// without it, unless others have joined meanwhile with it as their decider.
func (tx *transaction) removeBranch(b *branch, cause error) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if b == &tx.first && len(tx.branches) > 1 {
		tx.fail(cause)
		return
	}
	tx.branches = slices.DeleteFunc(tx.branches, func(other *branch) bool { return other == b })
}

// start begins the branch on its server, with the transaction's savepoints.
func (b *branch) start(ctx context.Context) (err error) {
	tx, l := b.tx, b.link
	if b.xid.Global == "" {
		b.plain, err = l.begin(ctx, tx.opts)
		if err != nil {
			tx.removeBranch(b, err)
			return err
		}
	}
	if err := l.control(ctx, b.opening()...); err != nil {
		l.drop(err) // it may be in a transaction, or keep the level for its next
		tx.removeBranch(b, err)
		return err
	}
	l.branch, b.joinedInStatement = b, tx.inStatement && !l.session.dialect().InProcess()
	l.snapshot, b.request = snapshot{}, l.session.diagnostics.serial
	tx.watch.Join(l.session.Deadlocks, &b.watch, l.database, l.thread)
	return nil
}

// opening is what starts a branch, but for a plain one's BEGIN.
func (b *branch) opening() (statements []string) {
	if b.xid.Global != "" {
		if level := sql.IsolationLevel(b.tx.opts.Isolation); level != sql.LevelDefault {
			statements = append(statements, "SET TRANSACTION ISOLATION LEVEL "+strings.ToUpper(level.String()))
		}
		statements = append(statements, "XA START "+b.xid.String())
	}
	for _, point := range b.tx.savepoints {
		statements = append(statements, "SAVEPOINT "+sqltext.Quote(point.name))
	}
	return statements
}

// undoStatement is what takes a branch back to where the present statement began.
func (b *branch) undoStatement() []string {
	if !b.joinedInStatement {
		return []string{"ROLLBACK TO SAVEPOINT " + statementSavepoint}
	}
	return b.reopening()
}

// reopening is what rolls a branch back and starts it again.
func (b *branch) reopening() []string {
	if b.plain != nil {
		return append([]string{"ROLLBACK AND CHAIN NO RELEASE"}, b.opening()...)
	}
	return append([]string{"XA END " + b.xid.String(), resolve.Finish(b.xid, false)}, b.opening()...)
}

// markStatement sets the savepoint to which Atomically goes back, within a user's transaction.
func (b *branch) markStatement(ctx context.Context) error {
	if !b.tx.inStatement || b.tx.implicit || b.undoable {
		return nil
	}
	var err error
	if !b.joinedInStatement {
		err = b.link.control(ctx, "SAVEPOINT "+statementSavepoint)
	}
	b.undoable = err == nil
	return err
}
