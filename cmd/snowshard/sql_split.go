package main

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/snowshard/snowshard/internal/sqltext"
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
}

// splitter cuts lines into statements at semicolons, reading each line once.
type splitter struct {
	syntax  sqltext.Syntax
	pending strings.Builder
	open    string // what began a quote or comment that the last line left open
	lines   int
	first   int // the line of the pending statement's first token, or 0
}

func (s *splitter) begun() bool { return s.first > 0 || s.open != "" }

// add takes a line with its line break, and returns the statements that end in it.
func (s *splitter) add(line string) (ended []statement) {
	s.lines++
	// The last semicolon is a marker. SQLite's lexer swallows it, with no token, in an open comment.
	text, from := s.open+line+";", len(s.open)
	end, lexer := len(text)-1, sqltext.NewLexer(s.syntax, text)
	s.open = "/* "
	for t := lexer.Next(); t.Kind != sqltext.End; t = lexer.Next() {
		switch {
		case t.Start == end:
			s.open = ""
		case t.Is(";"):
			if s.pending.WriteString(text[from:t.Start]); s.first > 0 {
				ended = append(ended, statement{s.pending.String(), s.first})
			}
			s.pending.Reset()
			from, s.first = t.End(), 0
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

// statements yields a script's statements as it reads them. The last needs no semicolon.
func statements(syntax sqltext.Syntax, input io.Reader) iter.Seq2[statement, error] {
	return func(yield func(statement, error) bool) {
		split, lines := splitter{syntax: syntax}, bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
		lines.Buffer(nil, maxStatement)
		lines.Split(wholeLines())
		for split.pending.Len() <= maxStatement && lines.Scan() && lines.Err() == nil {
			line := lines.Text()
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
		last, err := statement{split.pending.String(), split.first}, lines.Err()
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
	if line = strings.TrimRight(line, "\r"); !strings.Contains(line, "\r") {
		return false
	}
	return len(sqltext.Tokens(syntax, line)) < len(sqltext.Tokens(syntax, strings.ReplaceAll(line, "\r", "\n")))
}

// wholeLines keeps a carriage return, which may be part of a string, and searches no byte twice.
func wholeLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if i := bytes.IndexByte(data[searched:], '\n'); i >= 0 {
			line := data[:searched+i]
			searched = 0
			return len(line) + 1, line, nil
		}
		if searched = len(data); !atEOF || len(data) == 0 {
			return 0, nil, nil
		}
		searched = 0
		return len(data), data, nil
	}
}
