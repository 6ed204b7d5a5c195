package fleet

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/snowshard/snowshard/internal/fleet/replication"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// The driver's options must be alike in all databases. A DSN shows them, and a Connector
// does not, so in a fleet that has one they are told by what the driver does.

func (s *Settings) hasConnectors() bool {
	return s.Driver == dialect.MySQLDriver && slices.ContainsFunc(s.Databases, func(d *Database) bool { return d.DSN == "" })
}

// checkOptions compares the options of a new connection with home's.
func (s *Settings) checkOptions(ctx context.Context, db *sql.DB) error {
	if !s.hasConnectors() {
		return nil
	}
	found, err := dialect.ObserveOptions(ctx, db)
	if err != nil {
		return err
	}
	return s.options.Check(found)
}

// learnFoundRows sets FoundRows by home. In doubt it is set, which costs statements but is right either way.
func (s *Settings) learnFoundRows(ctx context.Context) error {
	if !s.hasConnectors() {
		return nil
	}
	on, known, err := countsFoundRows(ctx, s.Databases[0])
	s.FoundRows, s.knowsFoundRows = on || !known, known
	return err
}

func (s *Settings) checkFoundRows(ctx context.Context, d *Database) error {
	if !s.knowsFoundRows || d == s.Databases[0] {
		return nil
	}
	on, known, err := countsFoundRows(ctx, d)
	if known && on != s.FoundRows {
		return dialect.OptionDiffers("clientFoundRows")
	}
	return err
}

// countsFoundRows tells clientFoundRows by the count of an UPDATE that changes nothing, if d can be written.
func countsFoundRows(ctx context.Context, d *Database) (on, known bool, err error) {
	var matched int64
	err = d.OnPrimary(ctx, func(conn *sql.Conn) error {
		result, err := conn.ExecContext(ctx, "UPDATE snowshard_identity SET id = 1 WHERE id = 1")
		if err == nil {
			matched, err = result.RowsAffected()
		}
		return err
	})
	if errors.Is(err, replication.ErrReadOnly) || dialect.IsDenied(err) || dialect.IsMissingTable(err) {
		return false, false, nil
	}
	return matched > 0, err == nil, err
}
