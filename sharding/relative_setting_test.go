package sharding_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// TestASetMeansHomesValueOnEveryServer is not parallel, since a server takes its system's zone from the environment.
func TestASetMeansHomesValueOnEveryServer(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		home := testserver.Start(t, k, "--default-time-zone=+02:00")
		zone := os.Getenv("TZ")
		t.Setenv("TZ", "<+0917>-9:17")
		far := testserver.Start(t, k, "--div-precision-increment=9", "--lc-time-names=de_DE")
		t.Setenv("TZ", zone)
		const utc = "&time_zone=%27%2B00%3A00%27"
		s := newShop(t, k, func(cfg *sharding.Config) {
			for i, server := range []*testserver.Server{home, far, home} {
				cfg.Databases[i].DSN = server.NewDatabase(t) + utc
			}
		})
		s.plain = k.Open(t, home.NewDatabase(t)+utc)
		s.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, n BIGINT, at TIMESTAMP NULL)")
		for i := range 3 {
			s.both("INSERT INTO events VALUES (?, 1, '2025-03-01 12:00:00')", s.id(i, 0))
		}
		const query = "SELECT n / 3, HOUR(at), MONTHNAME(at), COLLATION('a') FROM events ORDER BY id"
		s.exec(s.direct[1], "ALTER DATABASE CHARACTER SET utf8mb4 COLLATE utf8mb4_bin")
		for _, opened := range []bool{false, true} {
			s.db.SetMaxIdleConns(0)
			conn := s.pinned()
			plain, err := s.plain.Conn(t.Context())
			s.ok(err)
			defer plain.Close()
			if opened {
				s.query(conn, query)
			}
			same := func(setting string) {
				s.exec(conn, setting)
				s.exec(plain, setting)
				if got, want := s.query(conn, query), s.query(plain, query); !slices.Equal(got, want) {
					t.Errorf("after %s got %q, want %q", setting, got, want)
				}
			}
			same("SET time_zone = DEFAULT, div_precision_increment = DEFAULT, @@lc_time_names = default")
			same("SET div_precision_increment = 2")
			same("SET CHARACTER SET utf8mb4")
			s.exec(conn, "SET time_zone = ?", "system")
			if _, err := read(conn.QueryContext(t.Context(), query)); err == nil || !strings.Contains(err.Error(), "SYSTEM differs") {
				t.Errorf("with two zones got %v", err)
			}
			s.query(conn, "SELECT at FROM events WHERE id = ?", s.id(2, 0)) // whose server has home's zone
			same("SET time_zone = '-03:00'")
		}
	}, servers...)
}
