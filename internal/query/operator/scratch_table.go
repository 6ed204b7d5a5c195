package operator

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// ScratchTable is a table that a Scratch writes to by way of a copy. It is sharded, unless it Replays.
type ScratchTable struct {
	Target route.Target
	// Blueprint is the table's definition. Copy adds the Marks, and a column for each MATCH on it.
	Blueprint, Copy *dialect.Blueprint
	// Indexes is nil unless it has global ones.
	Indexes *index.Table
	// Name is the temporary table that stands for it, with these Keys.
	Name string
	Keys []dialect.BlueprintKey
	// Before keeps the rows that it begins with, once each by BeforeKeys. It is empty for a plain INSERT, which begins with none.
	Before     string
	BeforeKeys []dialect.BlueprintKey
	// Probe, unless empty, has no keys. A first run on it shows the values of every new row, also of one that a later row replaces.
	Probe string
	// Rows are the rows that an UPDATE or a DELETE can touch. Each ends in its image.
	Rows *Materialize
	// Numbered is set if new rows take provisional IDs, and MeetsOthers if a row in the way of a unique value is no mere error.
	Numbered, MeetsOthers bool
	// Wanders is set if an upsert of several rows computes unique values. A row that it changes twice may then have had any in between.
	Wanders bool
	// Key lists the columns by which a row is found in its physical table. A row that changes in Identity is deleted and inserted
	// anew, so that every old unique value is given up before a new one is taken. Any other is updated in the Assigned columns.
	Key, Identity, Assigned []int
	// Deletes is set for a DELETE.
	Deletes bool
	// Replays is set for a table at home, which may have triggers and foreign keys, and for one that is changed under several aliases,
	// each with a copy of its own. Each row that the statement has matched is then changed in place, and counts as it does there.
	Replays bool
	// Guard, unless nil, is given those rows. A table that has one Replays too.
	Guard Guard
	// Marks are the columns of Copy to which such an UPDATE first assigns the row's Key.
	Marks []int
	// Listed, unless nil, are the rows of a VALUES that computes with their IDs. Those are made before it runs.
	Listed []route.Row
	// Unnumbered, unless nil, refuses any other statement that does so, if one of its rows turns out to bring no ID.
	Unnumbered error
}

// name is that of the logical table.
func (t *ScratchTable) name() string {
	if logical := t.Target.Source.Logical; logical != nil {
		return logical.Name
	}
	return t.Target.Source.Name
}

// prepare makes a target's tables on the host.
func (s *scratchRun) prepare(ctx context.Context, t *ScratchTable) error {
	var numbered string
	if t.Numbered {
		numbered = t.Target.Source.Logical.ID
	}
	err := s.create(ctx, t.Name, t.Copy.Create(t.Name, t.Keys, numbered)...)
	if err == nil && t.Probe != "" {
		err = s.create(ctx, t.Probe, t.Blueprint.CreateProbe(t.Probe, numbered))
	}
	if err == nil && t.Before != "" {
		err = s.create(ctx, t.Before, t.Copy.Create(t.Before, t.BeforeKeys, "")...)
	}
	if err == nil && t.Listed != nil {
		err = Insert{Catalog: t.Target.Router.Catalog, Table: t.Target.Source.Logical}.generate(ctx, s.env.IDs, s.env.Session.Spread, t.Listed)
	}
	if err != nil || t.Rows == nil {
		return err
	}
	return s.fillBefore(ctx, t)
}

// fillBefore refuses rows that their keys do not tell apart.
func (s *scratchRun) fillBefore(ctx context.Context, t *ScratchTable) error {
	first, nulls := len(t.Rows.Table.Columns)-len(t.Copy.Columns), false
	err := s.spill.batches(ctx, t.Rows.Table, nil, func(rows [][]driver.Value) error {
		images := make([][]driver.Value, len(rows))
		for i, row := range rows {
			images[i], nulls = row[first:], nulls || t.hasNullKey(row[first:])
		}
		for batch := range dialect.ImageBatches(images) {
			sql, err := t.Copy.Insert(t.Before, batch, false)
			if err := s.execBound(ctx, sql, err); err != nil {
				return err
			}
		}
		return nil
	})
	var repeated [][]driver.Value
	if err == nil && nulls {
		repeated, err = s.env.fetch(ctx, &session.Statement{Database: s.host, SQL: t.Blueprint.Repeated(t.Before, t.Key)})
	}
	if dialect.IsDuplicate(err) || len(repeated) > 0 {
		return Keyless(t.Target.Source)
	}
	return err
}

func (t *ScratchTable) hasNullKey(image []driver.Value) bool {
	return slices.ContainsFunc(t.Key, func(column int) bool { return image[column] == nil })
}

// Keyless refuses to change some of the rows that share an ID, key or parent, where nothing tells them apart.
func Keyless(source *plan.Source) error {
	const cause = "this statement must first read the rows of %s, which has no primary key to find them by; give it one, or "
	if t := source.Logical; t != nil {
		return refusal.Statement.Errorf(t.Name, cause+"name one value of %s", t.Name, t.Address())
	}
	return refusal.Statement.Errorf("", cause+"change it in a statement of its own", source.Name)
}

// readImages reads the result of one of a blueprint's queries on the host. The caller releases it.
func (s *scratchRun) readImages(ctx context.Context, t *ScratchTable, b *dialect.Blueprint, query string) (*Materialize, error) {
	s.reads++
	name := fmt.Sprint("_images", s.reads)
	table := &carry.Table{Name: name, Of: t.name(), Columns: b.Images(), Carrier: s.env.Dialect.Carrier()}
	m := &Materialize{Input: Send{{Database: s.host, SQL: query}}, Table: table, Most: All}
	_, err := m.load(ctx, s.env, s.env.MaxHeldBytes, s.spill)
	return m, err
}

// byPlace groups images by the physical tables of their rows, leaving out those that have none.
func (t *ScratchTable) byPlace(images [][]driver.Value) (iter.Seq2[catalog.Place, [][]driver.Value], error) {
	var (
		held   [][]driver.Value
		places []catalog.Place
	)
	address := func(i int) driver.Value { return t.value(t.Target.Source.Logical.Address(), t.found(images[i])) }
	if err := t.Target.Prefetch(len(images), address); err != nil {
		return nil, err
	}
	for i, image := range images {
		if at, err := t.Target.Locate(address(i)); err == nil {
			held, places = append(held, image), append(places, at)
		} else if errors.Is(err, catalog.ErrUnlocated) {
			return nil, err
		}
	}
	return func(yield func(catalog.Place, [][]driver.Value) bool) {
		for _, members := range ByPlace(len(held), func(i int) catalog.Place { return places[i] }) {
			if !yield(places[members[0]], pick(held, members)) {
				return
			}
		}
	}, nil
}

func pick(rows [][]driver.Value, members []int) [][]driver.Value {
	picked := make([][]driver.Value, len(members))
	for i, member := range members {
		picked[i] = rows[member]
	}
	return picked
}

// found is an image with the key that its row has in the table.
func (t *ScratchTable) found(image []driver.Value) []driver.Value {
	if len(image) == len(t.Blueprint.Columns) {
		return image
	}
	found := slices.Clone(image)
	for i, mark := range t.Marks {
		found[t.Key[i]] = image[mark]
	}
	return found
}

// value is that of the ID, the key or the parent in an image, or nil if the table has no such column.
func (t *ScratchTable) value(column string, image []driver.Value) driver.Value {
	if i := t.Blueprint.Position(column); i >= 0 {
		return t.Blueprint.Value(i, image[i])
	}
	return nil
}

// physical addresses SQL to one of the target's tables.
func (t *ScratchTable) physical(env *Env, at catalog.Place, sql dialect.Bound) (*session.Statement, error) {
	d, err := env.Member(at.Database)
	return &session.Statement{Database: d, SQL: sql.SQL, Args: named(sql.Args), Tables: t.Target.Source.Logical.Only(at.Slot)}, err
}

func (t *ScratchTable) difference() dialect.Difference {
	return dialect.Difference{Before: t.Before, After: t.Name, Key: t.Key, Identity: t.Identity}
}
