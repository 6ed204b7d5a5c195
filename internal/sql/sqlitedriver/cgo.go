//go:build cgo

package sqlitedriver

import _ "github.com/mattn/go-sqlite3" // registers Name

// Name is what the driver is registered as.
const Name = "sqlite3"
