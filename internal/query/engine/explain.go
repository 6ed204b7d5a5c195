package engine

import (
	"context"
	"database/sql/driver"
	"reflect"
	"time"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/explain"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// explain answers with one value, as MySQL's EXPLAIN FORMAT=TREE does.
func (e *Engine) explain(ctx context.Context, req Request, p *plan.Plan, asked classify.Explanation) (operator.Result, error) {
	if asked.Analyze && p.Write != nil {
		return operator.Result{}, p.Refusef(refusal.Statement, "EXPLAIN ANALYZE would run this write; use a plain EXPLAIN, or analyze a SELECT")
	}
	var tree operator.Description
	statement := Request{Session: req.Session, SQL: asked.Statement, Args: req.Args, Rows: true}
	described := statement
	described.Explain = &tree
	_, err := e.Run(ctx, &described)
	if req.Explain != nil {
		*req.Explain = tree
	}
	if err != nil || req.Explain != nil {
		return req.done(), err
	}
	var text string
	if ask := e.serverPlans(ctx, req.Session); !asked.Analyze {
		text = explain.Plan(tree, ask)
	} else if profile, err := e.profile(ctx, &statement, tree); err != nil {
		return operator.Result{}, err
	} else {
		text = explain.Analysis(profile, ask)
	}
	if ctx.Err() != nil || !req.Rows {
		return req.done(), ctx.Err()
	}
	column := describe.Column{Name: "EXPLAIN", TypeName: "TEXT", ScanType: reflect.TypeFor[string]()}
	return operator.Result{Rows: operator.Buffered([]describe.Column{column}, [][]driver.Value{{text}})}, nil
}

// profile runs a read to its end.
func (e *Engine) profile(ctx context.Context, req *Request, tree operator.Description) (*operator.Profile, error) {
	whole, start := &operator.Profile{}, time.Now()
	r, err := e.Run(whole.In(ctx), req)
	if err != nil {
		return nil, err
	}
	whole.Rows, err = drain(r.Rows)
	if whole.Inputs == nil && len(tree.Statements) == 1 { // it needed no operator
		whole.Inputs = []*operator.Profile{{Statement: tree.Statements[0], Rows: whole.Rows, Time: time.Since(start)}}
	}
	return whole, err
}

// serverPlans asks on the user's own connections, whose settings apply, and whose transaction may forbid a stored function to write.
func (e *Engine) serverPlans(ctx context.Context, s *session.Session) explain.Ask {
	return func(st *session.Statement) (columns []string, rows [][]string, err error) {
		err = asRequest(ctx, s, session.Request{Result: classify.Result{Verb: classify.Read}, Routed: true}, func() error {
			question := &session.Statement{Database: st.Database, SQL: dialect.Explain(e.Fleet.Dialect, st.SQL), Args: st.Args}
			result, err := s.Query(ctx, question, nil)
			if err != nil {
				return err
			}
			columns = result.Columns()
			values, err := merge.All(result)
			rows = dialect.AsTexts(values)
			return err
		})
		return columns, rows, err
	}
}
