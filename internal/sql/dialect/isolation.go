package dialect

import "database/sql"

// IsolationQuery reads the name of the session's level.
func (d Dialect) IsolationQuery() string {
	if d.product().hasVariable("transaction_isolation") {
		return "SELECT CAST(@@transaction_isolation AS BINARY) LIMIT 1"
	}
	return "SELECT CAST(@@tx_isolation AS BINARY) LIMIT 1"
}

// IsolationNamed returns the level that a server calls by a name.
func IsolationNamed(name string) sql.IsolationLevel {
	switch name {
	case "READ-UNCOMMITTED":
		return sql.LevelReadUncommitted
	case "READ-COMMITTED":
		return sql.LevelReadCommitted
	case "SERIALIZABLE":
		return sql.LevelSerializable
	}
	return sql.LevelRepeatableRead
}
