package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

var (
	created  = regexp.MustCompile(`(?m)^order of user (\d+) +(\d+) .* db(\d) +(orders_\d{6})$`)
	readBack = regexp.MustCompile(`(?m)^\d+ +\d+ +\w+, \w+$`)
	counted  = regexp.MustCompile(`(?m)^(db\d) +orders_\d{6} +[1-9]$`)
)

func runTour(t *testing.T, dsns []string) (orders [][]string) {
	t.Helper()
	var out strings.Builder
	if err := run(t.Context(), &out, dsns); err != nil {
		t.Fatal(err)
	}
	orders = created.FindAllStringSubmatch(out.String(), -1)
	if len(orders) != 8 || len(readBack.FindAllString(out.String(), -1)) != 8 || len(counted.FindAllString(out.String(), -1)) < 4 {
		t.Fatalf("want 8 orders created and read back, and some in each of 4 databases; got\n%s", &out)
	}
	return orders
}

func TestItNeedsNoSettings(t *testing.T) { runTour(t, nil) }

func TestOrdersAreWhereItSaysOnMySQL(t *testing.T) {
	k := testserver.MySQL
	dsns := []string{k.NewDatabase(t), k.NewDatabase(t), k.NewDatabase(t), k.NewDatabase(t)}
	for _, order := range runTour(t, dsns) {
		user, id, database, table := order[1], order[2], order[3][0]-'0', order[4]
		var stored string
		row := k.Open(t, dsns[database]).QueryRow("SELECT user_id FROM "+table+" WHERE id = ?", id)
		if err := row.Scan(&stored); err != nil || stored != user {
			t.Errorf("order %s of user %s: db%d.%s has user %q, error %v", id, user, database, table, stored, err)
		}
	}
}
