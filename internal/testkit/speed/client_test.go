package speed

import (
	"database/sql"
	"testing"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/bench"
	"github.com/snowshard/snowshard/sharding"
)

// BenchmarkClient compares GORM on a cluster with plain GORM, on a driver that does nothing.
func BenchmarkClient(b *testing.B) {
	database, mute := idle(b)
	plain := openPlain(b, database)
	sharded, _ := openCluster(b, database, 12, sharding.Atomic)
	read, idsOnly := readByID(b, sharded), openIDsOnly(b, database)
	mute()
	for _, c := range []struct {
		name string
		n    int
		work work
	}{
		{"ReadByID", 10_000, read},
		{"Insert1", 10_000, create(1, 1)},
		{"Insert100", 500, create(100, 1)},
		{"Insert100Of100Keys", 500, create(100, 100)},
		{"ReadUnsharded", 10_000, func(db *gorm.DB) error { return db.First(&Offer{}, 1000).Error }},
	} {
		b.Run(c.name, func(b *testing.B) {
			allocations := func(db *gorm.DB) float64 { return testing.AllocsPerRun(200, func() { check(b, c.work(db)) }) }
			bench.Compare(b, c.n, c.work.on(b, sharded), c.work.on(b, plain))
			b.ReportMetric(allocations(sharded)-allocations(plain), "more-allocs")
		})
	}
	// What an insert costs before any routing: the plugin, an ID, and one more column.
	b.Run("Insert1WithIDsOnly", func(b *testing.B) { bench.Compare(b, 10_000, create(1, 1).on(b, idsOnly), create(1, 1).on(b, plain)) })
}

func openIDsOnly(b *testing.B, database newDatabase) *gorm.DB {
	ids, err := idgen.New(b.Context(), idgen.Config{Worker: idgen.Fixed(0)})
	check(b, err)
	pool := sql.OpenDB(database())
	b.Cleanup(func() { pool.Close(); ids.Close() })
	return openGORM(b, pool, ids)
}
