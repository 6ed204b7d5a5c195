package sharding_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

var steps = flag.Int("steps", 120, "statements of a random history, for each kind of server")

// kindsOfTable has a table of each kind that is not a plain stream.
var kindsOfTable = []struct {
	sharding.Table
	columns string
}{
	{sharding.Table{Name: "people", Key: "team", Period: sharding.NoPeriod}, "id BIGINT NOT NULL PRIMARY KEY, team BIGINT, n INT"},
	{sharding.Table{Name: "wallets", Key: "owner", NoID: true},
		"owner BIGINT NOT NULL, coin INT NOT NULL, n INT, PRIMARY KEY (owner, coin)"},
	{sharding.Table{Name: "limits", Key: "owner", NoID: true}, "owner INTEGER PRIMARY KEY, n INT"},
	{sharding.Table{Name: "handles", Key: "name", NoID: true}, "name VARCHAR(10) NOT NULL PRIMARY KEY, n INT"},
	{sharding.Table{Name: "badges", Parent: "person", NoID: true},
		"person BIGINT NOT NULL, badge INT NOT NULL, n INT, PRIMARY KEY (person, badge)"},
	{sharding.Table{Name: "notes", Parent: "person", NoID: true}, "person BIGINT, n INT"},
	{sharding.Table{Name: "carts", Key: "owner", MutableKey: true}, "id BIGINT NOT NULL PRIMARY KEY, owner BIGINT, n INT"},
	{sharding.Table{Name: "wares", Key: "name", Parent: "cart", Period: sharding.NoPeriod, MutableKey: true, MutableParent: true},
		"id BIGINT NOT NULL PRIMARY KEY, cart BIGINT, name VARCHAR(10), n INT"},
	{sharding.Table{Name: "tickets", Key: "owner", Period: sharding.NoPeriod, MutableKey: true},
		"id BIGINT NOT NULL PRIMARY KEY, owner BIGINT, seat INT, UNIQUE (seat)"},
}

func newShopOfKinds(tb testing.TB, k testserver.Kind) *shop {
	s := newShop(tb, k, func(cfg *sharding.Config) {
		cfg.Tables, cfg.Since = nil, today.AddDate(0, -1, -10)
		for _, kind := range kindsOfTable {
			cfg.Tables = append(cfg.Tables, kind.Table)
		}
	})
	for _, kind := range kindsOfTable {
		s.create("CREATE TABLE " + kind.Name + " (" + kind.columns + ")")
	}
	return s
}

// In a template, {n} is a small number, {key} a key, {name} a text key, {person} an ID with its
// team in {team}, {parent} such an ID or 0, and {id} any. {upsert columns}, {new column} and {ignore} are the dialect's words.
var (
	historyWrites = []string{
		"INSERT INTO people VALUES ({person}, {team}, {n})",
		"REPLACE INTO people VALUES ({person}, {team}, {n}), ({person}, {team}, {n}), ({person}, NULL, {n})",
		"UPDATE people SET n = n + 1 WHERE team = {key}",
		"DELETE FROM people WHERE n = {n} AND id IN (SELECT person FROM badges WHERE badge = {n})",
		"INSERT INTO wallets VALUES ({key}, {n}, {n})",
		"INSERT INTO wallets (n, coin, owner) VALUES ({n}, {n}, {key}), ({n}, {n}, {key} + 1), ({n}, {n}, {key})",
		"INSERT {ignore} INTO wallets VALUES ({key}, {n}, {n}), ({key}, {n}, {n}), ({key}, {n}, {n})",
		"INSERT INTO wallets VALUES ({key}, {n}, {n}), ({key}, {n}, {n}) {upsert owner, coin} n = n + 1",
		"UPDATE wallets SET n = n + 1 WHERE owner IN ({key}, {key})",
		"UPDATE wallets SET coin = {n} WHERE owner = {key} AND coin = {n}",
		"UPDATE wallets SET n = (SELECT COUNT(*) FROM people WHERE people.n = wallets.coin) WHERE n < {n}",
		"DELETE FROM wallets WHERE n > {n} AND owner IN (SELECT owner FROM limits WHERE n = {n})",
		"DELETE FROM wallets WHERE coin = {n} AND EXISTS (SELECT 1 FROM handles WHERE handles.n = wallets.n)",
		"REPLACE INTO limits SELECT owner, SUM(n) FROM wallets WHERE coin < {n} GROUP BY owner",
		"INSERT INTO limits VALUES ({key}, {n}) {upsert owner} n = n + 1",
		"DELETE FROM limits WHERE owner = {key}",
		"INSERT INTO handles VALUES ({name}, {n}), ({name}, {n}) {upsert name} n = n + 1",
		"UPDATE handles SET n = (SELECT MAX(n) FROM limits WHERE owner > handles.n) WHERE name <> {name}",
		"DELETE FROM handles WHERE name = {name}",
		"INSERT {ignore} INTO badges VALUES ({parent}, {n}, {n}), ({parent}, {n}, {n}), ({parent}, {n}, {n})",
		"INSERT {ignore} INTO badges SELECT id, {n}, n FROM people WHERE team = {key}",
		"UPDATE badges SET n = (SELECT MAX(n) FROM people WHERE id = badges.person) WHERE badge = {n}",
		"DELETE FROM badges WHERE person = {parent}",
		"INSERT INTO notes VALUES ({parent}, {n}), (NULL, {n}), ({parent}, {n})",
		"INSERT INTO notes (n) VALUES ({n})",
		"DELETE FROM notes WHERE n = {n}",
		"INSERT INTO carts VALUES ({id}, {key}, {n})",
		"INSERT {ignore} INTO carts VALUES ({id}, {key}, {n}), ({id}, NULL, {n}), ({id}, {key}, {n})",
		"REPLACE INTO carts VALUES ({id}, {key}, {n}), ({id}, {key}, {n})",
		"INSERT INTO carts VALUES ({id}, {key}, {n}), ({id}, {key}, {n}) {upsert id} owner = {new owner}",
		"INSERT INTO carts VALUES ({id}, {key}, {n}) {upsert id} owner = (owner + 3) % 9",
		"UPDATE carts SET owner = {key} WHERE id = {id}",
		"UPDATE carts SET owner = {key}, n = {n} WHERE owner = {key}",
		"UPDATE carts SET owner = (owner + n) % 9 WHERE n > {n}",
		"UPDATE carts SET owner = (SELECT MAX(owner) FROM wallets WHERE coin = carts.n) WHERE id IN ({id}, {id})",
		"UPDATE carts SET n = n + 1 WHERE owner IN ({key}, {key})",
		"DELETE FROM carts WHERE id = {id} AND n > {n}",
		"DELETE FROM carts WHERE owner = {key}",
		"INSERT INTO wares VALUES ({id}, {id}, {name}, {n}), ({id}, {parent}, {name}, {n}) {upsert id} cart = {new cart}",
		"REPLACE INTO wares SELECT id, {id}, {name}, n FROM carts WHERE owner = {key}",
		"UPDATE wares SET cart = {id}, name = {name} WHERE cart = {id} OR name = {name}",
		"INSERT INTO tickets VALUES ({id}, {key}, {n}), ({id}, {key}, {n} + 2) {upsert seat} owner = {new owner}",
		"REPLACE INTO tickets VALUES ({id}, {key}, {n})",
		"UPDATE tickets SET owner = {key} WHERE seat = {n}",
		"UPDATE tickets SET owner = {key}, seat = {n} WHERE id = {id}",
		"DELETE FROM tickets WHERE seat = {n}",
		"DELETE FROM wares WHERE cart IN (SELECT id FROM carts WHERE owner = {key})",
	}
	historyWritesOnMySQL = []string{
		"DELETE FROM wallets ORDER BY n DESC, owner, coin LIMIT 2",
		"UPDATE badges SET n = n + 1 ORDER BY badge, person LIMIT 3",
		"UPDATE wallets w JOIN badges b ON b.badge = w.coin SET w.n = 7, b.n = 8 WHERE b.person = {parent}",
		"UPDATE carts c JOIN wares w ON w.cart = c.id SET c.owner = {key}, w.name = {name} WHERE c.n = {n}",
		"DELETE FROM carts WHERE owner IN ({key}, {key}) ORDER BY id LIMIT 1",
		"INSERT INTO wallets SET owner = {key}, coin = {n}",
	}
	historyReads = []string{
		"SELECT * FROM people WHERE team = {key}",
		"SELECT * FROM people WHERE id >= {person} ORDER BY id LIMIT 3",
		"SELECT * FROM wallets WHERE owner = {key} OR owner = {key}",
		"SELECT owner, COUNT(*), MAX(n) FROM wallets GROUP BY owner HAVING COUNT(*) > 1 ORDER BY owner LIMIT 4",
		"SELECT w.*, l.n FROM wallets w LEFT JOIN limits l ON l.owner = w.owner",
		"SELECT p.id, w.coin FROM people p JOIN wallets w ON w.owner = p.team WHERE w.n > {n}",
		"SELECT l.owner, w.coin FROM limits l JOIN wallets w ON w.coin = l.n ORDER BY l.owner, w.owner, w.coin LIMIT 5",
		"SELECT * FROM handles WHERE name IN ({name}, {name})",
		"SELECT p.id, COUNT(b.badge) FROM people p LEFT JOIN badges b ON b.person = p.id GROUP BY p.id",
		"SELECT b.badge, o.n FROM badges b JOIN notes o USING (person)",
		"SELECT * FROM notes WHERE person = {parent}",
		"SELECT DISTINCT person FROM notes",
		"SELECT * FROM carts WHERE owner = {key} ORDER BY id DESC LIMIT 2",
		"SELECT * FROM carts WHERE owner IN ({key}, {key}, {key}, {key})",
		"SELECT owner, COUNT(*) FROM carts WHERE owner IN (SELECT owner FROM limits) GROUP BY owner",
		"SELECT c.id, w.coin FROM carts c JOIN wallets w USING (owner) WHERE w.owner = {key}",
		"SELECT c.id, w.id FROM carts c LEFT JOIN wares w ON w.cart = c.id",
		"SELECT c.id, w.id FROM carts c JOIN wares w ON w.cart = c.id WHERE owner = {key}",
		"SELECT * FROM tickets WHERE owner IN ({key}, {key}, {key})",
		"SELECT * FROM wares WHERE cart IN ({id}, {id}, {id}) OR name = {name}",
	}
)

// history plays statements on a cluster and on plain tables.
type history struct {
	*shop
	random *rand.Rand
	// people are IDs, each of which fits the team that is its index.
	people []int64
	ids    []int64
}

var historyWord = regexp.MustCompile(`\{(\w+) ?([^}]*)\}`)

// fill writes values into a template: as literals, or else as arguments.
func (h *history) fill(template string) (text string, args []any) {
	bound, team := h.random.IntN(2) == 0, 0
	text = historyWord.ReplaceAllStringFunc(template, func(word string) string {
		var v any
		switch match := historyWord.FindStringSubmatch(word); match[1] {
		case "n":
			return strconv.Itoa(h.random.IntN(4))
		case "key":
			v = h.random.IntN(len(h.people))
		case "name":
			v = []string{"ann", "Ann", "bob", "cy", "", "dee", "7"}[h.random.IntN(7)]
		case "person":
			team = h.random.IntN(len(h.people))
			v = h.people[team]
		case "team":
			v = team
		case "parent":
			v = append([]int64{0}, h.people...)[h.random.IntN(len(h.people)+1)]
		case "id":
			v = h.ids[h.random.IntN(len(h.ids))]
		case "new":
			return h.pick("VALUES("+match[2]+")", "excluded."+match[2])
		case "ignore":
			return h.pick("IGNORE", "OR IGNORE")
		case "upsert":
			return h.pick("ON DUPLICATE KEY UPDATE", "ON CONFLICT ("+match[2]+") DO UPDATE SET")
		}
		if bound {
			args = append(args, v)
			return "?"
		}
		return strings.ReplaceAll(fmt.Sprintf("%#v", v), `"`, "'")
	})
	return text, args
}

func (h *history) pick(mysql, sqlite string) string {
	if h.kind == testserver.SQLite {
		return sqlite
	}
	return mysql
}

// write runs a statement on both sides, which must count alike or fail alike.
func (h *history) write(ours, plain runner, template string) {
	text, args := h.fill(template)
	h.trace.take("^$")
	st := statement{text: text, args: args}
	got, gotErr := st.write(context.Background(), ours)
	if h.kind == testserver.SQLite && strings.Contains(text, "tickets") && lacksCommitOrder(gotErr) {
		return // and the reads that follow show that nothing was stored
	}
	want, wantErr := st.write(context.Background(), plain)
	duplicate := func(err error) bool { return err != nil && regexp.MustCompile(`1062|UNIQUE`).MatchString(err.Error()) }
	if got != want || errors.Join(gotErr, wantErr) != nil && (!duplicate(gotErr) || !duplicate(wantErr)) {
		h.Fatalf("%s %v: %d rows, %v; on one table %d rows, %v; sent:\n%s",
			text, args, got, gotErr, want, wantErr, strings.Join(h.trace.take(""), "\n"))
	}
}

// step is a write, or a transaction of several with a savepoint.
func (h *history) step(writes []string) {
	next := func() string { return writes[h.random.IntN(len(writes))] }
	if h.random.IntN(8) > 0 {
		h.write(h.db, h.plain, next())
		return
	}
	ours := h.begin()
	plain, err := h.plain.Begin()
	h.ok(err)
	defer plain.Rollback()
	h.write(ours, plain, next())
	for _, savepoint := range []string{"SAVEPOINT s", "ROLLBACK TO SAVEPOINT s"} {
		_, errOurs := ours.Exec(savepoint)
		_, errPlain := plain.Exec(savepoint)
		h.ok(errors.Join(errOurs, errPlain))
		h.write(ours, plain, next())
	}
	if h.random.IntN(3) == 0 {
		h.ok(ours.Rollback())
	} else {
		h.ok(errors.Join(ours.Commit(), plain.Commit()))
	}
}

func TestRandomHistoriesOnEachKindOfTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		h := &history{shop: newShopOfKinds(t, k), random: rand.New(rand.NewPCG(uint64(*seed), 0))}
		for team := range 9 {
			id, err := h.cluster.NewID(t.Context(), "people", team)
			h.ok(err)
			h.people = append(h.people, int64(id))
			h.ids = append(h.ids, h.id(team%3, 2+team%2))
		}
		writes := historyWrites
		if k != testserver.SQLite {
			writes = append(historyWritesOnMySQL, writes...)
		}
		for i := 0; i < *steps && !t.Failed(); i++ {
			h.step(writes)
			text, args := h.fill(historyReads[h.random.IntN(len(historyReads))])
			h.same(text, args...)
		}
		for _, kind := range kindsOfTable {
			h.same("SELECT * FROM " + kind.Name)
		}
		if problems, err := migrations.Check(t.Context(), h.cluster); err != nil || len(problems) > 0 {
			t.Errorf("Check: %v, %v", problems, err)
		}
		h.both("DELETE FROM carts")
		h.both("DELETE FROM wares")
		h.both("DELETE FROM tickets")
		for _, db := range h.direct {
			if left := h.query(db, "SELECT * FROM snowshard_displaced WHERE row_id <> 0"); left != nil {
				t.Errorf("entries outlive their rows: %v", left)
			}
		}
	})
}
