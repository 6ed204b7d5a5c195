// Package sqlitedriver links the one SQLite driver that works in this build:
// mattn/go-sqlite3 with cgo, and modernc.org/sqlite without.
package sqlitedriver
