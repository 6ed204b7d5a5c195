package plan

import (
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/sql/parse"
)

// TypingArguments lists the arguments of a read whose values may decide the type of a column, as in ROUND(total, ?).
// Those that only pick rows are left out.
func (p *Plan) TypingArguments(args []driver.NamedValue) string {
	if p.Write != nil {
		return ""
	}
	var list []byte
	for i, param := range p.Statement.Params {
		if !p.picksRows(param) {
			list = fmt.Appendf(list, "%#v,", args[i].Value)
		}
	}
	return string(list)
}

// picksRows reports whether a placeholder stands in a condition or the LIMIT of the innermost query that has it.
func (p *Plan) picksRows(param parse.Span) bool {
	var q *parse.Query
	for _, s := range p.Scopes {
		if s.Query != nil && s.Query.Encloses(param) && (q == nil || q.Encloses(s.Query.Span)) {
			q = s.Query
		}
	}
	has := func(e *parse.Expr) bool { return e != nil && e.Encloses(param) }
	return q != nil && (has(q.Where) || q.Limit != nil && (has(q.Limit.Count) || has(q.Limit.Offset)) ||
		slices.ContainsFunc(q.Joins, func(j *parse.Join) bool { return has(j.On) }))
}
