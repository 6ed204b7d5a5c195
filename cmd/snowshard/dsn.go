package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqlitedriver"
	"github.com/snowshard/snowshard/sharding"
)

// checkFiles refuses a mistyped SQLite path before the driver makes an empty file there. Only a
// database that is not active yet may be absent, so it tries the fleet with empty files in their places.
func checkFiles(ctx context.Context, cfg sharding.Config) error {
	absent := func(d sharding.Database) bool {
		_, err := os.Stat(sqlitePath(d.DSN))
		return errors.Is(err, os.ErrNotExist)
	}
	first := slices.IndexFunc(cfg.Databases, absent)
	if cfg.Driver != sqlitedriver.Name || first < 0 {
		return nil
	}
	dir, err := os.MkdirTemp("", "snowshard")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	missing := cfg.Databases[first]
	cfg.Databases = slices.Clone(cfg.Databases)
	for i, d := range cfg.Databases {
		if absent(d) {
			cfg.Databases[i].DSN = filepath.Join(dir, fmt.Sprint(i, ".db"))
		}
	}
	cluster, err := sharding.Open(ctx, cfg)
	if err != nil {
		return fmt.Errorf("the file %s does not exist: %w", sqlitePath(missing.DSN), err)
	}
	return cluster.Close()
}

func sqlitePath(dsn string) string {
	path, _, _ := strings.Cut(dsn, "?")
	if uri, err := url.Parse(path); err == nil && uri.Scheme == "file" {
		path, _ = url.PathUnescape(uri.Opaque)
		if path == "" {
			return uri.Path
		}
	}
	return path
}

// dsnOptions are the driver's options that a command needs, whatever the config has.
var dsnOptions = map[string]string{
	// The driver's conversions would print the year 1 as a zero date, move a time
	// that the DSN's zone skips, and show every TINYINT(1) as 0 or 1.
	"sql": "parseTime=false&tinyInt1IsBool=false",
	// Goose reads when each migration was applied.
	"migrate": "parseTime=true",
}

func overrideOptions(cfg *sharding.Config, options string) {
	if cfg.Driver != dialect.MySQLDriver || options == "" {
		return
	}
	override := func(dsn string) string {
		if strings.Contains(dsn[strings.LastIndexByte(dsn, '/')+1:], "?") {
			return dsn + "&" + options // the last of an option counts
		}
		return dsn + "?" + options
	}
	for i := range cfg.Databases {
		d := &cfg.Databases[i]
		d.DSN, d.Replicas = override(d.DSN), each(d.Replicas, override)
	}
}
