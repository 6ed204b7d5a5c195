// Package sqltext cuts SQL into tokens, exactly where the server would.
package sqltext

import "strings"

// Kind is the class of a token.
type Kind uint8

// The kinds of token.
const (
	End      Kind = iota // no more text
	Word                 // a keyword or a bare name
	Name                 // a quoted name
	String               // a string literal, quotes included
	Number               // a decimal, hexadecimal or binary literal
	Param                // ?, and SQLite's ?1, :a, @a and $a
	Variable             // MySQL's @a and @@a
	Symbol               // an operator or punctuation
	Unclosed             // a quote or comment that runs to the end of the text
)

// Token is a piece of a statement. Text is source[Start:End()].
type Token struct {
	Kind  Kind
	Start int
	Text  string
}

// End is the offset just past the token.
func (t Token) End() int { return t.Start + len(t.Text) }

// Is reports whether the token is the given keyword or symbol, in any case.
func (t Token) Is(text string) bool {
	return len(t.Text) == len(text) && (t.Kind == Word || t.Kind == Symbol) && strings.EqualFold(t.Text, text)
}

// IsAny reports whether the token is one of the keywords or symbols.
func (t Token) IsAny(texts ...string) bool {
	for _, text := range texts {
		if t.Is(text) {
			return true
		}
	}
	return false
}

// IsName reports whether the token can name a table or a column.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == Name }

// Unquoted is the text of a word, or what the quotes of a name or string hold.
// Backslash escapes are left as written.
func (t Token) Unquoted() string {
	if t.Kind != Name && t.Kind != String {
		return t.Text
	}
	inner, quote := t.Text[1:len(t.Text)-1], t.Text[:1]
	if quote == "[" || !strings.Contains(inner, quote) {
		return inner
	}
	return strings.ReplaceAll(inner, quote+quote, quote)
}

// Quote quotes a name. MySQL, MariaDB and SQLite all read backticks, in every mode.
func Quote(name string) string {
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}

// WriteQuoted writes what Quote returns.
func WriteQuoted(out *strings.Builder, name string) {
	out.WriteByte('`')
	out.WriteString(strings.ReplaceAll(name, "`", "``"))
	out.WriteByte('`')
}

// Value is the text that a string literal stands for.
func (s Syntax) Value(t Token) string {
	if s.NoBackslashEscapes || !strings.Contains(t.Text, `\`) {
		return t.Unquoted()
	}
	var value strings.Builder
	for i := 1; i < len(t.Text)-1; i++ {
		c := t.Text[i]
		switch c {
		case t.Text[0]:
			i++
		case '\\':
			i++
			c = t.Text[i]
			if n := strings.IndexByte("0bnrtZ", c); n >= 0 {
				c = "\x00\b\n\r\t\x1a"[n]
			} else if c == '%' || c == '_' {
				value.WriteByte('\\')
			}
		}
		value.WriteByte(c)
	}
	return value.String()
}
