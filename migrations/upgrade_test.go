package migrations_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func TestOpenMigratesAFormat1Fleet(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := loadStored(t, k, "testdata/format1/"+string(k)).reopen(noRules)
		cat := fleet.Of(s.db).View.Catalog()
		if cat.Format != 2 || k != testserver.SQLite && time.Now().Before(cat.UpgradeEnds) {
			t.Errorf("Open returned with format %d, and an upgrade that ends at %v", cat.Format, cat.UpgradeEnds)
		}
		tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSnapshot, ReadOnly: true})
		s.ok(err)
		s.ok(tx.Commit())

		const smallParent = 1 << 31 // above the adopted IDs
		s.ok(migrations.Claim(ctx, s.cluster, migrations.Copy))
		if fleet.Of(s.db).View.Catalog().Fleet == cat.Fleet {
			t.Error("a copy from before the upgrade keeps its original's name")
		}
		s = s.reopen(noRules)
		s.want(s.insert("INSERT INTO items (order_id) VALUES (?)", smallParent), "SELECT id FROM items WHERE order_id = ?", smallParent)
	}, testserver.SQLite, testserver.MySQL)
}

func TestTheMigrationWaitsForSchemaChangesAndNeedsAUserWhoMayCreateTables(t *testing.T) {
	t.Parallel()
	k := testserver.MySQL
	s := loadStored(t, k, "testdata/format1/mysql")
	noRules(&s.cfg)
	home, app := k.Open(t, s.cfg.Databases[0].DSN), s.cfg
	user := "app_" + s.rows(home, "SELECT DATABASE()")[0]
	s.run(home, "CREATE USER "+user, "GRANT XA_RECOVER_ADMIN ON *.* TO "+user)
	app.Databases, app.NoRollover = nil, true
	for _, d := range s.cfg.Databases {
		s.run(k.Open(t, d.DSN), "GRANT SELECT, INSERT, UPDATE, DELETE ON * TO "+user)
		app.Databases = append(app.Databases, sharding.Database{Name: d.Name, DSN: strings.Replace(d.DSN, "root@", user+"@", 1)})
	}
	_, err := sharding.Open(ctx, app)
	if err == nil || !strings.Contains(err.Error(), "run snowshard upgrade") {
		t.Errorf("without the privilege, Open gave %v", err)
	}

	const fleetName = "WAITINGFORALOCK1" // locks are the server's, and other tests load this fleet too
	s.run(home, "UPDATE snowshard_catalog SET body = JSON_SET(body, '$.fleet', '"+fleetName+"')")
	for _, d := range s.cfg.Databases {
		s.run(k.Open(t, d.DSN), "UPDATE snowshard_identity SET fleet = '"+fleetName+"'")
	}
	for _, shard := range []int{0, 2} {
		changing := k.Open(t, s.cfg.Databases[shard].DSN)
		s.run(changing, fmt.Sprintf("DO GET_LOCK('snowshard-lock-%s-%d', 60)", fleetName, shard))
		waiting, cancel := context.WithCancel(ctx)
		opened := make(chan error)
		go func() { _, err := sharding.Open(waiting, s.cfg); opened <- err }()
		for s.rows(home, "SELECT COUNT(*) FROM information_schema.processlist WHERE state = 'User lock' AND db = ?",
			s.rows(changing, "SELECT DATABASE()")[0])[0] == "0" {
			select {
			case err := <-opened:
				t.Fatalf("with database %d locked, Open gave %v", shard, err)
			case <-time.After(10 * time.Millisecond):
			}
		}
		cancel()
		if err := <-opened; !errors.Is(err, context.Canceled) || s.rows(home, "SELECT format FROM snowshard_catalog")[0] != "1" {
			t.Errorf("a cancelled Open gave %v", err)
		}
		s.ok(changing.Close())
	}

	s.reopen()
	cluster, err := sharding.Open(ctx, app)
	s.ok(err)
	s.ok(cluster.Close())
}

func TestUpgradeMendsADatabaseRestoredFromBeforeIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, testserver.MariaDB, 2)
	s.run(s.direct[1], "DROP TABLE snowshard_member, snowshard_gate")
	s.wantProblems("restored db1.: .* run snowshard upgrade")
	s.ok(migrations.Upgrade(ctx, s.cluster))
	s.wantProblems()
	s.wantTables("snowshard_gate", "snowshard_gate")
}
