package interop

import (
	"cmp"
	"context"
	"testing"

	"ariga.io/atlas/sql/migrate"
	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"
	"entgo.io/ent/dialect/sql/schema"
	"entgo.io/ent/dialect/sql/sqlgraph"
	"entgo.io/ent/schema/field"
)

// The test calls ent's runtime as a generated client does.

func entOrders(more ...*schema.Column) *schema.Table {
	columns := append([]*schema.Column{
		{Name: "id", Type: field.TypeInt64, Increment: true},
		{Name: "user_id", Type: field.TypeInt64},
		{Name: "total", Type: field.TypeInt64, Default: 0},
	}, more...)
	return &schema.Table{
		Name: "orders", Columns: columns, PrimaryKey: columns[:1], Indexes: []*schema.Index{{Name: "order_user_id", Columns: columns[1:2]}},
	}
}

func entOrder(id, user, total int64) *sqlgraph.CreateSpec {
	spec := sqlgraph.NewCreateSpec("orders", sqlgraph.NewFieldSpec("id", field.TypeInt64))
	if id != 0 {
		spec.ID.Value = id
	}
	spec.SetField("user_id", field.TypeInt64, user)
	spec.SetField("total", field.TypeInt64, total)
	return spec
}

func TestEnt(t *testing.T) {
	onBoth(t, func(s site) {
		db, changes := entsql.OpenDB(dialect.MySQL, s.db), 0
		create := func(more ...*schema.Column) error {
			m, err := schema.NewMigrate(entsql.OpenDB(dialect.MySQL, s.ddl), schema.WithApplyHook(countChanges(&changes)))
			s.ok(err)
			return m.Create(ctx, entOrders(more...))
		}
		s.migratesOnce(func() error { return create() })
		s.migratesOnce(func() error { return create(&schema.Column{Name: "note", Type: field.TypeString, Nullable: true}) })
		if changes != 2 {
			s.Errorf("one table and one column took %d changes", changes)
		}

		one, batch := entOrder(0, 7, 100), []*sqlgraph.CreateSpec{entOrder(0, 7, 101), entOrder(0, 7, 102), entOrder(0, 7, 103)}
		s.ok(sqlgraph.CreateNode(ctx, db, one))
		s.ok(sqlgraph.BatchCreate(ctx, db, &sqlgraph.BatchCreateSpec{Nodes: batch}))
		var spread []*sqlgraph.CreateSpec
		set := make([]int64, len(users))
		for i, user := range users {
			set[i] = s.newID(user)
			spread = append(spread, entOrder(set[i], user, user))
		}
		s.ok(sqlgraph.BatchCreate(ctx, db, &sqlgraph.BatchCreateSpec{Nodes: spread}))
		// A generated client keeps the IDs that were set, whatever the runtime has counted.
		for i, user := range users {
			s.stored(cmp.Or(set[i], spread[i].ID.Value.(int64)), user)
		}
		for _, order := range append(batch, one) {
			s.stored(order.ID.Value.(int64), order.Fields[1].Value.(int64))
		}

		id := sqlgraph.NewFieldSpec("id", field.TypeInt64)
		update := sqlgraph.NewUpdateSpec("orders", nil, id)
		update.AddField("total", field.TypeInt64, 1000)
		update.Predicate = entsql.FieldLT("total", 5)
		s.ok(failure(sqlgraph.UpdateNodes(ctx, db, update)))
		query := sqlgraph.NewQuerySpec("orders", nil, id)
		query.Predicate = entsql.FieldGT("total", 1000)
		n, err := sqlgraph.CountNodes(ctx, db, query)
		if s.ok(err); n != 4 {
			s.Errorf("%d orders were raised", n)
		}
	})
}

func countChanges(n *int) schema.ApplyHook {
	return func(next schema.Applier) schema.Applier {
		return schema.ApplyFunc(func(ctx context.Context, conn dialect.ExecQuerier, plan *migrate.Plan) error {
			*n += len(plan.Changes)
			return next.Apply(ctx, conn, plan)
		})
	}
}
