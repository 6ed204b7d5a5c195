package speed

import (
	"cmp"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/snowshard/snowshard/internal/testkit/bench"
	"github.com/snowshard/snowshard/internal/txn/token"
)

// byHand sends the physical statements of the jobs that ask every database, prepared, with neither a cluster nor GORM.
type byHand struct {
	newest []*sql.Stmt
	buyers *sql.Stmt
}

// sumsOf reads a table's sums, as a whole read must in each database.
func sumsOf(table string) string {
	return fmt.Sprintf("BIT_XOR(token) FROM snowshard_tokens WHERE logical IN (%d, %d)", token.AnyTable, token.KeyOf(table))
}

const pageRows = 20

// BenchmarkShopByHand shows the floor under those jobs of BenchmarkShop.
func BenchmarkShopByHand(b *testing.B) {
	var pools []*sql.DB
	_, plain := openShops(b, func() driver.Connector {
		connector := realMySQL(b)()
		pools = append(pools, sql.OpenDB(connector))
		return connector
	}, usualShop)
	prepare := func(pool *sql.DB, query string) *sql.Stmt {
		b.Cleanup(func() { pool.Close() })
		stmt, err := pool.Prepare(query)
		check(b, err)
		return stmt
	}
	h := byHand{buyers: prepare(pools[0], "SELECT id, name FROM customers WHERE id IN (?"+strings.Repeat(", ?", pageRows-1)+")")}
	for _, pool := range pools[:usualShop.databases] {
		table := monthsAgo(usualShop.months).Format("orders_200601")
		h.newest = append(h.newest, prepare(pool,
			fmt.Sprintf("SELECT id, buyer_id, status, cents, (SELECT %s) FROM %s ORDER BY id DESC LIMIT ?", sumsOf("orders"), table)))
	}
	for _, j := range readJobs {
		if !strings.HasPrefix(j.name, "Newest20") {
			continue
		}
		b.Run(j.name, func(b *testing.B) {
			bench.Compare(b, 100, func(n int) {
				for range n {
					check(b, h.page(j.name == "Newest20WithBuyers"))
				}
			}, j.on(b, plain))
		})
	}
}

func (h byHand) page(withBuyers bool) error {
	each := make([][]Order, len(h.newest))
	var all errgroup.Group
	for i, stmt := range h.newest {
		all.Go(func() error {
			var o Order
			into := []any{&o.ID, &o.BuyerID, &o.Status, &o.Cents, new(int64)}
			return scanEach(stmt, []any{pageRows}, into, func() { each[i] = append(each[i], o) })
		})
	}
	if err := all.Wait(); err != nil {
		return err
	}
	orders := slices.Concat(each...)
	slices.SortFunc(orders, func(a, b Order) int { return cmp.Compare(b.ID, a.ID) })
	if !withBuyers {
		return nil
	}
	var ids []any
	for _, o := range orders[:pageRows] {
		ids = append(ids, o.BuyerID)
	}
	var c Customer
	buyers := map[int64]Customer{}
	return scanEach(h.buyers, ids, []any{&c.ID, &c.Name}, func() { buyers[c.ID] = c })
}

func scanEach(stmt *sql.Stmt, args, into []any, took func()) error {
	rows, err := stmt.Query(args...)
	if err != nil {
		return err
	}
	for err == nil && rows.Next() {
		err = rows.Scan(into...)
		took()
	}
	return errors.Join(err, rows.Err(), rows.Close())
}
