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
	const name, column, collation, prefix, kind = 2, 4, 5, 7, 10 // as SHOW INDEX has them
	var rows [][]string
	if d.SQLite {
		rows, err = Texts(ctx, q, `SELECT -1, 0, 'PRIMARY', 0, name, 'BINARY', 0, 0, 0, 0, '' FROM pragma_table_info(?1)
				WHERE pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?1) WHERE origin = 'pk')
			UNION ALL SELECT l.seq, 0, l.name, i.seqno, i.name, upper(i.coll), 0, 0, 0, 0, ''
				FROM pragma_index_list(?1) l, pragma_index_xinfo(l.name) i WHERE l."unique" AND i.key ORDER BY 1, 4`, table)
	} else {
		rows, err = Texts(ctx, q, "SHOW INDEX FROM "+sqltext.Quote(table)+" WHERE Non_unique = 0")
	}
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
	return uniques, err
}
