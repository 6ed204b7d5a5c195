package reshard

import (
	"context"
	"database/sql"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// retire ends a split that has switched. It returns once no process and no prepared branch needs the source.
func (s *splitter) retire(ctx context.Context, from string) error {
	if split := s.fleet.View.Catalog().Split; split == nil || split.From != from {
		return nil
	}
	s.meter.Begin(string(Retiring), 0, 0)
	if err := ddl.Settle(ctx, s.Lock); err != nil {
		return err
	}
	if err := s.fleet.Freshness.Propagate(ctx); err != nil {
		return err
	}
	if s.fleet.View.Catalog().Index(from) == catalog.Home {
		return s.end(ctx)
	}
	return s.On(ctx, s.fleet.Named(from), func(conn *sql.Conn) error {
		if err := s.fleet.Membership.Retire(ctx, conn); err != nil {
			return err
		}
		// A branch's marker is not committed while it is prepared. Recovery queues behind the lock, so that waits only briefly.
		for _, setting := range []string{"TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", "lock_wait_timeout = 1"} {
			if _, err := conn.ExecContext(ctx, "SET SESSION "+setting); err != nil {
				return err
			}
		}
		for {
			if ended, err := s.endIfDrained(ctx, conn); err != nil || ended {
				return err
			}
			// Recovery deletes the decisions that no branch needs.
			if _, err := s.cluster.Recover(ctx); err != nil {
				return err
			}
			if err := fleet.Sleep(ctx, 50*time.Millisecond); err != nil {
				return err
			}
		}
	})
}

// endIfDrained ends the split if the source holds no decision. Their table goes too, so that a frozen process can add none.
func (s *splitter) endIfDrained(ctx context.Context, conn *sql.Conn) (ended bool, err error) {
	const some = "SELECT 1 FROM snowshard_decisions LIMIT 1"
	if rows, err := dialect.Texts(ctx, conn, some); err != nil || len(rows) > 0 {
		return false, err
	}
	if _, err := conn.ExecContext(ctx, "LOCK TABLES snowshard_decisions WRITE"); dialect.IsTransient(err) {
		s.fleet.Log.WarnContext(ctx, "snowshard: the split waits for a snapshot or a commit that is still open on its source")
		return false, fleet.Sleep(ctx, time.Second)
	} else if err != nil {
		return false, err
	}
	if rows, err := dialect.Texts(ctx, conn, some); err != nil {
		return false, err
	} else if len(rows) > 0 {
		_, err = conn.ExecContext(ctx, "UNLOCK TABLES")
		return false, err
	}
	if err := s.end(ctx); err != nil {
		return false, err
	}
	_, err = conn.ExecContext(ctx, "DROP TABLE snowshard_decisions")
	return true, err
}

func (s *splitter) end(ctx context.Context) error {
	return s.Update(ctx, func(s *catalog.State) { s.Split = nil })
}
