package compile

import (
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// keyedChange changes one table's rows by their keys. Its assignments stay as written, but
// for the parts that read other tables: the locking read has fetched those for each row.
type keyedChange struct {
	c      *compiler
	target *plan.Source
	key    []string
	set    []parse.Assignment
	// foreign are those parts. In the read, the key starts at column first, and they follow it.
	foreign []*parse.Expr
	first   int
	// address is the column of the read that places a row of a sharded table.
	address int
	read    read
}

func (c *compiler) changeByKey() (operator.Operator, error) {
	if err := c.checkRearrangeable(); err != nil {
		return nil, err
	}
	if err := c.resolve(); err != nil {
		return nil, err
	}
	var (
		changes []*keyedChange
		items   []splice.Part
	)
	for _, target := range c.plan.Write.Targets {
		k, err := c.keyedChange(target, len(items))
		if err != nil {
			return nil, err
		}
		changes, items = append(changes, k), append(items, k.items()...)
	}
	r, err := c.read("the rows to change", c.lockingRead(items))
	if err != nil {
		return nil, err
	}
	op := operator.ChangeByKey{Read: r.load, Ordered: c.returnsInOrder() && changes[0].target.Logical != nil}
	for _, k := range changes {
		k.read = r
		target := operator.Target{Repeats: len(c.plan.Root.From) > 1, Statements: k.statements}
		for i := range k.key {
			target.Key = append(target.Key, k.first+i)
		}
		if !slices.Contains(target.Key, k.address) {
			target.Key = append(target.Key, k.address) // the key may repeat in other databases
		}
		if target.Indexed, err = k.indexed(); err != nil {
			return nil, err
		}
		if target.Mutable, err = c.mutable(k.target); err != nil {
			return nil, err
		} else if !c.plan.Write.Displaces {
			target.Mutable = nil
		}
		op.Targets = append(op.Targets, target)
	}
	op.Database, err = c.in.Member(c.fragment(c.plan.Root).route().Databases[0])
	return c.atomic(op, err)
}

// atomic encloses a write that reads first. SQLite has no locking read, and does not let a transaction
// that has read a file wait for another writer. So the write's files are locked beforehand, in order.
func (c *compiler) atomic(write operator.Operator, err error) (operator.Operator, error) {
	op := operator.Atomic{Input: write}
	if err != nil || !c.dialect.SQLite {
		return op, err
	}
	target, router := c.plan.Write.Targets[0], c.router(route.Inputs{})
	alone := c.plan.Statement.Change != nil && target.Logical != nil && len(c.plan.Scopes) == 1 && len(c.plan.Root.From) == 1
	keptAtHome := alone && slices.ContainsFunc(target.Logical.Indexes, func(index catalog.Index) bool { return index.Ring == 1 })
	for database := range router.Catalog.Databases {
		if alone && len(router.Slots(target, database)) == 0 && (database != catalog.Home || !keptAtHome) {
			continue
		}
		d, err := c.in.Member(database)
		if err != nil {
			return nil, err
		}
		op.Locks = append(op.Locks, &session.Statement{Database: d, SQL: "DELETE FROM snowshard_identity WHERE 0", Locks: true, Keep: true})
	}
	return op, nil
}

// lockingRead writes a SELECT of the rows that the change matches.
func (c *compiler) lockingRead(items []splice.Part) splice.Part {
	change := c.plan.Statement.Change
	return func(w *splice.Writer) {
		w.Copy(change.WithClause)
		w.Text(" SELECT ")
		w.List(len(items), func(i int) {
			items[i](w)
			w.Text(" AS ", columnName(i))
		})
		w.Text(" FROM ")
		if w.Copy(change.Tables); !change.From.Empty() {
			w.Text(", ")
			w.Copy(change.From)
		}
		w.Copy(change.Filter)
		w.Text(" ")
		w.Copy(change.Ordering)
		w.Text(" ", c.dialect.UpdateLock())
	}
}

func (c *compiler) keyedChange(target *plan.Source, first int) (*keyedChange, error) {
	k := &keyedChange{c: c, target: target, key: primaryKey(target), first: first, address: first}
	switch noID := target.Logical != nil && target.Logical.NoID; {
	case noID && k.key == nil:
		return nil, c.plan.Refusef(refusal.Statement, "this statement must first read the rows of %s, which has no primary key to find them by; "+
			"give it one, or name one value of %s", target.Label(), target.Logical.Address())
	case noID && c.returnsInOrder():
		return nil, c.plan.Refusef(refusal.Statement, "the rows of %s have no ID by which to return them in order; "+
			"leave out ORDER BY or RETURNING, or name one value of %s", target.Label(), target.Logical.Address())
	case k.key == nil:
		return nil, c.plan.Refusef(refusal.Statement, "%s is changed together with a sharded table, and has no primary key to find its rows by; "+
			"give it one, or change each table in a statement of its own", target.Label())
	}
	var assigned []plan.Ref
	for _, a := range c.plan.Statement.Change.Set {
		if len(c.plan.Write.Targets) > 1 && c.plan.Ref(a.Column).Source != target {
			continue
		}
		before := len(k.foreign)
		k.findForeign(a.Value)
		for _, e := range k.foreign[before:] {
			if c.dialect.AssignsInTurn() && !k.joins() && slices.ContainsFunc(assigned, func(r plan.Ref) bool { return c.plan.Reads(e, r) }) {
				return nil, c.plan.Refusef(refusal.Statement, "a subquery on other databases uses a column that this UPDATE has just set; "+
					"put that assignment last, or repeat its value")
			}
		}
		// Their values are looked up by the row's key, which MariaDB has changed by then.
		if len(k.foreign) > before && c.dialect.MariaDB && target.Unsharded && !k.joins() && slices.ContainsFunc(assigned, isPrimary) {
			return nil, c.plan.Refusef(refusal.Statement, "a subquery on other databases follows an assignment to the primary key; "+
				"put that assignment last")
		}
		k.set, assigned = append(k.set, a), append(assigned, plan.Ref{Source: target, Name: a.Column.Name})
	}
	if target.Logical != nil && target.Logical.NoID {
		k.address += len(k.key) + len(k.foreign)
	}
	return k, nil
}

func isPrimary(r plan.Ref) bool { return r.Field() != nil && r.Field().Primary }

// joins reports whether the statement has MySQL's form for several tables.
func (k *keyedChange) joins() bool {
	return len(k.c.plan.Root.From) > 1 && k.c.plan.Statement.Change.From.Empty()
}

// findForeign collects the largest parts of a new value that the table cannot evaluate alone.
func (k *keyedChange) findForeign(value *parse.Expr) {
	value.Walk(func(e *parse.Expr) bool {
		quantified := func(arg *parse.Expr) bool {
			return arg.Kind == parse.Subquery && arg.Name != "" && arg.Name != "EXISTS"
		}
		column := e
		if e.Kind == parse.Call && (e.Name == "DEFAULT" || e.Name == "MATCH") && len(e.Args) > 0 {
			column = e.Args[0]
		}
		other := column.Kind == parse.Column && len(k.c.plan.Root.From) > 1 && k.c.plan.Ref(column).Source != k.target
		foreign := other || e.Query != nil || plan.IsStateful(e) || slices.ContainsFunc(e.Args, quantified)
		if foreign && !slices.Contains(k.foreign, e) {
			k.foreign = append(k.foreign, e)
		}
		return !foreign
	})
}

func (k *keyedChange) items() (items []splice.Part) {
	for _, name := range k.key {
		items = append(items, literal(sqltext.Quote(k.target.Label()), ".", sqltext.Quote(name)))
	}
	for _, e := range k.foreign {
		items = append(items, text(e))
	}
	if k.address != k.first {
		items = append(items, literal(sqltext.Quote(k.target.Label()), ".", sqltext.Quote(k.target.Logical.Address())))
	}
	return items
}

// statements change these rows of the read, table by table.
func (k *keyedChange) statements(rows [][]driver.Value) ([]*session.Statement, error) {
	c := k.c
	splicer := (&fragment{c: c, scope: c.plan.Root}).splicer()
	places := make([]catalog.Place, len(rows))
	for i, row := range rows {
		var err error
		if places[i], err = k.place(splicer.Router, row); err != nil {
			return nil, err
		}
	}
	groups := operator.ByPlace(len(rows), func(i int) catalog.Place { return places[i] })
	if len(rows) == 0 {
		groups, places = [][]int{nil}, []catalog.Place{{Database: catalog.Home}}
		if k.target.Logical != nil {
			places[0] = catalog.Place{Database: splicer.Router.RouteTable(k.target).Databases[0], Slot: splicer.Router.Present(k.target.Logical)}
		}
	}
	statements := make([]*session.Statement, len(groups))
	for i, members := range groups {
		at, own := places[0], make([][]driver.Value, len(members))
		for j, member := range members {
			at, own[j] = places[member], rows[member]
		}
		var err error
		site := splice.Site{Database: at.Database, Source: k.target, Slot: at.Slot}
		if statements[i], err = c.write(at.Database, splicer.Write(site, func(w *splice.Writer) { k.write(w, own) })); err != nil {
			return nil, err
		}
		statements[i].Verbatim = false // the read has done with the session's variables
	}
	return statements, nil
}

// place finds a row's table, and refuses a new ID, key or parent that does not fit there.
func (k *keyedChange) place(router *route.Router, row []driver.Value) (catalog.Place, error) {
	if k.target.Unsharded {
		return catalog.Place{Database: catalog.Home}, nil
	}
	at, err := router.Locate(k.target.Logical, row[k.address])
	if err != nil {
		return at, err
	}
	for _, move := range k.c.plan.Write.Moves {
		if move.Source != k.target {
			continue
		}
		value, _ := router.Value(move.Value)
		if i := slices.Index(k.foreign, move.Value); i >= 0 {
			value = row[k.first+len(k.key)+i]
		}
		if err := router.CheckMove(move, value, at); err != nil {
			return at, err
		}
	}
	return at, nil
}

func (k *keyedChange) write(w *splice.Writer, rows [][]driver.Value) {
	change := k.c.plan.Statement.Change
	w.Copy(change.Head)
	if change.Delete {
		w.Text(" FROM ")
	}
	if change.Delete && change.Targets != nil {
		w.TableName(k.target) // not every server lets a one-table DELETE have an alias
	} else {
		w.Copy(k.target.Span)
	}
	if k.joins() && k.foreign != nil {
		w.Text(" JOIN ")
		k.matching(w, rows, " ON ")
	}
	if !change.Delete {
		w.Text(" SET ")
		k.assignments(w, rows)
	}
	k.where(w, rows)
	if ordering := change.Ordering; !slices.ContainsFunc(change.OrderBy, k.sortsByOthers) && !k.c.dialect.SQLite {
		w.Text(" ")
		w.Copy(ordering) // rows that take each other's unique values need it
	}
	w.Text(" ")
	if w.Copy(change.Returning); k.c.returnsInOrder() && k.target.Logical != nil {
		w.Text(", ", sqltext.Quote(k.key[0]))
	}
}

func (k *keyedChange) sortsByOthers(o parse.Order) bool {
	return !k.c.plan.DependsOnlyOn(o.Expr, k.target)
}

// matching writes the carried rows, and the condition that pairs them with the target's.
func (k *keyedChange) matching(w *splice.Writer, rows [][]driver.Value, keyword string) {
	w.Carried(k.read.Table.With(rows))
	w.Text(" AS _new")
	for i, name := range k.key {
		w.Text(keyword, "_new.", columnName(k.first+i), " = ", sqltext.Quote(name))
		keyword = " AND "
	}
}

func (k *keyedChange) assignments(w *splice.Writer, rows [][]driver.Value) {
	var edits []splice.Edit
	for i, e := range k.foreign {
		carried := k.read.Table.Columns[k.first+len(k.key)+i]
		column := carried.Type.Narrow("_new." + carried.Name)
		edits = append(edits, splice.Edit{Span: e.Span, With: func(w *splice.Writer) {
			if k.joins() {
				w.Text(column)
				return
			}
			if carried.Type.Truth {
				w.Text("(")
				defer w.Text(" <> 0)") // a subquery's value is no condition to a JSON function
			}
			w.Text("(SELECT ", column, " FROM ")
			k.matching(w, rows, " WHERE ")
			w.Text(")")
		}})
	}
	if !k.joins() {
		w.Copy(k.c.plan.Statement.Change.Assignments, edits...)
		return
	}
	w.List(len(k.set), func(i int) {
		span := parse.Span{Start: k.set[i].Column.Start, End: k.set[i].Value.End}
		w.Copy(span, slices.DeleteFunc(slices.Clone(edits), func(e splice.Edit) bool { return !span.Encloses(e.Span) })...)
	})
}

// recheck repeats the conditions of a change to one table, so that they use no index. Only in
// a write does a strict server reject one that converts with loss, as status = 0 does.
func (k *keyedChange) recheck(w *splice.Writer) {
	c := k.c
	if c.dialect.SQLite || len(c.plan.Root.From) > 1 || c.plan.Statement.Change.Targets != nil || !c.repeatable(2) {
		return
	}
	for _, e := range k.target.Pushable {
		if c.plan.DependsOnlyOn(e, k.target) {
			w.Wrap(dialect.Wrap{Before: "IF(", After: ", 1, 0) AND "}, text(e))
		}
	}
}

func (k *keyedChange) where(w *splice.Writer, rows [][]driver.Value) {
	ids := make([]driver.Value, len(rows))
	integers := len(k.key) == 1
	for i, row := range rows {
		id, ok := catalog.Integer(row[k.first])
		ids[i], integers = id, integers && ok && k.read.Table.Columns[k.first].Type.Integer()
	}
	w.Text(" WHERE ")
	k.recheck(w)
	w.Text("(")
	w.List(len(k.key), func(i int) { w.Text(sqltext.Quote(k.key[i])) })
	w.Text(") IN (")
	if integers {
		w.Integers(ids)
	} else {
		w.Text("SELECT ")
		w.List(len(k.key), func(i int) { w.Text(fmt.Sprint("_keys.", columnName(k.first+i))) })
		w.Text(" FROM ")
		w.Carried(k.read.Table.With(rows))
		w.Text(" AS _keys")
	}
	w.Text(")")
}
