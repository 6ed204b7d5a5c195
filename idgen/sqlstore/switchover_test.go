package sqlstore_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/fleet/replication"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// movingName is a name that leads to one server at the first dial, and to another from then on.
type movingName struct {
	first, then string
	moved       atomic.Bool
}

func (*movingName) Driver() driver.Driver { return mysql.MySQLDriver{} }

func (n *movingName) Connect(context.Context) (driver.Conn, error) {
	if n.moved.Swap(true) {
		return n.Driver().Open(n.then)
	}
	return n.Driver().Open(n.first)
}

// grantAcross asks for a grant that is written on one server, and must be confirmed on another.
func grantAcross(ctx context.Context, first, then string) error {
	db := sql.OpenDB(&movingName{first: first, then: then})
	defer db.Close()
	return newHolder(db).renew(ctx)
}

// holder asks for grants, each from the end of its last.
type holder struct {
	db    *sql.DB
	store idgen.Workers
	grant idgen.Grant
}

func newHolder(db *sql.DB) *holder {
	return &holder{db: db, store: sqlstore.Leases(db, sqlstore.Config{Driver: "mysql"})}
}

func (h *holder) renew(ctx context.Context) error {
	grant, err := h.store.Grant(ctx, idgen.Classic(), h.grant, h.grant.Last+1)
	if err == nil {
		h.grant = grant
	}
	return err
}

// fillPool leaves a pool with all the connections that it may have, idle.
func fillPool(t *testing.T, db *sql.DB, size int) {
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	for range size {
		conn, err := db.Conn(t.Context())
		must(t, err)
		defer conn.Close()
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLeasesFollowThePrimaryOverAUsersPool(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		pair := testserver.StartPair(t, k)
		dsn, ctx := pair.NewDatabase(t), t.Context()
		markOn := func(server *testserver.Server, worker int) (high int64) {
			const query = "SELECT high_tick FROM snowshard_id_workers WHERE worker = ?"
			must(t, k.Open(t, pair.RootOn(server, dsn)).QueryRow(query, worker).Scan(&high))
			return high
		}
		// follows checks pools whose connections all lead to the old primary.
		follows := func(fencing testserver.Fencing) {
			holders := map[int]*holder{1: newHolder(k.Open(t, dsn)), 5: newHolder(k.Open(t, dsn))}
			for size, h := range holders {
				must(t, h.renew(ctx))
				fillPool(t, h.db, size)
			}
			pair.Switchover(t, fencing)
			for size, h := range holders {
				before := h.grant
				must(t, h.renew(ctx))
				onNew, onOld := markOn(pair.Primary, before.Worker), markOn(pair.Standby, before.Worker)
				if h.grant.Token != before.Token || onNew != h.grant.Last || onOld != before.Last {
					t.Errorf("%+v became %+v; the new primary has %d and the old one %d", before, h.grant, onNew, onOld)
				}
				if stats := h.db.Stats(); stats.Idle != size || stats.InUse != 0 {
					t.Errorf("a pool of %d is left as %+v", size, stats)
				}
			}
		}

		pinned := newHolder(k.Open(t, pair.RootOn(pair.Primary, dsn)))
		must(t, pinned.renew(ctx))
		follows(testserver.ReadOnly)
		if err := pinned.renew(ctx); !errors.Is(err, replication.ErrReadOnly) {
			t.Errorf("a renewal on a read-only server returned %v", err)
		}

		// A writable replica stands for a second primary of a cluster product.
		pair.CatchUp(t)
		primary, standby := pair.RootOn(pair.Primary, dsn), pair.RootOn(pair.Standby, dsn)
		_, err := k.Open(t, standby).Exec("SET GLOBAL read_only = 0")
		must(t, err)
		err = grantAcross(ctx, primary, standby)
		for tries := 0; errors.Is(err, replication.ErrSuperseded) && tries < 10; tries++ { // a busy replica may be slow
			err = grantAcross(ctx, primary, standby)
		}
		must(t, err)

		follows(testserver.Unfenced)
		if err := grantAcross(ctx, pair.RootOn(pair.Standby, dsn), dsn); !errors.Is(err, replication.ErrSuperseded) {
			t.Errorf("a grant that only the old primary knows: %v", err)
		}
	}, testserver.MySQL, testserver.MariaDB)
}
