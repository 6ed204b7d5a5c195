package gormplugin

import (
	"database/sql"
	"errors"
	"reflect"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/sharding"
)

// fleetOf returns the fleet on which db's models are sharded, or nil if the source only gives IDs.
func fleetOf(source idgen.Source, db *gorm.DB) (*fleet.Fleet, error) {
	if v := reflect.ValueOf(source); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errors.New("gormplugin: the source of IDs is nil; pass a *sharding.Cluster or an *idgen.Generator")
	}
	clusters := clustersIn(reflect.ValueOf(source), maxWrappers)
	pool, _ := db.DB() // nil if there is none
	for _, cluster := range clusters {
		if pool == cluster.DB() {
			return fleet.Of(pool), nil
		}
	}
	if _, isCluster := source.(interface{ DB() *sql.DB }); isCluster && len(clusters) > 0 {
		return nil, errors.New("gormplugin: this gorm.DB is not open on the cluster, so its SQL would not be routed; " +
			"give the dialector Conn: cluster.DB()")
	}
	return nil, nil
}

// maxWrappers bounds the search for a cluster, since wrappers can point to each other.
const maxWrappers = 8

// clustersIn returns the clusters that a source is or wraps. It follows only what is itself a source of IDs.
func clustersIn(v reflect.Value, wrappers int) (found []*sharding.Cluster) {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	source := reflect.TypeFor[idgen.Source]()
	if !v.IsValid() || wrappers < 0 || !v.Type().Implements(source) && !reflect.PointerTo(v.Type()).Implements(source) {
		return nil
	}
	if v.Type() == reflect.TypeFor[*sharding.Cluster]() && !v.IsNil() {
		return []*sharding.Cluster{(*sharding.Cluster)(v.UnsafePointer())} // Interface would refuse an unexported field
	}
	if v = reflect.Indirect(v); v.Kind() == reflect.Struct {
		for i := range v.NumField() {
			found = append(found, clustersIn(v.Field(i), wrappers-1)...)
		}
	}
	return found
}
