package foreignkey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// need is the tuples for which a key needs parents.
type need struct {
	key    catalog.ForeignKey
	tuples []tuple
}

// heldName names a parent among those that a transaction has made or locked.
func heldName(k catalog.ForeignKey, t tuple) string {
	return strings.ToLower(k.Parent+"\x00"+strings.Join(k.References, "\x00")) + fingerprint(t)
}

// unheld leaves out the tuples that need no read: those with a NULL, repeated ones, and those whose parent the transaction holds.
func (s *Statement) unheld(k catalog.ForeignKey, tuples []tuple) (left []tuple) {
	seen, pruned := map[string]bool{}, s.beingPruned(k) != nil
	for _, t := range tuples {
		if name := heldName(k, t); refers(t) && !seen[name] && (pruned || !s.Session.Holds(name)) {
			left, seen[name] = append(left, t), true
		}
	}
	return left
}

// beingPruned is the parent of a key, if it is about to lose its old rows.
func (s *Statement) beingPruned(k catalog.ForeignKey) *catalog.Table {
	if t := s.Planner.Catalog.Table(k.Parent); t != nil && t.BeingPruned() {
		return t
	}
	return nil
}

// orphans is parentless for the tuples of a write. It refuses one whose parent a prune is about to remove.
func (s *Statement) orphans(ctx context.Context, k catalog.ForeignKey, tuples []tuple) ([]tuple, error) {
	if t := s.beingPruned(k); t != nil {
		lowest, highest := s.Planner.Catalog.PrunedIDs(t.TableState, max(t.First, t.Closing))
		for condition, args := range matching(k.References, s.unheld(k, tuples)) {
			condition = fmt.Sprintf("(%s) AND %s BETWEEN %d AND %d", condition, sqltext.Quote(t.ID), lowest, highest)
			if rows, err := s.query(ctx, k.Parent, s.parentRead(k, condition, args)); err != nil {
				return nil, err
			} else if rows != nil {
				return nil, refusal.Fleet.Errorf(k.Table, "the foreign key %s would refer to a row of %s that is being pruned; "+
					"give it a newer parent", k.Name, k.Parent)
			}
		}
	}
	return s.parentless(ctx, k, tuples)
}

// parentless locks the parents of some tuples until the transaction ends, and returns the tuples that have none.
func (s *Statement) parentless(ctx context.Context, k catalog.ForeignKey, tuples []tuple) (orphans []tuple, err error) {
	if tuples = s.unheld(k, tuples); tuples == nil {
		return nil, nil
	}
	if exists, err := s.exists(ctx, k.Parent); !exists {
		return tuples, err
	}
	exact := map[string]bool{}
	for i := 0; len(tuples) > 1 && i < len(tuples); i += tuplesAtOnce {
		for condition, args := range matching(k.References, tuples[i:min(i+tuplesAtOnce, len(tuples))]) {
			rows, err := s.query(ctx, k.Parent, s.parentRead(k, condition, args))
			if err != nil {
				return nil, err
			}
			for _, row := range rows {
				exact[fingerprint(row)] = true
			}
		}
	}
	for _, t := range tuples {
		found := exact[fingerprint(t)]
		if !found { // its parent may be spelled otherwise
			if found, err = s.hasParent(ctx, k, t); err != nil {
				return nil, err
			}
		}
		if found {
			s.Session.Hold(heldName(k, t))
		} else {
			orphans = append(orphans, t)
		}
	}
	return orphans, nil
}

func (s *Statement) parentRead(k catalog.ForeignKey, condition string, args tuple) Request {
	return Request{
		SQL: s.selecting(k.Parent, k.References, condition, s.dialect().Locks().ShareLock()), Args: args, Rows: true,
		Nearby: s.copied(k) && s.Session.Engaged(),
	}
}

// copied reports whether every database has the key's parents. A change of one locks it in them all, so any copy will do.
func (s *Statement) copied(k catalog.ForeignKey) bool {
	cat, since := s.Planner.Catalog, s.Session.Since()
	return cat.Copied(k.Parent) && (since == nil || since.HasCopiesOf(&cat.State))
}

func (s *Statement) hasParent(ctx context.Context, k catalog.ForeignKey, t tuple) (bool, error) {
	rows, err := s.query(ctx, k.Parent, s.parentRead(k, equals(k.References, " AND "), t))
	return len(rows) > 0, err
}

// requireParents fails unless each tuple, which a row has just been given, has a parent.
func (s *Statement) requireParents(ctx context.Context, k catalog.ForeignKey, tuples []tuple) error {
	orphans, err := s.orphans(ctx, k, tuples)
	switch {
	case orphans == nil || err != nil:
		return err
	case s.rules().ChecksAtEnd:
		s.doubts = append(s.doubts, doubt{k, orphans})
		return nil
	}
	return s.violation(ctx, dialect.NoParent, k)
}

// doubt is tuples that have children and no parent, unless the rest of the statement changes that.
type doubt need

// settle judges the doubts.
func (s *Statement) settle(ctx context.Context) error {
	for _, d := range s.doubts {
		orphans, err := s.orphans(ctx, d.key, d.tuples)
		if err != nil {
			return err
		}
		if left, err := s.hasChildren(ctx, d.key, orphans); err != nil {
			return err
		} else if left {
			return s.violation(ctx, dialect.NoParent, d.key)
		}
	}
	return nil
}

// violation is the error that the driver gives for one, which callers know by its type.
func (s *Statement) violation(ctx context.Context, kind dialect.Violation, k catalog.ForeignKey) error {
	for _, text := range s.rules().Provoke {
		if _, err := s.Engine.Run(ctx, Request{SQL: text}); err != nil {
			return err
		}
	}
	return s.dialect().KeyViolation(kind, k.Table, k.Printed(s.dialect()))
}

// checked is a write whose new values are known, so that their parents can be locked first. If they all exist, it runs as it is.
type checked struct {
	*Statement
	needs []need
	input operator.Operator
	// otherwise runs in its place if one does not, since the write may yet leave that row alone, or fail for another reason.
	otherwise operator.Operator
}

// Run implements operator.Operator.
func (c checked) Run(ctx context.Context, env *operator.Env) (operator.Result, error) {
	c.needs = slices.DeleteFunc(slices.Clone(c.needs), func(n need) bool { return c.unheld(n.key, n.tuples) == nil })
	copied := slices.ContainsFunc(c.needs, func(n need) bool { return c.copied(n.key) })
	switch {
	case len(c.needs) == 0:
		return c.input.Run(ctx, env)
	case copied && !c.Session.Engaged() && !c.enclosed:
		// Only the write knows its database, where the copies are to be asked.
		if r, err := c.enclose(ctx, env, writtenFirst{c}); !errors.Is(err, errOrphan) {
			return r, err
		}
		return c.otherwise.Run(ctx, env)
	case !c.Session.InTransaction():
		return c.enclose(ctx, env, c)
	}
	if err := c.lockParents(ctx); errors.Is(err, errOrphan) {
		return c.otherwise.Run(ctx, env)
	} else if err != nil {
		return operator.Result{}, err
	}
	return c.input.Run(ctx, env)
}

var errOrphan = errors.New("a value has no parent")

func (c checked) lockParents(ctx context.Context) error {
	for _, n := range c.needs {
		if orphans, err := c.orphans(ctx, n.key, n.tuples); err != nil {
			return err
		} else if orphans != nil {
			return errOrphan
		}
	}
	return nil
}

// writtenFirst is checked with its two steps the other way round.
type writtenFirst struct{ checked }

// Run implements operator.Operator.
func (w writtenFirst) Run(ctx context.Context, env *operator.Env) (operator.Result, error) {
	r, err := operator.Atomic{Input: w.input}.Run(ctx, env)
	if err == nil {
		err = w.lockParents(ctx)
	}
	return r, err
}

// Describe implements operator.Operator.
func (c checked) Describe() (operator.Description, error) {
	d := operator.Description{Text: "Foreign keys: lock the parents, and write"}
	for _, n := range c.needs {
		check := operator.Description{Text: checking(n.key)}
		for condition, args := range matching(n.key.References, c.unheld(n.key, n.tuples)) {
			read, err := c.Engine.Describe(c.parentRead(n.key, condition, args))
			if err != nil {
				return d, err
			}
			check.Inputs = append(check.Inputs, read)
		}
		d.Inputs = append(d.Inputs, check)
	}
	write, err := c.input.Describe()
	if d.Inputs == nil {
		return write, err
	}
	d.Inputs = append(d.Inputs, write)
	return d, err
}

func checking(k catalog.ForeignKey) string {
	return fmt.Sprintf("Check %s: %s (%s) has a parent in %s", k.Name, k.Table, strings.Join(k.Columns, ", "), k.Parent)
}
