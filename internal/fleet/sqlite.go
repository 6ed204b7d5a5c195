package fleet

import (
	"database/sql/driver"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// SideFile returns a connector for one of the library's own SQLite files, through d's driver.
func (d *Database) SideFile(path string) (driver.Connector, error) {
	return Connector(d.registered, path)
}

// withBusyTimeout makes modernc.org/sqlite wait for a locked file as long as mattn/go-sqlite3 does by default.
func withBusyTimeout(driverName, dsn string) string {
	_, options, hasOptions := strings.Cut(dsn, "?")
	switch {
	case driverName != dialect.PureSQLiteDriver, strings.Contains(options, "_pragma=busy_timeout"):
		return dsn
	case hasOptions:
		return dsn + "&_pragma=busy_timeout(5000)"
	}
	return dsn + "?_pragma=busy_timeout(5000)"
}
