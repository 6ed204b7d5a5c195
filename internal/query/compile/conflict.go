package compile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// findConflict works out what the statement does about rows that are in the way. It accepts assignments that need nothing
// of the connection at home, and values for unique columns that can be computed a second time, by a probe.
func (in *insertion) findConflict() error {
	stmt, logical, c := in.stmt, in.source.Logical, &in.conflict
	c.Replaces, c.Updates = in.plan.Statement.Replace, stmt.Updates != nil
	c.Ignores = in.plan.Statement.Ignore || !stmt.Upsert.Empty() && in.dialect.SQLite
	if logical == nil || !c.Replaces && !c.Updates && !c.Ignores {
		return nil
	}
	for _, a := range stmt.Updates {
		if len(stmt.Rows) == 1 && in.source.Column(a.Column.Name) == plan.ID && plan.IsRevealing(a) {
			c.SetsLastID = true
		} else if a.Value.Contains(plan.IsStateful) {
			return operator.ErrDeclined
		}
	}
	stateful := func(s *plan.Scope) bool { return s.Has(plan.IsStateful) }
	if !in.knowsMoves() || in.plan.Stateful != "" && slices.ContainsFunc(in.plan.Scopes[1:], stateful) {
		return operator.ErrDeclined
	}
	c.Displaces, c.Moved = in.plan.Write.Displaces, in.moved(in.source)
	t := in.in.Planner.Indexes(logical)
	if t != nil && t.Valued != nil {
		c.LocksID = in.in.Attempt > Optimistic || in.dialect.Locks().DatabaseLock() != ""
		if t.Directories != nil {
			c.Order, c.UsesNewID = conflictOrder(t.Uniques, stmt.Conflicts), in.usesNewID()
			return in.acceptProbed(t)
		}
		c.Displaces = true
	}
	if t.ListsEveryRow() && (c.Updates || c.Replaces) && (logical.LocalUnique || len(c.Moved) > 0) {
		return operator.ErrDeclined // it may change a row of another owner, which must be listed
	}
	c.RevealsID = logical.LocalUnique && !logical.NoID && c.Updates && !c.SetsLastID && len(stmt.Rows) == 1 && !in.in.WantsRows &&
		!in.dialect.SQLite
	return in.findMutations()
}

// usesNewID may also report a mention of the met row's ID, but not id = id or id = LAST_INSERT_ID(id).
func (in *insertion) usesNewID() bool {
	isID := func(e *parse.Expr) bool {
		return e.Kind == parse.Column && in.source.Column(e.Name) == plan.ID || e.Query != nil
	}
	mentions := func(e *parse.Expr) bool { return e.Contains(isID) }
	for _, a := range in.stmt.Updates {
		bare := a.Value.Kind == parse.Column && a.Value.Qualifier == ""
		if !bare && !plan.IsRevealing(a) && mentions(a.Value) {
			return true
		}
	}
	for _, row := range in.stmt.Rows {
		if slices.ContainsFunc(row.Values, mentions) {
			return true
		}
	}
	return !in.stmt.RowColumns.Empty()
}

func (in *insertion) acceptProbed(t *index.Table) error {
	for _, column := range t.Columns() {
		for i, n := in.position(column.Name), 0; i >= 0 && n < len(in.stmt.Rows); n++ {
			e := in.stmt.Rows[n].Values[i]
			if in.source.Column(column.Name) == plan.NoColumn && e.Contains(func(e *parse.Expr) bool {
				return e.Kind == parse.Column || e.Query != nil || plan.MayVary(e) && !plan.IsStateful(e) || in.exactness().twoFaced(e)
			}) {
				return operator.ErrDeclined
			}
		}
	}
	return nil
}

// findMutations lists what an upsert assigns to a mutable column. Through a local unique index it could change any row's.
func (in *insertion) findMutations() error {
	for _, a := range in.plan.Write.Mutations {
		switch v, known := in.router(route.Inputs{}).Value(a.Value); {
		case !in.source.Logical.LocalUnique || a.Routing() == plan.ID || a.New:
		case !known:
			return operator.ErrDeclined
		case a.Routing() == plan.Key:
			in.conflict.Keys = append(in.conflict.Keys, v)
		default:
			in.conflict.Parents = append(in.conflict.Parents, v)
		}
	}
	return nil
}

// conflictOrder puts first the indexes that SQLite's ON CONFLICT clauses name.
func conflictOrder(indexes []*index.Unique, conflicts [][]string) []*index.Unique {
	var named []*index.Unique
	for _, columns := range conflicts {
		unnamed := func(p catalog.Part) bool {
			return !slices.ContainsFunc(columns, func(name string) bool { return strings.EqualFold(name, p.Column) })
		}
		for _, u := range indexes {
			if len(u.Parts) == len(columns) && !slices.ContainsFunc(u.Parts, unnamed) {
				named = append(named, u)
			}
		}
	}
	return append(named, indexes...)
}

// given writes the query for a probe. Value writes what the row gives the column
// at a position of the list, or returns nil for its default. From ends the query.
func (in *insertion) given(row route.Row, value func(column int) splice.Part, from splice.Part) index.Statement {
	columns := slices.DeleteFunc(in.in.Planner.Indexes(in.source.Logical).Columns(), func(c catalog.Column) bool { return c.Generated != "" })
	sql := in.f.splicer().Write(splice.Site{Database: row.Place.Database}, func(w *splice.Writer) {
		w.Text("SELECT ")
		w.List(len(columns), func(n int) {
			column, part := columns[n], splice.Part(nil)
			if in.source.Column(column.Name) == plan.ID {
				part = splice.Arg{Value: int64(row.ID)}
			} else if i := in.position(column.Name); i >= 0 {
				part = value(i)
			}
			if part == nil {
				part = splice.Literal(cmp.Or(column.Default, "NULL"))
			}
			w.Wrap(parentheses, part.Write)
			w.Text(" AS ", sqltext.Quote(column.Name))
		})
		from.Write(w)
	})
	st := index.Statement{Database: row.Place.Database, SQL: sql.Text}
	for _, arg := range sql.Args {
		st.Args = append(st.Args, arg.Value)
	}
	return st
}

func (in listedRows) Given(row route.Row, number int) index.Statement {
	return in.given(row, func(column int) splice.Part {
		e := in.stmt.Rows[number].Values[column]
		if evaluated, ok := in.evaluated[e]; ok {
			return splice.Arg{Value: evaluated.value()}
		} else if e.Kind == parse.Default {
			return nil
		}
		return text(e)
	}, splice.Literal())
}
