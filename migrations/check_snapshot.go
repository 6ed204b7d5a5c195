package migrations

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/gate"
)

// snapshot is a read-only transaction on each database, all of one instant. It has
// connections of its own, so that the databases can be read in parallel.
type snapshot struct {
	members []*fleet.Database
	conns   []*sql.Conn
	threads []fleet.Thread
}

// snapshotPatience is short, since a fleet that allows no snapshot is the one that most needs a check.
const snapshotPatience = 3 * time.Second

// takeSnapshot returns an empty snapshot if it can take none.
func takeSnapshot(ctx context.Context, f *fleet.Fleet, members []*fleet.Database) snapshot {
	if !f.Dialect.Transactions().HasXA {
		return snapshot{}
	}
	ctx, cancel := context.WithTimeout(ctx, snapshotPatience)
	defer cancel()
	var s snapshot
	g := gate.New(f.View, f.Membership, f.Connections)
	err := gate.Retry(ctx, func() error {
		s.close()
		s = snapshot{members, make([]*sql.Conn, len(members)), make([]fleet.Thread, len(members))}
		if err := fleet.Each(members, func(i int, d *fleet.Database) error { return s.begin(ctx, f, i, d) }); err != nil {
			return err
		}
		return g.During(ctx, func(p *gate.Pause) error {
			return fleet.Each(members, func(i int, d *fleet.Database) error {
				if err := p.Covers(d, s.threads[i]); err != nil {
					return err
				}
				return execAll(ctx, s.conns[i], gate.TakeSnapshot, "SAVEPOINT unlocked")
			})
		})
	})
	if err != nil {
		s.close()
		f.Log.WarnContext(ctx, "snowshard: the check reads each table as it is at that moment, for want of a snapshot", "error", err)
		return snapshot{}
	}
	return s
}

func (s snapshot) begin(ctx context.Context, f *fleet.Fleet, i int, d *fleet.Database) (err error) {
	if s.conns[i], err = d.Admin.Conn(ctx); err != nil {
		return err
	}
	if s.threads[i], err = f.Connections.IdentifyAdmin(ctx, s.conns[i]); err != nil {
		return err
	}
	return execAll(ctx, s.conns[i], "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION READ ONLY")
}

// read calls scan, which reads one table of a database, within the snapshot.
// A table that was built since is not in it, and is read as it is now.
func (s snapshot) read(ctx context.Context, d *fleet.Database, scan func(dialect.Querier) error) error {
	if s.conns == nil {
		return scan(d.Admin)
	}
	conn := s.conns[slices.Index(s.members, d)]
	err := scan(conn)
	// This frees the table's metadata lock. DDL would wait for it until the check ends, and the app behind the DDL.
	unlocking := execAll(ctx, conn, "ROLLBACK TO SAVEPOINT unlocked")
	switch {
	case dialect.IsNewerThanSnapshot(err):
		return scan(d.Admin)
	case err != nil:
		return err
	}
	return unlocking
}

// close ends the transactions too, since Database.Admin keeps no idle connection.
func (s snapshot) close() {
	for _, conn := range s.conns {
		if conn != nil {
			_ = conn.Close() // it has only read
		}
	}
}

func execAll(ctx context.Context, conn *sql.Conn, statements ...string) error {
	for _, statement := range statements {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
