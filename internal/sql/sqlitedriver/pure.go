//go:build !cgo

package sqlitedriver

import _ "modernc.org/sqlite" // registers Name

// Name is what the driver is registered as.
const Name = "sqlite"
