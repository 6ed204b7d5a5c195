package sharding_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestACarriedNullCountsForAValueThatItsColumnCouldNotHold(t *testing.T) {
	t.Parallel()
	s := newUniqueShop(t, testserver.MariaDB, sharding.Atomic, map[sharding.Table]string{
		{Name: "wide"}:   "id BIGINT NOT NULL PRIMARY KEY, size ENUM('top', 'low'), n BIGINT, price DECIMAL(9, 1), hits INT DEFAULT 0",
		{Name: "narrow"}: "id BIGINT NOT NULL PRIMARY KEY, size ENUM('low'), n SMALLINT, price DECIMAL(3, 1), kind INT",
	})
	s.plain = s.steadyOracle("")
	s.exec(s.plain, "CREATE TABLE wide (id BIGINT PRIMARY KEY, size ENUM('top', 'low'), n BIGINT, price DECIMAL(9, 1), hits INT DEFAULT 0)")
	s.exec(s.plain, "CREATE TABLE narrow (id BIGINT PRIMARY KEY, size ENUM('low'), n SMALLINT, price DECIMAL(3, 1), kind INT)")
	for i := range 24 {
		s.both("INSERT INTO wide VALUES (?, 'top', 1 << 40, 5000, 0), (?, 'low', 1, 1, 0)", s.id(i%3, 3), s.id(i%3, 2))
	}
	s.both("INSERT INTO narrow VALUES (?, 'low', 1, 1, 0), (?, NULL, NULL, NULL, 0), (?, 'low', 1, 1, 1)", s.id(1, 3), s.id(2, 3), s.id(0, 2))
	// So many integers are not written out as a list.
	s.load("narrow", 1100, func(i int) string { return fmt.Sprintf("%d, 'low', %d, 2, 2", s.id(i%3, 3), i) })
	for _, column := range []string{"size", "n", "price"} {
		for _, query := range []string{
			"SELECT id FROM wide WHERE c NOT IN (SELECT c FROM narrow)",
			"SELECT id FROM wide WHERE c NOT IN (SELECT c FROM narrow WHERE kind = 0 ORDER BY id)",
			"SELECT id FROM wide WHERE c NOT IN (SELECT c FROM narrow WHERE kind > 0)",
			"SELECT id FROM wide WHERE c <> ALL (SELECT c FROM narrow WHERE RAND() >= 0)",
			"SELECT id FROM wide WHERE NOT c = ANY (SELECT MAX(c) FROM narrow GROUP BY id)",
			"SELECT id FROM wide WHERE (c, hits) NOT IN (SELECT c, kind FROM narrow)",
			"SELECT id FROM wide WHERE c NOT IN (SELECT c FROM narrow WHERE kind = wide.hits)",
			"WITH few AS (SELECT * FROM narrow WHERE kind = 0) SELECT id FROM wide WHERE c NOT IN (SELECT c FROM few)",
			"SELECT id FROM wide WHERE c NOT IN (WITH few AS (SELECT * FROM narrow WHERE kind = 0) SELECT c FROM few)",
			"SELECT id FROM wide WHERE (c, hits) NOT IN (SELECT a.c, b.kind FROM narrow a JOIN narrow b USING (id) WHERE a.kind = 0)",
			"SELECT id, c IN (SELECT c FROM narrow), c IN (SELECT c FROM narrow WHERE kind = 1) FROM wide",
			"UPDATE wide SET hits = 1 WHERE c NOT IN (SELECT c FROM narrow)",
		} {
			st := statement{text: regexp.MustCompile(`\bc\b`).ReplaceAllString(query, column)}
			if strings.HasPrefix(query, "UPDATE") {
				st.writes = "wide"
			}
			if problem, valid := s.compare(st); problem != "" || !valid {
				t.Errorf("%s is invalid or wrong: %s", st.text, problem)
			}
		}
	}
	small := s.reopened(t, func(cfg *sharding.Config) { cfg.MaxHeldBytes = 4 << 10 }) // so that the rows spill
	if problem, _ := small.compare(statement{text: "SELECT id FROM wide WHERE n NOT IN (SELECT n FROM narrow)"}); problem != "" {
		t.Error(problem)
	}
}
