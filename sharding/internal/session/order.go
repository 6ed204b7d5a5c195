package session

import (
	"context"
	"slices"
)

// commitOrder is what a transaction without XA has been told about its commit.
type commitOrder struct {
	required, preferred []precedence
	after               []func(context.Context) error
}

// precedence has one database commit before another.
type precedence struct{ first, then string }

// CommitsInTurn reports whether a commit can succeed on one database and fail on the next.
func (s *Session) CommitsInTurn() bool {
	return len(s.Fleet.Databases) > 1 && (s.Mode == BestEffort || s.Mode == Atomic && !s.dialect().HasXA())
}

func (s *Session) order() *commitOrder {
	if s.tx.order == nil {
		s.tx.order = &commitOrder{}
	}
	return s.tx.order
}

// CommitBefore has the transaction commit one database before another. It reports false if the reverse is
// required already. What is not required is done unless it goes against something that is, or that was asked first.
func (s *Session) CommitBefore(first, then string, required bool) bool {
	o, p := s.order(), precedence{first, then}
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
	o := s.order()
	o.after = append(o.after, cleanUp)
}

// cleanUp passes on the result of a commit. Its own failure loses nothing, and is only logged.
func (s *Session) cleanUp(ctx context.Context, tx *transaction, committed error) error {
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
