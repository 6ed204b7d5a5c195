package main

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestTwoRunsStoreTheIDsThatTheyPrint(t *testing.T) {
	dir := t.TempDir()
	var out strings.Builder
	for range 2 {
		if err := run(t.Context(), &out, dir); err != nil {
			t.Fatal(err)
		}
	}
	printed := regexp.MustCompile(`"id":"(\d{16,})","title":"([^"]+)"`).FindAllStringSubmatch(out.String(), -1)
	if len(printed) != 4 {
		t.Fatalf("want four articles, got\n%s", &out)
	}
	db := testserver.SQLite.Open(t, filepath.Join(dir, "app.sqlite"))
	for _, article := range printed {
		var title string
		if err := db.QueryRow("SELECT title FROM articles WHERE id = ?", article[1]).Scan(&title); err != nil || title != article[2] {
			t.Errorf("article %s is stored as %q, error %v; want %q", article[1], title, err, article[2])
		}
	}
}
