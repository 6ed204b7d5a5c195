package operator

import (
	"context"
	"fmt"
)

// Broadcast reads subqueries and the small sides of a join, and then runs Body, whose
// statements carry those rows to each database. Whether a side is small shows only
// when it is read: if one is not, Otherwise gives the same answer another way.
type Broadcast struct {
	Inputs []*Materialize
	// MaxBytes bounds the Inputs together.
	MaxBytes  int
	Body      Operator
	Otherwise Operator // may be nil
	// Alternative names the strategy of Otherwise.
	Alternative string
}

// Run implements Operator.
func (b Broadcast) Run(ctx context.Context, env *Env) (Result, error) {
	r, err := b.run(ctx, env)
	return ThenRelease(r, err, func() error {
		releaseAll(env, b.Inputs)
		return nil
	})
}

func (b Broadcast) run(ctx context.Context, env *Env) (Result, error) {
	limit := min(env.held+b.MaxBytes, env.MaxHeldBytes)
	for _, m := range b.Inputs {
		tables := env.Tables
		switch fits, err := m.load(ctx, env, limit, nil); {
		case err != nil:
			return Result{}, err
		case !fits && b.Otherwise == nil:
			return Result{}, env.tooMuchCarried(m.Table.Of)
		case !fits:
			m.release(env)
			env.Tables = tables
			return Run(ctx, env, b.Otherwise)
		}
	}
	return Run(ctx, env, b.Body)
}

// Describe implements Operator.
func (b Broadcast) Describe() (Description, error) {
	text := "Broadcast"
	if b.Otherwise != nil {
		text += fmt.Sprintf(" up to %d bytes, or else %s", b.MaxBytes, b.Alternative)
	}
	d, err := describeAll(text, b.Inputs...)
	if err != nil {
		return d, err
	}
	body, err := b.Body.Describe()
	d.Inputs = append(d.Inputs, body)
	return d, err
}
