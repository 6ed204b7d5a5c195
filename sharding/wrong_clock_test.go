package sharding_test

import (
	"context"
	"database/sql/driver"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// wrongClock is a server whose new connections find its clock standing at a time, unless that is 0.
type wrongClock struct {
	driver.Connector
	unix atomic.Int64
}

func (w *wrongClock) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := w.Connector.Connect(ctx)
	if err == nil {
		_, err = conn.(driver.ExecerContext).ExecContext(ctx, fmt.Sprint("SET timestamp = ", w.unix.Load()), nil)
	}
	return conn, err
}

func (s *shop) idAt(at time.Time) idgen.ID {
	id, err := s.cluster.Layout().Compose(idgen.Parts{Time: at})
	s.ok(err)
	return id
}

func (s *shop) failsWith(err error, words string) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		s.Errorf("got %v, want a refusal with %q", err, words)
	}
}

func TestNoAnswerDependsOnHomesClock(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		home, present := new(wrongClock), time.Now().UTC()
		month := time.Date(present.Year(), present.Month(), 1, 0, 0, 0, 0, time.UTC)
		s := newShop(t, k, func(cfg *sharding.Config) {
			cfg.Now, cfg.Since = nil, month.AddDate(0, -2, 0)
			home.Connector, _ = mysql.MySQLDriver{}.OpenConnector(cfg.Databases[0].DSN)
			cfg.Databases[0].DSN, cfg.Databases[0].Connector = "", home
		}, "events")
		s.both("INSERT INTO events (id, n) VALUES (?, 0), (?, 0)", s.idAt(present), s.idAt(month.AddDate(0, -1, 0)))
		last := fleet.Of(s.db).View.Catalog().Table("events").Last

		for _, wrong := range []time.Time{month.Add(-3 * time.Hour), month.AddDate(-20, 0, 0), month.AddDate(3, 0, 0)} {
			home.unix.Store(wrong.Unix())
			s.failsWith(s.cluster.Health(t.Context()), "correct whichever is wrong")
			for _, cluster := range []*sharding.Cluster{s.cluster, open(t, s.cfg)} {
				if n := s.exec(cluster.DB(), "UPDATE events SET n = n + 1"); n != 2 || len(s.query(cluster.DB(), "SELECT n FROM events")) != 2 {
					t.Errorf("with home's clock at %v, %d of 2 rows are changed", wrong, n)
				}
			}
			s.ok(migrations.Maintain(t.Context(), s.cluster))
			if made := fleet.Of(s.db).View.Catalog().Table("events").Last - last; made != 0 {
				t.Errorf("with home's clock at %v, rollover made %d periods", wrong, made)
			}
			if time.Until(month.AddDate(0, 1, 0)) > 2*time.Hour { // in the month's last hour, the next is open
				_, err := s.db.Exec("INSERT INTO events (id) VALUES (?)", s.idAt(month.AddDate(0, 1, 5)))
				s.failsWith(err, "lies in the future")
			}
			_, err := migrations.Prune(t.Context(), s.cluster, migrations.Retention{Before: month.AddDate(0, 1, 0), Tables: []string{"events"}})
			s.failsWith(err, "has not come yet")
			ddl := migrations.DB(s.cluster)
			_, err = ddl.Exec("CREATE TABLE items (id BIGINT NOT NULL PRIMARY KEY, order_id BIGINT)")
			s.failsWith(err, "correct whichever is wrong")
			s.ok(ddl.Close())
		}
	}, servers...)
}

func TestRowsAreFoundWhenEveryClockFallsBack(t *testing.T) {
	t.Parallel()
	var unix atomic.Int64
	unix.Store(today.Unix())
	s := newShop(t, testserver.SQLite, func(cfg *sharding.Config) {
		cfg.Now, cfg.NoRollover = func() time.Time { return time.Unix(unix.Load(), 0) }, true
	}, "events")
	may := time.Date(2025, time.May, 1, 0, 0, 0, 0, time.UTC)
	wantRow := func(cluster *sharding.Cluster) {
		t.Helper()
		unix.Store(may.Add(-3 * time.Hour).Unix())
		if rows := s.query(cluster.DB(), "SELECT n FROM events"); len(rows) != 1 {
			t.Errorf("got %d rows", len(rows))
		}
		unix.Store(may.Unix())
	}
	unix.Store(may.Unix())
	s.exec(s.db, "INSERT INTO events (n) VALUES (1)")
	wantRow(s.cluster) // which has seen May begin
	s.ok(migrations.Maintain(t.Context(), s.cluster))
	wantRow(open(t, s.cfg)) // which has only the catalog's word for it
}
