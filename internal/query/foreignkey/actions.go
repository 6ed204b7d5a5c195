package foreignkey

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// rowChanges is some columns of a table's rows, before and after a write. After is nil if it has deleted them.
type rowChanges struct {
	table         string
	columns       []string
	before, after []tuple
}

// pair finds each row's new state by its first columns, which identify it. A row on its own may have another key by now.
func (r *rowChanges) pair(key int, after []tuple) (complete bool) {
	if len(r.before) == 1 && len(after) == 1 {
		r.after = after
		return true
	}
	byKey := map[string]tuple{}
	for _, row := range after {
		byKey[fingerprint(row[:key])] = row
	}
	r.after = []tuple{}
	for _, row := range r.before {
		if now, ok := byKey[fingerprint(row[:key])]; ok {
			r.after = append(r.after, now)
		}
	}
	return len(r.after) == len(r.before)
}

// differing returns the old and the new values of some columns, for the rows in which those have changed.
func (r rowChanges) differing(columns []string) (olds, news []tuple) {
	for i, row := range r.before {
		old := project(row, r.columns, columns)
		if r.after == nil {
			olds = append(olds, old)
		} else if now := project(r.after[i], r.columns, columns); fingerprint(now) != fingerprint(old) {
			olds, news = append(olds, old), append(news, now)
		}
	}
	return olds, news
}

// react carries out the actions that some changes call for, and checks the values that they have given.
func (w write) react(ctx context.Context, r rowChanges) error {
	if r.after != nil {
		w.updated = append(slices.Clip(w.updated), r.table)
	}
	if err := w.admit(ctx, r); err != nil {
		return err
	}
	for _, k := range w.catalog.KeysTo(r.table) {
		olds, news, err := w.lost(ctx, k, r)
		if err != nil {
			return err
		} else if len(olds) == 0 {
			continue
		}
		w.Session.ForgetHeld()
		if err := w.act(ctx, k, olds, news); err != nil {
			return err
		}
	}
	for _, k := range w.catalog.KeysFrom(r.table) {
		if r.after == nil || len(w.path) > 0 && k.Same(w.path[len(w.path)-1]) {
			continue
		}
		_, news := r.differing(k.Columns)
		if err := w.requireParents(ctx, k, news); err != nil {
			return err
		}
	}
	return nil
}

// admit fails for the changes that no look at the children would find fault with.
func (w write) admit(ctx context.Context, r rowChanges) error {
	if r.after != nil {
		for _, k := range w.catalog.NativeKeysTo(r.table) {
			if olds, _ := r.differing(k.References); olds != nil && w.catalog.Disturbs(k, k.OnUpdate) {
				return errNative(k)
			}
		}
		return nil
	}
	for _, k := range w.selfRestricting(r.table) {
		if slices.ContainsFunc(r.before, func(row tuple) bool {
			own := project(row, r.columns, k.Columns)
			return refers(own) && fingerprint(own) == fingerprint(project(row, r.columns, k.References))
		}) {
			return w.violation(ctx, dialect.HasChildren, k)
		}
	}
	return nil
}

// selfRestricting lists the keys under which a row that refers to itself keeps itself from being deleted, as in InnoDB.
func (w write) selfRestricting(table string) []catalog.ForeignKey {
	return slices.DeleteFunc(w.catalog.KeysFrom(table), func(k catalog.ForeignKey) bool {
		return w.rules().ChecksAtEnd || k.OnDelete.Changes() || k.Parent != k.Table
	})
}

// lost returns the values that a key's parents have given up, and any that they have instead.
func (w write) lost(ctx context.Context, k catalog.ForeignKey, r rowChanges) (olds, news []tuple, err error) {
	olds, news = r.differing(k.References)
	for i := len(news) - 1; i >= 0 && w.rules().CollatesChanges; i-- {
		both := equals(k.References, " AND ") + " AND " + equals(k.References, " AND ")
		equal, err := w.query(ctx, k.Parent, Request{SQL: w.selecting(k.Parent, k.References, both, ""), Args: slices.Concat(olds[i], news[i])})
		if err != nil {
			return nil, nil, err
		} else if equal != nil {
			olds, news = slices.Delete(olds, i, i+1), slices.Delete(news, i, i+1)
		}
	}
	return olds, news, nil
}

// waits reports whether an action lets the rest of the statement mend a violation.
func (s *Statement) waits(action catalog.Action) bool {
	return s.rules().ChecksAtEnd && action != catalog.Restrict
}

// act deals with the children of values that are gone. News are those that have taken their places, or nil after a delete.
func (w write) act(ctx context.Context, k catalog.ForeignKey, olds, news []tuple) error {
	if exists, err := w.exists(ctx, k.Table); !exists {
		return err
	}
	action, violation := k.OnUpdate, dialect.HasChildren
	if news == nil {
		action = k.OnDelete
	}
	deletes := news == nil && action == catalog.Cascade
	gone := slices.DeleteFunc(slices.Clone(olds), func(t tuple) bool { return !refers(t) })
	switch {
	case !action.Changes(), !deletes && w.rules().UpdatesOnce && position(w.updated, k.Table) >= 0:
	case len(w.path) >= w.rules().MaxDepth:
		violation = dialect.TooDeep
	case deletes:
		return w.changeChildren(ctx, k, "DELETE FROM "+sqltext.Quote(k.Table), nil, nil, gone)
	case action == catalog.SetNull:
		return w.updateChildren(ctx, k, k.Columns, make(tuple, len(k.Columns)), gone)
	default:
		return w.follow(ctx, k, olds, news)
	}
	switch found, err := w.hasChildren(ctx, k, gone); {
	case !found:
		return err
	case violation == dialect.HasChildren && w.waits(action):
		w.doubts = append(w.doubts, doubt{k, gone})
		return nil
	}
	return w.violation(ctx, violation, k)
}

// follow gives children their parents' new values.
func (w write) follow(ctx context.Context, k catalog.ForeignKey, olds, news []tuple) error {
	var order []int
	for i, old := range olds {
		if refers(old) {
			order = append(order, i)
		}
	}
	for _, i := range vacatingFirst(order, olds, news) {
		var columns []string
		for n, column := range k.Columns {
			// InnoDB leaves the others, which a child may spell otherwise than its parent.
			if !w.rules().UpdatesOnce || fingerprint(olds[i][n:n+1]) != fingerprint(news[i][n:n+1]) {
				columns = append(columns, column)
			}
		}
		err := w.updateChildren(ctx, k, columns, project(news[i], k.Columns, columns), olds[i:i+1])
		if w.rules().UpdatesOnce && dialect.IsUnfitValue(err) {
			return w.violation(ctx, dialect.HasChildren, k) // as InnoDB has it
		} else if err != nil {
			return err
		}
	}
	return nil
}

// updateChildren leaves a column with ON UPDATE CURRENT_TIMESTAMP as it is, as a server's cascade does.
func (w write) updateChildren(ctx context.Context, k catalog.ForeignKey, columns []string, values tuple, olds []tuple) error {
	def, err := w.Engine.Define(ctx, k.Table)
	if def == nil {
		return err
	}
	head := "UPDATE " + sqltext.Quote(k.Table) + " SET " + equals(columns, ", ")
	for _, c := range def.columns {
		if c.stamped {
			head += fmt.Sprintf(", %[1]s = %[1]s", sqltext.Quote(c.Name))
		}
	}
	return w.changeChildren(ctx, k, head, columns, values, olds)
}

// changeChildren completes a statement with the condition for the children of some tuples, and runs it under their own keys.
func (w write) changeChildren(ctx context.Context, k catalog.ForeignKey, head string, set []string, values tuple, olds []tuple) error {
	m, err := w.childMatch(ctx, k)
	if err != nil {
		return err
	} else if m.own != nil { // the action may miss some children
		w.doubts = append(w.doubts, doubt{k, olds})
	}
	w.path = append(slices.Clip(w.path), k)
	for condition, args := range m.reached(olds) {
		n, err := w.run(ctx, head+" WHERE "+condition, slices.Concat(values, args))
		if n > 0 && err == nil {
			err = w.scan.unaffected(w.path, set)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// run runs another write on the way of w, and counts its rows.
func (w write) run(ctx context.Context, text string, args tuple) (int64, error) {
	w, err := w.rewritten(Request{SQL: text, Args: args})
	if err != nil {
		return 0, err
	}
	op, err := w.operator(ctx)
	if err != nil {
		return 0, err
	}
	r, err := op.Run(ctx, &operator.Env{Session: w.Session})
	if err != nil {
		return 0, err
	}
	return r.Write.RowsAffected()
}

func (w write) rewritten(req Request) (write, error) {
	w.plan, _ = w.Planner.Plan(req.SQL)
	w.args, w.request = req.Args, req
	if w.plan.Err == nil && w.plan.Write == nil {
		return w, refusal.Schema.Errorf("", "a foreign key spells the name of its table otherwise than the server; drop the key and add it again")
	}
	return w, w.plan.Err
}

// foresee locks and returns the rows at home that the server's own cascades will delete along with some others.
func (w write) foresee(ctx context.Context, deleted rowChanges) ([]rowChanges, error) {
	all, seen := []rowChanges{deleted}, map[string]bool{}
	for i := 0; i < len(all); i++ {
		for _, k := range w.catalog.NativeKeysTo(all[i].table) {
			disturbs := k.OnDelete == catalog.SetNull && w.catalog.Disturbs(k, k.OnDelete)
			if !disturbs && (k.OnDelete != catalog.Cascade || !w.isParent(k.Table)) {
				continue
			}
			olds, _ := all[i].differing(k.References)
			olds = slices.DeleteFunc(olds, func(t tuple) bool {
				name := k.Name + "\x00" + k.Table + fingerprint(t)
				defer func() { seen[name] = true }()
				return seen[name] || !refers(t)
			})
			next := rowChanges{table: k.Table, columns: union(k.Columns, w.tracked(k.Table, false))}
			m, err := w.childMatch(ctx, k)
			if err != nil {
				return nil, err
			}
			rows, err := w.readWhere(ctx, k.Table, next.columns, m.reached(olds))
			if rows != nil && err == nil {
				err = w.scan.unaffected(append(slices.Clip(w.path), k), nil)
			}
			switch next.before = rows; {
			case err != nil:
				return nil, err
			case rows != nil && disturbs:
				return nil, errNative(k)
			case rows != nil:
				all = append(all, next)
			}
		}
	}
	return all[1:], nil
}

func errNative(k catalog.ForeignKey) error {
	return refusal.Statement.Errorf(k.Parent, "the server's foreign key %s would change columns of %s "+
		"that a key across databases depends on; change those rows first, with an UPDATE of their own", k.Name, k.Table)
}

// describeUpdate shows the checks and actions that some assignments can call for.
func (w write) describeUpdate(table string, set []parse.Assignment) []operator.Description {
	nodes := w.describeActions(table, func(columns []string) bool { return assigns(set, columns) }, nil)
	for _, k := range w.ownKeys(table, set) {
		nodes = append(nodes, operator.Description{Text: checking(k)})
	}
	return nodes
}

// describeActions shows what follows from an update of some columns or, if updates is nil, from a delete.
func (w write) describeActions(table string, updates func([]string) bool, path []catalog.ForeignKey) (nodes []operator.Description) {
	for _, k := range slices.Concat(w.catalog.NativeKeysTo(table), w.catalog.KeysTo(table)) {
		action, verb := k.OnDelete, "delete"
		if updates != nil {
			action, verb = k.OnUpdate, "update"
		}
		if updates != nil && !updates(k.References) {
			continue
		}
		children := fmt.Sprintf("the children in %s (%s)", k.Table, strings.Join(k.Columns, ", "))
		node := operator.Description{Text: fmt.Sprintf("Restrict %s: look for %s", k.Name, children)}
		next := func(columns []string) bool { return len(union(columns, k.Columns)) < len(columns)+len(k.Columns) }
		switch {
		case k.Native:
			node.Text = fmt.Sprintf("Follow the server's own key %s to %s", k.Name, children)
		case action == catalog.Cascade:
			node.Text = fmt.Sprintf("Cascade %s: %s %s", k.Name, verb, children)
		case action == catalog.SetNull:
			node.Text = fmt.Sprintf("Set NULL %s: update %s", k.Name, children)
		}
		if updates == nil && action == catalog.Cascade {
			next = nil
		}
		if action.Changes() && !slices.ContainsFunc(path, k.Same) {
			node.Inputs = w.describeActions(k.Table, next, append(slices.Clip(path), k))
		}
		nodes = append(nodes, node)
	}
	return nodes
}
