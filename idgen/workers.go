package idgen

import (
	"context"
	"time"
)

// Workers gives a [Generator] a worker number, and the ticks that it may use
// under that number. IDs are unique as long as no tick of a worker number is
// granted to two holders; clocks and expiry play no part in that.
//
// One generator calls the methods one at a time, but generators may share a Workers.
type Workers interface {
	// Grant returns ticks that reach past tick, which is where the caller's clock
	// or its IDs stand. Held is the caller's present grant, or zero at first. If
	// that still holds, Grant extends it: the same Worker and Token, and a Last
	// that is no lower. Otherwise it returns a new one. The grant must be durable
	// before Grant returns.
	Grant(ctx context.Context, layout Layout, held Grant, tick int64) (Grant, error)

	// Release gives back the worker number, and the ticks after used. The caller
	// has stopped minting. It does nothing if the grant no longer holds.
	Release(ctx context.Context, held Grant, used int64) error
}

// Divider is a [Workers] that leases parts of worker numbers when whole ones run low.
// A generator calls GrantWholeOrPart in place of Grant.
type Divider interface {
	Workers
	// GrantWholeOrPart is Grant, but may return a part. Busy says that the caller has lately made more IDs than a
	// part has. It may exchange a whole number for a part or the reverse, and the caller then releases what it held.
	GrantWholeOrPart(ctx context.Context, layout Layout, held Grant, tick int64, busy bool) (Grant, error)
}

// Grant is the sole right to the ticks from First through Last of one worker number, or of one part of it.
type Grant struct {
	Worker      int
	Part        int // from 1 to [Layout.WorkerParts]; zero: the whole number
	First, Last int64
	Token       string        // tells this holder of the number from every other
	Length      time.Duration // how long the number is kept without renewal; zero: for good
}

// Fixed is a worker number that the caller vouches for: no other process has it,
// and this one never restarts with its clock at or behind its last ID. Nothing is
// stored, so nothing checks either promise.
func Fixed(worker int) Workers { return fixed(worker) }

type fixed int

func (f fixed) Grant(_ context.Context, layout Layout, _ Grant, _ int64) (Grant, error) {
	return Grant{Worker: int(f), Last: layout.lastTick()}, nil
}

func (fixed) Release(context.Context, Grant, int64) error { return nil }
