package sharding_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestAProcessIsReadyWhileAnyDatabaseAnswers(t *testing.T) {
	t.Parallel()
	cfg := sharding.Config{Driver: "mysql"}
	var proxies []*testserver.Proxy
	for i := range 2 {
		dsn, err := mysql.ParseDSN(testserver.MySQL.NewDatabase(t))
		if err != nil {
			t.Fatal(err)
		}
		proxies = append(proxies, testserver.NewProxy(t, dsn.Addr))
		dsn.Addr = proxies[i].Addr()
		cfg.Databases = append(cfg.Databases, sharding.Database{Name: fmt.Sprint("db", i), DSN: dsn.FormatDSN()})
	}
	cluster, err := sharding.Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	want := func(ready bool, up ...bool) {
		t.Helper()
		if err := cluster.Ready(t.Context()); (err == nil) != ready {
			t.Errorf("with %v up, Ready gave %v", up, err)
		}
		for i, d := range cluster.DatabaseHealth(t.Context()) {
			if d.Name != cfg.Databases[i].Name || !d.Active || (d.Err == nil) != up[i] {
				t.Errorf("with %v up, the report has %+v", up, d)
			}
		}
		if err := cluster.Health(t.Context()); (err == nil) != (up[0] && up[1]) {
			t.Errorf("with %v up, Health gave %v", up, err)
		}
	}
	want(true, true, true)
	proxies[0].Cut()
	want(true, false, true)
	proxies[1].Cut()
	want(false, false, false)
	proxies[0].Restore()
	want(true, true, false)

	proxies[1].BlackHole()
	ctx, cancel := context.WithTimeout(t.Context(), 9*time.Second) // ends before the probe of the database that hangs
	defer cancel()
	if err := cluster.Ready(ctx); err != nil || ctx.Err() != nil {
		t.Errorf("Ready waited for a database that hangs: %v", err)
	}
	proxies[1].Restore()
	if err := cluster.Close(); err != nil {
		t.Error(err)
	}
	want(false, false, false)
}
