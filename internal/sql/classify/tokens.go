package classify

import (
	"iter"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Index is the place of the first token that is one of the words, or -1.
func (t Tokens) Index(words ...string) int {
	return slices.IndexFunc(t, func(token sqltext.Token) bool { return token.IsAny(words...) })
}

// Outermost yields the tokens that lie in no parentheses, with their places.
func (t Tokens) Outermost() iter.Seq2[int, sqltext.Token] {
	return func(yield func(int, sqltext.Token) bool) {
		depth := 0
		for i, token := range t {
			depth += nesting(token)
			if depth == 0 && !yield(i, token) {
				return
			}
		}
	}
}

// Items cuts a list at its commas.
func (t Tokens) Items() (items []Tokens) {
	start := 0
	for i, token := range t.Outermost() {
		if token.Is(",") {
			items, start = append(items, t[start:i]), i+1
		}
	}
	return append(items, t[start:])
}

// MayCall reports a call of any but the commonest built-in functions, or the use of a sequence.
func (t Tokens) MayCall() bool {
	for i, token := range t {
		if token.Kind != sqltext.Variable && stateful(t.At(i-2), t.At(i-1), token) {
			return true
		}
	}
	return false
}

// IsSelectItem reports whether the tokens from first to last are a whole column of a SELECT, with no alias.
func (t Tokens) IsSelectItem(first, last int) bool {
	if !t.At(0).Is("SELECT") || !t.At(first-1).IsAny("SELECT", ",") || !endsItem(t.At(last+1)) {
		return false
	}
	for i, token := range t.Outermost() {
		if i >= first || token.IsAny("FROM", "ORDER") {
			return i == first
		}
	}
	return false
}

// Replaced returns the text with other texts for some of its tokens, by their places. What lies between tokens stays.
func (s Statement) Replaced(texts map[int]string) string {
	if len(texts) == 0 {
		return s.Text
	}
	var out strings.Builder
	copied := 0
	for i, t := range s.Tokens {
		if text, ok := texts[i]; ok {
			out.WriteString(s.Text[copied:t.Start] + text)
			copied = t.End()
		}
	}
	return out.String() + s.Text[copied:]
}

// AfterTable are the words that can follow a table which has no alias.
var AfterTable = strings.Fields(`WHERE JOIN LEFT RIGHT INNER CROSS NATURAL STRAIGHT_JOIN ON USING GROUP HAVING WINDOW ORDER LIMIT OFFSET
	FETCH UNION EXCEPT INTERSECT FOR LOCK INTO SET RETURNING PROCEDURE`)
