package compile

import (
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// read is a query that a write needs first, and whose values it stores.
type read struct {
	*result
	c *compiler
	// items write its columns. The carried table may have more, which hold their operands.
	items []splice.Part
}

// read compiles a query made of the write's own text.
func (c *compiler) read(of string, query splice.Part) (read, error) {
	sub, list, err := c.describeRead(query)
	if err != nil {
		return read{}, err
	}
	late, err := c.lateItems(sub, list)
	if err != nil {
		return read{}, err
	}
	if late.operands != nil {
		if sub, list, err = sub.describeRead(late.query); err != nil {
			return read{}, err
		}
	}
	if err := late.omitFrom(list); err != nil {
		return read{}, err
	}
	if err := sub.checkStorable(list); err != nil {
		return read{}, err
	}
	r, err := sub.load(list, of)
	if err != nil {
		return read{}, err
	}
	items := make([]splice.Part, len(list.columns))
	for i := range items {
		items[i] = sub.written(func(w *splice.Writer) { w.Column(r.Result, i) })
	}
	r.Constants = r.Constants[:late.width]
	return read{r, sub, late.assemble(items)}, nil
}

// describeRead plans a query, and finds the types of its columns.
func (c *compiler) describeRead(query splice.Part) (*compiler, *selectList, error) {
	sql := (&fragment{c: c, scope: c.plan.Root}).splicer().Write(splice.Site{Logical: true}, query)
	p, err := c.in.Planner.Read(c.plan, sql.Text)
	if err != nil {
		return nil, nil, err
	}
	sub := &compiler{in: c.in, program: c.program, dialect: c.dialect, plan: p, args: sql.Args, lock: c.lock}
	if err := sub.resolve(); err != nil {
		return nil, nil, err
	}
	root := sub.plan.Root
	outputs := root.Outputs
	if outputs == nil {
		columns, err := sub.columns(root)
		if err != nil {
			return nil, nil, err
		}
		outputs = make([]plan.Output, len(columns))
	}
	list := &selectList{scope: root, portable: true, want: want{most: operator.All}}
	return sub, list, sub.describeList(list, outputs)
}

// checkStorable refuses a value that a column would take otherwise once it has been carried.
func (c *compiler) checkStorable(list *selectList) error {
	for _, i := range list.computed {
		e, t := list.exprs[i], list.columns[i].Type
		list.columns[i].Type.Truth = e != nil && !c.dialect.SQLite && isCondition(e)
		if c.hidesDigits(e, t) {
			list.widen(i) // if it cannot be, the server has rounded it for its groups too
		}
		isBytes := t.Collation == "" && !t.Is("JSON") && !t.Number() && !t.Temporal()
		if e != nil && e.Bare().Kind == parse.Call && e.Bare().Name == "UUID" && c.dialect.MariaDB {
			t = dialect.Type{Name: t.Name, Collation: t.Collation} // its text is stored as its own type would be
			list.columns[i].Type = t
		}
		if !c.dialect.SQLite && (!c.dialect.Carries(t) || isBytes && c.traitsOf(e).twoFaced) {
			return c.plan.Refusef(refusal.Value, "a computed %s value is both bytes and a number, and cannot be carried between databases; "+
				"cast it to UNSIGNED or to BINARY", t.Name)
		}
	}
	if !list.portable {
		// A type that only home has is stored by its value.
		for i, column := range list.columns {
			if list.columns[i].Seed = ""; column.Seed != "" {
				list.columns[i].Type = dialect.Type{Name: column.Type.Name, Collation: column.Type.Collation}
			}
		}
	}
	return nil
}

// column writes a column of the read, for a statement in which its rows stand as carried ones.
func (r read) column(i int) splice.Part { return r.items[i] }

// written makes a part of this plan's text fit for another plan's statement.
func (c *compiler) written(part splice.Part) splice.Part {
	sql := c.fragment(c.plan.Root).splicer().Write(splice.Site{Logical: true}, part)
	return func(w *splice.Writer) { w.Append(sql) }
}
