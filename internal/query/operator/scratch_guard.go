package operator

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// replay is the change of some rows in place, which a Guard can take apart.
type replay struct {
	run     *scratchRun
	table   *ScratchTable
	images  [][]driver.Value
	deletes bool
}

// changeGuarded is change, through the table's Guard if it has one.
func (s *scratchRun) changeGuarded(ctx context.Context, t *ScratchTable, images [][]driver.Value, deletes bool) (int64, error) {
	if t.Guard == nil {
		return s.change(ctx, t, images, deletes)
	}
	unique := t.Blueprint.ReadBy(t.Keys...)
	if t.Target.Router.Plan.Statement.Ignore && s.env.Dialect.ForeignKeys().IgnoreSkips && !deletes && t.Rows.Table.Len() > 1 &&
		slices.ContainsFunc(t.Assigned, func(column int) bool { return slices.Contains(unique, column) }) {
		return 0, refusal.Statement.Errorf(t.name(), "IGNORE may pass over a row for a foreign key, and so change which unique values "+
			"are free for the next; update one row at a time")
	}
	rows := ChangedRows{Plan: t.Target.Router.Plan, Target: t.Target.Source, Writer: replay{s, t, images, deletes}}
	for _, column := range t.Key {
		rows.Key = append(rows.Key, t.Blueprint.Columns[column].Name)
	}
	for _, image := range images {
		var before, after []driver.Value
		for _, name := range rows.Key {
			before, after = append(before, t.value(name, t.found(image))), append(after, t.value(name, image))
		}
		rows.Before, rows.After = append(rows.Before, before), append(rows.After, after)
	}
	var o outcome
	err := o.run(ctx, s.env, t.Guard.Change(rows))
	return o.affected, err
}

// Write implements RowWriter.
func (r replay) Write(members []int) (Operator, error) {
	r.images = pick(r.images, members)
	return r, nil
}

// Run implements Operator.
func (r replay) Run(ctx context.Context, _ *Env) (Result, error) {
	affected, err := r.run.change(ctx, r.table, r.images, r.deletes)
	return Result{Write: Written{Affected: affected}}, err
}

// Describe implements Operator.
func (r replay) Describe() (Description, error) {
	return Description{Text: "Store the rows of " + r.table.name()}, nil
}

// Batch implements BatchWriter.
func (a added) Batch(images [][]driver.Value) (Operator, error) {
	if len(images) == 0 {
		return replay{table: a.table}, nil // which is only described
	}
	return a.insert(images), nil
}

// guarded is insert, through the table's Guard if it has one.
func (a added) guarded(images [][]driver.Value) Operator {
	t := a.table
	if t.Guard == nil {
		return a.insert(images)
	}
	rows := InsertedRows{Writer: Picked{images, a}, Values: make([][]driver.Value, len(images))}
	for i, column := range t.Blueprint.Columns {
		rows.Columns = append(rows.Columns, column.Name)
		for n, image := range images {
			rows.Values[n] = append(rows.Values[n], t.Blueprint.Value(i, image[i]))
		}
	}
	return t.Guard.Insert(rows)
}

// describeGuards shows what the targets' guards do as the difference is stored.
func (s Scratch) describeGuards(run Description) (Description, error) {
	whole := Description{Inputs: []Description{run}}
	for _, t := range s.Targets {
		var guard Operator
		switch {
		case t.Guard == nil:
			continue
		case t.Replays:
			guard = t.Guard.Change(ChangedRows{Target: t.Target.Source, Writer: replay{table: t}})
		default:
			guard = added{table: t}.guarded(nil)
		}
		described, err := guard.Describe()
		if err != nil {
			return whole, err
		}
		whole.Inputs = append(whole.Inputs, described)
	}
	if len(whole.Inputs) == 1 {
		return run, nil
	}
	return whole, nil
}
