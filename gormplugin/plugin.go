package gormplugin

import (
	"context"
	"database/sql"
	"errors"
	"reflect"
	"sync"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/txn/control"
)

const pluginName = "snowshard"

type plugin struct {
	source idgen.Source
	ids    idgen.Source // source, as mint is to call it
	fleet  *fleet.Fleet // nil: IDs only
	models sync.Map     // *schema.Schema or untagged, to *model
	narrow sync.Map     // *schema.Schema, to its narrowReferences
}

// New returns the plugin, for db.Use.
//
// On a gorm.DB that is open on a cluster's DB, tagged models are sharded, and the
// source is that *sharding.Cluster or a wrapper of it. On any other database that GORM
// supports, and always with an *idgen.Generator, the plugin only fills IDs.
//
// Install it on the DB that gorm.Open returned, before making sessions. It leaves
// db.Dialector as it is, and never closes the source.
func New(source idgen.Source) gorm.Plugin { return &plugin{source: source} }

func (*plugin) Name() string { return pluginName }

func (p *plugin) Initialize(db *gorm.DB) error {
	if err := p.attach(db); err != nil && p.ids != nil && db.Plugins[pluginName] == p {
		// dbresolver opens its sources with a copy of the config, plugins included, and keeps only their pools.
		db.Error = err
		return nil
	} else if err != nil {
		return err
	}
	in := &installation{plugin: p}
	if err := in.install(db); err != nil {
		return err
	}
	// GORM appends a callback that is registered After another, so each is placed Before the next.
	callbacks := db.Callback()
	err := errors.Join(
		callbacks.Create().Before("gorm:before_create").Register("snowshard:fill_ids", p.beforeHooks),
		callbacks.Create().Before("gorm:create").Register("snowshard:before_insert", beforeInsert),
		callbacks.Create().Before("gorm:save_after_associations").Register("snowshard:after_insert", afterInsert),
		callbacks.Update().Before("gorm:save_before_associations").Register("snowshard:check_references", p.beforeUpdate),
	)
	if err != nil || p.fleet == nil {
		return err
	}
	send := callbacks.Raw().Get("gorm:raw")
	return errors.Join(
		callbacks.Query().Before("gorm:preload").Register("snowshard:order_children", p.orderChildren),
		callbacks.Row().Before("gorm:row").Register("snowshard:inspect", in.inspect),
		callbacks.Raw().Replace("gorm:raw", func(db *gorm.DB) { in.exec(db, send) }),
	)
}

// attach learns from the first gorm.DB whether the plugin shards, and holds later ones to that.
func (p *plugin) attach(db *gorm.DB) error {
	f, err := fleetOf(p.source, db)
	switch {
	case err != nil:
		return err
	case p.ids == nil:
		p.fleet, p.ids = f, p.source
		if own, ok := p.source.(configured); ok && f == nil {
			p.ids = ownShard{own}
		}
	case f != p.fleet:
		return errors.New("gormplugin: this plugin is installed on a gorm.DB with another pool; call New for each")
	}
	return nil
}

// fleetOf returns the fleet on which db's models are sharded, or nil if the source only gives IDs.
func fleetOf(source idgen.Source, db *gorm.DB) (*fleet.Fleet, error) {
	if v := reflect.ValueOf(source); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errors.New("gormplugin: the source of IDs is nil; pass a *sharding.Cluster or an *idgen.Generator")
	}
	if _, idsOnly := source.(*idgen.Generator); idsOnly {
		return nil, nil
	}
	var own *fleet.Fleet
	if cluster, ok := source.(interface{ DB() *sql.DB }); ok {
		own = fleetBehind(cluster.DB())
	}
	pool, _ := db.DB() // nil for a wrapper that does not tell
	f := fleetBehind(pool)
	if f == nil && db.ConnPool != nil && (pool == nil || own != nil) {
		// Only a cluster's connection answers; to any other this is an empty statement, which may fail.
		_ = control.Do(context.Background(), db.ConnPool, func(s control.Session) error {
			f = s.Fleet()
			return nil
		})
	}
	if own != nil && f != own {
		return nil, errors.New("gormplugin: this gorm.DB is not open on the cluster, so its SQL would not be routed; " +
			"give the dialector Conn: cluster.DB()")
	}
	return f, nil
}

func fleetBehind(pool *sql.DB) *fleet.Fleet {
	if pool != nil {
		if driver, ok := pool.Driver().(interface{ Fleet() *fleet.Fleet }); ok {
			return driver.Fleet()
		}
	}
	return nil
}
