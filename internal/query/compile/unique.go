package compile

import (
	"cmp"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index/directory"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// indexedChange compiles an UPDATE or a DELETE that may change entries. It must know whose rows it changes.
func (c *compiler) indexedChange() (operator.Operator, error) {
	if u := c.plan.Unique; (u.Ignore || u.Replace) && !c.plan.Statement.Change.Delete {
		return nil, c.plan.Refusef(refusal.Statement, "an UPDATE of a unique column cannot pass over or replace a duplicate that lies in "+
			"another physical table; leave IGNORE or REPLACE out, and update one row at a time")
	}
	f, router, target := c.fragment(c.plan.Root), c.router(route.Inputs{}), c.plan.Write.Targets[0]
	if _, ok := router.Point(); !ok || len(c.plan.Scopes) > 1 || c.plan.Point.Column != target.Column(target.Logical.Address()) {
		return c.changeByKey()
	}
	owner, _ := router.Value(c.plan.Point.Values[0])
	write, err := f.wholeWrite(f.route())
	return operator.Atomic{Input: operator.Indexed{
		Table: c.in.Planner.Directories(target.Logical), Owners: []driver.Value{owner}, Input: write,
	}}, err
}

// moved are the owners that the statement's assignments can give a target's rows.
func (c *compiler) moved(target *plan.Source) (owners []driver.Value, err error) {
	for _, move := range c.plan.Write.Moves {
		if move.Source != target || !strings.EqualFold(move.Name, target.Logical.Address()) {
			continue
		}
		owner, known := c.router(route.Inputs{}).Value(move.Value)
		if !known {
			return nil, c.plan.Refusef(refusal.Placement, "a unique index must follow the new %s, which is not known before the "+
				"statement runs; pass a literal or a placeholder", move.Name)
		}
		owners = append(owners, owner)
	}
	return owners, nil
}

// indexed returns what keeps the directories for rows of the locking read, or nil if they need no keeping.
func (k *keyedChange) indexed() (func(rows [][]driver.Value) operator.Indexed, error) {
	c, change := k.c, k.c.plan.Statement.Change
	if !c.in.Planner.ChangesEntries(c.plan, k.target) {
		return nil, nil
	}
	moved, err := c.moved(k.target)
	return func(rows [][]driver.Value) operator.Indexed {
		owners := make([]driver.Value, len(rows))
		for i, row := range rows {
			owners[i] = row[k.address]
		}
		if change.OrderBy == nil {
			slices.SortStableFunc(owners, func(a, b driver.Value) int {
				x, _ := catalog.Integer(a)
				y, _ := catalog.Integer(b)
				return cmp.Compare(x, y) // as one table would go through its primary key
			})
		}
		return operator.Indexed{
			Table: c.in.Planner.Directories(k.target.Logical), Owners: slices.Concat(owners, moved),
			Deletes: change.Delete && !k.target.Logical.NoID,
		}
	}, err
}

// unique returns what an insert into a table with directories needs, or nil. Value writes what a row gives
// the column at a position of the list, or returns nil for its default. From ends the query for a row.
func (in *insertion) unique(value func(row, column int) splice.Part, from func(row int) splice.Part) *operator.Unique {
	c, t := in.f.c, in.f.c.in.Planner.Directories(in.target.Logical)
	if t == nil {
		return nil
	}
	how := c.plan.Unique
	u := &operator.Unique{Table: t, Ignore: how.Ignore, Replace: how.Replace, Careful: c.in.Careful || c.dialect.SQLite}
	if !how.Ignore && !how.Replace && in.stmt.Updates == nil && how.Conflicts == nil {
		return u
	}
	var unknown error
	u.Order = conflictOrder(t.Indexes, how.Conflicts)
	u.Moved, unknown = c.moved(in.target)
	u.Given = func(row route.Row, index int) (directory.Statement, error) {
		columns := slices.DeleteFunc(t.Columns(), func(column catalog.Column) bool { return column.Generated != "" })
		sql := in.f.splicer().Write(splice.Site{Database: row.Place.Database}, func(w *splice.Writer) {
			if in.stmt.Select == nil {
				w.Copy(in.stmt.WithClause)
			}
			w.Text(" SELECT ")
			w.List(len(columns), func(i int) {
				in.given(columns[i], row, func(column int) splice.Part { return value(index, column) })(w)
				w.Text(" AS ", sqltext.Quote(columns[i].Name))
			})
			from(index)(w)
		})
		st := directory.Statement{Database: row.Place.Database, SQL: sql.Text}
		for _, arg := range sql.Args {
			st.Args = append(st.Args, arg.Value)
		}
		return st, cmp.Or(unknown, in.checkGiven(columns, index))
	}
	return u
}

// given writes the value that a row gives a column.
func (in *insertion) given(column catalog.Column, row route.Row, value func(column int) splice.Part) splice.Part {
	if in.target.Column(column.Name) == plan.ID {
		return func(w *splice.Writer) { w.Bind(int64(row.ID)) }
	}
	if i := in.position(column.Name); i >= 0 {
		if part := value(i); part != nil {
			return wrapped(parentheses, part)
		}
	}
	return literal(cmp.Or(column.Default, "NULL"))
}

func (in *insertion) position(column string) int {
	return slices.IndexFunc(in.columns, func(name string) bool { return strings.EqualFold(name, column) })
}

func (in *insertion) checkGiven(columns []catalog.Column, row int) error {
	for _, column := range columns {
		if i := in.position(column.Name); i >= 0 && in.stmt.Select == nil &&
			in.stmt.Rows[row].Values[i].Contains(func(e *parse.Expr) bool { return e.Kind == parse.Column }) {
			return in.f.c.plan.Refusef(refusal.Value, "the unique column %s must be known before row %d is sent, "+
				"and depends on the row itself; pass the value", column.Name, row+1)
		}
	}
	return nil
}

// listedUnique is unique for listed rows.
func (in *insertion) listedUnique() *operator.Unique {
	if in.f.c.plan.Unique == nil {
		return nil
	}
	u := in.unique(func(row, column int) splice.Part {
		e := in.stmt.Rows[row].Values[column]
		if evaluated := in.evaluated[e]; evaluated != nil {
			return func(w *splice.Writer) { w.Bind(evaluated()) }
		} else if e.Kind == parse.Default {
			return nil
		}
		return text(e)
	}, func(int) splice.Part { return literal() })
	if c := in.f.c; u != nil && !c.dialect.InProcess() {
		router := c.router(route.Inputs{})
		u.Member, u.Value = c.in.Member, func(row int, column string) driver.Value {
			if i, values := in.position(column), in.stmt.Rows[row].Values; i >= 0 && i < len(values) {
				if v, known := router.Value(values[i]); known {
					return v
				}
			}
			return nil
		}
	}
	return u
}

// selectedUnique is unique for rows of the read.
func (s *insertSelect) selectedUnique(values [][]driver.Value) *operator.Unique {
	return s.in.unique(func(_, column int) splice.Part { return s.items[column] }, func(row int) splice.Part {
		return func(w *splice.Writer) {
			w.Text(" FROM ")
			w.Carried(s.read.Table.With(values[row : row+1]))
			w.Text(" AS _new")
		}
	})
}

// conflictOrder puts first the indexes that SQLite's ON CONFLICT clauses name.
func conflictOrder(indexes []*directory.Index, conflicts [][]string) []*directory.Index {
	var named []*directory.Index
	for _, columns := range conflicts {
		unnamed := func(p catalog.Part) bool {
			return !slices.ContainsFunc(columns, func(name string) bool { return strings.EqualFold(name, p.Column) })
		}
		for _, index := range indexes {
			if len(index.Parts) == len(columns) && !slices.ContainsFunc(index.Parts, unnamed) {
				named = append(named, index)
			}
		}
	}
	return append(named, indexes...)
}
