package migrations

import (
	"context"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/sharding"
)

// Volatile is the kind of a warning that a crash of a database's machine can undo its part of an atomic commit.
const Volatile ProblemKind = "volatile"

// Warnings lists the servers' settings that put the fleet at risk. Unlike the problems
// of Check they have done no harm yet, and may be deliberate, as on a test server.
func Warnings(ctx context.Context, cluster *sharding.Cluster) ([]Problem, error) {
	f := fleetOf(cluster)
	members, err := f.View.Members()
	if err != nil || !f.NeedXA || !f.Dialect.Transactions().HasXA {
		return nil, err
	}
	found := make([][]Problem, len(members))
	err = fleet.Each(members, func(i int, d *fleet.Database) error {
		settings, err := dialect.Volatile(ctx, d.Admin)
		for _, setting := range settings {
			name, _, _ := strings.Cut(setting, "=")
			found[i] = append(found[i], Problem{Kind: Volatile, Database: d.Name,
				Detail: "with " + setting + ", a crash of its machine can split a commit over several databases; set " + name + "=1"})
		}
		return err
	})
	return slices.Concat(found...), err
}
