package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/peterh/liner"

	"github.com/snowshard/snowshard/internal/sql/classify"
)

type lineEditor interface {
	Prompt(string) (string, error)
	AppendHistory(string)
}

// interact runs the prompt on the terminal.
func (s *sqlSession) interact(ctx context.Context) error {
	editor := liner.NewLiner()
	defer editor.Close()
	editor.SetCtrlCAborts(true)
	editor.SetMultiLineMode(true)
	signal.Reset(os.Interrupt) // it no longer ends the command
	return s.prompt(ctx, withHistory(editor), func() (context.Context, context.CancelFunc) {
		return signal.NotifyContext(ctx, os.Interrupt)
	})
}

// prompt goes on after an error. Statements run under a context from untilInterrupt, and under a new one once that ends.
func (s *sqlSession) prompt(ctx context.Context, editor lineEditor, untilInterrupt func() (context.Context, context.CancelFunc)) error {
	split := splitter{syntax: s.dialect.Syntax}
	running, stop := untilInterrupt()
	defer func() { stop() }()
	for ctx.Err() == nil {
		if running.Err() != nil {
			stopOld := stop
			running, stop = untilInterrupt()
			stopOld() // last, since an interrupt that nothing awaits kills the process
			split.drop()
			if err := s.resume(running); err != nil {
				return err
			}
		}
		label := "snowshard> "
		if split.begun() {
			label = "        -> "
		}
		line, err := readLine(ctx, editor, label)
		switch {
		case errors.Is(err, liner.ErrPromptAborted):
			split.drop()
			continue
		case errors.Is(err, io.EOF), !split.begun() && isExit(line):
			return nil
		case err != nil:
			return err
		}
		typed := split.add(line + "\n")
		s.runTyped(running, editor, typed, cmp.Or(split.custom, ";"))
	}
	return ctx.Err()
}

// readLine gives up when the command is told to end, which the editor would not notice before Enter.
func readLine(ctx context.Context, editor lineEditor, label string) (string, error) {
	var line string
	done := make(chan error, 1)
	go func() {
		var err error
		line, err = editor.Prompt(label)
		done <- err
	}()
	select {
	case err := <-done:
		return line, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// runTyped runs the statements of one line up to the first error, since the rest may depend on it.
func (s *sqlSession) runTyped(ctx context.Context, editor lineEditor, typed []statement, delimiter string) {
	for _, st := range typed {
		recalled := strings.TrimSpace(st.text)
		if strings.Contains(recalled, "\n") { // the editor holds one line
			recalled = classify.One(s.dialect.Syntax, recalled).Joined()
		}
		if st.vertical {
			editor.AppendHistory(recalled + `\G`)
		} else {
			editor.AppendHistory(recalled + delimiter)
		}
		before := s.changed
		if err := s.run(ctx, st); err != nil {
			fmt.Fprintln(s.errOut, "Error:", err)
			return
		} else if s.changed > before {
			fmt.Fprintf(s.errOut, "%d rows changed\n", s.changed-before)
		}
	}
}

// resume starts afresh after an interrupt, which may have closed connections to any of the databases.
func (s *sqlSession) resume(ctx context.Context) error {
	if s.text.InTransaction() {
		fmt.Fprintln(s.errOut, "The transaction was rolled back.")
	}
	autocommit := s.text.Autocommit()
	_ = s.text.Close(ctx) // which fails only if it is broken already
	fmt.Fprintln(s.errOut, "Interrupted. The connection is new, so variables and settings other than autocommit are reset.")
	if err := s.connect(ctx); err != nil || autocommit {
		return err
	}
	return s.runOne(ctx, classify.One(s.dialect.Syntax, "SET autocommit = 0"))
}

const historyVariable = "SNOWSHARD_HISTORY"

// secret matches the statements that the mysql client keeps out of its history too.
var secret = regexp.MustCompile(`(?i)IDENTIFIED|PASSWORD`)

// savingEditor adds each statement to a file at once, so that several shells can share it.
type savingEditor struct {
	lineEditor
	path string
}

// withHistory recalls what earlier shells ran. A file that cannot be read or written costs only the history.
func withHistory(editor lineEditor) lineEditor {
	path, named := os.LookupEnv(historyVariable)
	if home, err := os.UserHomeDir(); !named && err == nil {
		path = filepath.Join(home, ".snowshard_history")
	}
	saved, _ := os.ReadFile(path)
	for line := range strings.Lines(string(saved)) {
		editor.AppendHistory(strings.TrimSuffix(line, "\n"))
	}
	return savingEditor{editor, path}
}

func (e savingEditor) AppendHistory(line string) {
	e.lineEditor.AppendHistory(line)
	if secret.MatchString(line) || strings.Contains(line, "\n") {
		return
	}
	if file, err := os.OpenFile(e.path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		fmt.Fprintln(file, line)
		_ = file.Close()
	}
}
