package migrations

import (
	"context"
	"fmt"

	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/gate"
	"github.com/snowshard/snowshard/sharding"
)

// LogPosition is a place in one server's binary log.
type LogPosition struct {
	// Databases are those of the fleet that lie on the server.
	Databases []string
	// File and Offset are where a replay stops, as with mysqlbinlog --stop-position.
	File   string
	Offset int64
	// GTIDs is MySQL's gtid_executed, which is empty without gtid_mode, or MariaDB's
	// gtid_binlog_pos. It may differ from the offset by transactions on one database.
	GTIDs string
}

// RestorePoint returns a position for each server. Restored to these, the fleet has
// every [sharding.Atomic] transaction whole or not at all, and all that committed
// before the call. It pauses commits over several databases as sql.LevelSnapshot
// does, and stores nothing.
func RestorePoint(ctx context.Context, cluster *sharding.Cluster) ([]LogPosition, error) {
	f := fleetOf(cluster)
	if !f.Dialect.Transactions().HasXA {
		return nil, refusal.Fleet.Errorf("", "SQLite has no binary log; stop the app and copy the files")
	}
	if _, err := f.View.Reload(ctx); err != nil {
		return nil, err
	}
	positions, err := gate.New(f.View, f.Membership, f.Connections).Positions(ctx)
	if err != nil {
		return nil, fmt.Errorf("migrations: no restore point: %w", err)
	}
	point := make([]LogPosition, len(positions))
	for i, at := range positions {
		point[i] = LogPosition{at.Databases, at.File, at.Offset, at.GTIDs}
	}
	return point, nil
}
