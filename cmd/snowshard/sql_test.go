package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peterh/liner"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestScriptsAreSplitWhereTheServerWould(t *testing.T) {
	for script, want := range map[string][]string{
		"\ufeffSELECT 1;\r\n\r\nSELECT 2":                        {"1 SELECT 1", "3 SELECT 2"},
		"\xff\xfeA\x00;\x00":                                     {"1 A"},
		"-- a; b\nSELECT 'x;\r\n\\';''\n;', `;`;; # c;\n":        {"2 SELECT 'x;\n\\';''\n;', `;`"},
		"/* ;\n ' */ A; /*!40101 B */;/*!99999 C */;\n":          {"2 /* ;\n ' */ A", "2 /*!40101 B */"},
		"A (\n) /*!50100 PARTITION\n BY x */;\nB x'\n';\n":       {"1 A (\n) /*!50100 PARTITION\n BY x */", "4 B x'\n'"},
		"A;\nDELETE FROM t WHERE a = 'cut":                       {"1 A", "2 error"},
		"DELETE FROM t -- old\rWHERE a;\r":                       {"1 error"},
		"DELETE FROM t /* cut":                                   {"1 error"},
		"delimiter $$\r\nA; '$$'; END$$ B$$\nDELIMITER ;\nC;":    {"2 A; '$$'; END", "2 B", "4 C"},
		"DELIMITER ;;\n/*!50003 A;\nB */;;\nC\ndelimiter x;\n;;": {"2 /*!50003 A;\nB */", "4 C\ndelimiter x;"},
	} {
		var got []string
		for st, err := range statements(sqltext.Syntax{Version: 80400}, strings.NewReader(script)) {
			if err != nil {
				st.text = "error"
			}
			got = append(got, fmt.Sprint(st.line, " ", strings.TrimSpace(st.text)))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q gave %q, want %q", script, got, want)
		}
	}
}

func TestSQLReadsUnlessToldToWrite(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s, c, _ := newFleet(t, k, "")
		sql, write := c+"sql|-e|", c+"sql|--write|-e|"
		s.run(exitFailed, "no fleet", sql+"SELECT 1")
		s.run(0, "2 statements, 2 rows changed", write+"CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, note TEXT, raw BLOB);"+
			`INSERT INTO orders (user_id, note, raw) VALUES (1, '007', x'61'), (2, 'a"`+"\n"+`b', NULL)`)
		const all = "SELECT id, user_id, note, raw, '' AS note FROM orders ORDER BY user_id"
		s.run(0, `^id +user_id +note +raw +note\n\d{17,} +1 +007 +a +\n\d+ +2 +"a\\"\\nb" +NULL +\n$`, sql+all)
		s.run(0, `^"id","user_id","note","raw","note"\n\d{17,},1,"007","0x61",""\n\d+,2,"a""\nb",,""\n$`, sql+all+"|--format|csv")
		s.run(0, `{"id": "\d{17,}", "user_id": 1, "note": "007", "raw": "0x61", "note_2": ""},.*"raw": null`, sql+all+"|--json")
		s.run(0, `^\[\s\]\n$`, sql+"SELECT * FROM orders WHERE user_id = 9|--json")

		for _, change := range []string{
			"DELETE FROM orders", "DROP TABLE orders", "WITH a AS (SELECT 1) DELETE FROM orders", "SELECT 1; UPDATE orders SET note = ''",
			"BEGIN; DELETE FROM orders; COMMIT", "SET STATEMENT sql_mode = '' FOR TRUNCATE orders",
			"SELECT 1 INTO @a", "PRAGMA user_version(3)", "DELIMITER //\nSELECT 1; DROP TABLE orders//", "EXPLAIN ANALYZE DELETE FROM orders",
		} {
			s.run(exitFailed, "--write", sql+change)
		}
		s.run(0, "^EXPLAIN\n.*\n  db1: ", sql+"EXPLAIN DELETE FROM orders")
		s.run(0, "", write+"BEGIN; DELETE FROM orders; ROLLBACK; SET autocommit = 0; DELETE FROM orders; ROLLBACK")
		s.run(exitFailed, "rolled back", write+"BEGIN; DELETE FROM orders")
		shell{t, "BEGIN;\nDELETE FROM orders;\nSELEC;\nCOMMIT;"}.run(exitFailed, "line 3", c+"sql|--write")
		shell{t, "SELECT COUNT(*) AS n FROM orders"}.run(0, "^n\n2\n$", c+"sql")
		for _, args := range []string{"--format|xml", "SELECT 1", "-e|SELECT 1|a.sql", "--json=true|--format|csv"} {
			if code := run(t.Context(), strings.Split(c+"sql|"+args, "|"), nil, io.Discard, io.Discard); code != exitUsage {
				t.Errorf("sql %s exited with %d", args, code)
			}
		}
		if k == testserver.MariaDB {
			s.run(0, "", write+"CREATE SEQUENCE numbers")
			s.run(exitFailed, "READ ONLY", sql+"SELECT NEXTVAL(numbers)")
		}
	})
}

func TestSQLPrintsAllThatTheServerSends(t *testing.T) {
	t.Parallel()
	s, c, _ := newFleet(t, testserver.MySQL, "&loc=America%2FNew_York")
	write := c + "sql|--write|--format|csv|-e|"
	s.run(0, `\n"2025-03-09 02:30:00.500",1000000,"0x0{9}1010+",18446744073709551615\n`,
		write+"SELECT CAST('2025-03-09 02:30:00.5' AS DATETIME(3)), 1e6, POINT(0, 0), 18446744073709551615")
	s.run(0, `"status","OK"`, write+"CREATE TABLE notes (n INT); BEGIN; DELETE FROM notes; CHECK TABLE notes")
	s.run(exitFailed, `"a"\n1\n"b"\n2\n.*line 4: .*late`, write+"DELIMITER //\nCREATE PROCEDURE p() BEGIN SELECT 1 AS a; SELECT 2 AS b;\n"+
		"SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'late'; END//\nCALL p()")
	s.run(exitFailed, "without --databases", write+"USE shop")
}

func TestSQLLoadsADump(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s, c, _ := newFleet(t, k, "")
		dump, err := os.ReadFile("testdata/orders.sql")
		if err != nil {
			t.Fatal(err)
		}
		narrow := strings.Replace(string(dump), "`id` bigint", "`id` int", 1)
		shell{t, narrow}.run(exitFailed, `declare it BIGINT.*snowshard adopt orders`, c+"sql|--write")
		shell{t, string(dump)}.run(0, "2 rows changed", c+"sql|--write")
		id := func(user int) string {
			return strings.TrimSpace(s.run(0, "", fmt.Sprint(c, "new|orders|--for|", user)))
		}
		path := filepath.Join(t.TempDir(), "dump.sql")
		s.write(path, strings.NewReplacer("(1,", "("+id(7)+",", "(2,", "("+id(12)+",").Replace(string(dump)))
		s.run(0, "2 rows changed", c+"sql|--write|"+path)
		s.run(0, `7,"it's; \\ é",12.50,"2025-03-01 10:00:00"\n12,,`,
			c+"sql|--format|csv|-e|SET time_zone = '+00:00'; SELECT user_id, note, total, paid FROM orders ORDER BY user_id")
	}, testserver.MySQL, testserver.MariaDB)
}

// stalling reads nothing for a while, and then all.
type stalling struct{ bytes int }

func (w *stalling) Write(p []byte) (int, error) {
	if w.bytes == 0 {
		time.Sleep(4 * time.Second)
	}
	w.bytes += len(p)
	return len(p), nil
}

func TestAnOrderedExportOutlastsNetWriteTimeout(t *testing.T) {
	t.Parallel()
	s, c, _ := newFleet(t, testserver.MySQL, "&net_write_timeout=1")
	var rows []string
	for user := range 200 {
		rows = append(rows, fmt.Sprintf("(%d)", user))
	}
	s.run(0, "", c+"sql|--write|-e|CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT);"+
		"INSERT INTO orders (user_id) VALUES "+strings.Join(rows, ","))
	var (
		out    stalling
		errOut strings.Builder
	)
	args := strings.Split(c+"sql|--format|csv|-e|SELECT id, REPEAT('x', 150000) FROM orders ORDER BY id", "|")
	if code := run(t.Context(), args, nil, &out, &errOut); code != 0 || out.bytes < 200*150000 {
		t.Errorf("it exited with %d after %d bytes: %s", code, out.bytes, &errOut)
	}
}

// typist types lines. ^C is an interrupt at the prompt, and SIGINT one outside it.
type typist struct {
	lines, history []string
	interrupt      func()
}

func (p *typist) AppendHistory(line string) { p.history = append(p.history, line) }

func (p *typist) Prompt(string) (line string, err error) {
	line, p.lines = p.lines[0], p.lines[1:]
	switch line {
	case "^C":
		return "", liner.ErrPromptAborted
	case "SIGINT":
		p.interrupt()
		return "", nil
	}
	return line, nil
}

func TestThePromptGoesOnAfterAnError(t *testing.T) {
	t.Parallel()
	_, c, _ := newFleet(t, testserver.SQLite, "")
	cfg, err := configfile.Load(strings.Split(c, "|")[1])
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := sharding.Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	var out strings.Builder
	session, err := openSQLSession(t.Context(), cluster, false, sqlOutput{out: bufio.NewWriter(&out), format: "table"}, &out)
	if err != nil {
		t.Fatal(err)
	}
	user := &typist{lines: []string{"SELECT nothing;", "SELECT 'oops", "^C", "BEGIN;", "SIGINT", "SELECT 1 +", "2 AS n;", "exit"}}
	err = session.prompt(t.Context(), user, func() (running context.Context, stop context.CancelFunc) {
		running, user.interrupt = context.WithCancel(t.Context())
		return running, user.interrupt
	})
	if err != nil || session.close() != nil ||
		!strings.HasPrefix(out.String(), "Error:") || !strings.HasSuffix(out.String(), "\nn\n3\n") ||
		!strings.Contains(out.String(), "rolled back") ||
		!slices.Equal(user.history, []string{"SELECT nothing;", "BEGIN;", "SELECT 1 + 2 AS n;"}) {
		t.Errorf("it printed %q and recalls %q: %v", &out, user.history, err)
	}
}

func TestHistoryOutlivesTheShellWithoutPasswords(t *testing.T) {
	t.Setenv(historyVariable, filepath.Join(t.TempDir(), "history"))
	first, second := withHistory(&typist{}), &typist{}
	first.AppendHistory("SELECT 1;")
	first.AppendHistory("CREATE USER a IDENTIFIED BY 'hunter2';")
	withHistory(second)
	if !slices.Equal(second.history, []string{"SELECT 1;"}) {
		t.Errorf("it recalls %q", second.history)
	}
}
