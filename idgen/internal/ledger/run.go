package ledger

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// After a failover or a restore the tables may lack the last grants, whose holders go on using them. Two rules keep
// those ticks from being granted again:
//
//   - No grant passes the ceiling, which lies a fixed reach ahead of the server's clock.
//   - The tables record the run that wrote them: one server, from one start, with tables that were not loaded anew.
//     Any other run first makes the ceiling of that moment its floor, and grants only above it.
//
// Every run obeys the first rule, so the second holds however many runs the tables have missed. Nobody waits: IDs
// stand at the floor until the clocks reach it, and the ceiling rises as fast as saturated IDs do.

// runRow is the row of snowshard_id_workers that records the run. Its token is the run, its first tick the
// reach, and its high-water mark the floor. A row needs no DDL, and requests for worker numbers pass over it.
const runRow = -1

const (
	// outvoteBy is how far both the caller's clock and every stored grant must trail the server's clock for that to be disbelieved.
	// A floor taken from a clock that is a year ahead would stop all IDs for a year, once the clock was corrected.
	outvoteBy = 5 * time.Minute
	// outvoted ends the name of a run whose floor was set so. It is set again for the first caller that agrees with the server.
	outvoted = "?"
)

var errRunChanged = errors.New("the ID tables were restored during the request")

// run names the present run.
func (p primary) run(ctx context.Context) (string, error) {
	var run string
	if err := p.db.QueryRowContext(ctx, "SELECT "+p.dialect.run).Scan(&run); err != nil {
		return "", fmt.Errorf("asking the server for its run: %w", err)
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(p.server+" "+run))), nil
}

// recordFirstRun spares new tables a floor, unless they may be new only because a replica or a backup lacked them.
func (p primary) recordFirstRun(ctx context.Context) error {
	for _, doubt := range []string{"EXISTS (SELECT 1 FROM snowshard_id_settings)", p.dialect.inherited} {
		var doubtful sql.NullBool
		if err := p.db.QueryRowContext(ctx, "SELECT "+doubt).Scan(&doubtful); err != nil || doubtful.Bool {
			return err
		}
	}
	run, err := p.run(ctx)
	if err != nil {
		return err
	}
	return p.add(ctx, runRow, run)
}

// settle finds the visit's floor, ceiling and numbers. It sets a new floor in a new run, or if grants are known to be lost.
func (v *visit) settle(ctx context.Context, lost bool) error {
	for { // each lost race is another process's gain, so this ends
		rows, err := v.rows(ctx, runRow, v.layout.Workers()-1)
		if err != nil {
			return err
		}
		old := unused(runRow)
		if len(rows) > 0 && rows[0].worker == runRow {
			old, rows = rows[0], rows[1:]
		}
		v.numbers = rows
		next := old
		next.first = max(old.first, v.ticksIn(v.maxAhead)+v.span)
		v.ceiling = min(v.present+next.first, v.lastTick())
		if v.tick > v.ceiling {
			return v.beyondCeiling(v.tick) // and a clock that may be behind sets no floor
		}
		if settled := old.token == v.run || old.token == v.run+outvoted && v.trails(v.tick); lost || !settled {
			if next, err = v.raiseFloor(ctx, next); err != nil {
				return err
			}
		}
		v.floor, v.reach = next.high, next.first
		if next == old {
			return nil
		}
		if ok, err := v.take(ctx, old, next); err != nil {
			return fmt.Errorf("recording the server's run: %w", err)
		} else if ok {
			return nil
		}
	}
}

func (v *visit) trails(tick int64) bool { return tick < v.present-v.ticksIn(outvoteBy) }

func (v *visit) raiseFloor(ctx context.Context, record row) (row, error) {
	var mark, position int64
	err := v.db.QueryRowContext(ctx, "SELECT (SELECT COALESCE(MAX(high_tick), 0) FROM snowshard_id_workers), "+
		"(SELECT COALESCE(MAX(next_position), 0) FROM snowshard_id_counters)").Scan(&mark, &position)
	if err != nil {
		return record, fmt.Errorf("reading the highest grant: %w", err)
	}
	present := v.present
	record.token = v.run
	if witnessed := max(v.tick, mark, position>>v.layout.SequenceBits); v.trails(witnessed) {
		present, record.token = witnessed, v.run+outvoted
	}
	record.high = max(record.high, min(present+record.first, v.lastTick()))
	return record, nil
}

// maxWait bounds the wait for the ceiling to rise, unless one tick is longer.
const maxWait = time.Second

// tooEarly is a refusal that the passing of some ticks will end.
type tooEarly struct {
	error
	wait time.Duration
}

func (v *visit) beyondCeiling(tick int64) error {
	if short := tick - v.ceiling; tick <= v.lastTick() && short <= v.ticksIn(maxWait) {
		return tooEarly{v.refuse(tick), time.Duration(short) * v.layout.Tick}
	}
	return v.refuse(tick)
}
