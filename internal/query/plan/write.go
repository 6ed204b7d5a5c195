package plan

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Write says what an INSERT, UPDATE or DELETE writes to.
type Write struct {
	// Targets are the tables that it changes. Until the plan is resolved they may include others.
	Targets []*Source
	// Moves are the assignments that may change where a row belongs.
	Moves []Move
	// Mutations are the assignments to a mutable column, or to the ID beside one.
	Mutations []Mutation
	// Displaces is set if the statement may change or delete rows that lie outside their key's or parent's shard.
	Displaces bool
	// Maintains is set if it may change the entries of a global index, other than by inserting a displaced row.
	Maintains bool
	// Watched is set if one of the targets is.
	Watched bool
}

// Mutation is an assignment after which a row may lie outside its key's or parent's shard.
type Mutation struct {
	Move
	// New is set if an upsert assigns the new row's value.
	New bool
}

// Move assigns Value to a routing column.
type Move struct {
	Ref
	Value *parse.Expr
}

func (b *binder) write() (*Write, error) {
	p := b.plan
	w := &Write{Targets: p.Root.From[:1]}
	var (
		assignments []parse.Assignment
		rowAlias    string
	)
	if in := p.Statement.Insert; in != nil {
		assignments, rowAlias = in.Updates, in.RowAlias
		if err := p.checkRows(in); err != nil {
			return nil, err
		}
	} else {
		assignments, w.Targets = p.Statement.Change.Set, b.targets(p.Statement.Change)
	}
	for _, a := range assignments {
		written, value := p.written(w, a.Column), a.Value.Bare()
		if IsRevealing(a) {
			value = value.Args[0]
		}
		mutable := written.Source != nil && written.Source.Mutable(written.Routing())
		// GORM writes DO NOTHING as id = id.
		itself := value.Kind == parse.Column && value.Qualifier == "" && strings.EqualFold(value.Name, written.Name)
		if !itself && (mutable || written.Routing() == ID && written.Source.Logical.Mutable()) {
			w.Mutations = append(w.Mutations, Mutation{Move{written, value}, p.keeps(written, value, rowAlias)})
		}
		switch {
		case strings.EqualFold(strings.TrimSuffix(a.Column.Name, "_"), "_rowid") && w.Targets[0].Logical != nil:
			return nil, p.Refusef(refusal.Placement, "%s may be the ID under another name; name the column itself", a.Column.Name)
		case written.Source == nil, mutable, p.keeps(written, value, rowAlias):
		case !IsValue(value):
			return nil, p.Refusef(refusal.Placement, "the new value of %s says where the row belongs, and is not known before the statement runs; "+
				"set it to a literal or a placeholder, or tag a key or parent mutable", a.Column.Name)
		default:
			w.Moves = append(w.Moves, Move{written, value})
		}
	}
	removes := p.Statement.Replace || p.Statement.Change != nil && p.Statement.Change.Delete
	w.Displaces = w.Mutations != nil || removes && slices.ContainsFunc(w.Targets, hasMutable)
	return w, nil
}

// IsRevealing reports whether an upsert's assignment is column = LAST_INSERT_ID(column), which tells of the row that it meets.
func IsRevealing(a parse.Assignment) bool {
	e := a.Value.Bare()
	return e.Kind == parse.Call && e.Name == "LAST_INSERT_ID" && len(e.Args) == 1 &&
		e.Args[0].Kind == parse.Column && strings.EqualFold(e.Args[0].Name, a.Column.Name)
}

func hasMutable(s *Source) bool { return s.Logical != nil && s.Logical.Mutable() }

func (p *Plan) checkRows(in *parse.Insert) error {
	target := p.Root.From[0]
	readsTarget := func(s *Source) bool { return s != target && s.Logical == target.Logical }
	switch {
	case target.Logical == nil:
	case in.Rows == nil && in.Select == nil:
		return p.Refusef(refusal.Statement, "each new row is routed by its values; give the INSERT a VALUES list")
	case len(in.Rows) > 1 && slices.ContainsFunc(p.Sharded, readsTarget):
		return p.Refusef(refusal.Statement, "each new row would see the ones before it in this subquery; "+
			"read the value first, or insert one row at a time")
	}
	return nil
}

// targets finds the tables that an UPDATE or DELETE changes.
func (b *binder) targets(c *parse.Change) (targets []*Source) {
	root := b.plan.Root
	if len(root.From) == 1 || !c.From.Empty() || c.Delete && c.Targets == nil {
		return root.From[:1]
	}
	for _, label := range c.Targets {
		named := b.labelled(root.From, label)
		if named == nil {
			return root.From
		}
		targets = append(targets, named[0])
	}
	for _, a := range c.Set {
		targets = append(targets, b.plan.owners[a.Column])
	}
	if slices.Contains(targets, nil) {
		return root.From
	}
	return slices.DeleteFunc(slices.Clone(root.From), func(s *Source) bool { return !slices.Contains(targets, s) })
}

// written is the routing column that an assignment may name.
func (p *Plan) written(w *Write, e *parse.Expr) Ref {
	for _, source := range w.Targets {
		if source.Column(e.Name) != NoColumn && (e.Qualifier == "" || p.owners[e] == nil || p.owners[e] == source) {
			return Ref{source, e.Name}
		}
	}
	return Ref{}
}

// keeps reports whether value is the column itself or, in an upsert, the new
// row's value of it, which has been checked against the same physical table.
func (p *Plan) keeps(column Ref, value *parse.Expr, rowAlias string) bool {
	if p.Statement.Insert != nil && IsNewValue(value) {
		value = value.Args[0]
	}
	return value.Kind == parse.Column && strings.EqualFold(value.Name, column.Name) &&
		(value.Qualifier == "" || p.owners[value] == column.Source || strings.EqualFold(value.Qualifier, rowAlias))
}

// IsNewValue reports whether e is the VALUES(column) of an upsert.
func IsNewValue(e *parse.Expr) bool {
	return e.Kind == parse.Call && (e.Name == "VALUES" || e.Name == "VALUE") && len(e.Args) == 1
}
