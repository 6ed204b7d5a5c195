package operator

import (
	"context"
	"sync"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Scatter starts a read on several databases. It is the input of Concatenate and MergeSort.
type Scatter struct {
	Reads Fanout
	// Star, if set, has the columns that each result must have.
	Star describe.Star
}

// Fanout is a Template for several databases.
type Fanout interface{ Reads() ([]Read, error) }

// Read is what one database is asked. Its rows are those of First, then of each further statement.
type Read struct {
	First *session.Statement
	// Rest is nil, or yields the further statements and then nil.
	Rest   func() (*session.Statement, error)
	Tables int
}

// Open returns a result for each database.
func (s Scatter) Open(ctx context.Context, env *Env) ([]session.Rows, error) {
	reads, err := s.Reads.Reads()
	if err != nil {
		return nil, err
	}
	tables := 0
	for _, read := range reads {
		tables += read.Tables
	}
	if err := env.touch(tables); err != nil {
		return nil, err
	}
	if len(reads) > 1 || reads[0].Rest != nil {
		env.Session.ShareClock()
	}
	if err := announce(ctx, env, reads); err != nil {
		return nil, err
	}
	results, errs := make([]session.Rows, len(reads)), make([]error, len(reads))
	var wg sync.WaitGroup
	for i, read := range reads {
		start := func() { results[i], errs[i] = env.Session.Query(ctx, read.First, read.Rest) }
		// Locks are taken in the order of the databases, as writes take them, so that
		// two statements do not wait for each other where no server can see it.
		if !read.First.Locks && i < len(reads)-1 {
			wg.Go(start)
			continue
		}
		start()
		if errs[i] != nil {
			break
		}
	}
	wg.Wait()
	for i, err := range errs {
		if err == nil && s.Star != nil && !s.Star.Matches(results[i].Columns()) {
			err = describe.ErrChanged
		}
		if err != nil {
			_ = merge.CloseAll(streams(results)) // the first error says more
			return nil, err
		}
	}
	return results, nil
}

// announce lets the session take the snapshots of a whole read before any database starts on its part.
func announce(ctx context.Context, env *Env, reads []Read) error {
	for _, read := range reads {
		env.foretell(read.First)
	}
	if !env.Whole || len(reads) == 1 {
		return nil
	}
	statements := make([]*session.Statement, len(reads))
	for i, read := range reads {
		statements[i] = read.First
	}
	return env.Session.Scatter(ctx, statements)
}

// Describe lists every statement.
func (s Scatter) Describe() (d Description, err error) {
	reads, err := s.Reads.Reads()
	for _, read := range reads {
		for st := read.First; st != nil; {
			d.Statements, st = append(d.Statements, st), nil
			if read.Rest != nil {
				if st, err = read.Rest(); err != nil {
					return d, err
				}
			}
		}
	}
	return d, err
}
