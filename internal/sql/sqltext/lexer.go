package sqltext

import (
	"strconv"
	"strings"
)

// Syntax is what must be known of a server to read its SQL.
type Syntax struct {
	SQLite  bool
	MariaDB bool
	// Version, such as 80402, decides which /*!80000 … */ comments are run.
	Version int

	ANSIQuotes         bool // "a" is a name
	NoBackslashEscapes bool
	PipesAsConcat      bool // || is not OR
	HighNot            bool // NOT binds as tightly as !
}

// Lexer yields the tokens of one text. It does not allocate.
type Lexer struct {
	syntax       Syntax
	text         string
	pos          int
	name         int // where the last name ended: "t.1a" holds no number
	dot          int // where the last qualifying dot ended
	inExecutable bool

	// Executable reports that a comment so far held SQL that the server runs.
	Executable bool
}

// NewLexer starts at the beginning of text.
func NewLexer(syntax Syntax, text string) Lexer {
	return Lexer{syntax: syntax, text: text, name: -1, dot: -1}
}

// Tokens returns all tokens of text, without the End token.
func Tokens(syntax Syntax, text string) []Token {
	var tokens []Token
	lexer := NewLexer(syntax, text)
	for t := lexer.Next(); t.Kind != End; t = lexer.Next() {
		tokens = append(tokens, t)
	}
	return tokens
}

// Next returns the next token, passing over space and comments.
func (l *Lexer) Next() Token {
	closed := l.skipSpace()
	start := l.pos
	kind := End
	switch {
	case !closed:
		kind, l.pos = Unclosed, len(l.text)
	case start < len(l.text):
		kind = l.read()
	}
	if kind == Word || kind == Name {
		l.name = l.pos
	}
	return Token{Kind: kind, Start: start, Text: l.text[start:l.pos]}
}

func (l *Lexer) at(i int) byte {
	if i < len(l.text) {
		return l.text[i]
	}
	return 0
}

func (l *Lexer) read() Kind {
	c, sqlite := l.text[l.pos], l.syntax.SQLite
	switch {
	case c == '`', c == '"' && l.syntax.ANSIQuotes:
		return l.quoted(c, Name)
	case c == '[' && sqlite:
		return l.quoted(']', Name)
	case c == '\'', c == '"':
		return l.quoted(c, String)
	case c == '?':
		l.pos++
		if sqlite {
			l.skip(isDigit)
		}
		return Param
	case sqlite && (c == ':' || c == '@' || c == '$') && isWordByte(l.at(l.pos+1)):
		l.pos++
		l.skip(isWordByte)
		return Param
	case c == '@':
		return l.variable()
	case c == '.' && l.name == l.pos:
		l.pos++
		l.dot = l.pos
		return Symbol
	case isDigit(c) && l.dot != l.pos, c == '.' && isDigit(l.at(l.pos+1)):
		return l.number()
	case isWordByte(c):
		l.skip(isWordByte)
		return Word
	}
	if strings.IndexByte("<>!=|&:-", c) >= 0 {
		for _, op := range [...]string{"<=>", "->>", "<=", ">=", "<>", "!=", "==", "<<", ">>", "||", "&&", ":=", "->"} {
			if strings.HasPrefix(l.text[l.pos:], op) {
				l.pos += len(op)
				return Symbol
			}
		}
	}
	l.pos++
	return Symbol
}

func (l *Lexer) quoted(closer byte, kind Kind) Kind {
	escapes := kind == String && !l.syntax.NoBackslashEscapes
	for i := l.pos + 1; i < len(l.text); i++ {
		switch c := l.text[i]; {
		case c == '\\' && escapes, c == closer && closer != ']' && l.at(i+1) == closer:
			i++
		case c == closer:
			l.pos = i + 1
			return kind
		}
	}
	l.pos = len(l.text)
	return Unclosed
}

func (l *Lexer) variable() Kind {
	l.skip(func(c byte) bool { return c == '@' })
	switch c := l.at(l.pos); c {
	case '`':
		return l.quoted(c, Variable)
	case '\'', '"':
		if l.quoted(c, String) == Unclosed {
			return Unclosed
		}
	default:
		l.skip(func(c byte) bool { return isWordByte(c) || c == '.' })
	}
	return Variable
}

// number also reads MySQL's names that start with digits, such as 2fa.
func (l *Lexer) number() Kind {
	start := l.pos
	l.skip(isDigit)
	whole := true
	if l.at(l.pos) == '.' {
		l.pos++
		l.skip(isDigit)
		whole = false
	}
	if l.at(l.pos)|0x20 == 'e' {
		i := l.pos + 1
		if l.at(i) == '+' || l.at(i) == '-' {
			i++
		}
		if isDigit(l.at(i)) {
			l.pos = i
			l.skip(isDigit)
			whole = false
		}
	}
	if !whole || !isWordByte(l.at(l.pos)) {
		return Number
	}
	l.skip(isWordByte)
	text := l.text[start:l.pos]
	if l.syntax.SQLite || isRadix(text, "0x", "0123456789abcdefABCDEF") || isRadix(text, "0b", "01") {
		return Number
	}
	return Word
}

func isRadix(text, prefix, digits string) bool {
	rest, ok := strings.CutPrefix(text, prefix)
	return ok && rest != "" && strings.Trim(rest, digits) == ""
}

// skipSpace reports false, and stops before it, at a comment that is never closed.
func (l *Lexer) skipSpace() bool {
	for l.pos < len(l.text) {
		c, next := l.text[l.pos], l.at(l.pos+1)
		switch {
		case c == ' ', c >= '\t' && c <= '\r':
			l.pos++
		case c == '#' && !l.syntax.SQLite,
			c == '-' && next == '-' && (l.syntax.SQLite || l.at(l.pos+2) <= ' ' || l.at(l.pos+2) == 0x7f):
			l.skip(func(c byte) bool { return c != '\n' })
		case c == '*' && next == '/' && l.inExecutable:
			l.pos += 2
			l.inExecutable = false
		case c == '/' && next == '*':
			if !l.comment() {
				return false
			}
		case c == 0xef && l.syntax.SQLite && strings.HasPrefix(l.text[l.pos:], "\ufeff"):
			l.pos += len("\ufeff")
		default:
			return true
		}
	}
	return true
}

func (l *Lexer) comment() bool {
	body := l.text[l.pos+2:]
	if n := l.executablePrefix(body); n > 0 {
		l.pos += 2 + n
		l.inExecutable, l.Executable = true, true
		return true
	}
	end := commentEnd(body, l.versioned(body))
	switch {
	case end >= 0:
		l.pos += end + 4
	case l.syntax.SQLite:
		l.pos = len(l.text)
	default:
		return false
	}
	return true
}

// commentEnd finds the closing "*/". A comment for another version may hold one level of comments.
func commentEnd(body string, nests bool) int {
	if !nests {
		return strings.Index(body, "*/")
	}
	inner := false
	for i := 0; i+1 < len(body); i++ {
		switch pair := body[i : i+2]; {
		case pair == "*/" && !inner:
			return i
		case pair == "*/", pair == "/*" && !inner:
			inner = !inner
			i++
		}
	}
	return -1
}

func (l *Lexer) versioned(body string) bool {
	return !l.syntax.SQLite && strings.HasPrefix(body, "!") || l.syntax.MariaDB && strings.HasPrefix(body, "M!")
}

// executablePrefix is the length of the "!80000" that opens a comment which this
// server runs, or 0.
func (l *Lexer) executablePrefix(body string) int {
	if !l.versioned(body) {
		return 0
	}
	from := strings.IndexByte(body, '!') + 1
	to := from
	for to < len(body) && to < from+6 && isDigit(body[to]) {
		to++
	}
	if to-from < 5 {
		return from
	}
	// MySQL takes a sixth digit only before a space.
	if to-from == 6 && !l.syntax.MariaDB && (to == len(body) || body[to] > ' ') {
		to--
	}
	version, _ := strconv.Atoi(body[from:to])
	mysqlOnly := l.syntax.MariaDB && body[0] != 'M' && version >= 50700 && version <= 99999
	if version > l.syntax.Version || mysqlOnly {
		return 0
	}
	return to
}

func (l *Lexer) skip(while func(byte) bool) {
	for l.pos < len(l.text) && while(l.text[l.pos]) {
		l.pos++
	}
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isWordByte(c byte) bool {
	return c|0x20 >= 'a' && c|0x20 <= 'z' || isDigit(c) || c == '_' || c == '$' || c >= 0x80
}
