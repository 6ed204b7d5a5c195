package compile

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// keyedChange changes one table's rows by their keys. Its assignments stay as written,
// but for the columns of joined tables, which the locking read has fetched for each row.
type keyedChange struct {
	change
	source *plan.Source
	// key is the primary key, which is enough within one physical table, and then the address if that is not in it.
	key, primary []string
	set          []parse.Assignment
	// joined are those columns. In the read, the key starts at column first, and they follow it.
	joined []*parse.Expr
	first  int
	// address is the column of the read that places a row of a sharded table.
	address int
	rows    read
	lift    dialect.Wrap
}

func (c change) byKey() (operator.Operator, error) {
	if err := c.rearrange(); err != nil {
		return nil, err
	}
	if !c.acceptsByKey() {
		return nil, operator.ErrDeclined
	}
	lift, safe, err := c.safeUpdates()
	if err != nil {
		return nil, err
	}
	var (
		changes []*keyedChange
		items   []splice.Part
	)
	for _, target := range c.plan.Write.Targets {
		k := c.keyed(target, len(items))
		changes, items = append(changes, k), append(items, k.items()...)
	}
	r, err := c.read("the rows to change", c.lockingRead(items), func(int) bool {
		return !slices.ContainsFunc(c.stmt.Set, func(a parse.Assignment) bool { return !isNumber(c.plan.Ref(a.Column).Field()) })
	})
	if err != nil {
		return nil, err
	}
	op := operator.Batches{Text: "Change by key, in each table that has a row of the read", Read: r.load}
	for _, k := range changes {
		k.rows, k.lift = r, lift
		var step operator.Step
		if step.Writer, err = k.writer(); err != nil {
			return nil, err
		}
		for i := 0; i < len(k.key) && len(c.plan.Root.From) > 1; i++ {
			step.Distinct = append(step.Distinct, k.first+i)
		}
		op.Steps = append(op.Steps, step)
	}
	if op.Database, err = c.in.Member(c.fragment(c.plan.Root).route().Databases[0]); err != nil {
		return nil, err
	}
	return c.prechecked(op, safe)
}

// acceptsByKey reports whether the rows have keys, and each one's new values depend on nothing but itself and the rows that it joins.
func (c change) acceptsByKey() bool {
	targets := c.plan.Write.Targets
	declines := func(t *plan.Source) bool {
		key := primaryFields(t)
		return !t.IsTable() || key == nil || c.meetsOthers(t) || c.dependsOnOrder(t) || c.returnsInOrder() && !isID(t, key)
	}
	if !c.readsFirst() || !c.knowsMoves() || slices.ContainsFunc(targets, declines) {
		return false
	}
	joins := len(c.plan.Root.From) > 1 ||
		slices.ContainsFunc(c.stmt.Set, func(a parse.Assignment) bool { return a.Value.Contains(isConnectionID) })
	return !slices.ContainsFunc(c.stmt.Set, func(a parse.Assignment) bool {
		return joins && c.stmt.From.Empty() && c.plan.Ref(a.Column).Source == nil || a.Value.Contains(func(e *parse.Expr) bool {
			fetched := isConnectionID(e) && c.in.AwayFromHome // where the general path cannot have it
			return e.Query != nil || plan.IsStateful(e) && !fetched || plan.MayWrite(e) || plan.IsRandom(e) && len(e.Args) > 0 ||
				joins && (plan.IsNative(e) || e.Mentions != nil || e.Kind == parse.Column && c.maySeeOthers(a, e))
		})
	})
}

// isConnectionID reports whether e needs home's connection, but is the same for every row.
func isConnectionID(e *parse.Expr) bool { return e.Kind == parse.Call && e.Name == "CONNECTION_ID" }

// maySeeOthers reports whether an assignment reads a column that another may change. In a join, a server chooses whether it sees that.
func (c change) maySeeOthers(a parse.Assignment, e *parse.Expr) bool {
	column := c.plan.Ref(e)
	reacts := column.Field() != nil && column.Field().Reacts
	return column.Source == nil || slices.ContainsFunc(c.stmt.Set, func(other parse.Assignment) bool {
		set := c.plan.Ref(other.Column).Source
		return other.Column != a.Column && (reacts || strings.EqualFold(other.Column.Name, e.Name)) && (set == nil || set == column.Source ||
			len(c.plan.Write.Targets) > 1 && column.Source.IsTable() && set.TableName() == column.Source.TableName())
	})
}

// dependsOnOrder reports whether a row may take a unique value that another gives up. None does if all are given the same.
// A table's own index is no hindrance, as long as its statement can keep the ORDER BY.
func (c change) dependsOnOrder(target *plan.Source) bool {
	if l := c.plan.Lookup; l != nil && l.Source == target && len(l.Values) == 1 && !l.Index.NonUnique {
		return false
	}
	t := c.in.Planner.Indexes(target.Logical)
	return slices.ContainsFunc(c.stmt.Set, func(a parse.Assignment) bool {
		varies := a.Value.Contains(func(e *parse.Expr) bool { return e.Kind == parse.Column || plan.IsRandom(e) })
		return varies && c.sortsByOthers(target) || t != nil && t.InDirectory(a.Column.Name) && (varies || t.GeneratesKeys())
	})
}

func (c change) sortsByOthers(target *plan.Source) bool {
	return slices.ContainsFunc(c.stmt.OrderBy, func(o parse.Order) bool { return !c.plan.DependsOnlyOn(o.Expr, target) })
}

// primaryFields lists the columns of a table's primary key.
func primaryFields(source *plan.Source) (names []string) {
	for _, f := range source.Fields {
		if f.Primary {
			names = append(names, f.Name)
		}
	}
	return names
}

// isID reports whether a key is the ID of a sharded table, or is any of a table at home.
func isID(source *plan.Source, key []string) bool {
	return source.Unsharded || len(key) == 1 && source.Column(key[0]) == plan.ID
}

// lockingRead writes a SELECT of the rows that the change matches.
func (c change) lockingRead(items []splice.Part) splice.Func {
	return func(w *splice.Writer) {
		w.Copy(c.stmt.WithClause)
		w.Text(" SELECT ")
		w.List(len(items), func(i int) {
			items[i].Write(w)
			w.Text(" AS ", columnName(i))
		})
		w.Text(" FROM ")
		w.Copy(c.stmt.Tables)
		if !c.stmt.From.Empty() {
			w.Text(", ")
			w.Copy(c.stmt.From)
		}
		w.Copy(c.stmt.Filter)
		w.Text(" ")
		w.Copy(c.stmt.Ordering)
		w.Text(" ", c.dialect.Locks().UpdateLock())
	}
}

func (c change) keyed(target *plan.Source, first int) *keyedChange {
	k := &keyedChange{change: c, source: target, primary: primaryFields(target), first: first}
	k.key = k.primary
	if t := target.Logical; t != nil {
		isAddress := func(name string) bool { return target.Column(name) == target.Column(t.Address()) }
		if !slices.ContainsFunc(k.key, isAddress) {
			k.key = append(slices.Clip(k.key), t.Address())
		}
		k.address = first + slices.IndexFunc(k.key, isAddress)
	}
	for _, a := range c.stmt.Set {
		if len(c.plan.Write.Targets) > 1 && c.plan.Ref(a.Column).Source != target {
			continue
		}
		k.set = append(k.set, a)
		a.Value.Walk(func(e *parse.Expr) bool {
			joined := e.Kind == parse.Column && len(c.plan.Root.From) > 1 && c.plan.Ref(e).Source != target
			if (joined || isConnectionID(e)) && !slices.Contains(k.joined, e) {
				k.joined = append(k.joined, e)
			}
			return true
		})
	}
	return k
}

func (k *keyedChange) items() (items []splice.Part) {
	for _, name := range k.key {
		items = append(items, splice.Literal(sqltext.Quote(k.source.Label()), ".", sqltext.Quote(name)))
	}
	for _, e := range k.joined {
		items = append(items, text(e))
	}
	return items
}

// Batch changes these rows of the read, table by table.
func (k *keyedChange) Batch(rows [][]driver.Value) (operator.Operator, error) {
	// A NULL is from an outer join that has found no row, or else in a primary key of SQLite, where it tells no rows apart.
	keyless := func(row []driver.Value) bool { return slices.Contains(row[k.first:k.first+len(k.primary)], nil) }
	if slices.ContainsFunc(rows, keyless) && k.dialect.SQLite {
		return nil, operator.ErrDeclined
	}
	rows = slices.DeleteFunc(slices.Clone(rows), keyless)
	statements, err := k.statements(rows)
	if err != nil {
		return nil, err
	} else if k.source.Unsharded {
		return k.carried(rows, statements)
	}
	owners := make([]driver.Value, len(rows))
	for i, row := range rows {
		owners[i] = row[k.address]
	}
	write := k.maintained(k.source, owners, k.stmt.Delete && isID(k.source, k.key), statements)
	if k.returnsInOrder() {
		write = operator.InOrder{IDs: owners, Input: write}
	}
	return write, nil
}

func (k *keyedChange) statements(rows [][]driver.Value) (statements operator.Send, err error) {
	splicer := (&fragment{c: k.compiler, scope: k.plan.Root}).splicer()
	places, target := make([]catalog.Place, max(1, len(rows))), route.Target{Router: splicer.Router, Source: k.source}
	if err := target.Prefetch(len(rows), func(i int) driver.Value { return rows[i][k.address] }); err != nil {
		return nil, err
	}
	for i := 0; i < len(rows) && k.source.Logical != nil; i++ {
		if places[i], err = target.Locate(rows[i][k.address]); err == nil {
			err = target.CheckMoves(places[i])
		}
		if err != nil {
			return nil, err
		}
	}
	if len(rows) == 0 && k.source.Logical != nil {
		places[0] = catalog.Place{Database: splicer.Router.RouteTable(k.source).Databases[0], Slot: splicer.Router.Present(k.source.Logical)}
	}
	for _, members := range operator.ByPlace(len(places), func(i int) catalog.Place { return places[i] }) {
		var own [][]driver.Value
		for _, member := range members[:min(len(members), len(rows))] {
			own = append(own, rows[member])
		}
		var st *session.Statement
		site := splice.Site{Database: places[members[0]].Database, Source: k.source, Slot: places[members[0]].Slot}
		if st, err = k.write(site.Database, splicer.Write(site, func(w *splice.Writer) { k.writeFor(w, own) })); err != nil {
			return nil, err
		}
		st.Verbatim = false // the read has done with the session's variables
		statements = append(statements, st)
	}
	return statements, nil
}

func (k *keyedChange) writeFor(w *splice.Writer, rows [][]driver.Value) {
	stmt, carried := k.stmt, k.rows.Table.With(rows)
	w.Text(k.lift.Before)
	w.Copy(stmt.Head, splice.Edit{Span: afterVerb(stmt), With: splice.Literal(k.lift.After)})
	if stmt.Delete {
		w.Text(" FROM ")
	}
	if stmt.Delete && stmt.Targets != nil {
		w.TableName(k.source) // not every server lets a one-table DELETE have an alias
	} else {
		w.Copy(k.source.Span)
	}
	join := func(keyword string) {
		if k.joined != nil && (keyword == " FROM ") == k.dialect.SQLite {
			w.Text(keyword)
			w.Carried(carried)
			w.Text(" AS _new")
		}
	}
	if !stmt.Delete {
		join(" JOIN ")
		w.Text(" SET ")
		k.assignments(w)
		join(" FROM ")
	}
	k.where(w, rows)
	if k.joined == nil && !k.sortsByOthers(k.source) && !k.dialect.SQLite {
		w.Text(" ")
		w.Copy(stmt.Ordering) // rows that take each other's unique values need it
	}
	w.Text(" ")
	w.Copy(stmt.Returning)
	if k.returnsInOrder() && k.source.Logical != nil {
		w.Text(", ", sqltext.Quote(k.key[0]))
	}
}

func (k *keyedChange) assignments(w *splice.Writer) {
	edits := make([]splice.Edit, len(k.joined))
	for i, e := range k.joined {
		carried := k.rows.Table.Columns[k.first+len(k.key)+i]
		edits[i] = splice.Edit{Span: e.Span, With: splice.Literal(carried.Type.Narrow("_new." + carried.Name))}
	}
	if len(k.set) == len(k.stmt.Set) {
		w.Copy(k.stmt.Assignments, edits...)
		return
	}
	w.List(len(k.set), func(i int) {
		span := parse.Span{Start: k.set[i].Column.Start, End: k.set[i].Value.End}
		w.Copy(span, slices.DeleteFunc(slices.Clone(edits), func(e splice.Edit) bool { return !span.Encloses(e.Span) })...)
	})
}

func (k *keyedChange) where(w *splice.Writer, rows [][]driver.Value) {
	key, ids := k.primary, make([]driver.Value, len(rows))
	integers := len(key) == 1
	for i, row := range rows {
		id, ok := catalog.Integer(row[k.first])
		ids[i], integers = id, integers && ok && k.rows.Table.Columns[k.first].Type.Integer()
	}
	w.Text(" WHERE ")
	for i := 0; i < len(key) && k.joined != nil; i++ {
		w.Text("_new.", columnName(k.first+i), " = ", sqltext.Quote(key[i]), " AND ")
	}
	w.Text("(")
	w.List(len(key), func(i int) { w.Text(sqltext.Quote(key[i])) })
	w.Text(") IN (")
	if integers {
		w.Integers(ids)
	} else {
		w.Text("SELECT ")
		w.List(len(key), func(i int) { w.Text(fmt.Sprint("_keys.", columnName(k.first+i))) })
		w.Text(" FROM ")
		w.Carried(k.rows.Table.With(rows))
		w.Text(" AS _keys")
	}
	w.Text(")")
}
