package fleet

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/snowshard/snowshard/internal/catalog"
)

// A process routes by a catalog only while it has lately seen that it is current. A
// change that would make older catalogs miss rows waits that time out; see Propagate.
// The wait starts once every database stores the new version. So with
// home down, any database that shows no higher version confirms the catalog.

// Freshness keeps track of how lately the view was known to be current.
type Freshness struct {
	*Settings
	view       *View
	membership *Membership

	confirming singleflight.Group
	confirmed  atomic.Pointer[confirmation]    // the latest
	outdated   atomic.Pointer[catalog.Catalog] // a database has shown a higher version than this one's
	rest       rest
}

// confirmation is a database's word that a catalog was current.
type confirmation struct {
	catalog *catalog.Catalog
	asked   time.Time
}

// TrustFor is how long this process relies on a reading of the catalog.
func (f *Freshness) TrustFor() time.Duration { return min(f.Trust, f.view.Catalog().Trust) }

// Trusts reports whether c is the newest catalog read, and recent enough that no
// rows can lie in places which it does not list. It does no I/O.
func (f *Freshness) Trusts(c *catalog.Catalog) bool {
	if r := f.view.latest.Load(); r.catalog != c {
		return false
	} else if age(r.asked) < f.TrustFor() {
		return true
	}
	last := f.confirmed.Load()
	return last != nil && last.catalog == c && f.outdated.Load() != c && age(last.asked) < f.TrustFor()
}

// age takes the longer of two clocks: the monotonic one may stop during a suspend, and the wall clock may step back.
func age(of time.Time) time.Duration {
	now := time.Now()
	return max(now.Sub(of), now.Round(0).Sub(of.Round(0)))
}

// Refresh returns a catalog that was current a moment ago, by the word of home or of
// another database. Only Reload is sure to find new tables and periods.
func (f *Freshness) Refresh(ctx context.Context) (*catalog.Catalog, error) {
	if c := f.view.Catalog(); f.Trusts(c) {
		return c, nil
	}
	return f.renew(ctx)
}

// HeadStart is how long one database is waited for, where others could answer as well.
const HeadStart = 100 * time.Millisecond

func (f *Freshness) renew(ctx context.Context) (*catalog.Catalog, error) {
	patient, cancel := context.WithTimeout(ctx, statementPatience)
	defer cancel()
	home, others := make(chan error, 1), make(chan struct{}, 1)
	go func(since time.Time) {
		_, err := f.view.read(patient, since)
		home <- err
	}(time.Now())
	askOthers := time.AfterFunc(HeadStart, func() {
		<-f.confirming.DoChan("", f.confirm)
		others <- struct{}{}
	})
	defer askOthers.Stop()
	var failure error
	for range 2 {
		select {
		case failure = <-home:
			if failure == nil {
				return f.view.Catalog(), nil
			}
			if askOthers.Stop() {
				askOthers.Reset(0)
			}
		case <-others:
			if c := f.view.Catalog(); f.Trusts(c) {
				return c, nil
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, fmt.Errorf("read the catalog in %s: %w", f.Databases[catalog.Home].Name, failure)
}

// keepConfirmed has the other databases confirm the catalog while home's answer is overdue, unless the process rests.
func (f *Freshness) keepConfirmed() {
	ticker := time.NewTicker(f.TrustFor() / 4)
	defer ticker.Stop()
	for {
		select {
		case <-f.Life.Done():
			return
		case <-ticker.C:
			f.rest.noteRest()
			if !f.rest.resting.Load() && f.view.Age() > f.TrustFor()/2 {
				f.confirming.DoChan("", f.confirm)
			}
		}
	}
}

// confirm asks every database but home, and returns when one confirms the catalog or all have failed to.
// Its results are those that singleflight demands.
func (f *Freshness) confirm() (any, error) {
	r := f.view.latest.Load()
	if !f.hasMemberRows() || f.outdated.Load() == r.catalog {
		return nil, nil
	}
	others := r.members[catalog.Home+1:]
	answers := make(chan bool, len(others))
	for i, d := range others {
		go func() { answers <- d != nil && r.catalog.Owns(catalog.Home+1+i) && f.confirmWith(d, r.catalog) }()
	}
	for range others {
		if <-answers {
			break
		}
	}
	return nil, nil
}

func (f *Freshness) confirmWith(d *Database, c *catalog.Catalog) bool {
	ctx, cancel := context.WithTimeout(f.Life, statementPatience)
	defer cancel()
	if f.membership.Verified(ctx, d) != nil {
		return false
	}
	var row memberRow
	asked := time.Now()
	err := d.OnPrimary(ctx, func(conn *sql.Conn) (err error) {
		row, err = readMemberRow(ctx, conn)
		return err
	})
	if row.version > c.Version {
		f.outdated.Store(c)
		return false
	}
	if err != nil || !row.exists || row.retired {
		return false
	}
	for {
		last := f.confirmed.Load()
		if last != nil && last.asked.After(asked) || f.confirmed.CompareAndSwap(last, &confirmation{c, asked}) {
			return true
		}
	}
}

// Publish stores the catalog's version in every database, so that none confirms an older one.
func (f *Freshness) Publish(ctx context.Context) error {
	c := f.view.Catalog()
	if !f.hasMemberRows() {
		return nil
	}
	members, err := f.view.Enrolled(c)
	if err != nil {
		return err
	}
	err = Each(members, func(_ int, d *Database) error {
		if err := f.membership.Verified(ctx, d); err != nil {
			return err
		}
		return d.OnPrimary(ctx, func(conn *sql.Conn) error {
			_, err := conn.ExecContext(ctx, "UPDATE snowshard_member SET version = GREATEST(version, ?) WHERE id = 1", c.Version)
			return explainNoMemberRow(err)
		})
	})
	if err != nil {
		return fmt.Errorf("sharding: store the catalog's version: %w", err)
	}
	return nil
}

// Propagate waits until every process has either seen the changes stored so far,
// or stopped trusting its older catalog.
func (f *Freshness) Propagate(ctx context.Context) error {
	if err := f.Publish(ctx); err != nil {
		return err
	}
	trust := f.view.Catalog().Trust
	select {
	case <-time.After(trust + trust/4):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
