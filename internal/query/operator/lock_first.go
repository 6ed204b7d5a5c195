package operator

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Candidate is the values that name a row: its ID or, if it has none, its database and primary key.
type Candidate []driver.Value

func (c Candidate) key() string { return fmt.Sprintf("%#v", c) }

// LockFirst is a locking read with a LIMIT over several physical tables. Were each table to
// lock its own first rows, most would be locked and not returned, and a job queue's other
// workers would starve. So it finds candidates with a plain read, and locks those by ID
// with the query's conditions checked again. If too few are left, it adds the next ones.
type LockFirst struct {
	Rows Lockable
	// Width is that of a Candidate.
	Width int
	// Everywhere is the locking read of the first Need rows of every table.
	Everywhere Operator

	Need    int64
	Waiting parse.Waiting
	Ordered bool
}

// Lockable is a locking read whose rows can be found first.
type Lockable interface {
	// Candidates reads the first matches, in order, and locks nothing. Each row begins with its Candidate.
	Candidates(limit int64) Operator
	// Among locks some rows, and yields the first that still match. It returns nil if it cannot name them.
	Among(rows []Candidate, limit int64) Operator
	// InOrder reports whether one statement would lock a, and then b.
	InOrder(a, b Candidate) bool
}

const (
	// exactRounds add only as many candidates as rows are lacking. After them, SKIP LOCKED
	// doubles the candidates, and a read that waits takes its locks everywhere.
	exactRounds = 32
	// readAhead is for how many more rounds SKIP LOCKED lists candidates, once its first have been taken.
	readAhead = 16
	// maxOvertaken is how often new rows may come before the locked ones, as they do all the time in a descending order.
	maxOvertaken = 3
	// maxInTurn is the most rows that are worth a statement each to lock them in order.
	maxInTurn = 256
)

// firstLocking is one run of a LockFirst.
type firstLocking struct {
	LockFirst
	env    *Env
	tables int // charged to the statement before it

	ids     []Candidate
	tried   map[string]int
	listed  []Candidate // by the last plain read, and not tried yet
	columns []describe.Column
	rows    [][]driver.Value // the first matches among ids, all locked
	// abandoned is set if the candidates could not be read, or the rows not held.
	abandoned bool
}

// Run implements Operator.
func (c LockFirst) Run(ctx context.Context, env *Env) (Result, error) {
	// Locks by ID cover no gap, so another transaction could insert a row that sorts before these.
	if c.Waiting != parse.SkipLocked && c.Ordered && env.Session.KeepsGapsLocked() {
		return Run(ctx, env, c.Everywhere)
	}
	env.Session.ShareClock()
	run := &firstLocking{LockFirst: c, env: env, tables: env.Tables, tried: map[string]int{}}
	lock := run.waiting
	if c.Waiting == parse.SkipLocked {
		lock = run.skipping
	}
	if done, err := lock(ctx); done || err != nil {
		return Result{Rows: Buffered(run.columns, run.rows)}, err
	}
	env.Tables = run.tables
	return Run(ctx, env, c.Everywhere)
}

func (c *firstLocking) lacking() int64 { return c.Need - int64(len(c.rows)) }

// skipping reads uncommitted candidates. Those include the transaction's own changes, and
// a row that they lack, or have too many, is one that another transaction has locked.
func (c *firstLocking) skipping(ctx context.Context) (done bool, err error) {
	for round := 0; ; round++ {
		want := c.lacking()
		if round >= exactRounds {
			want = int64(len(c.ids))
		}
		// A cluster's plain reads take turns, so a worker that has met others lists enough for several rounds.
		if ahead := want + int64(min(round, 1))*min(readAhead*want, maxInTurn); int64(len(c.listed)) < want {
			c.listed = c.next(ctx, sql.LevelReadUncommitted, int64(len(c.ids))+ahead, ahead)
		}
		fresh := c.listed[:min(want, int64(len(c.listed)))]
		c.listed = c.listed[len(fresh):]
		if c.abandoned {
			return false, nil
		}
		if len(fresh) > 0 || round == 0 {
			err = c.lock(ctx, fresh)
		}
		if err != nil || c.abandoned || c.lacking() == 0 || int64(len(fresh)) < want {
			return !c.abandoned, err
		}
	}
}

// waiting starts from committed candidates, since it must wait for one that another
// transaction has changed and may yet restore. With enough rows locked, it makes sure that
// no uncommitted row comes before them, nor one that was committed while it waited.
// With too few it is not done: only a read of every table locks the gaps where more could come.
func (c *firstLocking) waiting(ctx context.Context) (done bool, err error) {
	for round, overtaken := 0, 0; round < exactRounds && overtaken < maxOvertaken; round++ {
		var fresh []Candidate
		switch want := c.lacking(); {
		case want > 0:
			fresh = c.next(ctx, sql.LevelReadCommitted, int64(len(c.ids))+want, want)
		case c.Ordered:
			fresh, overtaken = c.next(ctx, sql.LevelReadUncommitted, c.Need, c.Need), overtaken+1
		}
		if len(fresh) == 0 || c.abandoned {
			return c.lacking() == 0 && !c.abandoned, nil
		}
		if err := c.lockInTurn(ctx, fresh); err != nil {
			return false, err
		}
		if err := c.lock(ctx, fresh); err != nil || c.abandoned {
			return false, err
		}
	}
	return false, nil
}

// next returns at most want new candidates, from among the first limit.
func (c *firstLocking) next(ctx context.Context, level sql.IsolationLevel, limit, want int64) (fresh []Candidate) {
	err := c.env.Session.Peek(level, func(side *session.Session) error {
		env := *c.env
		env.Session, env.Tables = side, c.tables
		r, err := Run(ctx, &env, c.Rows.Candidates(limit))
		if err != nil {
			return err
		}
		_, rows, fits, err := env.collect(r.Rows)
		c.abandoned = !fits
		seen := map[string]int{} // rows may share an ID
		for _, row := range rows {
			id := Candidate(row[:c.Width])
			seen[id.key()]++
			if seen[id.key()] > c.tried[id.key()] && int64(len(fresh)) < want {
				fresh = append(fresh, id)
			}
		}
		return err
	})
	// An error that is the statement's own will come again from Everywhere.
	c.abandoned = c.abandoned || err != nil
	return fresh
}

// lock adds candidates, and reads the first matches among all so far.
func (c *firstLocking) lock(ctx context.Context, fresh []Candidate) error {
	for _, id := range fresh {
		c.ids = append(c.ids, id)
		c.tried[id.key()]++
	}
	columns, rows, fits, err := c.among(ctx, c.ids)
	c.columns, c.rows, c.abandoned = columns, rows, !fits
	return err
}

// lockInTurn takes locks in the query's order, as one table would. In the order of the
// databases, two workers whose candidates overlap could deadlock in a later round.
func (c *firstLocking) lockInTurn(ctx context.Context, ids []Candidate) error {
	if c.Waiting == parse.NoWait || len(ids) > maxInTurn {
		return nil
	}
	// The last run is left to the read that follows.
	for start, i := 0, 1; i < len(ids); i++ {
		if c.Rows.InOrder(ids[i-1], ids[i]) {
			continue
		}
		if _, _, _, err := c.among(ctx, ids[start:i]); err != nil {
			return err
		}
		start = i
	}
	return nil
}

func (c *firstLocking) among(ctx context.Context, ids []Candidate) (_ []describe.Column, _ [][]driver.Value, fits bool, _ error) {
	read := c.Rows.Among(ids, c.Need)
	if read == nil {
		return nil, nil, false, nil
	}
	c.env.Tables = c.tables
	r, err := Run(ctx, c.env, read)
	if dialect.IsUnknownIndex(err) { // a unique index that passes for the primary key, where there is none
		return nil, nil, false, nil
	} else if err != nil {
		return nil, nil, false, err
	}
	return c.env.collect(r.Rows)
}

// Describe shows the read of the candidates, on which the locking reads depend.
func (c LockFirst) Describe() (Description, error) {
	return describeAll(fmt.Sprintf("Lock the first %d rows: these candidates by ID, and the next ones while too few match", c.Need),
		c.Rows.Candidates(c.Need))
}
