package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index/directory"
	"github.com/snowshard/snowshard/internal/query/compile"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
)

// unique runs a statement that reads or changes a directory.
func (e *Engine) unique(ctx context.Context, req *Request, opts Options, in *compile.Input) (operator.Result, error) {
	if l := e.newLookup(req, opts, in); l != nil {
		if err := e.checkCurrent(ctx, in.Plan, in.Planner.Catalog, []*catalog.Table{l.Source.Logical}, in.Now); err != nil {
			return operator.Result{}, err
		}
		in.RequirePruning = in.RequirePruning && len(in.Plan.Sharded) > 1
		if r, err := l.run(ctx); !errors.Is(err, errUnsure) && !errors.Is(err, directory.ErrUnweighed) {
			return r, err
		}
		in.Confined = nil
	}
	r, err := e.execute(ctx, req, in)
	if errors.Is(err, operator.ErrUnforeseen) {
		in.Careful = true
		return e.execute(ctx, req, in)
	}
	return r, err
}

// errUnsure means that the entries may not lead to every row that matches, so every table must be asked.
var errUnsure = errors.New("the directory cannot answer")

// lookup confines a table to the places that the entries for its unique values name.
type lookup struct {
	*plan.Lookup
	engine *Engine
	req    *Request
	opts   Options
	in     *compile.Input
	keeper directory.Keeper
	args   [][]driver.Value
	asked  int // the database of the last entry that was looked for
}

func (e *Engine) newLookup(req *Request, opts Options, in *compile.Input) *lookup {
	p := in.Plan
	if p.Unique.Lookup == nil || p.Write == nil && !req.Rows {
		return nil
	}
	l := &lookup{Lookup: p.Unique.Lookup, engine: e, req: req, opts: opts, in: in}
	router := route.Router{Plan: p, Args: in.Args}
	for _, values := range l.Values {
		args := make([]driver.Value, len(values))
		for i, v := range values {
			args[i], _ = router.Value(v)
		}
		if slices.Contains(args, nil) {
			continue // it equals nothing
		}
		if l.args = append(l.args, args); !l.Table.Probes(l.Index, args) {
			return nil
		}
	}
	l.keeper = e.keeper(req.Session, l.Table, opts.Replica && l.Lock == directory.NoLock)
	return l
}

func (l *lookup) run(ctx context.Context) (r operator.Result, err error) {
	switch {
	case l.req.Explain != nil:
		return l.explain(ctx)
	case l.Lock == directory.NoLock:
		return l.unlocked(ctx)
	}
	err = l.req.Session.Atomically(func() error {
		r, err = l.locked(ctx)
		return err
	})
	return r, err
}

// find reads the entries for some of the arguments, and returns the arguments that have none.
func (l *lookup) find(ctx context.Context, all [][]driver.Value, lock directory.Lock) (
	entries []directory.Entry, absent [][]driver.Value, err error,
) {
	for _, args := range all {
		st, err := l.keeper.Lookup(ctx, l.Index, args)
		if err != nil {
			return nil, nil, err
		}
		l.asked = st.Database
		switch entry, found, err := l.keeper.Find(ctx, l.Index, st, lock); {
		case err != nil:
			return nil, nil, err
		case found:
			entries = append(entries, entry)
		default:
			absent = append(absent, args)
		}
	}
	return entries, absent, nil
}

// locked needs no second look: while an entry is locked, no row can take or give up its values.
func (l *lookup) locked(ctx context.Context) (r operator.Result, err error) {
	if l.in.Plan.Write != nil {
		if err := l.keeper.Begin(ctx); err != nil {
			return r, err
		}
	}
	entries, _, err := l.find(ctx, l.args, l.Lock)
	if err == nil && l.keeper.Order != nil {
		err = l.confirm(ctx, entries, l.Lock) // a commit that failed halfway may have left one with the wrong owner
	}
	if err == nil {
		r, _, err = l.confined(ctx, entries)
	}
	return r, err
}

// unlocked must find a row that matches all along, though its entry and the row are read at two moments.
func (l *lookup) unlocked(ctx context.Context) (r operator.Result, err error) {
	engaged := l.req.Session.Engaged()
	entries, absent, err := l.find(ctx, l.args, directory.NoLock)
	switch {
	case err != nil:
		return r, err
	case absent != nil && (engaged || len(l.args) > 1 && l.req.Session.Engaged()):
		return r, errUnsure // the row's database may have an older snapshot than the entry's
	case absent != nil && len(l.args) > 1:
		// A row may be passing from one of the values to another. The lock waits for the rest of that commit.
		late, _, err := l.find(ctx, absent, directory.Shared)
		if entries = append(entries, late...); err != nil {
			return r, err
		}
	}
	r, rows, err := l.confined(ctx, entries)
	// If one row at most can match, and it has come back, nothing is missing.
	if p := l.in.Plan; err != nil || rows > 0 && len(l.args) == 1 && len(p.Scopes) == 1 && len(p.Root.From) == 1 && !p.Root.Aggregated {
		return r, err
	}
	return r, l.confirm(ctx, entries, directory.NoLock)
}

func (l *lookup) confirm(ctx context.Context, entries []directory.Entry, lock directory.Lock) error {
	for _, entry := range entries {
		if holds, err := l.keeper.Holds(ctx, entry, lock); err != nil {
			return err
		} else if !holds {
			return errUnsure
		}
	}
	return nil
}

// confined runs the statement on the entries' tables, and reads its rows into memory.
func (l *lookup) confined(ctx context.Context, entries []directory.Entry) (r operator.Result, rows int, err error) {
	p, confined := l.in.Plan, &route.Confined{Table: l.Source.Logical}
	for _, entry := range entries {
		at, ok := l.Table.Locate(entry.Owner)
		if !ok {
			return r, 0, errUnsure
		}
		confined.Places = append(confined.Places, at)
	}
	if entries == nil && p.Write != nil && l.Index.ByKey() {
		// It changes nothing, but at home it would be the key's transaction's second database.
		router := route.Router{Plan: p, Catalog: l.Table.Catalog, Now: l.in.Now}
		confined.Places = []catalog.Place{{Database: l.asked, Slot: router.Present(l.Source.Logical)}}
	}
	renames := p.Positional && len(p.Scopes) == 1 && len(p.Root.From) == 1 && !p.Unique.Keeps &&
		(p.Write == nil || p.Write.Moves == nil && !p.Write.Displaces)
	if l.in.Confined = confined; renames && len(entries) == 1 {
		r, err = l.engine.sendRenamed(ctx, l.req, l.opts, p, confined.Places[0])
	} else {
		r, err = l.engine.execute(ctx, l.req, l.in)
	}
	if err != nil || r.Rows == nil {
		return r, 0, err
	}
	r, rows, fits, err := operator.Buffer(r, l.engine.Limits)
	if err == nil && !fits {
		err = errUnsure
	}
	return r, rows, err
}

// explain shows the read of each entry, and the statement as it is for one table.
func (l *lookup) explain(ctx context.Context) (operator.Result, error) {
	entries := operator.Description{Text: "Read the directory of " + l.Index.Name}
	for _, args := range l.args {
		lookup, err := l.keeper.Lookup(ctx, l.Index, args)
		if err != nil {
			return operator.Result{}, err
		}
		st, err := (&directoryConn{engine: l.engine}).statement(lookup)
		if err != nil {
			return operator.Result{}, err
		}
		entries.Statements = append(entries.Statements, st)
	}
	l.in.Confined = &route.Confined{Table: l.Source.Logical}
	r, err := l.engine.execute(ctx, l.req, l.in)
	*l.req.Explain = operator.Description{
		Text: "Look up by a unique value, in the table that its entry names", Inputs: []operator.Description{entries, *l.req.Explain},
	}
	return r, err
}
