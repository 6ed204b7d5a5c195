package sqlitedriver_test

import (
	"database/sql"
	"slices"
	"testing"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqlitedriver"
)

func TestOneDriverIsLinkedAndItWorks(t *testing.T) {
	linked := slices.DeleteFunc(sql.Drivers(), func(name string) bool { return dialect.OfDriver(name) != dialect.SQLiteDriver })
	if !slices.Equal(linked, []string{sqlitedriver.Name}) {
		t.Fatalf("the drivers for SQLite are %v, want only %s", linked, sqlitedriver.Name)
	}
	db, err := sql.Open(sqlitedriver.Name, ":memory:")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	// Without cgo, mattn/go-sqlite3 registers a stub that fails only here.
	if err := db.PingContext(t.Context()); err != nil {
		t.Error(err)
	}
}
