package operator

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Scratch is the general path for writes: one server, the host, runs the user's statement with only its tables replaced.
// It belongs under Atomic.
//
// The tables that the statement reads are carried to the host. The rows that it can touch of a sharded table are locked, and
// copied into a scratch table with the same definition. Whatever the statement then does to that table is stored in the
// physical ones, and the user gets that run's count, rows or error. A table at home is changed where it is,
// unless the statement has scratch tables and home cannot be their host.
//
// The host is a connection of the session's own, so a stored function sees the transaction, and nothing waits for a spill slot.
type Scratch struct {
	// Inputs are loaded in order. They include the Rows of each target.
	Inputs  []*Materialize
	Targets []*ScratchTable
	Text    ScratchText
	Home    *fleet.Database
	// AtHome is set if only home can be the host, and PrefersHome if it should be.
	AtHome, PrefersHome bool
	// Variables are those of home's connection that the statement names.
	Variables []string
	// SetsLastID is set if it calls LAST_INSERT_ID with an argument, and HasEffects if it may write elsewhere than to its targets.
	SetsLastID, HasEffects bool
	// Peeks is set if only those rows are locked that a plain read finds in the way of a new value. Two writers that had locked the
	// same gap would deadlock when they store. If another writer takes the value in between, the statement is declined.
	Peeks bool
}

// ScratchText writes the user's statement, once the Inputs are loaded.
type ScratchText interface {
	// Statement is for the host. With probe, it is an INSERT into the target's Probe table that does nothing about conflicts.
	Statement(host *fleet.Database, probe bool) (*session.Statement, error)
}

const (
	// maxRuns bounds a statement whose random values meet other rows each time.
	maxRuns          = 100
	scratchSavepoint = "SAVEPOINT snowshard_scratch"
	dropTimeout      = 5 * time.Second
)

// scratchRun is one execution of a Scratch.
type scratchRun struct {
	Scratch
	env   *Env
	host  *fleet.Database
	spill *spill
	// temporary lists the tables that the host may have.
	temporary []string
	// variables hold spilled rows at home, if that can have no such table.
	variables []string
	// saved are home's variables as they were before the statement.
	saved variables
	reads int // of images so far, each of which may spill
}

// Run implements Operator.
func (s Scratch) Run(ctx context.Context, env *Env) (Result, error) {
	run := &scratchRun{Scratch: s, env: env, spill: &spill{database: s.Home}}
	r, err := run.run(ctx)
	releaseAll(env, s.Inputs)
	if closed := run.spill.close(env); err == nil {
		err = closed
	}
	if run.temporary != nil || run.variables != nil {
		_ = run.drop(ctx) // whatever stays is dropped by the next such statement, or with the connection
	}
	if errors.Is(err, dialect.ErrNoImage) {
		err = refusal.Value.Errorf(env.Table, "this statement must copy whole rows, and %w; change those rows by their IDs", err)
	}
	return r, err
}

// drop drops the temporary tables. Where their names do not recur, it looks for those that earlier statements have left.
func (s *scratchRun) drop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dropTimeout)
	defer cancel()
	if s.variables != nil {
		return s.exec(ctx, "SET "+strings.Join(s.variables, " = NULL, ")+" = NULL")
	}
	if err := s.exec(ctx, dialect.DropScratch(s.env.Dialect, s.temporary)...); err != nil || !s.env.Dialect.InProcess() {
		return err
	}
	rows, err := s.env.fetch(ctx, &session.Statement{Database: s.host, SQL: dialect.LeftScratch})
	if err != nil {
		return err
	}
	left := make([]string, len(rows))
	for i, row := range rows {
		left[i] = fmt.Sprintf("%s", row[0])
	}
	return s.exec(ctx, dialect.DropScratch(s.env.Dialect, left)...)
}

func (s *scratchRun) run(ctx context.Context) (Result, error) {
	if err := s.load(ctx); err != nil {
		return Result{}, err
	}
	var (
		o   outcome
		err error
	)
	if s.Targets == nil {
		err = s.send(ctx, false, &o)
		return o.result(s.env), err
	}
	if o, err = s.converge(ctx); err != nil {
		return Result{}, err
	}
	ids := &newIDs{listed: map[idgen.ID]bool{}}
	for _, row := range s.Targets[0].Listed {
		ids.listed[row.ID] = row.Generated
	}
	if o.returned != nil {
		ids.byProvisional = map[int64]int64{}
	}
	for _, t := range s.Targets {
		err := s.store(ctx, t, &o, ids)
		if s.Peeks && t.MeetsOthers && dialect.IsDuplicate(err) {
			err = cmp.Or(s.env.setVariables(ctx, s.Home, s.saved), ErrDeclined)
		}
		if err != nil {
			return Result{}, err
		}
	}
	return ids.result(s.env, &o, s.SetsLastID)
}

// load reads the inputs, chooses the host, and gives it the rows that do not fit in a statement.
func (s *scratchRun) load(ctx context.Context) error {
	env := s.env
	if s.AtHome || s.PrefersHome {
		if err := env.Session.Join(ctx, []*fleet.Database{s.Home}); err != nil {
			return err
		}
	}
	var spilled []*carry.Table
	for _, m := range s.Inputs {
		if _, err := m.load(ctx, env, env.MaxHeldBytes, s.spill); err != nil {
			return err
		}
		if m.Table.Spilled() && !slices.ContainsFunc(s.Targets, func(t *ScratchTable) bool { return t.Rows == m }) {
			spilled = append(spilled, m.Table)
		}
	}
	s.host = env.Session.TemporaryHost()
	if s.Targets == nil {
		s.host = s.Home
	} else if s.AtHome && s.host != s.Home {
		return refusal.Transaction.Errorf(env.Table, "this statement needs home's connection and temporary tables, which MySQL does not allow "+
			"there once the transaction has begun on %s; call GET_LOCK() and its kin in a statement of their own", s.host.Name)
	}
	for _, t := range spilled {
		if err := s.bring(ctx, t); err != nil {
			return err
		}
	}
	for _, t := range s.Targets {
		if err := s.prepare(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// bring copies a spilled table to the host: into one of the same name, or else into user variables.
func (s *scratchRun) bring(ctx context.Context, t *carry.Table) error {
	fill := t.FillVariable
	if s.host == s.env.Session.TemporaryHost() {
		fill = t.Fill
		if err := s.create(ctx, t.Name, s.env.Dialect.Carrier().CreateTemporary(t.Name, t.Columns)); err != nil {
			return err
		}
	}
	return s.spill.batches(ctx, t, nil, func(rows [][]driver.Value) error {
		command := fill(rows)
		if command.Makes != "" {
			s.variables = append(s.variables, command.Makes)
		}
		return s.execBound(ctx, command.Bound, nil)
	})
}

func (s *scratchRun) create(ctx context.Context, name string, statements ...string) error {
	s.temporary = append(s.temporary, name)
	err := s.exec(ctx, append(dialect.DropScratch(s.env.Dialect, []string{name}), statements...)...)
	if dialect.IsDenied(err) {
		return refusal.Statement.Errorf(s.env.Table, "this statement runs on a temporary copy of its rows, which %s does not allow (%s); "+
			"grant CREATE TEMPORARY TABLES, or change the rows by their IDs", s.host.Name, err.Error())
	}
	return err
}

// exec runs statements on the host's temporary tables, which are no writes of the transaction's.
func (s *scratchRun) exec(ctx context.Context, statements ...string) (err error) {
	for i := 0; i < len(statements) && err == nil; i++ {
		err = s.execBound(ctx, dialect.Bound{SQL: statements[i]}, nil)
	}
	return err
}

// execBound takes the results of what has written the statement.
func (s *scratchRun) execBound(ctx context.Context, sql dialect.Bound, err error) error {
	if err == nil {
		_, err = s.env.Session.Exec(ctx, &session.Statement{Database: s.host, SQL: sql.SQL, Args: named(sql.Args)})
	}
	return err
}

// converge runs the statement until the scratch table has had every row that the new values clash with, and returns the last run.
func (s *scratchRun) converge(ctx context.Context) (o outcome, err error) {
	t, names := s.Targets[0], s.Variables
	if (t.Numbered || t.Probe != "") && s.host == s.Home && !slices.Contains(names, dialect.LastInsertID) && !s.env.Dialect.InProcess() {
		names = append(slices.Clip(names), dialect.LastInsertID)
	}
	s.saved, err = s.env.readVariables(ctx, s.Home, names)
	for runs, settled := 0, false; err == nil && !settled; runs++ {
		if runs == maxRuns {
			return o, refusal.Size.Errorf(s.env.Table, "its new values met other rows in each of %d runs; pass values that are not random", runs)
		}
		if runs > 0 || s.host != s.Home {
			err = s.env.setVariables(ctx, s.host, s.saved)
		}
		o = outcome{}
		if err == nil {
			settled, err = s.attempt(ctx, runs == 0 && t.Probe != "", &o)
		}
	}
	if err != nil {
		return o, err
	}
	var final variables
	if s.host != s.Home {
		final, err = s.env.readVariables(ctx, s.host, names)
	}
	if i := slices.Index(names, dialect.LastInsertID); i >= 0 && t.Numbered {
		final = append(final, s.saved[i]) // the session learns the true ID from the result
	}
	return o, errors.Join(err, s.env.setVariables(ctx, s.Home, final))
}

// attempt runs the statement once. Unless that settles it, it undoes the run and adds the rows that were lacking.
func (s *scratchRun) attempt(ctx context.Context, probe bool, o *outcome) (settled bool, err error) {
	clashing := slices.DeleteFunc(slices.Clone(s.Targets), func(t *ScratchTable) bool { return !t.MeetsOthers })
	undoes := s.HasEffects && len(clashing) > 0
	if undoes {
		// As a write, it comes after the savepoint of the user's statement.
		_, err = s.env.Session.Exec(ctx, &session.Statement{Database: s.host, SQL: scratchSavepoint, Writes: true})
	}
	for _, t := range s.Targets {
		if err == nil && t.Before != "" && !probe {
			err = s.exec(ctx, t.Copy.Refill(t.Name, t.Before)...)
		}
	}
	if err == nil {
		err = s.send(ctx, probe, o)
	}
	var clashes []*clashes
	for i := 0; i < len(clashing) && err == nil; i++ {
		c := s.newClashes(clashing[i], probe)
		defer c.release()
		clashes, err = append(clashes, c), c.readValues(ctx, o)
	}
	settled = !probe
	for i := 0; i < len(clashes) && err == nil && (!probe || !undoes); i++ {
		var added bool
		added, err = clashes[i].fetch(ctx)
		settled = settled && !added
	}
	if err != nil || settled || !undoes {
		return settled, err
	}
	err = s.exec(ctx, "ROLLBACK TO "+scratchSavepoint) // which takes the fetched rows along
	for i := 0; i < len(clashes) && err == nil; i++ {
		_, err = clashes[i].fetch(ctx)
	}
	return false, err
}

func (s *scratchRun) send(ctx context.Context, probe bool, o *outcome) error {
	st, err := s.Text.Statement(s.host, probe)
	if err != nil {
		return err
	}
	for _, m := range s.Inputs {
		for _, c := range m.Table.Copies() {
			if err := s.create(ctx, c.Makes, c.SQL); err != nil {
				return err
			}
		}
	}
	var r Result
	st.Writes = s.HasEffects
	if s.env.WantsRows && !probe {
		r.Rows, err = s.env.Session.Query(ctx, st, nil)
	} else {
		r.Write, err = s.env.Session.Exec(ctx, st)
	}
	for _, t := range s.Targets {
		for _, name := range []string{t.Probe, t.Name} {
			if err != nil && name != "" {
				err = dialect.WithLogicalNames(s.env.Dialect, err, dialect.Renaming{Logical: t.name(), Physical: name})
			}
		}
	}
	if err != nil {
		return err
	}
	return o.add(s.env, r)
}

// Describe implements Operator.
func (s Scratch) Describe() (Description, error) {
	text := "Gather at home, and change its tables there"
	if s.Targets != nil {
		text = "Scratch: run on a copy of the rows, and store the difference"
	}
	d, err := describeAll(text, s.Inputs...)
	if err != nil {
		return d, err
	}
	st, err := s.Text.Statement(s.Home, false)
	if err != nil {
		return d, err
	}
	d.Statements = []*session.Statement{st}
	return s.describeGuards(d)
}
