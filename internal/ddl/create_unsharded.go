package ddl

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// unsharded makes a table at home from sharded ones. One that gets rows is filled as a draft, under a name of the library's,
// and then renamed. The catalog lists the draft, so that CleanUp drops one whose process has died.
func (c creation) unsharded(ctx context.Context) (rows int64, err error) {
	target := c.source(c.target.first, c.target.last)
	if c.query == "" {
		return 0, c.client.AtHome(ctx, c.named(target))
	}
	if c.temporary {
		return c.fillTemporary(ctx, target)
	}
	name, schema := c.at(c.target.last).Unquoted(), ""
	if c.name(c.target) == "" {
		schema = c.at(c.target.first).Unquoted()
	}
	bare := fmt.Sprintf("%sdraft_%08x", catalog.ReservedPrefix, crc32.ChecksumIEEE([]byte(strings.ToLower(name))))
	draft := dialect.QualifiedName(schema, bare)
	err = changing(ctx, c.fleet, draft, func(ctx context.Context, own *Coordinator) error {
		if _, err := dialect.Texts(ctx, own.Home(), "SELECT 1 FROM "+dialect.QualifiedName(schema, name)+" LIMIT 0"); err == nil {
			return dialect.TableExists(c.fleet.Dialect, name)
		}
		if err := own.dropDraft(ctx, draft); err != nil {
			return err
		}
		if err := own.Update(ctx, func(s *catalog.State) { s.Drafts = append(s.Drafts, draft) }); err != nil {
			return err
		}
		fill, err := c.createEmpty(ctx, c.named(draft))
		if err != nil {
			return err
		}
		if rows, err = c.client.Fill(ctx, fill(draft)); err != nil {
			return err
		}
		_, err = own.Home().ExecContext(ctx, "ALTER TABLE "+draft+" RENAME TO "+dialect.QualifiedName(schema, name))
		return err
	})
	graced, cancel := withGrace(ctx)
	defer cancel()
	// It waits for the lock, which a CleanUp may have taken meanwhile.
	left := changing(graced, c.fleet, draft, func(ctx context.Context, own *Coordinator) error { return own.dropDraft(ctx, draft) })
	if left != nil {
		c.fleet.Log.WarnContext(ctx, "snowshard: a CREATE TABLE has left a draft behind, which rollover will drop", "table", name, "error", left)
	}
	if err != nil {
		return 0, c.unlessExcused(dialect.WithLogicalNames(c.fleet.Dialect, err, dialect.Renaming{Logical: name, Physical: bare}))
	}
	return rows, nil
}

// fillTemporary needs no draft, since no other session sees the table, and it goes with this one.
func (c creation) fillTemporary(ctx context.Context, target string) (int64, error) {
	create := c.named(target)
	if c.conditional { // which would not tell that the table was there
		create = "CREATE TEMPORARY TABLE" + strings.TrimPrefix(create, c.source(0, c.target.first-1))
	}
	fill, err := c.createEmpty(ctx, create)
	if err != nil {
		return 0, c.unlessExcused(err)
	}
	rows, err := c.client.Fill(ctx, fill(target))
	if err != nil {
		graced, cancel := withGrace(ctx)
		defer cancel()
		_ = c.client.AtHome(graced, c.fleet.Dialect.DDL().DropTemporary(target)) // which fails only if the table has gone with its connection
	}
	return rows, err
}

// dropDraft removes a draft if the catalog lists it. The caller has its lock.
func (c *Coordinator) dropDraft(ctx context.Context, draft string) error {
	if !slices.Contains(c.fleet.View.Catalog().Drafts, draft) {
		return nil
	}
	home, err := c.Fence(ctx, c.fleet.Databases[catalog.Home])
	if err != nil {
		return err
	}
	err = home.Run(ctx, func() error {
		_, err := home.Conn.ExecContext(ctx, "DROP TABLE IF EXISTS "+draft)
		return err
	})
	if err != nil && !dialect.IsDenied(err) {
		return err
	}
	return c.Update(ctx, func(s *catalog.State) {
		s.Drafts = slices.DeleteFunc(s.Drafts, func(d string) bool { return d == draft })
	})
}

func dropAbandonedDraft(ctx context.Context, f *fleet.Fleet, draft string) error {
	return unlessLocked(ctx, f, draft, func(ctx context.Context, c *Coordinator) error { return c.dropDraft(ctx, draft) })
}

// unlessLocked is changing, except that it does nothing while another process has the lock.
func unlessLocked(ctx context.Context, f *fleet.Fleet, name string, work func(context.Context, *Coordinator) error) error {
	ctx, unlock, err := lockTable(ctx, f, name, false)
	if errors.Is(err, job.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	return changing(ctx, f, name, work)
}

// dropUnfinished removes what is left of the tables that dead processes were filling. It does no I/O unless the catalog shows one.
func dropUnfinished(ctx context.Context, f *fleet.Fleet) error {
	var errs []error
	for _, draft := range f.View.Catalog().Drafts {
		errs = append(errs, dropAbandonedDraft(ctx, f, draft))
	}
	for _, t := range f.View.Catalog().Dropped {
		if t.Gone || !t.Filling() {
			continue
		}
		errs = append(errs, unlessLocked(ctx, f, t.Name, func(ctx context.Context, c *Coordinator) error {
			if old := f.View.Catalog().FindDropped(t.Name); old == nil || old.Gone {
				return nil
			}
			return c.dropUnfilled(ctx, t.Name)
		}))
	}
	return errors.Join(errs...)
}

func (c *Coordinator) dropUnfilled(ctx context.Context, name string) error {
	return beside(ctx, c.fleet, func(ctx context.Context, _ *Coordinator) error { return c.drop(ctx, name, true) })
}
