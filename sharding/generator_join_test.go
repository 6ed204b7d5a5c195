package sharding_test

import (
	"fmt"
	"strings"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// relation is a table or a derived one, under an alias. In its columns, @ stands for the alias and the dot.
type relation struct {
	from, alias string
	// unique orders its rows. The other lists are columns by what they can be compared with.
	unique               string
	ids, small, texts    []string
	others, conditionals []string
}

func (r relation) column(c *composer, columns []string) string {
	return strings.ReplaceAll(c.one(columns...), "@", r.alias+".")
}

func (r relation) any(c *composer) string {
	return r.column(c, [][]string{r.ids, r.small, r.texts, r.others, r.others}[c.IntN(5)])
}

// eventColumns has a column of every other type, and expressions whose value is more than their type shows.
func (c *composer) eventColumns() []string {
	if c.sqlite() {
		return []string{"@single", "@flag", "@stamp", "@single / 3", "CAST(@flag AS TEXT)", "@hid"}
	}
	return []string{
		"@single", "@huge", "@flag", "@mask + 0", "@tags", "@tags + 0", "@doc", "@span", "@stamp",
		"@yr", "@latin", "@hid", "@_rowid", "@flag + 0",
		"@actor / 7", "@actor / 3 * 3", "PI() * @actor", "FIND_IN_SET('a', @tags)", "JSON_EXTRACT(@doc, '$.k') + 0", "HEX(@mask)",
	}
}

func (c *composer) relation(alias string, depth int) relation {
	r := relation{alias: alias, unique: "@id"}
	switch c.IntN(4 + 2*depth) {
	case 0:
		r.from, r.ids = "orders", []string{"@id"}
		r.small, r.texts = []string{"@user_id", "@user_id", "@qty"}, []string{"@name", "@name", "@status"}
		r.others = []string{"@total", "@ratio", "@tier", "@tier + 0", "@made", "@day", "@bits", "@code", "@pad", "@total / 7", "@qty / 3"}
		r.conditionals = []string{c.cond(alias+".", 0), "@tier > 'low'", "@qty / 3 > 0.3333"}
	case 1:
		r.from, r.ids, r.small, r.texts = "items", []string{"@order_id"}, []string{"@n"}, []string{"@sku"}
		r.others, r.conditionals = []string{"@n / 7", "@sku"}, []string{"@n > " + c.v(c.IntN(4)), "@order_id = " + c.orderID(), "@order_id > 0"}
	case 2:
		r.from, r.ids, r.small, r.texts = "users", []string{"@id"}, []string{"@id", "@id", "@level"}, []string{"@nick"}
		r.others, r.conditionals = []string{"@nick", "@level / 3"}, []string{
			"@level = " + c.v(c.IntN(3)), "@id = " + c.v(1+c.IntN(11)), "@nick IS NULL",
		}
	case 3:
		r.from, r.ids, r.small, r.texts = "events", []string{"@order_id"}, []string{"@actor", "@hid"}, []string{"@kind"}
		r.others, r.conditionals = c.eventColumns(), []string{"@flag", "@kind = " + c.v(c.one(texts...)), "@actor < " + c.v(c.IntN(12))}
	default:
		return c.derivedRelation(alias, depth-1)
	}
	return r
}

func (c *composer) derivedRelation(alias string, depth int) relation {
	inner := c.relation(alias+"x", depth)
	from := " FROM " + inner.from + " " + inner.alias + c.sometimes(" WHERE "+inner.column(c, inner.conditionals))
	r := relation{
		alias: alias, unique: "@u", ids: []string{"@k"}, small: []string{"@s"}, texts: []string{"@t"}, others: []string{"@v"},
		conditionals: []string{"@s > " + c.v(c.IntN(4)), "@k = " + c.orderID(), "@t IS NOT NULL"},
	}
	unique, id, small := inner.column(c, []string{inner.unique}), inner.column(c, inner.ids), inner.column(c, inner.small)
	rows := fmt.Sprintf("SELECT %s AS u, %s AS k, %s AS s, %s AS t, ", unique, id, small, inner.column(c, inner.texts))
	switch c.IntN(5) {
	case 0:
		rows += inner.any(c) + " AS v" + from + " ORDER BY 1" + c.one("", " DESC") + " LIMIT " + c.v(c.IntN(30))
	case 1:
		key := c.one(id, small)
		rows = fmt.Sprintf("SELECT %[1]s AS u, %[1]s AS k, COUNT(*) AS s, LOWER(MAX(HEX(%s))) AS t, %s(%s) AS v%s GROUP BY %[1]s",
			key, inner.column(c, inner.texts), c.one("SUM", "AVG", "MAX"), small, from)
		r.texts = []string{"@s"}
	case 2:
		rows += "ROW_NUMBER() OVER (PARTITION BY " + small + " ORDER BY " + unique + ") AS v" + from
	default:
		rows += inner.any(c) + " AS v" + from
	}
	r.from = "(" + rows + ")"
	return r
}

// meet is a condition between two relations.
func (c *composer) meet(a, b relation) string {
	pair := func(x, y []string, operator string) string { return a.column(c, x) + operator + b.column(c, y) }
	same := " <=> "
	if c.sqlite() {
		same = " IS "
	}
	condition := c.one(pair(a.ids, b.ids, " = "), pair(a.ids, b.ids, " = "), pair(a.small, b.small, " = "), pair(a.small, b.small, " = "),
		pair(a.texts, b.texts, " = "), pair(a.small, b.small, same), pair(a.small, b.small, " = 9 + "))
	return condition + c.one("", "", " AND "+a.column(c, a.conditionals), " AND "+b.column(c, b.conditionals))
}

// joins returns two or three joined relations, and their FROM and WHERE with any WITH clause apart.
func (c *composer) joins() (all []relation, with, from string) {
	for i := range 2 + c.IntN(3)/2 {
		r := c.relation(fmt.Sprint("r", i), 1)
		if strings.HasPrefix(r.from, "(") && with == "" && c.IntN(3) == 0 {
			with, r.from = "WITH w AS "+r.from+" ", "w"
		}
		if all = append(all, r); i == 0 {
			from = " FROM " + r.from + " " + r.alias
			continue
		}
		from += c.one(" JOIN ", " JOIN ", " LEFT JOIN ", " LEFT JOIN ", " RIGHT JOIN ") + r.from +
			" " + r.alias + " ON " + c.meet(all[c.IntN(i)], r)
	}
	r := all[c.IntN(len(all))]
	return all, with, from +
		c.one("", " WHERE "+r.column(c, r.conditionals), " WHERE "+r.column(c, r.small)+" IS NULL", " WHERE "+c.correlated(r))
}

// endOfIn marks where the oracle needs dialect.NoIndexLookup, or MySQL would drop the WHERE of a subquery on a derived table.
const endOfIn = " /* end */"

// correlated is a condition with a subquery on another relation.
func (c *composer) correlated(outer relation) string {
	r := c.relation(outer.alias+"s", c.IntN(2))
	from := " FROM " + r.from + " " + r.alias
	small, theirs, not := outer.column(c, outer.small), r.column(c, r.small), c.sometimes("NOT ")
	all := " > ALL " // whether MySQL rounds the quotients of an IN depends on its plan, on one table too
	if c.sqlite() {
		all = " IN "
	}
	return c.one(
		not+"EXISTS (SELECT 1"+from+" WHERE "+c.meet(outer, r)+")",
		small+" > (SELECT "+c.one("AVG", "COUNT", "MAX")+"("+theirs+")"+from+" WHERE "+c.meet(outer, r)+")",
		small+" "+not+"IN (SELECT "+theirs+from+" WHERE "+c.one(c.meet(outer, r), r.column(c, r.conditionals))+endOfIn+")",
		small+" / 3"+all+"(SELECT "+theirs+" / 3"+from+" WHERE "+theirs+" < 4)",
		small+" / 7 <= (SELECT AVG("+theirs+") / 7"+from+")",
		"("+small+", "+small+") "+not+"IN (SELECT "+theirs+", "+r.column(c, r.small)+from+")",
	)
}

func (c *composer) pick(all []relation) relation { return all[c.IntN(len(all))] }

func (c *composer) totalOrder(all []relation) string {
	terms := make([]string, len(all))
	for i, r := range all {
		terms[i] = r.column(c, []string{r.unique}) + c.direction()
	}
	return strings.Join(terms, ", ")
}

// crossed reads a join of any tables.
func (c *composer) crossed() string {
	all, with, from := c.joins()
	n := 0
	items := c.list(3, func() string { n++; return fmt.Sprint(c.pick(all).any(c), " AS extra", n) })
	r := c.pick(all)
	switch c.IntN(6) {
	case 0:
		items += ", " + r.alias + ".*"
	case 1:
		other := c.relation("sub", 0)
		items += fmt.Sprintf(", (SELECT %s(%s) FROM %s sub WHERE %s) AS extra", c.one("COUNT", "SUM", "AVG"),
			other.column(c, other.small), other.from, c.meet(r, other))
	case 2:
		items += fmt.Sprintf(", %s OVER (PARTITION BY %s ORDER BY %s) AS extra", c.one("RANK()", "SUM("+r.column(c, r.small)+")", "COUNT(*)"),
			r.column(c, r.small), c.totalOrder(all))
	}
	text := with + "SELECT " + items + from
	if c.st.ordered = c.IntN(3) > 0; c.st.ordered {
		first := c.one("", "", r.column(c, r.small)+c.direction()+", ", r.column(c, r.texts)+", ")
		if r.from == "orders" {
			first = c.one(first, r.alias+".tier DESC, ")
		}
		text += " ORDER BY " + first + c.totalOrder(all) + c.limit()
	}
	return text
}

// report groups a join of any tables.
func (c *composer) report() string {
	all, with, from := c.joins()
	key, r := c.pick(all), c.pick(all)
	small := r.column(c, r.small)
	aggregates := []string{
		"COUNT(*)", "COUNT(" + small + ")", "SUM(" + small + ")", "AVG(" + small + ")", "COUNT(DISTINCT " + r.column(c, r.texts) + ")",
		"MAX(" + r.column(c, r.ids) + ")", "MIN(" + small + ") * 2", "LENGTH(GROUP_CONCAT(" + small + " % 2))",
	}
	if !c.sqlite() {
		aggregates = append(aggregates, "ROUND(STDDEV("+small+"), 6)", "JSON_LENGTH(JSON_ARRAYAGG("+small+"))", "BIT_OR("+small+" + 2)",
			"LEFT(GROUP_CONCAT(DISTINCT "+small+" ORDER BY "+small+" DESC), 40)")
	}
	items := c.one(aggregates...) + " AS g1, " + c.one(aggregates...) + " AS g2"
	if c.st.folded = true; c.IntN(5) == 0 {
		return with + "SELECT " + items + from
	}
	column := key.column(c, [][]string{key.small, key.small, key.texts, key.ids, {key.unique}}[c.IntN(5)])
	if key.from == "orders" {
		column = c.one(column, key.alias+".tier", key.alias+".day")
	}
	text := with + "SELECT " + column + " AS g0, " + items + from + " GROUP BY " + column
	if !c.sqlite() && c.IntN(6) == 0 {
		return text + " WITH ROLLUP"
	}
	if c.st.ordered = c.IntN(2) == 0; c.st.ordered {
		text += c.sometimes(" HAVING COUNT(*) > 1") + " ORDER BY 1" + c.direction() + c.limit()
	}
	return text
}

// typed passes each type, and each kind of computed value, through a subquery, a set operation or partial groups.
func (c *composer) typed() string {
	value := strings.ReplaceAll(c.one(c.eventColumns()...), "@", "e.")
	events := " FROM events e WHERE e.actor < " + c.v(c.IntN(13))
	c.st.folded = true
	among := " IN "
	if strings.ContainsAny(value, "/*") && !c.sqlite() {
		among = " >= ALL "
	}
	return c.one(
		"SELECT e.id FROM events e WHERE "+value+among+"(SELECT "+value+events+")",
		"SELECT e.id FROM events e WHERE "+value+" = (SELECT "+value+events+" ORDER BY e.id LIMIT 1)",
		"SELECT "+value+" AS extra"+events+" UNION ALL SELECT "+c.one("NULL", value)+" FROM events e WHERE e.flag",
		"SELECT CONCAT(v, '') AS extra FROM (SELECT "+value+" AS v"+events+c.sometimes(" ORDER BY e.id LIMIT 9")+") t",
		"SELECT "+value+" AS g0, COUNT(*) AS g1"+events+" GROUP BY 1",
		"SELECT COUNT(DISTINCT "+value+") AS g0"+events,
	)
}

// nested has the other ways to join.
func (c *composer) nested() string {
	level := c.v(c.IntN(3))
	shapes := []string{
		"SELECT * FROM items " + c.one("", "LEFT ", "RIGHT ") + "JOIN (SELECT order_id, actor FROM events) e USING (order_id)",
		"SELECT order_id, n, actor FROM items JOIN events USING (order_id) WHERE order_id " + c.one("> 0", "= "+c.orderID()),
		"SELECT * FROM (SELECT id AS user_id, level FROM users) u NATURAL " + c.sometimes("LEFT ") + "JOIN orders",
		"SELECT o.id, sku, nick FROM orders o LEFT JOIN (items i JOIN users u ON u.id = n AND level <> " + level + ") ON order_id = o.id",
		"SELECT status, nick FROM orders, users WHERE user_id = users.id AND level = " + level,
		"SELECT total FROM orders WHERE EXISTS (SELECT 1 FROM events WHERE actor = user_id AND hid = qty)",
		"WITH RECURSIVE up(k, step) AS (SELECT id, 0 FROM users WHERE level = " + level +
			" UNION ALL SELECT e.actor, step + 1 FROM up JOIN events e ON e.hid = k WHERE step < 2) SELECT k, step FROM up",
		"WITH w AS (SELECT user_id, qty FROM orders" + c.where("") + ") SELECT COUNT(*) FROM w a JOIN w b ON a.qty = b.user_id",
	}
	if c.kind == testserver.MySQL {
		shapes = append(shapes, "SELECT u.id, l.total FROM users u LEFT JOIN LATERAL (SELECT total FROM orders o WHERE o.user_id = u.id "+
			"ORDER BY o.id DESC LIMIT 2) l ON TRUE")
	}
	return c.one(shapes...)
}

// crossedWrite changes a table by the rows of others.
func (c *composer) crossedWrite() string {
	other := c.relation("r", 1)
	for strings.Contains(other.from+fmt.Sprint(other.conditionals), "orders") {
		other = c.relation("r", 1)
	}
	orders := relation{
		alias: "orders", ids: []string{"@id"}, small: []string{"@user_id", "@qty"}, texts: []string{"@name"}, conditionals: []string{"@qty > 0"},
	}
	from, on, small := other.from+" r", c.meet(orders, other), other.column(c, other.small)
	c.st.writes = "orders"
	shapes := []string{
		"DELETE FROM orders WHERE " + c.sometimes("NOT ") + "EXISTS (SELECT 1 FROM " + from + " WHERE " + on + ")",
		"UPDATE orders SET ratio = ratio + 1, total = (SELECT AVG(" + small + ") * 3 FROM " + from + " WHERE " + on + ") WHERE qty > 1",
	}
	if !c.sqlite() {
		shapes = append(shapes, "DELETE orders FROM orders "+c.sometimes("LEFT ")+"JOIN "+from+" ON "+
			on+" WHERE "+small+c.one(" > 1", " IS NULL"),
			"UPDATE orders JOIN "+from+" ON "+on+" SET orders.ratio = orders.ratio + 1, orders.status = "+c.v("met"),
			"UPDATE orders LEFT JOIN users u ON u.id = orders.user_id SET orders.name = u.nick, orders.total = u.level / 3 + orders.qty")
	}
	if c.IntN(3) > 0 {
		return c.one(shapes...)
	}
	if c.st.writes = "users"; c.IntN(2) == 0 {
		return c.one("UPDATE users SET level = (SELECT COUNT(*) FROM orders o WHERE o.user_id = users.id AND o.qty > "+c.v(c.IntN(5))+")",
			"INSERT INTO users SELECT 100 + user_id, 'x', COUNT(*) FROM orders WHERE user_id > "+c.v(c.IntN(12))+" GROUP BY user_id")
	}
	c.st.writes = "items"
	return "INSERT INTO items (id, order_id, sku, n) SELECT o.id + 1, " + c.one("o.id", "NULL") + ", " + c.one("u.nick", "'new'") +
		", ROUND(o.total / 7) FROM orders o JOIN users u ON u.id = o.user_id WHERE u.level = " + c.v(c.IntN(3))
}
