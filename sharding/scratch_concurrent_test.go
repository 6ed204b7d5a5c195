package sharding_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/sharding"
)

const writers, writesEach, mostTries = 3, 4, 100

// compete has each writer run its statements at once with the others, in a transaction each, which it repeats while that is Retryable.
// The last writer takes the fast strategies, and the others the general path. It returns the rows that they affected together.
func (c club) compete(level sql.IsolationLevel, statement func(writer, turn int) string) (affected int64) {
	c.Helper()
	var (
		group  errgroup.Group
		counts [writers]int64
	)
	for writer := range writers {
		ctx := c.Context()
		if writer < writers-1 {
			ctx = control.WithGeneralPath(ctx)
		}
		group.Go(func() error {
			for turn, tries := 0, 1; turn < writesEach; tries++ {
				n, err := commitOne(ctx, c.db, level, c.names.Replace(statement(writer, turn)))
				if err == nil {
					counts[writer], turn = counts[writer]+n, turn+1
				} else if !sharding.Retryable(err) || tries > mostTries {
					return fmt.Errorf("at %v, %s: %w", level, statement(writer, turn), err)
				}
			}
			return nil
		})
	}
	c.ok(group.Wait())
	for _, n := range counts {
		affected += n
	}
	return affected
}

func commitOne(ctx context.Context, db *sql.DB, level sql.IsolationLevel, statement string) (int64, error) {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: level})
	if err != nil {
		return 0, err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, "SELECT COUNT(*) FROM players"); err != nil { // a snapshot that the write must not rely on
		return 0, err
	}
	result, err := tx.ExecContext(ctx, statement)
	if err != nil {
		return 0, err
	}
	n, err := result.RowsAffected()
	if err != nil {
		return 0, err
	}
	return n, tx.Commit()
}

// Had the first locked the gaps in which it found no row, the second would wait for it.
func TestAnUpsertOnTheGeneralPathLeavesOtherValuesFree(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		c, ctx := clubWith(t, k, "&innodb_lock_wait_timeout=1"), control.WithGeneralPath(t.Context())
		first, second := c.begin(), c.begin()
		c.query(first, "SELECT COUNT(*) FROM players")
		c.exec(c.db, "INSERT INTO players (seat) VALUES (50)") // after the first's snapshot
		const upsert = "INSERT INTO players (seat, nick) VALUES (?, ?), (?, NULL) ON DUPLICATE KEY UPDATE visits = visits + 1"
		_, err := first.ExecContext(ctx, upsert, 50, "cy", 51)
		c.ok(err)
		_, err = second.ExecContext(ctx, upsert, 52, "di", 53)
		c.ok(errors.Join(err, first.Commit(), second.Commit()))
		got := c.query(c.db, "SELECT visits FROM players WHERE seat >= 50 ORDER BY seat")
		if want := []string{"1|", "0|", "0|", "0|"}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}, servers...)
}

func TestConcurrentWritersOnTheGeneralPathLoseNothing(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		c := newClub(t, k, nil)
		expect := func(what string, got, want int64) {
			t.Helper()
			if got != want {
				t.Errorf("%s: got %d, want %d", what, got, want)
			}
		}
		for round, level := range []sql.IsolationLevel{sql.LevelRepeatableRead, sql.LevelReadCommitted} {
			c.exec(c.db, "DELETE FROM players WHERE seat > 3 OR seat IS NULL")
			c.exec(c.db, "UPDATE drills SET w = 0")

			c.compete(level, func(int, int) string { return "UPDATE drills SET w = w + 1, coach = coach % 3 + 1 WHERE g = 2" })
			expect("increments", c.number(c.db, "SELECT SUM(w) FROM drills WHERE coach IN (1, 2, 3)"), 3*writers*writesEach)

			stored := c.compete(level, func(_, turn int) string { return fmt.Sprintf("INSERT IGNORE INTO players (seat) VALUES (%d)", 10+turn) })
			expect("rows of INSERT IGNORE", stored, writesEach)

			c.compete(level, func(_, turn int) string {
				return fmt.Sprintf("INSERT INTO players (seat, visits) VALUES (%d, 1) ON DUPLICATE KEY UPDATE visits = visits + 1", 20+turn)
			})
			expect("upserts", c.number(c.db, "SELECT COUNT(*) FROM players WHERE seat >= 20 AND visits = ?", writers), writesEach)

			// Each row is claimed once, also if it arrives between another writer's read and its store.
			claimed := c.compete(level, func(writer, turn int) string {
				if writer == writers-1 {
					return fmt.Sprintf("INSERT INTO turns (team, turn) VALUES (%d, %d)", turn, 10+round)
				}
				return "UPDATE turns SET turn = turn + 100 WHERE turn BETWEEN 10 AND 19"
			})
			claimed += c.exec(c.db, "UPDATE turns SET turn = turn + 100 WHERE turn BETWEEN 10 AND 19")
			expect("inserted and claimed rows", claimed, 2*writesEach)
			expect("stored rows", c.number(c.db, "SELECT COUNT(*) FROM turns WHERE turn = ?", 110+round), writesEach)
		}
		c.sound()
	}, servers...)
}
