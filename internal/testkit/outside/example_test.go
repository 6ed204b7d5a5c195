package outside

import (
	"context"
	"log"
	"os"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/gormplugin"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/sharding"
)

type Order struct {
	ID     idgen.ID `snowflake:"pk"`  // filled on Create; the table is sharded
	UserID int64    `snowflake:"key"` // a user's orders share a database
	Items  []OrderItem
}
type OrderItem struct {
	ID      idgen.ID `snowflake:"pk"`
	OrderID idgen.ID `snowflake:"parent"` // items live with their order
}

// This is the README's snippet. The tests of installation run it on MySQL.
func Example() {
	ctx, dsn0, dsn1 := context.Background(), os.Getenv("DSN0"), os.Getenv("DSN1")
	cluster, err := sharding.Open(ctx, sharding.Config{
		Driver:    "mysql",
		Databases: []sharding.Database{{Name: "db0", DSN: dsn0}, {Name: "db1", DSN: dsn1}},
	})
	check(err)
	defer cluster.Close()
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: cluster.DB()}))
	check(err)
	check(db.Use(gormplugin.New(cluster)))
	check(db.AutoMigrate(&Order{}, &OrderItem{}))

	order := Order{UserID: 7, Items: []OrderItem{{}}}
	check(db.Create(&order).Error)
	check(db.Preload("Items").First(&order, order.ID).Error)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
