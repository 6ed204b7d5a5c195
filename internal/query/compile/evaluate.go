package compile

import (
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// evaluatedAtOnce keeps a select list within every server's limit.
const evaluatedAtOnce = 400

// evaluateFirst has a server compute the values that must be known before a row is sent:
// an ID, key or parent that is an expression, and whatever needs the connection at home.
func (in *insertion) evaluateFirst() error {
	exprs, err := in.unknownValues()
	if err != nil {
		return err
	}
	var missing undescribed
	for list := range slices.Chunk(exprs, evaluatedAtOnce) {
		r, err := in.f.c.read("the new rows' values", func(w *splice.Writer) {
			w.Copy(in.stmt.WithClause)
			w.Text(" SELECT ")
			w.List(len(list), func(i int) { w.Expr(list[i]) })
		})
		if missing.fatal(err) {
			break
		} else if err != nil {
			continue
		}
		if in.f.load(r.load, true); in.evaluated == nil {
			in.evaluated = map[*parse.Expr]func() driver.Value{}
		}
		for i, e := range list {
			in.evaluated[e], in.f.omitted = func() driver.Value { return r.value(i) }, append(in.f.omitted, e.Span)
		}
	}
	return missing.err
}

// value is that of a column in the read's only row. Before the read has run, it is one that fits any column.
func (r read) value(column int) driver.Value {
	if !r.Table.Loaded() {
		return int64(0)
	}
	v := r.Table.Rows()[0][column]
	if text, ok := v.([]byte); ok && r.Table.Columns[column].Type.Collation != "" {
		return string(text)
	}
	return v
}

func (in *insertion) unknownValues() (exprs []*parse.Expr, err error) {
	c, router := in.f.c, in.f.c.router(route.Inputs{})
	for n, row := range in.stmt.Rows {
		if len(row.Values) != len(in.columns) {
			return nil, c.plan.Refusef(refusal.Syntax, "row %d has %d values for %d columns; give it one for each",
				n+1, len(row.Values), len(in.columns))
		}
		for i, e := range row.Values {
			routes := slices.Contains(in.at[plan.ID:], i)
			if !routes && (c.plan.Stateful == "" || !e.Contains(plan.IsStateful)) {
				continue
			}
			if _, known := router.Value(e); known || e.Kind == parse.Default && (i != in.at[plan.Key] || in.target.Logical.KeyType.DefaultNull) {
				continue
			}
			if e.Contains(func(e *parse.Expr) bool { return e.Kind == parse.Column || e.Kind == parse.Default }) {
				return nil, c.plan.Refusef(refusal.Placement, "%s must be known before row %d is sent, and depends on the row itself; pass the value",
					in.columns[i], n+1)
			}
			exprs = append(exprs, e)
		}
	}
	return exprs, nil
}
