package idgen

import "errors"

// The kinds of failure, for [errors.Is]. An error can be of two kinds: a call
// that finds its ticks used up and every worker number held matches both
// ErrUnavailable and ErrNoWorker.
var (
	// ErrClosed means that the source was closed.
	ErrClosed = errors.New("the ID source is closed")
	// ErrTimeRange means that a time is before the layout's epoch or past its end.
	ErrTimeRange = errors.New("time outside the layout's range")
	// ErrUnavailable means that no granted ticks are left and the store gave no
	// more. Calls work again once it does.
	ErrUnavailable = errors.New("no IDs until the store grants more")
	// ErrNoWorker means that other processes hold every worker number, whole or in all its parts.
	ErrNoWorker = errors.New("every worker number is held")
	// ErrClockAhead means that the store refused ticks too far ahead of its own clock.
	ErrClockAhead = errors.New("too far ahead of the store's clock")
	// ErrMismatch means that the store serves another layout or another kind of source.
	ErrMismatch = errors.New("the store is set up for other IDs")
)
