package sqlstore

import (
	"context"
	"database/sql"
	"time"

	"github.com/snowshard/snowshard/idgen/internal/ledger"
)

// Holder describes a worker number that has been used.
type Holder struct {
	Worker       int
	Held         bool      // the lease is live, by the database's clock
	GrantedUntil time.Time // every ID of this number carries an earlier time
	Label        string    // the present holder or the last; "redis" under the shared counter, and "divided" if it is leased in parts
	Parts        int       // how many of its parts are held
}

// Holders lists the worker numbers that have been used, in order. It changes
// nothing, and the list is empty if the tables do not exist.
func Holders(ctx context.Context, db *sql.DB, driver string) ([]Holder, error) {
	l, err := ledger.New(db, driver, ledger.Leases, 0, 0)
	if err != nil {
		return nil, named(err)
	}
	rows, err := l.Holders(ctx)
	var holders []Holder
	for _, r := range rows {
		holders = append(holders, Holder(r))
	}
	return holders, named(err)
}
