package session

import (
	"context"

	"github.com/snowshard/snowshard/internal/fleet/replication"
)

// checkServer gives up a connection to a former primary, and the transaction if that has a branch there.
func (l *link) checkServer(ctx context.Context) error {
	if l.conn == nil {
		return nil
	}
	err := l.server.Current(ctx)
	if err == nil || ctx.Err() != nil {
		return err
	}
	err = unreachable(l.database.Name, notStored{err})
	if l.branch != nil {
		l.branch.tx.fail(err)
		return err
	}
	l.drop(err)
	return l.lost
}

// checkServers keeps a transaction from committing if a write or a lock of its own is on a former primary.
func (tx *transaction) checkServers(ctx context.Context) error {
	for _, b := range tx.branches {
		if !b.open() || !b.wrote && !b.locked {
			continue
		}
		if err := b.link.checkServer(ctx); err != nil {
			return errRolledBack(err)
		}
	}
	return nil
}

// checkWritable follows XA PREPARE, which read_only does not stop on MySQL or
// MariaDB. A branch prepared after a switchover's fence never reaches the new
// primary, so its transaction must not commit. One prepared before the fence does.
func (b *branch) checkWritable(ctx context.Context) error {
	writable, err := b.link.value(ctx, "SELECT 1 FROM DUAL WHERE "+replication.Writable)
	if err != nil || writable != "" {
		return err
	}
	b.link.demoted = true
	return unreachable(b.link.database.Name, notStored{replication.ErrReadOnly})
}
