package ddl

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// conversion takes rows from a physical table to its copy, and gives them the values that the user's ALTER TABLE would.
//
// For the everyday changes of type, one INSERT … SELECT does that. For any other, and once that has failed or
// warned, the rows pass through a stage: a table with the old definition, on which the server runs the user's text.
type conversion struct {
	*rebuild
	*variant
	result outcome
	// from and to are the columns of the INSERT … SELECT, unless the rows are staged.
	from, to []string
	// owner is the column that rows are selected by. OwnerInCopy compares as it does, and placeholder takes one of its values.
	owner, ownerInCopy, placeholder string
}

func (r *rebuild) convert(v *variant) *conversion {
	c := &conversion{rebuild: r, variant: v, result: v.after}
	if v.finished {
		c.result = outcome{Definition: v.Definition, types: v.before}
	}
	d, address := r.fleet.Dialect, named(r.rule.Address())
	owners := index.OwnersOf(d, r.table().TableState)
	c.owner, c.ownerInCopy, c.placeholder = sqltext.Quote(r.rule.Address()), sqltext.Quote(r.rule.Address()), owners.Placeholder
	switch old := v.before[slices.IndexFunc(v.before, address)]; {
	case !owners.Text:
	case d.SQLite:
		c.ownerInCopy += " COLLATE " + cmp.Or(v.collation(old.Name), "BINARY")
	case old.Collation != c.result.types[slices.IndexFunc(c.result.types, address)].Collation:
		c.ownerInCopy = old.InCollation(c.owner)
		fallthrough
	default:
		c.placeholder = old.InCollation(owners.Placeholder)
	}
	if v.finished || r.edit.every(clause.understood) && !r.dependsOnRows(v) {
		c.from, c.to = c.pairColumns()
	}
	return c
}

// pairColumns returns nothing if INSERT might store some column otherwise than ALTER TABLE. New columns take their defaults.
func (c *conversion) pairColumns() (from, to []string) {
	for _, column := range c.result.types {
		switch origin, old := c.origin(c.variant, column.Name); {
		case column.Computed, !old:
		case !c.fleet.Dialect.DDL().AssignsAsAlterDoes(origin, column):
			return nil, nil
		default:
			from, to = append(from, sqltext.Quote(origin.Name)), append(to, sqltext.Quote(column.Name))
		}
	}
	return from, to
}

// transfer copies rows, all or none.
func (c *conversion) transfer(ctx context.Context, conn *sql.Conn, source, target string, rows selection) (copied int64, err error) {
	d := c.fleet.Dialect
	where, args := rows.where(c.owner, c.placeholder)
	if c.from != nil {
		var result sql.Result
		insert, warned := insertSelect(d, target, c.to, source, c.from)+" WHERE "+where, false
		if c.finished {
			result, err = d.DDL().CopyExactly(ctx, conn, insert, arguments(args))
		} else if result, err = conn.ExecContext(ctx, insert, arguments(args)...); err == nil {
			warned, err = d.DDL().Warned(ctx, conn)
		}
		switch {
		case err == nil && !warned:
			return result.RowsAffected()
		case err == nil:
			inCopy, _ := rows.where(c.ownerInCopy, c.placeholder)
			if _, err := conn.ExecContext(ctx, "DELETE FROM "+sqltext.Quote(target)+" WHERE "+inCopy, arguments(args)...); err != nil {
				return 0, err
			}
		case c.finished, dialect.IsDuplicate(err), dialect.IsMissingTable(err), dialect.IsTransient(err):
			return 0, c.ofRow(err, target)
		}
		c.from, c.to = nil, nil
	}
	return c.transferStaged(ctx, conn, source, target, where, arguments(args))
}

func (c *conversion) transferStaged(ctx context.Context, conn *sql.Conn, source, target, where string, args []any) (int64, error) {
	d := c.fleet.Dialect
	if some, err := dialect.Texts(ctx, conn, "SELECT 1 FROM "+sqltext.Quote(source)+" WHERE "+where+" LIMIT 1", args...); len(some) == 0 {
		return 0, err
	}
	if err := drop(ctx, conn, c.stage); err != nil {
		return 0, err
	}
	if err := c.create(ctx, conn, c.stage); err != nil {
		return 0, err
	}
	before, after := storedColumns(c.before), storedColumns(c.result.types)
	if _, err := d.DDL().CopyExactly(ctx, conn, insertSelect(d, c.stage, before, source, before)+" WHERE "+where, args); err != nil {
		return 0, err
	}
	if err := c.edit.apply(ctx, conn, c.stage, c.plainlyNamed()); err != nil {
		return 0, c.ofRow(err, c.stage)
	}
	result, err := d.DDL().CopyExactly(ctx, conn, insertSelect(d, target, after, c.stage, after), nil)
	if err != nil {
		return 0, c.ofRow(err, target)
	}
	return result.RowsAffected()
}

// ofRow marks a server's answer as one that the user's statement would get from one table.
func (r *rebuild) ofRow(err error, table string) error {
	if dialect.IsMissingTable(err) || !dialect.IsFromServer(err) && !r.fleet.Dialect.InProcess() {
		return err
	}
	return rowError{naming{logical: r.rule.Name, table: table}.inError(r.fleet.Dialect, err)}
}

func storedColumns(columns []dialect.Column) (names []string) {
	for _, c := range columns {
		if !c.Computed {
			names = append(names, sqltext.Quote(c.Name))
		}
	}
	return names
}

func insertSelect(d dialect.Dialect, target string, to []string, source string, from []string) string {
	return d.DDL().InsertOrFail() + sqltext.Quote(target) + " (" + strings.Join(to, ", ") + ") SELECT " + strings.Join(from, ", ") +
		" FROM " + sqltext.Quote(source)
}

// selection is the rows of some owners, or of all, with after < owner <= through. A nil bound is none, and NULL comes first.
type selection struct {
	owners         []driver.Value
	after, through driver.Value
}

func among(owners []driver.Value) selection { return selection{owners: owners} }

func (s selection) where(owner, placeholder string) (condition string, args []driver.Value) {
	terms := []string{"1 = 1"}
	if s.owners != nil {
		args = slices.DeleteFunc(slices.Clone(s.owners), func(v driver.Value) bool { return v == nil })
		var either []string
		if len(args) > 0 {
			either = append(either, owner+" IN ("+strings.Join(slices.Repeat([]string{placeholder}, len(args)), ", ")+")")
		}
		if len(args) < len(s.owners) {
			either = append(either, owner+" IS NULL")
		}
		terms = []string{"(" + strings.Join(either, " OR ") + ")"}
	}
	if s.after != nil {
		terms, args = append(terms, owner+" > "+placeholder), append(args, s.after)
	}
	if s.through != nil {
		terms, args = append(terms, "("+owner+" <= "+placeholder+" OR "+owner+" IS NULL)"), append(args, s.through)
	}
	return strings.Join(terms, " AND "), args
}

func arguments(values []driver.Value) []any {
	args := make([]any, len(values))
	for i, v := range values {
		args[i] = v
	}
	return args
}
