package dialect

import "fmt"

// DatabaseLock is a statement that changes nothing, but takes the write lock of a whole database.
// It stands in for locking reads, and is empty where there are such.
func (d Locks) DatabaseLock() string { return d.pick("", "DELETE FROM snowshard_identity WHERE 0") }

// HintsIndexes reports whether a table takes FORCE INDEX (PRIMARY).
func (d Dialect) HintsIndexes() bool { return !d.SQLite }

// NullSafeEqual is the operator under which NULL equals NULL.
func (d Dialect) NullSafeEqual() string { return d.pick("<=>", "IS") }

// KeepDuplicate ends an INSERT that locks a row which is in its way, and leaves it as it is. Column is any of the table's.
func (d Dialect) KeepDuplicate(column string) string {
	return d.pick(" ON DUPLICATE KEY UPDATE "+column+" = "+column, " ON CONFLICT DO NOTHING")
}

// DeleteSome deletes up to limit of the rows of a quoted table that meet a condition.
func (d Dialect) DeleteSome(table, condition string, limit int) string {
	rows := fmt.Sprintf(" FROM %s WHERE %s LIMIT %d", table, condition, limit)
	return d.pick("DELETE"+rows, "DELETE FROM "+table+" WHERE rowid IN (SELECT rowid"+rows+")")
}
