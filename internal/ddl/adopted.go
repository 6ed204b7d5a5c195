package ddl

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Placeholders are those at home.
func (c *Coordinator) Placeholders() dialect.Placeholders {
	return dialect.Placeholders{Dialect: c.fleet.Dialect, Querier: c.Home()}
}

// PlainTable returns the name, as the server spells it, of a table or view that is no placeholder, or the empty text.
func PlainTable(ctx context.Context, d dialect.Dialect, q dialect.Querier, existing dialect.Tables, name string) (string, error) {
	if existing.Find(name) == "" {
		return "", nil
	}
	placeholder, err := dialect.Placeholders{Dialect: d, Querier: q}.Has(ctx, existing.Find(name))
	if err != nil || placeholder {
		return "", err
	}
	return existing.Find(name), nil
}

// Unguarded lists the adopted tables whose names are free at home, so that a plain program could make an empty table.
func Unguarded(ctx context.Context, f *fleet.Fleet, cat *catalog.Catalog) (names []string, err error) {
	if !slices.ContainsFunc(cat.Tables, catalog.TableState.Adopted) {
		return nil, nil
	}
	home := f.Databases[catalog.Home].Admin
	existing, err := f.Dialect.DDL().Tables(ctx, home)
	if err != nil {
		return nil, err
	}
	for _, t := range cat.Tables {
		if !t.Adopted() || existing.Find(t.Name) != "" {
			continue
		}
		if has, err := (dialect.Placeholders{Dialect: f.Dialect, Querier: home}).Has(ctx, t.Name); err != nil {
			return nil, err
		} else if !has {
			names = append(names, t.Name)
		}
	}
	return names, nil
}

func undated(t catalog.TableState) bool { return t.Adopted() && t.AdoptedAt.IsZero() }

// GuardAdopted gives adopted tables the placeholder and the date that they lack if an earlier release adopted them.
// Unless it is to wait, it leaves the work to a later call while another process has the lock.
func GuardAdopted(ctx context.Context, f *fleet.Fleet, wait bool) error {
	names, err := Unguarded(ctx, f, f.View.Catalog())
	if err != nil || names == nil && !slices.ContainsFunc(f.View.Catalog().Tables, undated) {
		return err
	}
	ctx, unlock, err := lock(ctx, f, job.Change, wait)
	if errors.Is(err, job.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	return Locked(ctx, f, func(ctx context.Context, c *Coordinator) error {
		for _, t := range f.View.Catalog().Tables {
			if err := c.dateAdoption(ctx, t); err != nil {
				return err
			}
		}
		names, err := Unguarded(ctx, f, f.View.Catalog())
		for _, name := range names {
			if err := c.Placeholders().Create(ctx, name); err != nil {
				return fmt.Errorf("sharding: %s: keep the adopted table's name taken at home: %w", name, err)
			}
		}
		return err
	})
}

// dateAdoption stores a time by which a table had been adopted: that of a row which it got afterwards, or else the present.
func (c *Coordinator) dateAdoption(ctx context.Context, t catalog.TableState) error {
	if !undated(t) {
		return nil
	}
	owner, err := c.fleet.View.Member(c.fleet.View.Catalog().HomeShardOwner())
	if err != nil {
		return err
	}
	at := c.fleet.Clock.Now()
	for _, table := range t.Periods(t.First, t.Last) {
		var oldest sql.NullInt64
		err := owner.Admin.QueryRowContext(ctx, "SELECT MIN("+sqltext.Quote(t.ID)+") FROM "+sqltext.Quote(table)).Scan(&oldest)
		if err != nil {
			return err
		}
		if oldest.Valid {
			at = c.fleet.View.Catalog().IDLayout().Decode(idgen.ID(oldest.Int64)).Time
			break
		}
	}
	return c.Update(ctx, func(s *catalog.State) { s.Find(t.Name).AdoptedAt = at.UTC().Truncate(time.Millisecond) })
}
