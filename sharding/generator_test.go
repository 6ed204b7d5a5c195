package sharding_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"

	"pgregory.net/rapid"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// composer writes one random statement. Values are marked «n» until the form is chosen.
type composer struct {
	*stock
	*rand.Rand
	st     statement
	values []any
}

func (s *stock) statement(t *rapid.T) statement {
	// rapid favours small numbers, so it draws the seed and the choices are uniform.
	halves := rapid.SliceOfN(rapid.Uint64(), 8, 8).Draw(t, "seed")
	var a, b uint64
	for _, h := range halves {
		a, b = a*0x9e3779b97f4a7c15+h, b*31+h
	}
	c := &composer{stock: s, Rand: rand.New(rand.NewPCG(a, b))}
	kinds := []func() string{
		c.plain, c.plain, c.grouped, c.grouped, c.distinct, c.joined, c.joined, c.union, c.derived, c.change, c.insert,
		c.crossed, c.crossed, c.crossed, c.crossed, c.report, c.report, c.report, c.typed, c.typed, c.nested, c.crossedWrite, c.crossedWrite,
	}
	text := kinds[c.IntN(len(kinds))]()
	form := c.IntN(3)
	c.st.prepared = form == 2
	c.st.text = regexp.MustCompile(`«\d+»`).ReplaceAllStringFunc(text, func(mark string) string {
		i, _ := strconv.Atoi(strings.Trim(mark, "«»"))
		v := c.values[i]
		if form > 0 {
			c.st.args = append(c.st.args, v)
			return "?"
		}
		switch v := v.(type) {
		case nil:
			return "NULL"
		case string:
			return "'" + strings.ReplaceAll(v, "'", "''") + "'"
		}
		return fmt.Sprint(v)
	})
	return c.st
}

func (c *composer) v(value any) string {
	c.values = append(c.values, value)
	return fmt.Sprintf("«%d»", len(c.values)-1)
}

func (c *composer) one(choices ...string) string { return choices[c.IntN(len(choices))] }

func (c *composer) sometimes(text string) string { return c.one("", text) }

func (c *composer) sqlite() bool { return c.kind == testserver.SQLite }

func (c *composer) list(most int, entry func() string) string {
	entries := make([]string, 1+c.IntN(most))
	for i := range entries {
		entries[i] = entry()
	}
	return strings.Join(entries, ", ")
}

func (c *composer) orderID() string {
	id := c.orders[c.IntN(len(c.orders))]
	switch c.IntN(14) {
	case 0:
		return c.v(id + 1)
	case 1:
		return c.v([]any{0, -5, int64(1) << 62, id + 9<<17, nil}[c.IntN(5)])
	}
	return c.v(id)
}

func (c *composer) user() string {
	user := 1 + c.IntN(13)
	return c.v([]any{user, user, user, uint8(user), fmt.Sprint(user), float64(user), fmt.Sprint(user, "x"), nil}[c.IntN(8)])
}

// cond is a condition on orders; o is its qualifier, with the dot.
func (c *composer) cond(o string, depth int) string {
	if depth > 0 && c.IntN(2) == 0 {
		if c.IntN(5) == 0 {
			return "NOT (" + c.cond(o, depth-1) + ")"
		}
		return fmt.Sprintf(c.one("%s %s %s", "(%s %s %s)"), c.cond(o, depth-1), c.one("AND", "OR", "OR"), c.cond(o, depth-1))
	}
	not, compare := c.one("", "", "", "NOT "), c.one("=", "<>", "<", "<=", ">", ">=")
	switch c.IntN(19) {
	case 0:
		return o + "id " + compare + " " + c.orderID()
	case 1:
		return c.orderID() + " " + compare + " " + o + "id"
	case 2:
		return o + "id " + not + "IN (" + c.list([]int{3, 50}[c.IntN(2)], c.orderID) + ")"
	case 3:
		return o + "id " + not + "BETWEEN " + c.orderID() + " AND " + c.orderID()
	case 4:
		return o + "user_id " + c.one("=", "=", "<>", ">") + " " + c.user()
	case 5:
		return o + "user_id " + not + "IN (" + c.list(4, func() string { return c.v(1 + c.IntN(13)) }) + ")"
	case 6:
		return o + "status " + compare + " " + c.v(c.one("new", "paid", "sent"))
	case 7:
		return o + c.one("qty", "total", "ratio") + " " + compare + " " + c.v(c.IntN(6))
	case 8:
		return o + c.one("name", "code", "pad") + " " + compare + " " + c.v(c.one(texts...))
	case 9:
		return o + c.one("user_id", "made", "tier") + " IS " + not + "NULL"
	case 10:
		return o + "user_id " + not + "IN (SELECT id FROM users WHERE level = " + c.v(c.IntN(3)) + ")"
	case 11:
		return o + "id " + not + "IN (SELECT order_id FROM items WHERE n " + compare + " " + c.v(c.IntN(5)) + ")"
	case 12:
		column := c.one("total", "qty", "ratio", "made", "name", "id", "day")
		function := "MAX"
		if column == "total" || column == "qty" {
			function = c.one("AVG", "MIN")
		}
		return fmt.Sprintf("%s%s %s (SELECT %s(x.%[2]s) FROM orders x WHERE x.status = %[5]s)", o,
			column, compare, function, c.v(c.one("new", "none")))
	case 13:
		if o == "" {
			o = "orders."
		}
		return not + "EXISTS (SELECT 1 FROM items WHERE items.order_id = " + o + "id AND n > " + c.v(c.IntN(4)) + ")"
	case 14:
		return o + c.one("name", "code") + " " + not + "IN (SELECT " +
			c.one("nick FROM users WHERE level < 2", "x.name FROM orders x WHERE x.qty = 3") + ")"
	case 16:
		return c.one(o+"qty", o+"code", c.v("2")) + " " + not + "IN (SELECT " + c.one("n FROM items WHERE n > 1", "'10' FROM items") + ")"
	case 17:
		return "(" + o + "user_id, " + o + "qty) IN (SELECT id, level FROM users)"
	case 15:
		return "(" + o + "id, " + o + "status) IN (" + c.tuples() + ")"
	}
	return not + "EXISTS (SELECT 1 FROM " + c.one("users WHERE level", "items WHERE n") + " = " + c.v(c.IntN(7)) + ")"
}

func (c *composer) tuples() string {
	list := c.list(4, func() string { return "(" + c.orderID() + ", " + c.v(c.one("new", "paid")) + ")" })
	if c.sqlite() {
		return "VALUES " + list
	}
	return list
}

func (c *composer) where(o string) string {
	if c.IntN(4) == 0 {
		return ""
	}
	return " WHERE " + c.cond(o, 2)
}

func (c *composer) scalar(o string) string {
	product := "COALESCE(@qty, 0) * @total"
	if c.kind == testserver.MariaDB {
		// On one table, 10.11 can add the NULL group of a DECIMAL expression to the group before it.
		product = "COALESCE(@qty * @total, 0)"
	}
	return strings.ReplaceAll(c.one("@status", "@total", "@qty", "@ratio", "@name", "@code", "@pad",
		"@tier", "@made", "@day", "@bits", "@user_id",
		"@qty % 3", product, "LOWER(@code)", "DATE(@made)", "@qty > 2", "CASE WHEN @qty > 1 THEN @status ELSE 'none' END"), "@", o)
}

func (c *composer) direction() string {
	if c.sqlite() {
		return c.one("", " DESC", " NULLS LAST", " DESC NULLS FIRST")
	}
	return c.one("", " ASC", " DESC")
}

func (c *composer) limit() string {
	count, offset := c.v(c.IntN(25)), c.v(c.IntN(12))
	return c.one("", " LIMIT "+count, " LIMIT "+count+" OFFSET "+offset, " LIMIT "+offset+", "+count)
}

// source is orders, with the qualifier that its columns may take.
func (c *composer) source() (from, o string) {
	i := c.IntN(3)
	return []string{" FROM orders", " FROM `orders`", " FROM orders AS o"}[i], []string{"", "`orders`.", "o."}[i]
}

func (c *composer) plain() string {
	from, o := c.source()
	items := c.one("*", o+"*", o+"id, "+c.scalar(o), c.scalar(o)+", "+o+"*")
	items += c.one("", ", "+c.scalar(o)+" AS extra", ", (SELECT COUNT(*) FROM users)")
	text := "SELECT " + items + from + c.where(o)
	if c.st.ordered = c.IntN(4) > 0; !c.st.ordered {
		return text
	}
	text += " ORDER BY "
	for range c.IntN(3) {
		term := c.one(c.scalar(o), c.scalar(o), "1")
		if strings.Contains(items, "extra") {
			term = c.one(term, "extra")
		}
		text += term + c.direction() + ", "
	}
	return text + o + "id" + c.direction() + c.limit()
}

func (c *composer) aggregate(o string) string {
	return strings.ReplaceAll(c.one("COUNT(*)", "COUNT(@total)", "SUM(@total)", "SUM(@qty)",
		"SUM(@ratio)", "AVG(@qty)", "AVG(@total)", "AVG(@ratio)",
		"MIN(@total)", "MAX(@id)", "MIN(@name)", "MAX(@code)", "MAX(@made)", "MIN(@day)", "MAX(@tier)", "MAX(@bits)",
		"COUNT(DISTINCT @name)", "COUNT(DISTINCT @pad)", "COUNT(DISTINCT @user_id)", "SUM(DISTINCT @qty)", "AVG(DISTINCT @total)",
		"COALESCE(SUM(@total), 0)", "ROUND(AVG(@total), 1)", "MAX(@qty) - MIN(@qty)",
		"SUM(@qty * @total) / COUNT(*)", "DATE(MAX(@made))", "(SELECT 7)", "MAX(@qty) = '3'",
		"SUM(CASE WHEN @status = "+c.v("paid")+" THEN 1 ELSE 0 END)", "CASE WHEN COUNT(*) > 3 THEN 'many' ELSE 'few' END"), "@", o)
}

// groups writes the rest of a grouped query on a source.
func (c *composer) groups(from, o string) string {
	c.st.folded = true
	var items, keys []string
	for i := range c.IntN(3) {
		key := c.scalar(o)
		items, keys = append(items, fmt.Sprintf("%s AS g%d", key, i)), append(keys, c.one(key, fmt.Sprint("g", i), fmt.Sprint(i+1)))
	}
	text := "SELECT " + strings.Join(append(items, "COUNT(*) AS amount", c.list(3, func() string { return c.aggregate(o) })), ", ") + from
	if keys != nil {
		text += " GROUP BY " + strings.Join(keys, ", ")
	}
	text += c.one("", "", " HAVING amount > "+c.v(c.IntN(5)), " HAVING SUM("+o+"qty) < "+c.v(c.IntN(20))+" OR MAX("+o+"name) = "+c.v("z"))
	if c.st.ordered = keys != nil && c.IntN(3) > 0; c.st.ordered {
		text += " ORDER BY " + c.one("", "amount DESC, ", "SUM("+o+"total), ")
		for i := range keys {
			keys[i] = c.one(fmt.Sprint("g", i), fmt.Sprint(i+1)) + c.direction()
		}
		text += strings.Join(keys, ", ") + c.limit()
	}
	return text
}

func (c *composer) grouped() string {
	from, o := c.source()
	return c.groups(from+c.where(o), o)
}

func (c *composer) distinct() string {
	from, o := c.source()
	c.st.folded, c.st.ordered = true, c.IntN(2) == 0
	text := "SELECT DISTINCT " + c.scalar(o) + ", " + c.one(c.scalar(o), "7", o+"id") + from + c.where(o)
	if c.st.ordered {
		text += " ORDER BY 1" + c.direction() + ", 2" + c.limit()
	}
	return text
}

func (c *composer) joined() string {
	on := c.one("i.order_id = o.id", "o.id = i.order_id") + c.one("", " AND i.n > "+c.v(c.IntN(4)), " AND "+c.cond("o.", 0))
	from := c.one(" FROM orders o JOIN items i ON ", " FROM orders o LEFT JOIN items i ON ",
		" FROM items i LEFT JOIN orders o ON ", " FROM items i INNER JOIN orders o ON ") + on
	from += c.one("", c.where("o."), c.where("o."), " WHERE i.id IS NULL", " WHERE i.order_id = "+c.orderID(),
		" WHERE o.id = "+c.orderID()+" OR sku = 's1'")
	switch c.IntN(6) {
	case 0:
		return c.groups(from, "o.")
	case 1:
		return "SELECT DISTINCT o.*" + from
	case 2:
		c.st.ordered = true
		return "SELECT o.id, COUNT(i.id) AS lines_, SUM(i.n)" + from + " GROUP BY o.id ORDER BY lines_ DESC, o.id" + c.limit()
	}
	c.st.ordered = true
	return "SELECT " + c.one("*", "o.*, i.sku", "i.*, "+c.scalar("o.")) + from + " ORDER BY " +
		c.sometimes(c.scalar("o.")+c.direction()+", ") + "o.id, i.id DESC" + c.limit()
}

func (c *composer) union() string {
	column := c.one("status", "total", "made", "name", "user_id")
	arm := func() string { return "SELECT " + column + ", qty FROM orders" + c.where("") }
	text := arm() + c.one(" UNION ", " UNION ALL ") + arm()
	if column == "user_id" {
		text += c.sometimes(" UNION SELECT id, level FROM users")
	}
	if c.st.folded, c.st.ordered = true, c.IntN(2) == 0; c.st.ordered {
		text += " ORDER BY " + column + c.direction() + ", 2" + c.limit()
	}
	return text
}

func (c *composer) derived() string {
	inner := "SELECT user_id, COUNT(*) AS n, SUM(total) AS spent, MAX(made) AS latest FROM orders" + c.where("") + " GROUP BY user_id"
	return c.one(
		"SELECT COUNT(*), MAX(n), SUM(spent) FROM ("+inner+") t",
		"WITH t AS ("+inner+") SELECT * FROM t WHERE n > "+c.v(c.IntN(4)),
		"SELECT u.id, t.spent, t.latest FROM users u LEFT JOIN ("+inner+") t ON t.user_id = u.id",
		"SELECT * FROM users WHERE id IN (SELECT user_id FROM orders"+c.where("")+")",
		"SELECT * FROM (SELECT id, made, name, bits FROM orders"+c.where("")+" ORDER BY id DESC LIMIT 7) t WHERE name <> 'A'",
		"SELECT id, SUM(qty) OVER (ORDER BY id) AS running FROM orders WHERE user_id = "+c.v(1+c.IntN(12)),
	)
}

// MySQL lets no subquery read the table that is being changed, and whether a
// write fails for comparing text with numbers depends on its plan.
var unfitForWrite = regexp.MustCompile(`FROM orders|code (NOT )?IN \(SELECT n `)

func (c *composer) change() string {
	c.st.writes = "orders"
	text := c.one("DELETE FROM orders", "UPDATE orders SET qty = qty + 1, status = "+c.v("paid"),
		"UPDATE orders SET user_id = user_id, total = "+c.v(c.IntN(3)))
	where := c.where("")
	for !c.sqlite() && unfitForWrite.MatchString(where) {
		where = c.where("")
	}
	if text += where; !c.sqlite() && c.IntN(3) == 0 {
		text += " ORDER BY " + c.sometimes(c.scalar("")+c.direction()+", ") + "id" + c.direction() + " LIMIT " + c.v(c.IntN(9))
	}
	// A write is strict about text that is not a number, but only in the rows that it looks at.
	for i, v := range c.values {
		if s, ok := v.(string); ok && strings.HasSuffix(s, "x") {
			c.values[i] = strings.TrimSuffix(s, "x")
		}
	}
	return text
}

func (c *composer) insert() string {
	c.st.writes = "items"
	rows := " INTO items (sku, id, order_id) VALUES " + c.list(6, func() string {
		parent := c.orders[c.IntN(len(c.orders))]
		if c.IntN(4) == 0 {
			return "(" + c.v("old") + ", " + c.v(c.items[c.IntN(len(c.items))]) + ", NULL)"
		}
		return "(" + c.v("new") + ", " + c.v(parent+int64(1+c.IntN(4000))) + ", " + c.v(parent) + ")"
	})
	if c.sqlite() {
		return c.one("INSERT OR IGNORE"+rows, "REPLACE"+rows,
			"INSERT"+rows+" ON CONFLICT (id) DO UPDATE SET order_id = excluded.order_id, n = items.n + 1")
	}
	return c.one("INSERT IGNORE"+rows, "REPLACE"+rows, "INSERT"+rows+" ON DUPLICATE KEY UPDATE order_id = VALUES(order_id), n = items.n + 1")
}
