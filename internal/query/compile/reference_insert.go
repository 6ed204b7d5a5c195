package compile

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// referenceInsert finds, after an INSERT into a reference table, the rows that it has written. A new row has the primary key that
// it was given, or the number that the server made. A row that an upsert has met has a new row's values in some unique key.
type referenceInsert struct {
	*insertion
	carry operator.Carry
	// meets is set if a row may be in the way with no error.
	meets bool
}

// listed accepts an INSERT whose VALUES show those keys.
func (r *referenceWrite) listed(copies index.Copies) (operator.Operator, error) {
	stmt, b := r.plan.Statement, copies.Blueprint
	in := referenceInsert{insertion: newInsertion(r.writing), carry: operator.Carry{Copies: copies}}
	in.source, in.meets = r.plan.Write.Targets[0], stmt.Ignore || stmt.Replace || !in.stmt.Upsert.Empty()
	if len(in.stmt.Rows) == 0 {
		return nil, operator.ErrDeclined
	}
	if err := in.findColumns(); err != nil {
		return nil, err
	}
	others := slices.DeleteFunc(slices.Clone(b.Keys), func(k dialect.BlueprintKey) bool { return k.Primary })
	// In a copy, one row's REPLACE pushes out what it did at home. Of several rows, a later one may have replaced it.
	if stmt.Replace && len(others) > 0 && len(in.stmt.Rows) > 1 {
		return nil, operator.ErrDeclined
	}
	assignments := r.assignments()
	if len(assignments) == 0 {
		others = nil
	}
	if !in.findNew(others == nil) || !in.findMet(others, assignments) {
		return nil, operator.ErrDeclined
	}
	var err error
	in.carry.Input, err = r.strategy()
	return in.carry, err
}

// findNew reads by the primary key. Unless its values are sure to be stored as given, a count must show that they were.
func (in *referenceInsert) findNew(mayCount bool) bool {
	b, rows := in.carry.Blueprint, in.stmt.Rows
	if column := b.Numbered(); column >= 0 && !slices.ContainsFunc(rows, func(row parse.Row) bool { return !in.leavesOut(row, column) }) {
		// Several rows could meet one another, and leave LAST_INSERT_ID() anywhere.
		reveals := len(rows) == 1 && slices.ContainsFunc(in.stmt.Updates, plan.IsRevealing)
		in.read(index.Statement{SQL: b.LastNumbered(in.carry.Table, len(rows))})
		return in.plan.Asks&classify.SetsInsertID == 0 || reveals
	}
	known, exact := in.findBy(b.PrimaryKey(), b.ByPrimaryKey(in.carry.Table, b.PrimaryKey()))
	if !exact {
		in.carry.Expected = len(rows)
	}
	return known && (exact || mayCount)
}

// findMet reads by the other unique keys. An assignment may give a key's column no other value than the new row's.
func (in *referenceInsert) findMet(others []dialect.BlueprintKey, assignments []parse.Assignment) bool {
	b := in.carry.Blueprint
	for _, a := range assignments {
		isNew := in.isNewValue(a)
		if assigns(a, b, b.PrimaryKey()) && (!isNew || len(others) > 0) || assigns(a, b, b.ReadBy(others...)) && !isNew {
			return false
		}
	}
	for _, key := range others {
		columns := b.WholeColumns(key)
		if _, exact := in.findBy(columns, b.Select(sqltext.Quote(in.carry.Table)+" AS _a", b.PrimaryKey())); columns == nil || !exact {
			return false
		}
	}
	return true
}

func (in *referenceInsert) isNewValue(a parse.Assignment) bool {
	value := a.Value.Bare()
	if plan.IsNewValue(value) {
		return isColumn(value.Args[0], a.Column.Name)
	}
	alias := in.stmt.RowAlias
	return isColumn(value, a.Column.Name) && alias != "" && strings.EqualFold(value.Qualifier, alias)
}

// value is what a row gives a column, if that is a literal or an argument.
func (in *referenceInsert) value(row parse.Row, column int) (driver.Value, bool) {
	if i := in.position(in.carry.Blueprint.Columns[column].Name); i >= 0 {
		return in.router(route.Inputs{}).Value(row.Values[i])
	}
	return nil, false
}

func (in *referenceInsert) leavesOut(row parse.Row, column int) bool {
	i := in.position(in.carry.Blueprint.Columns[column].Name)
	v, known := in.value(row, column)
	return i < 0 && !slices.ContainsFunc(in.columns, dialect.NamesRowID) || i >= 0 && row.Values[i].Kind == parse.Default || known && v == nil
}

// findBy adds reads of the rows that have a new row's values in some columns. Exact is set if those are sure to be stored as given.
func (in *referenceInsert) findBy(columns []int, query string) (known, exact bool) {
	const rowsAtOnce = 200
	b := in.carry.Blueprint
	exact = true
	for rows := range slices.Chunk(in.stmt.Rows, rowsAtOnce) {
		var st index.Statement
		var conditions []string
		for _, row := range rows {
			var equal []string
			for _, column := range columns {
				v, known := in.value(row, column)
				// A number that the server makes would not be found, and a row that has 0 would be taken for it.
				if n, _ := catalog.Integer(v); !known || column == b.Numbered() && n == 0 {
					return false, false
				}
				var converted string
				if !in.dialect.SQLite {
					converted = dialect.InCharset(b.Columns[column].Type.Collation, v)
				}
				equal = append(equal, sqltext.Quote(b.Columns[column].Name)+" = "+cmp.Or(converted, "?"))
				st.Args, exact = append(st.Args, v), exact && v != nil && (in.dialect.SQLite || storesAsGiven(b.Columns[column].Type, v))
			}
			conditions = append(conditions, strings.Join(equal, " AND "))
		}
		st.SQL = query + " WHERE " + strings.Join(conditions, " OR ")
		in.read(st)
	}
	return true, exact
}

// read locks rows that are sure to be there, which leaves the snapshot to the user's first read. Others' gaps it must not lock.
func (in *referenceInsert) read(st index.Statement) {
	if !in.meets {
		st.SQL, st.Locks = st.SQL+" "+in.dialect.Locks().UpdateLock(), true
	}
	in.carry.After = append(in.carry.After, st)
}

// storesAsGiven accepts an integer or a text that fits its column in any sql_mode.
func storesAsGiven(t dialect.Type, v driver.Value) bool {
	switch v := v.(type) {
	case int64:
		bits := dialect.IntegerBits[strings.ToLower(strings.TrimPrefix(t.Name, "UNSIGNED "))]
		return bits > 0 && v >= 0 && v>>(bits-1) == 0
	case string:
		var size int
		_, declared, _ := strings.Cut(t.Declared, "(")
		_, err := fmt.Sscanf(declared, "%d)", &size)
		return err == nil && t.Is("CHAR", "VARCHAR") && v != "" && len(v) <= size && !strings.HasSuffix(v, " ") &&
			(catalog.IsPrintableASCII(v) || strings.HasPrefix(t.Collation, "utf8mb4_") && strings.ToValidUTF8(v, "") == v)
	}
	return false
}
