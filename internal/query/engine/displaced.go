package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index/displaced"
	"github.com/snowshard/snowshard/internal/query/compile"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// displacedReader reads the buckets of the mutable keys and parents that a statement looks up.
type displacedReader struct {
	route.Displaced
	req  *Request
	in   *compile.Input
	sent []*session.Statement
}

// readDisplaced returns nil for a statement on no table with a mutable column.
func readDisplaced(ctx context.Context, req *Request, in *compile.Input) (*displacedReader, error) {
	if !in.Plan.Mutable {
		return nil, nil
	}
	r := &displacedReader{req: req, in: in}
	r.Wanted, r.Rows, in.Displaced = map[*catalog.Table][]catalog.Bucket{}, map[int64][]idgen.ID{}, &r.Displaced
	router := route.Router{Plan: in.Plan, Catalog: in.Planner.Catalog, Args: in.Args, Now: in.Now, Displaced: in.Displaced}
	for _, source := range in.Plan.Sharded {
		router.Slots(source, catalog.Home)
	}
	return r, r.read(ctx)
}

// compile compiles again for as long as that finds more values, as it can once columns are known.
func (r *displacedReader) compile(ctx context.Context, compile func() (*compile.Program, error)) (*compile.Program, error) {
	for {
		program, err := compile()
		if r == nil {
			return program, err
		} else if r.Final = len(r.Wanted) == 0; r.Final {
			return program, err
		}
		if err := r.read(ctx); err != nil {
			return nil, err
		}
	}
}

func (r *displacedReader) read(ctx context.Context) error {
	defer clear(r.Wanted)
	env := &operator.Env{Limits: r.in.Limits, Session: r.req.Session, Table: r.in.Plan.Mention}
	for _, t := range r.tables() {
		list := displaced.List{Catalog: r.in.Planner.Catalog, Table: t, Dialect: r.in.Planner.Dialect}
		m := operator.Mutable{List: list, Member: r.in.Member}
		if r.in.Plan.Write != nil && r.req.Explain == nil {
			if err := m.Begin(ctx, env); err != nil {
				return err
			}
		}
		sent, err := m.Find(ctx, env, r.Wanted[t], r.lock(t), r.in.Replica && r.in.Plan.Write == nil && !r.in.Plan.Locks, r.Rows)
		if r.sent = append(r.sent, sent...); err != nil {
			return err
		}
	}
	return nil
}

// tables are those with wanted buckets, in the catalog's order.
func (r *displacedReader) tables() (tables []*catalog.Table) {
	cat := r.in.Planner.Catalog
	for _, state := range cat.Tables {
		if t := cat.Table(state.Name); r.Wanted[t] != nil {
			tables = append(tables, t)
		}
	}
	return tables
}

// lock is the one that an index on the column would get. It shows entries that are newer
// than the transaction's snapshot, and keeps other rows from being given the value.
func (r *displacedReader) lock(t *catalog.Table) string {
	p, d := r.in.Plan, r.in.Planner.Dialect
	var clauses string
	for _, s := range p.Scopes {
		if s.Query != nil {
			clauses += strings.ToUpper(p.Statement.Source(s.Query.Lock)) + " "
		}
	}
	switch {
	case r.req.Explain != nil, p.Write == nil && (!p.Locks || strings.Contains(clauses, "SKIP")):
		return ""
	case strings.Contains(clauses, "NOWAIT"):
		return d.UpdateLock() + " NOWAIT"
	case strings.Contains(clauses, "UPDATE"),
		p.Write != nil && slices.ContainsFunc(p.Write.Targets, func(s *plan.Source) bool { return s.Logical == t }):
		return d.UpdateLock()
	}
	return d.ShareLock()
}

// describe puts the reads before the operators that they have pruned.
func (r *displacedReader) describe(d operator.Description) operator.Description {
	if r == nil || r.sent == nil {
		return d
	}
	return operator.Description{Text: "Look up displaced rows", Inputs: []operator.Description{{Statements: r.sent}, d}}
}
