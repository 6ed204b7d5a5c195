package compile

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog/mint"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// insertion is an INSERT or a REPLACE that is being compiled. Its fast strategy sends each physical table
// the statement with its own rows. It accepts rows whose ID, key and parent are known before they are sent.
type insertion struct {
	writing
	f      *fragment
	stmt   *parse.Insert
	source *plan.Source
	// columns are those that it writes, and at the routing ones among them.
	columns   []string
	at        route.Positions
	evaluated map[*parse.Expr]evaluated
	conflict  operator.Conflict
	splicer   *splice.Splicer // made once the inputs are loaded
}

func newInsertion(w writing) *insertion { return &insertion{writing: w, stmt: w.plan.Statement.Insert} }

func (in *insertion) compile() (operator.Operator, error) {
	if in.plan.Write.Targets[0].Unsharded {
		f := in.fragment(in.plan.Root)
		if routing := f.route(); routing.Simple() && in.in.Guard == nil {
			return in.whole(f, routing)
		} else if in.stmt.Select == nil {
			return nil, operator.ErrDeclined
		}
	}
	if len(in.plan.Scopes) > 1 {
		if err := in.rearrange(); err != nil {
			return nil, err
		}
	}
	in.f, in.source = in.fragment(in.plan.Root), in.plan.Write.Targets[0]
	if err := in.findColumns(); err != nil {
		return nil, err
	}
	if err := in.findConflict(); err != nil {
		return nil, err
	}
	if in.stmt.Select != nil {
		return in.selected()
	}
	body, err := in.values()
	if err == nil {
		err = in.carryNested()
	}
	if err != nil || len(in.f.loads) == 0 {
		return body, err
	}
	return in.prechecked(in.broadcast(in.f, body), false)
}

func (in *insertion) findColumns() error {
	in.columns = in.stmt.Columns
	if in.stmt.List.Empty() && !in.stmt.Set {
		fields, err := in.fields(in.source)
		if err != nil {
			return err
		}
		for _, f := range fields {
			if !f.Invisible && !f.Generated {
				in.columns = append(in.columns, f.Name)
			}
		}
	}
	at, known := in.router(route.Inputs{}).Positions(in.columns)
	if in.at = at; !known || slices.ContainsFunc(in.stmt.Rows, func(row parse.Row) bool { return len(row.Values) != len(in.columns) }) {
		return operator.ErrDeclined // a server knows the key's default, or what is wrong
	}
	return nil
}

// carryNested has the subqueries that stay in the statement read first, or else their tables.
func (in *insertion) carryNested() error {
	f := in.f
	if len(in.plan.Scopes) == 1 {
		return nil
	}
	if in.readsFirst() {
		if err := f.materialize(f.scope, derivedTables); err != nil {
			return err
		}
	}
	stays := func(s *plan.Source) bool { return s == in.source || f.omits(s.Span) }
	if err := f.broadcastTables(slices.DeleteFunc(f.inputs.Remaining(f.scope), stays)); err != nil {
		return err
	}
	if f.homebound || f.drawsInPlace(f.scope) {
		return operator.ErrDeclined
	}
	return nil
}

// values compiles an INSERT of listed rows.
func (in *insertion) values() (operator.Operator, error) {
	if len(in.stmt.Rows) > 1 {
		if err := in.learnMode(); err != nil {
			return nil, err
		}
	}
	op := in.operator(listedRows{in})
	op.TakesNull = len(in.stmt.Rows) > 1 && !in.dialect.Strict(in.sqlMode)
	return op, in.evaluateFirst()
}

func (in *insertion) operator(rows operator.NewRows) operator.Insert {
	c := in.router(route.Inputs{}).Catalog
	op := operator.Insert{
		Catalog: c, Table: in.source.Logical, Rows: rows, Conflict: in.conflict, Returning: !in.stmt.Returning.Empty(),
		Preview: mint.Preview{Layout: c.IDLayout(), Time: in.in.Now.Earliest}, Indexes: in.in.Planner.Indexes(in.source.Logical),
	}
	if op.Indexes != nil {
		op.Placement = in.target(in.source)
	}
	return op
}

// Place implements part of operator.NewRows.
func (in *insertion) Place(rows []route.Row) error { return in.target(in.source).Place(rows) }

// listedRows are those of VALUES or SET.
type listedRows struct{ *insertion }

func (in listedRows) Read() (rows []route.Row, err error) {
	router := in.router(route.Inputs{})
	rows = make([]route.Row, len(in.stmt.Rows))
	for i, row := range in.stmt.Rows {
		rows[i], err = router.Row(in.at, func(column int) driver.Value {
			if e, ok := in.evaluated[row.Values[column]]; ok {
				return e.value()
			}
			v, _ := router.Value(row.Values[column])
			return v
		})
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (in listedRows) Value(number int, column string) driver.Value {
	if i := in.position(column); i >= 0 {
		if v, known := in.router(route.Inputs{}).Value(in.stmt.Rows[number].Values[i]); known {
			return v
		}
	}
	return nil
}

func (in *insertion) position(column string) int {
	return slices.IndexFunc(in.columns, func(name string) bool { return strings.EqualFold(name, column) })
}

func (in listedRows) Statement(rows []route.Row, members []int, withID bool) (*session.Statement, error) {
	at := rows[members[0]].Place
	if err := in.target(in.source).CheckMoves(at); err != nil {
		return nil, err
	}
	generated := func(i int) bool { return rows[i].Generated }
	asWritten := len(members) == len(rows) && in.evaluated == nil && !slices.ContainsFunc(members, generated)
	if asWritten && in.plan.Positional && len(in.plan.Scopes) == 1 && in.stmt.Columns != nil {
		return in.write(at.Database, splice.SQL{Text: splice.Renamed(in.plan, at.Slot), Args: in.args, Tables: in.source.Logical.Only(at.Slot)})
	}
	if !asWritten {
		if err := in.checkRearrangeable(); err != nil {
			return nil, err
		}
	}
	if in.splicer == nil {
		in.splicer = in.f.splicer()
	}
	span := parse.Span{Start: in.stmt.Rows[0].Start, End: in.stmt.Rows[len(rows)-1].End}
	edits := append(in.columnList(nil), splice.Edit{Span: span, With: splice.Func(func(w *splice.Writer) {
		w.Grow(len(in.plan.Statement.Text)/len(rows)*len(members), (len(in.args)/len(rows)+1)*len(members))
		w.List(len(members), func(i int) { w.Copy(in.stmt.Rows[members[i]].Span, in.rowEdits(rows, members[i])...) })
	})})
	edits = in.rowAlias(edits)
	if id := sqltext.Quote(in.source.Logical.ID); in.conflict.RevealsID && rows[0].Generated {
		edits = append(edits, splice.Edit{Span: parse.At(in.stmt.Upsert.End), With: splice.Literal(", ", id, " = LAST_INSERT_ID(", id, ")")})
	}
	site := splice.Site{Database: at.Database, Source: in.source, Slot: at.Slot}
	return in.write(at.Database, in.splicer.Write(site, in.statementWith(in.returning(edits, withID)...).Write))
}

// addsID reports whether the rows have an ID that the statement does not list.
func (in *insertion) addsID() bool {
	return in.source.Logical != nil && !in.source.Logical.NoID && in.at[plan.ID] < 0
}

// columnList adds the edit that names every column, the ID too.
func (in *insertion) columnList(edits []splice.Edit) []splice.Edit {
	list, addsID := in.stmt.List, in.addsID()
	if in.stmt.Set || !addsID && !list.Empty() {
		return edits
	}
	if list.Empty() {
		list = parse.At(in.source.End)
	}
	var names []string
	for _, name := range in.columns {
		names = append(names, sqltext.Quote(name))
	}
	if addsID {
		names = append(names, sqltext.Quote(in.source.Logical.ID))
	}
	return append(edits, splice.Edit{Span: list, With: splice.Literal(" (", strings.Join(names, ", "), ")")})
}

// rowAlias adds the edit that gives the ID a name among those after a row alias.
func (in *insertion) rowAlias(edits []splice.Edit) []splice.Edit {
	if names := in.stmt.RowColumns; !names.Empty() && in.addsID() {
		return append(edits, splice.Edit{Span: parse.At(names.End - 1), With: splice.Literal(", snowshard_id")})
	}
	return edits
}

// returning adds the ID to a RETURNING clause, so that the rows of several statements can be put in order.
func (in *insertion) returning(edits []splice.Edit, withID bool) []splice.Edit {
	if !withID {
		return edits
	}
	return append(edits, splice.Edit{Span: parse.At(in.stmt.Returning.End), With: splice.Literal(", ", sqltext.Quote(in.source.Logical.ID))})
}

// rowEdits give a row the values that were read first, and the ID that is made for it.
func (in listedRows) rowEdits(rows []route.Row, number int) (edits []splice.Edit) {
	parsed, row := in.stmt.Rows[number], &rows[number]
	if !row.Generated && in.evaluated == nil {
		return nil
	}
	for i, e := range parsed.Values {
		if i == in.at[plan.ID] && row.Generated {
			edits = append(edits, splice.Edit{Span: e.Span, With: rowID{row: row}})
		} else if evaluated, ok := in.evaluated[e]; ok {
			edits = append(edits, splice.Edit{Span: e.Span, With: splice.Arg{Value: evaluated.value()}})
		}
	}
	if in.addsID() {
		end, before := parsed.End-1, ", "
		if in.stmt.Set {
			end, before = parsed.End, ", "+sqltext.Quote(in.source.Logical.ID)+" = "
		} else if len(parsed.Values) == 0 {
			before = ""
		}
		edits = append(edits, splice.Edit{Span: parse.At(end), With: rowID{before, row}})
	}
	return edits
}

// rowID is a placeholder, after some text, for the ID that a row has when the statement is written.
type rowID struct {
	before string
	row    *route.Row
}

func (r rowID) Write(w *splice.Writer) { splice.Arg{Before: r.before, Value: int64(r.row.ID)}.Write(w) }
