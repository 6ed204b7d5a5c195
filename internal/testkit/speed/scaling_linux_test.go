package speed

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// BenchmarkScaling gives each database a server of its own. A job's gain is the CPU time that it costs one plain server, over
// what it costs the busiest of the fleet's. That is how much more of it the fleet can do, and a few cores suffice to measure it.
func BenchmarkScaling(b *testing.B) {
	var all []*testserver.Server
	started := func(n int) []*testserver.Server {
		all = append(all, startMeasured(b, n-len(all))...)
		return all[:n]
	}
	for _, servers := range []int{4, 16} {
		for _, months := range []int{12, 36} {
			for _, tables := range []tableChoice{oneTable, threeTables, monthlyTables} {
				b.Run(fmt.Sprintf("%dServers/%dMonths/%s", servers, months, tables), func(b *testing.B) {
					own := started(1 + servers)
					sharded := openShardedStore(b, sharding.Config{}, oneOnEach(b, own[1:]), storeSize{servers, months, tables})
					plain := sharded.copyTo(b, openPlain(b, oneOnEach(b, own[:1])))
					compareCosts(b, deployment{sharded, own[1:]}, deployment{plain, own[:1]})
				})
			}
		}
	}
}

func startMeasured(b *testing.B, n int) (servers []*testserver.Server) {
	for range n {
		// Those threads spin, which would count as work.
		servers = append(servers, testserver.Start(b, testserver.MySQL, "--innodb-log-writer-threads=OFF"))
	}
	return servers
}

func oneOnEach(b *testing.B, servers []*testserver.Server) newDatabase {
	return func() driver.Connector {
		connector, err := fleet.Connector("mysql", servers[0].NewDatabase(b))
		check(b, err)
		servers = servers[1:]
		return connector
	}
}

type deployment struct {
	store   *store
	servers []*testserver.Server
}

// cost is CPU time, in microseconds.
type cost struct {
	servers []float64
	app     float64
}

func (c *cost) add(other cost, weight float64) {
	if c.servers == nil {
		c.servers = make([]float64, len(other.servers))
	}
	for i, spent := range other.servers {
		c.servers[i] += weight * spent
	}
	c.app += weight * other.app
}

func (d deployment) spent(b *testing.B) (c cost) {
	for _, s := range d.servers {
		c.servers = append(c.servers, float64(s.CPUTime(b))/float64(time.Microsecond))
	}
	c.app = float64(testserver.OwnCPUTime(b)) / float64(time.Microsecond)
	return c
}

// run does a job n times, and returns the cost of one.
func (d deployment) run(b *testing.B, j storeJob, n int) (c cost) {
	d.store.enqueue(n)
	c.add(d.spent(b), -1/float64(n))
	for range n {
		check(b, j.do(d.store))
	}
	c.add(d.spent(b), 1/float64(n))
	return c
}

// leastCost takes each process's quietest round. Whatever else runs, on the machine or in a server, only adds to a round's cost.
func leastCost(rounds []cost) cost {
	least := rounds[0]
	for _, round := range rounds {
		for i, spent := range round.servers {
			least.servers[i] = min(least.servers[i], spent)
		}
		least.app = min(least.app, round.app)
	}
	return least
}

// jobsEachServer is the length of a round.
const jobsEachServer = 30

// alternate returns the costs of two kinds of round.
func alternate(ours, theirs func() cost) (cost, cost) {
	const warmUp, rounds = 2, 9 // the first prepare the statements
	var our, their []cost
	for range warmUp + rounds {
		our, their = append(our, ours()), append(their, theirs())
	}
	return leastCost(our[warmUp:]), leastCost(their[warmUp:])
}

func compareCosts(b *testing.B, sharded, plain deployment) {
	var ourMix, theirMix cost
	for _, j := range storeJobs {
		n := jobsEachServer * len(sharded.servers)
		if j.everywhere {
			n = jobsEachServer
		}
		b.Run(j.name, func(b *testing.B) {
			// Rounds of one length count as much of the work that a server puts off, such as purging.
			ours, theirs := alternate(func() cost { return sharded.run(b, j, n) }, func() cost { return plain.run(b, j, n) })
			reportGain(b, ours, theirs)
			ourMix.add(ours, j.share)
			theirMix.add(theirs, j.share)
		})
	}
	b.Run("Mix", func(b *testing.B) {
		if ourMix.servers != nil {
			reportGain(b, ourMix, theirMix)
		}
	})
}

func reportGain(b *testing.B, ours, theirs cost) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(theirs.servers[0]/slices.Max(ours.servers), "gain")
	b.ReportMetric(slices.Max(ours.servers), "busiest-µs")
	b.ReportMetric(theirs.servers[0], "their-server-µs")
	b.ReportMetric(ours.app, "app-µs")
	b.ReportMetric(theirs.app, "their-app-µs")
}
