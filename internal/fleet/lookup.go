package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Member returns the database at an index of the catalog.
func (v *View) Member(index int) (*Database, error) {
	r := v.latest.Load()
	if d := r.members[index]; d != nil {
		return d, nil
	}
	stored := r.catalog.Databases[index]
	shards := fmt.Sprint("with shards ", stored.Shards)
	if r.catalog.Dealt {
		shards = "with no shards"
	}
	return nil, refusal.Fleet.Errorf("",
		"database %s is active but this process's config does not match it; list it %s and restart", stored.Name, shards)
}

// Members returns the active databases, in the order of the catalog.
func (v *View) Members() ([]*Database, error) {
	c := v.Catalog()
	return withoutGaps(v.byIndex(c, c.Active))
}

func withoutGaps(databases []*Database, err error) ([]*Database, error) {
	return slices.DeleteFunc(databases, func(d *Database) bool { return d == nil }), err
}

// byIndex returns the databases by their index in c, with nil for those that are not wanted.
func (v *View) byIndex(c *catalog.Catalog, wanted func(index int) bool) (databases []*Database, err error) {
	databases = make([]*Database, len(c.Databases))
	for i := range databases {
		if !wanted(i) {
			continue
		}
		if databases[i], err = v.Member(i); err != nil {
			return nil, err
		}
	}
	return databases, nil
}

// Rule returns the rule of a table that the catalog or the config calls sharded.
func (v *View) Rule(name string) (catalog.Rule, bool) {
	if t := v.Catalog().Table(name); t != nil {
		return t.Rule, true
	}
	for _, r := range v.Rules {
		if strings.EqualFold(r.Name, name) && !v.Catalog().Unsharded(name) {
			return r, true
		}
	}
	return catalog.Rule{}, false
}

// Table returns a logical table, reading the catalog again if it seems not to exist.
func (v *View) Table(ctx context.Context, name string) (*catalog.Catalog, *catalog.Table, error) {
	c := v.Catalog()
	if t := c.Table(name); t != nil {
		return c, t, nil
	}
	c, err := v.Reload(ctx)
	if err != nil {
		return nil, nil, err
	}
	if t := c.Table(name); t != nil {
		return c, t, nil
	}
	return nil, nil, NotCreated(name)
}

// NotCreated is the error for a sharded table that is not in the catalog.
func NotCreated(table string) error {
	return refusal.NoTable.Errorf(table, "%w of this name in the catalog; create it with AutoMigrate or migrations.DB, "+
		"or adopt an existing one with migrations.Adopt", catalog.ErrNoPlace)
}

// Spread returns the next shard for rows that nothing steers. It passes over
// databases that are down.
func (v *View) Spread() int {
	r := v.latest.Load()
	shards := r.catalog.WritableShards()
	var shard int
	for range shards {
		shard = shards[v.turn.Add(1)%uint64(len(shards))]
		if owner, _ := r.catalog.Owner(shard); r.members[owner] != nil && !r.members[owner].Primary.Down() {
			break
		}
	}
	return shard
}
