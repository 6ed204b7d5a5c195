package compile

import (
	"fmt"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

func atHome(routing route.Routing) bool {
	return len(routing.Databases) == 1 && routing.Databases[0] == catalog.Home
}

// whole sends a query to one database, with only its tables and inputs replaced.
func (f *fragment) whole(routing route.Routing, w want) (operator.Operator, error) {
	if err := f.c.admit(f.inputs, routing, false); err != nil {
		return nil, err
	}
	return w.project(operator.Route{Statement: f.single(routing.Databases[0], f.wholeQuery(w))}, 0), nil
}

func (f *fragment) wholeQuery(w want) splice.Part {
	c, s, q := f.c, f.scope, f.scope.Query
	span := q.Span
	if s.Parent == nil && w.export == nil {
		span = parse.Span{End: len(c.plan.Statement.Text)}
	}
	var edits []splice.Edit
	for i, wrap := range w.widen {
		e := s.Outputs[i].Expr
		edits = append(edits, splice.Edit{Span: e.Span, With: wrapped(wrap, text(e))})
	}
	query := splice.Parts{
		splice.Copy{Span: parse.Span{Start: span.Start, End: q.Body.End}, Edits: edits, Query: q},
		splice.Literal(f.addedLimit(w)), copied(parse.Span{Start: q.Body.End, End: span.End}),
	}
	// The lock of a set operation's last arm may stand beyond its parentheses, ORDER BY or LIMIT.
	if q.Arms == nil && (q.Lock.Empty() || q.Lock.Start >= span.End) {
		query = append(query, splice.Lock{Scope: s})
	}
	if exporting := c.dialect.Carrier().Exporting(w.export, len(w.export)); exporting != (dialect.Wrap{}) {
		return wrapped(exporting, c.renamable(s, query))
	}
	return query
}

// addedLimit is for a query that has none. It keeps a server from sending rows that
// will not be looked at, and from dropping the order of what is enclosed for export.
func (f *fragment) addedLimit(w want) string {
	q := f.scope.Query
	switch {
	case q.Limit != nil || strings.Contains(q.Whole, "FETCH") || q.Whole == "VALUES":
	case w.most != operator.All:
		return fmt.Sprint(" LIMIT ", w.most)
	case w.export != nil && q.OrderBy != nil:
		return f.c.dialect.NoLimit()
	}
	return ""
}
