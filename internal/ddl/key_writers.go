package ddl

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Only routed statements are checked and acted on, so no trigger, routine or event may make a write that could break a key.

// keyEnd is a table at home whose columns a foreign key depends on, or a view of one.
type keyEnd struct {
	key, table string
	// columns is nil for a view, which may rename them.
	columns       []string
	parent, child bool
}

// endsAtHome lists those of some keys. The server itself checks the children of a native one.
func endsAtHome(keys []catalog.ForeignKey, sharded func(table string) bool) (ends []keyEnd) {
	for _, k := range keys {
		if !sharded(k.Parent) {
			ends = append(ends, keyEnd{key: k.Name, table: k.Parent, columns: k.References, parent: true})
		}
		if !sharded(k.Table) && !k.Native {
			ends = append(ends, keyEnd{key: k.Name, table: k.Table, columns: k.Columns, child: true})
		}
	}
	return ends
}

// brokenBy reports whether a trigger, a routine or an event may delete or rekey a parent, or insert or rekey a child.
func (e keyEnd) brokenBy(d dialect.Dialect, program classify.Tokens) bool {
	if event := precedes(program, e.table); event.Is("UPDATE") || event.Is("INSERT") && e.child {
		if slices.ContainsFunc(NewRowColumns(program), func(name string) bool { return hasName(e.columns, name) }) {
			return true
		}
	}
	return slices.ContainsFunc(writesOf(d, program, e.table), func(w storedWrite) bool {
		runs := !w.quoted || program.Has("PREPARE", "EXECUTE", "CALL") // or else it is a message
		return runs && (e.parent && w.deletes() || e.child && w.inserts() || w.updates(e.columns))
	})
}

func (e keyEnd) errWriter(object string) error {
	return refusal.Schema.Errorf(e.table, "%s writes to this table in a way that could leave orphans, since the cluster enforces the "+
		"foreign key %s only on its own statements; do that work in the application, or do without the key", object, e.key)
}

// withViews returns the ends, each followed by its views, and calls visit for all else that names one of them.
func withViews(
	ctx context.Context, d dialect.Dialect, q dialect.Querier, ends []keyEnd, visit func(keyEnd, dialect.Dependent),
) (all []keyEnd, err error) {
	for _, end := range ends {
		for names, i := []string{end.table}, 0; i < len(names); i++ {
			if i > 0 {
				end.table, end.columns = names[i], nil
			}
			dependents, err := dialect.Dependents(ctx, d, q, end.table)
			if err != nil {
				return nil, err
			}
			for _, dependent := range dependents {
				if view, isView := strings.CutPrefix(dependent.Name, "the view "); !isView {
					visit(end, dependent)
				} else if !hasName(names, view) && d.ForeignKeys().WritableViews != "" {
					names = append(names, view)
				}
			}
			all = append(all, end)
		}
	}
	return all, nil
}

// keyWriters returns a refusal for each trigger, routine and event that could break one of some new keys.
func keyWriters(
	ctx context.Context, d dialect.Dialect, q dialect.Querier, keys []catalog.ForeignKey, sharded func(table string) bool,
) (faults []error, err error) {
	s := catalog.State{ForeignKeys: slices.Clone(keys)}
	if endsAtHome(keys, sharded) != nil {
		natives, err := nativeKeys(ctx, d, q)
		if err != nil {
			return nil, err
		}
		listNatives(&s, natives)
	}
	_, err = withViews(ctx, d, q, endsAtHome(s.ForeignKeys, sharded), func(end keyEnd, dependent dialect.Dependent) {
		if dependent.Unread {
			faults = append(faults, errDependent(end.table, dependent))
		} else if end.brokenBy(d, sqltext.Tokens(d.Syntax, dependent.Text)) {
			faults = append(faults, end.errWriter(dependent.Name))
		}
	})
	return faults, err
}

// keyWriter is the first of those for one key.
func keyWriter(ctx context.Context, f *fleet.Fleet, q dialect.Querier, key catalog.ForeignKey) (fault, err error) {
	faults, err := keyWriters(ctx, f.Dialect, q, []catalog.ForeignKey{key}, func(table string) bool {
		_, sharded := ruleOf(ctx, f, table)
		return sharded
	})
	if faults == nil {
		return nil, err
	}
	return faults[0], err
}

// CheckProgram refuses a text that makes a trigger, a routine or an event which could break a foreign key of the catalog.
func CheckProgram(ctx context.Context, f *fleet.Fleet, text string) error {
	d := f.Dialect
	statements := classify.Split(d.Syntax, text)
	if len(statements) == 0 {
		return nil
	}
	s := read(d, statements[len(statements)-1].Text) // a program takes the rest of its text
	if s.verb != otherDDL || !s.at(0).IsAny("CREATE", "ALTER") || !s.tokens.Has("TRIGGER", "PROCEDURE", "FUNCTION", "EVENT") {
		return nil
	}
	cat, err := f.View.Reload(ctx)
	if err != nil {
		return err
	}
	ends := endsAtHome(cat.ForeignKeys, func(table string) bool { return cat.Table(table) != nil })
	if slices.ContainsFunc(cat.KeyedViews, func(view string) bool { return writesTo(d, s.tokens, view) }) {
		if ends, err = withViews(ctx, d, f.Databases[catalog.Home].Admin, ends, func(keyEnd, dialect.Dependent) {}); err != nil {
			return err
		}
	}
	for _, end := range ends {
		if end.brokenBy(d, s.tokens) {
			return end.errWriter("this SQL")
		}
	}
	return nil
}

// judgeNewEnds refuses DDL by which the catalog's keys would come to depend on a name that a trigger, a routine or an event
// writes to: a new name of one of their tables, or a table whose deletes the server is to cascade into one.
func (k keyed) judgeNewEnds(ctx context.Context, q dialect.Querier) error {
	d, cat := k.fleet.Dialect, k.catalog()
	sharded := func(table string) bool { return k.shards(ctx, table) }
	next := catalog.State{ForeignKeys: slices.Clone(cat.ForeignKeys)}
	for pair := range slices.Chunk(k.renames(), 2) {
		next.RenameInKeys(map[string]string{k.table(d, pair[0]): k.table(d, pair[1])})
	}
	added := slices.DeleteFunc(k.keyClauses(d), func(c keyClause) bool { return sharded(c.Table) || sharded(c.Parent) || !k.honours(c) })
	if len(added) > 0 && !k.lenient {
		for i := range added {
			added[i].Name = cmp.Or(added[i].Name, "on "+strings.Join(added[i].Columns, ", "))
		}
		natives, err := nativeKeys(ctx, d, q)
		if err != nil {
			return err
		}
		listNatives(&next, append(natives, added...))
	}
	known := endsAtHome(cat.ForeignKeys, sharded)
	ends := slices.DeleteFunc(endsAtHome(next.ForeignKeys, sharded), func(e keyEnd) bool {
		return e.table == "" || slices.ContainsFunc(known, func(old keyEnd) bool { return reflect.DeepEqual(old, e) })
	})
	return judgeEnds(ctx, d, q, ends)
}

// judgeNewView is judgeNewEnds for a view.
func (k keyed) judgeNewView(ctx context.Context) error {
	d, home, name := k.fleet.Dialect, k.fleet.Databases[catalog.Home].Admin, k.tokens.Index("VIEW")+1
	for k.at(name).IsAny("IF", "NOT", "EXISTS", ".") || k.at(name+1).Is(".") {
		name++
	}
	ends := endsAtHome(k.catalog().ForeignKeys, func(table string) bool { return k.shards(ctx, table) })
	if slices.ContainsFunc(k.catalog().KeyedViews, k.mentions) {
		var err error
		if ends, err = withViews(ctx, d, home, ends, func(keyEnd, dialect.Dependent) {}); err != nil {
			return err
		}
	}
	ends = slices.DeleteFunc(ends, func(e keyEnd) bool { return !k.mentions(e.table) })
	for i := range ends {
		ends[i].table, ends[i].columns = k.at(name).Unquoted(), nil
	}
	return judgeEnds(ctx, d, home, ends)
}

func judgeEnds(ctx context.Context, d dialect.Dialect, q dialect.Querier, ends []keyEnd) (fault error) {
	_, err := withViews(ctx, d, q, ends, func(end keyEnd, dependent dialect.Dependent) {
		if end.brokenBy(d, sqltext.Tokens(d.Syntax, dependent.Text)) {
			fault = end.errWriter(dependent.Name)
		}
	})
	return cmp.Or(err, fault)
}

// changesNewRows reports whether a statement may make or drop a trigger that sets the new rows of a table with keys.
func (k keyed) changesNewRows(cat *catalog.Catalog) bool {
	return slices.ContainsFunc(cat.Watched(), func(table string) bool {
		return cat.HasKeys(table) && (k.tokens.StartsWith("DROP", "TRIGGER") || precedes(k.tokens, table).Is("INSERT"))
	})
}

// defineTrigger has every process forget the definitions of the tables, by a new version of the catalog.
func (k keyed) defineTrigger(ctx context.Context) error {
	if _, err := k.client.Run(ctx, k.text); err != nil {
		return err
	}
	return changing(ctx, k.fleet, catalog.ReservedPrefix+"keyed_triggers", func(ctx context.Context, c *Coordinator) error {
		return c.Update(ctx, func(*catalog.State) {})
	})
}
