package endpoint

import (
	"context"
	"database/sql/driver"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/snowshard/snowshard/internal/endpoint/wall"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/session"
	"github.com/snowshard/snowshard/internal/txn/textual"
)

// HandleQuery runs the statements of a text up to the first error. The library sends the answer that it returns.
func (c *client) HandleQuery(text string) (*mysql.Result, error) {
	statements, err := c.split(text, c.severalStatements)
	if err != nil {
		return nil, err
	}
	ctx, err := c.start()
	if err != nil {
		return nil, err
	}
	last := len(statements) - 1
	for _, st := range statements[:last] {
		answer, err := c.run(ctx, textual.Statement{Statement: st})
		if err == nil {
			err = c.sendBeforeMore(answer)
		}
		if err != nil {
			return nil, err
		}
	}
	return c.run(ctx, textual.Statement{Statement: statements[last]})
}

func (c *client) split(text string, several bool) ([]classify.Statement, error) {
	syntax := c.endpoint.wall.Dialect.Syntax
	statements := classify.Split(syntax, text)
	switch {
	case len(statements) > 1 && !several:
		return nil, newError(mysql.ER_PARSE_ERROR, "the text holds several statements; send them one by one, or allow several in the client")
	case len(statements) > 0:
		return statements, nil
	case len(sqltext.Tokens(syntax, text+"\n")) == 0 && len(text) > 1:
		return []classify.Statement{{}}, nil // a dump has comments for other versions
	}
	return nil, mysql.NewDefaultError(mysql.ER_EMPTY_QUERY)
}

func (c *client) sendBeforeMore(answer *mysql.Result) error {
	c.conn.SetStatus(mysql.SERVER_MORE_RESULTS_EXISTS)
	defer c.conn.UnsetStatus(mysql.SERVER_MORE_RESULTS_EXISTS)
	return c.conn.WriteValue(answer)
}

func (c *client) admit(st classify.Statement) (classify.Statement, error) {
	return c.endpoint.wall.Admit(st, wall.Client{Writes: c.user.Write, Charset: c.session.Charsets().Client})
}

// run sends all of a statement's answer but the last packet, which it returns.
func (c *client) run(ctx context.Context, st textual.Statement) (answer *mysql.Result, err error) {
	if len(st.Tokens) == 0 {
		return nil, nil
	}
	defer c.noteStatus()
	st.Statement, err = c.admit(st.Statement)
	if err != nil {
		return nil, asProtocolError(err)
	}
	var result driver.Result
	switch {
	case st.At(0).Is("KILL"):
		return nil, c.kill(st.Statement)
	case st.At(0).Is("LOAD"):
		result, err = c.load(ctx, st)
	default:
		result, err = c.session.Run(ctx, st, func(rows session.Rows) (err error) {
			c.noteStatus()
			if answer != nil {
				if err := c.sendBeforeMore(answer); err != nil {
					return err
				}
			}
			answer, err = c.sendRows(rows, st.Prepared)
			return err
		})
	}
	if err == nil && answer != nil && st.At(0).Is("CALL") { // which ends with an answer of its own
		answer, err = nil, c.sendBeforeMore(answer)
	}
	switch {
	case err != nil:
		failure := c.protocolError(ctx, st.Statement, err)
		if failure.Code == mysql.ER_LOCK_DEADLOCK {
			c.session.Rollback(c.life)
		}
		return nil, failure
	case answer != nil:
		return answer, nil
	}
	affected, _ := result.RowsAffected()
	id, _ := result.LastInsertId() // 0 where the IDs do not count up from it
	return &mysql.Result{AffectedRows: uint64(affected), InsertId: uint64(id)}, nil
}

// HandleFieldList is how the mysql client completes the names of columns.
func (c *client) HandleFieldList(table, _ string) (fields []*mysql.Field, err error) {
	ctx, err := c.start()
	if err != nil {
		return nil, err
	}
	var columns []describe.Column
	st, err := c.admit(classify.One(c.endpoint.wall.Dialect.Syntax, "SELECT * FROM "+sqltext.Quote(table)))
	if err == nil {
		columns, err = c.endpoint.describe(ctx, st)
	}
	fields = c.fields(columns)
	for _, field := range fields {
		field.Table = []byte(table)
		field.Data = append(field.Dump(), null) // its default
	}
	return fields, asProtocolError(err)
}
