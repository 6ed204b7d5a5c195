package compile

import (
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// evaluatedAtOnce keeps a select list within every server's limit.
const evaluatedAtOnce = 400

// evaluated is an expression of a new row that has been read first.
type evaluated struct {
	read   read
	column int
}

func (e evaluated) value() driver.Value { return e.read.value(e.column) }

// evaluateFirst has a server compute the values that must be known before a row is sent: an ID, key or
// parent that is an expression, and whatever needs the connection at home. It accepts integers, text and bytes.
func (in *insertion) evaluateFirst() error {
	exprs, err := in.unknownValues()
	if err != nil {
		return err
	}
	var missing undescribed
	for list := range slices.Chunk(exprs, evaluatedAtOnce) {
		r, err := in.read("the new rows' values", func(w *splice.Writer) {
			w.Copy(in.stmt.WithClause)
			w.Text(" SELECT ")
			w.List(len(list), func(i int) { w.Expr(list[i]) })
		}, func(int) bool { return false })
		if missing.fatal(err) {
			break
		} else if err != nil {
			continue
		}
		in.f.load(r.load)
		if in.evaluated == nil {
			in.evaluated = map[*parse.Expr]evaluated{}
		}
		for i, e := range list {
			if !r.binds(i) {
				return operator.ErrDeclined
			}
			in.evaluated[e], in.f.omitted = evaluated{r, i}, append(in.f.omitted, e.Span)
		}
	}
	return missing.err
}

func (in *insertion) unknownValues() (exprs []*parse.Expr, err error) {
	router := in.router(route.Inputs{})
	ofRow := func(e *parse.Expr) bool { return e.Kind == parse.Column || e.Kind == parse.Default }
	for _, row := range in.stmt.Rows {
		for i, e := range row.Values {
			routes := slices.Contains(in.at[plan.ID:], i)
			if !routes && (in.plan.Stateful == "" || !e.Contains(plan.IsStateful)) {
				continue
			}
			if _, known := router.Value(e); known || e.Kind == parse.Default && (i != in.at[plan.Key] || in.source.Logical.KeyType.DefaultNull) {
				continue
			}
			// A statement that is declined later must not have set a variable yet.
			setsVariable := e.Contains(plan.MayWrite) && in.plan.Stateful != ""
			if isConstant(e) || e.Contains(ofRow) || !in.readsFirst() || in.plan.Root.Whole != "" || setsVariable {
				return nil, operator.ErrDeclined
			}
			exprs = append(exprs, e)
		}
	}
	return exprs, nil
}
