package sharding_test

import (
	"encoding/hex"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

var worlds = flag.Int("worlds", 3, "generated schemas for each kind of server")

// In a template, {a}, {b} and {c} are tables, of which {a} and {b} differ; the labels x, y and z go with them.
// {f} and {g} are columns, and {u} one with a unique index in {a}. {f=} is a literal of f's family, which need not fit
// the table, {f!} one that fits {a}, and {f?} a placeholder for one. {new} is the ID, owner and number of a new row of {a}, and
// {old} those of a row that it had. {n} is a small number, {owner} a key, {id} an ID of {a}, and {x|y} a choice.
var crossedReads = []string{
	"SELECT * FROM {a} WHERE {u} {=|=|<|>=|<>} {{u=}|{u?}}",
	"SELECT no FROM {a} WHERE {u} IN ({u=}, {u?}, {u=}) {|AND owner = {owner}|OR id = {id}}",
	"SELECT no FROM {a} WHERE owner {= {owner}|= {owner}|IS NULL} AND {u} = {u?}",
	"SELECT no, {f} FROM {a} {|WHERE owner IN ({owner}, {owner}) {|OR owner IS NULL}} ORDER BY {f} {|DESC}, no {|LIMIT 5|LIMIT 3 OFFSET 4}",
	"SELECT id, no FROM {a} {|WHERE id > {id}} ORDER BY id {|DESC}, no {|DESC} LIMIT {n}",
	"SELECT x.no, y.no, x.{f}, y.{g} FROM {a} x {|LEFT|RIGHT} JOIN {b} y ON x.{f} = y.{f} {|AND y.n < {n}} {|WHERE x.owner = {owner}}",
	"SELECT x.no, y.no FROM {a} x JOIN {b} y ON x.{u} = y.{u} WHERE {x|y}.{u} {=|>} {{u=}|{u?}}",
	"SELECT x.no, y.no FROM {a} x {|LEFT} JOIN {b} y USING ({f}) WHERE {f} IS NOT NULL",
	"SELECT x.no, y.no FROM {a} x {|LEFT} JOIN {c} y ON x.{owner|id|n} = y.{owner|id} AND x.{f} {<=|<>} y.{f}",
	"SELECT x.no, y.no FROM {a} x {|LEFT} JOIN {b} y ON x.{f} = y.{f} ORDER BY x.{id|owner|{g}} {|DESC}, x.no DESC, y.no LIMIT 4",
	"SELECT x.no, z.no FROM {a} x JOIN {b} y ON y.{f} = x.{f} LEFT JOIN {c} z ON z.{g} = y.{g} WHERE x.n = {n}",
	"SELECT no FROM {a} WHERE {f} {|NOT} IN (SELECT {f} FROM {b} {|WHERE {f} IS NOT NULL|WHERE n = {n}|GROUP BY {f}})",
	"SELECT no, {f} IN (SELECT {f} FROM {b} {|WHERE n > {n}|y WHERE y.n = x.n /* end */}) AS v FROM {a} x",
	"SELECT no FROM {a} WHERE ({f}, n) {|NOT} IN (SELECT {f}, n FROM {b})",
	"SELECT no FROM {a} x WHERE {|NOT} EXISTS (SELECT 1 FROM {b} y WHERE y.{f} = x.{f} {|AND y.owner = x.owner})",
	"SELECT no FROM {a} WHERE {f} {=|<} (SELECT {f} FROM {b} WHERE no = {n})",
	"SELECT no, (SELECT COUNT(*) FROM {b} y WHERE y.{f} {=|>} x.{f}) AS v FROM {a} x",
	"SELECT MIN(no) AS g0, COUNT(*) AS g1, COUNT(DISTINCT {g}) AS g2 FROM {a} GROUP BY {f}{|, owner}",
	"SELECT {owner|id} AS k, COUNT({f}) AS g0, SUM(n) AS g1 FROM {a} GROUP BY k {|HAVING g0 > 1} ORDER BY k {|DESC} LIMIT 4",
	"SELECT MIN(x.no) AS g0, COUNT(y.no) AS g1 FROM {a} x {|LEFT} JOIN {b} y ON x.{f} = y.{f} GROUP BY {x|y}.{g}",
	"SELECT COUNT(*) AS v FROM (SELECT {f} FROM {a} {UNION|UNION ALL|EXCEPT} SELECT {f} FROM {b}) u",
	"SELECT no, {f} AS v FROM {a} UNION ALL SELECT no + 100, {f} FROM {b}",
	"SELECT x.no, d.first AS v FROM {a} x JOIN (SELECT {f}, MIN(no) AS first FROM {b} GROUP BY {f}) d ON d.{f} = x.{f}",
	"SELECT x.no, d.* FROM {a} x JOIN (SELECT no, {g} FROM {b} ORDER BY no LIMIT 9) d ON d.{g} = x.{g}",
	"SELECT no, DENSE_RANK() OVER (ORDER BY {f}) AS v, COUNT(*) OVER (PARTITION BY {g}) AS g0 FROM {a}",
	"SELECT x.no, y.no FROM {a} x JOIN {b} y ON x.whole = y.{word|exact} WHERE x.n = {n}",
	"SELECT no FROM {a} WHERE {missing|(SELECT n FROM {b} WHERE n = 1) = no|no IN (SELECT no, n FROM {b})}",
}

var crossedWrites = []string{
	"INSERT {|{ignore}} INTO {a} (id, owner, no, {u}) VALUES ({new}, {{u=}|{u?}})",
	"INSERT {|{ignore}} INTO {a} (id, owner, no, {u}) VALUES ({new}, {u=}), ({new}, {u!}), ({new}, NULL)",
	"INSERT {ignore} INTO {a} (id, owner, no, {f}) VALUES ({old}, {f!}), ({new}, {f=})",
	"REPLACE INTO {a} (id, owner, no, {u}) VALUES ({{new}|{old}}, {u!}){|, ({new}, {u!})}",
	"INSERT INTO {a} (id, owner, no, {u}) VALUES ({new}, {u!}), ({new}, {u!}) {upsert} n = n + 10{|, {u} = NULL|, {u} = {u!}}",
	"INSERT {|{ignore}} INTO {a} (id, owner, no, {f}) SELECT {new}, {f} FROM {b} WHERE no = {n}",
	"INSERT INTO home (id, owner, no, {f}) SELECT no + 100, owner, no, {f} FROM {a} WHERE n < {n}",
	"UPDATE {a} SET {u} = {{u=}|{u?}|NULL} WHERE {no = {n}|id = {id}|{u} = {u!}|owner = {owner}}",
	"UPDATE {a} SET n = n + 1, {f} = {f=} WHERE {u} {= {u!}|IN ({u!}, {u!})|> {u!}}",
	"UPDATE {a} SET {owner=}, n = n + 1 WHERE {{u} = {u!}|owner = {owner}|owner IS NULL|n = {n}}",
	"UPDATE {a} SET {f} = (SELECT y.{f} FROM {b} y WHERE y.no = {a}.no) WHERE no = {n}",
	"UPDATE {a} SET n = (SELECT COUNT(*) FROM {b} y WHERE y.{f} = {a}.{f})",
	"DELETE FROM {a} WHERE {u} {= {u!}|IN ({u!}, {u!})|IS NULL} {|OR owner IS NULL}",
	"DELETE FROM {a} WHERE {f} {|NOT} IN (SELECT {f} FROM {b} WHERE {f} IS NOT NULL)",
	"DELETE FROM {a} WHERE {|NOT} EXISTS (SELECT 1 FROM {b} y WHERE y.{f} = {a}.{f} AND y.n = {n})",
	"mysql: DELETE x FROM {a} x JOIN {b} y ON y.{f} = x.{f} WHERE y.n = {n}",
	"mysql: DELETE x, y FROM {a} x JOIN {b} y ON y.no = x.no WHERE x.{u} = {u!}",
	"mysql: UPDATE {|IGNORE} {a} x JOIN {b} y ON y.no = x.no SET x.{{f} = y.{f}|{u} = y.{u}} WHERE y.no = {n}",
	"mysql: UPDATE {a} x LEFT JOIN {b} y ON y.{f} = x.{f} SET x.n = x.n + 10 WHERE y.no IS {|NOT} NULL",
	"mysql: UPDATE {|IGNORE} {a} SET {u} = {u=} ORDER BY no {|DESC} LIMIT {n}",
	"mysql: DELETE FROM {a} ORDER BY {f} {|DESC}, no LIMIT {n}",
}

// crosser fills in one template.
type crosser struct {
	*world
	*rand.Rand
	a, b, c *crossedTable
	columns map[string]string // by f, g and u
	args    []any
	fresh   int
}

func (w *world) statement(templates []string, number int) statement {
	c := &crosser{world: w, Rand: rand.New(rand.NewPCG(uint64(number), 2))}
	tables := c.Perm(len(w.tables))
	c.a, c.b, c.c = w.tables[tables[0]], w.tables[tables[1]], w.tables[c.IntN(len(w.tables))]
	c.columns = map[string]string{"f": w.families[c.IntN(len(w.families))].name, "g": w.families[c.IntN(len(w.families))].name}
	c.columns["u"] = c.columns["f"]
	if c.a.unique != nil {
		c.columns["u"] = c.one(c.a.unique)
	}
	template, serversOnly := strings.CutPrefix(c.one(templates), "mysql: ")
	if serversOnly && w.kind == testserver.SQLite || c.a.home && strings.Contains(template, "INTO home") {
		return w.statement(templates, number+1<<32)
	}
	st := statement{text: c.fill(template), ordered: outerOrder.MatchString(template), prepared: c.IntN(3) == 0}
	st.args, st.secondOpinion = c.args, w.unindexed
	if !strings.HasPrefix(template, "SELECT") {
		st.ordered, st.writes, st.secondOpinion = false, c.a.Name, nil
		st.then = c.fill("SELECT no, n FROM {a} WHERE {u} = {u!} UNION ALL SELECT no, -1 FROM {b} " +
			"UNION ALL SELECT no, -2 FROM {a} WHERE owner = {owner}")
		if strings.Contains(template, "INTO home") {
			st.writes = "home"
		}
	}
	return st
}

var outerOrder = regexp.MustCompile(`ORDER BY [^()]*$`)

func (c *crosser) one(choices []string) string { return choices[c.IntN(len(choices))] }

// fill replaces each outermost pair of braces.
func (c *crosser) fill(template string) string {
	var (
		out          strings.Builder
		choices      []string
		depth, start int
	)
	for i, r := range template {
		switch {
		case r == '{':
			depth++
			if depth == 1 {
				choices, start = nil, i+1
			}
		case depth == 1 && r == '|':
			choices, start = append(choices, template[start:i]), i+1
		case depth == 1 && r == '}' && choices == nil:
			out.WriteString(c.expand(template[start:i]))
		case depth == 1 && r == '}':
			out.WriteString(c.fill(c.one(append(choices, template[start:i]))))
		case depth == 0:
			out.WriteRune(r)
		}
		if r == '}' {
			depth--
		}
	}
	return out.String()
}

func (c *crosser) expand(word string) string {
	switch word {
	case "a", "b", "c":
		return map[string]*crossedTable{"a": c.a, "b": c.b, "c": c.c}[word].Name
	case "f", "g", "u":
		return c.columns[word]
	case "n":
		return strconv.Itoa(c.IntN(4))
	case "owner":
		return strconv.Itoa(1 + c.IntN(crossedOwners))
	case "owner=":
		if c.a.MutableKey || c.a.Key == "" {
			return c.fill("owner = {{owner}|owner + 1|NULL}")
		}
		return "owner = owner"
	case "id":
		return fmt.Sprint(c.a.ids[c.IntN(crossedRows)])
	case "old":
		no := c.IntN(crossedRows)
		return fmt.Sprint(c.a.ids[no], ", ", c.a.owner(no), ", ", no)
	case "new":
		// An ID close to another has the same shard and period.
		c.fresh++
		no := crossedRows - 1 - c.IntN(3)
		return fmt.Sprint(c.a.ids[no]+int64(100*c.fresh+no), ", ", c.a.owner(no), ", ", 100+c.fresh)
	case "ignore":
		return c.word("IGNORE", "OR IGNORE")
	case "upsert":
		return c.word("ON DUPLICATE KEY UPDATE", "ON CONFLICT DO UPDATE SET")
	}
	return c.literal(c.columns[word[:1]], word[1])
}

func (c *crosser) literal(column string, form byte) string {
	if form == '!' {
		return c.one(c.a.literals[column])
	}
	f := c.families[slices.IndexFunc(c.families, func(f family) bool { return f.name == column })]
	_, all := f.variant(len(f.types) - 1)
	literal := c.one(all)
	if form == '=' {
		return literal
	}
	var value any = strings.Trim(literal, "'")
	if n, err := strconv.ParseInt(literal, 10, 64); err == nil {
		value = n
	} else if digits, ok := strings.CutPrefix(literal, "x'"); ok {
		value, _ = hex.DecodeString(strings.TrimSuffix(digits, "'")) // the test's own digits
	}
	c.args = append(c.args, value)
	return "?"
}

// Each world has other types, indexes and ways of sharding. Every second is in a lax sql_mode, and every third has grown.
// Every second is tried once more with small preset IDs and its adopted rows spread.
func TestGeneratedSchemasAnswerAsOneTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		for number := (*seed - 1) * *worlds; number < *seed**worlds; number++ {
			t.Run(fmt.Sprint("world ", number), func(t *testing.T) { newWorld(t, k, number, false).judge(t, number) })
			if number%2 == 1 {
				t.Run(fmt.Sprint("old IDs in world ", number), func(t *testing.T) { newWorld(t, k, number, true).judge(t, number) })
			}
		}
	})
}

func (w *world) judge(t *testing.T, number int) {
	for name, templates := range map[string][]string{"reads": crossedReads, "writes": crossedWrites} {
		t.Run(name, func(t *testing.T) {
			w.judgeEach(t, *from, *statements/5, 0.4, func(i int) statement { return w.statement(templates, number<<20+i) })
		})
	}
	w.passesCheck()
}
