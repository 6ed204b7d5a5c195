package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"iter"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// maxStatement is MySQL's default max_allowed_packet.
const maxStatement = 64 << 20

var (
	errTooLong = errors.New("the statement is longer than 64 MiB; look for an unclosed quote, or split it")
	errLoneCR  = errors.New("a comment runs on past a lone carriage return; save the file with LF or CRLF")
)

type statement struct {
	text string
	line int // of its first token
	// vertical is set if it ended in \G.
	vertical bool
}

// splitter cuts lines into statements at semicolons, \g and \G, or as DELIMITER says, reading each line once.
type splitter struct {
	syntax  sqltext.Syntax
	pending strings.Builder
	custom  string // the delimiter, if it is not a semicolon
	open    string // what began a quote or comment that the last line left open
	lines   int
	first   int // the line of the pending statement's first token, or 0
}

// drop forgets the pending statement.
func (s *splitter) drop() { *s = splitter{syntax: s.syntax, custom: s.custom} }

func (s *splitter) begun() bool { return s.first > 0 || s.open != "" }

// add takes a line with its line break, and returns the statements that end in it.
func (s *splitter) add(line string) (ended []statement) {
	s.lines++
	switch {
	case s.begun():
	case s.readDelimiter(line):
		return nil
	case sourceCommand.MatchString(line):
		// A path is no SQL, and needs no delimiter.
		command, rest, _ := strings.Cut(line, cmp.Or(s.custom, ";"))
		return append([]statement{{text: command, line: s.lines}}, s.scan(rest)...)
	}
	return s.scan(line)
}

var sourceCommand = regexp.MustCompile(`(?is)^\s*(?:source\s|\\\.)(.*)`)

var delimiterLine = regexp.MustCompile(`(?i)^\s*DELIMITER\s+['"]?([^\s'"]+)`)

// readDelimiter follows the mysql client's command, with which scripts keep the body of a routine whole.
func (s *splitter) readDelimiter(line string) bool {
	match := delimiterLine.FindStringSubmatch(line)
	if match == nil {
		return false
	}
	s.custom = match[1]
	if s.custom == ";" {
		s.custom = ""
	}
	return true
}

// customAt finds the custom delimiter if it starts within a token, as in END$$. It gives -1 otherwise.
func (s *splitter) customAt(text string, t sqltext.Token) int {
	if s.custom == "" || strings.ContainsAny(t.Text, "'\"`") || t.Kind == sqltext.Unclosed || t.Kind == sqltext.Name {
		return -1
	}
	if i := strings.Index(text[t.Start:min(t.End()+len(s.custom)-1, len(text))], s.custom); i >= 0 {
		return t.Start + i
	}
	return -1
}

// finish ends the pending statement with the rest of its text.
func (s *splitter) finish(rest string, vertical bool) (ended []statement) {
	s.pending.WriteString(rest)
	if s.first > 0 {
		ended = []statement{{s.pending.String(), s.first, vertical}}
	}
	s.pending.Reset()
	s.first = 0
	return ended
}

func (s *splitter) scan(line string) (ended []statement) {
	// The last semicolon is a marker. SQLite's lexer swallows it, with no token, in an open comment.
	text, from := s.open+line+";", len(s.open)
	end, lexer := len(text)-1, sqltext.NewLexer(s.syntax, text)
	s.open = "/* "
	for t := lexer.Next(); t.Kind != sqltext.End; t = lexer.Next() {
		switch at := s.customAt(text[:end], t); {
		case t.Start == end:
			s.open = ""
		case at >= 0:
			s.open = ""
			if s.first == 0 && at > t.Start {
				s.first = s.lines
			}
			ended = s.finish(text[from:at], false)
			return append(ended, s.scan(text[at+len(s.custom):end])...)
		case t.Is(`\`) && text[t.End()]|0x20 == 'g':
			s.open = ""
			ended = append(ended, s.finish(text[from:t.Start], text[t.End()] == 'G')...)
			return append(ended, s.scan(text[t.End()+1:end])...)
		case s.custom == "" && t.Is(";"):
			ended, from = append(ended, s.finish(text[from:t.Start], false)...), t.End()
		case t.Kind == sqltext.Unclosed && t.Text[0] == '/':
		default:
			if t.Kind == sqltext.Unclosed {
				s.open = t.Text[strings.IndexAny(t.Text, "'\"`["):][:1]
			}
			if s.first == 0 {
				s.first = s.lines
			}
		}
	}
	if s.begun() {
		s.pending.WriteString(text[from:end])
	} else {
		s.pending.Reset() // comments between statements
	}
	return ended
}

// asUTF8 reads a file as its byte order mark says, and one without as it is.
func asUTF8(input io.Reader) io.Reader {
	return transform.NewReader(input, unicode.BOMOverride(transform.Nop))
}

// statements yields a script's statements as it reads them. The last needs no semicolon.
func statements(syntax sqltext.Syntax, input io.Reader) iter.Seq2[statement, error] {
	return func(yield func(statement, error) bool) {
		split, lines := splitter{syntax: syntax}, bufio.NewScanner(asUTF8(input))
		lines.Buffer(nil, maxStatement)
		lines.Split(wholeLines())
		for split.pending.Len() <= maxStatement && lines.Scan() && lines.Err() == nil {
			line := strings.TrimSuffix(lines.Text(), "\r") // also within a string, as in the mysql client
			if split.open == "" && hidesLines(syntax, line) {
				yield(statement{line: split.lines + 1}, errLoneCR)
				return
			}
			for _, st := range split.add(line + "\n") {
				if !yield(st, nil) {
					return
				}
			}
		}
		last, err := statement{text: split.pending.String(), line: split.first}, lines.Err()
		if errors.Is(err, bufio.ErrTooLong) || len(last.text) > maxStatement {
			err = errTooLong
		} else if err == nil && split.open != "" {
			err = errors.New("a quote or comment is never closed; is the input cut short?")
		}
		if last.line == 0 && err != nil {
			last.line = split.lines + 1
		}
		if last.line > 0 {
			yield(last, err)
		}
	}
}

// hidesLines reports a -- comment that would swallow the rest of a file whose lines end in CR alone.
func hidesLines(syntax sqltext.Syntax, line string) bool {
	line = strings.TrimRight(line, "\r")
	if !strings.Contains(line, "\r") {
		return false
	}
	return len(sqltext.Tokens(syntax, line)) < len(sqltext.Tokens(syntax, strings.ReplaceAll(line, "\r", "\n")))
}

// wholeLines searches no byte twice, as bufio.ScanLines would in a long line.
func wholeLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if i := bytes.IndexByte(data[searched:], '\n'); i >= 0 {
			line := data[:searched+i]
			searched = 0
			return len(line) + 1, line, nil
		}
		searched = len(data)
		if !atEOF || len(data) == 0 {
			return 0, nil, nil
		}
		searched = 0
		return len(data), data, nil
	}
}
