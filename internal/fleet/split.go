package fleet

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// A split ends behind a Fence. Statements that miss their tables wait while the catalog says so. That
// lapses unless it is renewed, and then any process lifts the fence: the app never needs the splitter.

var errFenceChanged = errors.New("another process has changed the fence")

// BeginSwitch starts a new attempt to switch, and renews it until release is called.
func (v *View) BeginSwitch(ctx context.Context) (release func(), err error) {
	attempt := v.Catalog().Version + 1
	return v.hold(ctx, "the split", func(s *catalog.State, until int64) error {
		if !s.Split.Copying() || s.Split.Attempt > attempt || s.Split.Attempt == attempt && s.Split.FencedUntil == 0 {
			return errFenceChanged
		}
		s.Split.Attempt, s.Split.FencedUntil = attempt, until
		return nil
	})
}

// LiftFence decides against the attempt that c shows, unless it has been renewed or has switched
// since, and gives the source's tables their names back. It can be repeated, and run beside itself.
func (v *View) LiftFence(ctx context.Context, c *catalog.Catalog) error {
	seen := c.Split
	if !seen.Copying() || seen.Attempt == 0 {
		return nil
	}
	if seen.FencedUntil != 0 {
		_, err := v.Update(ctx, func(s *catalog.State) error {
			if !s.Split.Copying() || s.Split.Attempt != seen.Attempt || s.Split.FencedUntil > seen.FencedUntil {
				return errFenceChanged
			}
			s.Split.FencedUntil = 0
			return nil
		})
		if errors.Is(err, errFenceChanged) {
			return nil
		} else if err != nil {
			return err
		}
	}
	source, err := v.Member(c.Index(seen.From))
	if err != nil {
		return err
	}
	from, to := c.Fence()
	fence := func(conn *sql.Conn) Fence { return Fence{Settings: v.Settings, Conn: conn} }
	if err := source.OnPrimary(ctx, func(conn *sql.Conn) error { return fence(conn).Lift(ctx, from, to) }); err != nil {
		return fmt.Errorf("database %s: a split has left its tables renamed; run snowshard split --abort: %w", source.Name, err)
	}
	return nil
}

// Owners returns the databases by their index in c, with nil for those that own no shard.
func (v *View) Owners(c *catalog.Catalog) ([]*Database, error) { return v.byIndex(c, c.Owns) }

// Enrolled returns the databases by their index in c, with nil for retired ones. It adds
// to Members the source of a split, for as long as that may hold decisions and prepared branches.
func (v *View) Enrolled(c *catalog.Catalog) ([]*Database, error) {
	return v.byIndex(c, func(index int) bool { return !c.Retired(index) })
}

// Deciders returns the databases that may hold commit decisions: those of Enrolled, without its gaps.
func (v *View) Deciders(c *catalog.Catalog) ([]*Database, error) { return withoutGaps(v.Enrolled(c)) }

// Retire has a database confirm no catalog any more, since it will not be told of later versions.
func (m *Membership) Retire(ctx context.Context, conn *sql.Conn) error {
	_, err := conn.ExecContext(ctx, "UPDATE snowshard_member SET retired = 1 WHERE id = 1")
	return err
}

// IsEnrolled reports whether d carries this fleet's name and its own. Only then are the tables in a target those of a split.
func (m *Membership) IsEnrolled(ctx context.Context, d *Database) (bool, error) {
	found, err := readIdentity(ctx, d.Admin)
	return found == identity{m.view.Catalog().Fleet, d.Name}, err
}

// ReplicasBehind counts the replicas of d that answer a query with no row. It passes over those that are down, as readers do.
func (c *Connections) ReplicasBehind(ctx context.Context, d *Database, query string) (behind int) {
	for _, r := range d.Replicas {
		db := d.pool(r.connector) // unchecked, since one that lags may lack its identity
		patient, cancel := context.WithTimeout(ctx, replicaPatience)
		rows, err := dialect.Texts(patient, db, query)
		cancel()
		_ = db.Close() // it has only read
		if len(rows) == 0 && (err == nil || dialect.IsMissingTable(err) || dialect.IsUnknownSchema(err)) {
			behind++
		}
	}
	return behind
}
