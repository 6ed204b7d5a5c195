package sharding_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// withOptions adds options to the DSNs of some databases, or of all.
func withOptions(cfg sharding.Config, options string, databases ...int) sharding.Config {
	cfg.Databases = slices.Clone(cfg.Databases)
	for i := range cfg.Databases {
		if len(databases) == 0 || slices.Contains(databases, i) {
			cfg.Databases[i].DSN += "&" + options
		}
	}
	return cfg
}

func TestOpenNamesASettingThatCannotWork(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		cfg := newConfig(t, k, 2)
		open(t, cfg)
		refused := func(cfg sharding.Config, options string) {
			t.Helper()
			name, _, _ := strings.Cut(options, "=")
			cluster, err := sharding.Open(t.Context(), cfg)
			if err == nil {
				cluster.Close()
			}
			if err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("%s: got %v, want an error that names the setting", options, err)
			}
		}
		for _, options := range []string{
			"autocommit=0", "sql_auto_is_null=1",
			"charset=gbk", "charset=none,sjis", "charset=gbk&interpolateParams=true", "collation=big5_chinese_ci",
			"character_set_client=gbk", "character_set_results=utf16", "timestamp=1700000000", "strict=true", "parseTime=perhaps",
		} {
			refused(withOptions(cfg, options), options)
			refused(withOptions(cfg, options, 1), options)
		}
		for _, options := range []string{
			"time_zone='%2B05:45'", "character_set_client=latin1", "explicit_defaults_for_timestamp=0",
			"clientFoundRows=true", "loc=Asia%2FTokyo", "timeTruncate=1s", "columnsWithAlias=true", "tinyInt1IsBool=true",
		} {
			refused(withOptions(cfg, options, 0), options)
			refused(withOptions(cfg, options, 1), options)
		}
		if k == testserver.MariaDB {
			refused(withOptions(cfg, "sql_mode=EMPTY_STRING_IS_NULL"), "EMPTY_STRING_IS_NULL")
			refused(withOptions(cfg, "sql_mode=ORACLE"), "sql_mode")
		}
		cfg.Databases[1].Replicas = []string{cfg.Databases[1].DSN + "&loc=Asia%2FTokyo"}
		refused(cfg, "loc")
	}, servers...)
}

func TestAReplicaWithOtherSettingsIsPassedOver(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		cfg := withOptions(newConfig(t, k, 1), "lc_time_names=en_US")
		for options, want := range map[string]int64{"": 11, "&lc_time_names=de_DE": 11, "&time_zone='%2B05:45'": 22, "&sql_select_limit=1": 22} {
			// The replica is the database itself, told apart by a variable that changes no result.
			cfg.Databases[0].Replicas = []string{cfg.Databases[0].DSN + "&net_read_timeout=11" + options}
			var got int64
			db := open(t, withOptions(cfg, "net_read_timeout=22")).DB()
			err := db.QueryRowContext(sharding.WithReplica(t.Context()), "SELECT @@net_read_timeout").Scan(&got)
			if err != nil || got != want {
				t.Errorf("with %q, server %d answered, want %d: %v", options, got, want, err)
			}
		}
	}, servers...)
}

func TestSettingsThatOpenAcceptsGiveOneTablesAnswers(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		base := newShop(t, k, nil, "orders")
		plain, err := mysql.ParseDSN(base.cfg.Databases[0].DSN)
		base.ok(err)
		base.ok(base.plain.QueryRow("SELECT DATABASE()").Scan(&plain.DBName))
		for _, options := range []string{
			"clientFoundRows=true&multiStatements=true", "interpolateParams=true&compress=true&maxAllowedPacket=0",
			"rejectReadOnly=true&checkConnLiveness=false&readTimeout=1m&writeTimeout=1m&timeout=1m",
			"charset=utf8", "collation=utf8mb4_bin", "character_set_results=NULL",
			"sql_mode=''", "sql_mode='ANSI,NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE'", "sql_mode='TRADITIONAL,PAD_CHAR_TO_FULL_LENGTH'",
			"time_zone='-09:30'&lc_time_names=de_DE&div_precision_increment=9&group_concat_max_len=4", "sql_safe_updates=1",
		} {
			t.Run(options, func(t *testing.T) {
				s := *base
				s.TB, s.cluster, s.plain = t, open(t, withOptions(base.cfg, options)), k.Open(t, plain.FormatDSN()+"&"+options)
				s.db = s.cluster.DB()
				s.both("DELETE FROM orders WHERE id > 0")
				for i, status := range []string{"paid", "PAID", "né", "open", "paid", "it's"} {
					s.both("INSERT INTO orders VALUES (?, ?, ?, ?)", s.id(i%3, i%4), s.userIn(i%3), status, i/2)
				}
				s.both("UPDATE orders SET total = 1 WHERE id > 0")
				s.both("UPDATE orders SET total = total + user_id WHERE id > 0 ORDER BY id LIMIT 4")
				s.same("SELECT id, status, MONTHNAME(FROM_UNIXTIME(total)) FROM orders ORDER BY status, id LIMIT 5")
				s.same("SELECT LOWER(status) AS s, COUNT(*), AVG(total) FROM orders GROUP BY s ORDER BY s")
				s.same("SELECT id FROM orders WHERE status IN (SELECT status FROM orders WHERE total > ?) ORDER BY id", 1)
				s.same(fmt.Sprint("SELECT COUNT(DISTINCT status) FROM orders WHERE user_id <> ", s.userIn(0)))
				s.ok(s.cluster.Health(t.Context()))
			})
		}
	}, servers...)
}

func TestDatabasesThatDifferInASettingAnswerAsHomeDoes(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, func(cfg *sharding.Config) {
			*cfg = withOptions(*cfg, "sql_mode=ANSI&div_precision_increment=8&lc_time_names=de_DE&collation_connection=utf8mb4_bin", 1)
			*cfg = withOptions(*cfg, "group_concat_max_len=4&default_week_format=3&sql_safe_updates=1&unique_checks=0", 2)
			cfg.Databases[0].Replicas = []string{cfg.Databases[0].DSN + "&lc_time_names=fr_FR"}
		}, "orders")
		for database := range 3 {
			id := s.id(database, 0)
			s.both("INSERT INTO orders VALUES (?, ?, 'delivered', 1)", id, s.userIn(database))
			s.same("SELECT GROUP_CONCAT(status) FROM orders WHERE id = ?", id)
			if _, err := s.db.Exec("UPDATE orders SET status = REPEAT('x', 30) WHERE id = ?", id); serverCode(err) != 1406 {
				t.Errorf("in db%d, a value that is too long gave %v", database, err)
			}
		}
		s.both("UPDATE orders SET total = 2")
		const query = `SELECT id, total / 3, MONTHNAME('2025-03-01'), WEEK('2025-01-05'), 'a' = "A" FROM orders ORDER BY id`
		s.same(query)
		got, err := read(s.db.QueryContext(sharding.WithReplica(t.Context()), query))
		if s.ok(err); !slices.Equal(got.rows, s.query(s.plain, query)) {
			t.Errorf("with a replica, got %q", got.rows)
		}
	}, servers...)
}

func TestACommitNeitherChainsNorDisconnects(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, func(cfg *sharding.Config) {
			*cfg = withOptions(withOptions(*cfg, "completion_type=CHAIN", 0, 1), "completion_type=2", 2)
		}, "events")
		s.both("UPDATE events SET n = 1")
		for i := range 40 {
			s.both("INSERT INTO events VALUES (?, 2)", s.id(i%3, 0))
		}
		s.agrees("events")
	}, servers...)
}

func TestSETRefusesWhatOpenRefuses(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MariaDB, nil)
	for name, query := range map[string]string{
		"sql_auto_is_null":      "SET sql_auto_is_null = 1",
		"completion_type":       "SET SESSION completion_type = 'CHAIN'",
		"utf8mb4":               "SET character_set_results = 'utf16'",
		"character_set_results": "SET character_set_results = 54",
		"EMPTY_STRING_IS_NULL":  "SET sql_mode = 'empty_string_is_null'",
	} {
		s.refused(s.db, name, query)
	}
	s.exec(s.db, "SET character_set_results = NULL")
	s.refused(s.db, "sql_auto_is_null", "SET sql_auto_is_null = 0 + 1")
	s.exec(s.db, "SET @@SESSION.sql_auto_is_null = 0, sql_auto_is_null = OFF")
}

func TestSeveralStatementsInOneTextCannotReachAShardedTable(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.MariaDB, func(cfg *sharding.Config) { *cfg = withOptions(*cfg, "multiStatements=true") }, "events", "users")
	s.exec(s.db, "INSERT INTO users VALUES (1, 'a'); INSERT INTO users VALUES (2, 'b')")
	for _, query := range []string{"DELETE FROM users; DELETE FROM events", "DELETE FROM events; DELETE FROM users"} {
		if _, err := s.db.Exec(query); !errors.Is(err, sharding.ErrUnsupported) {
			t.Errorf("%s: got %v, want a refusal", query, err)
		}
	}
	if n := s.number(s.db, "SELECT COUNT(*) FROM users"); n != 2 {
		t.Errorf("%d users are left, want 2", n)
	}
}
