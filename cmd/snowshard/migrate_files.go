package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/pressly/goose/v3"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

const nameTheFolder = "name the folder of files such as 001_orders.sql with --dir"

var (
	likeAMigration = regexp.MustCompile(`(?i)\.sql\b|^v?\d`)
	// setAside matches hidden files, editors' backups, and the names with which a user opts out.
	setAside = regexp.MustCompile(`^[._#]|~$`)
)

// checkFolder refuses a folder with no migrations, or with what looks like one but would be passed over by goose.
func checkFolder(dir string) error {
	var (
		found  bool
		passed []string
	)
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		_, unnumbered := goose.NumericComponent(name)
		switch aside := setAside.MatchString(entry.Name()); {
		case aside && entry.IsDir():
			return fs.SkipDir
		case aside, entry.IsDir():
		case unnumbered == nil && name == entry.Name():
			found = true
		case likeAMigration.MatchString(entry.Name()):
			passed = append(passed, name)
		}
		return nil
	})
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return usage("%s: %w; %s", dir, err, nameTheFolder)
	case passed != nil:
		return usage("%s: these would not run: %s; name a migration as 001_orders.sql, with a number from 1, and keep it out of subfolders. "+
			"To leave a file or folder out, start its name with _. If this is the wrong place, %s", dir, strings.Join(passed, ", "), nameTheFolder)
	case !found:
		return usage("%s: no migrations found; %s", dir, nameTheFolder)
	}
	return nil
}

// migrationFiles gives goose its files as UTF-8, and refuses those that it would misread.
// Goose opens all pending files before it runs the first.
type migrationFiles struct {
	fs.FS
	syntax sqltext.Syntax
}

func (m migrationFiles) Open(name string) (fs.File, error) {
	file, err := m.FS.Open(name)
	if err != nil || path.Ext(name) != ".sql" {
		return file, err
	}
	text, err := io.ReadAll(asUTF8(file))
	if err == nil {
		err = checkMigration(m.syntax, string(text))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", name, err), file.Close())
	}
	return decodedFile{file, bytes.NewReader(text)}, nil
}

// explain names the file in which a migration failed.
func (m migrationFiles) explain(err error) error {
	var partial *goose.PartialError
	if !errors.As(err, &partial) {
		return err
	}
	name := partial.Failed.Source.Path
	text, _ := fs.ReadFile(m, name) // only for a hint
	return nameStray(fmt.Errorf("%s: %w", name, partial.Err), m.syntax, string(text))
}

type decodedFile struct {
	fs.File
	text io.Reader
}

func (f decodedFile) Read(p []byte) (int, error) { return f.text.Read(p) }

// likeAnAnnotation matches goose's Up and Down, with their misspellings and other migrators' forms.
var likeAnAnnotation = regexp.MustCompile(`(?i)^\s*(--|#|/\*)\W*((goose|migrate)\W*|\+\s*)(up|down)\W*$`)

func checkMigration(syntax sqltext.Syntax, text string) error {
	for i, line := range strings.Split(text, "\n") {
		switch {
		case strings.Contains(line, "+goose") && strings.Contains(strings.TrimSpace(line), "\r"):
			return fmt.Errorf("line %d: %w", i+1, errLoneCR)
		case likeAnAnnotation.MatchString(line) && (!strings.HasPrefix(line, "--") || !strings.Contains(line, "+goose")):
			// The statements that undo the migration would run as part of it.
			return fmt.Errorf("line %d: %q would pass for a comment; write -- +goose Up or -- +goose Down", i+1, strings.TrimSpace(line))
		}
	}
	for _, st := range classify.Split(syntax, text) {
		if st.At(0).Is("USE") {
			return errors.New("the fleet is one database, so a migration cannot have USE; take the line out")
		}
	}
	return nil
}
