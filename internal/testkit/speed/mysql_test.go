package speed

import (
	"runtime"
	"strings"
	"sync"
	"testing"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/testkit/bench"
	"github.com/snowshard/snowshard/sharding"
)

// BenchmarkMySQL compares GORM on four databases with plain GORM on one table.
func BenchmarkMySQL(b *testing.B) {
	plain := openPlain(b, realMySQL(b))
	sharded, _ := openCluster(b, realMySQL(b), 2, sharding.Atomic)
	ours, theirs := readByID(b, sharded), readByID(b, plain)
	prepared := plain.Session(&gorm.Session{PrepareStmt: true})
	b.Run("ReadByID", func(b *testing.B) { bench.Compare(b, 700, ours.on(b, sharded), theirs.on(b, plain)) })
	b.Run("ReadByIDBesidePrepareStmt", func(b *testing.B) { bench.Compare(b, 700, ours.on(b, sharded), theirs.on(b, prepared)) })
	// Each connection has a server thread, and waking four in turn costs more than waking one.
	b.Run("ReadByIDBesidePrepareStmtOnFourConnections", func(b *testing.B) {
		var reads []func(int)
		for range 4 {
			db := openPlain(b, realMySQL(b))
			reads = append(reads, readByID(b, db).on(b, db.Session(&gorm.Session{PrepareStmt: true})))
		}
		bench.Compare(b, 700, ours.on(b, sharded), func(n int) {
			for i := range n {
				reads[i%len(reads)](1)
			}
		})
	})
	for _, c := range []struct {
		name string
		n    int
		work work
	}{{"Insert1", 300, create(1, 1)}, {"Insert100", 40, create(100, 1)}, {"Insert100Of100Keys", 40, create(100, 100)}} {
		b.Run(c.name, func(b *testing.B) { bench.Compare(b, c.n, c.work.on(b, sharded), c.work.on(b, plain)) })
	}
	b.Run("Insert100Of100KeysBestEffort", func(b *testing.B) {
		loose, _ := openCluster(b, realMySQL(b), 2, sharding.BestEffort)
		bench.Compare(b, 40, create(100, 100).on(b, loose), create(100, 100).on(b, plain))
	})
}

// BenchmarkNewest20 compares 24 months with 2, each of 100 rows in each database.
func BenchmarkNewest20(b *testing.B) {
	newest := work(func(db *gorm.DB) error { return db.Order("id DESC").Limit(20).Find(new([]Sale)).Error })
	filled := func(months int) *gorm.DB {
		db, _ := openCluster(b, realMySQL(b), months, sharding.Atomic)
		for month := range months {
			var rows []map[string]any
			for i := range 400 {
				rows = append(rows, map[string]any{"id": pastID(b, month, i%4, i), "product": "skis"})
			}
			check(b, db.Table("sales").Create(&rows).Error)
		}
		return db
	}
	bench.Compare(b, 100, newest.on(b, filled(24)), newest.on(b, filled(2)))
}

// BenchmarkAtomicCommit compares a transaction on two databases under Atomic and under BestEffort.
func BenchmarkAtomicCommit(b *testing.B) {
	transfer := func(mode sharding.CommitMode) func(int) {
		db, _ := openCluster(b, realMySQL(b), 1, mode)
		ids := []int64{pastID(b, 0, 1, 0), pastID(b, 0, 2, 0)}
		check(b, db.Exec("INSERT INTO sales (id, cents) VALUES (?, 0), (?, 0)", ids[0], ids[1]).Error)
		return work(func(db *gorm.DB) error {
			return db.Transaction(func(tx *gorm.DB) error {
				if err := tx.Exec("UPDATE sales SET cents = cents - 1 WHERE id = ?", ids[0]).Error; err != nil {
					return err
				}
				return tx.Exec("UPDATE sales SET cents = cents + 1 WHERE id = ?", ids[1]).Error
			})
		}).on(b, db)
	}
	bench.Compare(b, 150, transfer(sharding.Atomic), transfer(sharding.BestEffort))
}

// BenchmarkContention has 64 goroutines create, read, update and list, and reports
// which share of the wait for mutexes was for those that this module unlocks.
func BenchmarkContention(b *testing.B) {
	db, cluster := openCluster(b, realMySQL(b), 2, sharding.Atomic)
	cluster.DB().SetMaxIdleConns(64)
	defer runtime.SetMutexProfileFraction(runtime.SetMutexProfileFraction(1))
	for b.Loop() {
		var all sync.WaitGroup
		for user := range 64 {
			all.Go(func() {
				for range 100 {
					sale := Sale{UserID: int64(user)}
					for _, result := range []*gorm.DB{
						db.Create(&sale), db.First(&Sale{}, sale.ID), db.Model(&sale).Update("cents", 1),
						db.Where("user_id = ?", user).Order("id DESC").Limit(20).Find(new([]Sale)),
					} {
						if result.Error != nil {
							b.Error(result.Error)
							return
						}
					}
				}
			})
		}
		all.Wait()
	}
	records := make([]runtime.BlockProfileRecord, 1<<14)
	n, _ := runtime.MutexProfile(records)
	var ours, all float64
	for _, r := range records[:n] {
		frames := runtime.CallersFrames(r.Stack())
		frame, more := frames.Next()
		for more && (strings.HasPrefix(frame.Function, "sync.") || strings.HasPrefix(frame.Function, "internal/")) {
			frame, more = frames.Next()
		}
		if all += float64(r.Cycles); strings.Contains(frame.Function, "/snowshard/") {
			ours += float64(r.Cycles)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*ours/all, "%-of-contention")
}
