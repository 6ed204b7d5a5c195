package ddl

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// rebuild fills the next generation of a table, and its new directories, while the app uses the present one.
//
// Writers list the rows that they change in an index.ChangeLog. The work goes in rounds, each in all databases at once:
// the listed rows are removed from the copies, and then they and the next chunk are copied. The last round
// runs while the tables are parked. Until the switch nobody else knows the copies, so a failure only has to drop them.
type rebuild struct {
	*alteration
	// log and stage name the change log, and the table in which the server converts rows.
	log, stage string
	copiers    []*copier // by database

	meter  *job.Meter
	tables *tally
	// clashes counts the rounds in a row that have met a duplicate, and quietClashes those of them in which nothing was listed.
	clashes, quietClashes int
}

func newRebuild(a *alteration) (*rebuild, error) {
	if a.sample.statements[0].tokens.Has("VERSIONING") {
		return nil, refusal.Schema.Errorf(a.rule.Name, "this change copies the rows, and would lose their history; DROP SYSTEM VERSIONING first")
	}
	// A process that was paused during an earlier rebuild must not find its log again.
	id := fmt.Sprintf("%08x_%d", crc32.ChecksumIEEE([]byte(strings.ToLower(a.rule.Name))), a.fleet.View.Catalog().Version)
	return &rebuild{alteration: a, log: catalog.ReservedPrefix + "changes_" + id, stage: stagePrefix + id}, nil
}

func (r *rebuild) run(ctx context.Context) error {
	defer func() {
		for _, c := range r.copiers {
			c.close()
		}
	}()
	if err := r.start(ctx); err != nil {
		return err
	}
	if err := r.warnReaders(ctx); err != nil {
		return err
	}
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	return r.inPauses(ctx, r.rule.Name, r.catchUp, func(ctx context.Context, p *pause) error {
		if err := p.park(ctx); err != nil {
			return err
		}
		for behind := true; behind; {
			listed, done, err := r.round(ctx, p.table, true)
			if err != nil {
				return err
			}
			behind = !done || listed >= logBatch
		}
		return p.switchToCopies(ctx, r.describe)
	})
}

// start makes the log and the new directories, and returns once every writer keeps the log.
func (r *rebuild) start(ctx context.Context) error {
	d, t := r.fleet.Dialect, r.table()
	r.copiers = make([]*copier, len(r.fleet.View.Catalog().Databases))
	sizes, places := make([]int64, len(r.copiers)), Places(r.fleet.View.Catalog(), t)
	err := r.EachMember(ctx, func(database int, conn *sql.Conn) error {
		r.copiers[database] = &copier{rebuild: r, database: database, conn: conn, chunkRows: firstChunkRows}
		for _, setting := range d.DDL().ForCopying() {
			if _, err := conn.ExecContext(ctx, setting); err != nil {
				return err
			}
		}
		for _, table := range places[database] {
			rows, _, err := CountRows(ctx, d, conn, table)
			if err != nil {
				return err
			}
			sizes[database] += rows
		}
		return index.CreateChangeLog(ctx, d, conn, t.TableState, r.log)
	})
	r.copiers = slices.DeleteFunc(r.copiers, func(c *copier) bool { return c == nil })
	if err != nil {
		return err
	}
	if err := r.Indexes.createDirectories(ctx, r.copyOf(t), nil); err != nil {
		return err
	}
	var total int64
	for _, rows := range sizes {
		total += rows
	}
	r.meter, r.tables = r.newMeter(ctx, total), newTally(ctx, len(slices.Concat(places...)))
	err = beside(ctx, r.fleet, func(ctx context.Context, _ *Coordinator) error {
		return r.Update(ctx, func(s *catalog.State) {
			s.NextGeneration(s.Find(t.Name))
			s.SetChangeLog(s.Find(t.Name), r.log)
		})
	})
	if err != nil {
		return err
	}
	return r.inPauses(ctx, t.Name, nil, func(_ context.Context, p *pause) error {
		p.last = func(t *catalog.TableState) { t.Altering.Switching = false }
		return nil
	})
}

// newMeter also logs the progress now and then, for a change that an app makes at its start.
func (r *rebuild) newMeter(ctx context.Context, rows int64) *job.Meter {
	const interval = 10 * time.Second
	meter, logged := job.NewMeter(ctx, job.Copied, 0), time.Now()
	report := meter.Report
	meter.Report = func(p job.Progress) {
		report(p)
		if time.Since(logged) >= interval {
			logged = time.Now()
			r.fleet.Log.InfoContext(ctx, "snowshard: copying rows for a schema change", "table", p.Step, "rows", p.Done, "of", p.Total,
				"left", p.Left.Round(time.Second))
		}
	}
	meter.Begin(r.rule.Name, 0, rows)
	return meter
}

// copyOf is the table that the copies make up, with no indexes but those whose directories the rebuild must fill.
func (r *rebuild) copyOf(t *catalog.Table) catalog.TableState {
	next := t.Later(2)
	next.KeyType, next.Indexes, next.Altering = r.result.keyType, r.newIndexes(), nil
	next.MutableKey, next.MutableParent = false, false
	return next
}

// catchUp runs rounds until all rows have been copied, and what is listed since would take only a moment.
func (r *rebuild) catchUp(ctx context.Context) error {
	const moment, patience = 100 * time.Millisecond, 10
	for rounds := 0; ; {
		began := time.Now()
		listed, done, err := r.round(ctx, r.table(), false)
		if err != nil {
			return err
		}
		if done && listed < logBatch {
			if rounds++; listed == 0 || time.Since(began) < moment || rounds == patience {
				return nil
			}
		}
		if r.fleet.Dialect.Locks().DatabaseLock() != "" {
			// Those who wait for a whole database poll, and would never find it free.
			if err := fleet.Sleep(ctx, min(time.Since(began), moment)); err != nil {
				return err
			}
		}
	}
}

// round reports the most entries that one database's log had, and whether all rows that were listed, or there before, are copied.
func (r *rebuild) round(ctx context.Context, t *catalog.Table, parked bool) (listed int, done bool, err error) {
	// All must remove their rows before any copies, since a row may have taken a unique value from one in another database.
	err = r.each(func(c *copier) error { return c.removeListed(ctx, t, parked) })
	if err == nil {
		err = r.each(func(c *copier) error {
			return r.fleet.Dialect.DDL().Under(ctx, c.conn, r.variables, func() error { return c.copyNext(ctx) })
		})
	}
	for _, c := range r.copiers {
		listed = max(listed, c.listed)
	}
	if dialect.IsDuplicate(err) {
		return listed, false, r.clash(ctx, listed, err)
	}
	r.clashes, r.quietClashes = 0, 0
	return listed, !slices.ContainsFunc(r.copiers, (*copier).behind), err
}

// clash returns the error of a duplicate once it has proved real. Until then it may be with a
// copied row that has given up the value, and is listed by now or will be when its commit ends.
func (r *rebuild) clash(ctx context.Context, listed int, duplicate error) error {
	r.clashes++
	if listed == 0 {
		r.quietClashes++
	}
	if r.quietClashes == 4 || r.clashes == 20 {
		return duplicate
	}
	return fleet.Sleep(ctx, time.Duration(r.quietClashes)*20*time.Millisecond)
}

// each gives an error that a row has caused as one table's server would. A duplicate comes last, since it may pass.
func (r *rebuild) each(work func(*copier) error) error {
	databases := make([]*fleet.Database, len(r.copiers))
	for i, c := range r.copiers {
		databases[i] = r.fleet.Named(r.fleet.View.Catalog().Databases[c.database].Name)
	}
	var duplicate, ofRow error
	errs := make([]error, len(r.copiers))
	all := fleet.Each(databases, func(i int, _ *fleet.Database) error {
		errs[i] = work(r.copiers[i])
		return errs[i]
	})
	for _, err := range errs {
		var row rowError
		switch {
		case err == nil:
		case !errors.As(err, &row):
			return all
		case dialect.IsDuplicate(err):
			duplicate = row.error
		default:
			ofRow = row.error
		}
	}
	return cmp.Or(ofRow, duplicate)
}

// rowError is a server's answer to the copying of rows, with logical names.
type rowError struct{ error }

func (e rowError) Unwrap() error { return e.error }

// switchToCopies decides for copies that are complete.
func (p *pause) switchToCopies(ctx context.Context, change func(*catalog.State, *catalog.TableState)) error {
	if err := p.markRebuilt(ctx, p.attempt); err != nil {
		return err
	}
	return p.decide(ctx, func(s *catalog.State, t *catalog.TableState) {
		t.Rebuilt, t.Altering.Switching = p.attempt, false
		change(s, t)
	})
}

// markRebuilt gives each database the row by which a transaction can tell whether its snapshot has all of the copies.
func (c *Coordinator) markRebuilt(ctx context.Context, attempt int64) error {
	return c.EachMember(ctx, func(_ int, conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+catalog.RebuiltTable+" (attempt BIGINT NOT NULL PRIMARY KEY)"+
			c.fleet.Dialect.DDL().TableOptions())
		if err == nil {
			_, err = conn.ExecContext(ctx, "REPLACE INTO "+catalog.RebuiltTable+" VALUES (?)", attempt)
		}
		return err
	})
}
