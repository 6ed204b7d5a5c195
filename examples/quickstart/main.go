// Quickstart creates orders on four databases, and shows where their IDs put them.
//
// With no arguments it uses SQLite files in a temporary folder. Given the DSNs
// of empty MySQL databases, it does the same there:
//
//	go run ./examples/quickstart 'user:password@tcp(host)/shop0' 'user:password@tcp(host)/shop1'
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/gormplugin"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/sharding"
)

type Order struct {
	ID     idgen.ID `snowflake:"pk"`
	UserID int64    `snowflake:"key"` // a user's orders share a database
	Items  []OrderItem
}

type OrderItem struct {
	ID      idgen.ID `snowflake:"pk"`
	OrderID idgen.ID `snowflake:"parent"` // items share their order's
	Product string
}

func main() {
	log.SetFlags(0)
	flag.Usage = func() {
		log.Print("usage: quickstart [MySQL DSN ...]\n\nGive one DSN for each empty database, or none to use temporary SQLite files.")
	}
	flag.Parse()
	if err := run(context.Background(), os.Stdout, flag.Args()); err != nil {
		log.Fatal("quickstart: ", err)
	}
}

func run(ctx context.Context, out io.Writer, dsns []string) error {
	// A new table starts with a month, once the last is large. Here one row counts as large; the default is 20 million.
	config := sharding.Config{Driver: "mysql", TableRows: 1}
	if len(dsns) == 0 {
		dir, err := os.MkdirTemp("", "snowshard-quickstart")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		config.Driver = "sqlite3"
		for i := range 4 {
			dsns = append(dsns, filepath.Join(dir, fmt.Sprintf("db%d.sqlite", i)))
		}
	}
	for i, dsn := range dsns {
		config.Databases = append(config.Databases, sharding.Database{Name: fmt.Sprint("db", i), DSN: dsn})
	}

	cluster, err := sharding.Open(ctx, config)
	if err != nil {
		return err
	}
	defer cluster.Close()
	dialector := mysql.New(mysql.Config{Conn: cluster.DB()})
	if config.Driver == "sqlite3" {
		dialector = sqlite.New(sqlite.Config{Conn: cluster.DB()})
	}
	db, err := gorm.Open(dialector, &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return err
	}
	if err := db.Use(gormplugin.New(cluster)); err != nil {
		return err
	}
	if err := db.AutoMigrate(&Order{}, &OrderItem{}); err != nil {
		return err
	}

	t := tour{db: db.WithContext(ctx), cluster: cluster, out: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	fmt.Fprintf(t.out, "Sharding over %d %s databases.\n", len(dsns), db.Name())
	for _, step := range []func() error{t.create, t.readBack, t.countRows} {
		if err := step(); err != nil {
			return err
		}
	}
	return t.out.Flush()
}

type tour struct {
	db      *gorm.DB
	cluster *sharding.Cluster
	out     *tabwriter.Writer

	orders []idgen.ID
	places []sharding.Location
}

func (t *tour) create() error {
	products := []string{"skis", "poles", "gloves", "wax", "boots"}
	fmt.Fprintln(t.out, "\nEach new ID names its database (by the shard) and its table (by the time):")
	fmt.Fprintln(t.out, "\nROW\tID\tTIME (UTC)\tSHARD\tWORKER\tSEQUENCE\tDATABASE\tTABLE")
	for user := range 8 {
		order := Order{UserID: int64(101 + user), Items: []OrderItem{{Product: products[user%5]}, {Product: products[(user+2)%5]}}}
		if err := t.db.Create(&order).Error; err != nil {
			return err
		}
		t.orders = append(t.orders, order.ID)
		if err := t.show(fmt.Sprint("order of user ", order.UserID), "orders", order.ID); err != nil {
			return err
		}
		for _, item := range order.Items {
			if err := t.show("  "+item.Product, "order_items", item.ID); err != nil {
				return err
			}
		}
	}
	now := time.Now().UTC()
	later, err := idgen.Classic().Compose(idgen.Parts{Time: time.Date(now.Year(), now.Month()+1, 1, 0, 0, 0, 0, time.UTC)})
	if err != nil {
		return err
	}
	place, err := t.cluster.Locate("orders", later)
	fmt.Fprintf(t.out, "\nAn ID of next month, such as %d, will lead to %s.\n", later, place.Table)
	return err
}

func (t *tour) show(label, table string, id idgen.ID) error {
	place, err := t.cluster.Locate(table, id)
	if err != nil {
		return err
	}
	t.places = append(t.places, place)
	parts := idgen.Classic().Decode(id)
	fmt.Fprintf(t.out, "%s\t%d\t%s\t%d\t%d\t%d\t%s\t%s\n", label, id, parts.Time.Format("2006-01-02 15:04:05.000"),
		parts.Shard, parts.Worker, parts.Sequence, place.Database, place.Table)
	return nil
}

func (t *tour) readBack() error {
	fmt.Fprintln(t.out, "\nThe ID alone finds an order again:")
	fmt.Fprintln(t.out, "\nID\tUSER\tITEMS")
	for _, id := range t.orders {
		var order Order
		if err := t.db.Preload("Items").First(&order, id).Error; err != nil {
			return err
		}
		var products []string
		for _, item := range order.Items {
			products = append(products, item.Product)
		}
		fmt.Fprintf(t.out, "%d\t%d\t%s\n", order.ID, order.UserID, strings.Join(products, ", "))
	}
	return nil
}

func (t *tour) countRows() error {
	fmt.Fprintln(t.out, "\nRows in each database, counted there:")
	fmt.Fprintln(t.out, "\nDATABASE\tTABLE\tROWS")
	slices.SortFunc(t.places, func(a, b sharding.Location) int {
		return strings.Compare(a.Database+" "+a.Table, b.Database+" "+b.Table)
	})
	for _, place := range slices.Compact(t.places) {
		var rows int64
		there := sharding.WithDatabase(t.db.Statement.Context, place.Database)
		if err := t.db.WithContext(there).Table(place.Table).Count(&rows).Error; err != nil {
			return err
		}
		fmt.Fprintf(t.out, "%s\t%s\t%d\n", place.Database, place.Table, rows)
	}
	var total int64
	if err := t.db.Model(&Order{}).Count(&total).Error; err != nil {
		return err
	}
	fmt.Fprintf(t.out, "\nTo GORM they are one table, of %d orders.\n", total)
	return nil
}
