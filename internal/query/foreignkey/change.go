package foreignkey

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// planChange guards an UPDATE or a DELETE, unless it only gives children values that are known.
func (w write) planChange(ctx context.Context) (operator.Operator, error) {
	stmt, table := w.plan.Statement, nameOf(w.plan.Write.Targets[0])
	switch {
	case !slices.ContainsFunc(w.plan.Write.Targets, w.Covers):
		return logical{w.Engine, w.request}, nil
	case stmt.Replace && w.isParent(table):
		return nil, refusal.Statement.Errorf(table, "UPDATE OR REPLACE may delete rows that a foreign key refers to; "+
			"delete those first, and use a plain UPDATE")
	case w.skips() && w.plan.Root.Limit != nil:
		return nil, refusal.Statement.Errorf(table, "a row that IGNORE passes over for a foreign key would not count towards the LIMIT; "+
			"leave out one of the two")
	case stmt.Change.Delete || len(w.plan.Root.From) > 1 || assigns(stmt.Change.Set, w.tracked(table, false)):
		return guarded{w}, nil
	}
	op := checked{Statement: w.Statement, input: logical{w.Engine, w.request}, otherwise: guarded{w}}
	for _, k := range w.ownKeys(table, stmt.Change.Set) {
		t, known, err := w.assigned(ctx, k)
		if !known {
			return guarded{w}, err
		}
		op.needs = append(op.needs, need{k, []tuple{t}})
	}
	return op, nil
}

// ownKeys lists the keys of a table that some assignments concern. That whose action the write carries out needs no check.
func (w write) ownKeys(table string, set []parse.Assignment) []catalog.ForeignKey {
	return slices.DeleteFunc(w.catalog.KeysFrom(table), func(k catalog.ForeignKey) bool {
		return !assigns(set, k.Columns) || len(w.path) > 0 && k.Same(w.path[len(w.path)-1])
	})
}

// assigned returns the values that an UPDATE gives every column of a key.
func (w write) assigned(ctx context.Context, k catalog.ForeignKey) (t tuple, known bool, err error) {
	for _, column := range k.Columns {
		value := lastValue(w.plan.Statement.Change.Set, column)
		if value == nil {
			return nil, false, nil
		}
		v, known := w.value(value)
		if !known {
			return nil, false, nil
		}
		if v, err = w.stored(ctx, k.Table, column, v); err != nil {
			return nil, false, err
		}
		t = append(t, v)
	}
	return t, true, nil
}

// lastValue is what a column is given in the end, or nil.
func lastValue(set []parse.Assignment, column string) *parse.Expr {
	for _, a := range slices.Backward(set) {
		if strings.EqualFold(a.Column.Name, column) {
			return a.Value
		}
	}
	return nil
}

// Change implements operator.Guard.
func (w write) Change(rows operator.ChangedRows) operator.Operator {
	if w.path == nil && w.rules().ActsAsItScans {
		w.scan = scanOf(rows)
	}
	return changing{write: w, rows: rows, table: nameOf(rows.Target), deletes: w.plan.Statement.Change.Delete}
}

// changing updates or deletes rows that are locked, and reacts to what has changed.
type changing struct {
	write
	rows    operator.ChangedRows
	table   string
	deletes bool
}

// Run implements operator.Operator.
func (c changing) Run(ctx context.Context, env *operator.Env) (operator.Result, error) {
	var total operator.Total
	for _, members := range c.groups() {
		var part operator.Part
		done, err := c.unlessSkipped(ctx, func() (err error) {
			part, err = c.change(ctx, env, members)
			return err
		})
		if done && err == nil {
			err = total.Add(env, part, 0)
		} else if n, _ := part.Rows(); !done && n > 0 && !c.deletes && c.FoundRows {
			total.Found()
		}
		if err != nil {
			return operator.Result{}, err
		}
	}
	return total.Result(env), nil
}

// groups says which rows are written together. A server takes one at a time, and so must we wherever that shows.
func (c changing) groups() [][]int {
	before, after := c.rows.Before, c.rows.After
	order := make([]int, len(before))
	for i := range order {
		order[i] = i
	}
	rekeys := !c.deletes && !slices.EqualFunc(before, after, func(a, b tuple) bool { return fingerprint(a) == fingerprint(b) })
	switch {
	case len(order) < 2:
		return [][]int{order}
	case !rekeys && !c.skips() && !c.dependsOnOrder():
		return slices.Collect(slices.Chunk(order, tuplesAtOnce))
	case c.plan.Root.OrderBy == nil:
		slices.SortStableFunc(order, func(i, j int) int { return slices.CompareFunc(before[i], before[j], compareIntegers) })
	}
	if rekeys {
		order = vacatingFirst(order, before, after)
	}
	return slices.Collect(slices.Chunk(order, 1))
}

func compareIntegers(a, b driver.Value) int {
	x, _ := catalog.Integer(a)
	y, _ := catalog.Integer(b)
	return cmp.Compare(x, y)
}

// vacatingFirst keeps an order, except that a row which takes the old value of another comes after that.
func vacatingFirst(order []int, before, after []tuple) (sorted []int) {
	holders := map[string]int{}
	for _, i := range order {
		holders[fingerprint(before[i])] = i
	}
	placed := map[int]bool{}
	for _, i := range order {
		chain := len(sorted)
		for ok := true; ok && !placed[i]; i, ok = holders[fingerprint(after[i])] {
			sorted, placed[i] = append(sorted, i), true
		}
		slices.Reverse(sorted[chain:])
	}
	return sorted
}

// dependsOnOrder reports whether what the statement does to one row can decide what becomes of another.
func (c changing) dependsOnOrder() bool {
	if !c.deletes {
		own := c.ownKeys(c.table, c.plan.Statement.Change.Set)
		return assigns(c.plan.Statement.Change.Set, c.tracked(c.table, false)) &&
			slices.ContainsFunc(own, func(k catalog.ForeignKey) bool { return strings.EqualFold(k.Parent, c.table) })
	}
	deleted, changed, restricting, returns := []string{c.table}, []string{c.table}, []string{}, false
	for i := 0; i < len(deleted); i++ {
		for _, k := range c.catalog.KeysTo(deleted[i]) {
			switch {
			case k.OnDelete == catalog.Cascade:
				deleted, changed = union(deleted, []string{k.Table}), append(changed, k.Table)
				returns = returns || strings.EqualFold(k.Table, c.table)
			case k.OnDelete == catalog.SetNull:
				changed = append(changed, k.Table)
			case !c.waits(k.OnDelete):
				restricting = append(restricting, k.Table)
			}
		}
	}
	// A row that a cascade has deleted before its turn does not count.
	return returns && c.path == nil || slices.ContainsFunc(restricting, func(table string) bool { return position(changed, table) >= 0 })
}

func pick(tuples []tuple, members []int) []tuple {
	picked := make([]tuple, len(members))
	for i, member := range members {
		picked[i] = tuples[member]
	}
	return picked
}

// change writes a group of rows between two readings of them.
func (c changing) change(ctx context.Context, env *operator.Env, members []int) (part operator.Part, err error) {
	key, before := c.rows.Key, pick(c.rows.Before, members)
	tracked := c.tracked(c.table, !c.deletes || len(c.selfRestricting(c.table)) > 0)
	changes := rowChanges{table: c.table, columns: union(key, tracked), before: before}
	if len(changes.columns) > len(key) || !c.deletes {
		if changes.before, err = c.read(ctx, c.table, changes.columns, key, before); err != nil {
			return part, err
		}
	}
	var cascaded []rowChanges
	if c.deletes {
		if cascaded, err = c.foresee(ctx, changes); err != nil {
			return part, err
		}
	}
	start := c.Session.Writes()
	if part, err = operator.RunPart(ctx, env, c.rows.Writer, members); err != nil {
		return part, err
	}
	switch n, known := part.Rows(); {
	case n > int64(len(changes.before)):
		return part, errUnfound(c.rows.Target)
	case n == 0 && known && c.skips() && len(members) > 0:
		return part, errSkipped
	case n == 0 && known:
		return part, nil
	case !c.deletes:
		if err := c.readAfter(ctx, &changes, members); err != nil {
			return part, err
		}
	}
	cascaded = append(cascaded, changes)
	if err := c.withdraw(ctx, env, cascaded); err != nil {
		return part, err
	}
	written := c.Session.Writes()
	for _, each := range cascaded {
		if err := c.react(ctx, each); err != nil {
			return part, err
		}
	}
	// If a commit stops halfway, it is then parents that are left without children.
	c.Session.PreferOrder(c.Session.Writes().Since(written), written.Since(start))
	return part, nil
}

// readAfter looks under the old keys first. A row that IGNORE has passed over may count as found, and its new key is another row's.
// withdraw takes lost parents out of the copies of reference tables, where children's writers look for them and lock them.
func (c changing) withdraw(ctx context.Context, env *operator.Env, all []rowChanges) error {
	for _, changes := range all {
		for _, k := range c.catalog.KeysTo(changes.table) {
			olds, _ := changes.differing(k.References)
			for condition, args := range matching(k.References, olds) {
				if err := env.Withdraw(ctx, k.Parent, condition, args); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (c changing) readAfter(ctx context.Context, changes *rowChanges, members []int) error {
	after, err := c.read(ctx, c.table, changes.columns, c.rows.Key, pick(c.rows.Before, members))
	if after == nil && err == nil {
		after, err = c.read(ctx, c.table, changes.columns, c.rows.Key, pick(c.rows.After, members))
	}
	if err == nil && !changes.pair(len(c.rows.Key), after) {
		err = errUnfound(c.rows.Target)
	}
	return err
}

func errUnfound(target *plan.Source) error {
	return refusal.Value.Errorf(nameOf(target), "its foreign keys need each changed row to be found by its primary key, and one was not; "+
		"give the table a primary key of integers, text or bytes, and assign it values of its own type")
}

// Describe implements operator.Operator.
func (c changing) Describe() (operator.Description, error) {
	write, err := c.rows.Writer.Write(nil)
	if err != nil {
		return operator.Description{}, err
	}
	d, err := write.Describe()
	inputs := []operator.Description{d}
	if c.deletes {
		inputs = append(inputs, c.describeActions(c.table, nil, nil)...)
	} else {
		inputs = append(inputs, c.describeUpdate(c.table, c.plan.Statement.Change.Set)...)
	}
	return operator.Description{Text: "Foreign keys: write, and follow what has changed", Inputs: inputs}, err
}
