package dialect

import (
	"errors"
	"fmt"
	"strings"
)

// ForeignKeys is how a product enforces them.
type ForeignKeys struct {
	// Setting is a query for whether it does so in a session.
	Setting string
	// ChecksAtEnd is set if only RESTRICT fails at once, and any other violation only if it outlasts the statement.
	ChecksAtEnd bool
	// IgnoreSkips is set if IGNORE passes over a row that violates a key.
	IgnoreSkips bool
	// UpdatesOnce is set if an action restricts where it would update a table that was updated on the way to it.
	UpdatesOnce bool
	// CountsReplaced is set if a REPLACE counts the rows that it deletes.
	CountsReplaced bool
	// MaxDepth is how many actions can follow from each other.
	MaxDepth int
	// AsStored goes before a column that the driver must not convert by its declared type.
	AsStored string
	// Provoke are statements of which the last fails for a violation. SQLite's driver is not linked, so only it can make its error.
	Provoke []string
}

var (
	serverKeys = ForeignKeys{Setting: "SELECT @@foreign_key_checks", IgnoreSkips: true, UpdatesOnce: true, CountsReplaced: true, MaxDepth: 14}
	sqliteKeys = ForeignKeys{Setting: "PRAGMA foreign_keys", ChecksAtEnd: true, MaxDepth: 1000, AsStored: "+", Provoke: []string{
		"CREATE TEMP TABLE IF NOT EXISTS snowshard_orphan (id INTEGER PRIMARY KEY, parent REFERENCES snowshard_orphan)",
		"INSERT INTO snowshard_orphan VALUES (1, 2)",
	}}
)

// ForeignKeys returns the product's.
func (d Dialect) ForeignKeys() ForeignKeys {
	if d.SQLite {
		return sqliteKeys
	}
	return serverKeys
}

// Violation is a way in which a write fails for a foreign key.
type Violation uint8

// The violations.
const (
	NoParent Violation = iota
	HasChildren
	TooDeep
)

// KeyViolation is the server's error for a key of a table, which is given as a CREATE TABLE has it.
func (d Dialect) KeyViolation(kind Violation, table, key string) error {
	described := fmt.Sprintf("%s, %s", QualifiedName(d.Schema, table), key)
	switch {
	case d.SQLite:
		return errors.New("FOREIGN KEY constraint failed")
	case kind == NoParent:
		return serverError(1452, "23000", "Cannot add or update a child row: a foreign key constraint fails ("+described+")")
	case kind == HasChildren:
		return serverError(1451, "23000", "Cannot delete or update a parent row: a foreign key constraint fails ("+described+")")
	case d.MariaDB:
		return serverError(1296, "HY000", "Got error 193 '"+described+"' from InnoDB")
	}
	return serverError(3008, "HY000", "Foreign key cascade delete/update exceeds max depth of 15.")
}

// IsKeyViolation reports a row that lacks its parent, or that has children.
func IsKeyViolation(err error) bool { return is(err, "FOREIGN KEY constraint failed", 1451, 1452) }

// IsUnfitValue reports a NULL or a text that a server's column cannot hold.
func IsUnfitValue(err error) bool { return is(err, "", 1048, 1406) }

// WrongValueCount is the error for a row that has too many values or too few.
func (d Dialect) WrongValueCount(table string, columns, values int) error {
	if d.SQLite {
		return fmt.Errorf("table %s has %d columns but %d values were supplied", table, columns, values)
	}
	return serverError(1136, "21S01", "Column count doesn't match value count at row 1")
}

// NamesRowID reports a name that may stand for a table's primary key.
func NamesRowID(name string) bool {
	return strings.EqualFold(strings.Trim(name, "_"), "rowid") || strings.EqualFold(name, "oid")
}

// HoldsBytes reports whether a server's type, as the driver names it, has no character set.
func HoldsBytes(typeName string) bool {
	return strings.HasSuffix(typeName, "BINARY") || strings.HasSuffix(typeName, "BLOB") || typeName == "BIT"
}

// DefaultText is the value of a Column's Default, if that is a constant. MySQL gives it bare, and the others as a literal.
func (d Dialect) DefaultText(text string) string {
	if (d.SQLite || d.MariaDB) && len(text) > 1 && text[0] == '\'' {
		return strings.ReplaceAll(text[1:len(text)-1], "''", "'")
	}
	return text
}
