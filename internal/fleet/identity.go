package fleet

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/querier"
)

// Membership marks databases as the fleet's, and checks those marks.
type Membership struct {
	*Settings
	view *View

	unclaimed     sync.Map    // of *Database to the schema that it records
	relocated     atomic.Bool // some database records a schema that is gone
	newlyRecorded bool        // Open has made the records of the schemas
}

// identity is the row by which a database says whose it is. It is zero in a
// database that no fleet has enrolled.
type identity struct{ fleet, name string }

func readIdentity(ctx context.Context, db querier.Querier) (found identity, err error) {
	err = db.QueryRowContext(ctx, "SELECT fleet, name FROM snowshard_identity WHERE id = 1").Scan(&found.fleet, &found.name)
	if errors.Is(err, sql.ErrNoRows) || dialect.IsMissingTable(err) {
		err = nil
	}
	return found, err
}

func (found identity) check(fleet, name string, enrolled bool) error {
	switch {
	case found == identity{} && enrolled:
		return dialect.Unfit("its DSN leads to a database that is not part of this fleet; correct the DSN")
	case found == identity{}:
		return nil
	case found.name != name:
		return dialect.Unfit(fmt.Sprintf("its DSN leads to the database known as %s; are DSNs swapped or repeated?", found.name))
	case found.fleet != fleet:
		return dialect.Unfit("it belongs to a fleet whose catalog is not at this home; list that fleet's home first, " +
			"or restore its catalog")
	}
	return nil
}

func (found identity) checkIn(c *catalog.Catalog, name string, enrolled bool) error {
	if c.CopiedFrom != "" && found.fleet == c.CopiedFrom {
		found.fleet = c.Fleet // Claim has yet to reach it
	}
	return found.check(c.Fleet, name, enrolled)
}

// inspect reads a database's identity and checks that the server is fit for use.
func (m *Membership) inspect(ctx context.Context, d *Database) (identity, error) {
	conn, err := d.Admin.Conn(ctx)
	if err != nil {
		return identity{}, err
	}
	defer conn.Close()
	if m.NeedXA && m.Dialect.Transactions().HasXA {
		// Any answer but success counts: MySQL does not always report this as a denial.
		if _, err := conn.ExecContext(ctx, "XA RECOVER"); dialect.IsFromServer(err) && !dialect.IsUnavailable(err) {
			return identity{}, fmt.Errorf("atomic commit needs XA RECOVER to finish the transactions of dead processes; "+
				"GRANT XA_RECOVER_ADMIN ON *.* to the user, or choose another Config.Commit: %w", err)
		} else if err != nil {
			return identity{}, err
		}
	}
	return readIdentity(ctx, conn)
}

// Verify checks that d's DSN leads to the database that the catalog knows by its name.
func (m *Membership) Verify(ctx context.Context, d *Database) error {
	found, err := m.inspect(ctx, d)
	if err != nil {
		return err
	}
	c := m.view.Catalog()
	enrolled := c.Enrolled && c.Index(d.Name) >= 0
	if err := found.checkIn(c, d.Name, enrolled); err != nil {
		return err
	}
	if err := m.checkFoundRows(ctx, d); err != nil {
		return err
	}
	if m.hasMemberRows() {
		row, err := readMemberRow(ctx, d.Admin)
		if err == nil {
			err = m.checkSchema(ctx, d, row)
		}
		if err != nil {
			return err
		}
	}
	d.Primary.verified.Store(enrolled)
	return nil
}

// IsMemberTable reports whether Enroll makes a table of this name.
func IsMemberTable(name string) bool {
	tables := []string{"snowshard_identity", "snowshard_decisions", "snowshard_gate", "snowshard_member", "snowshard_tokens"}
	return slices.Contains(tables, name)
}

// Enroll makes the library's own tables in d and marks it as this fleet's. It can be repeated.
func (m *Membership) Enroll(ctx context.Context, d *Database) error {
	tables := []string{"snowshard_identity (id INT NOT NULL PRIMARY KEY, fleet VARCHAR(64) NOT NULL, name VARCHAR(255) NOT NULL)"}
	if m.Dialect.Transactions().HasXA {
		tables = append(tables, "snowshard_decisions (xid VARBINARY(64) NOT NULL PRIMARY KEY, committed TINYINT NOT NULL)",
			"snowshard_gate (id INT NOT NULL PRIMARY KEY)", tokensTable,
			"snowshard_member (id INT NOT NULL PRIMARY KEY, version BIGINT NOT NULL, "+
				"retired TINYINT NOT NULL, schema_name VARCHAR(64) NOT NULL)")
	}
	err := d.OnPrimary(ctx, func(conn *sql.Conn) error {
		if err := m.createTables(ctx, conn, tables...); err != nil {
			return err
		}
		_, err := conn.ExecContext(ctx, "INSERT INTO snowshard_identity (id, fleet, name) VALUES (1, ?, ?)", m.view.Catalog().Fleet, d.Name)
		return err
	})
	if dialect.IsDuplicate(err) {
		err = m.Verify(ctx, d)
	}
	if err != nil || !m.hasMemberRows() {
		return err
	}
	return d.OnPrimary(ctx, func(conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, "INSERT INTO snowshard_member (id, version, retired, schema_name) VALUES (1, ?, 0, DATABASE()) "+
			"ON DUPLICATE KEY UPDATE id = id", m.view.Catalog().Version)
		return err
	})
}

const tokensTable = "snowshard_tokens (logical BIGINT NOT NULL, peer INT NOT NULL, slot BIGINT NOT NULL, token BIGINT NOT NULL, " +
	"PRIMARY KEY (logical, peer, slot))"

// LacksTokens reports whether d is without the table that whole reads need, as one that an earlier release has enrolled is.
func (m *Membership) LacksTokens(ctx context.Context, d *Database) bool {
	if !m.Dialect.Transactions().HasXA {
		return false
	}
	_, err := d.Admin.ExecContext(ctx, "SELECT 1 FROM snowshard_tokens LIMIT 0")
	return dialect.IsMissingTable(err)
}

// addTokens makes that table if the user may. Otherwise the first read or commit that misses it says what to do.
func (m *Membership) addTokens(ctx context.Context, d *Database) {
	if m.LacksTokens(ctx, d) {
		_ = d.OnPrimary(ctx, func(conn *sql.Conn) error { return m.createTables(ctx, conn, tokensTable) })
	}
}

func (m *Membership) createTables(ctx context.Context, conn *sql.Conn, definitions ...string) error {
	for _, definition := range definitions {
		if _, err := conn.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+definition+m.Dialect.DDL().TableOptions()); err != nil {
			return err
		}
	}
	return nil
}
