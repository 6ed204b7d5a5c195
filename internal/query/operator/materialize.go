package operator

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"

	"github.com/snowshard/snowshard/internal/query/carry"
)

// Materialize reads rows into a carried table, for a later statement.
type Materialize struct {
	Input Operator
	Table *carry.Table
	// Most is how many rows are needed.
	Most int64

	bytes int // in memory, and charged to the statement
}

// load fills the table. Once the statement holds more than limit bytes, the rows go to
// the spill; without one, load stops and reports that they do not fit.
func (m *Materialize) load(ctx context.Context, env *Env, limit int, to *spill) (fits bool, err error) {
	defer env.restore(env.expect(nil))
	return m.loadLast(ctx, env, limit, to)
}

// loadLast is load for rows that no further read follows, but for those that the caller expects.
func (m *Materialize) loadLast(ctx context.Context, env *Env, limit int, to *spill) (fits bool, err error) {
	m.release(env)
	limit = min(limit, env.maxCarried())
	env.Session.ShareClock() // the statement that uses these rows follows
	r, err := Run(ctx, env, m.Input)
	if err != nil {
		return false, err
	}
	defer func() {
		if closed := r.Rows.Close(); err == nil {
			err = closed
		}
	}()
	row := make([]driver.Value, len(r.Rows.Columns()))
	if len(row) < len(m.Table.Columns) {
		return false, differingColumns(env)
	}
	for int64(m.Table.Len()) < m.Most {
		if err := r.Rows.Next(row); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return false, err
		}
		size, err := m.Table.Add(row)
		if err != nil {
			return false, err
		}
		m.bytes, env.held, env.Moved = m.bytes+size, env.held+size, env.Moved+1
		if full := env.held > limit; full && to == nil {
			return false, nil
		} else if full && !m.Table.Spilled() || m.Table.Spilled() && m.bytes >= min(batchBytes, env.maxCarried()) {
			if err := m.flush(ctx, env, to); err != nil {
				return false, err
			}
		}
	}
	m.Table.Finish()
	if m.Table.Spilled() {
		return true, m.flush(ctx, env, to)
	}
	return true, nil
}

func (m *Materialize) flush(ctx context.Context, env *Env, to *spill) error {
	bytes := m.bytes
	env.held, m.bytes = env.held-bytes, 0
	return to.write(ctx, env, m.Table, bytes)
}

func (m *Materialize) release(env *Env) {
	env.held, m.bytes = env.held-m.bytes, 0
	m.Table.Reset()
}

func releaseAll(env *Env, inputs ...[]*Materialize) {
	for _, list := range inputs {
		for _, m := range list {
			m.release(env)
		}
	}
}

// Describe implements Operator's method.
func (m *Materialize) Describe() (Description, error) {
	return describeAll(fmt.Sprintf("Materialize %s as %s", m.Table.Of, m.Table.Name), m.Input)
}
