package dialect

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"strings"
)

// SHOW CREATE TABLE depends on the session. Under sql_mode=ANSI it leaves out a table's
// options, it escapes with backslashes even where they will not be read so, and it gives a
// TIMESTAMP's default in the session's zone. So definitions are printed and run under these settings.
var printing = [][2]string{
	{"sql_mode", "'ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'"},
	{"time_zone", "'+00:00'"},
	{"character_set_client", "'utf8mb4'"},
	{"character_set_results", "'utf8mb4'"},
	{"collation_connection", "'utf8mb4_general_ci'"},
	{"sql_quote_show_create", "1"},
	{"explicit_defaults_for_timestamp", "1"},
}

// Printed is the dialect in which Definition's text is written.
func (d Dialect) Printed() Dialect {
	if !d.SQLite {
		d.Syntax = d.WithMode("")
	}
	return d
}

// ExecPrinted runs statements that came from Definition, whatever the session's settings.
func (d DDL) ExecPrinted(ctx context.Context, q Querier, statements []string) error {
	return d.whilePrinting(ctx, q, func(q Querier) error {
		for _, statement := range statements {
			if _, err := q.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
		return nil
	})
}

// whilePrinting runs work on one connection, and gives that its own settings back afterwards.
func (d DDL) whilePrinting(ctx context.Context, q Querier, work func(Querier) error) error {
	if d.SQLite {
		return work(q)
	}
	if pool, ok := q.(*sql.DB); ok {
		conn, err := pool.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		q = conn
	}
	var set, restore []string
	for _, setting := range printing {
		name := setting[0]
		// Before 10.10, MariaDB's is not a session variable.
		if name != "explicit_defaults_for_timestamp" || !d.MariaDB || d.Version >= 101000 {
			set = append(set, "@snowshard_"+name+" = @@"+name, name+" = "+setting[1])
			restore = append(restore, name+" = @snowshard_"+name)
		}
	}
	if _, err := q.ExecContext(ctx, "SET "+strings.Join(set, ", ")); err != nil {
		return err
	}
	err := work(q)
	if _, failed := q.ExecContext(ctx, "SET "+strings.Join(restore, ", ")); failed != nil {
		// The connection must not serve again with these settings.
		if conn, ok := q.(*sql.Conn); ok {
			_ = conn.Raw(func(any) error { return driver.ErrBadConn })
		}
		return cmp.Or(err, failed)
	}
	return err
}
