package gormplugin

import (
	"errors"
	"sync"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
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
// With a *sharding.Cluster, or a struct that wraps one, tagged models are sharded,
// and the gorm.DB must be open on the cluster's DB. With any other source, such as
// an *idgen.Generator, the plugin only fills IDs, on any database that GORM supports.
//
// Install it on the DB that gorm.Open returned, before making sessions. It leaves
// db.Dialector as it is, and never closes the source.
func New(source idgen.Source) gorm.Plugin { return &plugin{source: source} }

func (*plugin) Name() string { return pluginName }

func (p *plugin) Initialize(db *gorm.DB) error {
	if p.fleet != nil && openedByResolver() {
		return nil
	}
	f, err := fleetOf(p.source, db)
	if err != nil {
		return err
	}
	if p.ids == nil {
		p.fleet, p.ids = f, p.source
		if own, ok := p.source.(configured); ok && f == nil {
			p.ids = ownShard{own}
		}
	} else if f != p.fleet {
		return errors.New("gormplugin: this plugin is installed on a gorm.DB with another pool; call New for each")
	}
	p.addScope(db)
	// GORM appends a callback that is registered After another, so each is placed Before the next.
	create := db.Callback().Create()
	err = errors.Join(
		create.Before("gorm:before_create").Register("snowshard:fill_ids", p.beforeHooks),
		create.Before("gorm:create").Register("snowshard:before_insert", beforeInsert),
		create.Before("gorm:save_after_associations").Register("snowshard:after_insert", afterInsert),
		db.Callback().Update().Before("gorm:save_before_associations").Register("snowshard:check_references", p.beforeUpdate),
	)
	if err != nil || p.fleet == nil {
		return err
	}
	return errors.Join(
		db.Callback().Row().Before("gorm:row").Register("snowshard:stock_inspect", p.onStock(readsDictionary, stockCall.inspect)),
		db.Callback().Raw().Before("gorm:raw").Register("snowshard:stock_ddl", p.onStock(changesTable, stockCall.change)),
	)
}
