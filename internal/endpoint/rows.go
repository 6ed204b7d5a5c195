package endpoint

import (
	"database/sql/driver"
	"errors"
	"io"
	"math"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// sendRows sends a result as its rows arrive, and returns what ends it.
func (c *client) sendRows(rows session.Rows, binary bool) (*mysql.Result, error) {
	result := &mysql.Result{Resultset: &mysql.Resultset{Fields: c.fields(describe.ColumnsOf(rows)), Streaming: mysql.StreamingSelect}}
	row := make([]driver.Value, len(result.Fields))
	// An error that comes before any row is the whole answer.
	err := rows.Next(row)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := c.conn.WriteValue(result); err != nil {
		return nil, err
	}
	encode, packet := appendTextRow, c.packet
	if binary {
		encode = appendBinaryRow
	}
	for ; err == nil; err = rows.Next(row) {
		packet, err = encode(append(packet[:0], 0, 0, 0, 0), result.Fields, row) // after room for the header
		if err != nil {
			return nil, err
		}
		if err := c.conn.WritePacket(packet); err != nil {
			c.disconnect() // which stops the statement, where closing the rows would read them all
			return nil, err
		}
	}
	if cap(packet) <= 4<<10 {
		c.packet = packet
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	result.StreamingDone = true
	return result, nil
}

// wireType is how the protocol says a type. The driver keeps a column's length to itself, so that is the type's greatest.
type wireType struct {
	code   byte
	flags  uint16
	length uint32
	text   bool
}

const (
	blob            = mysql.BLOB_FLAG | mysql.BINARY_FLAG
	binaryCollation = 63
	// anyDecimals is the scale of a FLOAT or DOUBLE that has none.
	anyDecimals = 31
)

// wireTypes are by the driver's names.
var wireTypes = map[string]wireType{
	"TINYINT":    {mysql.MYSQL_TYPE_TINY, mysql.NUM_FLAG, 4, false},
	"SMALLINT":   {mysql.MYSQL_TYPE_SHORT, mysql.NUM_FLAG, 6, false},
	"MEDIUMINT":  {mysql.MYSQL_TYPE_INT24, mysql.NUM_FLAG, 9, false},
	"INT":        {mysql.MYSQL_TYPE_LONG, mysql.NUM_FLAG, 11, false},
	"BIGINT":     {mysql.MYSQL_TYPE_LONGLONG, mysql.NUM_FLAG, 20, false},
	"YEAR":       {mysql.MYSQL_TYPE_YEAR, mysql.NUM_FLAG | mysql.UNSIGNED_FLAG | mysql.ZEROFILL_FLAG, 4, false},
	"FLOAT":      {mysql.MYSQL_TYPE_FLOAT, mysql.NUM_FLAG, 12, false},
	"DOUBLE":     {mysql.MYSQL_TYPE_DOUBLE, mysql.NUM_FLAG, 22, false},
	"DECIMAL":    {mysql.MYSQL_TYPE_NEWDECIMAL, mysql.NUM_FLAG, 0, false},
	"BIT":        {mysql.MYSQL_TYPE_BIT, mysql.UNSIGNED_FLAG, 64, false},
	"DATE":       {mysql.MYSQL_TYPE_DATE, mysql.BINARY_FLAG, 10, false},
	"TIME":       {mysql.MYSQL_TYPE_TIME, mysql.BINARY_FLAG, 10, false},
	"DATETIME":   {mysql.MYSQL_TYPE_DATETIME, mysql.BINARY_FLAG, 19, false},
	"TIMESTAMP":  {mysql.MYSQL_TYPE_TIMESTAMP, mysql.BINARY_FLAG, 19, false},
	"CHAR":       {mysql.MYSQL_TYPE_STRING, 0, 4 * 255, true},
	"BINARY":     {mysql.MYSQL_TYPE_STRING, mysql.BINARY_FLAG, 255, false},
	"ENUM":       {mysql.MYSQL_TYPE_STRING, mysql.ENUM_FLAG, 4 * 255, true},
	"SET":        {mysql.MYSQL_TYPE_STRING, mysql.SET_FLAG, 65532, true},
	"VARCHAR":    {mysql.MYSQL_TYPE_VAR_STRING, 0, 65532, true},
	"VARBINARY":  {mysql.MYSQL_TYPE_VAR_STRING, mysql.BINARY_FLAG, 65535, false},
	"TINYTEXT":   {mysql.MYSQL_TYPE_TINY_BLOB, mysql.BLOB_FLAG, 4 * 255, true},
	"TINYBLOB":   {mysql.MYSQL_TYPE_TINY_BLOB, blob, 255, false},
	"TEXT":       {mysql.MYSQL_TYPE_BLOB, mysql.BLOB_FLAG, math.MaxUint32, true},
	"BLOB":       {mysql.MYSQL_TYPE_BLOB, blob, math.MaxUint32, false},
	"MEDIUMTEXT": {mysql.MYSQL_TYPE_MEDIUM_BLOB, mysql.BLOB_FLAG, 4 * (1<<24 - 1), true},
	"MEDIUMBLOB": {mysql.MYSQL_TYPE_MEDIUM_BLOB, blob, 1<<24 - 1, false},
	"LONGTEXT":   {mysql.MYSQL_TYPE_LONG_BLOB, mysql.BLOB_FLAG, math.MaxUint32, true},
	"LONGBLOB":   {mysql.MYSQL_TYPE_LONG_BLOB, blob, math.MaxUint32, false},
	"JSON":       {mysql.MYSQL_TYPE_JSON, blob, math.MaxUint32, false},
	"GEOMETRY":   {mysql.MYSQL_TYPE_GEOMETRY, blob, math.MaxUint32, false},
	"VECTOR":     {mysql.MYSQL_TYPE_VECTOR, blob, 65532, false},
	"NULL":       {mysql.MYSQL_TYPE_NULL, mysql.BINARY_FLAG, 0, false},
}

func (c *client) fields(columns []describe.Column) []*mysql.Field {
	collation := c.endpoint.collations.of(c.session.Charsets().Results)
	fields, all := make([]*mysql.Field, len(columns)), make([]mysql.Field, len(columns))
	for i, column := range columns {
		all[i] = fieldOf(column, collation)
		fields[i] = &all[i]
	}
	return fields
}

func fieldOf(column describe.Column, collation uint16) mysql.Field {
	name, unsigned := strings.CutPrefix(column.TypeName, "UNSIGNED ")
	t, known := wireTypes[name]
	if !known {
		t = wireTypes["VARCHAR"]
	}
	field := mysql.Field{Name: []byte(column.Name), Type: t.code, Flag: t.flags, ColumnLength: t.length, Charset: binaryCollation}
	if t.text {
		field.Charset = collation
	}
	if unsigned {
		field.Flag |= mysql.UNSIGNED_FLAG
	}
	if column.HasNullable && !column.Nullable {
		field.Flag |= mysql.NOT_NULL_FLAG
	}
	if name == "DECIMAL" {
		field.ColumnLength = uint32(column.Precision + 1 + min(column.Scale, 1)) // with its sign and point
	}
	field.Decimal = uint8(min(column.Scale, anyDecimals))
	if column.Scale > 0 && (name == "TIME" || name == "DATETIME" || name == "TIMESTAMP") {
		field.ColumnLength += 1 + uint32(field.Decimal)
	}
	return field
}
