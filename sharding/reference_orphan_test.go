package sharding_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/control"
)

func TestAChildThatHasFoundItsParentInACopyIsNotOrphaned(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newAtlas(t, k, "")
		s.create("CREATE TABLE visits (id BIGINT NOT NULL PRIMARY KEY, region INT, town INT, land VARCHAR(6) COLLATE utf8mb4_unicode_ci, " +
			"FOREIGN KEY (region) REFERENCES regions (id) ON DELETE CASCADE, FOREIGN KEY (town) REFERENCES towns (id) ON DELETE CASCADE, " +
			"FOREIGN KEY (land) REFERENCES lands (name) ON UPDATE CASCADE)")
		committed, general := sql.TxOptions{Isolation: sql.LevelReadCommitted}, control.WithGeneralPath(t.Context())
		for _, c := range []struct {
			ctx                         context.Context
			column, value, table, write string
		}{
			{general, "region", "1", "regions", "DELETE FROM regions WHERE id = 1"},
			{t.Context(), "region", "1", "regions", "DELETE FROM regions WHERE id = 1"},
			{t.Context(), "town", "1", "towns", "DELETE FROM regions WHERE id = 1"}, // by the server's own cascade
			{general, "land", "'a'", "lands", "UPDATE lands SET name = 'b' WHERE name = 'a'"},
		} {
			s.both("INSERT IGNORE INTO regions VALUES (1, 0), (2, 0)")
			s.both("INSERT IGNORE INTO towns VALUES (1, 1, 0), (2, 2, 0)")
			s.both("INSERT IGNORE INTO lands (id, name) VALUES (1, 'a')")
			// The child's transaction holds its parent in a copy, and stores a row for it only when the write is waiting.
			insert, first, second := "INSERT INTO visits (id, "+c.column+") VALUES (?, "+c.value+")", s.id(2, 3), s.id(2, 3)
			child, parent := s.begin(committed), s.begin(committed)
			s.query(child, "SELECT * FROM visits WHERE id = ?", first)
			s.exec(child, "INSERT INTO visits (id) VALUES (?)", first)
			s.exec(child, "SAVEPOINT checked")
			s.exec(child, insert, second)
			s.exec(child, "ROLLBACK TO checked")
			done := make(chan error, 1)
			go func() {
				_, err := parent.ExecContext(c.ctx, c.write)
				done <- err
			}()
			s.waitsForLock(2, c.table)
			s.exec(child, insert, second)
			s.ok(child.Commit())
			s.ok(<-done)
			s.ok(parent.Commit())
			s.exec(s.plain, "INSERT INTO visits (id) VALUES (?)", first)
			s.exec(s.plain, insert, second)
			s.exec(s.plain, c.write)
			s.same("SELECT * FROM visits")
			s.copiesAgree(c.write, atlas...)
		}
	}, servers...)
}
