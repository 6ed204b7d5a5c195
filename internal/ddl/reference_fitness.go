package ddl

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// The copies follow only what a routed statement changes, so a reference table must have no other writer that a server would run.

// copyDefinitionOf is a table's definition without its foreign keys, which home enforces, and without the numbering of its rows.
func copyDefinitionOf(ctx context.Context, d dialect.Dialect, q dialect.Querier, table string) (Definition, error) {
	def, err := Define(ctx, d, q, catalog.Rule{Name: table}, table)
	if err != nil {
		return def, err
	}
	create, removed := def.statements[0], map[int]string{}
	for i, t := range create.tokens {
		first, end := i, i+1
		if t.Is("REFERENCES") {
			first, end = create.foreignKeyAround(i)
		} else if !t.Is("AUTO_INCREMENT") {
			continue
		}
		for ; first < end; first++ {
			removed[first] = ""
		}
	}
	def.statements[0] = read(def.dialect, create.splice(removed))
	def.columns, def.parts = def.normalize()
	return def, nil
}

// foreignKeyAround returns the tokens of the foreign key that has a REFERENCES, with the comma before one that is an item of its own.
func (s statement) foreignKeyAround(references int) (first, end int) {
	for _, item := range items(s) {
		if item.first < references && references <= item.last && s.column(item) == "" {
			return item.first - 1, item.last + 1
		}
	}
	first, end = references, references+2
	if s.at(first - 2).Is("CONSTRAINT") {
		first -= 2
	}
	for s.at(end).IsAny("(", "ON", "DELETE", "UPDATE", "SET", "CASCADE", "RESTRICT", "NO", "ACTION", "MATCH", "DEFERRABLE", "INITIALLY") ||
		s.at(end-1).IsAny("SET", "MATCH", "INITIALLY") || s.at(end).Is("NOT") && s.at(end+1).Is("DEFERRABLE") {
		end = s.skip(end)
	}
	return first, end
}

// traits are what a statement on a reference table must know of the server's own work.
type traits struct {
	views    []string
	rekeys   bool
	cascades []dialect.Cascade // of all tables at home
}

// inspect returns the definition of the table's copies, or refuses a table that they could not follow. Beside is as for list.
func (k referenceKeeper) inspect(ctx context.Context, beside []string) (def Definition, t traits, err error) {
	d, home := k.fleet.Dialect, k.Home()
	if def, err = copyDefinitionOf(ctx, d, home, k.name); err != nil {
		return def, t, err
	}
	b, err := d.Blueprint(ctx, home, k.name)
	if err != nil {
		return def, t, err
	}
	if b.PrimaryKey() == nil {
		return def, t, errNoPrimaryKey(k.name)
	}
	if ok, err := d.DDL().Transactional(ctx, home, k.name); err != nil || !ok {
		return def, t, cmp.Or(err, errEngine(def.rule))
	}
	if def.statements[0].tokens.Has("VERSIONING") {
		return def, t, refusal.Schema.Errorf(k.name, "its copies would each have another history; DROP SYSTEM VERSIONING first")
	}
	if t.cascades, err = d.DDL().Cascades(ctx, home); err != nil {
		return def, t, err
	}
	for _, c := range t.cascades {
		if strings.EqualFold(c.Child, k.name) && k.fleet.View.Catalog().Reference(c.Parent) == nil && !hasName(beside, c.Parent) {
			return def, t, errCascade(k.name, c.Parent)
		}
	}
	t.rekeys = def.resolvesConflicts()
	return def, t, k.inspectDependents(ctx, b, &t)
}

func errNoPrimaryKey(table string) error {
	return refusal.Schema.Errorf(table, "the copies of a reference table are kept by its primary key; give it one of whole, stored columns")
}

func errCascade(table, parent string) error {
	return refusal.Schema.Errorf(table, "its foreign key to %s has the server change its rows, which its copies would miss; "+
		"make %[1]s a reference table too, or let the key RESTRICT", parent)
}

func errWriter(table, object string) error {
	return refusal.Schema.Errorf(table, "%s writes to this reference table, and its copies would miss that; do that work in the application",
		object)
}

// inspectDependents goes through all that names the table, or one of its views.
func (k referenceKeeper) inspectDependents(ctx context.Context, b *dialect.Blueprint, t *traits) error {
	d := k.fleet.Dialect
	for names, i := []string{k.name}, 0; i < len(names); i++ {
		dependents, err := dialect.Dependents(ctx, d, k.Home(), names[i])
		if err != nil {
			return err
		}
		for _, dependent := range dependents {
			view, isView := strings.CutPrefix(dependent.Name, "the view ")
			body := classify.One(d.Syntax, dependent.Text).Tokens
			switch {
			case isView && !hasName(names, view):
				names, t.views = append(names, view), append(t.views, view)
			case isView:
			case dependent.Unread:
				return errDependent(k.name, dependent)
			case writesTo(d, body, names[i]):
				return errWriter(k.name, dependent.Name)
			case strings.HasPrefix(dependent.Name, "the trigger ") && strings.HasPrefix(dependent.Text, k.name+" "):
				t.rekeys = t.rekeys || setsKey(body, b)
			}
		}
	}
	return nil
}

// setsKey reports whether a trigger may give a row another value in a unique key, or in any column that it hands to a procedure.
func setsKey(body classify.Tokens, b *dialect.Blueprint) bool {
	for i, t := range body {
		inKey := func(key dialect.BlueprintKey) bool { return key.Reads(t.Unquoted()) }
		if body.At(i-2).Is("NEW") && body.At(i-1).Is(".") && slices.ContainsFunc(b.Keys, inKey) &&
			(body.At(i+1).IsAny("=", ":=") || body.Has("CALL")) {
			return true
		}
	}
	return false
}

// relearn is learn for a table whose definition has stayed as it was.
func (k referenceKeeper) relearn(ctx context.Context) error {
	_, t, err := k.inspect(ctx, nil)
	if err != nil {
		return err
	}
	return k.learn(ctx, t)
}

// learn stores a table's traits, and returns once every process acts on them.
func (k referenceKeeper) learn(ctx context.Context, t traits) error {
	referenced := map[string][]string{}
	for _, c := range t.cascades {
		parent := k.fleet.View.Catalog().Reference(c.Parent)
		if parent == nil || k.fleet.View.Catalog().Reference(c.Child) == nil {
			continue
		}
		b, err := k.fleet.Dialect.Blueprint(ctx, k.Home(), parent.Name)
		if err != nil {
			return err
		}
		referenced[parent.Name] = append(referenced[parent.Name], referencedColumns(b, c.Column)...)
	}
	apply := func(s *catalog.State) {
		for i := range s.References {
			r := &s.References[i]
			next := *r
			next.Cascades, next.Referenced = cascadesFrom(s, t.cascades, r.Name), slices.Compact(slices.Sorted(slices.Values(referenced[r.Name])))
			if r.Name == k.name {
				next.Views, next.Rekeys = slices.Sorted(slices.Values(t.views)), t.rekeys
			}
			next.Announced = r.Announced && reflect.DeepEqual(next, *r)
			*r = next
		}
	}
	stored := k.fleet.View.Catalog().References
	next := catalog.State{References: slices.Clone(stored)}
	if apply(&next); !reflect.DeepEqual(next.References, stored) {
		if err := k.Update(ctx, apply); err != nil {
			return err
		}
	}
	return announceReferences(ctx, k.fleet)
}

// referencedColumns are those whose change may change a referenced one. That is the primary key if it is not named.
func referencedColumns(b *dialect.Blueprint, referenced string) (names []string) {
	at := b.Position(referenced)
	for i, c := range b.Columns {
		if i == at || at < 0 && slices.Contains(b.PrimaryKey(), i) || at >= 0 && (b.Columns[at].Computed || b.Columns[at].OnUpdate) {
			names = append(names, c.Name)
		}
	}
	return names
}

// cascadesFrom lists the reference tables that the server's cascades can reach from one, at any depth.
func cascadesFrom(s *catalog.State, all []dialect.Cascade, table string) (reached []string) {
	for parents := []string{table}; len(parents) > 0; parents = parents[1:] {
		for _, c := range all {
			if child := s.Reference(c.Child); child != nil && strings.EqualFold(c.Parent, parents[0]) && !slices.Contains(reached, child.Name) {
				reached, parents = append(reached, child.Name), append(parents, child.Name)
			}
		}
	}
	slices.Sort(reached)
	return reached
}
