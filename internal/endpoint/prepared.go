package endpoint

import (
	"database/sql/driver"
	"math"
	"reflect"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/stmt"

	"github.com/snowshard/snowshard/internal/endpoint/wall"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/txn/textual"
)

// preparedStatements are a client's. Each is only its text, and holds nothing on a server.
type preparedStatements struct {
	// byHandle is by the library's handle, whose type is how it is told a statement's columns.
	byHandle map[*stmt.PreparedStmt]classify.Statement
	// These count bytes.
	text, longData int
}

// addLongData reports whether what has been sent ahead of an execution is within the limit.
func (p *preparedStatements) addLongData(bytes int) bool {
	p.longData += bytes
	return p.longData <= maxPacket
}

func (c *client) HandleStmtPrepare(text string) (params, columns int, handle any, err error) {
	p := &c.prepared
	if len(p.byHandle) >= maxPrepared || p.text+len(text) > maxPacket {
		return 0, 0, nil, newError(mysql.ER_MAX_PREPARED_STMT_COUNT_REACHED,
			"a connection keeps at most %d prepared statements, of %d MiB together; close some", maxPrepared, maxPacket>>20)
	}
	statements, err := c.split(text, false)
	if err != nil {
		return 0, 0, nil, err
	}
	ctx, err := c.start()
	if err != nil {
		return 0, 0, nil, err
	}
	st, described := statements[0], &stmt.PreparedStmt{}
	admitted, err := c.admit(st)
	params = wall.Params(st.Tokens)
	switch {
	case err != nil:
		return 0, 0, nil, asProtocolError(err)
	case params > math.MaxUint16:
		return 0, 0, nil, mysql.NewDefaultError(mysql.ER_PS_MANY_PARAM)
	case st.At(0).Is("LOAD"):
		return 0, 0, nil, mysql.NewDefaultError(mysql.ER_UNSUPPORTED_PS)
	}
	for _, field := range c.fields(c.endpoint.describeOnce(ctx, admitted)) {
		described.RawColumnFields = append(described.RawColumnFields, field.Dump())
	}
	if p.byHandle == nil {
		p.byHandle = map[*stmt.PreparedStmt]classify.Statement{}
	}
	p.byHandle[described] = st
	p.text += len(st.Text)
	return params, len(described.RawColumnFields), described, nil
}

func (c *client) HandleStmtExecute(handle any, _ string, values []any) (*mysql.Result, error) {
	c.prepared.longData = 0
	st := textual.Statement{Statement: c.prepared.byHandle[handle.(*stmt.PreparedStmt)], Prepared: true}
	st.Args = make([]driver.NamedValue, len(values))
	for i, value := range values {
		value, err := argument(value)
		if err != nil {
			return nil, newError(mysql.ER_WRONG_ARGUMENTS, "argument %d: %v", i+1, err)
		}
		st.Args[i] = driver.NamedValue{Ordinal: i + 1, Value: value}
	}
	ctx, err := c.start()
	if err != nil {
		return nil, err
	}
	return c.run(ctx, st)
}

func (c *client) HandleStmtClose(handle any) error {
	described := handle.(*stmt.PreparedStmt)
	c.prepared.text -= len(c.prepared.byHandle[described].Text)
	delete(c.prepared.byHandle, described)
	return nil
}

// argument turns a value as the library has read it into one for the driver.
func argument(value any) (driver.Value, error) {
	if typed, ok := value.(mysql.TypedBytes); ok {
		switch typed.Type {
		case mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_NEWDATE:
			return dateText(typed.Bytes, false)
		case mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
			return dateText(typed.Bytes, true)
		case mysql.MYSQL_TYPE_TIME:
			return timeText(typed.Bytes)
		case mysql.MYSQL_TYPE_TINY_BLOB, mysql.MYSQL_TYPE_MEDIUM_BLOB, mysql.MYSQL_TYPE_LONG_BLOB, mysql.MYSQL_TYPE_BLOB:
			return append([]byte{}, typed.Bytes...), nil // which is not nil, and so not NULL
		}
		return string(typed.Bytes), nil
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return v.Int(), nil
	case v.CanUint() && v.Uint() <= math.MaxInt64:
		return int64(v.Uint()), nil
	case v.CanFloat():
		return v.Float(), nil
	}
	return value, nil
}
