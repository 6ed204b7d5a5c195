package resolve

import (
	"context"
	"database/sql"
	"fmt"
)

// MariaDB can drop a branch from XA RECOVER while it is still prepared, and the
// decision must outlive that. So there each branch inserts a marker row, and a
// marker that is not committed shows an unfinished branch.

// MarkerStatements returns the statements that a branch must run before it is prepared.
func (r *Resolver) MarkerStatements(x XID) []string {
	if !r.view.Dialect.Transactions().MislaysBranches {
		return nil
	}
	return []string{x.record(branchMarker)}
}

// readMarkers lists the transactions that have a marker in a database, committed or not.
func readMarkers(ctx context.Context, conn *sql.Conn) ([]string, error) {
	return readGlobals(ctx, conn, sql.LevelReadUncommitted, fmt.Sprint("WHERE committed = ", branchMarker))
}
