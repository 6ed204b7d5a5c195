package fleet

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/snowshard/snowshard/internal/fleet/replication"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// XA branches belong to a server, not to a schema, and carry only the fleet's name.
// A copy restored beside its original has that name too: each would take the other's
// branches for its own, find no decision, and roll them back. So a database that
// lies in another schema than it records is unclaimed until the operator has spoken.

func errUnclaimed(recorded string) error {
	return fmt.Errorf("it was restored from the schema %s, which may still be on its server, "+
		"so recovery and commits over several databases are off; "+
		"run snowshard claim copy if the original lives on, or snowshard claim moved if this takes its place", recorded)
}

// ErrHalfClaimed means that a copy has a new name which not all of its databases carry.
var ErrHalfClaimed = errors.New("the copy has not been given its own name throughout; run snowshard claim copy again")

// checkSchema notes whether d is unclaimed. It is not if its former schema is provably gone from the server.
func (m *Membership) checkSchema(ctx context.Context, d *Database, row memberRow) error {
	if row.renamed {
		_, err := d.Admin.ExecContext(ctx, "SHOW TABLES FROM "+sqltext.Quote(row.recorded)+" LIKE 'snowshard_member'")
		switch {
		case dialect.IsUnknownSchema(err):
			m.relocated.Store(true)
		case err == nil, dialect.IsDenied(err):
			m.unclaimed.Store(d, row.recorded)
			return nil
		default:
			return err
		}
	}
	m.unclaimed.Delete(d)
	return nil
}

// Claimed refuses if a verified database may be a copy of one on the same server. Then
// no branch may be prepared or recovered. It does no I/O unless it has refused before.
func (m *Membership) Claimed(ctx context.Context) error {
	if m.knownUnclaimed() == nil {
		return nil
	}
	// Another process may have claimed it since.
	if _, err := m.view.Reload(ctx); err != nil {
		return err
	}
	for d := range m.unclaimed.Range {
		if err := m.Verify(ctx, d.(*Database)); err != nil {
			return fmt.Errorf("database %s: %w", d.(*Database).Name, err)
		}
	}
	if m.knownUnclaimed() == nil {
		// The claim may have come after the first reading, which then has the original's name.
		if _, err := m.view.Reload(ctx); err != nil {
			return err
		}
	}
	return m.knownUnclaimed()
}

func (m *Membership) knownUnclaimed() error {
	if m.view.Catalog().CopiedFrom != "" {
		return refusal.Fleet.Errorf("", "%w", ErrHalfClaimed)
	}
	for _, d := range m.Databases {
		if recorded, ok := m.unclaimed.Load(d); ok {
			return refusal.Fleet.Errorf("", "database %s: %w", d.Name, errUnclaimed(recorded.(string)))
		}
	}
	return nil
}

// followMove records the new schemas of a fleet that has plainly moved, so that
// a later copy is told from it. Whatever stops that, the next Open tries again.
func (m *Membership) followMove(ctx context.Context) {
	members, err := m.view.Members()
	if err != nil || !m.relocated.Load() || m.knownUnclaimed() != nil {
		return
	}
	for _, d := range members {
		if !d.Primary.verified.Load() {
			return
		}
	}
	err = Each(members, func(_ int, d *Database) error {
		return d.OnPrimary(ctx, func(conn *sql.Conn) error {
			_, err := conn.ExecContext(ctx, "UPDATE snowshard_member SET schema_name = DATABASE() WHERE id = 1")
			return err
		})
	})
	if err != nil && !errors.Is(err, replication.ErrReadOnly) {
		m.Log.WarnContext(ctx, "snowshard: cannot record the schemas' new names", "error", err)
	}
}

// InPlace reports whether d lies in the schema that it recorded before this process opened it.
func (m *Membership) InPlace(ctx context.Context, d *Database) (bool, error) {
	if !m.hasMemberRows() || m.newlyRecorded {
		return false, nil
	}
	row, err := readMemberRow(ctx, d.Admin)
	return row.exists && !row.renamed, err
}

// Claim records in d the schema that it lies in, and the catalog's name and version.
func (m *Membership) Claim(ctx context.Context, d *Database) error {
	if err := m.Verify(ctx, d); err != nil {
		return err
	}
	c := m.view.Catalog()
	err := d.OnPrimary(ctx, func(conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, "UPDATE snowshard_identity SET fleet = ? WHERE id = 1", c.Fleet)
		if err == nil && m.hasMemberRows() {
			_, err = conn.ExecContext(ctx, "UPDATE snowshard_member SET schema_name = DATABASE(), version = ? WHERE id = 1", c.Version)
		}
		return explainNoMemberRow(err)
	})
	if err == nil {
		m.unclaimed.Delete(d)
	}
	return err
}
