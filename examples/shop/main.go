// Shop is a small HTTP service on sharded databases: users with unique emails, their
// wallets, tagged orders, guests' carts, and a monthly report. model.go shows the tags for each.
//
// With no settings it runs on SQLite files in a temporary folder. With
// -config it runs on the databases of a YAML file such as shop.yaml, and any
// number of copies can share them.
//
//	curl localhost:8080/users -d '{"email": "ada@example.com", "name": "Ada"}'
//	curl 'localhost:8080/users?email=ada@example.com'
//	curl localhost:8080/users/USER/wallet -d '{"cents": 50000}'
//	curl localhost:8080/users/USER/orders -d '{"items": [{"product": "skis", "quantity": 1, "cents": 39900}], "tags": ["gift"]}'
//	curl localhost:8080/carts -d '{"product": "wax"}'
//	curl localhost:8080/users/USER/carts -d '{"guest": "OWNER"}'
//	curl localhost:8080/orders/ORDER
//	curl 'localhost:8080/users/USER/orders?limit=20&before=ORDER'
//	curl localhost:8080/reports/2026-12
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/sharding"
)

func main() {
	addr := flag.String("addr", "localhost:8080", "the address to listen on")
	configPath := flag.String("config", "", "the cluster's YAML file; without it, temporary SQLite files")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", *addr)
	if err == nil {
		err = run(ctx, listener, *configPath, slog.Default())
	}
	if err != nil {
		slog.Error("the shop stopped", "error", err)
		os.Exit(1)
	}
}

// run serves until ctx ends, then lets requests finish before it closes the cluster.
func run(ctx context.Context, listener net.Listener, configPath string, log *slog.Logger) error {
	defer listener.Close()
	config, cleanUp, err := loadConfig(configPath)
	if err != nil {
		return err
	}
	defer cleanUp()
	config.Logger = log
	s, err := openStore(ctx, config)
	if err != nil {
		return err
	}
	defer s.cluster.Close()

	server := &http.Server{Handler: api{s, log}.routes(), ReadTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	log.Info("the shop is open", "addr", listener.Addr().String(), "databases", len(config.Databases))
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	return server.Shutdown(grace)
}

func loadConfig(path string) (_ sharding.Config, cleanUp func(), _ error) {
	if path != "" {
		config, err := configfile.Load(path)
		return config, func() {}, err
	}
	dir, err := os.MkdirTemp("", "snowshard-shop")
	config := sharding.Config{Driver: "sqlite3"}
	for _, name := range []string{"db0", "db1", "db2", "db3"} {
		dsn := fmt.Sprintf("file:%s.sqlite?_journal_mode=WAL&_foreign_keys=1", filepath.Join(dir, name))
		config.Databases = append(config.Databases, sharding.Database{Name: name, DSN: dsn})
	}
	return config, func() { _ = os.RemoveAll(dir) }, err
}
