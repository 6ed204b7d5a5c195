package session

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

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
		l.branch.tx.doom(err)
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
func (l *link) checkWritable(ctx context.Context) error {
	rows, err := l.query(ctx, &Statement{Database: l.database, SQL: "SELECT 1 FROM DUAL WHERE " + replication.Writable, control: true})
	if err != nil {
		return err
	}
	defer rows.Close()
	row := make([]driver.Value, 1)
	if err := rows.Next(row); errors.Is(err, io.EOF) {
		l.demoted = true
		return unreachable(l.database.Name, notStored{replication.ErrReadOnly})
	} else if err != nil {
		return err
	}
	// Reading to the end keeps the wait under ctx, which Close does not.
	if err := rows.Next(row); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}
