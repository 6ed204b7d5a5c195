package operator

import (
	"context"
	"errors"
	"slices"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index"
)

// IndexLookup reads entries of a global index, and then runs the statement on the physical tables that they name.
type IndexLookup struct {
	Table *index.Table
	Index index.Index
	Reads []index.Statement
	Lock  index.Lock
	// Option follows the lock, as NOWAIT does.
	Option          string
	Writes, Replica bool
	// First, unless nil, joins the transaction before the entries' databases do. Only the first may have temporary tables.
	First *fleet.Database
	// Excludes is set if the entries rule out every other table, as a directory's do. Each read is then for one row, unless NonUnique.
	Excludes, NonUnique bool
	// Single is set if each row of the result is a row that an entry names.
	Single bool
	// Rest plans the statement, whose strategy depends on where its rows lie.
	Rest Planner
	// Shown is the plan for no entries, or nil in a tree that runs. Only Describe needs it, and Members.
	Shown   Operator
	Members Members
}

// Planner plans what follows an IndexLookup.
type Planner interface {
	Plan(ctx context.Context, found []index.Entry) (Operator, error)
}

// ErrUnsure means that an index's entries may not lead to every row that matches. Nothing has been changed, and every table must be asked.
var ErrUnsure = errors.New("the index cannot answer")

// Run implements Operator.
func (l IndexLookup) Run(ctx context.Context, env *Env) (r Result, err error) {
	tx := env.IndexTx(l.Table, l.Replica)
	switch {
	case l.NonUnique && l.Lock == index.NoLock:
		return l.streamed(ctx, env, tx)
	case l.Excludes && l.Lock == index.NoLock:
		return l.unlocked(ctx, env, tx)
	case !l.Excludes:
		return l.locked(ctx, env, tx)
	}
	err = env.Session.Atomically(func() error {
		r, err = l.locked(ctx, env, tx)
		return err
	})
	return r, err
}

// find runs some of the reads, and returns those that have found nothing too.
func (l IndexLookup) find(ctx context.Context, tx index.Tx, reads []index.Statement, lock index.Lock) (
	entries []index.Entry, empty []index.Statement, err error,
) {
	for _, read := range reads {
		found, err := tx.Find(ctx, l.Index, read, lock, l.Option)
		if err != nil {
			return nil, nil, err
		}
		if l.NonUnique && len(found) > index.MostFound {
			return nil, nil, ErrUnsure
		}
		entries = append(entries, found...)
		if len(found) == 0 {
			empty = append(empty, read)
		}
	}
	return entries, empty, nil
}

// locked needs no second look: while an entry is locked, no row can take or give up its values.
func (l IndexLookup) locked(ctx context.Context, env *Env, tx index.Tx) (r Result, err error) {
	if l.First != nil {
		if err := env.Session.Join(ctx, []*fleet.Database{l.First}); err != nil {
			return r, err
		}
	}
	if l.Writes {
		if err := tx.Begin(ctx); err != nil {
			return r, err
		}
	}
	entries, _, err := l.find(ctx, tx, l.Reads, l.Lock)
	if err == nil && l.Excludes && !l.NonUnique && tx.Order != nil {
		err = confirm(ctx, tx, entries, l.Lock) // a commit that failed halfway may have left one with the wrong owner
	}
	if err == nil {
		r, _, err = l.rest(ctx, env, entries)
	}
	return r, err
}

// streamed is a plain read by a NonUnique. An entry too many costs a read and no more, so its rows need no second look.
func (l IndexLookup) streamed(ctx context.Context, env *Env, tx index.Tx) (Result, error) {
	reads := l.Reads
	if len(reads) > 1 && tx.Order != nil {
		reads = slices.Concat(reads, reads) // a row may have passed from a later value to one that had been read
	}
	entries, _, err := l.find(ctx, tx, reads, index.NoLock)
	if err != nil {
		return Result{}, err
	}
	rest, err := l.Rest.Plan(ctx, entries)
	if err != nil {
		return Result{}, err
	}
	return Run(ctx, env, rest)
}

// unlocked must find a row that matches all along, though its entry and the row are read at two moments.
func (l IndexLookup) unlocked(ctx context.Context, env *Env, tx index.Tx) (r Result, err error) {
	engaged := env.Session.Engaged()
	entries, empty, err := l.find(ctx, tx, l.Reads, index.NoLock)
	switch {
	case err != nil:
		return r, err
	case empty != nil && (engaged || len(l.Reads) > 1 && env.Session.Engaged()):
		return r, ErrUnsure // the row's database may have an older snapshot than the entry's
	case empty != nil && len(l.Reads) > 1:
		// A row may be passing from one of the values to another. The lock waits for the rest of that commit.
		late, _, err := l.find(ctx, tx, empty, index.Shared)
		if err != nil {
			return r, err
		}
		entries = append(entries, late...)
	}
	r, rows, err := l.rest(ctx, env, entries)
	// If one row at most can match, and it has come back, nothing is missing.
	if err != nil || rows > 0 && len(l.Reads) == 1 && l.Single {
		return r, err
	}
	return r, confirm(ctx, tx, entries, index.NoLock)
}

func confirm(ctx context.Context, tx index.Tx, entries []index.Entry, lock index.Lock) error {
	for _, entry := range entries {
		if holds, err := tx.Holds(ctx, entry, lock); err != nil {
			return err
		} else if !holds {
			return ErrUnsure
		}
	}
	return nil
}

// rest runs the statement. Rows that may yet prove incomplete are read into memory, and counted.
func (l IndexLookup) rest(ctx context.Context, env *Env, entries []index.Entry) (r Result, count int, err error) {
	rest, err := l.Rest.Plan(ctx, entries)
	if err == nil {
		r, err = Run(ctx, env, rest)
	}
	if err != nil || r.Rows == nil || !l.Excludes {
		return r, 0, err
	}
	columns, rows, fits, err := env.collect(r.Rows)
	if err == nil && !fits {
		err = ErrUnsure
	}
	return Result{Rows: Buffered(columns, rows)}, len(rows), err
}

// Describe shows the statement as it is for no entries.
func (l IndexLookup) Describe() (Description, error) {
	entries := Description{Text: "Read the entries of " + l.Index.String()}
	for _, read := range l.Reads {
		st, err := addressed(l.Members, l.Table.Locking(read, l.Lock, l.Option))
		if err != nil {
			return entries, err
		}
		entries.Statements = append(entries.Statements, st)
	}
	d := Description{Text: "IndexLookup, then in the tables that the entries name", Inputs: []Description{entries}}
	if l.Shown == nil {
		return d, nil
	}
	rest, err := l.Shown.Describe()
	d.Inputs = append(d.Inputs, rest)
	return d, err
}
