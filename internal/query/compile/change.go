package compile

import (
	"errors"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// change compiles an UPDATE or a DELETE. Where each physical table can run the statement
// for its own rows, it does. Any other is a locking read, and then changes by key.
func (c *compiler) change() (operator.Operator, error) {
	if c.plan.Write.Displaces {
		return c.changeDisplaced()
	}
	if c.plan.Unique != nil && c.plan.Unique.Keeps {
		return c.indexedChange()
	}
	f := c.fragment(c.plan.Root)
	routing := f.route()
	if routing.Simple() && c.runsAt(routing.Databases) && len(c.plan.Write.Moves) == 0 {
		return f.wholeWrite(routing)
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
		if err := f.materialize(f.scope, subqueries); err != nil {
			return nil, err
		}
		routing = f.route()
	}
	body, err := f.changeInPlace(routing)
	switch {
	case err != nil:
		return nil, err
	case body == nil:
		return c.changeByKey()
	case len(f.loads) == 0:
		return body, nil
	}
	otherwise, err := c.changeByKey()
	return c.atomic(f.broadcast(body, c.in.Limits.MaxHeldBytes, "change by key", otherwise, err))
}

// changeInPlace returns nil unless the statement can run as written, once or on each physical table.
func (f *fragment) changeInPlace(routing route.Routing) (operator.Operator, error) {
	c, targets := f.c, f.c.plan.Write.Targets
	if !slices.ContainsFunc(targets, func(s *plan.Source) bool { return s.Logical != nil }) {
		return f.changeAtHome(routing)
	}
	together := len(routing.Databases) == 1 || len(routing.Foreign) == 0
	if !together || !c.runsAt(routing.Databases) || f.homebound && !atHome(routing) ||
		len(routing.Sources) > 1 && !c.repeatable(routing.Widest) {
		return nil, nil
	}
	if routing.Simple() && len(c.plan.Write.Moves) == 0 {
		return f.wholeWrite(routing)
	}
	if !f.splits(routing) {
		return nil, nil
	}
	return operator.Change{Pieces: f.pieces, Matches: f.matches(routing)}, c.admit(f.inputs, routing, false)
}

// changeAtHome runs a change to unsharded tables as written. The sharded tables that it reads
// are carried whole only if its rows have no key to be changed by.
func (f *fragment) changeAtHome(routing route.Routing) (operator.Operator, error) {
	if !atHome(routing) || !f.c.repeatable(routing.Widest) {
		if !slices.ContainsFunc(f.c.plan.Write.Targets, func(s *plan.Source) bool { return primaryKey(s) == nil }) {
			return nil, nil
		}
		if err := f.materialize(f.scope, shardedTables); err != nil {
			return nil, err
		}
		if err := f.broadcastTables(f.route().Sources); err != nil {
			return nil, err
		}
	}
	return f.wholeWrite(f.route())
}

// wholeWrite sends a write to one database, with only its tables and inputs replaced.
func (f *fragment) wholeWrite(routing route.Routing) (operator.Operator, error) {
	c, database := f.c, routing.Databases[0]
	return operator.Route{Statement: func() (*session.Statement, error) {
		return c.write(database, f.splicer().Write(splice.Site{Database: database}, c.statementWith()))
	}}, c.admit(f.inputs, routing, false)
}

// statementWith writes the whole statement.
func (c *compiler) statementWith(edits ...splice.Edit) splice.Part {
	return func(w *splice.Writer) { w.Copy(parse.Span{End: len(c.plan.Statement.Text)}, edits...) }
}

// returnsInOrder reports whether the change's ORDER BY shows in the rows that it returns.
func (c *compiler) returnsInOrder() bool {
	change := c.plan.Statement.Change
	return c.in.WantsRows && !change.Returning.Empty() && len(change.OrderBy) > 0
}

// splits reports whether the change is the same when run on one physical table after another.
func (f *fragment) splits(routing route.Routing) bool {
	c, w, root := f.c, f.c.plan.Write, f.scope
	target, router := w.Targets[0], f.c.router(f.inputs)
	readsTarget := func(s *plan.Source) bool { return s != target && s.Logical == target.Logical }
	unknown := func(m plan.Move) bool { _, known := router.Value(m.Value); return !known }
	switch {
	case len(w.Targets) > 1 || f.group == nil || root.Whole != "" || slices.ContainsFunc(routing.Sources, readsTarget):
		return false
	case len(w.Moves) > 0 && (len(root.From) > 1 || root.With != nil || slices.ContainsFunc(w.Moves, unknown)):
		return false
	}
	return root.Limit == nil && !c.returnsInOrder() || router.RouteTable(target).Tables <= 1
}

// pieces writes the change for each table that can match. If none can, any one gives the result and the errors.
func (f *fragment) pieces() (pieces []operator.Piece, err error) {
	c, target, splicer := f.c, f.group[0], f.splicer()
	routing := splicer.Router.Route(f.scope, f.group)
	for _, database := range routing.Databases {
		for _, slot := range splicer.Router.Slots(target, database) {
			piece, err := f.piece(splicer, splice.Site{Database: database, Source: target, Slot: slot})
			if err != nil {
				return nil, err
			}
			pieces = append(pieces, piece)
		}
	}
	if pieces == nil {
		site := splice.Site{Database: routing.Databases[0]}
		st, err := c.write(site.Database, splicer.Write(site, c.statementWith()))
		return []operator.Piece{{Statement: st}}, err
	}
	return pieces, nil
}

func (f *fragment) piece(splicer *splice.Splicer, site splice.Site) (p operator.Piece, err error) {
	c, change := f.c, f.c.plan.Statement.Change
	statement := c.statementWith()
	p.Place = catalog.Place{Database: site.Database, Slot: site.Slot}
	if err := splicer.Router.CheckMoves(p.Place); errors.As(err, new(route.Misplaced)) {
		p.Refusal, statement = err, c.statementWith(splice.Edit{Span: change.Filter, With: literal(" WHERE 1 = 0 ")})
		p.Guard, err = c.statement(site.Database, splicer.Write(site, func(w *splice.Writer) {
			w.Text("SELECT ", sqltext.Quote(site.Source.Logical.Address()), " FROM ")
			w.Copy(change.Tables)
			w.Copy(change.Filter)
			w.Text(" LIMIT 1 ", c.dialect.UpdateLock())
		}))
		if err != nil {
			return p, err
		}
	} else if err != nil {
		return p, err
	}
	p.Statement, err = c.write(site.Database, splicer.Write(site, statement))
	return p, err
}
