package dialect

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// ForeignKeys is how a product enforces them.
type ForeignKeys struct {
	// Setting is a query for whether it does so in a session.
	Setting string
	// Children is a query for the names of the tables that have keys.
	Children string
	// WritableViews is one for the name and text of each view that takes writes, or empty if none can.
	WritableViews string
	// InsertTriggers is one for the bodies of a table's triggers that can set a new row's values, or empty if none can.
	InsertTriggers string
	// ActsAsItScans is set if a row's actions may run before the statement has found its next row.
	ActsAsItScans bool
	// Typed is set if DDL judges a key's columns, and MakesIndex if it gives them an index.
	Typed, MakesIndex bool
	// DropDeletes is set if DROP TABLE deletes the rows of a parent first, rather than fail.
	DropDeletes bool
	// ChecksAtEnd is set if only RESTRICT fails at once, and any other violation only if it outlasts the statement.
	ChecksAtEnd bool
	// CollatesChanges is set if a parent that gets an equal value, such as in another case, has not changed.
	CollatesChanges bool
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
	serverKeys = ForeignKeys{
		Setting:  "SELECT @@foreign_key_checks",
		Children: "SELECT DISTINCT table_name FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE() ORDER BY 1",
		WritableViews: "SELECT table_name, view_definition FROM information_schema.views " +
			"WHERE table_schema = DATABASE() AND is_updatable = 'YES'",
		InsertTriggers: "SELECT action_statement FROM information_schema.triggers WHERE event_object_schema = DATABASE() " +
			"AND event_object_table = ? AND action_timing = 'BEFORE' AND event_manipulation = 'INSERT'",
		ActsAsItScans: true, Typed: true, MakesIndex: true, IgnoreSkips: true, UpdatesOnce: true, CountsReplaced: true, MaxDepth: 14,
	}
	sqliteKeys = ForeignKeys{
		Setting:     "PRAGMA foreign_keys",
		Children:    "SELECT name FROM sqlite_master WHERE type = 'table' AND sql LIKE '%REFERENCES%' ORDER BY 1",
		DropDeletes: true, ChecksAtEnd: true, CollatesChanges: true, MaxDepth: 1000, AsStored: "+", Provoke: []string{
			"CREATE TEMP TABLE IF NOT EXISTS snowshard_orphan (id INTEGER PRIMARY KEY, parent REFERENCES snowshard_orphan)",
			"INSERT INTO snowshard_orphan VALUES (1, 2)",
		},
	}
)

// ForeignKeys returns the product's.
func (d Dialect) ForeignKeys() ForeignKeys {
	if d.SQLite {
		return sqliteKeys
	}
	return serverKeys
}

var keyChecksHint = regexp.MustCompile("(?is)/\\*\\+.*SET_VAR\\s*\\(\\s*[`\"]?foreign_key_checks")

// HintsKeyChecks reports whether a statement has a SET_VAR hint for foreign_key_checks. Only MySQL heeds one.
func (d Dialect) HintsKeyChecks(text string) bool {
	if d.SQLite || d.MariaDB || !strings.Contains(text, "/*+") {
		return false
	}
	end := 0
	for _, t := range sqltext.Tokens(d.Syntax, text) {
		if keyChecksHint.MatchString(text[end:t.Start]) {
			return true
		}
		end = t.End()
	}
	return false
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

// IsUnfitIndex reports an index that a server cannot make: its name is taken, or its values are too long.
func IsUnfitIndex(err error) bool { return is(err, "", 1061, 1071, 1170) }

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

// HonoursInlineKeys reports whether REFERENCES in a column's definition makes a key. Before version 9, MySQL ignores it.
func (d Dialect) HonoursInlineKeys() bool { return d.SQLite || d.MariaDB || d.Version >= 90000 }

// kind is the declared type up to its length or its members.
func (c Column) kind() string { return strings.SplitN(c.Declared, "(", 2)[0] }

// Compatible reports whether a foreign key can lead from a column to another. If it is to be exact, integers must be alike too.
func (c Column) Compatible(other Column, exact bool) bool {
	switch {
	case c.Bits > 0 && other.Bits > 0:
		return !exact || c.Bits == other.Bits && c.Unsigned == other.Unsigned
	case c.Text && other.Text:
		return c.Collation == other.Collation
	}
	return c.kind() == other.kind()
}

// HoldsAllOf reports whether a server's column stores, and compares, each value of another as that does.
func (c Column) HoldsAllOf(other Column) bool {
	switch {
	case c.Bits > 0 && other.Bits > 0:
		return c.Bits >= other.Bits // a change of sign fails on a value that it would not keep, in strict mode
	case c.Collation != other.Collation:
		return false
	case c.Declared == other.Declared:
		return true
	case c.Text && other.Text:
		return !c.Padded && c.MaxBytes >= other.MaxBytes && (c.kind() != "char" || other.kind() == "char")
	}
	return c.kind() == "enum" && strings.HasPrefix(c.Declared, strings.TrimSuffix(other.Declared, ")")+",")
}

// Fit is what a server's column of text or bytes stores for a value, where it does not fail for one that is too long.
func (c Column) Fit(v driver.Value) driver.Value {
	text := AsText(v)
	if truth, ok := v.(bool); ok {
		text = map[bool]string{false: "0", true: "1"}[truth]
	}
	if c.Collation != "" {
		if len(text) > c.MaxChars && c.MaxChars > 0 {
			letters := []rune(text)
			text = string(letters[:min(len(letters), c.MaxChars)])
		}
		if strings.HasPrefix(c.Declared, "char") {
			text = strings.TrimRight(text, " ")
		}
		return text
	}
	if c.Padded {
		text += strings.Repeat("\x00", c.MaxBytes)
	}
	if c.MaxBytes > 0 {
		text = text[:min(len(text), c.MaxBytes)]
	}
	return []byte(text)
}

// Conversion is an expression for what a server's column of numbers or times makes of a placeholder's value, or empty if that is the same.
func (c Column) Conversion(v driver.Value) string {
	kind, _, _ := strings.Cut(c.Declared, " ")
	switch name, _, _ := strings.Cut(kind, "("); name {
	case "decimal", "date", "datetime", "time", "timestamp":
		return "CAST(? AS " + strings.Replace(kind, "timestamp", "datetime", 1) + ")"
	}
	if c.Bits == 0 {
		return ""
	}
	lowest, highest := int64(math.MinInt64)>>(64-c.Bits), uint64(math.MaxInt64)>>(64-c.Bits)
	if c.Unsigned {
		lowest, highest = 0, uint64(math.MaxUint64)>>(64-c.Bits)
	}
	if n, err := strconv.ParseInt(AsText(v), 10, 64); err == nil && n >= lowest && (n < 0 || uint64(n) <= highest) {
		return ""
	}
	return fmt.Sprintf("LEAST(GREATEST(CAST(? AS DECIMAL(65, 0)), %d), %d)", lowest, highest)
}

// Inexact reports whether a server's column may not equal a value that it has been given.
func (c Column) Inexact(v driver.Value) bool {
	_, isText := v.(string)
	name, _, _ := strings.Cut(strings.Replace(c.Declared, " ", "(", 1), "(")
	return name == "float" || name == "bit" || !isText && (name == "enum" || name == "set")
}

// PrimaryKey lists the columns of a table's primary key, for SQLite, where a foreign key need not name them.
func (d DDL) PrimaryKey(ctx context.Context, q Querier, table string) (columns []string, err error) {
	if !d.SQLite {
		return nil, nil
	}
	rows, err := Texts(ctx, q, "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", table)
	for _, row := range rows {
		columns = append(columns, row[0])
	}
	return columns, err
}

// KeyFault is a way in which DDL fails for a foreign key. It is MySQL's number for that.
type KeyFault uint16

// The faults.
const (
	MissingColumn    KeyFault = 1072
	ColumnCount      KeyFault = 1239
	DropsIndex       KeyFault = 1553
	TruncatesParent  KeyFault = 1701
	MissingParent    KeyFault = 1824
	DuplicateName    KeyFault = 1826
	DropsColumn      KeyFault = 1828
	DropsReference   KeyFault = 1829
	NotNullable      KeyFault = 1830
	ChangesColumn    KeyFault = 1832
	ChangesReference KeyFault = 1833
	DropsParent      KeyFault = 3730
	MissingReference KeyFault = 3734
	Incompatible     KeyFault = 3780
)

var keyFaults = map[KeyFault]struct {
	state, format string
	onMariaDB     uint16
}{
	MissingColumn:    {"42000", "Key column '%s' doesn't exist in table", 1072},
	ColumnCount:      {"42000", "Incorrect foreign key definition for '%s': Key reference and table reference don't match", 1239},
	DropsIndex:       {"HY000", "Cannot drop index '%s': needed in a foreign key constraint", 1553},
	TruncatesParent:  {"42000", "Cannot truncate a table referenced in a foreign key constraint (%s, %s)", 1701},
	MissingParent:    {"HY000", "Failed to open the referenced table '%s'", 1005},
	DuplicateName:    {"HY000", "Duplicate foreign key constraint name '%s'", 1005},
	DropsColumn:      {"HY000", "Cannot drop column '%s': needed in a foreign key constraint '%s'", 1553},
	DropsReference:   {"HY000", "Cannot drop column '%s': needed in a foreign key constraint '%s' of table '%s'", 1829},
	NotNullable:      {"HY000", "Column '%s' cannot be NOT NULL: needed in a foreign key constraint '%s' SET NULL", 1005},
	ChangesColumn:    {"HY000", "Cannot change column '%s': used in a foreign key constraint '%s'", 1832},
	ChangesReference: {"HY000", "Cannot change column '%s': used in a foreign key constraint '%s' of table '%s'", 1833},
	DropsParent:      {"HY000", "Cannot drop table '%s' referenced by a foreign key constraint '%s' on table '%s'.", 1451},
	MissingReference: {"HY000", "Failed to add the foreign key constraint. " +
		"Missing column '%s' for constraint '%s' in the referenced table '%s'", 1005},
	Incompatible: {"HY000", "Referencing column '%s' and referenced column '%s' in foreign key constraint '%s' are incompatible.", 1005},
}

// keyFault marks the server's error for one.
type keyFault struct{ error }

func (f keyFault) Unwrap() error { return f.error }

// KeyFault returns the server's error for a fault, with the names that its message has.
func (d Dialect) KeyFault(kind KeyFault, names ...any) error {
	fault := keyFaults[kind]
	number, message := uint16(kind), fmt.Sprintf(fault.format, names...)
	switch {
	case d.SQLite:
		return keyFault{errors.New(message)}
	case d.MariaDB:
		number = fault.onMariaDB
	}
	return keyFault{serverError(number, fault.state, message)}
}

// IsKeyFault reports an error of KeyFault.
func IsKeyFault(err error) bool { return errors.As(err, new(keyFault)) }

// UnstatedAction is what a server shows for a key that names none.
func (d Dialect) UnstatedAction() string {
	if d.MariaDB {
		return "RESTRICT"
	}
	return "NO ACTION"
}

// endOfReference is the last token of the part of a column's definition that starts with REFERENCES at a token.
func endOfReference(tokens []sqltext.Token, at int) int {
	words := strings.Fields("ON DELETE UPDATE SET NO ACTION CASCADE RESTRICT MATCH DEFERRABLE INITIALLY DEFERRED IMMEDIATE (")
	for at = min(at+1, len(tokens)-1); at+1 < len(tokens); at++ {
		t, next := tokens[at], tokens[at+1]
		negates := next.Is("NOT") && at+2 < len(tokens) && tokens[at+2].Is("DEFERRABLE")
		if !next.IsAny(words...) && !next.Is(")") && !t.IsAny("SET", "MATCH", "(") && !negates {
			break
		}
	}
	return at
}
