// Package plan works out all that follows from a statement's text alone: which
// sharded tables it names, what its conditions prove of their rows, and which
// of them share a database. Plans are cached by text. Planning does no I/O.
package plan

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Plan is shared among goroutines and never changes, but for Newest.
type Plan struct {
	classify.Result
	// Err refuses the statement whatever its arguments.
	Err error
	// Statement is nil unless a sharded table is named, or a watched one written to.
	Statement *parse.Statement
	// Views names the catalog's views that the user's text had. Text has their queries instead.
	Views []string
	// Stateful names something that it uses of the connection at home, such as a user variable.
	Stateful string
	// NeedsColumns is set if the meaning of its names depends on its tables' columns. See Resolve.
	NeedsColumns bool
	Resolved     bool

	Root    *Scope
	Scopes  []*Scope
	Sharded []*Source
	// Point pins the statement's only sharded table to one ID or, if it has one table in each database, to one key or parent. It may be nil.
	Point *Cond
	// Exact lists the placeholders that are compared with IDs.
	Exact []*parse.Expr
	Write *Write
	// Lookup is nil unless a directory can say where the statement's rows lie.
	Lookup *Lookup
	// Mutable is set if one of its tables has a mutable key or parent.
	Mutable bool
	// NamesCopy is set if it names a reference table whose copies are ready.
	NamesCopy bool
	// Positional is set if every placeholder is a bare ?.
	Positional bool
	// Newest is the statement's text for the latest period that it has gone to alone.
	Newest atomic.Pointer[Text]

	readsHome bool // a table that is not Copied
	catalog   *catalog.Catalog
	owners    map[*parse.Expr]*Source // of columns
	scopes    map[*parse.Query]*Scope
	uses      []paramUse // by placeholder
}

// Text is a statement for one physical table.
type Text struct {
	Slot int
	SQL  string
}

// Routed reports whether the statement names a sharded table, or writes to a watched one.
func (p *Plan) Routed() bool { return p.Statement != nil || p.Err != nil }

// Scope returns the scope of one of the statement's queries.
func (p *Plan) Scope(q *parse.Query) *Scope { return p.scopes[q] }

// Refusef refuses the statement, naming its first sharded table.
func (p *Plan) Refusef(reason refusal.Reason, format string, args ...any) error {
	return reason.Errorf(p.Mention, format, args...)
}

// Planner makes plans under one version of the catalog.
type Planner struct {
	Dialect dialect.Dialect
	Catalog *catalog.Catalog

	declared map[string]string // in the config, but not created; by lower-case name
	names    classify.Names
	watched  classify.Names
	views    classify.Names
	indexes  map[*catalog.Table]*index.Table
	cache    cache
	// withoutCopies makes, once, the planner that is homeOnly.
	withoutCopies func() *Planner
	homeOnly      bool
	resolved      *lru.Cache[*Plan, resolution]
}

// NewPlanner starts with an empty cache.
func NewPlanner(d dialect.Dialect, c *catalog.Catalog, rules []catalog.Rule) *Planner {
	p := &Planner{Dialect: d, Catalog: c, declared: map[string]string{}, names: classify.Names{}, watched: classify.Names{}}
	p.cache.limit = CacheBytes
	p.resolved, _ = lru.New[*Plan, resolution](maxResolved) // fails only for a size below 1
	p.indexes = map[*catalog.Table]*index.Table{}
	for _, t := range c.Tables {
		p.indexes[c.Table(t.Name)] = index.For(d, c, c.Table(t.Name))
		p.names.Add(t.Name)
	}
	p.withoutCopies = sync.OnceValue(func() *Planner {
		other := NewPlanner(d, c, rules)
		other.homeOnly = true
		return other
	})
	for _, name := range c.Watched() {
		p.watched.Add(name)
	}
	p.views = classify.Names{}
	for _, view := range c.Views {
		p.views.Add(view.Name)
	}
	for _, r := range rules {
		if c.Table(r.Name) == nil && !c.Unsharded(r.Name) {
			p.names.Add(r.Name)
			p.declared[strings.ToLower(r.Name)] = r.Name
		}
	}
	return p
}

// Plan returns the plan of a text, and whether it was cached.
func (pl *Planner) Plan(text string) (*Plan, bool) {
	if p := pl.cache.get(text); p != nil {
		return p, true
	}
	p := pl.Uncached(text)
	pl.cache.put(text, p)
	return p, false
}

// Uncached plans a text that will not come again.
func (pl *Planner) Uncached(text string) *Plan {
	expanded, views, err := pl.expandViews(text)
	p := &Plan{Result: classify.Scan(pl.Dialect.Syntax, expanded, pl.names), Err: err}
	if p.Mention != "" && err == nil {
		p.Err = pl.build(p, expanded)
	}
	if p.Err == nil && len(p.Sharded) == 0 && p.Statement != nil {
		p = &Plan{Result: p.Result} // the name was a column's or an alias
	}
	if !p.Routed() {
		p = pl.planWatched(p)
	}
	p.Views = views
	return p
}

func (pl *Planner) build(p *Plan, text string) error {
	stmt, err := pl.parse(p, text)
	if err != nil {
		return err
	}
	return pl.analyze(p, stmt, nil)
}

func (pl *Planner) parse(p *Plan, text string) (*parse.Statement, error) {
	switch {
	case p.Verb == classify.Define:
		return nil, p.Refusef(refusal.Statement, "no trigger or routine can name a sharded table, and its own DDL must come alone; "+
			"do that work in the program, and send DDL with Exec, or a file of it on migrations.DB")
	case !p.Routable:
		return nil, p.Refusef(refusal.Statement, "only SELECT, INSERT, REPLACE, UPDATE, DELETE and LOAD can name a sharded table; "+
			"write it as one of those, or use a plain EXPLAIN for its plan")
	}
	stmt, err := parse.Parse(pl.Dialect.Syntax, text)
	if errors.As(err, new(parse.LimitError)) {
		return nil, p.Refusef(refusal.Size, "%w", err)
	} else if err != nil {
		return nil, p.Refusef(refusal.Syntax, "%w", err)
	}
	return stmt, nil
}

// Read plans a query that a write needs first. It may name no sharded table.
func (pl *Planner) Read(write *Plan, text string) (*Plan, error) {
	plain, _ := pl.Plan(text)
	if plain.Routed() {
		return plain, plain.Err
	}
	p := &Plan{Result: classify.Scan(pl.Dialect.Syntax, plain.Text, nil)}
	p.Mention = write.Mention
	return p, pl.build(p, p.Text)
}

func (pl *Planner) analyze(p *Plan, stmt *parse.Statement, tables Tables) (err error) {
	p.Statement, p.Stateful, p.catalog = stmt, stmt.Stateful, pl.Catalog
	p.owners, p.scopes = map[*parse.Expr]*Source{}, map[*parse.Query]*Scope{}
	b := binder{planner: pl, plan: p, tables: tables}
	b.statement(stmt)
	if b.missing != "" {
		return fleet.NotCreated(b.missing)
	}
	if len(p.Sharded) > 0 {
		p.Mention = p.Sharded[0].Logical.Name
	}
	for _, s := range p.Scopes {
		p.assignTerms(s)
	}
	for source := range p.Tables() {
		p.derive(source)
		source.Renames, source.Requalify = p.renames(source, pl.Dialect)
	}
	if stmt.Query == nil {
		if p.Write, err = b.write(); err != nil {
			return err
		}
		p.Write.Maintains = slices.ContainsFunc(p.Write.Targets, func(s *Source) bool { return pl.Maintains(p, s) })
		p.Write.Watched = slices.ContainsFunc(p.Write.Targets, func(s *Source) bool { return s.Watched })
	}
	pl.findCopies(p)
	p.NeedsColumns = p.NeedsColumns || len(p.Scopes) > 1 || len(p.Root.From) != 1
	p.Point = p.point(func(t *catalog.Table) bool { return t.Period == catalog.None })
	p.Mutable = slices.ContainsFunc(p.Sharded, hasMutable)
	p.Lookup, p.uses = pl.lookup(p), p.paramUses()
	if p.Point == nil && p.Lookup == nil {
		p.Point = p.point(func(t *catalog.Table) bool { return t.Slots() == catalog.AllSlot+1 })
	}
	p.Positional = !slices.ContainsFunc(stmt.Params, func(param parse.Span) bool { return param.End-param.Start > 1 })
	return nil
}

// Tables yields the sources that are stored tables.
func (p *Plan) Tables() iter.Seq[*Source] {
	return func(yield func(*Source) bool) {
		for _, s := range p.Scopes {
			for _, source := range s.From {
				if source.IsTable() && !yield(source) {
					return
				}
			}
		}
	}
}

// point takes a key or a parent only for a table that is single in its database.
func (p *Plan) point(single func(*catalog.Table) bool) *Cond {
	if len(p.Sharded) != 1 || p.readsHome || p.Stateful != "" || p.Write != nil && (len(p.Write.Moves) > 0 || p.Write.Displaces) {
		return nil
	}
	s := p.Sharded[0]
	if s.Scope != p.Root {
		return nil
	}
	t := s.Logical
	if byID := s.Filter.Point(ID); byID != nil || !single(t) || t.Legacy != "" || t.Mutable() || t.Old.Astray {
		return byID
	}
	return cmp.Or(s.Filter.Point(Parent), s.Filter.Point(Key))
}
