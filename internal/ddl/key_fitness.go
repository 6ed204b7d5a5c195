package ddl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// shape is what a foreign key asks of a table. Columns is nil for one that does not exist.
type shape struct {
	columns []dialect.Column
	// uniques hold over the whole table.
	uniques []dialect.Unique
	primary []string
}

// physicalName is the table at home that has the definition of a logical one.
func physicalName(f *fleet.Fleet, table string) string {
	if t := f.View.Catalog().Table(table); t != nil {
		_, table = Sample(f.Settings, t)
	}
	return table
}

func readShape(ctx context.Context, f *fleet.Fleet, q dialect.Querier, table string) (shape, error) {
	return readShapeAs(ctx, f, q, table, physicalName(f, table))
}

func readShapeAs(ctx context.Context, f *fleet.Fleet, q dialect.Querier, table, physical string) (s shape, err error) {
	if s.columns, err = f.Dialect.DDL().Columns(ctx, q, physical); s.columns == nil || err != nil {
		return s, err
	}
	if s.primary, err = f.Dialect.DDL().PrimaryKey(ctx, q, physical); err != nil {
		return s, err
	}
	s.uniques, err = f.Dialect.DDL().Uniques(ctx, q, physical)
	t := f.View.Catalog().Table(table)
	s.uniques = slices.DeleteFunc(s.uniques, func(u dialect.Unique) bool {
		places := func(p dialect.KeyPart) bool { return strings.EqualFold(p.Column, t.Address()) }
		return t != nil && t.LocalUnique && !slices.ContainsFunc(u.Parts, places)
	})
	if t != nil && !t.NoID {
		s.uniques = append(s.uniques, dialect.Unique{Name: "PRIMARY", Parts: []dialect.KeyPart{{Column: t.ID}}})
	}
	return s, err
}

func (s shape) column(name string) (dialect.Column, bool) {
	i := slices.IndexFunc(s.columns, named(name))
	if i < 0 {
		return dialect.Column{}, false
	}
	return s.columns[i], true
}

// identifying names a unique index by which some columns tell the rows apart, or is empty.
func (s shape) identifying(columns []string) string {
	for _, u := range s.uniques {
		if !slices.ContainsFunc(u.Parts, func(p dialect.KeyPart) bool { return !hasName(columns, p.Column) }) {
			return u.Name
		}
	}
	return ""
}

// isUnfit tells a judgement of a key from a failure to make one.
func isUnfit(err error) bool { return errors.Is(err, refusal.Err) || dialect.IsKeyFault(err) }

// judgeParents completes the keys that a statement adds, and judges what they refer to, unless that is the table itself.
func (k keyed) judgeParents(ctx context.Context, c *Coordinator) (keys []catalog.ForeignKey, err error) {
	for _, clause := range k.added {
		if !k.honours(clause) {
			continue
		}
		key, err := k.complete(ctx, c, clause, keys)
		switch {
		case errors.Is(err, errListed), err != nil && k.leavesOut(err):
		case err != nil:
			return nil, err
		default:
			keys = append(keys, key)
		}
	}
	return keys, nil
}

var errListed = errors.New("the key is there already")

func (k keyed) complete(ctx context.Context, c *Coordinator, clause keyClause, earlier []catalog.ForeignKey) (catalog.ForeignKey, error) {
	d, key := k.fleet.Dialect, clause.ForeignKey
	for _, name := range []*string{&key.Table, &key.Parent} {
		if rule, sharded := ruleOf(ctx, k.fleet, *name); sharded {
			*name = rule.Name
		}
	}
	listed := slices.DeleteFunc(slices.Concat(k.catalog().ForeignKeys, earlier), func(other catalog.ForeignKey) bool {
		own := strings.EqualFold(other.Table, k.name)
		return own && k.dropsKey(other.Name) && !slices.ContainsFunc(earlier, other.Same) || !own && d.SQLite
	})
	if key.Name == "" {
		key.Name = freeKeyName(key.Table, listed)
	}
	taken := slices.IndexFunc(listed, func(other catalog.ForeignKey) bool { return strings.EqualFold(other.Name, key.Name) })
	switch {
	case taken >= 0 && listed[taken].Same(key) && (clause.conditional || k.lenient):
		return key, errListed
	case taken >= 0 && (!k.lenient || listed[taken].Same(key)):
		return key, d.KeyFault(dialect.DuplicateName, key.Name)
	case key.Parent == "":
		return key, refusal.Schema.Errorf(key.Table, "the foreign key %s leads to another schema; move that table to home's", key.Name)
	case clause.unsupported != "":
		return key, errUnsupportedKey(key, clause.unsupported)
	}
	var parent shape
	if exists, err := k.exists(ctx, c, key.Parent); err != nil {
		return key, err
	} else if exists {
		if parent, err = readShape(ctx, k.fleet, c.Home(), key.Parent); err != nil {
			return key, err
		}
	}
	if err := k.completeBy(ctx, &key, parent); err != nil {
		return key, err
	}
	fault, err := keyWriter(ctx, k.fleet, c.Home(), key)
	return key, cmp.Or(err, fault)
}

func errUnsupportedKey(key catalog.ForeignKey, part string) error {
	return refusal.Schema.Errorf(key.Table, "the foreign key %s has %s, which cannot be enforced across databases; leave that out",
		key.Name, part)
}

// dropsKey reports whether the statement takes away its table's key of a name.
func (k keyed) dropsKey(name string) bool {
	return k.verb == createTable || slices.ContainsFunc(k.clauses(), func(c clause) bool { return strings.EqualFold(c.droppedKey(), name) })
}

// freeKeyName is the name that InnoDB gives a key that has none.
func freeKeyName(table string, listed []catalog.ForeignKey) string {
	prefix, highest := table+"_ibfk_", 0
	for _, other := range listed {
		if number, ok := strings.CutPrefix(other.Name, prefix); ok {
			n, _ := strconv.Atoi(number) // 0 for a name of the user's
			highest = max(highest, n)
		}
	}
	return fmt.Sprint(prefix, highest+1)
}

// completeBy gives a key what follows from its parent.
func (k keyed) completeBy(ctx context.Context, key *catalog.ForeignKey, parent shape) error {
	d := k.fleet.Dialect
	if key.References == nil {
		key.References = parent.primary
		if rule, _ := ruleOf(ctx, k.fleet, key.Parent); key.References == nil && rule.ID != "" {
			key.References = []string{rule.ID}
		} else if key.References == nil {
			return refusal.Schema.Errorf(key.Table, "the foreign key %s does not say which columns of %s it refers to; name them",
				key.Name, key.Parent)
		}
	}
	key.Index = parent.identifying(key.References)
	switch self := strings.EqualFold(key.Parent, key.Table); {
	case len(key.Columns) != len(key.References) || len(key.Columns) == 0:
		return d.KeyFault(dialect.ColumnCount, key.Name)
	case self && d.ForeignKeys().Typed:
		return nil // its definition is yet to come
	case parent.columns != nil:
		return judgeParent(d, *key, parent)
	case !self && (k.lenient || k.checks && d.ForeignKeys().Typed):
		return d.KeyFault(dialect.MissingParent, key.Parent)
	}
	return nil
}

func judgeParent(d dialect.Dialect, key catalog.ForeignKey, parent shape) error {
	for _, name := range key.References {
		if c, ok := parent.column(name); !ok {
			return d.KeyFault(dialect.MissingReference, name, key.Name, key.Parent)
		} else if c.Computed {
			return errComputed(key, c)
		}
	}
	if parent.identifying(key.References) == "" {
		return refusal.Schema.Errorf(key.Table, "the foreign key %s refers to %s (%s), which is not unique over that whole table; "+
			"give it a unique index first, that is not local", key.Name, key.Parent, strings.Join(key.References, ", "))
	}
	return nil
}

func errComputed(key catalog.ForeignKey, c dialect.Column) error {
	return refusal.Schema.Errorf(key.Table, "the foreign key %s is on %s, which is generated, so its values are not known before a write; "+
		"make it an ordinary column", key.Name, c.Name)
}

// judgeChild judges a new key by the columns that its table has, or will have.
func (k keyed) judgeChild(ctx context.Context, c *Coordinator, key catalog.ForeignKey, child shape) (err error) {
	parent := child
	if !strings.EqualFold(key.Parent, key.Table) {
		if parent, err = readShape(ctx, k.fleet, c.Home(), key.Parent); err != nil {
			return err
		}
	}
	return judgeKey(k.fleet.Dialect, key, child, parent, !k.lenient)
}

// judgeKey judges a key as a server would. Unless it is to be exact, integers may differ in width and sign, which does no harm here.
func judgeKey(d dialect.Dialect, key catalog.ForeignKey, child, parent shape, exact bool) error {
	if parent.columns != nil {
		if err := judgeParent(d, key, parent); err != nil {
			return err
		}
	}
	for i, name := range key.Columns {
		c, ok := child.column(name)
		p, known := parent.column(key.References[i])
		switch {
		case !ok:
			return d.KeyFault(dialect.MissingColumn, name)
		case c.Computed:
			return errComputed(key, c)
		case !d.ForeignKeys().Typed:
		case c.Inexact(""):
			return refusal.Schema.Errorf(key.Table, "the foreign key %s is on %s, which as %s may not equal the value that it is given; "+
				"use an integer, a decimal or a text", key.Name, name, c.Declared)
		case !c.Nullable && (key.OnDelete == catalog.SetNull || key.OnUpdate == catalog.SetNull):
			return d.KeyFault(dialect.NotNullable, name, key.Name)
		case known && !c.Compatible(p, exact):
			return d.KeyFault(dialect.Incompatible, name, p.Name, key.Name)
		}
	}
	return nil
}

// Enforceable returns why a key between tables that exist would be left out under Leniently, or nil. It takes no lock.
func Enforceable(ctx context.Context, f *fleet.Fleet, key catalog.ForeignKey) (fault, err error) {
	home := f.Databases[catalog.Home].Admin
	child, err := readShape(ctx, f, home, key.Table)
	if err != nil {
		return nil, err
	}
	parent, err := readShape(ctx, f, home, key.Parent)
	switch {
	case err != nil:
		return nil, err
	case !supported(key.OnDelete) || !supported(key.OnUpdate):
		return errUnsupportedKey(key, "another action than CASCADE, SET NULL, RESTRICT or NO ACTION"), nil
	case parent.columns == nil:
		return f.Dialect.KeyFault(dialect.MissingParent, key.Parent), nil
	}
	if fault := judgeKey(f.Dialect, key, child, parent, false); fault != nil {
		return fault, nil
	}
	return keyWriter(ctx, f, home, key)
}
