package sharding

import (
	"context"

	"github.com/snowshard/snowshard/internal/query/engine"
)

// WithDatabase sends the context's SQL to one database verbatim, so it must name
// physical tables. Within a transaction it takes part in that transaction.
func WithDatabase(ctx context.Context, name string) context.Context {
	opts := engine.OptionsOf(ctx)
	opts.Database, opts.Direct = name, true
	return opts.In(ctx)
}

// WithReplica lets replicas answer the context's reads, which may then miss
// recent writes. A read in a transaction or with a lock still goes to the
// primary, as does one that no replica answers. It implies [AllowTornReads].
func WithReplica(ctx context.Context) context.Context {
	opts := engine.OptionsOf(ctx)
	opts.Replica, opts.Torn = true, true
	return opts.In(ctx)
}

// AllowTornReads lets the context's reads see half of a transaction that spans databases,
// such as a debit without its credit. They are then never checked or repeated. Given to
// BeginTx, it holds for all of the transaction's statements.
func AllowTornReads(ctx context.Context) context.Context {
	opts := engine.OptionsOf(ctx)
	opts.Torn = true
	return opts.In(ctx)
}

// AllowUnpruned exempts the context's statements from Config.RequirePruning.
func AllowUnpruned(ctx context.Context) context.Context {
	opts := engine.OptionsOf(ctx)
	opts.Unpruned = true
	return opts.In(ctx)
}
