package session

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// The library's own savepoints.
const (
	statementSavepoint = "snowshard_statement"
	probeSavepoint     = "snowshard_probe"
)

// savepoint is one of the user's, with what had been asked of the commit by then.
type savepoint struct {
	name  string
	asked commitOrder
}

// Atomically makes the writes of do all happen or none. Outside a transaction it
// runs them in one. Inside, each database that had already joined gets a savepoint before its first write.
func (s *Session) Atomically(do func() error) error {
	s.ShareClock()
	if s.Tx.current == nil {
		s.Tx.current = &transaction{session: s, shard: -1, implicit: true, inStatement: true}
		tx := s.Tx.current
		err := do()
		for _, b := range tx.branches {
			b.link.warningsLost = true // to the COMMIT or ROLLBACK
		}
		if err != nil {
			s.Tx.Rollback(s.ctx)
			return err
		}
		return s.Tx.Commit(s.ctx)
	}
	tx := s.Tx.current
	if tx.inStatement {
		return do()
	}
	wrote, asked := tx.writers(), tx.asked()
	tx.inStatement = true
	err := do()
	tx.inStatement = false

	if err != nil {
		tx.forgetSince(asked)
	}
	if err != nil || s.dialect().Transactions().StacksSavepoints {
		tx.endStatement(err != nil)
	}
	for _, b := range tx.branches {
		if b.undoable {
			b.wrote, b.locked = b.wrote && (err == nil || slices.Contains(wrote, b)), b.locked || b.wrote
		}
		b.undoable, b.joinedInStatement = false, false
	}
	return cmp.Or(err, tx.failure())
}

// endStatement ends a statement on the branches that it has written to, and undoes it there if it has failed.
func (tx *transaction) endStatement(failed bool) {
	ctx, cancel := withGrace(tx.session.ctx, stepTimeout)
	defer cancel()
	parallel(slices.DeleteFunc(slices.Clone(tx.branches), func(b *branch) bool { return !b.undoable }), func(b *branch) error {
		if tx.failure() != nil {
			return nil
		}
		var statements []string
		if failed {
			statements, b.link.warningsLost = b.undoStatement(), true
		}
		if tx.session.dialect().Transactions().StacksSavepoints {
			statements = append(statements, "RELEASE SAVEPOINT "+statementSavepoint)
		}
		if err := b.link.control(ctx, statements...); err != nil {
			tx.fail(err)
		}
		return nil
	})
}

// Savepoint runs a user's SAVEPOINT, ROLLBACK TO or RELEASE on every database of the transaction.
func (s *Session) Savepoint(ctx context.Context, text string) error {
	tx := s.Tx.current
	if tx == nil {
		return refusal.Transaction.Errorf("", "a savepoint needs a transaction; begin one with BeginTx")
	}
	if err := tx.failure(); err != nil {
		return err
	}
	tokens := classify.Split(s.dialect().Syntax, text)[0].Tokens
	verb, last := tokens[0], tokens[len(tokens)-1]
	name := last.Unquoted()
	if strings.EqualFold(name, statementSavepoint) || strings.EqualFold(name, probeSavepoint) {
		return refusal.Transaction.Errorf("", "the savepoint name %s is the library's own; choose another", name)
	}
	known := len(tx.savepoints) - 1
	for known >= 0 && !strings.EqualFold(tx.savepoints[known].name, name) {
		known--
	}
	if plain := len(tokens) == 2 && last.IsName(); len(tx.branches) == 0 && known < 0 && (!plain || !verb.Is("SAVEPOINT")) {
		// Some server must say what is wrong with it.
		if err := tx.join(ctx, s.Links.home(), &Statement{Unchecked: true}); err != nil {
			return err
		}
	}
	if err := tx.everywhere(ctx, text); err != nil {
		return err
	}
	switch {
	case verb.Is("SAVEPOINT"):
		if known >= 0 && !s.dialect().Transactions().StacksSavepoints {
			tx.savepoints = slices.Delete(tx.savepoints, known, known+1)
		}
		tx.savepoints = append(tx.savepoints, savepoint{name, tx.asked()})
	case known < 0:
	case verb.Is("RELEASE"):
		tx.savepoints = tx.savepoints[:known]
	default:
		tx.savepoints = tx.savepoints[:known+1]
		tx.forgetSince(tx.savepoints[known].asked)
	}
	return nil
}

// everywhere runs a statement on all branches at once. If only some take it, they no longer agree, and the transaction fails.
func (tx *transaction) everywhere(ctx context.Context, text string) error {
	for _, b := range tx.branches {
		if err := b.link.open(ctx); err != nil {
			return err
		}
	}
	errs := parallel(tx.branches, func(b *branch) error { return b.link.control(ctx, text) })
	err := cmp.Or(errs...)
	if err != nil && slices.Contains(errs, nil) {
		tx.fail(err)
	}
	return err
}
