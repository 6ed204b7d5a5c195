package gormplugin_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/callbacks"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// Every model of the oracle has a Code, which names a row on both sides when its ID differs.
type (
	User struct {
		ID     int64
		Code   string `gorm:"size:20"`
		Credit int64
		Orders []Order
	}
	Order struct {
		ID        idgen.ID `snowflake:"pk"`
		Code      string   `gorm:"size:20"`
		UserID    int64    `snowflake:"key" gorm:"index"`
		Status    string   `gorm:"size:20;default:open"`
		City      string   `gorm:"size:20"`
		Note      *string  `gorm:"size:20"`
		Amount    int64
		Price     float64 `gorm:"precision:10;scale:2"`
		CreatedAt time.Time
		UpdatedAt time.Time
		DeletedAt gorm.DeletedAt
		User      *User
		Receipt   *Receipt
		Items     []Item
		Tags      []Tag `gorm:"many2many:order_tags"`
	}
	Item struct {
		ID       idgen.ID `snowflake:"pk"`
		Code     string   `gorm:"size:20"`
		OrderID  idgen.ID `snowflake:"parent" gorm:"index"`
		SKU      string   `gorm:"size:20"`
		Quantity int
		Order    *Order
	}
	Receipt struct {
		ID      idgen.ID `snowflake:"pk,period=year"`
		Code    string   `gorm:"size:20"`
		OrderID idgen.ID `snowflake:"parent"`
	}
	Tag struct {
		ID     idgen.ID `snowflake:"pk,unsharded"`
		Code   string   `gorm:"size:20"`
		Orders []Order  `gorm:"many2many:order_tags"`
	}
)

var errHook = errors.New("the hook failed")

func (o *Order) AfterCreate(*gorm.DB) error { return failIf(o.Status == "fail after create") }
func (o *Order) AfterUpdate(*gorm.DB) error { return failIf(o.Status == "fail after update") }
func (o *Order) AfterDelete(*gorm.DB) error { return failIf(o.Status == "fail after delete") }
func (i *Item) BeforeCreate(*gorm.DB) error { return failIf(i.SKU == "fail") }

func failIf(fail bool) error {
	if fail {
		return errHook
	}
	return nil
}

// The shop's rows span December to March, and the cluster's clock starts in mid-March.
var (
	opening = time.Date(2025, time.December, 1, 0, 0, 0, 0, time.UTC)
	today   = time.Date(2026, time.March, 15, 12, 0, 0, 0, time.UTC)
)

func shopConfig(tb testing.TB, since time.Time) sharding.Config {
	start := time.Now()
	now := func() time.Time { return today.Add(time.Since(start)) }
	ids, err := idgen.New(tb.Context(), idgen.Config{Worker: idgen.Fixed(1), Now: now})
	check(tb, err)
	tb.Cleanup(func() { ids.Close() })
	return sharding.Config{Since: since, Now: now, IDs: ids}
}

func migrateShop(tb testing.TB, db *gorm.DB) {
	tb.Helper()
	db.NowFunc = func() time.Time { return today }
	check(tb, db.AutoMigrate(&User{}, &Order{}, &Item{}, &Receipt{}, &Tag{}))
}

// shop is the rows that each operation starts from.
type shop struct {
	users    []User
	orders   []Order // by ID; every seventh is soft-deleted
	items    []Item
	receipts []Receipt
	tags     []Tag
	links    [][]any // order and tag
}

func newShop(tb testing.TB, cat *catalog.Catalog) *shop {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	var apart time.Duration
	// Each ID has a second to itself, so one table's auto-increment never reaches another's IDs.
	id := func(at time.Time, shard int) idgen.ID {
		apart += time.Second
		id, err := idgen.Classic().Compose(idgen.Parts{Time: at.Add(apart), Shard: shard})
		check(tb, err)
		return id
	}
	d := &shop{}
	for i := range 12 {
		d.users = append(d.users, User{ID: int64(i + 1), Code: fmt.Sprint("user", i+1), Credit: int64(100 * i)})
	}
	for i := range 4 {
		d.tags = append(d.tags, Tag{ID: id(opening.Add(1000*time.Hour), 0), Code: fmt.Sprint("tag", i)})
	}
	for i := range 60 {
		at := opening.Add(time.Duration(i*40+random.IntN(30)) * time.Hour)
		o := Order{
			Code: fmt.Sprint("order", i), UserID: int64(i%10 + 1), Status: pick("open", "paid", "sent"),
			City: pick("Aarhus", "berlin", "Cork", "delhi", "Évora", "Zagreb"), Amount: int64(random.IntN(20) * 10),
			Price: float64(random.IntN(400)) / 4, CreatedAt: at, UpdatedAt: at,
		}
		shard, _, err := cat.Steer(cat.Table("orders"), o.UserID, nil)
		check(tb, err)
		o.ID = id(at, shard)
		if note := pick("", "gift", "rush"); note != "" {
			o.Note = &note
		}
		if i%7 == 6 {
			o.DeletedAt = gorm.DeletedAt{Time: today, Valid: true}
		}
		if i == 50 {
			o.CreatedAt = at.AddDate(-1, 0, 0) // backdated
		}
		d.orders = append(d.orders, o)
		for j := range i % 4 {
			later := at.AddDate(0, j, 0) // Children can lie in later months than their parent.
			if later.After(today) {
				later = at
			}
			d.items = append(d.items, Item{
				ID: id(later, shard), Code: fmt.Sprint("item", i, "-", j), OrderID: o.ID, SKU: pick("ant", "bee", "cat"), Quantity: 1 + random.IntN(5),
			})
		}
		if i%3 == 0 {
			d.receipts = append(d.receipts, Receipt{ID: id(at, shard), Code: fmt.Sprint("receipt", i), OrderID: o.ID})
		}
		for j := range i % 3 {
			d.links = append(d.links, []any{o.ID, d.tags[(i+j)%4].ID})
		}
	}
	return d
}

// order returns a copy of an order, for an operation to change.
func (d *shop) order(i int) *Order {
	o := d.orders[i]
	return &o
}

func (d *shop) ids(indexes ...int) (ids []idgen.ID) {
	for _, i := range indexes {
		ids = append(ids, d.orders[i].ID)
	}
	return ids
}

var shopTables = []string{"order_tags", "tags", "receipts", "items", "orders", "users"}

func (d *shop) load(tb testing.TB, db *gorm.DB) {
	tb.Helper()
	check(tb, db.Transaction(func(tx *gorm.DB) (err error) {
		for _, table := range shopTables {
			err = errors.Join(err, tx.Exec("DELETE FROM "+table).Error)
		}
		for _, rows := range []any{
			slices.Clone(d.users), slices.Clone(d.orders), slices.Clone(d.items), slices.Clone(d.receipts), slices.Clone(d.tags),
		} {
			err = errors.Join(err, tx.Create(rows).Error)
		}
		insert := "INSERT INTO order_tags (order_id, tag_id) VALUES (?, ?)" + strings.Repeat(", (?, ?)", len(d.links)-1)
		return errors.Join(err, tx.Exec(insert, slices.Concat(d.links...)...).Error)
	}))
}

// side is the cluster or the plain table, with direct access to its rows.
type side struct {
	db     *gorm.DB
	direct []*sql.DB
	tables [][]string // by database
}

var shopTable = regexp.MustCompile(`^(` + strings.Join(shopTables, "|") + `)(_\d+)?$`)

func newSide(tb testing.TB, k testserver.Kind, db *gorm.DB, direct []*sql.DB) side {
	s := side{db: db, direct: direct}
	for _, pool := range direct {
		s.tables = append(s.tables, slices.DeleteFunc(tablesIn(tb, k, pool), func(name string) bool { return !shopTable.MatchString(name) }))
	}
	return s
}

func tablesIn(tb testing.TB, k testserver.Kind, pool *sql.DB) []string {
	tb.Helper()
	tables, err := openGORM(tb, k, pool, nil).Migrator().GetTables()
	check(tb, err)
	slices.Sort(tables)
	return tables
}

// dump reads every row past the router, and checks that it lies where its ID points.
func (s side) dump(tb testing.TB) (lines []string, codes map[string]string) {
	tb.Helper()
	codes = map[string]string{}
	for database, tables := range s.tables {
		for _, table := range tables {
			name := shopTable.FindStringSubmatch(table)
			for _, row := range readAll(tb, s.direct[database], table) {
				codes[row[0]] = row[1]
				lines = append(lines, name[1]+" "+strings.Join(row, " "))
				if name[2] == "" {
					continue
				}
				id, err := idgen.Parse(row[0])
				check(tb, err)
				if parts := idgen.Classic().Decode(id); parts.Shard != database || !strings.HasPrefix(parts.Time.Format("_200601"), name[2]) {
					tb.Errorf("row %d, of shard %d and %v, is in db%d.%s", id, parts.Shard, parts.Time, database, table)
				}
			}
		}
	}
	return lines, codes
}

func readAll(tb testing.TB, pool *sql.DB, table string) (all [][]string) {
	rows, err := pool.Query("SELECT * FROM " + table)
	check(tb, err)
	defer rows.Close()
	columns, err := rows.Columns()
	check(tb, err)
	for rows.Next() {
		values, row := make([]any, len(columns)), make([]string, len(columns))
		for i := range values {
			values[i] = new(sql.Null[string])
		}
		check(tb, rows.Scan(values...))
		for i, v := range values {
			row[i] = "NULL"
			if v.(*sql.Null[string]).Valid {
				row[i] = v.(*sql.Null[string]).V
			}
		}
		all = append(all, row)
	}
	check(tb, rows.Err())
	return all
}

// outcome is what an operation returned, and for a write the rows that it left.
type outcome struct {
	result string
	rows   []string
	err    error
}

var longNumber = regexp.MustCompile(`\d{16,}`)

func (s side) run(tb testing.TB, op operation, d *shop, writes bool) outcome {
	result, err := op.do(s.db, d)
	encoded, jsonErr := json.Marshal(result)
	check(tb, jsonErr)
	o := outcome{result: string(encoded), err: err}
	if writes {
		var codes map[string]string
		o.rows, codes = s.dump(tb)
		// An ID that no row has, after a rollback or a delete, is only known not to be zero.
		byCode := func(text string) string {
			return longNumber.ReplaceAllStringFunc(text, func(id string) string { return "#" + codes[id] })
		}
		o.result = byCode(o.result)
		for i, row := range o.rows {
			o.rows[i] = byCode(row)
		}
		slices.Sort(o.rows)
	}
	return o
}

// operation is something that a GORM application does.
type operation struct {
	name string
	do   func(db *gorm.DB, d *shop) (any, error)
}

// refused lists the operations that a cluster must refuse, with the reason.
var refused = map[string]string{"Update the key of many rows": "placement"}

// only lists the operations that some servers cannot run on a plain table either.
var only = map[string][]testserver.Kind{
	"an index hint":         {testserver.MySQL, testserver.MariaDB},
	"Update with Returning": {testserver.SQLite},
	"Delete with Returning": {testserver.SQLite, testserver.MariaDB},
}

func TestGORMOnAClusterIsGORMOnOneTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newClusterSite(t, k, 3, shopConfig(t, opening))
		pool := k.Open(t, k.NewDatabase(t))
		one := openGORM(t, k, pool, nil)
		if k == testserver.MariaDB {
			// For an auto-increment key GORM counts an upsert's rows from RETURNING. For any
			// other key it gives the server's count, in which an updated row is two.
			check(t, one.Callback().Create().Replace("gorm:create", callbacks.Create(&callbacks.Config{CreateClauses: mysql.CreateClauses})))
		}
		migrateShop(t, s.DB)
		migrateShop(t, one)
		d := newShop(t, fleet.Of(s.cluster.DB()).View.Catalog())
		d.load(t, s.DB)
		d.load(t, one)
		sharded, plain := newSide(t, k, s.DB, s.direct), newSide(t, k, one, []*sql.DB{pool})
		untouched := plain.run(t, operation{do: func(*gorm.DB, *shop) (any, error) { return nil, nil }}, d, true)

		for i, op := range slices.Concat(reads, writes) {
			if kinds, ok := only[op.name]; ok && !slices.Contains(kinds, k) {
				continue
			}
			t.Run(op.name, func(t *testing.T) {
				isWrite := i >= len(reads)
				want, got := plain.run(t, op, d, isWrite), sharded.run(t, op, d, isWrite)
				if isWrite {
					defer d.load(t, s.DB)
					defer d.load(t, one)
				}
				check(t, want.err)
				wantOutcome(t, refused[op.name], got, want, untouched)
			})
		}
	})
}

// wantOutcome expects what one table gave or, given a reason, that refusal and no change.
func wantOutcome(t *testing.T, reason string, got, want, untouched outcome) {
	t.Helper()
	var refusal *sharding.UnsupportedError
	switch {
	case reason == "":
		check(t, got.err)
	case !errors.As(got.err, &refusal) || refusal.Reason != reason:
		t.Fatalf("got error %v, want a refusal for %s", got.err, reason)
	default:
		want = outcome{result: got.result, rows: untouched.rows}
	}
	if got.result != want.result {
		t.Errorf("the cluster gave\n%s\none table gave\n%s", got.result, want.result)
	}
	if !slices.Equal(got.rows, want.rows) {
		t.Errorf("only the cluster has\n%s\nonly the plain table has\n%s", without(got.rows, want.rows), without(want.rows, got.rows))
	}
}

func without(rows, others []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(rows), func(row string) bool { return slices.Contains(others, row) }), "\n")
}
