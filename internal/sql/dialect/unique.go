package dialect

import (
	"context"
	"strconv"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Unique is a primary key or a unique index.
type Unique struct {
	Name  string
	Parts []KeyPart
	// Hashed is set for MariaDB's index on values that are too long for a key.
	Hashed bool
}

// KeyPart is one column of an index.
type KeyPart struct {
	// Column is empty for an expression.
	Column string
	Prefix int
	// Collation is SQLite's, where an index may have its own.
	Collation string
}

// Uniques returns a table's primary key and unique indexes, in the order in which the server checks them.
func (d DDL) Uniques(ctx context.Context, q Querier, table string) (uniques []Unique, err error) {
	var rows [][]string
	if d.SQLite {
		rows, err = Texts(ctx, q, `SELECT -1, 0, 'PRIMARY', 0, name, 'BINARY', 0, 0, 0, 0, '' FROM pragma_table_info(?1)
				WHERE pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?1) WHERE origin = 'pk')
			UNION ALL SELECT l.seq, 0, l.name, i.seqno, i.name, upper(i.coll), 0, 0, 0, 0, ''
				FROM pragma_index_list(?1) l, pragma_index_xinfo(l.name) i WHERE l."unique" AND i.key ORDER BY 1, 4`, table)
	} else {
		rows, err = Texts(ctx, q, "SHOW INDEX FROM "+sqltext.Quote(table)+" WHERE Non_unique = 0")
	}
	return d.readIndexes(rows), err
}

// GlobalComment is the comment that makes a plain index global.
const GlobalComment = "global"

// EndGlobalIndex closes the list of such an index's columns. SQLite has no COMMENT, but keeps the text of the list.
func (d DDL) EndGlobalIndex() string {
	return d.pick(") COMMENT '"+GlobalComment+"'", " /* "+GlobalComment+" */)")
}

// GlobalIndexes describes a table's plain indexes that are global, as Uniques would.
func (d DDL) GlobalIndexes(ctx context.Context, q Querier, table string) (indexes []Unique, err error) {
	var rows [][]string
	if d.SQLite {
		rows, err = Texts(ctx, q, `SELECT l.seq, 0, l.name, i.seqno, i.name, upper(i.coll), 0, 0, 0, 0, ''
			FROM pragma_index_list(?1) l, pragma_index_xinfo(l.name) i, sqlite_master m
			WHERE NOT l."unique" AND i.key AND m.name = l.name AND m.sql LIKE '%/* `+GlobalComment+` */%' ORDER BY 3, 4`, table)
	} else {
		rows, err = Texts(ctx, q, "SHOW INDEX FROM "+sqltext.Quote(table)+" WHERE Non_unique = 1 AND Index_type = 'BTREE' "+
			"AND LOWER(Index_comment) = '"+GlobalComment+"'")
	}
	return d.readIndexes(rows), err
}

// DigestType declares a column for 16 bytes, which SQLite takes in hexadecimal.
func (d DDL) DigestType() string { return d.pick("BINARY(16)", "TEXT") }

func (d DDL) readIndexes(rows [][]string) (uniques []Unique) {
	const name, column, collation, prefix, kind = 2, 4, 5, 7, 10 // as SHOW INDEX has them
	for i, row := range rows {
		if i == 0 || rows[i-1][name] != row[name] {
			uniques = append(uniques, Unique{Name: row[name], Hashed: row[kind] == "HASH"})
		}
		part := KeyPart{Column: row[column]}
		part.Prefix, _ = strconv.Atoi(row[prefix]) // 0 for the whole column
		if d.SQLite {
			part.Collation = row[collation]
		}
		last := &uniques[len(uniques)-1]
		last.Parts = append(last.Parts, part)
	}
	return uniques
}
