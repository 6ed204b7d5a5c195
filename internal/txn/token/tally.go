package token

import (
	"database/sql/driver"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// A tally is the sums that a query brings back beside its own rows, from its own snapshot. It has two forms:
//
//	in a column   SELECT id, (SELECT BIT_XOR(token) FROM snowshard_tokens WHERE …) FROM orders ORDER BY id LIMIT 20
//	in rows       (SELECT id, NULL, NULL FROM orders) UNION ALL (SELECT NULL, peer, BIT_XOR(token) FROM snowshard_tokens WHERE …)
//
// The first keeps the order of the rows and the metadata of their columns, but says nothing where there is no row.
// The second makes each of the query's own rows cost the server half as much again.

// Host is a query that can take a tally. It is safe for concurrent use.
type Host struct {
	text string
	// ends are those of its outermost select lists, and params counts the placeholders before the first.
	ends   []int
	params int
	end    int
	// unites is set if it may become part of a UNION ALL.
	unites bool
	// position is the highest in its ORDER BY and GROUP BY.
	position int

	// padding stands for its columns in the tally's rows. It is nil until a result has shown their types.
	padding atomic.Pointer[string]
	// sparse is set from a result with no row until a long one.
	sparse atomic.Bool
}

// HostOf returns nil for a query that takes no tally.
// Unites says that neither the metadata of its columns nor the order of its rows matters.
func HostOf(syntax sqltext.Syntax, text string, unites bool) *Host {
	st, err := parse.Parse(syntax, text)
	if err != nil || st.Query == nil || st.Executable || st.Locks != nil || strings.Contains(strings.ToLower(text), "snowshard_sum") {
		return nil
	}
	q := st.Query
	h, blocks := &Host{text: text, end: q.End}, q.Arms
	if blocks == nil {
		blocks = []*parse.Query{q}
	}
	h.unites = unites && q.With == nil && blocks[0].Outermost == nil && !blocks[0].Buffered &&
		(q.Arms == nil || q.Limit == nil && q.OrderBy == nil)
	for _, b := range blocks {
		if b.Items == nil || b.Arms != nil || b.Whole == "VALUES" {
			return nil
		}
		h.ends = append(h.ends, b.Items[len(b.Items)-1].End)
	}
	h.params, _ = slices.BinarySearchFunc(st.Params, h.ends[0], func(p parse.Span, end int) int { return p.Start - end })
	h.unites = h.unites && h.params == 0 // a UNION would convert an argument to the type that the server had expected
	if q.Arms != nil && !h.unites {
		return nil // a subquery in every arm would cost more than a statement of its own
	}
	terms := slices.Clone(q.GroupBy)
	for _, order := range q.OrderBy {
		terms = append(terms, order.Expr)
	}
	for _, term := range terms {
		switch term = term.Bare(); term.Kind {
		case parse.Param:
			return nil // which a driver may turn into a position
		case parse.Integer:
			position, _ := strconv.Atoi(term.Name) // one out of range fails with a tally too
			h.position = max(h.position, position)
		}
	}
	return h
}

// Fits reports whether the query is valid with so many columns of its own. A position beyond those would name the tally's.
func (h *Host) Fits(width int) bool { return h.position <= width }

// LacksPadding reports whether Pad would let the query take a tally in rows.
func (h *Host) LacksPadding() bool { return h.unites && h.padding.Load() == nil }

// Pad gives, for each of the query's columns, a NULL with which a UNION keeps the column's values. Nil forgets them.
func (h *Host) Pad(nulls []string) {
	if nulls == nil {
		h.padding.Store(nil)
		return
	}
	padding := strings.Join(nulls, ", ")
	h.padding.Store(&padding)
}

// manyRows is about where a UNION comes to cost more than a statement of its own for the sums.
const manyRows = 100

// Saw tells PrefersRows how many rows a result has had.
func (h *Host) Saw(rows int) {
	if rows == 0 || rows > manyRows {
		h.sparse.Store(rows == 0)
	}
}

// PrefersRows reports whether InColumn is unlikely to bring a tally.
func (h *Host) PrefersRows() bool { return len(h.ends) > 1 || h.sparse.Load() }

// InRows adds two columns. They are NULL in the query's own rows, and have a peer and one of its sums in the tally's.
// Unless it is by peer, the tally is one row with 0 and the XOR of all sums. The result is empty if there is no padding.
func (h *Host) InRows(tables []Key, byPeer bool) string {
	padding := h.padding.Load()
	if padding == nil {
		return ""
	}
	var b strings.Builder
	from := 0
	for _, end := range h.ends {
		b.WriteString(h.text[from:end])
		b.WriteString(", NULL AS snowshard_peer, NULL AS snowshard_sum ")
		from = end
	}
	b.WriteString(h.text[from:h.end])
	own := b.String()
	if len(h.ends) == 1 {
		own = "(" + own + ")"
	}
	peer, grouping := "0", ""
	if byPeer {
		peer, grouping = "peer", " GROUP BY logical, peer"
	}
	return own + " UNION ALL (SELECT " + *padding + ", " + peer + ", BIT_XOR(token) FROM snowshard_tokens WHERE logical IN " +
		list(tables) + grouping + ")" + noLimit
}

// InColumn adds a column with the XOR of the sums for some peers, or with none for all. It binds the peers, so that one prepared
// statement serves any of them, unless the query has no arguments: a driver would then no longer send it as text.
// The result is empty for a UNION.
func (h *Host) InColumn(tables []Key, peers []int, args []driver.NamedValue) (string, []driver.NamedValue) {
	var among string
	switch {
	case len(h.ends) > 1:
		return "", nil
	case peers == nil:
	case len(args) == 0:
		among = " AND peer IN " + list(peers)
	default:
		among = " AND peer IN " + placeholders(len(peers))
		bound := make([]driver.NamedValue, len(peers))
		for i, peer := range peers {
			bound[i].Value = int64(peer)
		}
		args = slices.Concat(args[:h.params], bound, args[h.params:])
		for i := range args {
			args[i].Ordinal = i + 1
		}
	}
	return h.text[:h.ends[0]] + ", (SELECT BIT_XOR(token) FROM snowshard_tokens WHERE logical IN " + list(tables) + among +
		") AS snowshard_sum " + h.text[h.ends[0]:], args
}

func list[T Key | int](numbers []T) string {
	text := append(make([]byte, 0, 64), '(')
	for _, n := range numbers {
		text = append(strconv.AppendInt(text, int64(n), 10), ',')
	}
	text[len(text)-1] = ')'
	return string(text)
}
