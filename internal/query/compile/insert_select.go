package compile

import (
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// insertSelect is an INSERT … SELECT: a read, and then the same statement over carried rows for each table.
type insertSelect struct {
	in   *insertion
	read read
	// items write the read's columns: those that are inserted, then one for each of sourced.
	items []splice.Part
	// sourced are the columns of the SELECT's tables that the upsert's assignments use.
	sourced []*parse.Expr
}

func (in *insertion) selected() (operator.Operator, error) {
	c, q := in.f.c, in.stmt.Select
	s := &insertSelect{in: in, sourced: in.sourcedColumns()}
	if s.sourced != nil && q.Items == nil {
		return nil, c.plan.Refusef(refusal.Statement, "an upsert cannot use the columns of a set operation; use VALUES(column)")
	}
	var edits []splice.Edit
	for _, e := range s.sourced {
		edits = append(edits, splice.Edit{Span: parse.At(q.Items[len(q.Items)-1].End), With: wrapped(dialect.Wrap{Before: ", "}, text(e))})
	}
	var err error
	s.read, err = c.read("the SELECT", func(w *splice.Writer) {
		w.Copy(in.stmt.WithClause)
		w.Text(" ")
		w.Copy(q.Span, edits...)
	})
	if err != nil {
		return nil, err
	}
	if n := len(s.read.Constants) - len(s.sourced); n != len(in.columns) {
		return nil, c.plan.Refusef(refusal.Syntax, "the SELECT gives %d values for %d columns; give it one for each", n, len(in.columns))
	}
	for i := range s.read.Constants {
		s.items = append(s.items, s.read.column(i))
	}
	in.f.omitted = append(in.f.omitted, q.Span, in.stmt.WithClause)
	database, err := c.in.Member(s.read.c.fragment(s.read.c.plan.Root).route().Databases[0])
	return operator.InsertSelect{Read: s.read.load, Batch: s.batch, Database: database}, err
}

func (in *insertion) sourcedColumns() (columns []*parse.Expr) {
	for _, a := range in.stmt.Updates {
		a.Value.Walk(func(e *parse.Expr) bool {
			if e.Kind == parse.Column && in.f.c.plan.Ref(e).Source != in.target && !in.f.c.dialect.SQLite {
				columns = append(columns, e)
			}
			return !plan.IsNewValue(e)
		})
	}
	return columns
}

// batch inserts rows of the read.
func (s *insertSelect) batch(values [][]driver.Value) operator.Operator {
	in, c := s.in, s.in.f.c
	if in.target.Unsharded || len(values) == 0 {
		return operator.Route{Statement: func() (*session.Statement, error) {
			at := catalog.Place{Database: catalog.Home}
			if in.target.Logical != nil {
				at.Slot = c.router(route.Inputs{}).Present(in.target.Logical)
			}
			return s.statement(at, values, false)
		}}
	}
	op := in.operator()
	op.Unique = s.selectedUnique(values)
	op.Rows = func() (rows []route.Row, err error) {
		router, constants := c.router(route.Inputs{}), s.read.c.router(route.Inputs{})
		rows = make([]route.Row, len(values))
		for i, row := range values {
			rows[i], err = router.Row(in.at, func(column int) driver.Value {
				if constant := s.read.Constants[column]; constant != nil {
					v, _ := constants.Value(constant)
					return v
				}
				return row[column]
			})
			if err != nil {
				return nil, err
			}
		}
		return rows, nil
	}
	op.Statement = func(rows []route.Row, members []int, withID bool) (*session.Statement, error) {
		own := make([][]driver.Value, len(members))
		for i, member := range members {
			own[i] = append(slices.Clip(values[member]), int64(rows[member].ID))
		}
		return s.statement(rows[members[0]].Place, own, withID)
	}
	return in.keepingEntries(op)
}

// statement inserts rows into one table. Those for a sharded one end in their ID.
func (s *insertSelect) statement(at catalog.Place, values [][]driver.Value, withID bool) (*session.Statement, error) {
	in, c := s.in, s.in.f.c
	table, items := s.read.Table.With(values), slices.Clone(s.items[:len(in.columns)])
	if in.target.Logical != nil {
		table = s.read.Table.With(values, dialect.Carried{Name: "_id", Type: dialect.BigInt})
		if id := in.at[plan.ID]; id >= 0 {
			items[id] = literal("_id")
		} else if in.addsID() {
			items = append(items, literal("_id"))
		}
	}
	edits := in.columnList([]splice.Edit{{Span: in.stmt.WithClause, With: literal()}})
	edits = append(edits, splice.Edit{Span: in.stmt.Select.Span, With: selectFrom(items, table)})
	for i, e := range s.sourced {
		edits = append(edits, splice.Edit{Span: e.Span, With: s.items[len(in.columns)+i]})
	}
	site := splice.Site{Database: at.Database, Source: in.target, Slot: at.Slot}
	st, err := c.write(at.Database, in.f.splicer().Write(site, c.statementWith(in.returning(edits, withID)...)))
	if err == nil {
		st.Verbatim = st.Verbatim && at.Database == catalog.Home
	}
	return st, err
}

func selectFrom(items []splice.Part, table *carry.Table) splice.Part {
	return func(w *splice.Writer) {
		w.Text("SELECT ")
		w.List(len(items), func(i int) { items[i](w) })
		w.Text(" FROM ")
		w.Carried(table)
		w.Text(" AS _new WHERE 1") // SQLite would take an ON CONFLICT for a join's
	}
}
