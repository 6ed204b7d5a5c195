package session

import "github.com/snowshard/snowshard/internal/sql/dialect"

// startWatch tells the deadlock detector that a statement of a transaction is about to run.
func (l *link) startWatch(st *Statement) error {
	if b := l.branch; b != nil && !st.control && !b.watch.Start() {
		return b.loseDeadlock()
	}
	return nil
}

// stopWatch returns a deadlock's error if the detector has interrupted the statement that ended with err.
func (l *link) stopWatch(kind statementKind, err error) error {
	b := l.branch
	if b == nil || kind == controlStatement {
		return nil
	}
	kills := b.watch.Stop()
	if kills == 0 {
		return nil
	}
	deadlock := b.loseDeadlock()
	if kills > 1 || !dialect.IsInterrupted(err) {
		l.kill(deadlock) // a kill is still on its way, and would hit a later statement
	}
	return deadlock
}

func (b *branch) loseDeadlock() error {
	err := dialect.Deadlock()
	b.link.warningsLost = true // the server has only seen an interruption
	b.tx.fail(err)
	return err
}
