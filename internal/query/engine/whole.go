package engine

import (
	"context"

	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// wholeRead is the operator at the root of a read, which has the session run it until it sees no half of a transaction.
// It lies within its execution, so that a read of one database allocates nothing for it.
type wholeRead struct {
	x       *execution
	running bool
	looksUp bool
	// root is nil once it has run, since a tree serves once. Replan makes the next.
	root   operator.Operator
	replan func(*execution, context.Context) (operator.Operator, error)
	// tables and moved are the counts from before it.
	tables, moved int
}

// wholly returns root itself if it is no read that needs the check, or is part of one.
func (x *execution) wholly(root operator.Operator, replan func(*execution, context.Context) (operator.Operator, error)) operator.Operator {
	if x.in.Plan.Write != nil || x.req.Explain != nil || x.whole.running || !x.req.Session.ChecksReads() {
		return root
	}
	_, looksUp := root.(operator.IndexLookup)
	x.whole = wholeRead{x: x, root: root, replan: replan, looksUp: looksUp || x.in.Plan.Mutable}
	return &x.whole
}

func (w *wholeRead) Run(ctx context.Context, env *operator.Env) (operator.Result, error) {
	w.running, w.tables, w.moved, env.Whole = true, env.Tables, env.Moved, true
	rows, err := w.x.req.Session.ReadWhole(ctx, w)
	w.running, w.x.in.Shares = false, false
	return operator.Result{Rows: rows}, err
}

func (w *wholeRead) Describe() (operator.Description, error) { return w.root.Describe() }

func (w *wholeRead) Stems() (stems []string) {
	for _, source := range w.x.in.Plan.Sharded {
		stems = append(stems, source.Logical.Stem())
	}
	return stems
}

func (w *wholeRead) LooksUp() bool { return w.looksUp }

func (w *wholeRead) Stateful() bool { return w.x.in.Plan.Stateful != "" }

func (w *wholeRead) Start(ctx context.Context, locked bool) (_ session.Rows, err error) {
	x, root := w.x, w.root
	w.root, x.env.Tables, x.env.Moved = nil, w.tables, w.moved
	if root == nil || locked {
		x.in.Displaced, x.in.Shares = nil, locked && !x.in.Plan.Locks
		if root, err = w.replan(x, ctx); err != nil {
			return nil, err
		}
	}
	r, err := root.Run(ctx, &x.env)
	return r.Rows, err
}

func (w *wholeRead) All(rows session.Rows) (session.Rows, error) { return w.x.env.Hold(rows) }

func (w *wholeRead) Ahead(rows session.Rows) (session.Rows, error) { return operator.Ahead(rows) }
