// Package sharding is a database/sql driver for a fleet of MySQL or SQLite
// databases. It routes each row and query to the database named by an ID's
// shard bits and the table named by its time bits.
//
// A statement gives what one plain table would give, or is refused with
// [ErrUnsupported] before anything is written. Statements and transactions are
// atomic across databases, and no read sees half of one. SQL that names no sharded
// table goes to the home database as written.
//
// The package links go-sql-driver/mysql. For SQLite, import github.com/mattn/go-sqlite3,
// or modernc.org/sqlite, which needs no cgo.
package sharding
