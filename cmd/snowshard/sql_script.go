package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// script runs the command's input. It is silent about short work that only reads.
func (s *sqlSession) script(ctx context.Context, input io.Reader) error {
	// Through a pipe, Ctrl-C also ends a wait for input.
	piped, feed := io.Pipe()
	defer piped.Close()
	defer context.AfterFunc(ctx, func() { feed.CloseWithError(ctx.Err()) })()
	go func() {
		_, err := io.Copy(feed, input)
		feed.CloseWithError(err)
	}()
	err := s.play(ctx, piped)
	switch {
	case err == nil && s.write:
		fmt.Fprintf(s.errOut, "%d statements, %d rows changed\n", s.done, s.changed)
	case err != nil && s.changed > 0:
		fmt.Fprintf(s.errOut, "Stopped after %d statements and %d changed rows.\n", s.done, s.changed)
	}
	return err
}

// play runs statements up to the first error.
func (s *sqlSession) play(ctx context.Context, input io.Reader) error {
	reported := time.Now()
	for st, err := range statements(s.dialect.Syntax, input) {
		if err == nil && isExit(st.text) {
			return nil
		} else if err == nil {
			err = s.run(ctx, st)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", st.line, err)
		}
		if s.changed > 0 && time.Since(reported) >= 2*time.Second {
			reported = time.Now()
			fmt.Fprintf(s.errOut, "line %d: %d statements, %d rows changed\n", st.line, s.done, s.changed)
		}
	}
	return nil
}

func isExit(text string) bool {
	word := strings.Trim(text, " \t\n;")
	return strings.EqualFold(word, "exit") || strings.EqualFold(word, "quit") || word == `\q`
}

// maxSourceDepth stops a file that sources itself.
const maxSourceDepth = 16

// source runs a file. As in the mysql client, a relative path starts at the working directory.
func (s *sqlSession) source(ctx context.Context, path string) error {
	if s.depth == maxSourceDepth {
		return fmt.Errorf("source is nested %d deep; does a file source itself?", maxSourceDepth)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	s.depth++
	defer func() { s.depth-- }()
	if err := s.play(ctx, file); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// nameStray adds to an error the characters of text from a web page or a word processor,
// which pass for SQL's own spaces and quotes. A server takes them for part of a name.
func nameStray(err error, syntax sqltext.Syntax, text string) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	for _, t := range classify.One(syntax, text).Tokens {
		if t.Kind != sqltext.Word && t.Kind != sqltext.Symbol {
			continue
		}
		for _, r := range t.Text {
			if unicode.In(r, unicode.Z, unicode.C, unicode.Pi, unicode.Pf) {
				return fmt.Errorf("%w\nThe character %U in %.40q is no space or quote to SQL; retype it, or take it out", err, r, t.Text)
			}
		}
	}
	return err
}
