package migrations_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func withoutPeriods(cfg *sharding.Config) {
	cfg.Tables = []sharding.Table{
		{Name: "users", Key: "team", Period: sharding.NoPeriod},
		{Name: "wallets", Key: "owner", NoID: true},
		{Name: "limits", Key: "owner", NoID: true},
	}
}

const (
	createUsers   = "CREATE TABLE users (id BIGINT NOT NULL PRIMARY KEY, team BIGINT)"
	createWallets = "CREATE TABLE wallets (owner BIGINT NOT NULL PRIMARY KEY)"
)

func TestTablesWithoutPeriodsOutliveGrowthAndRetention(t *testing.T) {
	t.Parallel()
	s := newSite(t, testserver.SQLite, 2, withoutPeriods)
	s.run(s.ddl, createUsers, createWallets)
	fill := func() {
		for key := range 12 {
			s.run(s.db, fmt.Sprintf("INSERT INTO users (team) VALUES (%d)", key), fmt.Sprintf("REPLACE INTO wallets VALUES (%d)", key))
		}
	}
	fill()
	s.addDatabase()
	s = s.reopen()
	s.ok(migrations.Activate(ctx, s.cluster, "db2"))
	s.setClock(april.AddDate(1, 0, 0))
	fill()
	s.run(s.ddl, "CREATE TABLE limits (owner BIGINT NOT NULL PRIMARY KEY)", "ALTER TABLE wallets ADD COLUMN cents INT")
	s.run(s.db, "INSERT INTO limits SELECT owner FROM wallets")
	pruned, err := migrations.Prune(ctx, s.cluster, migrations.Retention{Before: april, Tables: []string{"users"}, Apply: true})
	if s.ok(err); len(pruned.Tables) > 0 || len(pruned.Warnings) != 1 {
		t.Errorf("pruned %+v", pruned)
	}
	s.ok(migrations.Maintain(ctx, s.cluster))
	s.wantTables("^(users|wallets)", "users_all", "wallets_allg2")
	s.want(12, "SELECT COUNT(*) FROM wallets JOIN limits USING (owner)")
	s.want(24, "SELECT COUNT(*) FROM wallets JOIN users ON team = owner")
	for key := range 12 {
		s.want(2, "SELECT COUNT(*) FROM users WHERE team = ?", key)
		s.want(1, "SELECT COUNT(*) FROM wallets WHERE owner = ?", key)
	}
	report, err := migrations.Status(ctx, s.cluster)
	if s.ok(err); !report.Tables[1].NoID ||
		fmt.Sprint(report.Tables[1].Periods[0].Table, report.Tables[1].Periods[0].Rows) != "wallets_allg212" {
		t.Errorf("status: %+v", report.Tables[1])
	}
	s.wantProblems()
	s.run(s.direct[2], "INSERT INTO wallets_allg2 (owner) VALUES (5)")
	s.wantProblems("misplaced.*wallets_all")
	s.run(s.ddl, "DROP TABLE wallets")
	s.wantTables("^wallets")
}

func TestATableIsAdoptedWithoutPeriodsButNotWithoutIDs(t *testing.T) {
	t.Parallel()
	s := newSite(t, testserver.SQLite, 2, noRules)
	s.run(s.db, createUsers, createWallets, createOrders, "INSERT INTO users VALUES (1, 1), (2, 2)",
		"INSERT INTO orders VALUES (90000000, 1, 1)")
	s.refused(migrations.Adopt(ctx, s.cluster, sharding.Table{Name: "wallets", Key: "owner", NoID: true}), "INSERT … SELECT")
	s.ok(migrations.Adopt(ctx, s.cluster, sharding.Table{Name: "users", Key: "team", Period: sharding.NoPeriod}))
	s.run(s.db, "INSERT INTO users (team) VALUES (1), (2)", "INSERT INTO users VALUES (83886080, NULL)")
	s.want(2, "SELECT COUNT(*) FROM users WHERE team = 2")
	s.want(1, "SELECT team FROM users WHERE id = 1")
	s.refused(migrations.Adopt(ctx, s.cluster, rules[0]), "renumber it")
	s.wantProblems()
}

func TestARuleWithNoIDIsChecked(t *testing.T) {
	t.Parallel()
	cfg := unopened(t, testserver.SQLite, 1).cfg
	for advice, table := range map[string]sharding.Table{
		"either a key or a parent": {Name: "t", NoID: true},
		"leave the period out":     {Name: "t", NoID: true, Key: "k", Period: sharding.Day},
		"keep one":                 {Name: "t", NoID: true, Key: "k", ID: "id"},
	} {
		cfg.Tables = []sharding.Table{table}
		if _, err := sharding.Open(ctx, cfg); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("%+v: got %v, want %q", table, err, advice)
		}
	}
}
