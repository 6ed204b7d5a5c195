package resolve

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/token"
)

// purgeBatch bounds the decisions that one pass deletes from a database.
const purgeBatch = 50_000

// purge folds old tokens, and deletes the decisions that no branch needs. A visible decision means that
// all its branches have been prepared, so it is read first; if the primary of every
// database in the newest catalog then shows none of them, they are finished.
func (r *Resolver) purge(ctx context.Context) error {
	visible, err := readAll(ctx, r, (*fleet.Database).OnPrimary, func(ctx context.Context, _ int, conn *sql.Conn) ([]string, error) {
		if err := token.Fold(ctx, conn, time.Now()); err != nil {
			return nil, err
		}
		// READ COMMITTED hides open decisions whatever the DSN's isolation level.
		return readGlobals(ctx, conn, sql.LevelReadCommitted, fmt.Sprint("ORDER BY xid LIMIT ", purgeBatch))
	})
	if err != nil || !slices.ContainsFunc(visible, func(globals []string) bool { return len(globals) > 0 }) {
		return err
	}
	needed, err := r.unfinished(ctx, visible)
	if err != nil {
		return err
	}
	return fleet.Each(r.view.Databases, func(_ int, d *fleet.Database) error {
		index := r.view.Catalog().Index(d.Name)
		if index < 0 || index >= len(visible) {
			return nil
		}
		finished := slices.DeleteFunc(visible[index], func(global string) bool { return needed[global] })
		if len(finished) == 0 {
			return nil
		}
		if len(finished) >= purgeBatch/2 {
			r.Trigger()
		}
		return r.onPrimary(ctx, index, func(ctx context.Context, conn *sql.Conn) error { return deleteDecisions(ctx, conn, finished) })
	})
}

// unfinished returns the transactions that may still have a prepared branch.
// Visible holds each database's committed rows, in order.
func (r *Resolver) unfinished(ctx context.Context, visible [][]string) (map[string]bool, error) {
	reloading, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if _, err := r.view.Reload(reloading); err != nil {
		return nil, err
	}
	found, err := readAll(ctx, r, (*fleet.Database).OnPrimary, func(ctx context.Context, index int, conn *sql.Conn) ([]string, error) {
		branches, err := r.readPrepared(ctx, index, conn)
		if err != nil {
			return nil, err
		}
		var globals []string
		if r.view.Dialect.Transactions().MislaysBranches {
			globals, err = readMarkers(ctx, conn)
		}
		if index < len(visible) {
			globals = slices.DeleteFunc(globals, func(global string) bool {
				_, committed := slices.BinarySearch(visible[index], global)
				return committed
			})
		}
		for _, x := range branches {
			globals = append(globals, x.Global)
		}
		return globals, err
	})
	needed := map[string]bool{}
	for _, global := range slices.Concat(found...) {
		needed[global] = true
	}
	return needed, err
}

func readGlobals(ctx context.Context, conn *sql.Conn, level sql.IsolationLevel, clause string) ([]string, error) {
	if err := setIsolation(ctx, conn, level); err != nil {
		return nil, err
	}
	rows, err := dialect.Texts(ctx, conn, "SELECT xid FROM snowshard_decisions "+clause)
	return slices.Concat(rows...), err
}

// setIsolation spares each statement a transaction, whose COMMIT the driver would send with no deadline.
func setIsolation(ctx context.Context, conn *sql.Conn, level sql.IsolationLevel) error {
	_, err := conn.ExecContext(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL "+level.String())
	return err
}

// deleteDecisions takes the rows in order, so that two resolvers do not deadlock.
func deleteDecisions(ctx context.Context, conn *sql.Conn, globals []string) error {
	// READ COMMITTED takes no gap locks, which would hold up new decisions for a
	// moment. But a server that logs statements allows no write at that level.
	err := deleteAt(ctx, conn, sql.LevelReadCommitted, globals)
	if dialect.NeedsRowLogging(err) {
		err = deleteAt(ctx, conn, sql.LevelRepeatableRead, globals)
	}
	return err
}

func deleteAt(ctx context.Context, conn *sql.Conn, level sql.IsolationLevel, globals []string) error {
	if err := setIsolation(ctx, conn, level); err != nil {
		return err
	}
	for chunk := range slices.Chunk(globals, 200) {
		args := make([]any, len(chunk))
		for i, global := range chunk {
			args[i] = global
		}
		// For an IN list, even with a hint, the server may scan the table and so wait for open decisions.
		query := "DELETE d FROM (SELECT ? AS xid" + strings.Repeat(" UNION ALL SELECT ?", len(chunk)-1) +
			") AS finished STRAIGHT_JOIN snowshard_decisions AS d FORCE INDEX (PRIMARY) ON d.xid = finished.xid"
		if _, err := conn.ExecContext(ctx, query, args...); err != nil {
			return err
		}
	}
	return nil
}
