package fleet

import (
	"context"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

type existingKey struct{}

// MustExist makes Open, under the returned context, refuse to found a fleet.
func MustExist(ctx context.Context) context.Context {
	return context.WithValue(ctx, existingKey{}, true)
}

func mustExist(ctx context.Context) bool { return ctx.Value(existingKey{}) != nil }

const errNoFleet = dialect.Unfit("there is no fleet here, and this command founds none; check the DSN, " +
	"or found one by starting the app or running snowshard migrate")
