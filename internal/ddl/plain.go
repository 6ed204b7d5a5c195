package ddl

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// ShardEmpty makes a sharded table of an empty plain one at home, with its definition. It does nothing if there is none.
func ShardEmpty(ctx context.Context, f *fleet.Fleet, rule catalog.Rule) error {
	if f.View.Catalog().Table(rule.Name) != nil {
		return nil
	}
	return onTable(ctx, f, rule.Name, func(ctx context.Context, c *Coordinator) error {
		if f.View.Catalog().Table(rule.Name) != nil {
			return nil
		}
		plain, err := c.emptyPlain(ctx, rule)
		if plain == nil {
			return err
		}
		return c.shardPlain(ctx, *plain)
	})
}

func (c *Coordinator) shardPlain(ctx context.Context, plain Definition) error {
	if err := plain.checkUnnumbered(); err != nil {
		return err
	}
	o, err := c.tryCopy(ctx, plain)
	if err != nil {
		return err
	}
	return c.enterTable(ctx, plain.rule, o)
}

// emptyPlain returns the definition of home's plain table of a logical name, or nil. It refuses one that has rows or dependents.
func (c *Coordinator) emptyPlain(ctx context.Context, rule catalog.Rule) (*Definition, error) {
	d, home := c.fleet.Dialect, c.Home()
	// An earlier release leaves the placeholder behind when it drops an adopted table.
	if c.fleet.View.Catalog().FindDropped(rule.Name) != nil {
		if err := c.Placeholders().Drop(ctx, rule.Name); err != nil {
			return nil, err
		}
	}
	if err := c.EachMember(ctx, func(_ int, conn *sql.Conn) error { return CheckNoPlainRows(ctx, d, conn, rule) }); err != nil {
		return nil, err
	}
	existing, err := d.DDL().Tables(ctx, home)
	name := existing.Find(rule.Name)
	if name == "" {
		return nil, err
	}
	if err := c.independent(ctx, name, false); err != nil {
		return nil, err
	}
	def, err := Define(ctx, d, home, rule, name)
	if err != nil {
		return nil, err
	}
	return &def, nil
}

// CheckNoPlainRows refuses if a database has rows in a plain table of a logical name,
// or in what an interrupted adoption made of it.
func CheckNoPlainRows(ctx context.Context, d dialect.Dialect, conn *sql.Conn, rule catalog.Rule) error {
	existing, err := d.DDL().Tables(ctx, conn)
	if err != nil {
		return err
	}
	for _, name := range []string{rule.Name, rule.LegacyName()} {
		name, err := PlainTable(ctx, d, conn, existing, name)
		if err != nil {
			return err
		} else if name == "" {
			continue
		}
		if full, err := populated(ctx, conn, name); err != nil || full {
			return cmp.Or(err, errHidden(name))
		}
	}
	return nil
}

func errHidden(table string) error {
	return refusal.Schema.Errorf(table,
		"a plain table of this name holds rows, which sharding would hide; take it over with migrations.Adopt, or rename it")
}

// dropPlain removes an empty plain table of the logical name, which processes
// that have not seen the new catalog would go on using. It takes the table out
// of their reach before it looks for the last time.
func (c *Coordinator) dropPlain(ctx context.Context, rule catalog.Rule) error {
	d, home := c.fleet.Dialect, c.Home()
	existing, err := d.DDL().Tables(ctx, home)
	name, aside := []string{existing.Find(rule.Name)}, []string{rule.LegacyName()}
	if err != nil || name[0] == "" {
		return err
	}
	fence, err := c.Fence(ctx, c.fleet.Databases[catalog.Home])
	if err != nil {
		return err
	}
	if err := fence.Raise(ctx, name, aside); err != nil {
		return err
	}
	if full, err := populated(ctx, home, aside[0]); err != nil || full {
		return cmp.Or(fence.Lift(ctx, name, aside), err, errHidden(name[0]))
	}
	return drop(ctx, home, aside[0])
}

func (c *Coordinator) independent(ctx context.Context, table string, keepsKeys bool) error {
	dependents, err := dialect.Dependents(ctx, c.fleet.Dialect, c.Home(), table)
	dependents = slices.DeleteFunc(dependents, func(d dialect.Dependent) bool { return keepsKeys && d.LocalKey })
	if err != nil || len(dependents) == 0 {
		return err
	}
	return errDependent(table, dependents[0])
}

func errDependent(table string, dependent dialect.Dependent) error {
	afterwards := "do its work in the application"
	if dependent.LocalView {
		afterwards = "create it again through the cluster afterwards"
	}
	if dependent.LocalKey {
		return refusal.Schema.Errorf(table, "%s depends on the plain table; keep it with migrations.Adopt, or drop it first", dependent.Name)
	}
	if dependent.Unread {
		return refusal.Schema.Errorf(table, "%s may name the plain table, and this user cannot read its text; "+
			"run this as its definer, or with SHOW VIEW and SHOW_ROUTINE", dependent.Name)
	}
	return refusal.Schema.Errorf(table, "%s depends on the plain table, and would not see sharded rows; drop it first, and %s",
		dependent.Name, afterwards)
}
