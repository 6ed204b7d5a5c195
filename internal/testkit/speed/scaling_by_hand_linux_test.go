package speed

import (
	"database/sql"
	"database/sql/driver"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/snowshard/snowshard/sharding"
)

// BenchmarkScalingByHand shows the floor under the jobs of BenchmarkScaling that ask every database. It sends their physical
// statements, prepared, with neither a cluster nor GORM. Sent AtOnce, they have the servers share the cores, as they do under a
// cluster here. Sent InTurn, each server has the cores for a run of statements, as it would on a machine of its own.
func BenchmarkScalingByHand(b *testing.B) {
	const databases, months = 4, 12
	servers := startMeasured(b, 1+databases)
	var pools []*sql.DB
	database := oneOnEach(b, servers[1:])
	sharded := openShardedStore(b, sharding.Config{}, func() driver.Connector {
		connector := database()
		pools = append(pools, sql.OpenDB(connector))
		return connector
	}, storeSize{databases, months, oneTable})
	plain := deployment{sharded.copyTo(b, openPlain(b, oneOnEach(b, servers[:1]))), servers[:1]}
	for _, hand := range []struct {
		job, where string
		args       func(*Purchase) []any
	}{
		{"ByReceipt", "receipt = ?", func(p *Purchase) []any { return []any{p.Receipt} }},
		{"TenSeconds", "created_at >= ? AND created_at < ?", func(p *Purchase) []any {
			return []any{p.CreatedAt, p.CreatedAt.Add(10 * time.Second)}
		}},
	} {
		var stmts []*sql.Stmt
		for _, pool := range pools {
			b.Cleanup(func() { pool.Close() })
			stmt, err := pool.Prepare("SELECT *, NULL FROM " + monthsAgo(months).Format("purchases_200601") + " WHERE " + hand.where +
				" UNION ALL SELECT NULL, NULL, NULL, NULL, NULL, NULL, " + sumsOf("purchases"))
			check(b, err)
			stmts = append(stmts, stmt)
		}
		send := func(stmts ...*sql.Stmt) storeJob {
			return storeJob{do: func(s *store) error {
				var all errgroup.Group
				args := hand.args(s.pick())
				for _, stmt := range stmts {
					all.Go(func() error { _, err := stmt.Exec(args...); return err })
				}
				return all.Wait()
			}}
		}
		job := storeJobs[slices.IndexFunc(storeJobs, func(j storeJob) bool { return j.name == hand.job })]
		compare := func(ours func() cost) func(*testing.B) {
			return func(b *testing.B) {
				ourCost, theirCost := alternate(ours, func() cost { return plain.run(b, job, jobsEachServer) })
				reportGain(b, ourCost, theirCost)
			}
		}
		b.Run(hand.job+"/AtOnce", compare(func() cost { return deployment{sharded, servers[1:]}.run(b, send(stmts...), jobsEachServer) }))
		b.Run(hand.job+"/InTurn", compare(func() (all cost) {
			for i, stmt := range stmts {
				one := deployment{sharded, servers[1+i : 2+i]}.run(b, send(stmt), jobsEachServer)
				all.servers, all.app = append(all.servers, one.servers...), all.app+one.app
			}
			return all
		}))
	}
}
