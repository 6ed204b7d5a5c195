package operator

import (
	"context"
	"errors"
)

// ErrDeclined means that a fast strategy has met something that it does not handle.
// Its work has been undone, and the statement must be compiled again with the next strategy.
var ErrDeclined = errors.New("the strategy does not accept this statement")

// Decline stands where a write has no other strategy at hand.
type Decline struct{}

// Run implements Operator.
func (Decline) Run(context.Context, *Env) (Result, error) { return Result{}, ErrDeclined }

// Describe implements Operator.
func (Decline) Describe() (Description, error) {
	return Description{Text: "Start again with the next strategy"}, nil
}
