package ddl

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// copier is one database's part of a rebuild. Its rows never leave the server.
type copier struct {
	*rebuild
	database int
	conn     *sql.Conn

	// source is the table as the round began, and changes its log.
	source  *catalog.Table
	parked  bool
	changes *index.ChangeLog
	// entries keeps the new directories, if there are any.
	entries *index.Scanner
	copies  []*tableCopy

	chunkRows int
	// listed is how many entries of the log the round has taken.
	listed int
}

// tableCopy is the copy of one physical table.
type tableCopy struct {
	*conversion
	slot int
	name string
	// The rows are copied in the order of their owners. Through is the last owner so far, unless none or all are done.
	through driver.Value
	done    bool
	// missing are the owners, up to there, whose rows have been removed and not copied again.
	missing map[string]driver.Value
}

const (
	logBatch, ownerBatch = 5000, 500
	// A chunk is sized to take about chunkTime.
	firstChunkRows, mostChunkRows = 2000, 32_000
	chunkTime                     = 200 * time.Millisecond
)

func (c *copier) close() {
	if c.entries != nil {
		c.entries.Close()
	}
}

func (c *copier) behind() bool {
	return slices.ContainsFunc(c.copies, func(t *tableCopy) bool { return !t.done || len(t.missing) > 0 })
}

// follow makes copies for new periods, and keeps the copies' names two generations ahead of the table's.
func (c *copier) follow(ctx context.Context, t *catalog.Table) error {
	if old := c.source; old != nil && old.Generation == t.Generation && old.Last == t.Last {
		return nil
	}
	d, cat := c.fleet.Dialect, c.fleet.View.Catalog()
	c.source, c.changes = t, index.For(d, cat, t).ChangeLog
	for _, at := range allPlaces(cat, t) {
		if at.Database != c.database {
			continue
		}
		var err error
		name := catalog.LaterName(t.At(at.Slot), 2)
		if copied := c.copyAt(at.Slot); copied == nil {
			err = c.create(ctx, at.Slot, name)
		} else if copied.name != name {
			err = d.DDL().Rename(ctx, c.conn, []string{copied.name}, []string{name})
			copied.name = name
		}
		if err != nil {
			return err
		}
	}
	c.close()
	if !cat.Owns(c.database) {
		return nil // home's stand-ins have no rows
	}
	future := cat.State
	future.Tables = []catalog.TableState{c.copyOf(t)}
	next, err := catalog.New(future, cat.Version)
	if err == nil {
		c.entries, err = newScanner(c.fleet, index.For(d, next, next.Table(t.Name)))
	}
	return err
}

func (c *copier) copyAt(slot int) *tableCopy {
	if i := slices.IndexFunc(c.copies, func(t *tableCopy) bool { return t.slot == slot }); i >= 0 {
		return c.copies[i]
	}
	return nil
}

func (c *copier) create(ctx context.Context, slot int, name string) error {
	var def Definition
	err := c.onSource(slot, func(source string) (err error) {
		def, err = Define(ctx, c.fleet.Dialect, c.conn, c.rule, source)
		return err
	})
	if err != nil {
		return err
	}
	v, err := c.variants.of(def)
	if err != nil {
		return err
	}
	conversion := c.convert(v)
	c.copies = append(c.copies, &tableCopy{conversion: conversion, slot: slot, name: name, missing: map[string]driver.Value{}})
	return conversion.result.createBeside(ctx, c.conn, name, def)
}

// onSource calls do with the present name of a physical table. After a pause that came to nothing, it may still have the one before.
func (c *copier) onSource(slot int, do func(name string) error) error {
	name := c.source.At(slot)
	if c.parked {
		return do(catalog.LaterName(name, 1))
	}
	err := do(name)
	if dialect.IsMissingTable(err) {
		err = do(catalog.FormerName(name))
	}
	return err
}

// removeListed takes entries from the log, and removes their rows from the copies.
func (c *copier) removeListed(ctx context.Context, t *catalog.Table, parked bool) error {
	c.parked = parked
	if err := c.follow(ctx, t); err != nil {
		return err
	}
	owners, err := c.changes.Take(ctx, c.conn, logBatch)
	if err != nil {
		return err
	}
	c.listed = len(owners)
	for _, owner := range owners {
		slot := catalog.AllSlot
		if id, _ := catalog.Integer(owner); !t.NoID {
			// A month that this catalog lacks may have been added to the last table.
			slot = min(t.Slot(idgen.ID(id)), t.Slots()-1)
		}
		// A row that has not been copied yet will be read as it is now, or later.
		if copied := c.copyAt(slot); copied != nil && (copied.done || copied.through != nil) {
			copied.missing[fmt.Sprintf("%#v", owner)] = owner
		}
	}
	for _, copied := range c.copies {
		for batch := range slices.Chunk(slices.Collect(maps.Values(copied.missing)), ownerBatch) {
			if err := c.remove(ctx, copied, among(batch)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *copier) remove(ctx context.Context, t *tableCopy, rows selection) error {
	where, args := rows.where(t.ownerInCopy, t.placeholder)
	if c.entries != nil {
		if err := c.entries.RemoveWhere(ctx, catalog.Place{Database: c.database, Slot: t.slot}, where, args); err != nil {
			return err
		}
	}
	_, err := c.conn.ExecContext(ctx, "DELETE FROM "+sqltext.Quote(t.name)+" WHERE "+where, arguments(args)...)
	return err
}

// copyNext copies the rows that are missing, and then chunks, for about the time of one.
func (c *copier) copyNext(ctx context.Context) error {
	for _, t := range c.copies {
		for batch := range slices.Chunk(slices.Collect(maps.Keys(t.missing)), ownerBatch) {
			if err := c.copyMissing(ctx, t, batch); err != nil {
				return err
			}
		}
	}
	began := time.Now()
	for _, t := range c.copies {
		for !t.done && time.Since(began) < chunkTime {
			if err := c.copyChunk(ctx, t); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *copier) copyMissing(ctx context.Context, t *tableCopy, batch []string) error {
	rows := selection{through: t.through}
	for _, key := range batch {
		rows.owners = append(rows.owners, t.missing[key])
	}
	if c.changes.Owners.Text {
		// An earlier batch may have had an equal owner with other bytes.
		if err := c.remove(ctx, t, rows); err != nil {
			return err
		}
	}
	if _, err := c.copyRows(ctx, t, rows); err != nil {
		return err
	}
	for _, key := range batch {
		delete(t.missing, key)
	}
	return nil
}

func (c *copier) copyChunk(ctx context.Context, t *tableCopy) error {
	began, chunk := time.Now(), selection{after: t.through}
	where, args := chunk.where(t.owner, t.placeholder)
	err := c.onSource(t.slot, func(source string) error {
		query := fmt.Sprintf("SELECT %s FROM %s WHERE %s AND %s IS NOT NULL ORDER BY %[4]s LIMIT 1 OFFSET %d",
			c.changes.Owners.Read, sqltext.Quote(source), where, t.owner, c.chunkRows-1)
		last, err := dialect.Values(ctx, c.conn, query, arguments(args)...)
		if len(last) > 0 {
			chunk.through = last[0][0]
		}
		return err
	})
	if err != nil {
		return err
	}
	searched := time.Since(began)
	rows, err := c.copyRows(ctx, t, chunk)
	if err != nil {
		return err
	}
	c.meter.Count(rows)
	t.through, t.done = chunk.through, chunk.through == nil
	switch took := time.Since(began); {
	case t.done:
		c.tables.add(c.fleet.View.Catalog().Databases[c.database].Name, c.source.At(t.slot))
	case searched > chunkTime/4 && searched > took/4:
		// No index starts with the owner, so each chunk costs a scan of the whole table, and there must be few.
		c.chunkRows *= 2
	case took < chunkTime/2:
		c.chunkRows = min(2*c.chunkRows, mostChunkRows)
	case took > 2*chunkTime:
		c.chunkRows = max(c.chunkRows/2, ownerBatch)
	}
	return nil
}

// copyRows copies rows and enters them in the new directories. After a duplicate, the copy has none of them.
func (c *copier) copyRows(ctx context.Context, t *tableCopy, rows selection) (copied int64, err error) {
	err = c.onSource(t.slot, func(source string) (err error) {
		copied, err = t.transfer(ctx, c.conn, source, t.name, rows)
		return err
	})
	if err != nil || c.entries == nil {
		return copied, err
	}
	where, args := rows.where(t.ownerInCopy, t.placeholder)
	err = c.entries.EnterWhere(ctx, catalog.Place{Database: c.database, Slot: t.slot}, where, args)
	if dialect.IsDuplicate(err) {
		return 0, cmp.Or(c.remove(ctx, t, rows), c.ofRow(err, t.name))
	}
	return copied, err
}
