package ddl

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Scan passes work the means to backfill, check and sweep a table's global indexes. It does nothing for a nil table.
func Scan(f *fleet.Fleet, t *index.Table, work func(*index.Scanner) error) error {
	s, err := newScanner(f, t)
	if s == nil {
		return err
	}
	defer s.Close()
	return work(s)
}

// newScanner returns nil for a nil table.
func newScanner(f *fleet.Fleet, t *index.Table) (*index.Scanner, error) {
	if t == nil {
		return nil, nil
	}
	owners, err := f.View.Owners(t.Catalog)
	if err != nil {
		return nil, err
	}
	pools := make([]*sql.DB, len(owners))
	for i, d := range owners {
		if d != nil {
			pools[i] = d.Admin
		}
	}
	return index.NewScanner(t.On(f.Locators.Reader(f.Life, t.Catalog)), pools, f.Clock.Present().Latest.Add(24*time.Hour), f.FoundRows), nil
}

// indexesOf returns the global indexes of a table, which may have left the catalog, or nil if it has none.
func (x Indexer) indexesOf(rule catalog.Rule) *index.Table {
	cat := x.Fleet.View.Catalog()
	if t := cat.Table(rule.Name); t != nil {
		return index.For(x.Fleet.Dialect, cat, t)
	}
	return index.Dropped(x.Fleet.Dialect, cat, rule)
}

// backfill gives every row its entries, unless some have duplicate values. It then returns the refusal that names a few.
func (x Indexer) backfill(ctx context.Context, t *index.Table) (duplicates, err error) {
	const enough = 10
	var named []string
	err = Scan(x.Fleet, t, func(s *index.Scanner) error {
		places := s.Places()
		progress := newTally(ctx, len(places))
		for i := 0; i < len(places) && len(named) < enough; i++ {
			found, err := s.Backfill(ctx, places[i])
			if err != nil {
				return progress.partial(t.Logical.Name, err)
			}
			for _, d := range found {
				named = append(named, d.Error())
			}
			progress.add(t.Catalog.Databases[places[i].Database].Name, t.Logical.At(places[i].Slot))
		}
		return nil
	})
	if named != nil {
		duplicates = refusal.Schema.Errorf(t.Logical.Name, "a unique index cannot be built, since rows have duplicate values, among them %s; "+
			"no row was changed, so change or delete one of each pair and run this again", strings.Join(named, ", "))
	}
	return duplicates, err
}

// Sweep removes the entries that no row of a table needs. Emptying its indexes would lose those of rows that arrive meanwhile.
func (x Indexer) Sweep(ctx context.Context, rule catalog.Rule) error {
	return x.eachIndex(rule, func(s *index.Scanner, i index.Index, database int) error { return s.Sweep(ctx, i, database) })
}

// SweepRange is Sweep after the rows with lo <= ID < hi have gone with their physical tables.
func (x Indexer) SweepRange(ctx context.Context, rule catalog.Rule, lo, hi int64) error {
	return x.eachIndex(rule, func(s *index.Scanner, i index.Index, database int) error {
		return s.SweepRange(ctx, i, database, lo, hi)
	})
}

func (x Indexer) eachIndex(rule catalog.Rule, work func(s *index.Scanner, i index.Index, database int) error) error {
	return Scan(x.Fleet, x.indexesOf(rule), func(s *index.Scanner) error {
		for _, i := range s.Indexes {
			for _, database := range i.Databases() {
				if err := work(s, i, database); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// createDirectories makes a table's directories. Any that is not in use is emptied of what an earlier attempt left.
func (x Indexer) createDirectories(ctx context.Context, state catalog.TableState, inUse []string) error {
	t := index.For(x.Fleet.Dialect, x.Fleet.View.Catalog(), &catalog.Table{TableState: state})
	if t == nil || t.Valued == nil {
		return nil
	}
	return x.EachMember(ctx, func(database int, conn *sql.Conn) error {
		for _, u := range t.Valued {
			var err error
			if !slices.Contains(inUse, u.Directory) {
				err = drop(ctx, conn, u.Directory)
			}
			for _, statement := range u.Create() {
				if err == nil && slices.Contains(u.Databases(), database) {
					_, err = conn.ExecContext(ctx, statement)
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
