package dialect

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Placeholders keep the names of adopted tables taken. A program that goes past the cluster can then neither read
// nor write such a table, nor create an empty one in its place. Their form is a stored format.
//
// On MySQL a placeholder is a view that fails whenever it is read, and that mysqldump can still dump. On SQLite, where
// a view's errors would come only with its rows, it is an index of an empty table, since indexes and tables share their names.
type Placeholders struct {
	Dialect Dialect
	Querier Querier
}

const (
	placeholderColumn = "sharded_by_snowshard"
	placeholderTable  = "snowshard_placeholder"
	// overflow gives error 1690, which IGNORE does not turn into a warning, and whose message quotes it.
	// The UNION keeps a server from evaluating it before the view is read.
	overflow = "(SELECT 0 UNION SELECT EXP(999 + LENGTH('this table is sharded: open it through Snowshard')) LIMIT 1, 1)"
)

// MayBePlaceholder reports one of the errors that a statement gets from a placeholder, other than that of a missing table.
func MayBePlaceholder(err error) bool { return is(err, "", 1054, 1176, 1288, 1471, 1690, 1747) }

// Has reports whether a placeholder has the name.
func (p Placeholders) Has(ctx context.Context, name string) (bool, error) {
	rows, err := Texts(ctx, p.Querier, p.Dialect.pick(
		"SELECT 1 FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ? AND column_name = '"+placeholderColumn+"'",
		"SELECT 1 FROM sqlite_master WHERE type = 'index' AND name = ? COLLATE NOCASE AND tbl_name = '"+placeholderTable+"'"), name)
	return len(rows) > 0, err
}

func (p Placeholders) definition(name string) string {
	return fmt.Sprintf(p.Dialect.pick(
		"CREATE SQL SECURITY INVOKER VIEW %[1]s AS SELECT 1 AS %[2]s FROM DUAL WHERE "+overflow,
		"CREATE TABLE IF NOT EXISTS "+placeholderTable+" (%[2]s); CREATE INDEX %[1]s ON "+placeholderTable+" (%[2]s)"),
		sqltext.Quote(name), placeholderColumn)
}

// Create takes a name that is free.
func (p Placeholders) Create(ctx context.Context, name string) error {
	_, err := p.Querier.ExecContext(ctx, p.definition(name))
	return err
}

// Drop frees a name, if a placeholder has it.
func (p Placeholders) Drop(ctx context.Context, name string) error {
	has, err := p.Has(ctx, name)
	if has {
		_, err = p.Querier.ExecContext(ctx, p.Dialect.pick("DROP VIEW ", "DROP INDEX ")+sqltext.Quote(name))
	}
	return err
}

// Try makes a placeholder and drops it, which shows whether the user has the privilege.
func (p Placeholders) Try(ctx context.Context) error {
	if p.Dialect.SQLite {
		return nil
	}
	name, err := p.stage(ctx, 0)
	if err != nil {
		return err
	}
	return p.Drop(ctx, name)
}

// stage makes a placeholder under a name of the library's.
func (p Placeholders) stage(ctx context.Context, n int) (string, error) {
	name := fmt.Sprint(placeholderTable, n)
	if err := p.Drop(ctx, name); err != nil {
		return name, err
	}
	return name, p.Create(ctx, name)
}

// RenameLeavingPlaceholders renames tables and takes their old names, all in one step or not at all.
func RenameLeavingPlaceholders(ctx context.Context, d Dialect, conn *sql.Conn, from, to []string) (err error) {
	p := Placeholders{d, conn}
	if d.SQLite {
		return p.renameInTransaction(ctx, conn, from, to)
	}
	var sources, targets []string
	for i, name := range from {
		staged, err := p.stage(ctx, i)
		if err != nil {
			return err
		}
		sources, targets = append(sources, name, staged), append(targets, to[i], name)
	}
	if err = d.DDL().Rename(ctx, conn, sources, targets); IsFromServer(err) {
		for i := range from {
			err = errors.Join(err, p.Drop(ctx, sources[2*i+1]))
		}
	}
	return err
}

func (p Placeholders) renameInTransaction(ctx context.Context, conn *sql.Conn, from, to []string) error {
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	for i, name := range from {
		rename := "ALTER TABLE " + sqltext.Quote(name) + " RENAME TO " + sqltext.Quote(to[i])
		if _, err := tx.ExecContext(ctx, rename+"; "+p.definition(name)); err != nil {
			return err
		}
	}
	return tx.Commit()
}
