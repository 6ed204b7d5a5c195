package plan

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// PinNames returns a view's query as a server keeps it, so that a column which a table gains later changes nothing.
// Its stars are expanded, and where it has several tables, each column is qualified.
func (pl *Planner) PinNames(view, query string, fields func(*Source) ([]dialect.Field, error)) (_ string, err error) {
	p := unplanned(pl, classify.Result{Text: query, Routable: true, Mention: view})
	if err := pl.bindNames(p); err != nil {
		return "", err
	}
	tables := Tables{}
	for source := range p.Tables() {
		if tables[source.TableName()], err = fields(source); err != nil {
			return "", err
		}
	}
	b := binder{planner: pl, plan: unplanned(pl, p.Result), tables: tables}
	b.statement(p.Statement)
	var stars, columns []edit
	for _, s := range b.plan.Scopes {
		if slices.ContainsFunc(s.Joins, func(j *parse.Join) bool { return j.Natural }) {
			return "", refusal.Statement.Errorf(view, "a NATURAL JOIN in a view of sharded tables would change with their columns; use USING")
		}
		stars = append(stars, b.expandStars(s)...)
		if len(b.plan.Scopes) > 1 || len(s.From) > 1 {
			columns = append(columns, b.qualifyColumns(s)...)
		}
	}
	edits := slices.Concat(stars, columns)
	return edited(query, append(edits, keepItemNames(b.plan, edits, dialect.FitsView)...)), nil
}

func (b *binder) expandStars(s *Scope) (edits []edit) {
	unfit := func(o Output) bool { return o.Item.Expr.Kind == parse.Star && !dialect.FitsView(o.Name) }
	if s.Query.Arms != nil || s.Irregular || s.Exists() || slices.ContainsFunc(s.Outputs, unfit) {
		return nil
	}
	for i := range s.Query.Items {
		var columns []string
		item := &s.Query.Items[i]
		for _, o := range s.Outputs {
			if o.Item == item && item.Expr.Kind == parse.Star {
				columns = append(columns, sqltext.Quote(o.Expr.Qualifier)+"."+sqltext.Quote(o.Name))
			}
		}
		if columns != nil {
			edits = append(edits, edit{item.Expr.Span, " " + strings.Join(columns, ", ") + " "})
		}
	}
	return edits
}

func (b *binder) qualifyColumns(s *Scope) (edits []edit) {
	qualify := func(e *parse.Expr) bool {
		owner := b.plan.owners[e]
		if e.Kind != parse.Column || e.Qualifier != "" || owner == nil || owner.Label() == "" {
			return true
		}
		// After the WHERE, a name may mean a column of the result.
		if e.Start < s.Query.From.End || !s.shows(e.Name) && s.Aliased(e) == nil {
			edits = append(edits, edit{e.Span, " " + sqltext.Quote(owner.Label()) + "." + sqltext.Quote(e.Name)})
		}
		return true
	}
	for _, e := range s.Exprs {
		e.Walk(qualify)
	}
	return edits
}
