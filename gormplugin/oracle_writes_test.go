package gormplugin_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// write is an operation whose result is its count of affected rows.
func write(name string, do func(db *gorm.DB, d *shop) *gorm.DB) operation {
	return operation{name, func(db *gorm.DB, d *shop) (any, error) {
		result := do(db, d)
		return result.RowsAffected, result.Error
	}}
}

// change is an operation that also returns the value that it gave to GORM.
func change[T any](name string, value func(d *shop) T, do func(db *gorm.DB, value *T) *gorm.DB) operation {
	return operation{name, func(db *gorm.DB, d *shop) (any, error) {
		v := value(d)
		result := do(db, &v)
		return []any{v, result.RowsAffected}, result.Error
	}}
}

// effect is an operation that is judged by the rows that it leaves.
func effect(name string, do func(db *gorm.DB, d *shop) error) operation {
	return operation{name, func(db *gorm.DB, d *shop) (any, error) { return nil, do(db, d) }}
}

func failure(name string, want error, do func(db *gorm.DB, d *shop) error) operation {
	return operation{name, func(db *gorm.DB, d *shop) (any, error) { return expect(do(db, d), want) }}
}

// newOrders has an order for each of nine users, who lie in all databases.
func newOrders(*shop) []Order {
	all := make([]Order, 9)
	for i := range all {
		all[i] = Order{Code: fmt.Sprint("new", i), UserID: int64(i + 1), Amount: int64(i)}
	}
	return all
}

func withItems(d *shop) []Order {
	all := newOrders(d)
	for i := range all {
		all[i].Items = []Item{{Code: fmt.Sprint("a", i)}, {Code: fmt.Sprint("b", i)}}
	}
	return all
}

func edited(d *shop) []Order {
	all := slices.Clone(d.orders[10:40])
	for i := range all {
		all[i].Amount += 1000
	}
	return all
}

func firstNew(d *shop) Order                   { return withItems(d)[4] }
func old(i int) func(d *shop) Order            { return func(d *shop) Order { return d.orders[i] } }
func create[T any](db *gorm.DB, v *T) *gorm.DB { return db.Create(v) }
func save[T any](db *gorm.DB, v *T) *gorm.DB   { return db.Save(v) }

func createNew(tx *gorm.DB, d *shop) error {
	all := withItems(d)
	return tx.Create(&all).Error
}

var writes = []operation{
	// Create.
	change("Create", func(d *shop) Order { return newOrders(d)[0] }, create),
	change("Create a batch", newOrders, create),
	change("Create with children", firstNew, create),
	change("Create a batch with children", withItems, create),
	change("Create with every kind of association", func(d *shop) Order {
		return Order{
			Code: "new", User: &User{ID: 50, Code: "user50"}, Receipt: &Receipt{Code: "receipt"},
			Items: []Item{{Code: "a"}, {Code: "b"}}, Tags: []Tag{d.tags[0]},
		}
	}, create),
	change("Create an unsharded owner with its orders", func(d *shop) User {
		return User{ID: 50, Code: "user50", Orders: withItems(d)}
	}, create),
	change("Create a child of an old parent", func(d *shop) Item { return Item{Code: "late", OrderID: d.orders[0].ID} }, create),
	change("CreateInBatches", withItems, func(db *gorm.DB, all *[]Order) *gorm.DB { return db.CreateInBatches(all, 4) }),
	change("Create with Select", newOrders, func(db *gorm.DB, all *[]Order) *gorm.DB { return db.Select("Code", "UserID").Create(all) }),
	change("Create without associations", firstNew, func(db *gorm.DB, o *Order) *gorm.DB { return db.Omit(clause.Associations).Create(o) }),
	write("Create from a map, with an expression", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Create(mapped{"Code": "new", "UserID": 3, "Amount": gorm.Expr("? + ?", 1, 2)})
	}),
	write("Create from maps, with no model", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Table("orders").Create([]mapped{{"code": "a", "user_id": 1}, {"code": "b", "user_id": 2}, {"code": "c", "user_id": 3}})
	}),
	write("a raw INSERT", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Exec("INSERT INTO orders (code, user_id) VALUES (?, ?), ('b', 2), ('c', ?)", "a", 1, 3)
	}),
	write("INSERT from SELECT", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Exec("INSERT INTO receipts (code, order_id) SELECT code, id FROM orders WHERE user_id = ?", 2)
	}),
	change("FirstOrCreate finds", func(*shop) Order { return Order{} }, func(db *gorm.DB, o *Order) *gorm.DB {
		return db.Where(Order{UserID: 3}).Assign(Order{Amount: 999}).FirstOrCreate(o)
	}),
	change("FirstOrCreate creates", func(*shop) Order { return Order{} }, func(db *gorm.DB, o *Order) *gorm.DB {
		return db.Where(Order{UserID: 11}).Attrs(Order{Code: "new"}).FirstOrCreate(o)
	}),

	// Upserts.
	change("Save a new row", firstNew, save),
	change("Save a changed row", func(d *shop) Order { return edited(d)[0] }, save),
	change("Save a row whose ID is absent", func(d *shop) Order { o := d.orders[8]; o.ID, o.Code = o.ID+1000, "new"; return o }, save),
	change("Save a batch", edited, save),
	effect("Save old and new rows together", func(db *gorm.DB, d *shop) error {
		all := append(edited(d), newOrders(d)...)
		return db.Save(&all).Error
	}),
	effect("DoNothing", func(db *gorm.DB, d *shop) error {
		all := edited(d)
		all[3].ID, all[3].Code = all[3].ID+1000, "new"
		return db.Clauses(clause.OnConflict{DoNothing: true}).Create(&all).Error
	}),
	change("an upsert of some columns", edited, func(db *gorm.DB, all *[]Order) *gorm.DB {
		return db.Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "id"}},
			DoUpdates: clause.AssignmentColumns([]string{"amount"})}).Create(all)
	}),
	change("an upsert with an expression", edited, func(db *gorm.DB, all *[]Order) *gorm.DB {
		add := clause.Assignments(mapped{"amount": gorm.Expr("amount + ?", 7)})
		return db.Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "id"}}, DoUpdates: add}).Create(all)
	}),
	effect("FullSaveAssociations", func(db *gorm.DB, d *shop) error {
		var o Order
		if err := db.Preload("Items", byID).First(&o, d.orders[3].ID).Error; err != nil {
			return err
		}
		o.Items[1].Quantity, o.Items = 99, append(o.Items, Item{Code: "new"})
		return db.Session(&gorm.Session{FullSaveAssociations: true}).Save(&o).Error
	}),

	// Update.
	change("Update", old(9), func(db *gorm.DB, o *Order) *gorm.DB { return db.Model(o).Update("status", "lost") }),
	change("Updates from a struct", old(9), func(db *gorm.DB, o *Order) *gorm.DB {
		return db.Model(o).Updates(Order{Status: "lost", Amount: 1})
	}),
	change("Updates of every column", func(d *shop) Order {
		return edited(d)[1]
	}, func(db *gorm.DB, o *Order) *gorm.DB { return db.Select("*").Updates(o) }),
	write("Updates from a map, by key", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Where("user_id = ?", 5).Updates(mapped{"note": nil, "amount": gorm.Expr("amount * ? + 1", 2)})
	}),
	write("Update by IDs", func(db *gorm.DB, d *shop) *gorm.DB {
		return orders(db).Where(d.ids(0, 1, 2, 29, 58)).Update("status", "lost")
	}),
	write("Update a slice", func(db *gorm.DB, d *shop) *gorm.DB { return db.Model(edited(d)).Update("city", "Oslo") }),
	write("UpdateColumn everywhere", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Where("status = ?", "open").UpdateColumn("amount", -1)
	}),
	write("Update nothing", func(db *gorm.DB, _ *shop) *gorm.DB { return orders(db).Where("id = ?", 7).Update("amount", 1) }),
	write("a global Update", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Session(&gorm.Session{AllowGlobalUpdate: true}).Model(&Item{}).Update("quantity", 0)
	}),
	write("Update with a limit", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Where("status = ?", "paid").Order("amount DESC, id").Limit(3).Update("status", "lost")
	}),
	write("Update by a subquery", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Model(&Item{}).Where("order_id IN (?)", orders(db).Select("id").Where("status = ?", "sent")).Update("quantity", 0)
	}),
	write("Update an unsharded row from a sharded subquery", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Model(&User{ID: 2}).Update("credit", orders(db).Select("SUM(amount)").Where("user_id = ?", 2))
	}),
	write("Update the key to itself", func(db *gorm.DB, d *shop) *gorm.DB {
		return db.Model(d.order(9)).Update("user_id", d.orders[9].UserID)
	}),
	write("Update the key of many rows", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Where("amount > ?", 50).Update("user_id", 1)
	}),
	{"Update with Returning", func(db *gorm.DB, _ *shop) (any, error) {
		var changed []Order
		err := db.Model(&changed).Clauses(clause.Returning{}).Where("amount > ?", 150).Update("city", "Oslo").Error
		var codes []string
		for _, o := range changed {
			codes = append(codes, o.Code+o.City)
		}
		return anyOrder(codes), err
	}},
	write("a raw UPDATE", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Exec("UPDATE items SET quantity = quantity + 1 WHERE sku = ?", "ant")
	}),
	failure("Update with no condition", gorm.ErrMissingWhereClause, func(db *gorm.DB, _ *shop) error {
		return orders(db).Update("amount", 0).Error
	}),

	// Delete.
	change("soft Delete", old(9), func(db *gorm.DB, o *Order) *gorm.DB { return db.Delete(o) }),
	write("soft Delete by IDs", func(db *gorm.DB, d *shop) *gorm.DB { return db.Delete(&Order{}, d.ids(0, 1, 2, 6, 58)) }),
	write("restore soft-deleted rows", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Unscoped().Where("deleted_at IS NOT NULL").Update("deleted_at", nil)
	}),
	write("Delete for good", func(db *gorm.DB, d *shop) *gorm.DB {
		return db.Unscoped().Select(clause.Associations).Delete(d.order(9))
	}),
	write("Delete a slice", func(db *gorm.DB, d *shop) *gorm.DB { return db.Delete(slices.Clone(d.items[5:50])) }),
	write("Delete by a condition", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Where("quantity < ?", 3).Delete(&Item{}) }),
	write("Delete with a limit", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Where("sku = ?", "bee").Order("id").Limit(7).Delete(&Item{})
	}),
	write("Delete with associations", func(db *gorm.DB, d *shop) *gorm.DB {
		return db.Select("Items", "Receipt", "Tags").Delete(d.order(39))
	}),
	{"Delete with Returning", func(db *gorm.DB, _ *shop) (any, error) {
		var gone []Item
		err := db.Clauses(clause.Returning{Columns: []clause.Column{{Name: "code"}}}).Where("quantity = ?", 5).Delete(&gone).Error
		return anyOrder(gone), err
	}},

	// Association mode.
	effect("Append children", func(db *gorm.DB, d *shop) error {
		return db.Model(d.order(1)).Association("Items").Append(&Item{Code: "a"}, &Item{Code: "b"})
	}),
	effect("Append to an unsharded owner", func(db *gorm.DB, _ *shop) error {
		return db.Model(&User{ID: 4}).Association("Orders").Append(&Order{Code: "new"})
	}),
	effect("Append many2many", func(db *gorm.DB, d *shop) error {
		return db.Model(d.order(0)).Association("Tags").Append(&Tag{Code: "new"})
	}),
	effect("Replace children", func(db *gorm.DB, d *shop) error {
		return db.Model(d.order(3)).Association("Items").Replace(&Item{Code: "a"})
	}),
	effect("Replace has-one", func(db *gorm.DB, d *shop) error {
		return db.Model(d.order(3)).Association("Receipt").Replace(&Receipt{Code: "a"})
	}),
	effect("Replace many2many", func(db *gorm.DB, d *shop) error {
		return db.Model(d.order(5)).Association("Tags").Replace(slices.Clone(d.tags[2:]))
	}),
	effect("Delete a child from its parent", func(db *gorm.DB, d *shop) error {
		return db.Model(d.order(1)).Association("Items").Delete(&Item{ID: d.items[0].ID})
	}),
	effect("Clear children for good", func(db *gorm.DB, d *shop) error {
		return db.Model(d.order(7)).Association("Items").Unscoped().Clear()
	}),

	// Transactions and failures.
	effect("a transaction over all databases", func(db *gorm.DB, d *shop) error {
		return db.Transaction(func(tx *gorm.DB) error {
			return errors.Join(tx.Model(&User{ID: 3}).Update("credit", gorm.Expr("credit - ?", 10)).Error, createNew(tx, d))
		})
	}),
	{"a transaction reads its own writes", func(db *gorm.DB, d *shop) (any, error) {
		var codes []string
		err := db.Transaction(func(tx *gorm.DB) error {
			return errors.Join(createNew(tx, d), orders(tx).Where("amount < ?", 10).Order("code").Pluck("code", &codes).Error)
		})
		return codes, err
	}},
	failure("a transaction that fails", errHook, func(db *gorm.DB, d *shop) error {
		return db.Transaction(func(tx *gorm.DB) error { return cmp.Or(createNew(tx, d), errHook) })
	}),
	effect("a nested transaction that fails", func(db *gorm.DB, d *shop) error {
		return db.Transaction(func(tx *gorm.DB) error {
			before := tx.Create(&Order{Code: "before", UserID: 1}).Error
			_, nested := expect(tx.Transaction(func(tx *gorm.DB) error { return cmp.Or(createNew(tx, d), errHook) }), errHook)
			return errors.Join(before, nested, tx.Create(&Order{Code: "after", UserID: 2}).Error)
		})
	}),
	effect("Begin, SavePoint and RollbackTo", func(db *gorm.DB, d *shop) error {
		tx := db.Begin()
		return errors.Join(tx.Delete(d.order(1)).Error, tx.SavePoint("here").Error, createNew(tx, d), tx.RollbackTo("here").Error,
			tx.Commit().Error)
	}),
	effect("a prepared transaction", func(db *gorm.DB, d *shop) error {
		return db.Session(&gorm.Session{PrepareStmt: true}).Transaction(func(tx *gorm.DB) error {
			return errors.Join(createNew(tx, d), tx.Transaction(func(tx *gorm.DB) error {
				return tx.Delete(&Order{}, d.ids(1, 2, 3)).Error
			}))
		})
	}),
	failure("AfterCreate fails", errHook, func(db *gorm.DB, d *shop) error {
		all := withItems(d)
		all[8].Status = "fail after create"
		return db.Create(&all).Error
	}),
	failure("a child's BeforeCreate fails", errHook, func(db *gorm.DB, d *shop) error {
		all := withItems(d)
		all[8].Items[1].SKU = "fail"
		return db.Create(&all).Error
	}),
	failure("AfterUpdate fails", errHook, func(db *gorm.DB, d *shop) error {
		return db.Model(d.order(2)).Update("status", "fail after update").Error
	}),
	failure("AfterDelete fails", errHook, func(db *gorm.DB, d *shop) error {
		return db.Select("Items").Delete(&Order{ID: d.orders[3].ID, Status: "fail after delete"}).Error
	}),
	failure("a duplicate ID", gorm.ErrDuplicatedKey, func(db *gorm.DB, d *shop) error { return db.Create(d.order(4)).Error }),
	failure("a batch with a duplicate, and no transaction", gorm.ErrDuplicatedKey, func(db *gorm.DB, d *shop) error {
		return db.Session(&gorm.Session{SkipDefaultTransaction: true}).Create(append(newOrders(d), d.orders[4])).Error
	}),
	effect("a transaction goes on after half a statement", func(db *gorm.DB, d *shop) error {
		return db.Transaction(func(tx *gorm.DB) error {
			first := tx.Create(&Order{Code: "x", UserID: 1}).Error
			_, second := expect(tx.Create(append(newOrders(d), d.orders[4])).Error, gorm.ErrDuplicatedKey)
			return errors.Join(first, second)
		})
	}),

	// The generic API.
	{"generic Create", func(db *gorm.DB, d *shop) (any, error) {
		o, result := firstNew(d), gorm.WithResult()
		err := gorm.G[Order](db, result).Create(background, &o)
		return []any{o, result.RowsAffected}, err
	}},
	{"generic Update", func(db *gorm.DB, _ *shop) (any, error) {
		return gorm.G[Item](db).Where("quantity > ?", 2).Update(background, "sku", "dog")
	}},
	{"generic Delete", func(db *gorm.DB, _ *shop) (any, error) {
		return gorm.G[Item](db).Where("sku = ?", "cat").Delete(background)
	}},
}
