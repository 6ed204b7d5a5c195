package operator

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Change runs an UPDATE or a DELETE on every physical table that can match, all or nothing.
type Change struct {
	Writer ChangeWriter
	// Narrows is set if the Writer's Matches may be asked.
	Narrows bool
}

// ChangeWriter writes the statements of a Change, once the rows that they carry are loaded.
type ChangeWriter interface {
	Pieces() ([]Piece, error)
	// Matches writes a locking read of the positions of those of one database's pieces
	// that have a row to change. It returns nil if sending them all costs less.
	Matches([]Piece) (*session.Statement, error)
}

// Piece is the statement for one physical table.
type Piece struct {
	Place     catalog.Place
	Statement *session.Statement
	// Guard is set if the table's rows could not take the new ID, key or parent. It is a locking
	// read of one that matches, which means Refusal. Statement then changes nothing.
	Guard   *session.Statement
	Refusal error
}

// Run implements Operator.
func (c Change) Run(ctx context.Context, env *Env) (Result, error) {
	pieces, err := c.Writer.Pieces()
	if err != nil {
		return Result{}, err
	}
	return c.run(ctx, env, pieces)
}

func (c Change) run(ctx context.Context, env *Env, pieces []Piece) (Result, error) {
	if len(pieces) == 1 {
		if err := pieces[0].guard(ctx, env); err != nil {
			return Result{}, err
		}
		return env.send(ctx, pieces[0].Statement)
	}
	runs, databases := byDatabase(pieces, Piece.database)
	if c.Narrows && len(runs) == 1 && env.Session.InTransaction() {
		// If one table matches, its statement is all or nothing without a savepoint.
		env.Session.ShareClock()
		matching, err := c.matching(ctx, env, pieces)
		if err != nil {
			return Result{}, err
		} else if matching == nil {
			matching = pieces[:1] // gives the result and the errors
		}
		return Change{}.run(ctx, env, matching)
	}
	var o outcome
	err := env.Session.Atomically(func() error {
		if err := env.Session.Join(ctx, databases); err != nil {
			return err
		}
		if c.Narrows {
			return c.applyToMatching(ctx, env, runs, &o)
		}
		for _, p := range pieces {
			if err := p.guard(ctx, env); err != nil {
				return err
			}
		}
		return o.apply(ctx, env, sent(pieces))
	})
	return o.result(env), err
}

func (c Change) applyToMatching(ctx context.Context, env *Env, runs [][]Piece, o *outcome) error {
	none := true
	for i, run := range runs {
		matching, err := c.matching(ctx, env, run)
		if err != nil {
			return err
		}
		none = none && matching == nil
		if none && i == len(runs)-1 {
			matching = run[:1] // gives the result and the errors
		}
		if matching != nil {
			if err := o.apply(ctx, env, sent(matching)); err != nil {
				return err
			}
		}
	}
	return nil
}

// matching locks the rows that one database's pieces would change, and returns the pieces that have any.
func (c Change) matching(ctx context.Context, env *Env, pieces []Piece) (matching []Piece, err error) {
	st, err := c.Writer.Matches(pieces)
	if st == nil || err != nil {
		return pieces, err
	}
	found, err := env.fetch(ctx, st)
	for i, p := range pieces {
		if slices.ContainsFunc(found, func(row []driver.Value) bool { n, _ := catalog.Integer(row[0]); return n == int64(i) }) {
			matching = append(matching, p)
		}
	}
	env.Tables += len(pieces) - len(matching) // the others are counted when they are sent
	return matching, err
}

func (p Piece) database() *fleet.Database { return p.Statement.Database }

func (p Piece) guard(ctx context.Context, env *Env) error {
	if p.Guard == nil {
		return nil
	}
	rows, err := env.Session.Query(ctx, p.Guard, nil)
	if err != nil {
		return err
	}
	if _, found, _, err := env.collect(rows); err != nil || len(found) == 0 {
		return err
	}
	return p.Refusal
}

// sent leaves out the guarded pieces, but for one that gives the result and the errors if all are.
func sent(pieces []Piece) (statements []*session.Statement) {
	for _, p := range pieces {
		if p.Guard == nil {
			statements = append(statements, p.Statement)
		}
	}
	if statements == nil {
		return []*session.Statement{pieces[0].Statement}
	}
	return statements
}

// Describe implements Operator.
func (c Change) Describe() (d Description, err error) {
	pieces, err := c.Writer.Pieces()
	if err != nil {
		return d, err
	}
	asks, err := c.describeMatches(pieces)
	for _, p := range pieces {
		if p.Guard != nil {
			d.Statements = append(d.Statements, p.Guard)
		}
	}
	d.Statements = append(d.Statements, sent(pieces)...)
	if len(pieces) > 1 {
		d.Text = "Change each table, all or nothing"
	}
	if asks.Statements != nil {
		d.Text, d.Inputs = "Change each table that has a match, all or nothing", []Description{asks}
	}
	return d, err
}

func (c Change) describeMatches(pieces []Piece) (Description, error) {
	d := Description{Text: "Lock the matches, and list their tables"}
	if !c.Narrows {
		return d, nil
	}
	runs, _ := byDatabase(pieces, Piece.database)
	for _, run := range runs {
		if st, err := c.Writer.Matches(run); err != nil {
			return d, err
		} else if st != nil {
			d.Statements = append(d.Statements, st)
		}
	}
	return d, nil
}
