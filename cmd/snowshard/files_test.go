package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

const createOrders = "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, note TEXT, total DECIMAL(8, 2), raw BLOB)"

// savedForms are a text as editors on Linux and Windows save it.
func savedForms(t *testing.T, text string) []string {
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	return []string{text, windows, "\ufeff" + windows, wide}
}

func TestFilesGiveTheSameRowsHoweverTheyAreSaved(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s, c, _ := newFleet(t, k, "")
		s.run(0, "", c+"sql|--write|-e|"+createOrders)
		config, err := os.ReadFile(strings.Split(c, "|")[1])
		if err != nil {
			t.Fatal(err)
		}
		dir := t.TempDir()
		const file = "-- +goose Up\nINSERT INTO orders (user_id, note) VALUES (1, 'é\nb');\n"
		for i, form := range savedForms(t, file) {
			s.write(filepath.Join(dir, fmt.Sprint(i+1, "_a.sql")), form)
			shell{t, form}.run(0, "1 rows changed", c+"sql|--write")
		}
		s.run(0, "applied +4_a.sql", c+"migrate|--dir|"+dir)
		for _, form := range savedForms(t, string(config)) {
			path := filepath.Join(t.TempDir(), "fleet.yaml")
			s.write(path, form)
			s.run(0, `^h +n\nC3A90A62 +8\n$`, "-c|"+path+"|sql|-e|SELECT HEX(note) AS h, COUNT(*) AS n FROM orders GROUP BY 1")
		}
		for _, form := range savedForms(t, "4194304\n8388608\n") {
			shell{t, form}.run(0, `00.001 .*00.002 `, "decode")
		}
		s.run(exitFailed, `U\+00A0`, c+"sql|-e|SELECT *\u00a0FROM orders")
		s.run(exitFailed, `U\+2018`, c+"sql|-e|SELECT ‘a’")
		s.write(filepath.Join(dir, "5_b.sql"), "-- +goose Up\nDELETE\u00a0FROM orders;\n")
		s.run(exitFailed, `5_b.sql: .*U\+00A0`, c+"migrate|--dir|"+dir)
	})
}

func TestADumpsBinaryStringsLoadUnchanged(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s, c, _ := newFleet(t, k, "")
		raw := []byte("\r\n\\G;\xef\xbb\xbf")
		for b := range 256 {
			raw = append(raw, byte(b))
		}
		escaped := strings.NewReplacer("\x00", `\0`, "\n", `\n`, "\r", `\r`, "\x1a", `\Z`, `\`, `\\`, `'`, `\'`, `"`, `\"`).Replace(string(raw))
		dump := "LOCK TABLES orders WRITE;\r\nINSERT INTO orders (user_id, raw) VALUES (1,_binary '" + escaped + "'),(2,'" + escaped + "');\r\n"
		s.run(0, "", c+"sql|--write|-e|"+createOrders)
		shell{t, dump}.run(0, "2 rows changed", c+"sql|--write")
		shell{t, "\ufeff" + dump}.run(0, "2 rows changed", c+"sql|--write")
		s.run(0, "^n\n4\n$", fmt.Sprintf("%ssql|-e|SELECT COUNT(*) AS n FROM orders WHERE raw = x'%X'", c, raw))
		shell{t, dump + "DELETE FROM orders; UNLOCK TABLES"}.run(exitFailed, "line 3: .*LOCK TABLES takes no lock", c+"sql|--write")
	}, testserver.MySQL, testserver.MariaDB)
}

func TestCSVKeepsTextAsTextAndNumbersAsNumbers(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s, c, _ := newFleet(t, k, "")
		formulas := []string{"=1+1", "+1", "-1", "@A1", "\tx", "\rx", " =1", "＝1"}
		insert, safe, raw := "", `"'=note","user_id","total"`+"\n", `"=note","user_id","total"`+"\n"
		for i, text := range formulas {
			insert += fmt.Sprintf("INSERT INTO orders (user_id, note, total) VALUES (%d, '%s', -1.25);", -i-1, text)
			safe += fmt.Sprintf("\"'%s\",%d,-1.25\n", text, -i-1)
			raw += fmt.Sprintf("\"%s\",%d,-1.25\n", text, -i-1)
		}
		s.run(0, "", c+"sql|--write|-e|"+createOrders+";"+insert)
		csv, all := c+"sql|--format|csv|-e|", "SELECT note AS `=note`, user_id, total FROM orders ORDER BY user_id DESC"
		s.run(0, "^"+regexp.QuoteMeta(safe)+"$", csv+all)
		s.run(0, "^"+regexp.QuoteMeta(raw)+"$", csv+all+"|--raw")
		s.run(0, `\n-36,-10(\.00)?,-4\.5(000)?,-0\.5,"a=b"\n$`, csv+"SELECT SUM(user_id), SUM(total), AVG(user_id), -5e-1, 'a=b' FROM orders")
		s.run(exitUsage, "--raw", c+"sql|--raw|-e|SELECT 1")
		if k == testserver.SQLite {
			s.run(0, `\n"'=1,2"\n`, csv+"CREATE TABLE t (d DECIMAL); INSERT INTO t VALUES ('=1,2'); SELECT d FROM t|--write")
		}
	})
}

func TestNoMigrationIsPassedOverInSilence(t *testing.T) {
	t.Parallel()
	s, c, direct := newFleet(t, testserver.MySQL, "&parseTime=false")
	const up = "-- +goose Up\nCREATE TABLE a (n INT);\n"
	folder := func(name, text string) string {
		dir := t.TempDir()
		s.write(filepath.Join(dir, "001_a.sql"), up)
		s.write(filepath.Join(dir, name), text)
		return c + "migrate|--dir|" + dir
	}
	for _, name := range []string{
		"002-b.sql", "002_b.SQL", "V2__b.sql", "000_b.sql", "2.sql", "b.sql", "002_b.sql.txt", "002_b", "1.5_b.sql", "2026/002_b.sql",
	} {
		s.run(exitUsage, "would not run: "+name, folder(name, up))
	}
	for text, cause := range map[string]string{
		up + "-- goose Down\nDROP TABLE a;\n":    "line 3: .*pass for a comment",
		up + "# +goose Down\nDROP TABLE a;\n":    "line 3: .*pass for a comment",
		up + "-- +Goose down\r\nDROP TABLE a;\n": "line 3: .*pass for a comment",
		up + "-- migrate:down\nDROP TABLE a;\n":  "line 3: .*pass for a comment",
		up + "DROP DATABASE x;\nUSE x;\n":        "cannot have USE",
		strings.ReplaceAll(up, "\n", "\r"):       "carriage return",
	} {
		s.run(exitFailed, "002_b.sql.*"+cause, folder("002_b.sql", text))
	}
	if _, err := direct[0].Exec("SELECT * FROM a"); err == nil {
		t.Error("a migration ran beside one that was refused")
	}
	s.run(0, "^pending +001_a.sql\n$", folder("README.md", "")+"|status")
	s.run(0, "^applied +001_a.sql\n$", folder("_old/002_b.sql", up))
	for _, name := range []string{".002_b.sql.swp", "002_b.sql~", "_schema.sql"} {
		s.run(0, "^applied +001_a.sql\n$", folder(name, up)+"|status")
	}
}

func TestADumpOfAnotherDatabaseIsRefusedBeforeItsDrop(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s, c, _ := newFleet(t, k, "")
		other := k.Open(t, k.NewDatabase(t))
		s.exec(other, "CREATE TABLE kept (n INT)")
		var name string
		if err := other.QueryRow("SELECT DATABASE()").Scan(&name); err != nil {
			t.Fatal(err)
		}
		for _, head := range []string{
			"DROP DATABASE x; CREATE DATABASE x;", "/*!40000 DROP DATABASE IF EXISTS `x`*/;", "CREATE OR REPLACE SCHEMA x;",
		} {
			shell{t, strings.ReplaceAll(head+"\nUSE x;", "x", name)}.run(exitFailed, "line 1: .*without --databases", c+"sql|--write")
		}
		s.exec(other, "SELECT * FROM kept")
		s.run(0, name, c+"sql|-e|SHOW CREATE DATABASE "+name)
	}, testserver.MySQL, testserver.MariaDB)
}

func TestTheMySQLClientsCommandsWork(t *testing.T) {
	t.Parallel()
	s, c, _ := newFleet(t, testserver.MySQL, "")
	dir := t.TempDir()
	path := func(name, text string) string {
		s.write(filepath.Join(dir, name), text)
		return filepath.Join(dir, name)
	}
	s.run(0, "2 statements", c+"sql|--write|-e|source "+path("make.sql", createOrders+";\nINSERT INTO orders (user_id) VALUES (7)"))
	read := path("it's a read.sql", "SELECT user_id AS u FROM orders;\nexit;\nnever")
	shell{t, "source " + read + "\r\n\\. " + read + "\nSOURCE " + read + "; SELECT 1 AS n; source " + path("b.sql", "SELECT 2 AS m") + ";"}.
		run(0, "^(u\n7\n){3}n\n1\nm\n2\n$", c+"sql")
	s.run(exitFailed, `line 2: \S*wipe.sql: line 3: .*--write`, c+"sql|-e|\nsource "+path("wipe.sql", "\n\nDELETE FROM orders"))
	s.run(exitFailed, "source itself", c+"sql|-e|source "+path("loop.sql", "source "+filepath.Join(dir, "loop.sql")))
	s.run(exitFailed, "no such file", c+"sql|-e|source "+filepath.Join(dir, "absent.sql"))

	s.run(0, `^\*{27} 1\. row \*{27}\nuser_id: 7\n   note: NULL\nn\nG\nm\n2\n$`,
		c+`sql|-e|SELECT user_id, note FROM orders\G SELECT '\G' AS n\gSELECT 2 AS m;`)
	s.run(0, "Create Table: CREATE TABLE `orders` \\(\n  `id`", c+`sql|-e|SHOW CREATE TABLE orders\G;`)
	s.run(0, "^\"n\"\n1\n$", c+`sql|--format|csv|-e|SELECT 1 AS n\G`)
}

func TestLoadDataFillsAShardedTable(t *testing.T) {
	t.Parallel()
	s, c, _ := newFleet(t, testserver.MariaDB, "")
	path := filepath.Join(t.TempDir(), "users.tsv")
	s.write(path, "1\n2\n12\n")
	s.run(0, "3 rows changed", c+"sql|--write|-e|"+createOrders+";LOAD DATA LOCAL INFILE '"+path+"' INTO TABLE orders (user_id)")
	s.run(0, "^n\n1\n$", c+"sql|-e|SELECT COUNT(*) AS n FROM orders WHERE user_id = 12")
}
