package ddl

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// renaming is a RENAME TABLE, whose tables are each old name followed by its new one.
//
// The physical tables keep their stems, so the new names take effect in one update of the catalog, and no DDL follows it. Before that
// they are parked, which waits for open transactions and shuts out the processes that know the old names. If the process dies
// in between, the first statement that misses a table lists it under its old name again; see pause.
type renaming struct{ compound }

// renames returns the tables of a RENAME TABLE, or of an ALTER TABLE that does nothing else. It is nil for any other statement.
func (s statement) renames() []reference {
	if len(s.tables) == 0 {
		return nil
	}
	at := s.tables[0].last + 1
	if s.verb == changeTable && s.index == 0 && s.at(at).Is("RENAME") {
		at++
		if s.at(at).IsAny("TO", "AS") {
			at++
		}
		if to, ok := s.referenceAt(at); ok && to.last+1 == s.end() {
			return []reference{s.tables[0], to}
		}
	}
	if s.verb != renameTable || len(s.tables)%2 != 0 || s.tables[len(s.tables)-1].last+1 != s.end() {
		return nil
	}
	for i, r := range s.tables {
		if s.at(r.last+1).Is("TO") != (i%2 == 0) {
			return nil
		}
	}
	return s.tables
}

func (r renaming) apply(ctx context.Context) error {
	var names []string
	for _, table := range r.tables {
		names = append(names, r.name(table))
	}
	return changingAll(ctx, r.fleet, names, func(ctx context.Context, all map[string]*Coordinator) error {
		if !slices.ContainsFunc(r.tables, func(table reference) bool { return r.sharded(table) != nil }) {
			return r.atHome(ctx)
		}
		var moves map[string]string
		err := beside(ctx, r.fleet, func(ctx context.Context, _ *Coordinator) (err error) {
			c := all[names[0]]
			if moves, err = r.moves(ctx, c); err != nil {
				return err
			}
			for name, next := range moves {
				if err := r.admit(ctx, c, name, next); err != nil {
					return err
				}
			}
			return c.Update(ctx, func(s *catalog.State) {
				for name := range moves {
					s.Find(name).Altering = &catalog.Alteration{Switching: true}
				}
			})
		})
		if err != nil || len(moves) == 0 {
			return err
		}
		old := slices.Sorted(maps.Keys(moves))
		c := all[names[slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, old[0]) })]]
		return c.inPauses(ctx, old[0], nil, func(ctx context.Context, p *pause) error { return p.rename(ctx, old[1:], moves) })
	})
}

// atHome renames plain tables that have the names of declared ones.
func (r renaming) atHome(ctx context.Context) error {
	for i := 1; i < len(r.tables); i += 2 {
		if r.declares(ctx, r.tables[i]) {
			return errPlainForSharded(r.name(r.tables[i]))
		}
	}
	return r.client.AtHome(ctx, r.text)
}

func errPlainForSharded(name string) error {
	return refusal.Schema.Errorf(name, "an unsharded table cannot be renamed together with a sharded one, nor take its name; "+
		"rename it in a statement of its own, shard it with migrations.Adopt, or make it with CREATE TABLE … LIKE the sharded one")
}

// moves follows the pairs from left to right, as a server does. It returns the new name of each table that ends with another.
func (r renaming) moves(ctx context.Context, c *Coordinator) (map[string]string, error) {
	d, now := r.fleet.Dialect, map[string]string{} // each table's name so far, by the catalog's
	for _, t := range r.fleet.View.Catalog().Tables {
		now[t.Name] = t.Name
	}
	holder := func(name string) string {
		for table, has := range now {
			if strings.EqualFold(has, name) {
				return table
			}
		}
		return ""
	}
	for pair := range slices.Chunk(r.tables, 2) {
		from, to := r.name(pair[0]), r.name(pair[1])
		table, other := holder(from), holder(to)
		switch {
		case from == "" || to == "":
			return nil, refusal.Schema.Errorf(cmp.Or(from, to), "a sharded table stays in its schema, and is renamed apart from the tables "+
				"of others; copy it there with CREATE TABLE … AS SELECT")
		case table == "" && c.isFreeAtHome(ctx, from) != nil:
			return nil, errPlainForSharded(from)
		case table == "" && r.conditional:
			continue
		case table == "":
			return nil, dialect.NoSuchTable(d, from)
		case other != "" && (other != table || now[table] == to):
			return nil, dialect.TableExists(d, to)
		}
		if err := c.isFreeAtHome(ctx, to); err != nil {
			return nil, err
		}
		now[table] = to
	}
	maps.DeleteFunc(now, func(table, name string) bool { return table == name })
	return now, nil
}

// admit checks that a table can have a name, and finishes the DROP of an earlier table with it.
func (r renaming) admit(ctx context.Context, c *Coordinator, name, next string) error {
	cat := r.fleet.View.Catalog()
	t := cat.Table(name)
	rule := t.Rule
	rule.Name = next
	if err := rule.Validate(); err != nil {
		return refusal.Schema.Errorf(name, "%w", err)
	}
	for _, declared := range declaredRules(ctx, r.fleet) {
		if err := rule.Agrees(declared); err != nil && strings.EqualFold(declared.Name, next) {
			return refusal.Schema.Errorf(name, "it cannot become %w", err)
		}
	}
	if err := checkRoom(t.TableState, t.Generation+2); err != nil {
		return err
	}
	if old := cat.FindDropped(next); old != nil && !old.Gone {
		return c.drop(ctx, next, true)
	}
	return nil
}

// rename parks the pause's table and some others, and gives them all their new names.
func (p *pause) rename(ctx context.Context, others []string, moves map[string]string) (err error) {
	all := []*pause{p}
	defer func() {
		ctx, cancel := withGrace(ctx)
		defer cancel()
		for i := 1; i < len(all) && err != nil; i++ {
			_ = p.fleet.View.UpdateInPause(ctx, all[i].end) // or whoever misses the table does
		}
	}()
	for _, name := range others {
		other := &pause{Coordinator: p.Coordinator, catalog: p.catalog, table: p.catalog.Table(name), patience: p.patience}
		if other.table == nil || other.table.Altering == nil {
			return refusal.Schema.Errorf(name, "its lock was lost, and nothing was renamed; run this again")
		}
		all = append(all, other)
		if other.table.Renaming {
			if err := other.finishRenaming(ctx); err != nil {
				return err
			}
		}
	}
	for _, each := range all {
		if err := each.park(ctx); err != nil {
			return err
		}
	}
	if err := p.Check(ctx); err != nil {
		return err
	}
	return p.fleet.View.UpdateInPause(ctx, func(s *catalog.State) error {
		for _, each := range all {
			if t := s.Find(each.table.Name); t == nil || t.Altering == nil || t.Altering.Attempt != each.attempt {
				return errOvertaken
			}
		}
		s.Rename(moves)
		return nil
	})
}

// movePlaceholder has an adopted table's placeholder follow its name. One stays where another sharded table has taken the old name.
func (c *Coordinator) movePlaceholder(ctx context.Context, t catalog.TableState, former string) error {
	if former != "" && c.fleet.View.Catalog().Table(former) == nil {
		if err := c.Placeholders().Drop(ctx, former); err != nil {
			return err
		}
	}
	if !t.Adopted() {
		return nil
	}
	unguarded, err := Unguarded(ctx, c.fleet, c.fleet.View.Catalog())
	if err != nil || !slices.Contains(unguarded, t.Name) {
		return err
	}
	return c.Placeholders().Create(ctx, t.Name)
}
