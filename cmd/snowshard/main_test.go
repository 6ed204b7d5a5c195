package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

type shell struct {
	*testing.T
	input string
}

// run checks a command's exit code, and that its output matches a pattern. Arguments are parted by |.
func (s shell) run(code int, pattern, args string) string {
	s.Helper()
	var out, errOut strings.Builder
	got := run(s.Context(), strings.Split(args, "|"), strings.NewReader(s.input), &out, &errOut)
	if all := out.String() + errOut.String(); got != code || !regexp.MustCompile("(?s)"+pattern).MatchString(all) ||
		strings.Contains(all, "hunter2") {
		s.Errorf("%s exited with %d, want %d and %q and no password; it printed\n%s", args, got, code, pattern, all)
	}
	if strings.Contains(args, "--json") && !json.Valid([]byte(out.String())) {
		s.Errorf("%s printed %s", args, &out)
	}
	return out.String()
}

func (s shell) write(path, content string) {
	s.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		s.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		s.Fatal(err)
	}
}

func TestDecodeNeedsNoConfig(t *testing.T) {
	s := shell{T: t}
	s.run(0, `2022-06-28 16:07:40.105 +11 +26 +0`, "decode|--layout|twitter|1541815603606036480")
	s.run(0, `"id": "175928847299117063",\s+"time": "2016-04-30T11:18:25.796Z",\s+"shard": 1,`,
		"decode|--json|--epoch|1420070400000|175928847299117063")
	s.run(0, `2020-01-01 00:00:00.010 +0 +1 +3`, fmt.Sprint("decode|--layout|39/8/8/8|--epoch|2020-01-01|--tick|10ms|", 1<<24|1<<8|3))
	shell{t, "\ufeff4194304\r\n[\"8388608\", 5]\r\n"}.run(0, `00.001 .*00.002 .*00.000 +0 +0 +5\n$`, "decode")
	for _, args := range []string{
		"1.5e17", "12x", "99999999999999999999", "175,928,847", "--layout|41/5|1",
		"--layout|20/1/1/1|175928847299117063", "--epoch|20200101|1", "--nope",
	} {
		s.run(exitUsage, "--help", "decode|"+args)
	}
	s.run(exitUsage, "unknown command", "dekode")
	s.run(exitUsage, "no config file", "status")

	t.Setenv(configVariable, filepath.Join(t.TempDir(), "fleet.yaml"))
	s.write(os.Getenv(configVariable), "{driver: mysql, databases: [], layout: {epoch: 2020-01-01}}")
	s.run(0, "2020-01-01", "decode|1")
}

func TestEveryCommandHasAnExample(t *testing.T) {
	s := shell{T: t}
	const commands = "decode new locate explain sql serve status migrate maintain prune activate split adopt check recover upgrade claim " +
		"restore-point"
	for _, name := range strings.Fields(commands) {
		s.run(0, "Examples:\n  snowshard "+name, name+"|--help")
	}
}

func TestAFleetsLife(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Chdir(t.TempDir())
		s, now := shell{T: t}, time.Now().UTC()
		month := func(offset int) time.Time {
			return time.Date(now.Year(), now.Month()+time.Month(offset), 1, 0, 0, 0, 0, time.UTC)
		}
		// Adding the column and dropping it have each given the tables new names. SQLite drops it by a copy.
		generation := map[bool]string{true: "g5", false: "g4"}[k == testserver.SQLite]
		table := func(offset int) string { return month(offset).Format("orders_200601") + generation }
		config := fmt.Sprintf("driver: %s\nsince: %s\ncatalog_trust: 200ms\ntables: [{name: orders, key: user_id, period: month}]\ndatabases:\n",
			k.Driver(), month(-2).Format(time.DateOnly))
		var dsns []string
		list := func() {
			dsns = append(dsns, k.NewDatabase(t))
			t.Setenv(fmt.Sprint("DSN", len(dsns)), dsns[len(dsns)-1])
			config += fmt.Sprintf("  - name: db%d\n    dsn: ${DSN%d}\n", len(dsns)-1, len(dsns))
			s.write("snowshard.yaml", config)
		}
		list()
		list()
		s.run(exitUsage, "--dir", "migrate")
		s.write("migrations/1_orders.sql",
			"-- +goose Up\nCREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT);\nINSERT INTO orders (user_id) VALUES (1), (2), (3);\n"+
				"CREATE TABLE logs (id BIGINT PRIMARY KEY);\nINSERT INTO logs VALUES (8);\n")
		s.write("migrations/2_note.sql", "-- +goose Up\nALTER TABLE orders ADD note INT;\n-- +goose Down\nALTER TABLE orders DROP note;\n")
		s.run(0, "applied +1_orders.sql\napplied +2_note.sql", "migrate")
		s.run(0, "Nothing to do", "migrate|up")
		s.run(0, `"undone"`, "migrate|down|--json")
		s.run(0, "pending +2_note.sql", "migrate|status")

		id := strings.TrimSpace(s.run(0, `^\d+\n$`, "new|orders|--for|12"))
		s.run(0, `"\d+",\s+"\d+"`, "new|-n|2|--json")
		s.run(0, "db1 +"+table(0), "locate|orders|"+id)
		s.run(0, "^db1: SELECT \\* FROM `"+table(0)+"`", "explain|SELECT * FROM orders WHERE id = ?|"+id)
		s.run(0, `"merge": \[\s+"`, "explain|--json|SELECT COUNT(*) FROM orders")
		s.run(exitFailed, "migrations.DB", "explain|DROP TABLE orders")
		s.run(0, "IDs last until 2094.*"+table(0)+" +3 +█{30}\n.*Prepared branches: 0", "status")
		s.run(0, "Nothing to do", "maintain")
		s.run(0, "Finished 0", "recover")
		s.run(0, "The fleet has format 2", "upgrade")
		s.run(exitFailed, "no binary log", "restore-point")
		s.run(exitUsage, "invalid argument", "claim|mine")
		s.run(0, "Claimed: db0, db1", "claim|moved")

		before := "prune|orders|--before|" + month(-1).Format(time.DateOnly)
		s.run(exitUsage, "required", "prune|orders")
		s.run(exitUsage, "at least 1 arg", "prune|--before|2025-01-01|--apply")
		s.run(0, "would drop.*"+table(-2)+"\n$", before)
		s.run(0, `"applied": true.*`+table(-2), before+"|--apply|--json")
		s.run(0, "Nothing to drop", before)

		list()
		s.run(0, "db2 +2 +not activated", "status")
		s.run(0, "Active: db2", "activate|db2")
		s.run(exitUsage, "no rule", "adopt|logs")
		s.run(0, "Adopted: logs", "adopt|logs:period=day")
		s.run(0, "db0 +logs_legacy", "locate|logs|8")
		s.run(0, `^\[\]`, "check|--json")
		if _, err := k.Open(t, dsns[2]).Exec("DROP TABLE " + table(1)); err != nil {
			t.Fatal(err)
		}
		s.run(exitProblems, "missing +db2."+table(1), "check")
		s.run(exitFailed, `"answered": false`, "status|--json")

		if k != testserver.SQLite {
			for _, dsn := range []string{
				strings.Replace(dsns[0], "root@", "root:hunter2@", 1), "root:hunter2/x@tcp(", "root:hunter2",
				"root:hunter2tcp(127.0.0.1)/db", dsns[0] + "&password=hunter2",
			} {
				t.Setenv("DSN1", dsn)
				s.run(exitFailed, "db0", "status")
			}
		}
	}, testserver.SQLite, testserver.MySQL)
}
