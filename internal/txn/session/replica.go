package session

import (
	"context"
	"errors"
	"strconv"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

var errCopyIncomplete = errors.New("the replica is still filling the tables of a schema change")

// checkCopies keeps reads from a replica that lags behind the switch to a copy. It has that table's
// name by then, but only some of its rows, and so would give an answer that was never right.
func (l *link) checkCopies(ctx context.Context) error {
	latest := l.session.Fleet.View.Catalog().LastRebuild()
	if !l.replica || l.rebuilt >= latest {
		return nil
	}
	has, err := l.lastRebuild(ctx)
	if err != nil {
		return err
	}
	if has < latest {
		// A database that has joined the fleet since then had no part in it.
		primary := l.session.Links.to(l.database, false)
		primary.starting.Lock()
		defer primary.starting.Unlock()
		if err := primary.open(ctx); err != nil {
			return err
		}
		if due, err := primary.lastRebuild(ctx); err != nil || has < min(due, latest) {
			return errors.Join(errCopyIncomplete, err)
		}
	}
	l.rebuilt = latest
	return nil
}

func (l *link) lastRebuild(ctx context.Context) (int64, error) {
	attempt, err := l.value(ctx, "SELECT COALESCE(MAX(attempt), 0) FROM "+catalog.RebuiltTable+" LIMIT 1")
	switch {
	case dialect.IsMissingTable(err):
		return 0, nil
	case err != nil:
		return 0, err
	}
	return strconv.ParseInt(attempt, 10, 64)
}
