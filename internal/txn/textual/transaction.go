package textual

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// InTransaction reports whether a transaction has begun, though it may not have reached a database.
func (s *Session) InTransaction() bool { return s.control.InTransaction() }

// Rollback ends any transaction.
func (s *Session) Rollback(ctx context.Context) {
	s.control.Rollback(ctx)
	if s.lender != nil {
		s.lender.Release()
	}
}

// RunWhole runs a write in a transaction of its own, unless it belongs to one. So it stores nothing if it fails on the client's side.
func (s *Session) RunWhole(ctx context.Context, st Statement) (driver.Result, error) {
	if s.InTransaction() || s.modes.manual {
		return s.Run(ctx, st, nil)
	}
	if err := s.begin(ctx, s.modes.upcoming()); err != nil {
		return nil, err
	}
	defer s.Rollback(ctx)
	result, err := s.Run(ctx, st, nil)
	if err != nil {
		return nil, err
	}
	return result, s.control.Commit(ctx)
}

var snapshot = driver.TxOptions{Isolation: driver.IsolationLevel(sql.LevelSnapshot), ReadOnly: true}

// cross follows MySQL, where a BEGIN commits the transaction before it.
func (s *Session) cross(ctx context.Context, st classify.Statement) error {
	boundary := st.Boundary()
	switch {
	case boundary == classify.NoBoundary:
		return refusal.Transaction.Errorf("", "XA, CHAIN and RELEASE would hold on one database only; write a plain BEGIN, COMMIT or ROLLBACK")
	case boundary != classify.Begin && s.lock == reading:
		return nil // the snapshot stands for a lock, which outlasts them
	case boundary == classify.Rollback:
		s.control.Rollback(ctx)
		return nil
	case boundary == classify.Commit:
		return s.control.Commit(ctx)
	}
	options := s.modes.upcoming()
	if len(st.Tokens) > 2 {
		for _, item := range st.Tokens[2:].Items() {
			switch words := strings.ToUpper(item.Joined()); words {
			case "READ ONLY", "READ WRITE":
				options.ReadOnly = words == "READ ONLY"
			case "WITH CONSISTENT SNAPSHOT":
				options = snapshot
			default:
				return refusal.Syntax.Errorf("", "START TRANSACTION has no option %.40q; "+
					"write READ ONLY, READ WRITE or WITH CONSISTENT SNAPSHOT", words)
			}
		}
	}
	s.lock = unlocked
	if err := s.control.Commit(ctx); err != nil {
		return err
	}
	return s.begin(ctx, options)
}

func (s *Session) begin(ctx context.Context, options driver.TxOptions) error {
	s.modes.next = nil
	options.ReadOnly = options.ReadOnly || s.options.ReadOnly
	return s.control.Begin(ctx, options)
}

// within runs a statement in the transaction that it belongs to.
func (s *Session) within(ctx context.Context, st Statement, read Reader) (driver.Result, error) {
	verb, syntax := st.Verb(), s.fleet.Dialect.Syntax
	onlyReads := s.options.ReadOnly || !s.InTransaction() && s.modes.upcoming().ReadOnly
	if onlyReads && !st.IsPlainQuery() && verb != classify.Savepoint && (verb != classify.Set || !st.At(0).Is("SET")) {
		if s.options.ReadOnly {
			return nil, fmt.Errorf("the statement that starts with %.20q is no plain query, and %w", st.At(0).Text, ErrOnlyReads)
		}
		return nil, dialect.ReadOnlyTransaction()
	}
	if s.wrapped && classify.Scan(syntax, st.Text, nil).Asks&classify.Warnings != 0 {
		return nil, refusal.Session.Errorf("", "the last statement's warnings ended with its read-only transaction; run both after BEGIN")
	}
	s.wrapped = false
	var err error
	switch {
	case verb == classify.Define:
		// MySQL's own commit, on an unsharded table's DDL, would be at home only.
		if s.fleet.Dialect.Transactions().DDLCommits || s.modes.manual {
			err = s.control.CommitForDDL(ctx, st.Text, st.Args)
		}
	case s.InTransaction(), !s.modes.manual && !onlyReads, readsNoTable(st.Statement):
	case s.modes.manual && verb != classify.Set:
		err = s.begin(ctx, s.modes.upcoming())
	case onlyReads && !s.readsOneShardedTable(st.Statement):
		return s.readOnce(ctx, st, read)
	}
	if err != nil {
		return nil, err
	}
	return s.send(ctx, st, read)
}

// readOnce gives a statement a read-only transaction of its own.
func (s *Session) readOnce(ctx context.Context, st Statement, read Reader) (result driver.Result, err error) {
	s.wrapped = true
	began := false
	watched := func(rows session.Rows) error {
		began = true
		return read(rows)
	}
	if read == nil {
		watched = nil
	}
	// A read that meets a commit halfway would be tried again outside a transaction. A snapshot meets none.
	for _, options := range []driver.TxOptions{{ReadOnly: true}, snapshot} {
		if err := s.begin(ctx, options); err != nil {
			return nil, err
		}
		result, err = s.send(ctx, st, watched)
		s.control.Rollback(ctx)
		if began || !session.Retryable(err) || dialect.IsFromServer(err) {
			break
		}
	}
	return result, err
}

// A query can write only through a function, a sequence, or a view that has one. The two below have none, and save two round trips.

// readsNoTable reports a statement such as SELECT @@version, SET @a = 1 or SHOW WARNINGS.
func readsNoTable(st classify.Statement) bool {
	return st.At(0).IsAny("SELECT", "SET", "SHOW") && !st.Has("FROM", "TABLE") && !st.MayCall()
}

// readsOneShardedTable reports a query such as SELECT … FROM orders o WHERE …, with no other table.
func (s *Session) readsOneShardedTable(st classify.Statement) bool {
	from := st.Index("FROM")
	if !st.At(0).Is("SELECT") || from < 0 || st.Has("TABLE") || st.Tokens[from+1:].Has("FROM") || st.MayCall() {
		return false
	}
	source := st.Tokens[from+1:]
	if end := source.Index("WHERE", "GROUP", "ORDER", "LIMIT"); end >= 0 {
		source = source[:end]
	}
	named := len(source) == 1 || len(source) == 2 || len(source) == 3 && source[1].Is("AS")
	return named && !slices.ContainsFunc(source, isNoName) && s.fleet.View.Catalog().Table(source[0].Unquoted()) != nil
}

func isNoName(t sqltext.Token) bool { return !t.IsName() }
