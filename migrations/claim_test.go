package migrations_test

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func noRecovery(cfg *sharding.Config) { cfg.NoRecovery = true }

// bank has an order in each of its two databases, and finishes no branch unasked.
func bank(t *testing.T, k testserver.Kind) *site {
	s := newSite(t, k, 2, noRecovery)
	s.run(s.ddl, createOrders)
	for shard := range 2 {
		id := make([]idgen.ID, 1)
		s.ok(s.cluster.Fill(ctx, shard, id))
		s.insert("INSERT INTO orders (id, total) VALUES (?, 100)", id[0])
	}
	return s
}

// restore copies some databases to new schemas on the same server, and returns a config that names those.
func (s *site) restore(databases ...int) *site {
	restored := *s
	restored.cfg.Databases, restored.direct = slices.Clone(s.cfg.Databases), slices.Clone(s.direct)
	for _, i := range databases {
		dsn := s.kind.NewDatabase(s)
		restored.cfg.Databases[i].DSN, restored.direct[i] = dsn, s.kind.Open(s, dsn)
		for _, table := range s.tables(i, "") {
			from := s.schema(i) + "." + table
			s.run(restored.direct[i], "CREATE TABLE "+table+" LIKE "+from, "INSERT INTO "+table+" SELECT * FROM "+from)
		}
	}
	return &restored
}

func (s *site) schema(database int) string { return s.rows(s.direct[database], "SELECT DATABASE()")[0] }

// dieInTransfer leaves a transfer of 30 from db0 to db1 committed, with its branch in db1 still prepared.
func (s *site) dieInTransfer() {
	const credit = "UPDATE orders_202504 SET total = total + 30"
	global := fleet.Of(s.db).View.Catalog().Fleet + "-0-TRANSFER"
	xid := fmt.Sprintf("'%s','1',%d", global, 0x736e6f77)
	conn, err := s.direct[1].Conn(ctx)
	s.ok(err)
	for _, statement := range []string{"XA START " + xid, credit, "XA END " + xid, "XA PREPARE " + xid} {
		s.ok(failure(conn.ExecContext(ctx, statement)))
	}
	_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // closes it
	s.run(s.direct[0], "UPDATE orders_202504 SET total = total - 30", "INSERT INTO snowshard_decisions VALUES ('"+global+"', 1)")
}

func (s *site) wantUnhealthy(words string) {
	s.Helper()
	if err := s.cluster.Health(ctx); err == nil || !strings.Contains(err.Error(), words) {
		s.Errorf("Health gave %v, want %q", err, words)
	}
}

const touchBoth = "UPDATE orders SET total = total + 1"

func TestACopyNeverTouchesTheOriginalsBranches(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		original := bank(t, k)
		staging := original.restore(0, 1)
		original.dieInTransfer()
		staging = staging.reopen(func(cfg *sharding.Config) { cfg.NoRecovery = false })

		_, err := staging.cluster.Recover(ctx)
		staging.refused(err, "snowshard claim copy")
		staging.refused(failure(staging.db.Exec(touchBoth)), "snowshard claim copy")
		staging.want(200, "SELECT SUM(total) FROM orders")
		staging.order(1)
		staging.wantUnhealthy("snowshard claim copy")
		staging.wantProblems("restored db0", "restored db1")

		for range 2 {
			staging.ok(migrations.Claim(ctx, staging.reopen().cluster, migrations.Copy))
		}
		if finished, err := staging.cluster.Recover(ctx); err != nil || len(finished) > 0 {
			t.Errorf("the copy finished %v, %v", finished, err)
		}
		staging.run(staging.db, touchBoth)
		staging.want(204, "SELECT SUM(total) FROM orders")
		staging.ok(staging.cluster.Health(ctx))
		staging.wantProblems()

		name := fleet.Of(original.db).View.Catalog().Fleet
		original.ok(migrations.Claim(ctx, original.cluster, migrations.Copy))
		if fleet.Of(original.db).View.Catalog().Fleet != name || fleet.Of(staging.db).View.Catalog().Fleet == name {
			t.Error("the copy, and it alone, should have a new name")
		}
		const redisName = "SELECT name FROM snowshard_id_settings"
		if slices.Equal(staging.rows(staging.db, redisName), original.rows(original.db, redisName)) {
			t.Error("the copy would share the original's Redis keys")
		}
		eventually(t, "the original has finished its branch", func() bool {
			finished, err := original.cluster.Recover(ctx)
			return err == nil && len(finished) == 1
		})
		original.want("70, 130", "SELECT total FROM orders ORDER BY total")
	}, servers...)
}

func TestOneDatabaseCanMoveButNotBeACopy(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		original := bank(t, k)
		s := original.restore(1).reopen()
		s.refused(migrations.Claim(ctx, s.cluster, migrations.Copy), "db0 lies in a schema of the original's name")
		s.refused(failure(s.db.Exec(touchBoth)), "snowshard claim moved")
		s.ok(migrations.Claim(ctx, s.cluster, migrations.Moved))
		s.run(s.db, touchBoth)
		s.wantProblems()

		// With the former schema gone nothing needs saying, and the next copy is told from this one.
		next := s.restore(1)
		s.run(s.direct[0], "DROP DATABASE "+s.schema(1))
		next = next.reopen()
		next.run(next.db, touchBoth)
		next.want(204, "SELECT SUM(total) FROM orders")
		next.restore(1).reopen().wantProblems("restored db1")
	}, servers...)
}

func TestASchemaThatTheUserCannotSeeMayStillBeThere(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := bank(t, k).restore(0, 1)
		user := "staging_" + s.schema(0)
		s.run(s.direct[0], "CREATE USER "+user+"@'127.0.0.1'")
		for i := range s.cfg.Databases {
			s.run(s.direct[0], "GRANT ALL ON "+s.schema(i)+".* TO "+user+"@'127.0.0.1'")
			s.cfg.Databases[i].DSN = strings.Replace(s.cfg.Databases[i].DSN, "root@", user+"@", 1)
		}
		if k == testserver.MySQL {
			s.run(s.direct[0], "GRANT XA_RECOVER_ADMIN ON *.* TO "+user+"@'127.0.0.1'")
		}
		s.reopen().wantUnhealthy("snowshard claim")
	}, servers...)
}

func TestCheckFindsAHomeOlderThanTheOthers(t *testing.T) {
	t.Parallel()
	s := bank(t, testserver.MariaDB)
	s.run(s.direct[1], "UPDATE snowshard_member SET version = 99")
	s.wantProblems("restored db1.: it has seen version 99")
	s.ok(migrations.Claim(ctx, s.cluster, migrations.Moved))
	s.wantProblems()
}
