package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// A view of the catalog is planned as a derived table. With paid for SELECT id FROM orders WHERE total > 0,
//
//	SELECT COUNT(*) FROM paid
//
// has the plan of
//
//	SELECT COUNT(*) FROM (SELECT id FROM orders WHERE total > 0) AS `paid`

// maxViewDepth is how deeply views may name other views.
const maxViewDepth = 32

// expandViews returns a text in which no view is left, and the names of those that were in it.
func (pl *Planner) expandViews(text string) (_ string, views []string, _ error) {
	for depth := 0; len(pl.views) > 0; depth++ {
		scan := classify.Scan(pl.Dialect.Syntax, text, pl.views)
		if scan.Mention == "" || !scan.Routable && (scan.Verb == classify.Define || scan.Inspects) {
			break // the view's stand-in at home answers for its name and its columns
		}
		p := unplanned(pl, scan)
		edits, named, err := pl.editViews(p)
		switch views = append(views, named...); {
		case err != nil:
			return text, append(views, scan.Mention), err
		case named == nil:
			return text, views, nil
		case depth == maxViewDepth:
			return text, views, p.Refusef(refusal.Size, "views are nested more than %d deep; name the tables", maxViewDepth)
		}
		text = edited(text, edits)
	}
	return text, views, nil
}

// editViews returns the edits that put each view's own query in place.
func (pl *Planner) editViews(p *Plan) (edits []edit, named []string, err error) {
	if err := pl.bindNames(p); err != nil {
		return nil, nil, err
	}
	size, tokens := len(p.Text), sqltext.Tokens(pl.Dialect.Syntax, p.Text)
	for source := range p.Tables() {
		view := pl.viewOf(source)
		if view == nil {
			continue
		}
		query, err := pl.queryOf(p, view, source)
		if err != nil {
			return nil, nil, err
		}
		if size += len(query); size > parse.MaxBytes {
			return nil, nil, p.Refusef(refusal.Size, "with its views the statement is longer than %d MiB; name the tables", parse.MaxBytes>>20)
		}
		named = append(named, view.Name)
		edits = append(edits, edit{withParentheses(tokens, source.Span), "(" + query + ") AS " + sqltext.Quote(source.Label()) + " "})
	}
	return append(edits, keepItemNames(p, edits, func(string) bool { return true })...), named, nil
}

// unplanned is a plan whose names are yet to be bound.
func unplanned(pl *Planner, text classify.Result) *Plan {
	return &Plan{Result: text, catalog: pl.Catalog, owners: map[*parse.Expr]*Source{}, scopes: map[*parse.Query]*Scope{}}
}

// withParentheses widens a source's span by those that hold it alone, which may not hold a derived table.
func withParentheses(tokens []sqltext.Token, span parse.Span) parse.Span {
	before, _ := slices.BinarySearchFunc(tokens, span.Start, startsAt)
	after, _ := slices.BinarySearchFunc(tokens, span.End, startsAt)
	for before--; before >= 0 && after < len(tokens) && tokens[before].Is("(") && tokens[after].Is(")"); before, after = before-1, after+1 {
		span = parse.Span{Start: tokens[before].Start, End: tokens[after].End()}
	}
	return span
}

func startsAt(t sqltext.Token, offset int) int { return cmp.Compare(t.Start, offset) }

// bindNames finds what the names of a plan's text refer to, and no more.
func (pl *Planner) bindNames(p *Plan) (err error) {
	if p.Statement, err = pl.parse(p, p.Text); err == nil {
		(&binder{planner: pl, plan: p}).statement(p.Statement)
	}
	return err
}

func (pl *Planner) viewOf(s *Source) *catalog.View {
	d, view := pl.Dialect, pl.Catalog.FindView(s.Name)
	if view == nil || !d.SameTable(view.Name, s.Name) || s.Schema != "" && !d.SameTable(s.Schema, d.Schema) {
		return nil
	}
	return view
}

// queryOf returns a view's query as it must stand in the place of a source.
func (pl *Planner) queryOf(p *Plan, view *catalog.View, source *Source) (string, error) {
	// A server refuses to change a derived table that is one of several in an UPDATE or a DELETE.
	switch scope := source.Scope; {
	case scope.Query == nil && scope.From[0] == source && (len(scope.From) == 1 || pl.Dialect.SQLite):
		return "", refusal.Statement.Errorf(view.Name, "a view of sharded tables can only be read; write to its table")
	case len(p.Statement.Locks) > 0:
		return "", refusal.Statement.Errorf(view.Name, "a read through a view of sharded tables would lock none of their rows; name the table")
	case !source.Hints.Empty() || !source.Partition.Empty():
		return "", refusal.Statement.Errorf(view.Name, "a view has no indexes or partitions; leave the clause out")
	}
	var ctes []cte
	for s := source.Scope; s != nil; s = s.Parent {
		ctes = append(ctes, s.ctes...)
	}
	if ctes == nil {
		return view.Query, nil
	}
	// A CTE of the statement must not take the place of one of the view's tables.
	own := unplanned(pl, classify.Result{Text: view.Query, Routable: true, Mention: view.Name})
	if err := pl.bindNames(own); err != nil {
		return "", err
	}
	var edits []edit
	for table := range own.Tables() {
		if table.Schema == "" && slices.ContainsFunc(ctes, func(c cte) bool { return pl.Dialect.SameCTE(c.Name, table.Name) }) {
			edits = append(edits, edit{parse.At(table.Table.Start), " " + sqltext.Quote(pl.Dialect.Schema) + "."})
		}
	}
	return edited(view.Query, edits), nil
}

// keepItemNames gives an alias to each column that takes its name from text which is edited, if that name is worth keeping.
func keepItemNames(p *Plan, edits []edit, keeps func(name string) bool) (aliases []edit) {
	for _, s := range p.Scopes {
		if s.Query == nil || s.Role == Subquery {
			continue
		}
		for _, item := range s.Query.Items {
			derived := item.Alias == "" && item.Name != "" && keeps(item.Name)
			if derived && slices.ContainsFunc(edits, func(e edit) bool { return item.Encloses(e.Span) }) {
				aliases = append(aliases, edit{parse.At(item.End), " AS " + sqltext.Quote(item.Name) + " "})
			}
		}
	}
	return aliases
}

// edit replaces a span of a text.
type edit struct {
	parse.Span
	with string
}

func edited(text string, edits []edit) string {
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Compare(a.Start, b.Start) })
	var out strings.Builder
	copied := 0
	for _, e := range edits {
		out.WriteString(text[copied:e.Start])
		out.WriteString(e.with)
		copied = e.End
	}
	return out.String() + text[copied:]
}
