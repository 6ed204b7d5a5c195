package compile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// scratchDesign chooses a scratch table's keys, and how its difference is stored.
type scratchDesign struct {
	writing
	*operator.ScratchTable
}

func (d scratchDesign) forChange() error {
	stmt, source := d.plan.Statement, d.Target.Source
	logical, keyed := source.Logical, d.chooseKey()
	if !keyed && (logical == nil || logical.NoID) {
		return operator.Keyless(source)
	}
	d.Before, d.BeforeKeys, d.Deletes = d.Name+"_before", []dialect.BlueprintKey{d.Blueprint.KeyOn(d.Key)}, stmt.Change.Delete
	d.MeetsOthers = logical != nil && !d.Deletes && (stmt.Ignore || stmt.Replace)
	if logical != nil && logical.LocalUnique { // rows of two physical tables may be alike in the others
		d.Keys = slices.DeleteFunc(slices.Clone(d.Keys), func(k dialect.BlueprintKey) bool {
			assigned := slices.ContainsFunc(stmt.Change.Set, func(a parse.Assignment) bool { return d.changes(a, k) })
			return !k.Has(logical.Address()) && (!d.MeetsOthers || !assigned)
		})
	}
	isTarget := func(twin *plan.Source) bool { return slices.Contains(d.plan.Write.Targets, twin) }
	if d.covers(source) {
		d.Guard = d.in.Guard
	}
	d.Replays = logical == nil || d.Guard != nil || slices.ContainsFunc(d.twins(source), isTarget)
	d.chooseIdentity(stmt.Change.Set, keyed)
	if d.Replays && !d.Deletes {
		if d.returnsMarks() {
			return d.plan.Refusef(refusal.Statement, "this UPDATE runs on a copy of its rows, which has more columns; list those of its RETURNING")
		}
		d.Assigned = slices.DeleteFunc(d.assigned(stmt.Change.Set), func(i int) bool { return d.Blueprint.Columns[i].Computed })
		for i, column := range d.Key {
			d.Marks = append(d.Marks, len(d.Copy.Columns))
			d.Copy = d.Copy.Extended(fmt.Sprint("snowshard_key", i), d.Blueprint.Columns[column])
		}
	}
	return nil
}

func (d scratchDesign) forInsert() {
	stmt, insert, keyed := d.plan.Statement, d.plan.Statement.Insert, d.chooseKey()
	d.Numbered, d.MeetsOthers = !d.Target.Source.Logical.NoID, stmt.Ignore || stmt.Replace || !insert.Upsert.Empty()
	d.Guard = d.in.Guard
	if d.MeetsOthers {
		d.Before, d.BeforeKeys = d.Name+"_before", []dialect.BlueprintKey{d.Blueprint.KeyOn(d.Key)}
	}
	if d.MeetsOthers && !keyed { // a row that is met is found again by its unique values
		d.Key, d.BeforeKeys = slices.Compact(slices.Sorted(slices.Values(append(d.Blueprint.ReadBy(d.Keys...), d.Key...)))), d.Keys
	}
	if d.MeetsOthers && len(insert.Rows) != 1 {
		d.Probe, d.Wanders = d.Name+"_probe", slices.ContainsFunc(d.Keys, d.computes)
	}
	if d.Numbered {
		d.Unnumbered = d.computesWithID(insert)
		// A server computes no column from one that it numbers.
		d.Numbered = d.Unnumbered == nil || d.Blueprint.Following(d.Target.Source.Logical.ID) == nil
	}
	d.chooseIdentity(insert.Updates, keyed && !stmt.Replace)
}

// changes reports whether an assignment sets a column of a key, or one from which such a column is computed.
func (d scratchDesign) changes(a parse.Assignment, key dialect.BlueprintKey) bool {
	inKey := func(c dialect.BlueprintColumn) bool { return key.Reads(c.Name) }
	return key.Reads(a.Column.Name) || slices.ContainsFunc(d.Blueprint.Following(a.Column.Name), inKey)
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
	} else if names := primaryFields(d.Target.Source); !slices.ContainsFunc(names, func(name string) bool { return b.Position(name) < 0 }) {
		for _, name := range names { // a unique index with no NULL, which the server takes for one
			d.Key = append(d.Key, b.Position(name))
		}
	}
	keyed = d.Key != nil
	if logical := d.Target.Source.Logical; logical != nil && !slices.Contains(d.Key, b.Position(logical.Address())) {
		d.Key = append(d.Key, b.Position(logical.Address()))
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
func (d scratchDesign) chooseIdentity(assignments []parse.Assignment, inPlace bool) {
	b := d.Blueprint
	d.Identity = slices.Compact(slices.Sorted(slices.Values(append(b.ReadBy(b.Keys...), d.Key...))))
	if !inPlace {
		d.Identity = b.All()
	}
	assigned := d.assigned(assignments)
	changes := func(i int) bool { return slices.Contains(assigned, i) || assignments != nil && b.Columns[i].OnUpdate }
	// A row may take the key of another, and then stands for it in every column.
	rekeys := slices.ContainsFunc(d.Key, func(i int) bool { return changes(i) || assignments != nil && b.Columns[i].Computed })
	d.Assigned = slices.DeleteFunc(b.All(), func(i int) bool {
		return !rekeys && !changes(i) || slices.Contains(d.Identity, i) || b.Columns[i].Computed
	})
}

// assigned lists the table's columns that are given a value.
func (d scratchDesign) assigned(assignments []parse.Assignment) []int {
	return slices.DeleteFunc(d.Blueprint.All(), func(i int) bool {
		return !slices.ContainsFunc(assignments, func(a parse.Assignment) bool {
			owner := d.plan.Ref(a.Column).Source
			return d.Blueprint.Position(a.Column.Name) == i && (owner == d.Target.Source || owner == nil || len(d.plan.Write.Targets) == 1)
		})
	})
}

// computesWithID returns the refusal for an INSERT that would compute with a new row's provisional ID, or nil.
func (d scratchDesign) computesWithID(insert *parse.Insert) error {
	id := d.Target.Source.Logical.ID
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
	for _, column := range d.Blueprint.Following(id) {
		named := func(e *parse.Expr) bool { return e.Kind == parse.Column && strings.EqualFold(e.Name, column.Name) }
		unique := slices.ContainsFunc(d.Keys, func(k dialect.BlueprintKey) bool { return k.Has(column.Name) })
		if !column.Computed || unique || !insert.Returning.Empty() || d.plan.Root.HasWithin(named) {
			return d.plan.Refusef(refusal.Statement, "the IDs of these rows are made after their values, so %s cannot be computed from %s; "+
				"list IDs from Cluster.NewID", column.Name, id)
		}
	}
	return nil
}

// listIDs has the IDs of an INSERT's rows made beforehand, if their keys and parents are known, and returns the edits that list them.
func (d scratchDesign) listIDs() (edits []splice.Edit, err error) {
	in := listedRows{newInsertion(d.writing)}
	in.source = d.Target.Source
	if err = in.findColumns(); err == nil && in.stmt.Select == nil && in.knowsPlaces() {
		d.Listed, err = in.Read()
	}
	if d.Listed == nil {
		return nil, d.unlisted(err, in.at[plan.ID] >= 0)
	}
	edits = in.columnList(nil)
	for i := range d.Listed {
		d.Listed[i].Generated = d.Listed[i].ID == 0
		edits = append(edits, in.rowEdits(d.Listed, i)...)
	}
	return in.rowAlias(edits), nil
}

// unlisted lets a statement run whose rows may all bring their IDs. Err is what has kept listIDs from reading them.
func (d scratchDesign) unlisted(err error, hasColumn bool) error {
	if err != nil && !errors.Is(err, operator.ErrDeclined) {
		return err
	} else if !hasColumn && !d.Numbered {
		return d.Unnumbered
	}
	return nil
}

// knowsPlaces reports whether each row's ID, key and parent are left out, or are literals or arguments.
func (in listedRows) knowsPlaces() bool {
	router := in.router(route.Inputs{})
	return !slices.ContainsFunc(in.stmt.Rows, func(row parse.Row) bool {
		return slices.ContainsFunc(in.at[plan.ID:], func(at int) bool {
			if at < 0 || at == in.at[plan.ID] && row.Values[at].Kind == parse.Default {
				return false
			}
			_, known := router.Value(row.Values[at])
			return !known
		})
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
