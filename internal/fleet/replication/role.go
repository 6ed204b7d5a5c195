// Package replication asks a MySQL or MariaDB server for its place among its
// primary and replicas. It imports no driver, so that ID stores can use it.
package replication

import (
	"context"
	"errors"

	"github.com/snowshard/snowshard/internal/sql/querier"
)

var (
	// ErrReadOnly means that a DSN leads to a server that takes no writes, and so may lag behind the primary.
	ErrReadOnly = errors.New("the server is read-only; point the DSN at the primary, or let the switchover finish")
	// ErrSuperseded means that a connection's server is no longer the one that its DSN reaches.
	ErrSuperseded = errors.New("the DSN now leads to another server")
)

// Role is what a server says of itself.
type Role struct {
	// Server tells the server from its replicas and its source.
	Server string
	// Writable is asked rather than tried, since read_only does not stop a privileged user.
	Writable bool
}

// Writable is the SQL condition behind Role.Writable. A switch can read as a number or as a word.
const Writable = "CONCAT(@@global.read_only) IN ('0', 'OFF') AND CONCAT(@@innodb_read_only) IN ('0', 'OFF')"

// RoleColumns is the select list of a Role. MariaDB has no server_uuid.
const RoleColumns = "CAST(CONCAT_WS(':', @@server_id, @@hostname, @@port) AS BINARY), CAST(" + Writable + " AS BINARY)"

// RoleOf asks a server for its role.
func RoleOf(ctx context.Context, server querier.Querier) (role Role, err error) {
	err = server.QueryRowContext(ctx, "SELECT "+RoleColumns).Scan(&role.Server, &role.Writable)
	return role, err
}
