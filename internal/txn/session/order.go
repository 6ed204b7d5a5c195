package session

import (
	"context"
	"errors"
	"slices"
	"time"
)

// commitOrder is what a transaction without XA has been told about its commit.
type commitOrder struct {
	required, preferred []precedence
	after               []func(context.Context) error
	repairs             []func(context.Context, *PartialCommitError) error
	origins             []origin
	positions           map[string]int // in origins, unless a rollback has cut it shorter
}

// origin is the database whose committed row has the values of a directory's entry. It is empty if none has.
type origin struct{ entry, database string }

// asked returns what has been asked of the commit so far. The lists only grow, so a copy keeps its contents.
func (tx *transaction) asked() commitOrder {
	if tx.order == nil {
		return commitOrder{}
	}
	return *tx.order
}

// forgetSince goes back to what had been asked at a savepoint.
func (tx *transaction) forgetSince(asked commitOrder) {
	tx.held = nil
	if tx.order != nil {
		*tx.order = asked
	}
}

// precedence has one database commit before another.
type precedence struct{ first, then string }

// CommitsInTurn reports whether a commit can succeed on one database and fail on the next.
func (s *Session) CommitsInTurn() bool {
	return len(s.Fleet.Databases) > 1 && (s.Mode == BestEffort || s.Mode == Atomic && !s.dialect().Transactions().HasXA)
}

func (tx *transaction) ordered() *commitOrder {
	if tx.order == nil {
		tx.order = &commitOrder{}
	}
	return tx.order
}

// CommitBefore has the transaction commit one database before another. It reports false if the reverse is
// required already. What is not required is done unless it goes against something that is, or that was asked first.
func (s *Session) CommitBefore(first, then string, required bool) bool {
	o, p := s.Tx.current.ordered(), precedence{first, then}
	switch {
	case first == then:
	case precedes(o.required, then, first):
		return false
	case required && !slices.Contains(o.required, p):
		o.required = append(o.required, p)
	case !required && !slices.Contains(o.preferred, p):
		o.preferred = append(o.preferred, p)
	}
	return true
}

// Origin notes a database as the origin of an entry, unless the transaction has noted one already, and returns the one that stands.
func (s *Session) Origin(entry, database string) string {
	o := s.Tx.current.ordered()
	if i, ok := o.positions[entry]; ok && i < len(o.origins) && o.origins[i].entry == entry {
		return o.origins[i].database
	}
	if o.positions == nil {
		o.positions = map[string]int{}
	}
	o.positions[entry], o.origins = len(o.origins), append(o.origins, origin{entry, database})
	return database
}

// precedes follows a list that has no cycle.
func precedes(list []precedence, first, then string) bool {
	reached := []string{first}
	for i := 0; i < len(reached); i++ {
		for _, p := range list {
			if p.first == reached[i] && !slices.Contains(reached, p.then) {
				reached = append(reached, p.then)
			}
		}
	}
	return slices.Contains(reached[1:], then)
}

// sorted returns the writers in the order of their commits.
func (o *commitOrder) sorted(writers []*branch) (sorted []*branch) {
	if o == nil {
		return writers
	}
	all := slices.Clone(o.required)
	for _, p := range o.preferred {
		if !precedes(all, p.then, p.first) {
			all = append(all, p)
		}
	}
	for left := slices.Clone(writers); len(left) > 0; {
		i := slices.IndexFunc(left, func(b *branch) bool {
			return !slices.ContainsFunc(left, func(other *branch) bool {
				return precedes(all, other.link.database.Name, b.link.database.Name)
			})
		})
		sorted = append(sorted, left[i])
		left = slices.Delete(left, i, i+1)
	}
	return sorted
}

// AfterCommit has clean-up run, in a transaction of its own, once the present one has committed everywhere.
func (s *Session) AfterCommit(cleanUp func(context.Context) error) {
	o := s.Tx.current.ordered()
	o.after = append(o.after, cleanUp)
}

// AfterPartialCommit has a repair run if the commit fails halfway: in the background, until it succeeds or the cluster is closed.
func (s *Session) AfterPartialCommit(repair func(context.Context, *PartialCommitError) error) {
	o := s.Tx.current.ordered()
	o.repairs = append(o.repairs, repair)
}

// repair starts the repairs that the result of a commit calls for.
func (s *Shared) repair(o *commitOrder, committed error) {
	var partial *PartialCommitError
	if o == nil || o.repairs == nil || !errors.As(committed, &partial) {
		return
	}
	s.commits.start(func() {
		for left, pause := o.repairs, 10*time.Millisecond; ; pause = min(2*pause, time.Second) {
			var err error
			left = slices.DeleteFunc(left, func(repair func(context.Context, *PartialCommitError) error) bool {
				if err == nil {
					ctx, cancel := context.WithTimeout(s.Fleet.Life, stepTimeout)
					defer cancel()
					err = repair(ctx, partial)
				}
				return err == nil
			})
			if err == nil {
				return
			}
			select {
			case <-time.After(pause):
			case <-s.Fleet.Life.Done():
				s.Fleet.Log.Warn("snowshard: lookups may miss rows of a commit that failed halfway; run snowshard reindex", "error", err)
				return
			}
		}
	})
}

// cleanUp passes on the result of a commit. Its own failure loses nothing, and is only logged.
func (c *TxControl) cleanUp(ctx context.Context, tx *transaction, committed error) error {
	s := c.session
	if committed != nil || tx.order == nil || tx.order.after == nil {
		return committed
	}
	defer func(was context.Context) { s.ctx = was }(s.ctx)
	s.ctx = ctx
	err := s.Atomically(func() error {
		for _, do := range tx.order.after {
			if err := do(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		s.Fleet.Log.WarnContext(ctx, "snowshard: unused entries of a directory or of displaced rows were left behind", "error", err)
	}
	return nil
}
