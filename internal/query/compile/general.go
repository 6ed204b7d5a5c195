package compile

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/physical"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// general is a write on the general path: see operator.Scratch. Nothing but its tables is replaced, so it is right for any shape.
type general struct {
	writing
	f       *fragment
	op      operator.Scratch
	scratch map[*plan.Source]*operator.ScratchTable
	// listed give the rows of an INSERT their IDs, if it computes with those.
	listed []splice.Edit
}

func (g *general) compile() (operator.Operator, error) {
	if err := g.rearrange(); err != nil {
		return nil, err
	}
	root := g.plan.Root
	g.f, g.scratch = &fragment{c: g.compiler, scope: root, inputs: route.Inputs{}.Clone()}, map[*plan.Source]*operator.ScratchTable{}
	lift, safe, err := g.safeUpdates()
	missing := undescribed{err}
	copiesHome := g.in.AwayFromHome && slices.ContainsFunc(g.plan.Write.Targets, func(t *plan.Source) bool { return t.Logical != nil })
	copiesHome = copiesHome || slices.ContainsFunc(g.plan.Write.Targets, g.covers)
	for _, target := range g.plan.Write.Targets {
		if target.Unsharded && !copiesHome {
			g.op.AtHome = true
		} else if target.IsTable() && missing.fatal(g.addTarget(target)) {
			break
		}
	}
	if missing.err != nil {
		return nil, missing.err
	}
	if err := g.carry(); err != nil {
		return nil, err
	}
	g.op.Text, g.op.Inputs, g.op.Variables = g.text(lift), g.f.loads, g.variables()
	g.op.HasEffects = g.op.AtHome || root.HasWithin(plan.MayWrite)
	g.op.AtHome = g.op.AtHome || g.f.homebound || root.HasWithin(isLocal)
	g.op.Peeks = g.in.Attempt < LockingGaps && !g.dialect.InProcess()
	g.op.PrefersHome = g.op.HasEffects || g.plan.Stateful != ""
	g.op.SetsLastID = root.HasWithin(func(e *parse.Expr) bool { return isLastID(e) && len(e.Args) > 0 })
	if g.op.Home, err = g.in.Member(catalog.Home); err != nil {
		return nil, err
	}
	return g.prechecked(g.op, safe)
}

// WritesAtHome reports whether a write changes a table there, or calls a function that only home's connection can run.
func WritesAtHome(p *plan.Plan) bool {
	unsharded := func(target *plan.Source) bool { return target.Unsharded }
	return slices.ContainsFunc(p.Write.Targets, unsharded) || p.Root.HasWithin(isLocal) || p.Root.HasWithin(plan.MayWrite)
}

func isLastID(e *parse.Expr) bool { return e.Kind == parse.Call && e.Name == "LAST_INSERT_ID" }

// isLocal reports whether e needs something of home's connection that another cannot be given, such as a named lock.
func isLocal(e *parse.Expr) bool { return e.Kind == parse.Call && plan.IsStateful(e) && !isLastID(e) }

func (g *general) variables() []string {
	names := slices.Clone(g.plan.Statement.Variables)
	if g.plan.Root.HasWithin(isLastID) {
		names = append(names, dialect.LastInsertID)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// carry has every table read first, each narrowed by the others, and the nested queries that can run alone.
func (g *general) carry() error {
	f, root := g.f, g.plan.Root
	if err := g.materialize(); err != nil {
		return err
	}
	tables := f.inputs.Remaining(root)
	targets := slices.DeleteFunc(slices.Clone(g.plan.Write.Targets), func(s *plan.Source) bool { return !s.IsTable() })
	if g.plan.Statement.Insert != nil {
		tables = slices.DeleteFunc(tables, func(s *plan.Source) bool { return s == targets[0] })
	}
	for _, target := range targets {
		g.useForNarrowing(target)
	}
	sides, err := f.sides(tables, nil)
	if err != nil {
		return err
	}
	for i, s := range sides {
		t, written := g.scratch[s.source], slices.Contains(targets, s.source)
		narrows := func(later *side) bool {
			return slices.ContainsFunc(f.inputs.Semijoins[later.source], func(j route.Semijoin) bool { return j.From == s.table })
		}
		if written && t == nil && !slices.ContainsFunc(sides[i+1:], narrows) {
			continue
		}
		if t != nil {
			s.table.Columns, s.stream.Items = append(s.table.Columns, t.Copy.Images()...), append(s.stream.Items, imageItems(g.plan, t)...)
		}
		load, err := s.read(g.in.Limits.MaxHeldBytes + g.in.Limits.MaxSpillBytes)
		if err != nil {
			return err
		}
		if !written {
			f.load(load)
			f.inputs.Sources[s.source] = s.table
			continue
		}
		f.loads = append(f.loads, load)
		if t != nil {
			t.Rows = load
		}
	}
	return nil
}

// imageItems read a row of a table for its Copy.
func imageItems(p *plan.Plan, t *operator.ScratchTable) (items []splice.Part) {
	for column := range t.Blueprint.Columns {
		items = append(items, splice.Literal(t.Blueprint.Image(column, "")))
	}
	for _, match := range matches(t.Target.Source) {
		items = append(items, wrapped(dialect.RelevanceImage(p.OnlyFilters(p.Root, match)), copied(match.Span)))
	}
	return append(items, slices.Repeat([]splice.Part{splice.Literal("NULL")}, len(t.Marks))...)
}

func matches(source *plan.Source) []*parse.Expr {
	return slices.DeleteFunc(slices.Clone(source.Native), func(e *parse.Expr) bool { return e.Name != "MATCH" })
}

// materialize leaves the SELECT of an INSERT in the statement, where its values go straight into their columns.
func (g *general) materialize() error {
	f, insert := g.f, g.plan.Statement.Insert
	if !g.readsFirst() {
		return nil
	}
	if insert == nil || insert.Select == nil {
		return f.materialize(f.scope, shardedTables)
	}
	selected := g.plan.Scope(insert.Select)
	for _, source := range selected.From {
		for _, field := range source.Fields {
			names := func(e *parse.Expr) bool { return e.Kind == parse.Column && strings.EqualFold(e.Name, field.Name) }
			field.Used = field.Used || insert.Updates != nil && g.plan.Root.HasWithin(names) // the assignments can see it too
		}
	}
	if insert.Select.Arms != nil {
		return nil
	}
	return f.materialize(selected, shardedTables)
}

// useForNarrowing has only those columns of a target carried with their types by which other tables can be narrowed.
func (g *general) useForNarrowing(target *plan.Source) {
	for _, f := range target.Fields {
		f.Used = target.Column(f.Name) != plan.NoColumn
	}
	for source := range g.plan.Tables() {
		for _, equality := range source.Equalities {
			if r := g.plan.Origin(equality.Other); r.Source == target && r.Field() != nil {
				r.Field().Used = r.Field().Used || r.Field().Type.Integer() || r.Field().Type.Is("CHAR", "VARCHAR", "BINARY", "VARBINARY")
			}
		}
	}
}

// scratches numbers the scratch tables of a database that is in this process, where one cannot be dropped while any result is open.
var scratches atomic.Int64

func (g *general) addTarget(target *plan.Source) error {
	logical, router := target.Logical, g.router(route.Inputs{})
	inserts := g.plan.Statement.Insert != nil
	if inserts && len(matches(target)) > 0 {
		return refusal.FullText.Errorf(logical.Name, "this statement runs on a copy of its rows, which has no full-text index; "+
			"move the MATCH into a subquery for their IDs")
	}
	b, err := g.blueprint(target)
	if err != nil {
		return err
	}
	number := int64(len(g.op.Targets))
	if g.dialect.InProcess() {
		number = scratches.Add(1)
	}
	t := &operator.ScratchTable{
		Target: route.Target{Router: router, Source: target}, Blueprint: b, Copy: b,
		Name: fmt.Sprint(dialect.ScratchPrefix, number), Keys: b.Keys,
	}
	if logical != nil {
		t.Indexes = g.in.Planner.Indexes(logical)
	}
	for _, match := range matches(target) {
		t.Copy = t.Copy.Extended(splice.RelevanceName(match), dialect.Relevance)
	}
	g.scratch[target], g.op.Targets = t, append(g.op.Targets, t)
	if !slices.Contains(g.program.Scanned, logical) && inserts {
		g.program.Scanned = append(g.program.Scanned, logical)
	}
	design := scratchDesign{g.writing, t}
	if !inserts {
		return design.forChange()
	}
	design.forInsert()
	if t.Unnumbered != nil {
		g.listed, err = design.listIDs()
	}
	return err
}

func (g *general) blueprint(target *plan.Source) (*dialect.Blueprint, error) {
	fields, err := g.fields(target)
	if err != nil {
		return nil, err
	}
	if target.Unsharded {
		return g.homeBlueprint(target, fields)
	}
	rows, err := known(g.in.Facts.Blueprint(nil, "", target.Logical.At(g.router(route.Inputs{}).Present(target.Logical))))
	if err != nil {
		return nil, err
	}
	b := dialect.NewBlueprint(g.dialect, rows, fields, g.sqlMode)
	if b.Position(target.Logical.Address()) < 0 {
		return nil, refusal.Schema.Errorf(target.Logical.Name, "its definition is changing; try again")
	}
	if key := b.Position(target.Logical.Key); key >= 0 {
		b.Columns[key].Routes = true
	}
	return b, nil
}

func (g *general) homeBlueprint(target *plan.Source, fields []dialect.Field) (*dialect.Blueprint, error) {
	if primaryFields(target) == nil { // as of a view
		return nil, operator.Keyless(target)
	}
	home, err := g.in.Member(catalog.Home)
	if err != nil {
		return nil, err
	}
	rows, err := known(g.in.Facts.Blueprint(home, target.Schema, target.Name))
	if err != nil {
		return nil, err
	}
	b := dialect.NewBlueprint(g.dialect, rows, fields, g.sqlMode)
	b.Schema, b.Ignores = target.Schema, g.plan.Statement.Ignore
	return b, nil
}

// text is the user's statement. Lift takes sql_safe_updates from an UPDATE or a DELETE.
func (g *general) text(lift dialect.Wrap) physical.Scratch {
	s, change := physical.Scratch{Fragment: g.f.physical(), Tables: g.scratch}, g.plan.Statement.Change
	if change == nil {
		s.Text, s.Probe = g.insertion(false), g.insertion(true)
		return s
	}
	edits := []splice.Edit{{Span: afterVerb(change), With: splice.Literal(lift.After)}}
	if g.joinsItself() {
		// A server that has a table twice finds all rows before it changes any. So it does for a table that is not the join's first.
		edits = append(edits, splice.Edit{Span: parse.At(change.Tables.Start), With: splice.Literal("(SELECT 1 AS snowshard_one) AS _first, ")})
	}
	s.Text = wrapped(dialect.Wrap{Before: lift.Before}, g.statementWith(slices.Concat(edits, g.indexHints(), g.marking())...))
	return s
}

// marking has an UPDATE note the key of each row that it matches, before its own assignments can change that.
func (g *general) marking() (edits []splice.Edit) {
	for _, t := range g.op.Targets {
		label := sqltext.Quote(t.Target.Source.Label()) + "."
		if g.dialect.SQLite {
			label = "" // it takes none in SET, and has but one target
		}
		for i, mark := range t.Marks {
			set := splice.Literal(" ", label, t.Copy.Columns[mark].Name, " = ", label, sqltext.Quote(t.Copy.Columns[t.Key[i]].Name), ", ")
			edits = append(edits, splice.Edit{Span: parse.At(g.plan.Statement.Change.Assignments.Start), With: set})
		}
	}
	return edits
}

// indexHints takes those from a scratch table that may name an index which it lacks, and gives some to the only table of an UPDATE.
func (g *general) indexHints() (edits []splice.Edit) {
	change := g.plan.Statement.Change
	for _, source := range g.plan.Root.From {
		t := g.scratch[source]
		if t == nil || !source.Hints.Empty() && t.Blueprint.TakesHints(t.Keys) {
			continue
		}
		edit := splice.Edit{Span: source.Hints, With: splice.Literal()}
		if source.Hints.Empty() {
			edit.Span = parse.At(source.End)
		}
		if !change.Delete && len(change.Sources) == 1 {
			// Rows change in the order of the index that finds them. Where all rows match, none would seem worth using.
			edit.With = splice.Literal(t.Blueprint.PreferIndexes(t.Keys))
		}
		edits = append(edits, edit)
	}
	return edits
}

// insertion writes an INSERT, and for a probe leaves out its upsert clause.
func (g *general) insertion(probe bool) splice.Part {
	whole, edits := parse.Span{End: len(g.plan.Statement.Text)}, slices.Clip(g.listed)
	if probe {
		whole.End = g.plan.Statement.Insert.Upsert.Start
	}
	if first := g.buffered(); first != nil {
		edits = append(edits, splice.Edit{Span: parse.At(first.Head.End), With: splice.Literal(" SQL_BUFFER_RESULT ")})
	}
	return copied(whole, edits...)
}

// joinsItself reports whether an UPDATE joins one of its targets with the same table.
func (g *general) joinsItself() bool {
	change := g.plan.Statement.Change
	joined := func(twin *plan.Source) bool { return twin.Scope == g.plan.Root }
	return !change.Delete && change.From.Empty() && slices.ContainsFunc(g.twins(g.plan.Write.Targets...), joined)
}
