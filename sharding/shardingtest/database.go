package shardingtest

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqlitedriver"
)

// sqliteOptions wait long for a lock and skip fsync, in the spelling of each driver.
var sqliteOptions = map[string]string{
	dialect.SQLiteDriver:     "?_busy_timeout=30000&_sync=OFF",
	dialect.PureSQLiteDriver: "?_pragma=busy_timeout(30000)&_pragma=synchronous(OFF)&_time_format=sqlite",
}

// newDatabase makes an empty database that lasts as long as the test.
func (f *Fleet) newDatabase(server string) (driverName, dsn string) {
	f.tb.Helper()
	if server == "" {
		return sqlitedriver.Name, filepath.Join(f.tb.TempDir(), "fleet.db") + sqliteOptions[sqlitedriver.Name]
	}
	f.check(dialect.CheckDSN(dialect.MySQLDriver, server))
	_, err := fleet.Connector(dialect.MySQLDriver, server)
	f.check(err)
	name := "shardingtest_" + strings.ToLower(rand.Text())
	f.check(onServer(server, "CREATE DATABASE "+name))
	f.tb.Cleanup(func() {
		if err := onServer(server, "SET SESSION lock_wait_timeout = 10", "DROP DATABASE "+name); err != nil {
			f.report(fmt.Errorf("%s is left on the server; did the test leave a transaction open? %w", name, err))
		}
	})
	return dialect.MySQLDriver, withDatabase(server, name)
}

// withDatabase puts a name after the DSN's last slash, which is where the driver looks.
func withDatabase(dsn, name string) string {
	slash := strings.LastIndexByte(dsn, '/') + 1
	if _, options, ok := strings.Cut(dsn[slash:], "?"); ok {
		name += "?" + options
	}
	return dsn[:slash] + name
}

func onServer(dsn string, statements ...string) error {
	db, err := sql.Open(dialect.MySQLDriver, withDatabase(dsn, ""))
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			return err
		}
	}
	return nil
}
