package compile

import (
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// change is an UPDATE or a DELETE that is being compiled.
type change struct {
	writing
	stmt *parse.Change
}

// compile takes the first of the fast strategies that accepts the statement:
//
//   - In place: each physical table runs it for its own rows, once subqueries have been read.
//   - One owner: the same for the rows of one ID, whose global indexes then follow.
//   - By key: a locking read finds the rows, and each table changes its own by their keys.
func (c change) compile() (operator.Operator, error) {
	first := c.inPlace
	if c.plan.Write.Maintains {
		first = c.oneOwner
	}
	if op, err := first(); !errors.Is(err, operator.ErrDeclined) {
		return op, err
	}
	return c.byKey()
}

func (c change) inPlace() (operator.Operator, error) {
	f := c.fragment(c.plan.Root)
	routing := f.route()
	if routing.Simple() && c.runsAt(routing.Databases) && len(c.plan.Write.Moves) == 0 {
		return c.whole(f, routing)
	}
	if !routing.Simple() {
		if err := c.checkRearrangeable(); err != nil {
			return nil, err
		}
	}
	if c.plan.NeedsColumns {
		if err := c.resolve(); err != nil {
			return nil, err
		}
		f = c.fragment(c.plan.Root)
		if c.in.Attempt == Optimistic && c.readsFirst() {
			if err := f.materialize(f.scope, subqueries); err != nil {
				return nil, err
			}
		}
		routing = f.route()
	}
	body, err := c.onEachTable(f, routing)
	if err != nil || len(f.loads) == 0 {
		return body, err
	}
	return c.prechecked(c.broadcast(f, body), false)
}

// onEachTable accepts a statement that can run as written, once or on each physical table.
func (c change) onEachTable(f *fragment, routing route.Routing) (operator.Operator, error) {
	sharded := slices.ContainsFunc(c.plan.Write.Targets, func(s *plan.Source) bool { return s.Logical != nil })
	together := len(routing.Databases) == 1 || len(routing.Foreign) == 0
	switch {
	case !together, !c.runsAt(routing.Databases), (f.homebound || !sharded) && !atHome(routing):
	case (len(routing.Sources) > 1 || !sharded) && !c.repeatable(routing.Widest):
	case !sharded, routing.Simple() && len(c.plan.Write.Moves) == 0:
		return c.whole(f, routing)
	case c.splits(f, routing):
		p := pieces{c, f}
		narrows, err := p.narrows(routing)
		return operator.Change{Writer: p, Narrows: narrows}, errors.Join(err, c.admit(f.inputs, routing, false))
	}
	return nil, operator.ErrDeclined
}

// returnsInOrder reports whether the ORDER BY shows in the rows that the statement returns.
func (c change) returnsInOrder() bool {
	return c.in.WantsRows && !c.stmt.Returning.Empty() && len(c.stmt.OrderBy) > 0
}

// splits reports whether the change is the same when run on one physical table after another.
func (c change) splits(f *fragment, routing route.Routing) bool {
	w, root := c.plan.Write, f.scope
	target, router := w.Targets[0], c.router(f.inputs)
	readsTarget := func(s *plan.Source) bool { return s != target && s.Logical == target.Logical }
	switch {
	case len(w.Targets) > 1 || f.group == nil || root.Whole != "" || slices.ContainsFunc(routing.Sources, readsTarget):
		return false
	case len(w.Moves) > 0 && (len(root.From) > 1 || root.With != nil || !c.knowsMoves()), f.drawsInPlace(root):
		return false
	}
	ordered := root.Limit != nil || c.returnsInOrder() || root.OrderBy != nil && root.Has(plan.MayWrite)
	return !ordered || router.RouteTable(target).Tables <= 1
}

// knowsMoves reports whether each new ID, key and parent is known before the statement runs.
func (w writing) knowsMoves() bool {
	return !slices.ContainsFunc(w.plan.Write.Moves, func(m plan.Move) bool {
		_, known := w.router(route.Inputs{}).Value(m.Value)
		return !known
	})
}

// moved are the owners that the statement's assignments can give a target's rows, if it knowsMoves.
func (w writing) moved(target *plan.Source) (owners []driver.Value) {
	for _, move := range w.plan.Write.Moves {
		if move.Source == target && strings.EqualFold(move.Name, target.Logical.Address()) {
			owner, _ := w.router(route.Inputs{}).Value(move.Value)
			owners = append(owners, owner)
		}
	}
	return owners
}

// maintained has a write to the rows of some owners keep the target's global indexes, if it may change them.
// Deletes is set if it leaves them no rows.
func (c change) maintained(target *plan.Source, owners []driver.Value, deletes bool, write operator.Operator) operator.Operator {
	if !c.in.Planner.Maintains(c.plan, target) {
		return write
	}
	return operator.Maintain{
		Table: c.in.Planner.Indexes(target.Logical), Owners: slices.Concat(owners, c.moved(target)),
		Deletes: deletes, Placement: c.target(target), Input: write,
	}
}

// meetsOthers reports whether the statement passes over or replaces a duplicate that may lie in another physical table.
func (c change) meetsOthers(target *plan.Source) bool {
	t := c.in.Planner.Indexes(target.Logical)
	if t.ListsEveryRow() && c.plan.Statement.Replace {
		return true // the row that it replaces must be listed too
	}
	return (c.plan.Statement.Ignore || c.plan.Statement.Replace) && t != nil &&
		slices.ContainsFunc(c.stmt.Set, func(a parse.Assignment) bool { return t.InDirectory(a.Column.Name) })
}

// oneOwner accepts a statement on one table alone that names one ID or, if there is none, one key or parent.
func (c change) oneOwner() (operator.Operator, error) {
	target, f := c.plan.Write.Targets[0], c.fragment(c.plan.Root)
	if c.plan.NeedsColumns || c.plan.Stateful != "" || !c.knowsMoves() || c.meetsOthers(target) {
		return nil, operator.ErrDeclined
	}
	point := target.Filter.Point(target.Column(target.Logical.Address()))
	if point == nil {
		return nil, operator.ErrDeclined
	}
	owner, _ := c.router(f.inputs).Value(point.Values[0])
	if _, exact := catalog.Integer(owner); !exact && !target.Logical.NoID || f.route().Tables > 1 {
		return nil, operator.ErrDeclined
	}
	write := c.maintained(target, []driver.Value{owner}, false, operator.Change{Writer: pieces{c, f}})
	return operator.Atomic{Input: write}, c.admit(f.inputs, f.route(), false)
}

// pieces writes a change for each physical table of its target.
type pieces struct {
	change
	f *fragment
}

// Pieces are for each table that can match. If none can, any one gives the result and the errors.
func (p pieces) Pieces() (all []operator.Piece, err error) {
	target, splicer := p.f.group[0], p.f.splicer()
	routing := splicer.Router.Route(p.f.scope, p.f.group)
	for _, database := range routing.Databases {
		for _, slot := range splicer.Router.Slots(target, database) {
			piece, err := p.piece(splicer, splice.Site{Database: database, Source: target, Slot: slot})
			if err != nil {
				return nil, err
			}
			all = append(all, piece)
		}
	}
	if all == nil {
		site := splice.Site{Database: routing.Databases[0]}
		st, err := p.write(site.Database, splicer.Write(site, p.statementWith().Write))
		return []operator.Piece{{Statement: st}}, err
	}
	return all, nil
}

func (p pieces) piece(splicer *splice.Splicer, site splice.Site) (piece operator.Piece, err error) {
	statement := p.statementWith()
	piece.Place = catalog.Place{Database: site.Database, Slot: site.Slot}
	if err := (route.Target{Router: splicer.Router, Source: site.Source}).CheckMoves(piece.Place); errors.As(err, new(route.Misplaced)) {
		piece.Refusal, statement = err, p.statementWith(splice.Edit{Span: p.stmt.Filter, With: splice.Literal(" WHERE 1 = 0 ")})
		piece.Guard, err = p.statement(site.Database, splicer.Write(site, func(w *splice.Writer) {
			w.Text("SELECT ", sqltext.Quote(site.Source.Logical.Address()), " FROM ")
			w.Copy(p.stmt.Tables)
			w.Copy(p.stmt.Filter)
			w.Text(" LIMIT 1 ", p.dialect.Locks().UpdateLock())
		}))
		if err != nil {
			return piece, err
		}
	} else if err != nil {
		return piece, err
	}
	piece.Statement, err = p.write(site.Database, splicer.Write(site, statement.Write))
	return piece, err
}
