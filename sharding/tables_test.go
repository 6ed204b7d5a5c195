package sharding_test

import (
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestTablesWithoutPeriodsArePrunedAndJoinedInPlace(t *testing.T) {
	t.Parallel()
	s := newShopOfKinds(t, testserver.SQLite)
	for query, want := range map[string]struct {
		steps  int
		pushed bool
	}{
		"SELECT * FROM people WHERE team = 7":                                    {1, true},
		"UPDATE wallets SET n = 1 WHERE owner = 7":                               {1, true},
		"SELECT * FROM handles WHERE name = 'ann'":                               {1, true},
		"SELECT * FROM notes WHERE person = 0":                                   {1, true},
		"SELECT * FROM wallets JOIN limits USING (owner) WHERE limits.owner = 7": {1, true},
		"SELECT * FROM wallets w JOIN people p ON p.team = w.owner":              {3, true},
		"SELECT * FROM people p JOIN badges b ON b.person = p.id":                {3, true},
		"SELECT * FROM notes JOIN badges USING (person)":                         {3, true},
		"SELECT * FROM people p JOIN wallets w ON w.owner = p.id":                {0, false},
	} {
		plan, err := s.cluster.Explain(t.Context(), query)
		s.ok(err)
		text := plan.String()
		carried := strings.Contains(text, "Broadcast") || strings.Contains(text, "Gather")
		if carried == want.pushed || want.pushed && len(plan.Steps) != want.steps {
			t.Errorf("%s:\n%s", query, text)
		}
	}
	s.both("INSERT INTO notes VALUES (NULL, 1)")
	s.refused(s.db, "no primary key", "UPDATE notes SET n = (SELECT MAX(n) FROM wallets WHERE coin = notes.n)")
	s.refused(s.db, "cannot be NULL", "INSERT INTO limits VALUES (NULL, 1)")
	s.both("INSERT INTO limits (n) VALUES (1)")
	s.same("SELECT * FROM limits ORDER BY owner")
	s.refused(s.db, "not positive", "INSERT INTO people VALUES (-1, NULL, 1)")
}

func TestRowsWithNoIDAreReturnedInTheirOrder(t *testing.T) {
	t.Parallel()
	s := newShopOfKinds(t, testserver.SQLite)
	for _, query := range []string{
		"INSERT INTO wallets VALUES (1, 1, 1), (2, 1, 2), (3, 1, 3), (4, 1, 4), (5, 1, 5), (6, 1, 6) RETURNING n",
		"INSERT INTO wallets VALUES (1, 1, 1), (2, 2, 2), (3, 2, 3), (4, 1, 4), (5, 2, 5), (1, 2, 6), (6, 2, 7) " +
			"ON CONFLICT DO NOTHING RETURNING n",
	} {
		got, want := s.query(s.db, query), s.query(s.plain, query)
		if diff := differ(table{rows: got}, table{rows: want}, true); diff != "" {
			t.Errorf("%s: %s", query, diff)
		}
	}
}
