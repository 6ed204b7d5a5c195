package control

import "context"

// Generated is the context of an INSERT whose IDs the GORM plugin has made. To the
// driver they look like the user's own, which would leave LAST_INSERT_ID() as it was.
type Generated struct {
	context.Context
	// Active is unset once the INSERT is over, in case the context lives on.
	Active bool
	// ID is that of the only row. It is 0 for a batch, and for an upsert, which may change another row.
	ID int64
	// All is set if no row brought an ID of its own.
	All bool
}

type generatedKey struct{}

// Value implements context.Context.
func (g *Generated) Value(key any) any {
	if key == (generatedKey{}) && g.Active {
		return g
	}
	return g.Context.Value(key)
}

// GeneratedIn returns the Generated that ctx derives from, or nil.
func GeneratedIn(ctx context.Context) *Generated {
	g, _ := ctx.Value(generatedKey{}).(*Generated)
	return g
}
