package foreignkey

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Definition is what the rarer writes must know of a table: those that leave a key's column out, or meet other rows.
type Definition struct {
	columns []column
	uniques []dialect.Unique
	primary []string
	// triggered are the columns in which a trigger may store another value than an INSERT gives.
	triggered []string

	// source is the physical table that was asked, under a version of the catalog and at a time.
	source  string
	version int64
	asked   time.Time
}

type column struct {
	dialect.Column
	// listed is set if an INSERT with no list of columns gives it a value, and stamped if it has ON UPDATE.
	listed, stamped bool
	// ownCollation is SQLite's, unless it is BINARY.
	ownCollation string
}

// Definitions keeps them. That of a sharded table holds for as long as its physical tables keep their names.
type Definitions struct{ known sync.Map }

// unshardedFor is how long the definition of a table at home is kept, which may be altered without a word to the catalog.
const unshardedFor = time.Minute

// Get returns the definition of a table, or nil if the table does not exist.
func (ds *Definitions) Get(ctx context.Context, f *fleet.Fleet, c *catalog.Catalog, table string) (*Definition, error) {
	source, t := table, c.Table(table)
	if t != nil {
		_, source = ddl.Sample(f.Settings, t)
	}
	if kept, ok := ds.known.Load(table); ok {
		if def := kept.(*Definition); def.source == source && (t != nil && t.Altering == nil && def.version < 0 ||
			def.version == c.Version && time.Since(def.asked) < unshardedFor) {
			return def, nil
		}
	}
	conn, err := f.Databases[catalog.Home].Admin.Conn(ctx)
	for i := 1; i < len(f.Databases) && err != nil && t != nil; i++ { // every active database has a sharded table's sample
		if c.Active(c.Index(f.Databases[i].Name)) {
			conn, err = f.Databases[i].Admin.Conn(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	def, err := define(ctx, f.Dialect, conn, source)
	if def == nil && err == nil && t != nil && t.Renaming {
		def, err = define(ctx, f.Dialect, conn, catalog.FormerName(source))
	}
	switch {
	case def == nil && err == nil && t != nil:
		return nil, dialect.NoSuchTable(f.Dialect, source)
	case def == nil:
		return nil, err
	}
	def.source, def.version, def.asked = source, c.Version, time.Now()
	if t != nil && t.Altering == nil {
		def.version = -1
	}
	ds.known.Store(table, def)
	return def, nil
}

func define(ctx context.Context, d dialect.Dialect, q dialect.Querier, table string) (*Definition, error) {
	columns, err := d.DDL().Columns(ctx, q, table)
	if len(columns) == 0 || err != nil {
		return nil, err
	}
	query, args := d.Types().FieldsQuery("", table)
	bound := make([]any, len(args))
	for i, arg := range args {
		bound[i] = arg
	}
	rows, err := dialect.Texts(ctx, q, query, bound...)
	if err != nil {
		return nil, err
	}
	collations, err := d.OwnCollations(ctx, q, table)
	if err != nil {
		return nil, err
	}
	def, fields := &Definition{}, d.Types().Fields(rows)
	for i, c := range columns[:min(len(columns), len(fields))] {
		f := fields[i]
		def.columns = append(def.columns, column{c, !f.Invisible && !f.Generated, f.Reacts && !c.Computed, collations[strings.ToLower(c.Name)]})
		if f.Primary {
			def.primary = append(def.primary, f.Name)
		}
	}
	if def.uniques, err = d.DDL().Uniques(ctx, q, table); err != nil {
		return nil, err
	}
	if query := d.ForeignKeys().InsertTriggers; query != "" {
		if rows, err = dialect.Texts(ctx, q, query, table); err != nil {
			return nil, err
		}
		for _, row := range rows {
			def.triggered = union(def.triggered, ddl.NewRowColumns(sqltext.Tokens(d.Syntax, row[0])))
		}
	}
	return def, nil
}

func (def *Definition) column(name string) (c column) {
	if i := slices.IndexFunc(def.columns, func(c column) bool { return strings.EqualFold(c.Name, name) }); i >= 0 {
		return def.columns[i]
	}
	return c
}

// define is the definition of a table that the user's statement writes to.
func (w write) define(ctx context.Context, table string) (*Definition, error) {
	def, err := w.Engine.Define(ctx, table)
	if def == nil && err == nil {
		err = dialect.NoSuchTable(w.dialect(), table)
	}
	return def, err
}

// stored is the value that a column has if a write of v succeeds. Where it takes no NULL, a lenient one stores its zero.
func (w write) stored(ctx context.Context, table, name string, v driver.Value) (driver.Value, error) {
	if v != nil && !w.rules().Typed {
		return v, nil
	}
	def, err := w.define(ctx, table)
	if err != nil {
		return nil, err
	}
	c := def.column(name)
	switch converted := dialect.InCharset(c.Collation, v); {
	case v == nil && c.Nullable:
		return nil, nil
	case v == nil && c.Text:
		return c.Fit(""), nil
	case v == nil:
		return int64(0), nil
	case converted != "":
		rows, err := w.query(ctx, table, Request{SQL: "SELECT " + converted, Args: tuple{v}})
		if err != nil || rows[0][0] == nil { // bytes that are no text
			return c.Fit(""), err
		}
		return c.Fit(rows[0][0]), nil
	case c.Text:
		return c.Fit(v), nil
	case c.Conversion(v) != "":
		rows, err := w.query(ctx, table, Request{SQL: "SELECT " + c.Conversion(v), Args: tuple{v}})
		if err != nil || rows[0][0] == nil { // as for a date that does not exist, which no parent has
			return v, err
		}
		return rows[0][0], nil
	}
	return v, nil
}

// byDefault is the value of a column that a new row leaves out.
func (w write) byDefault(ctx context.Context, table, name string) (driver.Value, error) {
	def, err := w.define(ctx, table)
	if err != nil || !def.column(name).HasDefault {
		return nil, err
	}
	return w.dialect().DefaultText(def.column(name).Default), nil
}

// asText reads computed bytes, such as X'E9', in the character set of their column. Bound, they would be read in the connection's.
func (w write) asText(ctx context.Context, table, name string, v driver.Value) (driver.Value, error) {
	bytes, ok := v.([]byte)
	if !ok || !w.rules().Typed || catalog.IsPrintableASCII(bytes) {
		return v, nil
	}
	def, err := w.define(ctx, table)
	if err != nil || def.column(name).Collation == "" {
		return v, err
	}
	text, digits := def.column(name).InCollation("UNHEX(?)"), fmt.Sprintf("%X", bytes)
	rows, err := w.query(ctx, table, Request{SQL: "SELECT " + text + ", HEX(" + text + ")", Args: tuple{digits, digits}})
	if err != nil {
		return nil, err
	} else if dialect.AsText(rows[0][1]) != digits {
		return nil, refusal.Value.Errorf(table, "its foreign keys need the value of %s, whose bytes are no text in that column's "+
			"character set; give it valid text", name)
	}
	return rows[0][0], nil
}
