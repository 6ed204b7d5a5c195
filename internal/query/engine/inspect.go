package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"reflect"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/dictionary"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// inspect runs a statement that asks about tables or plans, so that it sees logical tables.
func (e *Engine) inspect(ctx context.Context, req Request) (operator.Result, error) {
	req.translated = true
	if inner := explained(e.Fleet.Dialect.Syntax, req.SQL); inner != "" {
		if p, _ := e.Planner().Plan(inner); p.Routed() {
			return e.explain(ctx, req, inner)
		}
	}
	st, err := dictionary.Translate(ctx, e.Fleet.View, e.asker(req.Session), dictionary.Statement{SQL: req.SQL, Args: req.Args})
	if err != nil {
		return operator.Result{}, err
	}
	if st.SQL != req.SQL {
		req.SQL, req.Args, req.Prepared = st.SQL, st.Args, nil
	}
	result, err := e.Run(ctx, &req)
	if err == nil && st.Patch != nil && result.Rows != nil {
		result.Rows = patched{result.Rows, st.Patch}
	}
	return result, err
}

// explained returns what follows an EXPLAIN that a tree can answer, or the empty text.
func explained(syntax sqltext.Syntax, text string) string {
	lexer := sqltext.NewLexer(syntax, text)
	if !lexer.Next().IsAny("EXPLAIN", "DESCRIBE", "DESC") {
		return ""
	}
	t := lexer.Next()
	if t.Is("QUERY") && lexer.Next().Is("PLAN") || t.Is("FORMAT") && lexer.Next().Is("=") && lexer.Next().Is("TREE") {
		t = lexer.Next()
	}
	if !t.IsAny("SELECT", "WITH", "(", "INSERT", "REPLACE", "UPDATE", "DELETE") {
		return ""
	}
	return text[t.Start:]
}

// explain answers with one value, as MySQL's EXPLAIN FORMAT=TREE does.
func (e *Engine) explain(ctx context.Context, req Request, statement string) (operator.Result, error) {
	var tree operator.Description
	_, err := e.Run(ctx, &Request{Session: req.Session, SQL: statement, Args: req.Args, Rows: true, Explain: &tree})
	if req.Explain != nil {
		*req.Explain = tree
	}
	if err != nil || !req.Rows {
		return req.done(), err
	}
	column := describe.Column{Name: "EXPLAIN", TypeName: "TEXT", ScanType: reflect.TypeFor[string]()}
	return operator.Result{Rows: operator.Buffered([]describe.Column{column}, [][]driver.Value{{tree.String()}})}, nil
}

// asker asks on the user's own connections, whose settings apply, and whose transaction may have made tables on SQLite.
func (e *Engine) asker(s *session.Session) dictionary.Ask {
	return func(ctx context.Context, d *fleet.Database, query string) (columns []string, all [][]string, err error) {
		result, err := e.Run(Options{Database: d.Name, Direct: true}.In(ctx), &Request{Session: s, SQL: query, Rows: true})
		if err != nil {
			return nil, nil, err
		}
		defer result.Rows.Close()
		columns = result.Rows.Columns()
		for row := make([]driver.Value, len(columns)); ; {
			if err := result.Rows.Next(row); errors.Is(err, io.EOF) {
				return columns, all, nil
			} else if err != nil {
				return nil, nil, err
			}
			texts := make([]string, len(row))
			for i, v := range row {
				texts[i] = dictionary.Text(v)
			}
			all = append(all, texts)
		}
	}
}

// patched changes each row as it is read.
type patched struct {
	session.Rows
	patch func([]driver.Value)
}

func (p patched) Next(dest []driver.Value) error {
	err := p.Rows.Next(dest)
	if err == nil {
		p.patch(dest)
	}
	return err
}
