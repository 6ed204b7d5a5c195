// Package describe asks servers about the columns of tables and select lists, with
// queries that read no rows. It is the only I/O before a statement runs.
//
// The compiler looks facts up. One that is missing is noted, and Learn fetches all that were.
package describe

import (
	"context"
	"database/sql/driver"
	"fmt"
	"reflect"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Server answers a query. If the statement names no database, any will do.
type Server func(context.Context, *session.Statement) (session.Rows, error)

// Facts are what is known for one execution of a statement.
type Facts struct {
	Dialect dialect.Dialect

	fields  map[string][]dialect.Field
	columns map[string][]Column
	types   map[string][]dialect.Type
	rows    map[string]bool
	// blueprints are by physical table.
	blueprints  map[string][][]string
	safeUpdates *bool
	sqlMode     *string
	// fixedZone is known once sqlMode is.
	fixedZone bool
	// defaults is set if the session has the settings of a new connection.
	defaults bool
	missing  []question
	caching
}

// question fetches one fact.
type question struct {
	key string
	ask func(context.Context, Server) error
}

// New returns Facts that know only the sql_mode. It is nil if the session's settings may differ from a new connection's.
func New(d dialect.Dialect, sqlMode *string) *Facts {
	return &Facts{Dialect: d, sqlMode: sqlMode, fixedZone: d.FixedZone, defaults: sqlMode != nil}
}

func (f *Facts) note(key string, ask func(context.Context, Server) error) {
	for _, q := range f.missing {
		if q.key == key {
			return
		}
	}
	f.missing = append(f.missing, question{key, ask})
}

// Learn fetches the facts that were looked up in vain. A server's error is the statement's own.
func (f *Facts) Learn(ctx context.Context, server Server) error {
	missing := f.missing
	f.missing = nil
	for _, q := range missing {
		if err := q.ask(ctx, server); err != nil {
			return err
		}
	}
	return nil
}

func set[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// Columns returns the result columns of a query for no rows.
func (f *Facts) Columns(probe *session.Statement) ([]Column, bool) {
	k, lasts := f.probeKey("columns", probe)
	if !lasts {
		return f.askColumns(probe, nil)
	}
	if e, ok := f.recall(k); ok {
		return e.columns, true
	}
	return f.askColumns(probe, &k)
}

// askColumns caches the answer if it is given a key.
func (f *Facts) askColumns(probe *session.Statement, k *key) ([]Column, bool) {
	asked := keyOf(probe)
	columns, ok := f.columns[asked]
	if !ok {
		f.note(asked, func(ctx context.Context, server Server) error {
			columns, _, err := fetch(ctx, server, probe)
			set(&f.columns, asked, columns)
			if err == nil && k != nil {
				f.Cache.put(*k, entry{columns: columns})
			}
			return err
		})
	}
	return columns, ok
}

// Types returns the types that a query enclosed by dialect.Describe is about.
func (f *Facts) Types(probe *session.Statement) ([]dialect.Type, bool) {
	asked := keyOf(probe)
	if types, ok := f.types[asked]; ok {
		return types, true
	}
	k, lasts := f.probeKey("types", probe)
	if lasts {
		if e, ok := f.recall(k); ok {
			return e.types, true
		}
	}
	f.note(asked, func(ctx context.Context, server Server) error {
		types, err := f.fetchTypes(ctx, server, probe)
		set(&f.types, asked, types)
		if err == nil && lasts {
			f.Cache.put(k, entry{types: types})
		}
		return err
	})
	return nil, false
}

// HasRows reports whether a query that reads no row gives one, as an aggregate does.
func (f *Facts) HasRows(probe *session.Statement) (has, ok bool) {
	key := keyOf(probe)
	has, ok = f.rows[key]
	if !ok {
		f.note(key, func(ctx context.Context, server Server) error {
			_, rows, err := fetch(ctx, server, probe)
			set(&f.rows, key, len(rows) > 0)
			return err
		})
	}
	return has, ok
}

// keyOf tells apart probes whose texts are equal but whose arguments, and so types, are not.
func keyOf(probe *session.Statement) string {
	var room [256]byte
	key := append(room[:0], probe.SQL...)
	for _, arg := range probe.Args {
		key = append(key, 0)
		if arg.Value != nil {
			key = append(key, reflect.TypeOf(arg.Value).String()...)
		}
	}
	return string(key)
}

func (f *Facts) fetchTypes(ctx context.Context, server Server, probe *session.Statement) ([]dialect.Type, error) {
	columns, rows, err := fetch(ctx, server, probe)
	if err != nil {
		return nil, err
	}
	types := make([]dialect.Type, len(columns))
	for i, c := range columns {
		types[i] = c.Type()
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("sharding: database %v did not describe the statement's columns", probe.Database.Name)
	}
	return f.Dialect.Types().Described(types, rows[0]), nil
}

func (f *Facts) fetchFields(ctx context.Context, server Server, database *fleet.Database, schema, table string) ([]dialect.Field, error) {
	st := &session.Statement{Database: database}
	query, args := f.Dialect.Types().FieldsQuery(schema, table)
	st.SQL = query
	for i, arg := range args {
		st.Args = append(st.Args, driver.NamedValue{Ordinal: i + 1, Value: arg})
	}
	_, rows, err := fetch(ctx, server, st)
	if err != nil {
		return nil, err
	}
	if former := catalog.FormerName(table); len(rows) == 0 && former != table {
		// SQLite lists no columns for a table that is still to be renamed.
		if fields, err := f.fetchFields(ctx, server, database, schema, former); err == nil {
			return fields, nil
		}
		if _, rows, err = fetch(ctx, server, st); err != nil {
			return nil, err
		}
	}
	fields := f.Dialect.Types().Fields(dialect.AsTexts(rows))
	if f.Dialect.Types().ListsCollations() {
		return fields, nil
	}
	probe := f.Dialect.Types().DescribeFields(fields, schema, table)
	types, err := f.fetchTypes(ctx, server, &session.Statement{Database: database, SQL: probe})
	for i := range min(len(types), len(fields)) {
		fields[i].Type.Collation = types[i].Collation
	}
	return fields, err
}

// SQLMode returns the sql_mode of the session's connections.
func (f *Facts) SQLMode(database *fleet.Database) (string, bool) {
	if f.sqlMode != nil {
		return *f.sqlMode, true
	}
	f.note("sql_mode", func(ctx context.Context, server Server) error {
		_, rows, err := fetch(ctx, server, &session.Statement{Database: database, SQL: "SELECT @@sql_mode, @@time_zone, @@system_time_zone"})
		f.sqlMode = new(string)
		for _, row := range dialect.AsTexts(rows) {
			*f.sqlMode, f.fixedZone = row[0], dialect.FixedZone(row[1], row[2])
		}
		return err
	})
	return "", false
}

// RepeatsHours reports whether the session's time_zone may. It is known once SQLMode is.
func (f *Facts) RepeatsHours() bool { return !f.Dialect.SQLite && !f.fixedZone }

func fetch(ctx context.Context, server Server, st *session.Statement) ([]Column, [][]driver.Value, error) {
	result, err := server(ctx, st)
	if err != nil {
		return nil, nil, err
	}
	columns := ColumnsOf(result)
	rows, err := merge.All(result)
	return columns, rows, err
}
