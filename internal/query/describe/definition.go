package describe

import (
	"context"
	"fmt"
	"hash/maphash"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// table is what is known of a stored table. It never changes.
type table struct {
	// definition is empty if the server gives none, and the rest then holds for one execution.
	definition string
	fields     []dialect.Field
	// witness is nil for a sharded table, and for a user who may not read every column.
	witness *testimony
}

// stored says where a table is.
type stored struct {
	database     *fleet.Database // nil for any
	schema, name string
	unsharded    bool
}

func (s stored) String() string { return dialect.QualifiedName(s.schema, s.name) }

func (f *Facts) tableKey(s stored) key { return key{"table", s.String(), uint64(f.Catalog)} }

// Fields returns the columns of a physical table in a database, which may be nil for any. A write asks for the definition
// each time, since an ALTER by an earlier release changes no version, and columns that are out of date could lose data.
func (f *Facts) Fields(database *fleet.Database, physical string) ([]dialect.Field, bool) {
	s := stored{database: database, name: physical}
	if _, known := f.fields[s.String()]; !known {
		if e, ok := f.recall(f.tableKey(s)); ok {
			f.learnTable(s, e.table)
		}
	}
	return f.askFields(s)
}

// HomeFields returns the columns of an unsharded table. It asks for the table's definition, unless the
// statement is known to read the table in a way that shows any change; see Witness.
func (f *Facts) HomeFields(home *fleet.Database, schema, name string) ([]dialect.Field, bool) {
	s := stored{home, schema, name, true}
	if _, known := f.fields[s.String()]; !known && f.witnessed() {
		if e, ok := f.recall(f.tableKey(s)); ok && e.table.witness != nil {
			f.learnTable(s, e.table)
			f.witnesses[s.String()].reliedOn = true
		}
	}
	return f.askFields(s)
}

func (f *Facts) askFields(s stored) ([]dialect.Field, bool) {
	fields, ok := f.fields[s.String()]
	if !ok {
		f.note(s.String(), func(ctx context.Context, server Server) error {
			t, err := f.fetchTable(ctx, server, s)
			if err == nil {
				f.learnTable(s, t)
			}
			return err
		})
	}
	return fields, ok
}

func (f *Facts) learnTable(s stored, t *table) {
	set(&f.fields, s.String(), t.fields)
	if !s.unsharded {
		return
	}
	if t.definition == "" {
		f.unsharded += maphash.String(seed, fmt.Sprint(s, t.fields))
	}
	f.unsharded += maphash.String(seed, t.definition)
	set(&f.witnesses, s.String(), nil)
	if t.witness != nil {
		f.witnesses[s.String()] = &Witness{testimony: t.witness}
	}
}

// fetchTable asks for a table's definition, which is quick, and for the rest only if the cache has another.
func (f *Facts) fetchTable(ctx context.Context, server Server, s stored) (t *table, err error) {
	t = &table{}
	if f.Cache != nil {
		if t.definition, err = fetchDefinition(ctx, server, s); err != nil {
			return nil, err
		}
		old, ok := f.Cache.entries.Get(f.tableKey(s))
		if ok && old.table.definition == t.definition {
			return old.table, nil
		}
		if ok && !s.unsharded {
			f.Cache.entries.Purge() // it was altered with no new version, so other facts are wrong too
		}
	}
	if t.fields, err = f.fetchFields(ctx, server, s.database, s.schema, s.name); err != nil || t.definition == "" {
		return t, err
	}
	if s.unsharded {
		if t.witness, err = fetchTestimony(ctx, server, s, t.fields); err != nil {
			return nil, err
		}
	}
	after, err := fetchDefinition(ctx, server, s)
	if after != t.definition {
		return &table{fields: t.fields}, err
	}
	f.Cache.put(f.tableKey(s), entry{table: t})
	return t, nil
}

// fetchDefinition returns nothing for a view, or for a user who may see only some columns.
func fetchDefinition(ctx context.Context, server Server, s stored) (string, error) {
	_, rows, err := fetch(ctx, server, &session.Statement{Database: s.database, SQL: dialect.DefinitionQuery(s.schema, s.name)})
	switch {
	case dialect.IsDenied(err):
		return "", nil
	case err != nil || len(rows) == 0:
		return "", err
	}
	return dialect.Definition(dialect.AsTexts(rows)[0]), nil
}
