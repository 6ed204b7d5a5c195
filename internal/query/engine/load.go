package engine

import (
	"context"
	"database/sql/driver"
	"fmt"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// loadChunk is how many rows of a file one INSERT … SELECT stores.
const loadChunk = 20_000

// loading is a LOAD DATA into a table whose writes are routed. Home reads the file into a scratch table, by the user's
// own text. The rows then go to their tables by INSERT … SELECT, a chunk at a time, all in one transaction or savepoint.
type loading struct {
	engine *Engine
	classify.Load
	session *session.Session
	request session.Request
	home    *fleet.Database
	target  *plan.Source
}

// load is never repeated, since its file can be read only once. Each of its chunks may be.
func (e *Engine) load(ctx context.Context, req *Request, p *plan.Plan, load classify.Load) (operator.Result, error) {
	l := loading{engine: e, Load: load, session: req.Session, request: session.Request{Result: p.Result, Routed: true}}
	l.home = e.Fleet.Databases[catalog.Home]
	if err := l.check(ctx); err != nil {
		return operator.Result{}, err
	}
	var total operator.Written
	err := l.atomically(ctx, func() (err error) {
		total, err = l.run(ctx)
		return err
	})
	if l.session.Before(ctx, l.request) == nil {
		l.session.After(session.Outcome{Result: total, Err: err}) // for ROW_COUNT()
	}
	if err != nil || req.Rows {
		return req.done(), err
	}
	return operator.Result{Write: total}, nil
}

func (l *loading) atomically(ctx context.Context, do func() error) error {
	const savepoint = "SAVEPOINT snowshard_load"
	if l.session.InTransaction() {
		if _, err := l.engine.Run(ctx, &Request{Session: l.session, SQL: savepoint}); err != nil {
			return err
		}
		err := do()
		if err == nil {
			_, err = l.engine.Run(ctx, &Request{Session: l.session, SQL: "RELEASE " + savepoint})
			return err
		}
		graced, cancel := withGrace(ctx)
		defer cancel()
		_, _ = l.engine.Run(graced, &Request{Session: l.session, SQL: "ROLLBACK TO " + savepoint}) // or else the transaction has failed
		return err
	}
	if err := l.session.Tx.Begin(driver.TxOptions{}); err != nil {
		return err
	}
	if err := do(); err != nil {
		l.session.Tx.Rollback(ctx)
		return err
	}
	return l.session.Tx.Commit(ctx)
}

func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
}

func (l *loading) check(ctx context.Context) error {
	f := l.engine.Fleet
	if _, err := f.View.ReloadForStatement(ctx); err != nil {
		return err
	}
	if err := protect(ctx, f, &Request{Session: l.session, SQL: l.request.Text}, classify.Other); err != nil {
		return err
	}
	p, _ := l.engine.Planner().Plan("INSERT INTO " + l.Table + " () VALUES ()")
	rest, _ := l.engine.Planner().Plan(l.intoScratch())
	switch {
	case p.Err != nil:
		return p.Err
	case !p.Routed() || rest.Routed() || len(classify.Split(f.Dialect.Syntax, l.request.Text)) > 1:
		return refusal.Statement.Errorf(l.request.Mention, "a LOAD can name a sharded table only as its target, "+
			"and must be sent alone; load the file into a table at home, and copy the rows with INSERT … SELECT")
	case l.session.TemporaryHost() != l.home:
		return p.Refusef(refusal.Transaction, "the file needs a temporary table at home, which MySQL does not allow in a transaction "+
			"that began on another database; load it first, or in a transaction of its own")
	}
	l.target = p.Write.Targets[0]
	if t := l.target.Logical; t != nil && t.Filling() {
		return fleet.NotCreated(t.Name)
	}
	return nil
}

func (l *loading) run(ctx context.Context) (total operator.Written, err error) {
	d := l.engine.Fleet.Dialect
	columns, err := l.createScratch(ctx)
	if err != nil {
		return total, err
	}
	defer func() {
		graced, cancel := withGrace(ctx)
		defer cancel()
		_, _ = l.atHome(graced, dropLoad(d)) // which fails only if the table has gone with its connection
	}()
	if err := l.readFile(ctx); err != nil {
		return total, dialect.WithLogicalNames(d, err, dialect.Renaming{Logical: l.target.Name, Physical: dialect.LoadTable})
	}
	last, err := l.atHome(ctx, "SELECT COALESCE(MAX("+dialect.LoadRow+"), 0) FROM "+dialect.LoadTable)
	if err != nil {
		return total, err
	}
	into := fmt.Sprintf(" INTO %s (%s) SELECT %[2]s FROM %s WHERE %s BETWEEN ? AND ? ORDER BY %[4]s",
		l.Table, columns, dialect.LoadTable, dialect.LoadRow)
	rows, _ := catalog.Integer(last[0][0])
	for done := int64(0); done < rows; done += loadChunk {
		stored, err := l.store(ctx, "INSERT"+into, done)
		if l.Insert != "INSERT" && dialect.IsFromServer(err) && !dialect.IsTransient(err) && !dialect.IsRolledBack(err) {
			// IGNORE and REPLACE go row by row where there is a unique index, so they get only the chunks that need them.
			stored, err = l.store(ctx, l.Insert+into, done)
		}
		if err != nil {
			return total, dialect.Renumber(err, func(row int) int { return int(done) + row })
		}
		total.Affected += stored
	}
	return total, nil
}

// store inserts the chunk that follows some rows, and returns its count.
func (l *loading) store(ctx context.Context, insert string, done int64) (int64, error) {
	args := []driver.NamedValue{{Ordinal: 1, Value: done + 1}, {Ordinal: 2, Value: done + loadChunk}}
	r, err := l.engine.Run(ctx, &Request{Session: l.session, SQL: insert, Args: args, fills: true})
	if err != nil {
		return 0, err
	}
	return r.Write.RowsAffected()
}

func dropLoad(d dialect.Dialect) string {
	return dialect.DropScratch(d, []string{dialect.LoadTable})[0]
}

// createScratch returns the list of the columns to copy.
func (l *loading) createScratch(ctx context.Context) (string, error) {
	d, id := l.engine.Fleet.Dialect, ""
	if t := l.target.Logical; t != nil {
		id = t.ID
	}
	schema, table := definedBy(l.engine.Fleet, l.target)
	definition, err := l.atHome(ctx, dialect.DefinitionQuery(schema, table))
	if err != nil {
		return "", err
	}
	query, _ := d.Types().FieldsQuery(schema, table)
	fields, err := l.atHome(ctx, query)
	if err != nil {
		return "", err
	}
	blueprint := dialect.NewBlueprint(d, dialect.AsTexts(definition), d.Types().Fields(dialect.AsTexts(fields)), d.SQLMode())
	if _, err := l.atHome(ctx, dropLoad(d)); err != nil {
		return "", err
	}
	if _, err = l.atHome(ctx, blueprint.CreateLoad(id)); dialect.IsDenied(err) {
		err = refusal.Statement.Errorf(l.target.Name, "the file is read into a temporary table, which %s does not allow (%s); "+
			"grant CREATE TEMPORARY TABLES", l.home.Name, err.Error())
	}
	return blueprint.StoredColumns(), err
}

// intoScratch is the user's text with the scratch table as its target.
func (l *loading) intoScratch() string { return l.Before + dialect.LoadTable + " " + l.After }

// readFile is no write of the transaction's, since it changes only the scratch table.
func (l *loading) readFile(ctx context.Context) error {
	return asRequest(ctx, l.session, l.request, func() error {
		st := &session.Statement{Database: l.home, SQL: l.intoScratch(), Verbatim: l.request.Stateful}
		_, err := l.session.Exec(ctx, st)
		return err
	})
}

func (l *loading) atHome(ctx context.Context, query string) (rows [][]driver.Value, err error) {
	err = asRequest(ctx, l.session, l.request, func() error {
		result, err := l.session.Query(ctx, &session.Statement{Database: l.home, SQL: query}, nil)
		if err == nil {
			rows, err = merge.All(result)
		}
		return err
	})
	return rows, err
}

// asRequest lets do send statements on a session, between the user's own.
func asRequest(ctx context.Context, s *session.Session, req session.Request, do func() error) error {
	if err := s.Before(ctx, req); err != nil {
		return err
	}
	err := do()
	s.After(session.Outcome{Err: err})
	return err
}
