package migrations_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestLastInsertIdOfABatchMeansWhatItDoesOnOneTable(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		// A tick has room for 8 IDs, so most batches meet the end of one.
		s := newSite(t, k, 2, func(cfg *sharding.Config) {
			cfg.Layout = idgen.Classic()
			cfg.Layout.SequenceBits, cfg.Layout.Tick = 3, 20*cfg.Layout.Tick
		})
		s.run(s.ddl, createOrders)
		batch := func(user, n int) string {
			rows := make([]string, n)
			for i := range rows {
				rows[i] = fmt.Sprintf("(%d, %d)", user, i)
			}
			return "INSERT INTO orders (user_id, total) VALUES " + strings.Join(rows, ", ")
		}
		for n := 2; n <= 8; n++ {
			s.order(7)
			first := s.insert(batch(7, n))
			if k == testserver.SQLite {
				first -= idgen.ID(n - 1)
			}
			s.want(n, "SELECT COUNT(*) FROM orders WHERE id - ? = total AND id BETWEEN ? AND ?", first, first, first+idgen.ID(n-1))
		}
		for _, scattered := range []string{batch(7, 9), batch(1, 1) + ", (2, 0), (3, 0), (4, 0), (5, 0), (6, 0), (7, 0), (8, 0)"} {
			result, err := s.db.Exec(scattered)
			s.ok(err)
			if id, err := result.LastInsertId(); err == nil {
				t.Errorf("%s counts from %d", scattered, id)
			}
		}
	})
}
