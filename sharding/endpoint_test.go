package sharding_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/internal/endpoint"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestGeneratedStatementsAnswerAsOneTableThroughTheEndpoint(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		const options = "&charset=utf8mb4&tinyInt1IsBool=false"
		s := newStockOn(t, k, uint64(*seed), fleetShape{databases: 3, options: options})
		cfg := s.cfg
		cfg.Databases = slices.Clone(cfg.Databases)
		for i := range cfg.Databases {
			cfg.Databases[i].DSN += "&" + endpoint.DSNOptions
		}
		db := open(t, cfg).DB()
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		s.ok(err)
		e, err := endpoint.New(t.Context(), listener, endpoint.Config{
			ChangedRows: db, FoundRows: db, Users: []configfile.User{{Name: "app", Password: "secret", Write: true}},
			MaxConnections: 9, LoginTimeout: time.Minute, Log: slog.Default(),
		})
		s.ok(err)
		ctx, stop := context.WithCancel(t.Context())
		var serving sync.WaitGroup
		serving.Go(func() { e.Serve(ctx) })
		defer serving.Wait()
		defer stop()

		s.db = k.Open(t, fmt.Sprintf("app:secret@tcp(%s)/?parseTime=true%s", listener.Addr(), options))
		s.judge(t, *from+5_000_000, *statements/2)
	}, servers...)
}
