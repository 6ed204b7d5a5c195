package compile

import (
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// reading compiles the user's SELECT, whose result must have the columns that one table would give.
type reading struct{ *compiler }

func (c reading) compile() (operator.Operator, error) {
	f, w := c.fragment(c.plan.Root), want{most: operator.All}
	w.shown.Text, w.shown.Typed = len(c.args) == 0 && !c.in.Prepared, !c.dialect.SQLite
	if rows, limited := c.dialect.SelectLimit(); limited && c.plan.Root.Limit == nil {
		w.most = rows
	}
	routing := f.route()
	if c.routes(routing) {
		return f.whole(routing, w)
	}
	if err := c.checkRearrangeable(); err != nil {
		return nil, err
	}
	writes, err := c.callsWriter(routing)
	switch {
	case err != nil:
	case c.plan.NeedsColumns || c.in.General || writes:
		err = c.resolve()
	default:
		err = c.admit(f.inputs, routing, c.plan.Root.Limit != nil)
	}
	if err == nil && writes {
		c.plan.Stateful = "a stored function that writes" // so that one statement at home makes every call, all or nothing
	}
	if err == nil && c.plan.Stateful == "" {
		err = c.describeResult(&w)
	}
	if err == nil {
		err = c.alignStars(&w)
	}
	if err != nil {
		return nil, err
	}
	c.floats = slices.ContainsFunc(w.shown.Columns, func(column describe.Column) bool { return column.TypeName == "FLOAT" })
	return c.query(c.plan.Root, w)
}

// callsWriter reports whether a read of several databases calls a stored function that changes tables.
func (c reading) callsWriter(routing route.Routing) (bool, error) {
	if len(routing.Databases) < 2 || c.dialect.InProcess() || !c.plan.Root.HasWithin(plan.MayWrite) {
		return false, nil
	}
	var args []driver.NamedValue
	for _, r := range classify.References(c.dialect.Syntax, c.plan.Statement.Text) {
		if r.Call {
			args = append(args, driver.NamedValue{Ordinal: len(args) + 1, Value: r.Schema}, driver.NamedValue{Ordinal: len(args) + 2, Value: r.Name})
		}
	}
	database, err := c.in.Member(routing.Databases[0])
	if err != nil || args == nil {
		return false, err
	}
	return known(c.in.Facts.HasRows(&session.Statement{Database: database, SQL: dialect.FindWritingFunction(len(args) / 2), Args: args}))
}

// describeResult finds the columns of the user's result.
func (c reading) describeResult(w *want) error {
	s := c.plan.Root
	probe, err := c.probe(s, withoutRows(body(s.Query)))
	if err != nil {
		return err
	}
	var ok bool
	w.shown.Columns, w.shown.Cached, ok = c.in.Facts.Result(probe, namedByArgument(s.Query))
	if !ok {
		return ErrUndescribed
	}
	return nil
}

// alignStars keeps a value from going out under another column's name. A resolved star follows its table's fields, the
// result's columns come from a second question, and a physical table may expand the star itself: in a migration they can differ.
func (c reading) alignStars(w *want) error {
	outputs := c.plan.Root.Outputs
	uncertain := func(s *plan.Scope) bool { return s.Irregular && s.MergesColumns() }
	if !c.plan.Resolved || !slices.ContainsFunc(outputs, isOfStar) || slices.ContainsFunc(c.plan.Scopes, uncertain) {
		return nil
	}
	w.shown.Star, w.shown.Retries = describe.StarOf(outputs, len(outputs)), c.in.Facts.Star()
	return w.shown.CheckStar(c.plan.Mention, describe.Names(w.shown.Columns))
}

func isOfStar(o plan.Output) bool { return o.Item.Expr.Kind == parse.Star }

// namedByArgument reports whether a column's name may hold an argument's value, as under interpolateParams.
func namedByArgument(q *parse.Query) bool {
	isParam := func(e *parse.Expr) bool { return e.Kind == parse.Param }
	return slices.ContainsFunc(q.Items, func(item parse.Item) bool { return item.Alias == "" && item.Expr.Contains(isParam) })
}

func hasStar(q *parse.Query) bool {
	return slices.ContainsFunc(q.Items, func(item parse.Item) bool { return item.Expr.Kind == parse.Star })
}
