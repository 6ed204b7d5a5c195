package speed

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"runtime"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/testkit/bench"
	"github.com/snowshard/snowshard/sharding"
)

var loadRows = flag.Int("load-rows", 500_000, "rows in the file of BenchmarkLoadData")

// Receipt is what BenchmarkLoadData loads.
type Receipt struct {
	ID     int64 `snowflake:"pk"`
	UserID int64 `snowflake:"key" gorm:"index"`
	Total  int64
	Note   string    `gorm:"size:80"`
	PaidAt time.Time `gorm:"index"`
}

func receipts() io.Reader {
	r, w := io.Pipe()
	go func() {
		out := bufio.NewWriter(w)
		for i := range *loadRows {
			fmt.Fprintf(out, "%d\t%d\treceipt number %d\t2025-%02d-%02d 10:00:00\n", i*7919%50_000, i%1000, i, 1+i%12, 1+i%28)
		}
		w.CloseWithError(out.Flush())
	}()
	return r
}

// BenchmarkLoadData compares LOAD DATA LOCAL into four databases on one server with one plain table there.
func BenchmarkLoadData(b *testing.B) {
	plain := openPlain(b, realMySQL(b))
	sharded, _ := openCluster(b, realMySQL(b), 1, sharding.Atomic)
	check(b, plain.Exec("SET GLOBAL local_infile = 1").Error)
	mysql.RegisterReaderHandler("receipts", receipts)
	load := func(db *gorm.DB) float64 {
		check(b, db.Migrator().DropTable(&Receipt{}))
		check(b, db.AutoMigrate(&Receipt{}))
		start := time.Now()
		check(b, db.Exec("LOAD DATA LOCAL INFILE 'Reader::receipts' INTO TABLE receipts (user_id, total, note, paid_at)").Error)
		return time.Since(start).Seconds()
	}
	var ratios []float64
	for b.Loop() {
		ratios = append(ratios, load(sharded)/load(plain))
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(bench.Median(ratios), "ratio")
	b.ReportMetric(float64(memory.HeapSys)/(1<<20), "peak-heap-MiB")
}
