package reshard

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/internal/job/mover"
)

func (s *splitter) newMover(source *fleet.Database, targets []*fleet.Database) *mover.Mover {
	return newMover(s.fleet, s.meter, []*fleet.Database{source}, targets)
}

// handover is the part of a split in which the source still owns its shards.
type handover struct {
	*splitter
	source *fleet.Database
	mover  *mover.Mover
	// holdings is how many tables the source had when the targets were last prepared. Only a new period adds one.
	holdings int
	// filling has the names, in the targets, of the tables that the mover has.
	filling []string
	// announced is when every process that polls the catalog will know of the split, and so read in a way that fits a fence.
	announced time.Time
}

func (s *splitter) handOver(ctx context.Context, from string, to []string) error {
	if s.fleet.View.Catalog().Split == nil {
		if err := s.Update(ctx, func(s *catalog.State) { s.BeginSplit(from, to) }); err != nil {
			return err
		}
	}
	targets := make([]*fleet.Database, len(to))
	for i, name := range to {
		targets[i] = s.fleet.Named(name)
	}
	h := &handover{splitter: s, source: s.fleet.Named(from), mover: s.newMover(s.fleet.Named(from), targets), holdings: -1}
	h.announced = time.Now().Add(s.fleet.View.Catalog().Trust / 2)
	// The app leaves the coming periods to whoever has the schema lock.
	h.mover.Between = func(ctx context.Context) error { return ddl.Maintain(ctx, s.fleet) }
	defer h.mover.Close()
	for _, step := range []func(context.Context) error{h.mover.Open, h.prepare, h.copy, h.mover.Follow, h.switchOver} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// prepare makes the tables that the targets lack, and adds them to the mover.
func (h *handover) prepare(ctx context.Context) error {
	if err := ddl.Maintain(ctx, h.fleet); err != nil {
		return err
	}
	before := h.fleet.View.Catalog()
	if !before.Split.Copying() {
		return errors.New("the schema lock was lost, and another process has ended the split")
	}
	holdings := h.countHoldings(before)
	if holdings == h.holdings {
		return nil
	}
	after, err := catalog.New(before.AfterSwitch(), 0)
	if err != nil {
		return err
	}
	// One at a time, so that of two names with one DSN the later is refused.
	for _, target := range h.mover.Targets {
		if err := h.PrepareTarget(ctx, after, target, h.filling); err != nil {
			return err
		}
	}
	if err := h.StageStandIns(ctx); err != nil {
		return err
	}
	tables := layout{h.fleet.Dialect, before, h.fleet.Locators.Splitting(ctx, after)}.tables()
	h.holdings, h.filling = holdings, nil
	for _, t := range tables {
		h.filling = append(h.filling, t.Copy)
	}
	return h.mover.Add(ctx, tables)
}

func (h *handover) countHoldings(cat *catalog.Catalog) int {
	return len(cat.Holdings(cat.Index(h.source.Name)))
}

func (h *handover) copy(ctx context.Context) error {
	var done int64
	for _, target := range h.mover.Targets {
		rows, err := h.size(ctx, target)
		if err != nil {
			return err
		}
		done += rows
	}
	total, err := h.size(ctx, h.source)
	if err != nil {
		return err
	}
	h.meter.Begin(string(Copying), done, total)
	return h.mover.Copy(ctx)
}

// size is the estimated number of rows that the source, or a target, has of the source's tables.
func (h *handover) size(ctx context.Context, d *fleet.Database) (total int64, err error) {
	cat := h.fleet.View.Catalog()
	if d != h.source {
		if cat, err = catalog.New(cat.AfterSwitch(), 0); err != nil {
			return 0, err
		}
	}
	err = h.On(ctx, d, func(conn *sql.Conn) error {
		for _, holding := range cat.Holdings(cat.Index(d.Name)) {
			rows, _, err := h.fleet.Dialect.DDL().Size(ctx, conn, holding.Name)
			if err != nil {
				return err
			}
			total += rows
		}
		return nil
	})
	return total, err
}

// A fence is tried after a round of catching up that copied so few addresses, or took so little time.
const (
	smallLag = 200
	shortLag = 200 * time.Millisecond
)

// switchOver verifies the copy, and switches in the first turn that the fence gets.
func (h *handover) switchOver(ctx context.Context) error {
	h.meter.Begin(string(Verifying), 0, h.meter.Done())
	replicas := newReplicaWait(h.fleet, h.mover.Targets)
	fence, err := h.Fence(ctx, h.source)
	if err != nil {
		return err
	}
	return fence.InTurns(ctx, func(turn fleet.Turn) error {
		if err := h.level(ctx, replicas); err != nil {
			return err
		}
		return h.trySwitch(ctx, fence.Conn, turn)
	})
}

// level returns once so little is left to copy that a fence would be short.
func (h *handover) level(ctx context.Context, replicas *replicaWait) error {
	for next := h.announced; ; {
		if err := h.prepare(ctx); err != nil {
			return err
		}
		if err := h.mover.Verify(ctx); err != nil {
			return err
		}
		began := time.Now()
		lag, err := h.mover.CatchUp(ctx)
		if err != nil {
			return err
		}
		h.meter.Begin(string(CatchingUp), 0, int64(lag.Copied))
		switch rolledOver := h.countHoldings(h.fleet.View.Catalog()) != h.holdings; {
		case rolledOver, lag.Locked == 0 && lag.Copied > smallLag && time.Since(began) > shortLag:
			continue
		case lag.Locked > 0, time.Now().Before(next):
			if err := fleet.Sleep(ctx, 20*time.Millisecond); err != nil {
				return err
			}
			continue
		}
		if over, err := replicas.over(ctx); err != nil || over {
			return err
		}
		next = time.Now().Add(replicaPoll)
	}
}

// fenceLimit bounds the work behind a fence, in case a server hangs.
const fenceLimit = 3 * time.Second

// trySwitch renames the source's tables away, copies the last changes from them, and decides in the catalog.
func (h *handover) trySwitch(ctx context.Context, source *sql.Conn, turn fleet.Turn) (err error) {
	release, err := h.fleet.View.BeginSwitch(ctx)
	if err != nil {
		return err
	}
	defer func() {
		release()
		if err != nil {
			err = h.lift(ctx, err)
		}
	}()
	cat, err := h.fleet.View.Reload(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	if from, to := cat.Fence(); len(from) > 0 {
		if err := turn(func() error { return h.fleet.Dialect.DDL().Rename(ctx, source, from, to) }); err != nil {
			return err
		}
	}
	fenced, cancel := context.WithTimeout(ctx, fenceLimit)
	defer cancel()
	if err := awaitPrepared(fenced, h.fleet); err != nil {
		return err
	}
	h.mover.Renamed = func(_ int, table string) string { return cat.Split.Parked(table) }
	if lag, err := h.mover.CatchUp(fenced); err != nil {
		return err
	} else if lag.Locked > 0 {
		return fleet.ErrBusy // a prepared branch
	}
	release()
	err = h.Update(fenced, func(s *catalog.State) {
		if s.Split.Attempt == cat.Split.Attempt && s.Split.FencedUntil != 0 {
			*s = s.AfterSwitch()
		}
	})
	if err == nil && h.fleet.View.Catalog().Split.Copying() {
		return fleet.ErrBusy // the fence had lapsed
	} else if err == nil {
		h.meter.Report(job.Progress{Step: string(Switched), Elapsed: time.Since(began)})
	}
	return err
}

// lift undoes a fence that has failed, even if the context has ended. The app would do so too, but seconds later.
func (h *handover) lift(ctx context.Context, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fenceLimit)
	defer cancel()
	h.mover.Renamed = nil
	cat, err := h.fleet.View.Reload(ctx)
	if err == nil {
		err = h.fleet.View.LiftFence(ctx, cat)
	}
	if err != nil {
		return fmt.Errorf("%s; and its fence is left for the app to lift: %w", cause.Error(), err)
	}
	return cause
}
