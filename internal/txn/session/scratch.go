package session

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// TemporaryHost is a database on which the transaction can have temporary tables: home, if it can be. MySQL allows none in an XA branch.
func (s *Session) TemporaryHost() *fleet.Database {
	if s.Engaged() && s.Mode == Atomic && s.dialect().Transactions().HasXA && !s.dialect().MariaDB {
		return s.Tx.current.branches[0].link.database
	}
	return s.Links.home().database
}

// strictError returns the error that a write would have made of a warning of the link's last statement, or nil.
func (l *link) strictError(ctx context.Context) error {
	rows, err := l.query(ctx, &Statement{Database: l.database, SQL: "SHOW WARNINGS", control: true})
	if err != nil {
		return err
	}
	for warning := make([]driver.Value, len(rows.Columns())); err == nil; {
		err = rows.Next(warning)
		if err == nil {
			err = dialect.StrictError(*l.session.dialect(), warning)
		}
	}
	if closed := rows.Close(); errors.Is(err, io.EOF) {
		return closed
	}
	return err
}
