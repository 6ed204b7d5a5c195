package gormplugin_test

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/idgen"
)

// find is an operation that reads a list in the order that it asks for.
func find[T any](name string, query func(db *gorm.DB, d *shop) *gorm.DB) operation {
	return operation{name, func(db *gorm.DB, d *shop) (any, error) {
		var found []T
		result := query(db, d).Find(&found)
		return []any{found, result.RowsAffected}, result.Error
	}}
}

// findAny is an operation that reads a list in no particular order.
func findAny[T any](name string, query func(db *gorm.DB, d *shop) *gorm.DB) operation {
	return operation{name, func(db *gorm.DB, d *shop) (any, error) {
		var found []T
		err := query(db, d).Find(&found).Error
		return anyOrder(found), err
	}}
}

// into is an operation that fills one value.
func into[T any](name string, query func(db *gorm.DB, d *shop, dest *T) *gorm.DB) operation {
	return operation{name, func(db *gorm.DB, d *shop) (any, error) {
		var dest T
		err := query(db, d, &dest).Error
		if errors.Is(err, gorm.ErrRecordNotFound) {
			return "not found", nil
		}
		return dest, err
	}}
}

func count(name string, query func(db *gorm.DB, d *shop) *gorm.DB) operation {
	return into(name, func(db *gorm.DB, d *shop, n *int64) *gorm.DB { return query(db, d).Count(n) })
}

// table is an operation that reads column names and values as the driver gives them.
func table(name string, query func(db *gorm.DB, d *shop) *gorm.DB) operation {
	return operation{name, func(db *gorm.DB, d *shop) (any, error) {
		rows, err := query(db, d).Rows()
		if err != nil {
			return nil, err
		}
		defer rows.Close()
		columns, err := rows.Columns()
		all := []any{columns}
		for err == nil && rows.Next() {
			values := make([]any, len(columns))
			for i := range values {
				values[i] = new(*string)
			}
			err, all = rows.Scan(values...), append(all, values)
		}
		return all, errors.Join(err, rows.Err())
	}}
}

func anyOrder[T any](values []T) []json.RawMessage {
	var all []json.RawMessage
	for _, v := range values {
		encoded, _ := json.Marshal(v)
		all = append(all, encoded)
	}
	slices.SortFunc(all, func(a, b json.RawMessage) int { return cmp.Compare(string(a), string(b)) })
	return all
}

func byID(db *gorm.DB) *gorm.DB   { return db.Order("id") }
func orders(db *gorm.DB) *gorm.DB { return db.Model(&Order{}) }

const joinItems = "JOIN items ON items.order_id = orders.id"

type (
	brief struct {
		ID     idgen.ID
		Status string
	}
	total struct {
		Status string
		N      int64
		Sum    int64
	}
	mapped = map[string]any
)

var background = context.Background()

var reads = []operation{
	// One row.
	into("First by ID", func(db *gorm.DB, d *shop, o *Order) *gorm.DB { return db.First(o, d.orders[17].ID) }),
	into("First by ID as text", func(db *gorm.DB, d *shop, o *Order) *gorm.DB { return db.First(o, d.orders[17].ID.String()) }),
	into("First by the struct's ID", func(db *gorm.DB, d *shop, o *Order) *gorm.DB { o.ID = d.orders[40].ID; return db.First(o) }),
	into("First by an absent ID", func(db *gorm.DB, d *shop, o *Order) *gorm.DB { return db.First(o, d.orders[17].ID+1000) }),
	into("First by an ID that no table could hold", func(db *gorm.DB, _ *shop, o *Order) *gorm.DB { return db.First(o, 7) }),
	into("First of a soft-deleted row", func(db *gorm.DB, d *shop, o *Order) *gorm.DB { return db.First(o, d.orders[6].ID) }),
	into("First, unscoped", func(db *gorm.DB, d *shop, o *Order) *gorm.DB { return db.Unscoped().First(o, d.orders[6].ID) }),
	into("First of all", func(db *gorm.DB, _ *shop, o *Order) *gorm.DB { return db.First(o) }),
	into("Last of all", func(db *gorm.DB, _ *shop, o *Order) *gorm.DB { return db.Last(o) }),
	into("Last by key", func(db *gorm.DB, _ *shop, o *Order) *gorm.DB { return db.Last(o, "user_id = ?", 4) }),
	into("Take by another column", func(db *gorm.DB, _ *shop, o *Order) *gorm.DB { return db.Take(o, "code = ?", "order33") }),
	into("First into a map", func(db *gorm.DB, d *shop, m *mapped) *gorm.DB { return orders(db).First(m, d.orders[9].ID) }),
	into("FirstOrInit", func(db *gorm.DB, _ *shop, o *Order) *gorm.DB {
		return db.Attrs(Order{Amount: 5}).FirstOrInit(o, Order{UserID: 11})
	}),

	// Conditions.
	findAny[Order]("Find all", func(db *gorm.DB, _ *shop) *gorm.DB { return db }),
	findAny[Order]("Find by IDs", func(db *gorm.DB, d *shop) *gorm.DB { return db.Where(d.ids(1, 2, 3, 30, 59)) }),
	findAny[Order]("Find by no IDs", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Where("id IN ?", []int64{}) }),
	findAny[Order]("Find by key", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Where("user_id = ?", 3) }),
	findAny[Order]("Find by keys", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Where("user_id IN ?", []int{1, 2, 9}) }),
	findAny[Order]("Find by a struct", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Where(&Order{UserID: 2, Status: "paid"}) }),
	findAny[Order]("Find by a map", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Where(mapped{"status": []string{"paid", "sent"}, "note": nil})
	}),
	findAny[Order]("Find by named arguments", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Where("user_id = @n OR amount = @n", sql.Named("n", 10))
	}),
	findAny[Order]("Or", func(db *gorm.DB, d *shop) *gorm.DB {
		return db.Where("id = ?", d.orders[0].ID).Or("status = ?", "paid")
	}),
	findAny[Order]("Not", func(db *gorm.DB, d *shop) *gorm.DB { return db.Not(d.ids(0, 1)) }),
	findAny[Order]("Not key", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Not("user_id = ?", 1) }),
	findAny[Order]("grouped conditions", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Where(db.Where("user_id = ?", 1).Where("amount > ?", 50)).Or(db.Where("user_id = ?", 2).Where("amount < ?", 90))
	}),
	findAny[Order]("tuple IN", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Where("(user_id, status) IN ?", [][]any{{1, "open"}, {2, "paid"}, {5, "sent"}})
	}),
	findAny[Order]("a range of IDs", func(db *gorm.DB, d *shop) *gorm.DB {
		return db.Where("id BETWEEN ? AND ?", d.orders[15].ID, d.orders[41].ID)
	}),
	findAny[Order]("LIKE", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Where("code LIKE ?", "order1%") }),
	findAny[Order]("a backdated row by created_at", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Where("created_at < ?", opening) }),
	findAny[Item]("Find by parent", func(db *gorm.DB, d *shop) *gorm.DB { return db.Where("order_id = ?", d.orders[3].ID) }),
	findAny[Order]("soft-deleted rows", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Unscoped().Where("deleted_at IS NOT NULL") }),

	// Order and limits.
	find[Order]("the newest", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Order("id DESC").Limit(20) }),
	find[Order]("a page", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Order("id").Offset(20).Limit(10) }),
	find[Order]("a page past the end", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Order("id").Offset(200).Limit(10) }),
	find[Order]("a keyset page", func(db *gorm.DB, d *shop) *gorm.DB {
		return db.Where("user_id = ? AND id < ?", 3, d.orders[52].ID).Order("id DESC").Limit(3)
	}),
	find[Order]("Limit 0", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Limit(0) }),
	find[Order]("order by two columns", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Order("amount DESC").Order("id").Limit(25) }),
	find[Order]("order by text", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Order("city, id") }),
	find[Order]("order by a column with NULLs", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Order("note DESC, id") }),
	find[Order]("order by a decimal", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Order("price, id").Offset(5).Limit(30) }),
	find[Order]("order by time", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Order("created_at").Limit(15) }),
	find[Order]("order by an expression with arguments", func(db *gorm.DB, _ *shop) *gorm.DB {
		sentFirst := gorm.Expr("CASE WHEN status = ? THEN 0 ELSE 1 END, amount * price DESC, id", "sent")
		return db.Order(clause.OrderBy{Expression: sentFirst}).Limit(30)
	}),
	find[brief]("order by a column that is not selected", func(db *gorm.DB, _ *shop) *gorm.DB { return orders(db).Order("amount, code") }),

	// Columns.
	find[Order]("Select", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Select("code", "amount").Order("id") }),
	find[Order]("Omit", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Omit("id", "user_id").Order("id") }),
	find[Order]("QueryFields", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Session(&gorm.Session{QueryFields: true}).Order("id") }),
	find[mapped]("Find into maps", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Table("orders").Order("id").Limit(30) }),
	find[brief]("an alias", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Table("orders AS o").Select("o.id, o.status").Where("o.amount > ?", 100).Order("o.id DESC")
	}),
	table("Rows", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Select("code, amount * 2 AS twice, note").Order("twice, id")
	}),
	into("Pluck", func(db *gorm.DB, _ *shop, codes *[]string) *gorm.DB {
		return orders(db).Order("id").Pluck("code", codes)
	}),
	into("Pluck IDs", func(db *gorm.DB, _ *shop, ids *[]idgen.ID) *gorm.DB {
		return orders(db).Where("status = ?", "paid").Order("id DESC").Pluck("id", ids)
	}),
	into("Distinct and Pluck", func(db *gorm.DB, _ *shop, cities *[]string) *gorm.DB {
		return orders(db).Distinct().Order("city").Pluck("city", cities)
	}),
	table("Distinct pairs", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Distinct("status", "note").Order("status, note").Limit(7)
	}),
	into("Raw and Scan", func(db *gorm.DB, _ *shop, b *[]brief) *gorm.DB {
		return db.Raw("SELECT id, status FROM orders WHERE amount >= ? ORDER BY id LIMIT 20, 10", 0).Scan(b)
	}),
	find[Order]("an index hint", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Raw("SELECT /*+ MAX_EXECUTION_TIME(5000) */ * FROM orders USE INDEX (idx_orders_user_id) WHERE user_id = ? ORDER BY id", 5)
	}),

	// Aggregates.
	count("Count", func(db *gorm.DB, _ *shop) *gorm.DB { return orders(db) }),
	count("Count by key", func(db *gorm.DB, _ *shop) *gorm.DB { return orders(db).Where("user_id = ?", 7) }),
	count("Count of nothing", func(db *gorm.DB, _ *shop) *gorm.DB { return orders(db).Where("amount < 0") }),
	count("Count distinct", func(db *gorm.DB, _ *shop) *gorm.DB { return orders(db).Distinct("amount") }),
	count("Count a column", func(db *gorm.DB, _ *shop) *gorm.DB { return orders(db).Select("note") }),
	count("Count groups", func(db *gorm.DB, _ *shop) *gorm.DB { return orders(db).Group("city") }),
	count("Count with a limit", func(db *gorm.DB, _ *shop) *gorm.DB { return orders(db).Order("id").Limit(5) }),
	table("SUM, MIN and MAX", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Select("SUM(amount), SUM(price), MIN(city), MAX(city), MAX(id), MIN(created_at)")
	}),
	table("AVG", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Select("AVG(amount), AVG(price), AVG(DISTINCT amount)")
	}),
	table("aggregates of nothing", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Select("COALESCE(SUM(amount), 0) AS sum, MAX(price), COUNT(*)").Where("amount < 0")
	}),
	find[total]("Group", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Select("status, COUNT(*) AS n, SUM(amount) AS sum").Group("status").Order("status")
	}),
	table("Group and Having", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Select("city, SUM(amount) AS sum").Group("city").Having("COUNT(*) > ?", 7).Order("sum DESC, city")
	}),
	table("the top groups", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Select("user_id, SUM(amount) AS sum, COUNT(DISTINCT status) AS kinds").
			Group("user_id").Order("sum DESC, user_id").Limit(3)
	}),
	table("Group by an expression", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Select("SUBSTR(created_at, 1, 7) AS month, SUM(CASE WHEN status = ? THEN amount ELSE 0 END) AS paid", "paid").
			Group("month").Order("month")
	}),
	table("a window function", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Select("code, ROW_NUMBER() OVER (ORDER BY amount, id) AS place").Order("id")
	}),

	// Associations.
	find[Order]("Preload has-many", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Preload("Items", byID).Order("id") }),
	find[Order]("Preload has-one and belongs-to", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Preload("Receipt").Preload("User").Order("id")
	}),
	find[Order]("Preload many2many", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Preload("Tags", byID).Order("id") }),
	find[Tag]("Preload many2many backwards", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Preload("Orders", byID).Order("id") }),
	find[Item]("Preload a sharded owner", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Preload("Order.User").Order("id").Limit(20) }),
	find[User]("Preload nested, from an unsharded model", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Preload("Orders", byID).Preload("Orders.Items", byID).Order("id")
	}),
	find[Order]("Preload with a condition", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Preload("Items", "quantity > ?", 2, byID).Order("id")
	}),
	into("Preload all associations", func(db *gorm.DB, d *shop, o *Order) *gorm.DB {
		return db.Preload(clause.Associations).First(o, d.orders[1].ID)
	}),
	{"Association Find", func(db *gorm.DB, d *shop) (any, error) {
		var items []Item
		err := db.Model(d.order(7)).Association("Items").Find(&items)
		return anyOrder(items), err
	}},
	{"Association Find of many2many", func(db *gorm.DB, d *shop) (any, error) {
		var tags []Tag
		err := db.Model(d.order(5)).Association("Tags").Find(&tags)
		return anyOrder(tags), err
	}},
	{"Association Find of many2many backwards", func(db *gorm.DB, d *shop) (any, error) {
		var found []Order
		err := db.Model(&Tag{ID: d.tags[1].ID}).Association("Orders").Find(&found)
		return anyOrder(found), err
	}},
	{"Association Count", func(db *gorm.DB, _ *shop) (any, error) {
		a := db.Model(&[]User{{ID: 1}, {ID: 2}, {ID: 3}}).Association("Orders")
		return a.Count(), a.Error
	}},

	// Joins and subqueries.
	find[Order]("Joins has-one", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Joins("Receipt").Order("orders.id") }),
	find[Item]("Joins a sharded owner", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Joins("Order").Order("items.id").Limit(40) }),
	find[Item]("InnerJoins with a condition", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.InnerJoins("Order", db.Where(&Order{Status: "paid"})).Order("items.id")
	}),
	into("Joins has-one, by ID", func(db *gorm.DB, d *shop, o *Order) *gorm.DB { return db.Joins("Receipt").First(o, d.orders[9].ID) }),
	find[Order]("Joins an unsharded owner", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Joins("User").Order("orders.id") }),
	table("a join of parent and child", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Select("orders.code, items.code, items.quantity").Joins(joinItems).Where("items.sku = ?", "bee").Order("items.id")
	}),
	table("a join for one key", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Select("items.code").Joins(joinItems).Where("orders.user_id = ?", 4).Order("items.code")
	}),
	table("a left join, grouped", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Select("orders.status, COUNT(items.id), SUM(items.quantity)").
			Joins("LEFT " + joinItems).Group("orders.status").Order("orders.status")
	}),
	find[Order]("parents without children", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Joins("LEFT " + joinItems).Where("items.id IS NULL").Order("orders.id")
	}),
	count("Count over a join", func(db *gorm.DB, _ *shop) *gorm.DB { return orders(db).Joins(joinItems).Distinct("orders.id") }),
	table("a join of three", func(db *gorm.DB, _ *shop) *gorm.DB {
		return orders(db).Select("items.code, receipts.code").Joins(joinItems).
			Joins("JOIN receipts ON receipts.order_id = orders.id").Order("items.code")
	}),
	findAny[Order]("IN a sharded subquery", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Where("id IN (?)", db.Model(&Item{}).Select("order_id").Where("quantity = ?", 5))
	}),
	findAny[Order]("IN an unsharded subquery", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Where("user_id IN (?)", db.Model(&User{}).Select("id").Where("credit > ?", 600))
	}),
	findAny[User]("NOT IN a sharded subquery", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Where("id NOT IN (?)", orders(db).Select("user_id"))
	}),
	findAny[Order]("a scalar subquery", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Where("amount > (?)", orders(db).Select("AVG(amount)"))
	}),
	findAny[Order]("EXISTS a child", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Where("EXISTS (?)", db.Model(&Item{}).Select("1").Where("items.order_id = orders.id AND sku = ?", "cat"))
	}),
	table("a derived table", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Table("(?) AS big", orders(db).Select("code, amount").Where("amount > ?", 120)).Order("amount, code")
	}),
	count("Count of a grouped derived table", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Table("(?) AS sums", orders(db).Select("city, SUM(amount) AS sum").Group("city")).Where("sum > ?", 700)
	}),
	table("UNION", func(db *gorm.DB, _ *shop) *gorm.DB {
		return db.Raw("? UNION ? ORDER BY 1", orders(db).Select("status"), db.Model(&Item{}).Select("sku"))
	}),

	// Other ways to read.
	{"Row", func(db *gorm.DB, _ *shop) (any, error) {
		var newest idgen.ID
		err := orders(db).Select("id").Order("id DESC").Row().Scan(&newest)
		return newest, err
	}},
	{"ScanRows", func(db *gorm.DB, _ *shop) (any, error) {
		rows, err := orders(db).Order("id DESC").Rows()
		if err != nil {
			return nil, err
		}
		defer rows.Close()
		var all []Order
		for err == nil && rows.Next() {
			all = append(all, Order{})
			err = db.ScanRows(rows, &all[len(all)-1])
		}
		return all, errors.Join(err, rows.Err())
	}},
	{"column types", func(db *gorm.DB, _ *shop) (any, error) {
		var all []string
		for _, query := range []*gorm.DB{
			orders(db).Order("city"), orders(db).Select("status, COUNT(*), SUM(price), MAX(amount)").Group("status"),
		} {
			var found []mapped
			if err := query.Order("1").Limit(1).Find(&found).Error; err != nil {
				return nil, err
			}
			for name, v := range found[0] {
				all = append(all, fmt.Sprintf("%s %T", name, v))
			}
		}
		return anyOrder(all), nil
	}},
	{"FindInBatches", func(db *gorm.DB, _ *shop) (any, error) {
		var batch []Order
		var all [][]Order
		err := db.Where("amount > ?", 20).FindInBatches(&batch, 11, func(*gorm.DB, int) error {
			all = append(all, slices.Clone(batch))
			return nil
		}).Error
		return all, err
	}},
	{"Count, then a page of the same query", func(db *gorm.DB, _ *shop) (any, error) {
		var n int64
		var page []Order
		err := orders(db).Where("status <> ?", "sent").Count(&n).Order("created_at DESC").Offset(10).Limit(10).Find(&page).Error
		return []any{n, page}, err
	}},
	{"a locking read", func(db *gorm.DB, _ *shop) (any, error) {
		var found []Order
		err := db.Transaction(func(tx *gorm.DB) error {
			return tx.Clauses(clause.Locking{Strength: clause.LockingStrengthUpdate}).Where("status = ?", "open").
				Order("id").Limit(5).Find(&found).Error
		})
		return found, err
	}},
	{"a read-only transaction", func(db *gorm.DB, _ *shop) (any, error) {
		var n int64
		err := db.Transaction(func(tx *gorm.DB) error { return orders(tx).Count(&n).Error }, &sql.TxOptions{ReadOnly: true})
		return n, err
	}},
	{"Connection", func(db *gorm.DB, _ *shop) (any, error) {
		var n int64
		err := db.Connection(func(tx *gorm.DB) error { return orders(tx).Count(&n).Error })
		return n, err
	}},
	{"PrepareStmt", func(db *gorm.DB, d *shop) (any, error) {
		prepared := db.Session(&gorm.Session{PrepareStmt: true})
		all := make([]Order, 5)
		var err error
		for i, id := range d.ids(0, 15, 31, 47, 59) {
			err = errors.Join(err, prepared.Preload("Items", byID).First(&all[i], id).Error)
		}
		return all, err
	}},
	{"an expired context", func(db *gorm.DB, _ *shop) (any, error) {
		ctx, cancel := context.WithDeadline(background, time.Time{})
		defer cancel()
		return expect(db.WithContext(ctx).Find(&[]Order{}).Error, context.DeadlineExceeded)
	}},
	{"generic First", func(db *gorm.DB, d *shop) (any, error) {
		return gorm.G[Order](db).Where("id = ?", d.orders[22].ID).First(background)
	}},
	{"generic Find", func(db *gorm.DB, _ *shop) (any, error) {
		return gorm.G[Order](db).Where("status = ?", "paid").Order("id DESC").Limit(7).Find(background)
	}},
	{"generic Count", func(db *gorm.DB, _ *shop) (any, error) { return gorm.G[Item](db).Count(background, "*") }},
	{"generic Joins", func(db *gorm.DB, _ *shop) (any, error) {
		return gorm.G[Order](db).Joins(clause.LeftJoin.Association("Receipt"), nil).Order("orders.id").Find(background)
	}},
	{"generic Preload", func(db *gorm.DB, _ *shop) (any, error) {
		return gorm.G[Order](db).Preload("Items", func(b gorm.PreloadBuilder) error { b.Order("id"); return nil }).Order("id").Find(background)
	}},
}

// expect turns the error that an operation must give into its result.
func expect(err, want error) (any, error) {
	if errors.Is(err, want) {
		return want.Error(), nil
	}
	return nil, errors.Join(fmt.Errorf("want the error %q", want), err)
}
