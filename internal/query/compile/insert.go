package compile

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/catalog/mint"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// insertion is an INSERT or a REPLACE that is being compiled.
type insertion struct {
	f      *fragment
	stmt   *parse.Insert
	target *plan.Source
	// columns are those that it writes, and at the routing ones among them.
	columns []string
	at      route.Positions
	// evaluated has the expressions of its rows that are read first, each with the function that returns its value.
	evaluated map[*parse.Expr]func() driver.Value
	splicer   *splice.Splicer // made once the inputs are loaded
	displaced operator.InsertDisplaced
}

func (c *compiler) insert() (operator.Operator, error) {
	stmt := c.plan.Statement.Insert
	if f := c.fragment(c.plan.Root); c.plan.Write.Targets[0].Unsharded {
		if routing := f.route(); routing.Simple() {
			return f.wholeWrite(routing)
		}
	}
	if len(c.plan.Scopes) > 1 {
		if err := c.checkRearrangeable(); err != nil {
			return nil, err
		}
		if err := c.resolve(); err != nil {
			return nil, err
		}
	}
	in := &insertion{f: c.fragment(c.plan.Root), stmt: stmt, target: c.plan.Write.Targets[0]}
	if err := in.findColumns(); err != nil {
		return nil, err
	}
	if err := in.findMutations(); err != nil {
		return nil, err
	}
	compile := in.values
	if stmt.Select != nil {
		compile = in.selected
	}
	body, err := compile()
	if err == nil {
		err = in.carryNested()
	}
	if err != nil || len(in.f.loads) == 0 && stmt.Select == nil {
		return body, err
	}
	return c.atomic(in.f.broadcast(body, c.in.Limits.MaxHeldBytes, "", nil, nil))
}

func (in *insertion) findColumns() (err error) {
	c := in.f.c
	if in.columns = in.stmt.Columns; in.stmt.List.Empty() && !in.stmt.Set {
		fields, err := c.fields(in.target)
		if err != nil {
			return err
		}
		for _, f := range fields {
			if !f.Invisible && !f.Generated {
				in.columns = append(in.columns, f.Name)
			}
		}
	}
	if in.at = (route.Positions{-1, -1, -1, -1}); in.target.Logical != nil {
		in.at, err = c.router(route.Inputs{}).Positions(in.columns)
	}
	return err
}

// carryNested has the subqueries that stay in the statement read first, or else their tables.
func (in *insertion) carryNested() error {
	f := in.f
	if len(f.c.plan.Scopes) == 1 {
		return nil
	}
	if err := f.materialize(f.scope, derivedTables); err != nil {
		return err
	}
	stays := func(s *plan.Source) bool {
		return s == in.target || f.omits(s.Span) || s.Unsharded && in.target.Unsharded
	}
	if err := f.broadcastTables(slices.DeleteFunc(f.inputs.Remaining(f.scope), stays)); err != nil {
		return err
	}
	if f.homebound && in.target.Logical != nil {
		return f.c.plan.Refusef(refusal.Value, "a subquery of this upsert reads a column of a table at home "+
			"whose type other databases cannot be given; cast the column to CHAR")
	}
	return nil
}

// values compiles an INSERT of listed rows.
func (in *insertion) values() (operator.Operator, error) {
	c := in.f.c
	if in.target.Unsharded {
		return operator.Route{Statement: func() (*session.Statement, error) {
			return c.write(catalog.Home, in.f.splicer().Write(splice.Site{Database: catalog.Home}, c.statementWith()))
		}}, nil
	}
	if len(in.stmt.Rows) > 1 {
		if err := c.learnMode(); err != nil {
			return nil, err
		}
	}
	if err := in.evaluateFirst(); err != nil {
		return nil, err
	}
	op := in.operator()
	op.Rows = func() (rows []route.Row, err error) {
		router := c.router(in.f.inputs)
		rows = make([]route.Row, len(in.stmt.Rows))
		for i, row := range in.stmt.Rows {
			if rows[i], err = router.Row(in.at, func(column int) driver.Value { return in.value(router, row.Values[column]) }); err != nil {
				return nil, err
			}
		}
		return rows, nil
	}
	op.Statement, op.Unique = in.valuesStatement, in.listedUnique()
	return in.keepingEntries(op), nil
}

func (in *insertion) operator() operator.Insert {
	c := in.f.c
	op := operator.Insert{
		Catalog: c.in.Planner.Catalog, Table: in.target.Logical, Returning: !in.stmt.Returning.Empty(),
		Preview: mint.Preview{Layout: c.in.Planner.Catalog.IDLayout(), Time: c.in.Now.Earliest}, Place: in.place, MaySkip: in.stmt.MaySkip,
	}
	// Through a unique index of its own, an upsert may change another row instead.
	op.MayUpdate = func(affected int64) bool {
		return in.target.Logical.LocalUnique && len(in.stmt.Updates) > 0 && (affected != 1 || c.dialect.SQLite || c.in.FoundRows)
	}
	return op
}

func (in *insertion) place(rows []route.Row) error {
	c, router := in.f.c, in.f.c.router(in.f.inputs)
	if err := router.Place(rows); err != nil {
		return err
	}
	stateful := slices.ContainsFunc(in.stmt.Updates, func(a parse.Assignment) bool {
		return c.plan.Stateful != "" && a.Value.Contains(plan.IsStateful)
	})
	for i, row := range rows {
		if i > 0 && row.Place == rows[i-1].Place {
			continue
		}
		if err := router.CheckMoves(row.Place); err != nil {
			return err
		}
		if stateful && row.Place.Database != catalog.Home {
			return c.plan.Refusef(refusal.Session,
				"%s belongs to the connection at home, and this upsert runs elsewhere; pass the value as an argument", c.plan.Stateful)
		}
	}
	return nil
}

func (in *insertion) value(router *route.Router, e *parse.Expr) driver.Value {
	if value := in.evaluated[e]; value != nil {
		return value()
	}
	v, _ := router.Value(e)
	return v
}

func (in *insertion) valuesStatement(rows []route.Row, members []int, withID bool) (*session.Statement, error) {
	c, at := in.f.c, rows[members[0]].Place
	generated := slices.ContainsFunc(members, func(i int) bool { return rows[i].Generated })
	if len(members) == len(rows) && !generated && c.plan.Positional && len(c.plan.Scopes) == 1 &&
		in.evaluated == nil && in.stmt.Columns != nil {
		return c.write(at.Database, splice.SQL{Text: splice.Renamed(c.plan, at.Slot), Args: c.args, Tables: in.target.Logical.Only(at.Slot)})
	}
	if len(members) < len(rows) || generated || in.evaluated != nil {
		if err := c.checkRearrangeable(); err != nil {
			return nil, err
		}
	}
	if in.splicer == nil {
		in.splicer = in.f.splicer()
	}
	var edits []splice.Edit
	span := parse.Span{Start: in.stmt.Rows[0].Start, End: in.stmt.Rows[len(rows)-1].End}
	list := func(w *splice.Writer) {
		w.Grow(len(c.plan.Statement.Text)/len(rows)*len(members), (len(c.args)/len(rows)+1)*len(members))
		w.List(len(members), func(i int) { in.writeRow(w, in.stmt.Rows[members[i]].Span, members[i], rows) })
	}
	if len(members) == 1 && len(rows) > 1 && in.needsSelect(in.stmt.Rows[members[0]]) {
		row := in.stmt.Rows[members[0]]
		span.Start = max(in.stmt.List.End, in.target.End)
		list = func(w *splice.Writer) {
			w.Text(" SELECT ")
			in.writeRow(w, parse.Span{Start: row.Values[0].Start, End: row.End - 1}, members[0], rows)
		}
	}
	edits = append(in.columnList(edits), splice.Edit{Span: span, With: list})
	if names := in.stmt.RowColumns; !names.Empty() && in.addsID() {
		edits = append(edits, splice.Edit{Span: parse.At(names.End - 1), With: literal(", _id")})
	}
	site := splice.Site{Database: at.Database, Source: in.target, Slot: at.Slot}
	st, err := c.write(at.Database, in.splicer.Write(site, c.statementWith(in.returning(edits, withID)...)))
	if err == nil {
		st.Verbatim = st.Verbatim && at.Database == catalog.Home
	}
	return st, err
}

// needsSelect reports whether a row that is alone in its table must go as INSERT … SELECT. Outside strict
// mode an INSERT of several rows turns NULL into a NOT NULL column's zero, and one of one row fails.
func (in *insertion) needsSelect(row parse.Row) bool {
	c := in.f.c
	onlyValues := func(e *parse.Expr) bool { return e.Kind == parse.Default || e.Kind == parse.Column }
	return !c.dialect.Strict(c.sqlMode) && len(row.Values) > 0 && in.stmt.RowAlias == "" && in.stmt.RowColumns.Empty() &&
		!slices.ContainsFunc(row.Values, func(e *parse.Expr) bool { return e.Contains(onlyValues) })
}

// addsID reports whether the rows have an ID that the statement does not list.
func (in *insertion) addsID() bool {
	return in.target.Logical != nil && !in.target.Logical.NoID && in.at[plan.ID] < 0
}

// columnList adds the edit that names every column, the ID too.
func (in *insertion) columnList(edits []splice.Edit) []splice.Edit {
	list, addsID := in.stmt.List, in.addsID()
	if in.stmt.Set || !addsID && !list.Empty() {
		return edits
	}
	if list.Empty() {
		list = parse.At(in.target.End)
	}
	var names []string
	for _, name := range in.columns {
		names = append(names, sqltext.Quote(name))
	}
	if addsID {
		names = append(names, sqltext.Quote(in.target.Logical.ID))
	}
	return append(edits, splice.Edit{Span: list, With: literal(" (", strings.Join(names, ", "), ")")})
}

// returning adds the ID to a RETURNING clause, so that the rows of several statements can be put in order.
func (in *insertion) returning(edits []splice.Edit, withID bool) []splice.Edit {
	if !withID {
		return edits
	}
	return append(edits, splice.Edit{Span: parse.At(in.stmt.Returning.End), With: literal(", ", sqltext.Quote(in.target.Logical.ID))})
}

// writeRow writes a span of a row, with the values that were read first and the ID that was made for it.
func (in *insertion) writeRow(w *splice.Writer, span parse.Span, index int, rows []route.Row) {
	parsed, row, id := in.stmt.Rows[index], rows[index], in.at[plan.ID]
	if !row.Generated && in.evaluated == nil {
		w.Copy(span)
		return
	}
	bound := func(before string, v driver.Value) splice.Part {
		return func(w *splice.Writer) { w.Text(before); w.Bind(v) }
	}
	var edits []splice.Edit
	for i, e := range parsed.Values {
		if i == id && row.Generated {
			edits = append(edits, splice.Edit{Span: e.Span, With: bound("", int64(row.ID))})
		} else if value := in.evaluated[e]; value != nil {
			edits = append(edits, splice.Edit{Span: e.Span, With: bound("", value())})
		}
	}
	if in.addsID() {
		end, before := parsed.End-1, ", "
		if in.stmt.Set {
			end, before = parsed.End, ", "+sqltext.Quote(in.target.Logical.ID)+" = "
		} else if len(parsed.Values) == 0 {
			before = ""
		}
		edits = append(edits, splice.Edit{Span: parse.At(end), With: bound(before, int64(row.ID))})
	}
	w.Copy(span, edits...)
}
