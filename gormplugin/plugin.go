package gormplugin

import (
	"errors"
	"sync"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/sharding"
)

const pluginName = "snowshard"

type plugin struct {
	source idgen.Source
	ids    idgen.Source // source, as mint is to call it
	fleet  *fleet.Fleet // nil: IDs only
	models sync.Map     // *schema.Schema or untagged, to *model
}

// New returns the plugin, for db.Use.
//
// With a *sharding.Cluster, tagged models are sharded, and the gorm.DB must be
// open on the cluster's DB. With any other source, such as an *idgen.Generator,
// the plugin only fills IDs, on any database that GORM supports.
//
// The plugin wraps db.Dialector, so install it on the DB that gorm.Open
// returned, before making sessions. It never closes the source.
func New(source idgen.Source) gorm.Plugin {
	p := &plugin{source: source, ids: source}
	if cluster, ok := source.(*sharding.Cluster); ok && cluster != nil {
		p.fleet = fleet.Of(cluster.DB())
	} else if own, ok := source.(configured); ok {
		p.ids = ownShard{own}
	}
	return p
}

func (*plugin) Name() string { return pluginName }

func (p *plugin) Initialize(db *gorm.DB) error {
	if err := p.checkSource(db); err != nil {
		return err
	}
	db.Dialector = &dialector{Dialector: db.Dialector, plugin: p}
	// GORM appends a callback that is registered After another, so each is placed Before the next.
	create := db.Callback().Create()
	return errors.Join(
		create.Before("gorm:before_create").Register("snowshard:fill_ids", p.beforeHooks),
		create.Before("gorm:create").Register("snowshard:before_insert", beforeInsert),
		create.Before("gorm:save_after_associations").Register("snowshard:after_insert", afterInsert),
	)
}

func (p *plugin) checkSource(db *gorm.DB) error {
	switch source := p.source.(type) {
	case nil:
	case *idgen.Generator:
		if source != nil {
			return nil
		}
	case *sharding.Cluster:
		if source == nil {
			break
		}
		if pool, err := db.DB(); err != nil || pool != source.DB() {
			return errors.New("gormplugin: this gorm.DB is not open on the cluster, so its SQL would not be routed; give the dialector Conn: cluster.DB()")
		}
		return nil
	default:
		return nil
	}
	return errors.New("gormplugin: the source of IDs is nil; pass a *sharding.Cluster or an *idgen.Generator")
}
