package operator

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// KeepCopies encloses a write to reference tables. It belongs under Atomic.
type KeepCopies struct {
	Tables []Copied
	Input  Operator
}

// Copied is a reference table that a write may change.
type Copied struct {
	index.Copies
	Epoch int64
	// Compared is set if the rows that change are not known, so that no Carry follows them and all must be compared.
	Compared bool
}

// Run implements Operator.
func (k KeepCopies) Run(ctx context.Context, env *Env) (Result, error) {
	for _, t := range k.Tables {
		if err := t.checkEpoch(ctx, env); err != nil {
			return Result{}, err
		}
	}
	var o outcome
	env.copied = k.Tables
	err := o.run(ctx, env, k.Input)
	for _, t := range k.Tables {
		if err == nil && t.Compared && t.Databases != nil {
			err = t.Level(ctx, copyConn{env})
		}
	}
	return o.result(env), err
}

// Withdraw deletes the rows that meet a condition from the copies of a table, if those would otherwise keep them
// until the write ends. It waits for whoever has locked one there. The comparison then restores any that home still has.
func (env *Env) Withdraw(ctx context.Context, table, condition string, args []driver.Value) error {
	i := slices.IndexFunc(env.copied, func(t Copied) bool { return t.Compared && env.Dialect.SameTable(t.Table, table) })
	if i < 0 {
		return nil
	}
	t, with := env.copied[i], dialect.With(env.Dialect, dialect.NoSafeUpdates)
	query := with.Before + "DELETE" + with.After + " FROM " + sqltext.Quote(t.Table) + " WHERE " + condition
	for _, database := range t.Databases {
		if _, err := (copyConn{env}).Exec(ctx, index.Statement{Database: database, Table: t.Table, SQL: query, Args: args}); err != nil {
			return err
		}
	}
	return nil
}

// checkEpoch keeps the set of copies as it is until the transaction ends. A write that
// will lock every row keeps all other writers out, with whom it could only deadlock.
func (t Copied) checkEpoch(ctx context.Context, env *Env) error {
	lock := env.Dialect.Locks().ShareLock()
	if t.Compared {
		lock = env.Dialect.Locks().UpdateLock()
	}
	query := "SELECT epoch FROM " + catalog.EpochTable + " WHERE name = ? " + lock
	rows, err := copyConn{env}.Query(ctx, index.Statement{SQL: query, Args: []driver.Value{t.Table}, Locks: true})
	for _, row := range rows {
		if epoch, _ := catalog.Integer(row[0]); epoch > t.Epoch {
			return refusal.StaleCatalog.Errorf(t.Table, "its copies have changed, and %w for them in this process's catalog; try again",
				catalog.ErrNoPlace)
		}
	}
	return err
}

// Describe implements Operator.
func (k KeepCopies) Describe() (Description, error) {
	d, err := k.Input.Describe()
	for _, t := range k.Tables {
		if t.Compared {
			d = Description{Text: "Compare every row of " + t.Table + " with its copies, and carry those that differ", Inputs: []Description{d}}
		}
	}
	return d, err
}

// Carry takes the rows that a write changes in a reference table to its copies. It belongs under KeepCopies.
type Carry struct {
	index.Copies
	// Before and After read, at home, the keys of all rows that the write may change.
	Before, After []index.Statement
	// Expected, unless 0, is how many keys they find if the columns have stored their values as given. Otherwise all rows are compared.
	Expected int
	Input    Operator
}

// Run implements Operator.
func (c Carry) Run(ctx context.Context, env *Env) (Result, error) {
	conn := copyConn{env}
	keys, err := conn.all(ctx, c.Before)
	if err != nil {
		return Result{}, err
	}
	var o outcome
	if err := o.run(ctx, env, c.Input); err != nil || o.writes > 0 && o.affected == 0 {
		return o.result(env), err
	}
	later, err := conn.all(ctx, c.After)
	if err != nil {
		return Result{}, err
	}
	seen := map[string]bool{}
	keys = slices.DeleteFunc(append(keys, later...), func(image []driver.Value) bool {
		key := c.Key(image)
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
	if c.Expected != 0 && len(keys) != c.Expected {
		return o.result(env), c.Level(ctx, conn)
	}
	return o.result(env), c.Carry(ctx, conn, keys)
}

// Describe implements Operator.
func (c Carry) Describe() (Description, error) {
	return describeAll("Carry the changed rows of "+c.Table+" to its copies", c.Input)
}

// copyConn sends the statements of index.Copies within a session.
type copyConn struct{ env *Env }

func (c copyConn) Query(ctx context.Context, st index.Statement) ([][]driver.Value, error) {
	sent, err := addressed(c.env.Members, st)
	if err != nil {
		return nil, err
	}
	sent.Keep = false // the table's name does not tell its definition
	return c.env.fetch(ctx, sent)
}

func (c copyConn) all(ctx context.Context, queries []index.Statement) (rows [][]driver.Value, _ error) {
	for _, query := range queries {
		found, err := c.Query(ctx, query)
		if err != nil {
			return nil, err
		}
		rows = append(rows, found...)
	}
	return rows, nil
}

func (c copyConn) Exec(ctx context.Context, st index.Statement) (int64, error) {
	sent, err := addressed(c.env.Members, st)
	if err != nil {
		return 0, err
	}
	sent.Writes, sent.Keep = !st.Locks, false
	result, err := c.env.Session.Exec(ctx, sent)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
