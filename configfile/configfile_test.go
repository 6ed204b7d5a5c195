package configfile_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/sharding"
)

func load(t *testing.T, content string) (sharding.Config, error) {
	path := filepath.Join(t.TempDir(), "fleet.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return configfile.Load(path)
}

func TestEveryKeyIsReadHoweverTheFileWasSaved(t *testing.T) {
	const password = `p#ss: "${x}"`
	t.Setenv("DB_PASSWORD", password)
	file, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	layout := idgen.Wide()
	layout.Epoch = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)
	want := sharding.Config{
		Driver: "mysql", Layout: layout, Since: time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC), Commit: sharding.OneDatabase,
		AllShards: true, RequirePruning: true, NoRollover: true, NoRecovery: true, NoStatementCache: true,
		CatalogTrust: 30 * time.Second, MaxTables: 500, MaxHeldBytes: 1 << 20,
		MaxSpillBytes: 1 << 28, TableRows: 5_000_000,
		LeaseLength: 5 * time.Minute,
		Databases: []sharding.Database{
			{
				Name: "db0", DSN: "app:" + password + "@tcp(db0.example:3306)/shop?parseTime=true",
				Replicas: []string{"app:a$b${c}@tcp(replica.example)/shop"},
			},
			{Name: "db1", DSN: "app:" + password + "@tcp(db1.example:3306)/shop?parseTime=true", Shards: []int{1, 2}},
		},
		Tables: []sharding.Table{
			{Name: "orders", ID: "order_no", Key: "user_id", Period: sharding.Day, LocalUnique: true, MutableKey: true},
			{Name: "items", Parent: "order_id", Period: sharding.Auto, MutableParent: true},
			{Name: "wallets", Key: "user_id", NoID: true},
		},
	}
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(string(file))) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, content := range map[string]string{
		"as is":     string(file),
		"Windows":   "\ufeff" + strings.ReplaceAll(string(file), "\n", "\r\n"),
		"UTF-16":    string(wide),
		"documents": "---\n" + string(file) + "---\n",
	} {
		if got, err := load(t, content); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestAMistakeIsGivenItsLineAndNoSecret(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	const head, dsn = "driver: mysql\ndatabases:\n  - name: db0\n", "app:hunter2@tcp(db.example)/shop"
	const valid = head + "    dsn: " + dsn + "\n"
	for content, want := range map[string]string{
		head + "    dns: " + dsn:                  `line 4: unknown key "dns"`,
		head + "    dsn:" + dsn + ": x":           "line 4: unknown key;",
		head + "    dsn:" + dsn:                   "line 4",
		head + "    dsn: *hunter2":                "put it in quotes",
		head + "    dsn: [hunter2]":               "line 4: expected text",
		head + "    dsn: ${MISSING}":              "line 4: the environment variable MISSING",
		head + "    dsn: app:${hunter2@tcp(db)/x": "line 4: write a variable",
		head + "\tdsn: " + dsn:                    "line 3",
		head:                                      "line 3: the key dsn is missing",
		"driver: mysql\ndatabases:\n  - " + dsn:   "line 3: expected lines",
		"driver: mysql\ndatabases: " + dsn:        "line 2: expected a list",
		valid + "driver: sqlite3":                 "line 5: the key driver is given twice",
		valid + "max_tables: ${SECRET}":           "line 5: expected a whole number",
		valid + "since: 01/02/2026":               "line 5: expected a date",
		valid + "catalog_trust: 10":               "line 5: expected a duration",
		valid + "commit: xa":                      "line 5: expected one of atomic, best_effort, one_database",
		valid + "layout: {time_bits: 60}":         "line 5",
		valid + "---\n" + valid:                   "line 6: a second document",
		valid + "tables: &a [*a]":                 "line 5",
		"# nothing\n":                             "empty",
		valid + "#" + strings.Repeat("x", 1<<20):  "larger than",
	} {
		if _, err := load(t, content); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.200q: got %v, want %q and no password", content, err, want)
		}
	}
}

func ExampleLoad() {
	if err := os.Setenv("DB_PASSWORD", "secret"); err != nil {
		log.Fatal(err)
	}
	config, err := configfile.Load("testdata/full.yaml")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(config.Driver, len(config.Databases), config.Tables[0].Key)
	// Output: mysql 2 user_id
}
