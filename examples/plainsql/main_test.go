package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestItPrintsTheOrderAndTheTotals(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		var dsns []string
		if k != testserver.SQLite {
			dsns = []string{k.NewDatabase(t), k.NewDatabase(t)}
		}
		var out strings.Builder
		want := regexp.MustCompile(`^order \d{17,} is user 7's\nuser 7 spent 2000\nuser 12 spent 900\nuser 13 spent 100\n$`)
		if err := run(t.Context(), &out, dsns); err != nil || !want.MatchString(out.String()) {
			t.Errorf("got %q, %v", &out, err)
		}
	}, testserver.SQLite, testserver.MySQL)
}
