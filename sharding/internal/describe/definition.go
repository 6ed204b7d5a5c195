package describe

import (
	"context"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/sharding/internal/session"
)

// cachedFields is fetchFields, unless the cache has the fields of a table with the same definition.
func (f *Facts) cachedFields(ctx context.Context, server Server, database *fleet.Database, schema, table string) ([]dialect.Field, error) {
	if f.cache == nil {
		return f.fetchFields(ctx, server, database, schema, table)
	}
	st := session.Statement{Database: database, SQL: dialect.DefinitionQuery(schema, table)}
	definition, err := fetchDefinition(ctx, server, st)
	if err != nil {
		return nil, err
	}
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
	after, err := fetchDefinition(ctx, server, st)
	if after == definition {
		f.cache.put(key, entry{fields: fields})
	}
	f.definitions, f.undefined = f.definitions+definition, f.undefined || after != definition
	return fields, err
}

// fetchDefinition returns nothing for a view, or for a user who may see only some columns.
func fetchDefinition(ctx context.Context, server Server, st session.Statement) (string, error) {
	_, rows, err := fetch(ctx, server, &st)
	switch {
	case dialect.IsDenied(err):
		return "", nil
	case err != nil || len(rows) == 0:
		return "", err
	}
	return dialect.Definition(texts(rows)[0]), nil
}
