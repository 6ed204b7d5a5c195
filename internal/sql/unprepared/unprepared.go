// Package unprepared sends a statement as text, with its arguments as literals, when a MySQL or MariaDB
// server cannot run it prepared. That happens at max_prepared_stmt_count (error 1461), and when the
// statement's tables fall out of table_definition_cache between its preparation and its execution (1615).
//
//	SELECT n FROM t WHERE id = ? AND name = ?     with 7 and "it's"
//	SELECT n FROM t WHERE id = 7 AND name = 'it''s'
package unprepared

import (
	"context"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Conn is what a driver's connection must be able to do.
type Conn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
}

// Stmt stands in for a prepared statement.
type Stmt struct {
	Conn   Conn
	Syntax sqltext.Syntax
	SQL    string
	// Cause is the server's error. It is returned where text would not give the same result.
	Cause error
}

// ExecContext implements driver.StmtExecContext.
func (s Stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	text, err := s.text(ctx, args)
	if err != nil {
		return nil, err
	}
	return s.Conn.ExecContext(ctx, text, nil)
}

// QueryContext implements driver.StmtQueryContext.
func (s Stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	text, err := s.text(ctx, args)
	if err != nil {
		return nil, err
	}
	rows, err := s.Conn.QueryContext(ctx, text, nil)
	if typed, ok := rows.(driver.RowsColumnTypeDatabaseTypeName); ok && err == nil {
		for i := range rows.Columns() {
			if typed.ColumnTypeDatabaseTypeName(i) == "FLOAT" { // of which text has only six digits
				return nil, errors.Join(s.Cause, rows.Close())
			}
		}
	}
	return rows, err
}

// Close implements driver.Stmt.
func (Stmt) Close() error { return nil }

// NumInput implements driver.Stmt.
func (Stmt) NumInput() int { return -1 }

// Exec implements driver.Stmt. Callers use ExecContext.
func (s Stmt) Exec([]driver.Value) (driver.Result, error) { return nil, s.Cause }

// Query implements driver.Stmt. Callers use QueryContext.
func (s Stmt) Query([]driver.Value) (driver.Rows, error) { return nil, s.Cause }

func (s Stmt) text(ctx context.Context, args []driver.NamedValue) (string, error) {
	var (
		out    strings.Builder
		copied int
	)
	lexer := sqltext.NewLexer(s.Syntax, s.SQL)
	for t := lexer.Next(); t.Kind != sqltext.End; t = lexer.Next() {
		if t.Kind != sqltext.Param {
			continue
		}
		if len(args) == 0 {
			return "", s.Cause
		}
		literal, err := s.literal(ctx, args[0].Value)
		if err != nil {
			return "", err
		}
		out.WriteString(s.SQL[copied:t.Start] + " " + literal + " ")
		args, copied = args[1:], t.End()
	}
	if len(args) > 0 {
		return "", s.Cause
	}
	return out.String() + s.SQL[copied:], nil
}

func (s Stmt) literal(ctx context.Context, value driver.Value) (string, error) {
	switch v := value.(type) {
	case nil:
		return "NULL", nil
	case int64, uint64, bool:
		return fmt.Sprint(v), nil
	case float64:
		return strconv.FormatFloat(v, 'e', -1, 64), nil
	case string:
		return s.quote(v), nil
	case []byte:
		if v == nil {
			return "NULL", nil
		}
		return s.quote(string(v)), nil
	case time.Time:
		return s.timeLiteral(ctx, v)
	}
	return "", s.Cause
}

func (s Stmt) quote(text string) string {
	if !utf8.ValidString(text) {
		return "X'" + hex.EncodeToString([]byte(text)) + "'"
	}
	if !s.Syntax.NoBackslashEscapes {
		text = strings.ReplaceAll(text, `\`, `\\`)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}

// timeLiteral has the server repeat a time, since only the driver knows in which zone it sends one.
func (s Stmt) timeLiteral(ctx context.Context, t time.Time) (string, error) {
	stmt, err := s.Conn.PrepareContext(ctx, "SELECT CONCAT(?) LIMIT 1")
	if err != nil {
		return "", err
	}
	defer stmt.Close()
	queryer, ok := stmt.(driver.StmtQueryContext)
	if !ok {
		return "", s.Cause
	}
	rows, err := queryer.QueryContext(ctx, []driver.NamedValue{{Ordinal: 1, Value: t}})
	if err != nil {
		return "", err
	}
	defer rows.Close()
	row := make([]driver.Value, 1)
	err = rows.Next(row)
	return s.quote(fmt.Sprintf("%s", row[0])), err
}

// AtLimit returns a connection that sends its statements as text while its server will prepare no more.
func AtLimit(conn driver.Conn, syntax sqltext.Syntax) driver.Conn {
	if able, ok := conn.(Conn); ok {
		return atLimit{able, syntax}
	}
	return conn
}

// Bare is the driver's own connection within one that may be from AtLimit.
func Bare(conn driver.Conn) driver.Conn {
	if c, ok := conn.(atLimit); ok {
		return c.Conn
	}
	return conn
}

type atLimit struct {
	Conn
	syntax sqltext.Syntax
}

func (c atLimit) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	stmt, err := c.Conn.PrepareContext(ctx, query)
	if dialect.IsTooManyPrepared(err) {
		return Stmt{c.Conn, c.syntax, query, err}, nil
	}
	return stmt, err
}

func (c atLimit) Ping(ctx context.Context) error {
	if pinger, ok := c.Conn.(driver.Pinger); ok {
		return pinger.Ping(ctx)
	}
	return nil
}

func (c atLimit) IsValid() bool {
	validator, ok := c.Conn.(driver.Validator)
	return !ok || validator.IsValid()
}

func (c atLimit) CheckNamedValue(arg *driver.NamedValue) error {
	if checker, ok := c.Conn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(arg)
	}
	return driver.ErrSkip
}
