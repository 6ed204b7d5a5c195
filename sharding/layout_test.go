package sharding_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func TestAFleetCanMoveToTheWideLayout(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MySQL, nil, "events")
	s.exec(s.db, "INSERT INTO events (n) VALUES (1)")
	s.ok(s.cluster.Close())
	wide := s.cfg
	wide.Layout = idgen.Wide()
	if _, err := sharding.Open(t.Context(), wide); !errors.Is(err, idgen.ErrMismatch) {
		t.Fatalf("with Classic's leases in place, Open gave %v", err)
	}
	s.exec(s.direct[0], "DROP TABLE snowshard_id_settings, snowshard_id_workers, snowshard_id_counters")
	db := open(t, wide).DB()
	s.exec(db, "INSERT INTO events (n) VALUES (2)")
	if _, err := sharding.Open(t.Context(), s.cfg); s.number(db, "SELECT SUM(n) FROM events") != 3 || err == nil {
		t.Errorf("rows are missing, or the old config still opens: %v", err)
	}
}

func (s *shop) withLayout(layout idgen.Layout) sharding.Config {
	cfg := s.cfg
	cfg.Layout = layout
	return cfg
}

func TestAFleetThatHasMadeNoIDChangesItsLayout(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, func(cfg *sharding.Config) { cfg.Since, cfg.CatalogTrust = today, time.Second }, "events", "users")
		s.exec(s.db, "INSERT INTO users VALUES (1, 'adopted')")
		s.ok(migrations.Adopt(t.Context(), s.cluster, sharding.Table{Name: "users"}))

		compact := open(t, s.withLayout(idgen.Compact())).DB()
		for range 6 {
			s.exec(compact, "INSERT INTO users (name) VALUES ('new')")
		}
		if highest := s.number(compact, "SELECT MAX(id) FROM users"); highest >= 1<<53 {
			t.Errorf("%d is no compact ID", highest)
		}
		for n := range 7 {
			id := s.number(compact, "SELECT id FROM users ORDER BY id LIMIT 1 OFFSET ?", n)
			if s.number(s.db, "SELECT COUNT(*) FROM users WHERE id = ?", id) != 1 {
				t.Errorf("the process with the old config does not find %d", id)
			}
		}
		if _, err := s.db.Exec("INSERT INTO events (n) VALUES (1)"); !errors.Is(err, idgen.ErrMismatch) {
			t.Errorf("the process with the old config got %v for a new ID", err)
		}
	})
}

func TestALayoutStaysOnceItHasMadeAnIDOrPlacedARow(t *testing.T) {
	t.Parallel()
	narrow, late := idgen.Compact(), idgen.Compact()
	narrow.ShardBits, late.Epoch = 1, january.AddDate(0, 2, 0)
	for want, c := range map[string]struct {
		from, to idgen.Layout
		use      func(*shop)
	}{
		"reset the ID tables": {to: idgen.Compact(), use: func(s *shop) { s.ok(s.cluster.Fill(t.Context(), 0, make([]idgen.ID, 1))) }},
		"events has rows":     {to: idgen.Compact(), use: func(s *shop) { s.exec(s.db, "INSERT INTO events VALUES (?, 1)", s.id(1, 2)) }},
		"more shard bits":     {to: narrow},
		"before its epoch":    {to: late},
		"the fleet's layout":  {from: idgen.Compact()},
	} {
		s := newShop(t, testserver.SQLite, func(cfg *sharding.Config) { cfg.Layout = c.from }, "events")
		if c.use != nil {
			c.use(s)
		}
		if _, err := sharding.Open(t.Context(), s.withLayout(c.to)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
		s.exec(open(t, s.cfg).DB(), "INSERT INTO events (n) VALUES (2)")
	}
}
