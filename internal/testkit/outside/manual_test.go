package outside

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../../.."

func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
		return value
	}
}

// files returns the text of the project's files, by their path within it.
func files(tb testing.TB) map[string]string {
	all, project := map[string]string{}, os.DirFS(root)
	err := fs.WalkDir(project, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if err == nil && entry.Type().IsRegular() && path != ".git" {
			all[path] = string(must(fs.ReadFile(project, path))(tb))
		}
		return err
	})
	return must(all, err)(tb)
}

var (
	fence = regexp.MustCompile("(?s)```(go|yaml)\n(.*?)```")
	link  = regexp.MustCompile(`\]\(([^)#:]*)(#[^)]*)?\)`)
)

// bare leaves out indentation and empty lines.
func bare(code string) string {
	var lines []string
	for line := range strings.Lines(code) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return "\n" + strings.Join(lines, "\n") + "\n"
}

func TestTheManualsCodeIsCompiledCode(t *testing.T) {
	all, sources, blocks := files(t), map[string][]string{}, 0
	for path, text := range all {
		sources[filepath.Ext(path)] = append(sources[filepath.Ext(path)], bare(text))
	}
	for path, text := range all {
		if filepath.Ext(path) != ".md" {
			continue
		}
		for _, block := range fence.FindAllStringSubmatch(text, -1) {
			blocks++
			// A blank line may stand where the source has more.
			for excerpt := range strings.SplitSeq(block[2], "\n\n") {
				if !slices.ContainsFunc(sources["."+block[1]], func(source string) bool { return strings.Contains(source, bare(excerpt)) }) {
					t.Errorf("%s: no .%s file has\n%s", path, block[1], excerpt)
				}
			}
		}
	}
	if blocks == 0 {
		t.Error("no code was found")
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	all := files(t)
	for path, text := range all {
		if filepath.Ext(path) != ".md" {
			continue
		}
		page := filepath.ToSlash(path)
		inInternals := strings.Contains(all["docs/internals/architecture.md"], "("+strings.TrimPrefix(page, "docs/internals/")+")")
		if strings.HasPrefix(page, "docs/") && !inInternals && !strings.Contains(all["README.md"], "("+page+")") {
			t.Errorf("neither the README nor the architecture lists %s", page)
		}
		for _, found := range link.FindAllStringSubmatch(text, -1) {
			target := path
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(path), found[1])
			}
			heading := regexp.MustCompile(`(?im)^#+ ` + strings.ReplaceAll(strings.TrimPrefix(found[2], "#"), "-", `\W+`))
			if _, err := os.Stat(filepath.Join(root, target)); err != nil || found[2] != "" && !heading.MatchString(all[target]) {
				t.Errorf("%s links to %s%s, which does not exist", path, found[1], found[2])
			}
		}
	}
}
