package resolve

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/txn/gate"
	"github.com/snowshard/snowshard/internal/txn/token"
)

// A database that is restored alone lacks tokens that its peers have, and reads over both would never find their sums equal.

// SuspectTokens asks for a pass soon, which levels the tokens too.
func (r *Resolver) SuspectTokens() {
	r.suspect.Store(true)
	r.Trigger()
}

// LevelTokens makes the sums of tokens equal where no commit in progress keeps them apart. It pauses commits only if
// it has seen the same difference twice.
func (r *Resolver) LevelTokens(ctx context.Context) error {
	before, err := r.corrections(ctx)
	if err != nil || !slices.ContainsFunc(before, func(c token.Sums) bool { return c != nil }) {
		return err
	}
	if err := fleet.Sleep(ctx, ownerDelay); err != nil {
		return err
	}
	after, err := r.corrections(ctx)
	if err != nil {
		return err
	}
	for index, corrections := range before {
		for entry, value := range corrections {
			if again, apart := after[index][entry]; apart && again == value {
				return r.level(ctx)
			}
		}
	}
	return nil
}

func (r *Resolver) level(ctx context.Context) error {
	var corrections []token.Sums
	err := gate.Retry(ctx, func() error {
		return r.Gate.During(ctx, func(*gate.Pause) (err error) {
			corrections, err = r.corrections(ctx)
			return err
		})
	})
	for index, c := range corrections {
		if err != nil || c == nil {
			continue
		}
		err = r.named(index, r.onPrimary(ctx, index, func(ctx context.Context, conn *sql.Conn) error { return token.Correct(ctx, conn, c) }))
		if err == nil {
			r.view.Log.WarnContext(ctx, "snowshard: levelled the tokens of whole reads; after a restore, some transactions may be stored in part",
				"database", r.view.Catalog().Databases[index].Name)
		}
	}
	if err != nil {
		return fmt.Errorf("level the tokens of whole reads: %w", err)
	}
	return nil
}

// corrections are right only if commits are paused.
func (r *Resolver) corrections(ctx context.Context) ([]token.Sums, error) {
	read, err := readAll(ctx, r, (*fleet.Database).OnPrimary, func(ctx context.Context, _ int, conn *sql.Conn) ([]token.Ledger, error) {
		ledger, err := token.ReadLedger(ctx, conn)
		return []token.Ledger{ledger}, err
	})
	ledgers := make([]token.Ledger, len(read))
	for index, one := range read {
		if one != nil {
			ledgers[index] = one[0]
		}
	}
	return token.Corrections(ledgers), err
}
