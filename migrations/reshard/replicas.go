package reshard

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
)

const replicaPoll = 200 * time.Millisecond

// replicaWait holds back the switch until the targets' replicas have the verified copy. A copy can leave
// them hours behind, and a read under WithReplica would then miss rows of any age.
type replicaWait struct {
	fleet   *fleet.Fleet
	targets []*fleet.Database // those that are still awaited
	// mark is a decision of no transaction, which each target is given after its copy.
	mark   string
	warned time.Time
}

func newReplicaWait(f *fleet.Fleet, targets []*fleet.Database) *replicaWait {
	unreplicated := func(d *fleet.Database) bool { return len(d.Replicas) == 0 }
	return &replicaWait{fleet: f, targets: slices.DeleteFunc(slices.Clone(targets), unreplicated)}
}

// over asks the replicas once. It does not wait, since the log must be read meanwhile.
func (w *replicaWait) over(ctx context.Context) (bool, error) {
	if w.mark == "" {
		w.mark, w.warned = "'split-"+catalog.NewFleetName()+"'", time.Now()
		if err := w.exec(ctx, w.targets, "INSERT INTO snowshard_decisions VALUES ("+w.mark+", 0)"); err != nil {
			return false, err
		}
	}
	for ; len(w.targets) > 0; w.targets = w.targets[1:] {
		if w.fleet.Connections.ReplicasBehind(ctx, w.targets[0], "SELECT 1 FROM snowshard_decisions WHERE xid = "+w.mark) > 0 {
			if time.Since(w.warned) > 10*time.Second {
				w.warned = time.Now()
				w.fleet.Log.WarnContext(ctx, "snowshard: the switch waits for a replica to catch up", "database", w.targets[0].Name)
			}
			return false, nil
		}
		if err := w.exec(ctx, w.targets[:1], "DELETE FROM snowshard_decisions WHERE xid = "+w.mark); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (w *replicaWait) exec(ctx context.Context, targets []*fleet.Database, statement string) error {
	return fleet.Each(targets, func(_ int, d *fleet.Database) error {
		return d.OnPrimary(ctx, func(conn *sql.Conn) error {
			_, err := conn.ExecContext(ctx, statement)
			return err
		})
	})
}
