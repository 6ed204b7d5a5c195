package migrations

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/sharding"
)

// Maintain makes each sharded table's missing periods, through the one after the
// present, with the present schema. A cluster does so by itself unless
// Config.NoRollover is set; then call this at least once in every period.
//
// It also gives existing tables the mutable columns that Config.Tables declares, changes
// them between Auto and Month as it says, and keeps the names of adopted tables taken at home. It makes reference
// tables of those at home that Config.Tables declares so, and gives each database the copies that it lacks.
func Maintain(ctx context.Context, cluster *sharding.Cluster) error {
	f := fleetOf(cluster)
	if _, err := f.View.Reload(ctx); err != nil {
		return err
	}
	if err := errors.Join(ddl.CleanUp(ctx, f), ddl.Maintain(ctx, f)); err != nil {
		return err
	}
	if err := ddl.GuardAdopted(ctx, f, true); err != nil {
		return err
	}
	rules := slices.Clone(f.Rules)
	for _, t := range f.View.Catalog().Tables {
		rules = append(rules, t.Rule) // in case another process stopped halfway
	}
	return errors.Join(ddl.Redeclare(ctx, f, rules...), ddl.KeepReferences(ctx, f, f.References...))
}

// Lock runs work in one process of the fleet at a time. Put a series of migrations
// in it, so that of several processes that start together only one applies them.
func Lock(ctx context.Context, cluster *sharding.Cluster, work func(context.Context) error) error {
	return ddl.Series(ctx, fleetOf(cluster), func(ctx context.Context) error { return watchTransactions(ctx, work) })
}

// WithProgress has the context's work call report after each physical table, one
// call at a time. The count starts again for each statement or logical table.
func WithProgress(ctx context.Context, report func(done, total int)) context.Context {
	if report == nil {
		return job.WithProgress(ctx, job.Tables, nil)
	}
	return job.WithProgress(ctx, job.Tables, func(p job.Progress) { report(int(p.Done), int(p.Total)) })
}

// CopyProgress says how far a schema change has come that copies the rows of a table.
type CopyProgress struct {
	Table string
	// Done and Total count rows. Total is an estimate.
	Done, Total int64
	// Left is an estimate of the time that the rest will take, or zero.
	Left time.Duration
}

// WithCopyProgress has the context's schema changes call report as they copy rows, one call at a time.
func WithCopyProgress(ctx context.Context, report func(CopyProgress)) context.Context {
	if report == nil {
		return job.WithProgress(ctx, job.Copied, nil)
	}
	return job.WithProgress(ctx, job.Copied, func(p job.Progress) { report(CopyProgress{p.Step, p.Done, p.Total, p.Left}) })
}

// PartialError means that a CREATE or DROP TABLE, or a job, did not reach all physical tables. Its fields
// are Table, the logical name; Done, the tables that this call dealt with, each
// as "db0.orders_202612"; Left, the number of the others; and Err, the cause.
type PartialError = ddl.PartialError
