package describe

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Blueprint returns the rows that dialect.NewBlueprint reads for a table in a database, which may be nil for any.
func (f *Facts) Blueprint(database *fleet.Database, schema, table string) ([][]string, bool) {
	name := dialect.QualifiedName(schema, table)
	rows, ok := f.blueprints[name]
	if ok {
		return rows, true
	}
	f.note("blueprint "+name, func(ctx context.Context, server Server) error {
		query, args := dialect.BlueprintQuery(f.Dialect, schema, table, catalog.FormerName(table))
		st := &session.Statement{Database: database, SQL: query}
		for i, arg := range args {
			st.Args = append(st.Args, driver.NamedValue{Ordinal: i + 1, Value: arg})
		}
		_, rows, err := fetch(ctx, server, st)
		if f.blueprints == nil {
			f.blueprints = map[string][][]string{}
		}
		f.blueprints[name] = dialect.AsTexts(rows)
		return err
	})
	return nil, false
}

// SafeUpdates returns whether the session has sql_safe_updates on.
func (f *Facts) SafeUpdates() (on, ok bool) {
	switch {
	case f.defaults || f.Dialect.SQLite:
		return f.Dialect.SafeUpdates, true
	case f.safeUpdates != nil:
		return *f.safeUpdates, true
	}
	f.note("sql_safe_updates", func(ctx context.Context, server Server) error {
		_, rows, err := fetch(ctx, server, &session.Statement{SQL: dialect.SafeUpdatesQuery})
		on := err == nil && dialect.AsTexts(rows)[0][0] == "1"
		f.safeUpdates = &on
		return err
	})
	return false, false
}
