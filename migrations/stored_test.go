package migrations_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

var store = flag.Bool("store", false, "write the stored fleet of a new format version")

// A stored fleet is a SQL dump of each database, and the answers that it gave when it was written.
// It has grown, adopted a table, been pruned, and has keys of both kinds. Never edit one.
var storedQueries = []string{
	"SELECT id, user_id, total FROM orders ORDER BY id",
	"SELECT id FROM orders WHERE user_id IN (3, 12) ORDER BY id",
	"SELECT o.id, i.id FROM orders o JOIN items i ON i.order_id = o.id ORDER BY i.id",
	"SELECT total FROM orders WHERE id = 131073",
	"SELECT id FROM visits WHERE name IN ('Ada', 'Grace') ORDER BY id",
}

func (s *site) answers() string {
	var text strings.Builder
	for _, query := range storedQueries {
		fmt.Fprintf(&text, "%s\n\t%s\n", query, strings.Join(s.rows(s.db, query), "\n\t"))
	}
	return text.String()
}

// files names the dumps of a site's databases. SQLite's catalog is a file of its own.
func (s *site) files() map[string]string {
	files := map[string]string{}
	for _, d := range s.cfg.Databases {
		files[d.Name+".sql"] = d.DSN
	}
	if s.kind == testserver.SQLite {
		files["catalog.sql"] = strings.Replace(files["db0.sql"], ".db?", ".db.catalog?", 1)
	}
	return files
}

func TestStoredFleetsOpenWhole(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		if *store {
			writeStoredFleet(t, k, fmt.Sprintf("testdata/format%d/%s", catalog.Format, k))
		}
		folders, err := filepath.Glob("testdata/format*/" + string(k))
		if err != nil || len(folders) != catalog.Format {
			t.Fatalf("found %v, want a fleet for each format: %v", folders, err)
		}
		for _, folder := range folders {
			s := unopened(t, k, 4)
			for name, dsn := range s.files() {
				dump, err := os.ReadFile(filepath.Join(folder, name))
				s.ok(err)
				s.run(k.Open(t, dsn), strings.Split(strings.TrimSuffix(string(dump), ";\n"), ";\n")...)
			}
			s.setClock(april.Add(time.Hour))
			s = s.reopen(noRules)
			s.ok(migrations.Claim(ctx, s.cluster, migrations.Moved)) // other tests' schemas may have the dump's names
			want, err := os.ReadFile(filepath.Join(folder, "answers.txt"))
			if s.ok(err); s.answers() != string(want) {
				t.Errorf("%s now answers\n%s", folder, s.answers())
			}
			s.wantProblems()

			if s.ok(migrations.Upgrade(ctx, s.cluster)); s.reopen().answers() != string(want) {
				t.Errorf("%s answers after an upgrade\n%s", folder, s.answers())
			}
			s.run(s.ddl, "ALTER TABLE orders ADD note INT")
			s.setClock(april.AddDate(0, 2, 0))
			s.want(s.order(99), "SELECT id FROM orders WHERE user_id = 99 AND note IS NULL")
			s.ok(migrations.Maintain(ctx, s.cluster))
			s.wantProblems()
		}
	}, testserver.SQLite, testserver.MySQL)
}

func writeStoredFleet(t *testing.T, k testserver.Kind, folder string) {
	if _, err := os.Stat(folder); err == nil {
		t.Fatalf("%s exists, and must stay as it is", folder)
	}
	s := plainShop(t, k)
	s.ok(migrations.Adopt(ctx, s.cluster, rules...))
	s.cfg.Tables, s.cfg.Since = []sharding.Table{{Name: "visits", Key: "name", Period: sharding.Day}}, april
	for round := range 2 {
		if s = s.reopen(); round == 0 {
			s.run(s.ddl, "CREATE TABLE visits (id BIGINT PRIMARY KEY, name VARCHAR(20))")
			s.addDatabase()
		} else {
			s.ok(migrations.Activate(ctx, s.cluster, "db3"))
		}
		for user, name := range []string{"Ada", "Grace", "Edsger", "Barbara", "Niklaus", "Tony"} {
			s.insert("INSERT INTO items (order_id) VALUES (?)", s.order(3*user))
			s.insert("INSERT INTO visits (name) VALUES (?)", name)
		}
		if round == 1 {
			_, err := migrations.Prune(ctx, s.cluster, migrations.Retention{Before: april, Apply: true})
			s.ok(err)
			s.ok(os.MkdirAll(folder, 0o755))
			s.ok(os.WriteFile(filepath.Join(folder, "answers.txt"), []byte(s.answers()), 0o644))
		}
		s.ok(s.cluster.Close())
	}
	for name, dsn := range s.files() {
		s.ok(os.WriteFile(filepath.Join(folder, name), []byte(s.dump(dsn)), 0o644))
	}
}

func (s *site) dump(dsn string) string {
	db, d := s.kind.Open(s, dsn), fleet.Of(s.db).Dialect
	tables, err := d.Tables(ctx, db)
	s.ok(err)
	var statements []string
	for _, table := range slices.Sorted(maps.Values(tables)) {
		if table == "sqlite_sequence" {
			continue
		}
		definition, err := d.Definition(ctx, db, table)
		s.ok(err)
		rows, err := dialect.Texts(ctx, db, "SELECT * FROM "+table)
		s.ok(err)
		statements = append(statements, definition...)
		for _, row := range rows {
			statements = append(statements, fmt.Sprintf("INSERT INTO %s VALUES ('%s')", table, strings.Join(row, "', '")))
		}
	}
	// A lease names the machine that took it.
	host, err := os.Hostname()
	s.ok(err)
	return strings.ReplaceAll(strings.Join(statements, ";\n")+";\n", "'"+host, "'app")
}
