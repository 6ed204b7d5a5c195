package dialect

import "strings"

// ServerName is an expression for a word that tells a server from every other.
func (d Status) ServerName() string {
	own := "@@server_uuid"
	if d.MariaDB {
		own = "@@server_id, @@datadir"
	}
	return "HEX(CONCAT_WS('/', " + own + ", @@hostname, @@port))"
}

// PreparedCount is a query for one text: how many statements all clients have prepared on a server, and how many it allows.
func (d Status) PreparedCount() string {
	schema := "performance_schema" // whose status tables work even when it is off, and need no privilege
	if d.MariaDB {
		schema = "information_schema"
	}
	return "SELECT CONCAT(VARIABLE_VALUE, ' ', @@max_prepared_stmt_count) FROM " + schema +
		".global_status WHERE VARIABLE_NAME = 'Prepared_stmt_count' LIMIT 1"
}

// FindFunction and FindView are queries for whether a stored function or a view exists.
// Their arguments are its schema, which is empty for the connection's own, and its name.
const (
	FindFunction = "SELECT COUNT(*) > 0 FROM information_schema.ROUTINES " +
		"WHERE ROUTINE_SCHEMA = COALESCE(NULLIF(?, ''), DATABASE()) AND ROUTINE_NAME = ?"
	FindView = "SELECT COUNT(*) > 0 FROM information_schema.VIEWS " +
		"WHERE TABLE_SCHEMA = COALESCE(NULLIF(?, ''), DATABASE()) AND TABLE_NAME = ?"
)

// FindWritingFunction gives a row if one of n stored functions, each named as for FindFunction, changes tables. A server does not
// hold a function to what it declares, so its text counts too, where the user may see that. INSERT( and REPLACE( are functions.
func FindWritingFunction(n int) string {
	const one = "(SELECT 1 FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = COALESCE(NULLIF(?, ''), DATABASE()) AND ROUTINE_NAME = ? " +
		"AND (SQL_DATA_ACCESS = 'MODIFIES SQL DATA' OR " +
		"UPPER(ROUTINE_DEFINITION) REGEXP '(^|[^[:alnum:]_])(INSERT|REPLACE|UPDATE|DELETE|CALL)[[:space:]]+[^([:space:]]'))"
	return strings.Repeat(one+" UNION ALL ", n-1) + one + " LIMIT 1"
}
