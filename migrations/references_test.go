package migrations_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

const (
	createLands = "CREATE TABLE lands (id INT PRIMARY KEY, n INT)"
	joinLands   = "SELECT COUNT(*) FROM orders o JOIN lands l ON l.id = o.user_id"
)

func withLands(cfg *sharding.Config) {
	cfg.Tables = append(slices.Clone(rules), sharding.Table{Name: "lands", Reference: true})
}

// wantCopies checks a table's copies over direct connections, and that joins use them.
func (s *site) wantCopies(table string) {
	s.Helper()
	want := s.rows(s.direct[0], "SELECT * FROM "+table+" ORDER BY id")
	for i, db := range s.direct {
		if got := s.rows(db, "SELECT * FROM "+table+" ORDER BY id"); !slices.Equal(got, want) {
			s.Errorf("db%d has %d rows of %s that differ from home's %d", i, len(got), table, len(want))
		}
	}
	if plan := s.plan(strings.Replace(joinLands, "lands", table, 1)); strings.Contains(plan, "Broadcast") || strings.Contains(plan, "Gather") {
		s.Errorf("the plan is\n%s", plan)
	}
	s.wantProblems()
}

// whileWriting runs work while another process inserts, updates and deletes lands.
func (s *site) whileWriting(work func()) {
	writing, stop := context.WithCancel(ctx)
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for i := 0; writing.Err() == nil; i++ {
			query := []string{
				"REPLACE INTO lands (id, n) VALUES (%d, 0)", "UPDATE lands SET n = n + 1 WHERE id = %d", "DELETE FROM lands WHERE id = %d",
			}
			if _, err := s.db.Exec(fmt.Sprintf(query[i%3], i*37%700)); err != nil && !dialect.IsTransient(err) {
				s.Error(err)
				return
			}
			time.Sleep(15 * time.Millisecond) // which leaves the processor to other tests
		}
	})
	work()
}

func TestATableBecomesAReferenceTableAndChangesWhileItIsWritten(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		app := newSite(t, k, 2)
		rows := make([]string, 650)
		for i := range rows {
			rows[i] = fmt.Sprint("(", i, ", 0)")
		}
		app.run(app.ddl, createOrders, createLands, "INSERT INTO lands VALUES "+strings.Join(rows, ", "))
		s := app.reopen(withLands)
		app.whileWriting(func() { s.ok(migrations.Maintain(ctx, s.cluster)) })
		s.wantCopies("lands")

		app.whileWriting(func() { s.run(s.db, "ALTER TABLE lands ADD COLUMN name VARCHAR(9) DEFAULT 'x'") })
		s.wantCopies("lands")
		if err := failure(s.db.Exec("ALTER TABLE lands ADD COLUMN name TEXT")); !dialect.IsAlreadyDone(err) {
			t.Errorf("a column was added twice: %v", err)
		}
		s.wantCopies("lands")

		s.addDatabase()
		s, app = s.reopen(), s.reopen()
		app.whileWriting(func() { s.ok(migrations.Activate(ctx, s.cluster, "db2")) })
		s.wantCopies("lands")

		s.run(s.direct[1], "DELETE FROM lands WHERE id > 300", "INSERT INTO lands (id) VALUES (-1)")
		s.run(s.direct[2], "UPDATE lands SET name = 'X' WHERE id = (SELECT id FROM (SELECT MIN(id) AS id FROM lands) AS first)")
		s.wantProblems(`copy db1.lands: .* in \d\d\d rows`, "copy db2.lands: .* in 1 rows; run snowshard reindex lands")
		s.ok(migrations.Reindex(ctx, s.cluster, "lands"))
		s.wantCopies("lands")
		s.run(s.direct[2], "DROP TABLE lands")
		s.wantProblems("copy db2.lands: the copy does not exist")
		s.ok(migrations.Reindex(ctx, s.cluster, "lands"))

		s.run(s.db, "ALTER TABLE lands RENAME TO realms")
		s.wantCopies("realms")
		if k != testserver.SQLite {
			s.run(s.db, "TRUNCATE realms")
			s.wantCopies("realms")
		}
		s.run(s.db, "DROP TABLE realms")
		s.wantTables("^(lands|realms)$")
		s.wantProblems()
	})
}

func TestWhoeverHasMissedACopyDoesWithoutIt(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, noRollover)
		s.run(s.ddl, createOrders, createLands, "INSERT INTO lands VALUES (1, 0), (2, 0), (3, 0), (4, 0)")
		for user := range 4 {
			s.order(user + 1)
		}
		old, err := s.db.Begin()
		s.ok(err)
		defer old.Rollback()
		s.ok(failure(old.Exec("SELECT * FROM orders")))
		s.ok(migrations.Adopt(ctx, s.cluster, sharding.Table{Name: "lands", Reference: true}))
		var joined int
		if s.ok(old.QueryRow(joinLands).Scan(&joined)); joined != 4 {
			t.Errorf("a snapshot that is older than the copies joins %d rows, want 4", joined)
		}
		s.ok(old.Rollback())

		// This is what a writer meets that was paused while the copies changed.
		s.run(s.direct[0], "UPDATE snowshard_references SET epoch = epoch + 1000")
		s.refused(failure(s.db.Exec("DELETE FROM lands")), "its copies have changed")
		s.want(4, joinLands)
	}, testserver.MariaDB)
}

func TestATableWhoseCopiesCouldNotFollowIsRefused(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 2, withLands)
		adopt := func(name string) error {
			return migrations.Adopt(ctx, s.cluster, sharding.Table{Name: name, Reference: true})
		}
		s.run(s.ddl, createOrders, createLands, "CREATE TABLE keyless (n INT)", "CREATE TABLE owners (id INT PRIMARY KEY)",
			"CREATE TABLE pets (id INT PRIMARY KEY, owner INT, FOREIGN KEY (owner) REFERENCES owners (id) ON DELETE CASCADE)",
			"CREATE TABLE tallies (id INT PRIMARY KEY, n INT)", "CREATE TABLE taken (id INT PRIMARY KEY)",
			"CREATE TRIGGER counting AFTER INSERT ON keyless FOR EACH ROW BEGIN UPDATE tallies SET n = n + 1; END")
		s.run(s.direct[1], "CREATE TABLE taken (id INT)", "INSERT INTO taken VALUES (1)")
		for name, words := range map[string]string{
			"keyless": "primary key", "pets": "make owners a reference table too", "tallies": "the trigger counting writes",
			"taken": "holds rows here", "absent": "create it first",
		} {
			s.refused(adopt(name), words)
		}
		s.refused(migrations.Adopt(ctx, s.cluster, sharding.Table{Name: "lands"}), "it is a reference table")
		refusals := map[string]string{
			"CREATE TRIGGER a AFTER DELETE ON keyless FOR EACH ROW BEGIN DELETE FROM lands WHERE id = OLD.n; END": "writes to this reference table",
			"CREATE TEMPORARY TABLE lands (id INT)":                                            "would hide",
			"ALTER TABLE lands ADD COLUMN owner INT REFERENCES owners (id) ON DELETE SET NULL": "make owners a reference table too",
			"ALTER TABLE lands DROP PRIMARY KEY":                                               "primary key",
		}
		if k != testserver.SQLite {
			const prepares = "CREATE PROCEDURE p() BEGIN PREPARE s FROM 'INSERT INTO lands VALUES (1, 1)'; EXECUTE s; END"
			refusals[prepares] = "writes to this reference table"
			refusals["PREPARE s FROM 'DELETE FROM lands'"] = "must be routed"
		}
		for statement, words := range refusals {
			s.refused(failure(s.db.Exec(statement)), words)
		}
		s.run(s.db, "CREATE TRIGGER reading AFTER DELETE ON keyless FOR EACH ROW BEGIN INSERT INTO owners SELECT id FROM lands; END")
		s.wantCopies("lands")
		one := s.reopen(func(cfg *sharding.Config) { cfg.Commit = sharding.OneDatabase })
		one.refused(migrations.Adopt(ctx, one.cluster, sharding.Table{Name: "owners", Reference: true}), "Config.Commit forbids")
	}, testserver.MySQL, testserver.SQLite)
}
