package gormplugin_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

type (
	Blog struct {
		ID      uint `snowflake:"pk"`
		Entries []Entry
		Visits  []Visit
	}
	Entry struct {
		ID     idgen.ID `snowflake:"pk"`
		BlogID *int64   `snowflake:"parent" json:"string"`
	}
	Visit struct {
		ID     uint
		BlogID uint
	}
	Draft struct {
		ID     int64 `snowflake:"pk" json:"id,omitempty,string"`
		BlogID int64 `snowflake:"parent" json:"-"`
	}
)

func warningsOfJSON(t *testing.T, s site, models ...any) string {
	log := &warnings{Interface: logger.Discard}
	check(t, s.Session(&gorm.Session{Logger: log}).AutoMigrate(models...))
	return strings.Join(slices.DeleteFunc(log.texts, func(text string) bool { return !strings.Contains(text, "JSON") }), "\n")
}

func TestAutoMigrateNamesTheIDsThatJSONSendsAsNumbers(t *testing.T) {
	t.Parallel()
	s := newClusterSite(t, testserver.SQLite, 2, sharding.Config{})
	got := warningsOfJSON(t, s, &Blog{}, &Entry{}, &Visit{}, &Draft{})
	for _, want := range []string{"sends Blog.ID, Entry.BlogID, Visit.BlogID as numbers", "idgen.ID", `json:",string"`, "idgen.Compact()"} {
		if !strings.Contains(got, want) {
			t.Errorf("the warning %q lacks %q", got, want)
		}
	}
	if got := warningsOfJSON(t, s, &Draft{}); got != "" {
		t.Errorf("a model that sends no number got %q", got)
	}
	if got := warningsOfJSON(t, newPlainSite(t, testserver.SQLite), &Blog{}); !strings.Contains(got, "Blog.ID") {
		t.Errorf("with IDs alone the warning is %q", got)
	}
}

func TestCompactIDsComeBackFromJavaScriptUnchanged(t *testing.T) {
	t.Parallel()
	s := newClusterSite(t, testserver.SQLite, 2, sharding.Config{Layout: idgen.Compact()})
	if got := warningsOfJSON(t, s, &Blog{}, &Entry{}, &Visit{}); got != "" {
		t.Errorf("Compact got the warning %q", got)
	}
	blogs := make([]Blog, 300)
	check(t, s.Create(&blogs).Error)
	text, err := json.Marshal(blogs)
	check(t, err)
	var inBrowser []struct{ ID float64 }
	check(t, json.Unmarshal(text, &inBrowser))
	for i, seen := range inBrowser {
		var found Blog
		check(t, s.First(&found, uint(seen.ID)).Error)
		if found.ID != blogs[i].ID {
			t.Fatalf("%d came back as %d", blogs[i].ID, found.ID)
		}
	}
}
