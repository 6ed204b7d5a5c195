package dialect

import (
	"context"
	"database/sql"
)

// Role is a server's place in its replication topology.
type Role struct {
	// Server tells the server from its replicas and its source.
	Server   string
	Writable bool
}

// RowQuerier is a *sql.DB, a *sql.Conn or a *sql.Tx.
type RowQuerier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// RoleOf asks a server for its role. SQLite is always its own primary.
func RoleOf(ctx context.Context, driverName string, on RowQuerier) (role Role, err error) {
	if driverName == SQLiteDriver {
		return Role{Writable: true}, nil
	}
	// MariaDB has no server_uuid, and from version 12 its read_only is a word.
	const query = "SELECT CONCAT_WS(':', @@server_id, @@hostname, @@port), " +
		"CONCAT(@@global.read_only) IN ('0', 'OFF') AND CONCAT(@@innodb_read_only) IN ('0', 'OFF')"
	err = on.QueryRowContext(ctx, query).Scan(&role.Server, &role.Writable)
	return role, err
}
