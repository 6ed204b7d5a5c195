package compile

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// scratchDesign chooses a scratch table's keys, and how its difference is stored.
type scratchDesign struct {
	writing
	*operator.ScratchTable
}

func (d scratchDesign) complete() error {
	stmt, logical := d.plan.Statement, d.Target.Source.Logical
	keyed := d.chooseKey()
	insert := stmt.Insert
	if insert == nil {
		d.Before, d.Deletes = d.Name+"_before", stmt.Change.Delete
		d.MeetsOthers = !d.Deletes && (stmt.Ignore || stmt.Replace)
		if logical.LocalUnique { // rows of two physical tables may be alike in the others
			d.Keys = slices.DeleteFunc(slices.Clone(d.Keys), func(k dialect.BlueprintKey) bool {
				assigned := slices.ContainsFunc(stmt.Change.Set, func(a parse.Assignment) bool { return d.changes(a, k) })
				return !k.Has(logical.Address()) && (!d.MeetsOthers || !assigned)
			})
		}
		if !keyed && logical.NoID {
			return operator.Keyless(logical)
		}
		return d.chooseIdentity(stmt.Change.Set, keyed)
	}
	d.Numbered, d.MeetsOthers = !logical.NoID, stmt.Ignore || stmt.Replace || !insert.Upsert.Empty()
	if d.MeetsOthers {
		d.Before = d.Name + "_before"
	}
	if d.MeetsOthers && len(insert.Rows) != 1 {
		d.Probe, d.Wanders = d.Name+"_probe", slices.ContainsFunc(d.Keys, d.computes)
	}
	if err := d.checkProvisional(insert); err != nil {
		return err
	}
	return d.chooseIdentity(insert.Updates, keyed && !stmt.Replace)
}

// changes reports whether an assignment sets a column of a key, or one from which such a column is computed.
func (d scratchDesign) changes(a parse.Assignment, key dialect.BlueprintKey) bool {
	inKey := func(c dialect.BlueprintColumn) bool { return key.Has(c.Name) }
	return key.Has(a.Column.Name) || slices.ContainsFunc(d.Blueprint.Following(a.Column.Name), inKey)
}

// computes reports whether an upsert may give a key other values than those of the row that is met, or of the new one.
func (d scratchDesign) computes(key dialect.BlueprintKey) bool {
	insert, fromNew := d.plan.Statement.Insert, map[string]bool{}
	for _, a := range insert.Updates {
		value := a.Value.Bare()
		isNew := plan.IsNewValue(value)
		if isNew || plan.IsRevealing(a) {
			value = value.Args[0]
		}
		same := value.Kind == parse.Column && strings.EqualFold(value.Name, a.Column.Name)
		switch {
		case !d.changes(a, key), same && !isNew && (value.Qualifier == "" || d.plan.Ref(value).Source == d.Target.Source):
		case same && (isNew || insert.Select == nil) && key.Has(a.Column.Name): // also by a row alias
			fromNew[strings.ToLower(a.Column.Name)] = true
		default:
			return true
		}
	}
	return len(fromNew) > 0 && len(fromNew) < len(key.Parts)
}

// chooseKey takes the primary key, with the address. Without one it reports false, and takes the address alone.
func (d scratchDesign) chooseKey() (keyed bool) {
	b := d.Blueprint
	if i := slices.IndexFunc(b.Keys, func(k dialect.BlueprintKey) bool { return k.Primary }); i >= 0 {
		d.Key = d.positions(b.Keys[i])
	} else if names := rowKey(d.Target.Source); !slices.ContainsFunc(names, func(name string) bool { return b.Position(name) < 0 }) {
		for _, name := range names { // a unique index with no NULL, which the server takes for one
			d.Key = append(d.Key, b.Position(name))
		}
	}
	keyed = d.Key != nil
	if address := b.Position(d.Target.Source.Logical.Address()); !slices.Contains(d.Key, address) {
		d.Key = append(d.Key, address)
	}
	return keyed
}

func (d scratchDesign) positions(key dialect.BlueprintKey) (columns []int) {
	for _, part := range key.Parts {
		columns = append(columns, d.Blueprint.Position(part.Column))
	}
	return columns
}

// chooseIdentity lets a row be updated where it is, if inPlace, unless one of its unique values changes.
func (d scratchDesign) chooseIdentity(assignments []parse.Assignment, inPlace bool) error {
	b, source := d.Blueprint, d.Target.Source
	twin := slices.ContainsFunc(d.plan.Write.Targets, func(t *plan.Source) bool { return t != source && t.Logical == source.Logical })
	if d.Identity = d.Key; !twin { // of which each would insert the row without the other's changes
		for _, key := range b.Keys {
			d.Identity, inPlace = slices.Concat(d.Identity, d.positions(key)), inPlace && !key.Partial
		}
		if !inPlace {
			d.Identity = b.All()
		}
	}
	d.Identity = slices.Compact(slices.Sorted(slices.Values(d.Identity)))
	var rekeys bool
	for i, column := range b.Columns {
		assigned := slices.ContainsFunc(assignments, func(a parse.Assignment) bool {
			owner := d.plan.Ref(a.Column).Source
			return b.Position(a.Column.Name) == i && (owner == source || owner == nil || len(d.plan.Write.Targets) == 1)
		})
		rekeys = rekeys || slices.Contains(d.Key, i) && (assigned || column.Computed || column.OnUpdate) && assignments != nil
		switch identifies := slices.Contains(d.Identity, i); {
		case assigned && identifies && twin:
			return d.plan.Refusef(refusal.Statement, "this UPDATE changes %s under two names, and its key %s too; "+
				"change the key in a statement of its own", source.Logical.Name, column.Name)
		case (assigned || column.OnUpdate && assignments != nil) && !identifies && !column.Computed:
			d.Assigned = append(d.Assigned, i)
		}
	}
	if rekeys && !twin { // a row may take the key of another, and then stands for it in every column
		d.Assigned = slices.DeleteFunc(b.All(), func(i int) bool { return slices.Contains(d.Identity, i) || b.Columns[i].Computed })
	}
	return nil
}

// checkProvisional refuses to compute with the ID of a new row, which is provisional until the row's key has been computed.
func (d scratchDesign) checkProvisional(insert *parse.Insert) error {
	id := d.Target.Source.Logical.ID
	if !d.Numbered {
		return nil
	}
	following := d.Blueprint.Following(id)
	if d.listsIDs(insert) {
		d.Numbered = following == nil // a server computes no column from one that it numbers
		return nil
	}
	isID := func(e *parse.Expr) bool { return e.Kind == parse.Column && strings.EqualFold(e.Name, id) }
	if d.in.WantsRows && slices.ContainsFunc(d.plan.Root.Exprs, func(e *parse.Expr) bool {
		return insert.Returning.Encloses(e.Span) && !isID(e.Bare()) && e.Contains(isID)
	}) {
		return d.plan.Refusef(refusal.Statement, "the IDs of these rows are made after their values; return %s itself", id)
	}
	// A row can meet an earlier one of the same statement.
	storesID := func(a parse.Assignment) bool { return !isID(a.Column) && d.readsID(a.Value) }
	if len(insert.Rows) != 1 && slices.ContainsFunc(insert.Updates, storesID) {
		return d.plan.Refusef(refusal.Statement, "the IDs of these rows are made after their values, so an assignment cannot read %s; "+
			"list IDs from Cluster.NewID, or send one row at a time", id)
	}
	for _, column := range following {
		named := func(e *parse.Expr) bool { return e.Kind == parse.Column && strings.EqualFold(e.Name, column.Name) }
		unique := slices.ContainsFunc(d.Keys, func(k dialect.BlueprintKey) bool { return k.Has(column.Name) })
		if !column.Computed || unique || !insert.Returning.Empty() || d.plan.Root.HasWithin(named) {
			return d.plan.Refusef(refusal.Statement, "the IDs of these rows are made after their values, so %s cannot be computed from %s; "+
				"list IDs from Cluster.NewID", column.Name, id)
		}
	}
	return nil
}

// listsIDs reports whether the statement gives each row its ID, as a literal or an argument.
func (d scratchDesign) listsIDs(insert *parse.Insert) bool {
	at := slices.IndexFunc(insert.Columns, func(name string) bool { return d.Target.Source.Column(name) == plan.ID })
	return at >= 0 && insert.Select == nil && !slices.ContainsFunc(insert.Rows, func(row parse.Row) bool {
		if at >= len(row.Values) {
			return true
		}
		v, _ := d.Target.Router.Value(row.Values[at])
		id, _ := catalog.Integer(v)
		return id == 0
	})
}

// readsID reports whether an upsert's assignment may read the ID of the row that is met, or of the new one.
func (d scratchDesign) readsID(value *parse.Expr) bool {
	source := d.Target.Source
	return value.Contains(func(e *parse.Expr) bool {
		if e.Query != nil {
			return d.plan.Scope(e.Query).HasWithin(func(inner *parse.Expr) bool {
				return inner.Kind == parse.Column && d.plan.Ref(inner).Is(source.Named(plan.ID))
			})
		}
		return e.Kind == parse.Column && source.Column(e.Name) == plan.ID && (e.Qualifier == "" || d.plan.Ref(e).Source == source)
	})
}
