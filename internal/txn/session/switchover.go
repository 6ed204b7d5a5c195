package session

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/snowshard/snowshard/internal/fleet/replication"
)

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
