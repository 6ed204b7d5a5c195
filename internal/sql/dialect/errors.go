package dialect

import (
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// SQLite's errors are told by their text, so that its driver is not linked.

// IsMissingTable reports that a statement named a table which does not exist.
func IsMissingTable(err error) bool { return is(err, "no such table", 1146) }

// IsUnknownColumn reports that a statement named a column which does not exist.
func IsUnknownColumn(err error) bool { return is(err, "no such column", 1054) }

// IsUnknownIndex reports an index hint that names none.
func IsUnknownIndex(err error) bool { return is(err, "", 1176) }

// IsColumnCount reports a UNION whose queries differ in their number of columns.
func IsColumnCount(err error) bool { return is(err, "", 1222) }

// IsMalformed reports a query that a server will not take as it is put together: for its syntax, the arms of a UNION, or its size.
func IsMalformed(err error) bool {
	return is(err, "", 1064, 1116, 1117, 1222, 1234, 1267, 1270, 1271, 1390)
}

// IsTimeLimit reports a statement that was killed, or that ran past the server's limit.
func IsTimeLimit(err error) bool { return is(err, "", 1317, 1969, 3024) }

// IsOutOfRange reports a number that its column cannot hold.
func IsOutOfRange(err error) bool { return is(err, "", 1264) }

// IsDuplicate reports a violated primary or unique key.
func IsDuplicate(err error) bool { return is(err, "UNIQUE constraint failed", 1062) }

// IsDenied reports a missing privilege.
func IsDenied(err error) bool { return is(err, "", 1044, 1142, 1227) }

// IsRecoverDenied reports the other way in which MySQL refuses XA RECOVER to a user without the privilege.
func IsRecoverDenied(err error) bool { return is(err, "", 1401) }

// IsSyntaxError reports that a server does not know a statement.
func IsSyntaxError(err error) bool { return is(err, "syntax error", 1064) }

// IsNewerThanSnapshot reports a read of a table that was built after the transaction's snapshot.
func IsNewerThanSnapshot(err error) bool { return is(err, "", 1412) }

// IsRolledBack reports an error after which MySQL or MariaDB has undone the whole transaction.
func IsRolledBack(err error) bool {
	return is(err, "",
		1020,       // the row has changed since the snapshot, under innodb_snapshot_isolation
		1180, 1181, // a storage engine failed to commit, or to roll back
		1206,             // the lock table is full
		1213,             // a deadlock, a failed Galera certification, or a forced abort
		1402, 1613, 1614, // XA_RBROLLBACK, XA_RBTIMEOUT and XA_RBDEADLOCK
		3101, // Group Replication has rolled it back
	)
}

// IsStatementError reports one of the everyday errors that undo their own statement and no more.
func IsStatementError(err error) bool {
	return is(err, "",
		1062, 1451, 1452, 3819, 4025, // a constraint
		1048, 1264, 1265, 1292, 1364, 1365, 1366, 1406, 1690, 3140, // a value
		1052, 1054, 1055, 1064, 1136, 1142, 1146, 1242, 1267, 1305, // the text
		1461, 1615, 1792, // a prepared statement; a write in a read-only transaction
	)
}

// IsTransient reports an answer that comes from other transactions or from the
// server's state at that moment, so that another try may succeed.
func IsTransient(err error) bool {
	conflict := is(err, "database is locked", 1020, 1205, 1213, 1402, 1613, 1614, 3101, 3572)
	// The table was rebuilt after the snapshot; too many connections, transactions or prepared statements.
	passing := is(err, "", 1412, 1615, 1040, 1203, 1637, 1461)
	demoted := is(err, "", 1836) || is(err, "", 1290) && strings.Contains(err.Error(), "read-only")
	return conflict || passing || demoted
}

// Deadlock returns the error that InnoDB gives to the victim of a deadlock.
func Deadlock() error {
	return serverError(1213, "40001", "Deadlock found when trying to get lock; try restarting transaction")
}

func serverError(number uint16, state, message string) error {
	return &mysql.MySQLError{Number: number, SQLState: [5]byte([]byte(state)), Message: message}
}

// IsDeadlock reports the error of Deadlock.
func IsDeadlock(err error) bool { return is(err, "", 1213) }

// IsInterrupted reports that KILL QUERY has ended a statement.
func IsInterrupted(err error) bool { return is(err, "", 1317) }

// IsUnknownThread reports that KILL found its thread gone.
func IsUnknownThread(err error) bool { return is(err, "", 1094) }

// IsLockTimeout reports that a wait for a row lock timed out.
func IsLockTimeout(err error) bool { return is(err, "", 1205) }

// IsTooManyPrepared reports that the server is at max_prepared_stmt_count.
func IsTooManyPrepared(err error) bool { return is(err, "", 1461) }

// IsDefinitionEvicted reports a prepared statement whose tables do not stay in table_definition_cache until it runs.
func IsDefinitionEvicted(err error) bool { return is(err, "", 1615) }

// IsUnknownSavepoint reports a savepoint that does not exist.
func IsUnknownSavepoint(err error) bool { return is(err, "", 1305) }

// IsUnknownBranch reports that an XA branch is over, or still belongs to a live connection.
func IsUnknownBranch(err error) bool { return is(err, "", 1397, 1402) }

// IsReadOnly reports the errors with which a read-only server refuses a write. Other options of the server give 1290 too.
func IsReadOnly(err error) bool { return is(err, "", 1290, 1836) }

// NeedsRowLogging reports a write that binlog_format=STATEMENT cannot log at the session's isolation level.
func NeedsRowLogging(err error) bool { return is(err, "", 1665) }

// IsUnavailable reports that a server turned a connection away for the time being. It is out of
// connections (1040, 1203, 1226), memory or threads (1041, 1135), lost the handshake (1043, 1158
// to 1161), has not joined its cluster (1047), or is in offline mode (3032).
func IsUnavailable(err error) bool {
	return is(err, "", 1040, 1041, 1043, 1047, 1135, 1158, 1159, 1160, 1161, 1203, 1226, 3032)
}

// IsUnknownSchema reports that a statement named a schema which does not exist. A user
// who could not see it if it did is denied access instead.
func IsUnknownSchema(err error) bool { return is(err, "", 1049) }

// IsAlreadyDone reports DDL that fails because the column or index that it adds is there, or the one that it drops is gone.
func IsAlreadyDone(err error) bool {
	return is(err, "already exists", 1060, 1061, 1091) || is(err, "duplicate column name") || is(err, "no such index")
}

// IsNullRefused reports a NULL for a column that takes none.
func IsNullRefused(err error) bool { return is(err, "NOT NULL constraint failed", 1048) }

// IsCheckFailed reports a row that breaks a CHECK constraint on a server.
func IsCheckFailed(err error) bool { return is(err, "", 3819, 4025) }

// IsDisconnect reports an error after which a connection is of no more use.
func IsDisconnect(err error) bool {
	return is(err, "", 1053, 1927, 3169, 4031) || errors.Is(err, driver.ErrBadConn) || errors.Is(err, mysql.ErrInvalidConn)
}

// IsFromServer reports that a MySQL server answered with err.
func IsFromServer(err error) bool {
	var server *mysql.MySQLError
	return errors.As(err, &server) && !IsDisconnect(err)
}

func is(err error, sqliteText string, mysqlNumbers ...uint16) bool {
	if err == nil {
		return false
	}
	var server *mysql.MySQLError
	if errors.As(err, &server) {
		return slices.Contains(mysqlNumbers, server.Number)
	}
	return sqliteText != "" && strings.Contains(err.Error(), sqliteText)
}
