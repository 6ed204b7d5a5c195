package describe

import (
	"context"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// cachedFields is fetchFields, unless the cache has the fields of a table with the same definition.
func (f *Facts) cachedFields(ctx context.Context, server Server, database *fleet.Database, schema, table string) ([]dialect.Field, error) {
	if f.cache == nil {
		return f.fetchFields(ctx, server, database, schema, table)
	}
	st := session.Statement{Database: database, SQL: dialect.DefinitionQuery(schema, table)}
	definition, err := fetchDefinition(ctx, server, &st)
	if err != nil {
		return nil, err
	}
	f.asked = append(f.asked, asked{st, definition})
	key := "fields " + definition
	if e, ok := f.cache.get(key); ok && definition != "" {
		f.definitions += definition
		return e.fields, nil
	}
	fields, err := f.fetchFields(ctx, server, database, schema, table)
	if err != nil || definition == "" {
		f.undefined = true
		return fields, err
	}
	after, err := fetchDefinition(ctx, server, &session.Statement{Database: database, SQL: st.SQL})
	if after == definition {
		f.cache.put(key, entry{fields: fields})
	}
	f.definitions, f.undefined = f.definitions+definition, f.undefined || after != definition
	return fields, err
}

// asked is a table's definition, with the statement that fetched it.
type asked struct {
	session.Statement
	definition string
}

// compareDefinitions sets undefined unless a database has the definitions that others gave. During a migration it may
// not, and what it says of a result must then not be cached under theirs.
func (f *Facts) compareDefinitions(ctx context.Context, server Server, database *fleet.Database) error {
	for _, a := range f.asked {
		if a.Database != database && !f.undefined {
			own, err := fetchDefinition(ctx, server, &session.Statement{Database: database, SQL: a.SQL})
			f.undefined = own != a.definition
			if err != nil {
				return err
			}
		}
	}
	f.compared = f.definitions
	return nil
}

// fetchDefinition returns nothing for a view, or for a user who may see only some columns.
func fetchDefinition(ctx context.Context, server Server, st *session.Statement) (string, error) {
	_, rows, err := fetch(ctx, server, st)
	switch {
	case dialect.IsDenied(err):
		return "", nil
	case err != nil || len(rows) == 0:
		return "", err
	}
	return dialect.Definition(dialect.AsTexts(rows)[0]), nil
}
