//go:build unix

package proof

import (
	"context"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/redisstore"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

const (
	childEnv    = "SNOWSHARD_PROOF_CHILD"
	leaseLength = 400 * time.Millisecond
)

// orders tell a copy of the test binary to take IDs and write them to its output.
type orders struct {
	DSN   string
	Redis string // empty: use leases
	Skew  time.Duration
	// Defaults has it use the default layout and leases, and take IDs only now and then.
	Defaults bool
}

func TestMain(m *testing.M) {
	logging.Disable()
	if err := mysql.SetLogger(&mysql.NopLogger{}); err != nil {
		log.Fatal(err)
	}
	text, isChild := os.LookupEnv(childEnv)
	if !isChild {
		testserver.Main(m)
	}
	var o orders
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		log.Fatal(err)
	}
	if err := o.run(); err != nil {
		log.Fatal(err)
	}
}

// run takes IDs until SIGTERM. It rides out every failure of the source.
func (o orders) run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	db, err := sql.Open("mysql", o.DSN)
	if err != nil {
		return err
	}
	source, err := o.open(ctx, db)
	for ; err != nil; source, err = o.open(ctx, db) {
		if time.Sleep(30 * time.Millisecond); ctx.Err() != nil {
			return nil
		}
	}
	defer source.Close()
	pause := 2 * time.Millisecond
	if o.Defaults {
		pause = time.Second
	}
	for ; ctx.Err() == nil; time.Sleep(pause) {
		ids := make([]idgen.ID, 1+rand.IntN(200))
		if source.Fill(ctx, 0, ids) != nil {
			continue
		}
		if err := binary.Write(os.Stdout, binary.LittleEndian, ids); err != nil {
			return err
		}
	}
	return nil
}

type closingSource interface {
	idgen.Source
	io.Closer
}

// open uses so few worker numbers that processes must inherit or share them.
func (o orders) open(ctx context.Context, db *sql.DB) (closingSource, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	layout, now := idgen.Classic(), func() time.Time { return time.Now().Add(o.Skew) }
	if o.Skew == 0 {
		now = nil
	}
	if o.Defaults {
		db.SetMaxIdleConns(0)
		return idgen.New(ctx, idgen.Config{Now: now, Worker: sqlstore.Leases(db, sqlstore.Config{Driver: "mysql"})})
	}
	if o.Redis == "" {
		layout.WorkerBits = 3
		return idgen.New(ctx, idgen.Config{
			Layout: layout, Now: now, Worker: sqlstore.Leases(db, sqlstore.Config{Driver: "mysql", Length: leaseLength}),
		})
	}
	layout.WorkerBits = 1
	return redisstore.New(ctx, redisstore.Config{
		Layout: layout, Now: now, DB: db, Driver: "mysql", Redis: redis.NewClient(&redis.Options{Addr: o.Redis}),
	})
}
