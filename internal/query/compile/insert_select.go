package compile

import (
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// insertSelect is an INSERT … SELECT as a read, and then the same statement over carried rows for each table.
type insertSelect struct {
	*insertion
	selection read
	// items write the read's columns.
	items []splice.Part
}

// carriedID is the column that holds a carried row's ID.
const carriedID = "snowshard_id"

// selected accepts a SELECT whose values can be carried, and assignments that read only the target and the new row.
func (in *insertion) selected() (operator.Operator, error) {
	q := in.stmt.Select
	others := slices.ContainsFunc(in.plan.Root.Children, func(s *plan.Scope) bool { return s.Role == plan.Subquery })
	if others || !in.readsFirst() || slices.ContainsFunc(in.stmt.Updates, in.readsSource) {
		return nil, operator.ErrDeclined
	}
	buffered := in.buffered() != nil
	r, err := in.read("the SELECT", func(w *splice.Writer) {
		w.Copy(in.stmt.WithClause)
		w.Text(" ")
		w.Copy(q.Span)
	}, func(i int) bool { return !buffered && i < len(in.columns) && isNumber(in.source.Field(in.columns[i])) })
	if err != nil {
		return nil, err
	}
	s := &insertSelect{insertion: in, selection: r}
	for i := range r.Table.Columns {
		if slices.Contains(in.at[plan.ID:], i) && !r.binds(i) {
			return nil, operator.ErrDeclined // only the column knows what it makes of that
		}
		s.items = append(s.items, r.column(i))
	}
	if len(s.items) != len(in.columns) {
		return nil, operator.ErrDeclined
	}
	in.f.omitted = append(in.f.omitted, q.Span, in.stmt.WithClause)
	database, err := in.in.Member(r.c.fragment(r.c.plan.Root).route().Databases[0])
	if err != nil {
		return nil, err
	}
	return in.atomic(operator.Batches{
		Text: "Insert each row of the read into its table", Read: r.load, Steps: []operator.Step{{Writer: s.writer()}}, Database: database,
		Inserts: true,
	})
}

// buffered returns the first SELECT of an INSERT whose rows a server would keep in a temporary table before it stores any, or nil.
// It does so when told to, or when the target is read too, and there a quotient loses its hidden digits.
func (w writing) buffered() *parse.Query {
	first, target := w.plan.Statement.Insert.Select, w.plan.Write.Targets[0]
	for first != nil && first.Arms != nil {
		first = first.Arms[0]
	}
	if first == nil || first.Head.Empty() || w.dialect.SQLite || !first.Buffered && w.twins(target) == nil {
		return nil
	}
	return first
}

// readsSource reports whether an assignment names a column that a table of the SELECT may have.
func (in *insertion) readsSource(a parse.Assignment) (reads bool) {
	from := in.plan.Scope(in.stmt.Select).From
	a.Value.Walk(func(e *parse.Expr) bool {
		shared := e.Qualifier == "" && slices.ContainsFunc(from, func(s *plan.Source) bool { return s.Field(e.Name) != nil })
		reads = reads || e.Kind == parse.Column && !in.dialect.SQLite && (shared || in.plan.Ref(e).Source != in.source)
		return !plan.IsNewValue(e)
	})
	return reads
}

// Batch inserts rows of the read.
func (s *insertSelect) Batch(values [][]driver.Value) (operator.Operator, error) {
	if s.source.Logical != nil && len(values) > 0 {
		return s.operator(selectedRows{s, values}), nil
	}
	at := catalog.Place{Database: catalog.Home}
	if s.source.Logical != nil {
		at.Slot = s.router(route.Inputs{}).Present(s.source.Logical)
	}
	st, err := s.insertAt(at, values, false)
	return operator.Send{st}, err
}

// insertAt inserts rows into one table. Those for a sharded one end in their ID.
func (s *insertSelect) insertAt(at catalog.Place, values [][]driver.Value, withID bool) (*session.Statement, error) {
	table, items := s.selection.Table.With(values), slices.Clone(s.items)
	if s.source.Logical != nil {
		table = s.selection.Table.With(values, dialect.Carried{Name: carriedID, Type: dialect.BigInt})
		if id := s.at[plan.ID]; id >= 0 {
			items[id] = splice.Literal(carriedID)
		} else if s.addsID() {
			items = append(items, splice.Literal(carriedID))
		}
	}
	edits := s.columnList([]splice.Edit{{Span: s.stmt.WithClause, With: splice.Literal()}})
	edits = append(edits, splice.Edit{Span: s.stmt.Select.Span, With: splice.Parts{
		splice.Literal("SELECT "), splice.List(items), splice.Literal(" FROM "), splice.Carried{Table: table},
		splice.Literal(" AS _new WHERE 1"), // SQLite would take an ON CONFLICT for a join's
	}})
	site := splice.Site{Database: at.Database, Source: s.source, Slot: at.Slot}
	return s.write(at.Database, s.f.splicer().Write(site, s.statementWith(s.returning(edits, withID)...).Write))
}

// selectedRows are a batch of the read.
type selectedRows struct {
	*insertSelect
	values [][]driver.Value
}

func (s selectedRows) Read() (rows []route.Row, err error) {
	router, constants := s.router(route.Inputs{}), s.selection.c.router(route.Inputs{})
	rows = make([]route.Row, len(s.values))
	for i, row := range s.values {
		rows[i], err = router.Row(s.at, func(column int) driver.Value {
			if constant := s.selection.Constants[column]; constant != nil {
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

func (s selectedRows) Statement(rows []route.Row, members []int, withID bool) (*session.Statement, error) {
	at, own := rows[members[0]].Place, make([][]driver.Value, len(members))
	if err := s.target(s.source).CheckMoves(at); err != nil {
		return nil, err
	}
	for i, member := range members {
		own[i] = append(slices.Clip(s.values[member]), int64(rows[member].ID))
	}
	return s.insertAt(at, own, withID)
}

func (selectedRows) Value(int, string) driver.Value { return nil }

func (s selectedRows) Given(row route.Row, number int) index.Statement {
	own := splice.Carried{Table: s.selection.Table.With(s.values[number : number+1])}
	from := wrapped(dialect.Wrap{Before: " FROM ", After: " AS _new"}, own)
	return s.given(row, func(column int) splice.Part { return s.items[column] }, from)
}
