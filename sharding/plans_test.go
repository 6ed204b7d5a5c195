package sharding_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

var updatePlans = flag.Bool("update", false, "rewrite the plans in testdata")

// TestPlans explains the first line of each paragraph of testdata/plans/KIND/*.txt,
// and expects the rest. There, $feb1 is an ID of February in db1, and so on.
func TestPlans(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "orders", "items", "users")
		var pairs, reversed []string
		for month, name := range []string{"jan", "feb", "mar", "apr"} {
			for database := range s.direct {
				id, err := idgen.Classic().Compose(idgen.Parts{Time: january.AddDate(0, month, 0), Shard: database})
				s.ok(err)
				label := fmt.Sprint("$", name, database)
				pairs, reversed = append(pairs, label, id.String()), append(reversed, id.String(), label)
			}
		}
		toIDs, toLabels := strings.NewReplacer(pairs...), strings.NewReplacer(reversed...)
		spaces := regexp.MustCompile(`(\S) +`)
		explain := func(query string) string {
			plan, err := s.cluster.Explain(t.Context(), toIDs.Replace(query))
			if reason := refusalOf(err).Reason; reason != "" {
				return fmt.Sprintf("refused (%s): %s\n", reason, toLabels.Replace(err.Error()))
			}
			s.ok(err)
			return spaces.ReplaceAllString(toLabels.Replace(plan.String()), "$1 ")
		}

		files, _ := filepath.Glob(filepath.Join("testdata", "plans", string(k), "*.txt"))
		if len(files) == 0 {
			t.Fatal("no plans")
		}
		for _, file := range files {
			text, err := os.ReadFile(file)
			s.ok(err)
			var plans []string
			for want := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
				query, _, _ := strings.Cut(want, "\n")
				got := query + "\n" + explain(query)
				if plans = append(plans, got); got != want+"\n" && !*updatePlans {
					t.Errorf("%s has\n%s\nbut the plan is as follows; if it is right, run with -update\n%s", file, want, got)
				}
			}
			if *updatePlans {
				s.ok(os.WriteFile(file, []byte(strings.Join(plans, "\n")), 0o644))
			}
		}
	}, testserver.SQLite, testserver.MySQL)
}

func TestExplainShowsWhatIsSentAndSendsNoWrite(t *testing.T) {
	s := newShop(t, testserver.SQLite, nil, "orders")
	a, b := s.id(0, 1), s.id(2, 3)
	s.both("INSERT INTO orders VALUES (?, NULL, 'new', 1), (?, NULL, 'new', 2)", a, b)
	const change = "UPDATE orders SET total = 9 WHERE id IN (?, ?)"
	plan, err := s.cluster.Explain(t.Context(), change, a, idgen.ID(b))
	s.ok(err)
	s.agrees("orders")

	s.trace.take("")
	s.both(change, a, b)
	var explained []string
	for _, step := range plan.Steps {
		explained = append(explained, step.Database+": "+step.SQL)
	}
	if sent := s.trace.take("UPDATE"); len(sent) != 2 || fmt.Sprint(sent) != fmt.Sprint(explained) {
		t.Errorf("sent %q, but explained %q", sent, explained)
	}
}
