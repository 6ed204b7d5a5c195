package mover_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/internal/job/mover"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// newGathering has copied a table t from two sources to one target. The test marks what it changes.
func newGathering(t *testing.T, k testserver.Kind) move {
	cfg := sharding.Config{Driver: k.Driver()}
	for _, name := range []string{"even", "odd", "target"} {
		cfg.Databases = append(cfg.Databases, sharding.Database{Name: name, DSN: k.NewDatabase(t)})
	}
	m := move{T: t}
	cluster, err := sharding.Open(t.Context(), cfg)
	m.ok(err)
	t.Cleanup(func() { cluster.Close() })
	f := fleet.Of(cluster.DB())
	for _, d := range f.Databases {
		m.exec(d.Admin, "CREATE TABLE t (n INT PRIMARY KEY, u INT UNIQUE)")
	}
	for n := range 10 {
		m.exec(f.Databases[n%2].Admin, "INSERT INTO t VALUES (?, ?)", n, n)
	}
	m.Mover = &mover.Mover{Dialect: f.Dialect, Sources: f.Databases[:2], Targets: f.Databases[2:], ChunkRows: 2,
		Meter: job.NewMeter(t.Context(), job.Rows, 0)}
	t.Cleanup(m.Close)
	m.ok(m.Open(t.Context()))
	m.ok(m.Add(t.Context(), []mover.Table{{Name: "t", Copy: "t", From: []int{0, 1}, In: []int{0}, Address: "n"}}))
	m.ok(m.Copy(t.Context()))
	m.FollowListed(func(context.Context) (bool, error) { return true, nil })
	m.ok(m.Verify(t.Context()))
	return m
}

func (m move) setUnique(n, u int64) {
	m.exec(m.Sources[n%2].Admin, "UPDATE t SET u = ? WHERE n = ?", u, n)
	m.Mark("t", n)
}

func TestARowWaitsForTheUniqueValueOfAnother(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		m := newGathering(t, k)
		m.Patience = time.Hour
		// Rows 0 and 1 swap their values, and the commit shows in one database first.
		m.setUnique(0, 1)
		if lag := m.catchUp(); lag.Locked != 1 {
			t.Errorf("halfway the lag is %+v", lag)
		}
		m.setUnique(1, 0)
		if lag := m.catchUp(); lag.Locked != 0 {
			t.Errorf("afterwards the lag is %+v", lag)
		}
		got, err := dialect.Texts(t.Context(), m.Targets[0].Admin, "SELECT u FROM t ORDER BY n")
		if err != nil || fmt.Sprint(got) != "[[1] [0] [2] [3] [4] [5] [6] [7] [8] [9]]" {
			t.Errorf("the target has %v: %v", got, err)
		}

		// One that waits for longer than the mover's patience is a real duplicate.
		m.Patience = 0
		m.setUnique(2, 3)
		for i := 0; i < 3 && err == nil; i++ {
			_, err = m.CatchUp(t.Context())
		}
		if !dialect.IsDuplicate(err) || !strings.Contains(err.Error(), "the row with n 2") {
			t.Errorf("a duplicate gave %v", err)
		}
	}, testserver.SQLite, testserver.MariaDB)
}
