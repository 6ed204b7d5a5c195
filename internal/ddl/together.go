package ddl

import (
	"context"
	"strings"
)

// together is a CREATE TABLE that is waiting for its indexes.
type together struct {
	create *Change
	more   []statement
}

// Together runs work, which creates a table and then its indexes, and makes them as one. SQLite's indexes
// need statements of their own, and a unique one that is added later must rename the physical tables.
func Together(ctx context.Context, work func(context.Context) error) error {
	var all together
	if err := work(narrow(ctx, func(s *scope) { s.together = &all })); err != nil || all.create == nil {
		return err
	}
	all.create.more = all.more
	return all.create.Apply(ctx)
}

// putOff reports whether Together will make the change.
func (ch *Change) putOff(ctx context.Context) bool {
	switch all := scopeOf(ctx).together; {
	case all == nil || !ch.fleet.Dialect.SQLite:
		return false
	case all.create == nil && ch.verb == createTable && ch.fleet.View.Catalog().Table(ch.table) == nil:
		all.create = ch
	case all.create != nil && ch.index > 0 && strings.EqualFold(ch.table, all.create.table):
		all.more = append(all.more, ch.statement)
	default:
		return false
	}
	return true
}
