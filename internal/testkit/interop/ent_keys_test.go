package interop

import (
	"fmt"
	"testing"

	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"
	"entgo.io/ent/dialect/sql/schema"
	"entgo.io/ent/dialect/sql/sqlgraph"
	"entgo.io/ent/schema/field"
)

func TestEntManagesForeignKeys(t *testing.T) {
	onBoth(t, func(s site) {
		changes := 0
		create := func(onDelete schema.ReferenceOption) {
			orders := entOrders()
			columns := []*schema.Column{{Name: "id", Type: field.TypeInt64, Increment: true}, {Name: "order_id", Type: field.TypeInt64}}
			notes := &schema.Table{Name: "notes", Columns: columns, PrimaryKey: columns[:1], ForeignKeys: []*schema.ForeignKey{
				{Symbol: "notes_orders", Columns: columns[1:], RefTable: orders, RefColumns: orders.PrimaryKey, OnDelete: onDelete},
			}}
			m, err := schema.NewMigrate(entsql.OpenDB(dialect.MySQL, s.ddl), schema.WithApplyHook(countChanges(&changes)))
			s.ok(err)
			s.ok(m.Create(ctx, orders, notes))
		}
		create(schema.NoAction)
		create(schema.Cascade)
		made := changes
		if create(schema.Cascade); changes != made {
			s.Errorf("a migration with nothing to do made %d changes", changes-made)
		}
		order := entOrder(0, 7, 100)
		s.ok(sqlgraph.CreateNode(ctx, entsql.OpenDB(dialect.MySQL, s.db), order))
		insert := fmt.Sprintf("INSERT INTO notes (order_id) VALUES (%d)", order.ID.Value)
		s.ok(failure(s.db.Exec(insert)))
		s.ok(failure(s.db.Exec("DELETE FROM orders")))
		s.want("[[0]]", "SELECT COUNT(*) FROM notes")
		if err := failure(s.db.Exec(insert)); !sqlgraph.IsForeignKeyConstraintError(err) {
			s.Errorf("an orphan: got %v", err)
		}
	})
}
