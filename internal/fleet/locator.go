package fleet

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strconv"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Locators reads and writes the entries that give old IDs their shards. They commit on their own, before
// their rows, and never change. So no transaction's snapshot or locks concern them, and they can be cached for good.
type Locators struct {
	*Settings
	view      *View
	freshness *Freshness
	// Direct returns a pool that never makes a caller wait, and a context under which its statements go to one database as they are.
	Direct func(context.Context, *Database) (context.Context, *sql.DB)
	// Gate is an expression for 1 that waits out a pause of commits, so that no backup has a row without its entry.
	Gate string

	cache    *lru.Cache[locatorKey, block] // by a block's number
	settling singleflight.Group
}

type locatorKey struct {
	locator int64
	id      idgen.ID
}

// block has the entries of consecutive IDs, which share a database: each one's shard plus 1, or 0 if it is not known.
// A counter's IDs are dense, so one read serves many lookups, and an entry takes a few bytes.
type block [blockIDs]int32

const (
	blockIDs = 64 // a stored format
	// cachedBlocks take about 25 MB once they are all in use.
	cachedBlocks = 1 << 16
	// locatorBatch bounds the entries of one statement.
	locatorBatch = 2000
)

func blockOf(r catalog.OldRule, id idgen.ID) locatorKey { return locatorKey{r.Locator, id / blockIDs} }

func entryShard(c *catalog.Catalog, r catalog.OldRule, id idgen.ID) int {
	return c.HashShard(r, id/blockIDs)
}

func newLocators(s *Settings, view *View, freshness *Freshness) *Locators {
	l := &Locators{Settings: s, view: view, freshness: freshness, Gate: "1"}
	l.Direct = func(ctx context.Context, d *Database) (context.Context, *sql.DB) { return ctx, d.Admin }
	l.cache, _ = lru.New[locatorKey, block](cachedBlocks) // fails only for a size below 1
	return l
}

// Read returns the stored entries of some IDs, and leaves the cache alone.
func (l *Locators) Read(ctx context.Context, c *catalog.Catalog, r catalog.OldRule, ids []idgen.ID) (map[idgen.ID]int, error) {
	return l.read(ctx, c, r, ids, "", false)
}

// read tries the name parked, if there is one, where the table is missing. With whole, it reads all of the IDs' blocks.
func (l *Locators) read(ctx context.Context, c *catalog.Catalog, r catalog.OldRule, ids []idgen.ID, parked string, whole bool) (
	map[idgen.ID]int, error,
) {
	found := map[idgen.ID]int{}
	err := l.eachBatch(ctx, c, r, ids, func(ctx context.Context, db *sql.DB, batch []idgen.ID) error {
		const from = "SELECT id, row_shard FROM "
		where := fmt.Sprintf(" WHERE locator = %d AND block IN (%s)", r.Locator, digits(batch, blockIDs))
		// For many blocks a server would try each with each ID.
		if !whole && slices.Max(batch)/blockIDs == slices.Min(batch)/blockIDs {
			where += " AND id IN (" + digits(batch, 1) + ")"
		} else if !whole {
			where += " AND id + 0 IN (" + digits(batch, 1) + ")"
		}
		rows, err := db.QueryContext(ctx, from+catalog.LocatorTable+where)
		if dialect.IsMissingTable(err) && parked != "" {
			rows, err = db.QueryContext(ctx, from+parked+where)
		}
		if dialect.IsMissingTable(err) && !c.Locators {
			return nil
		} else if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var id, shard int64
			if err := rows.Scan(&id, &shard); err != nil {
				return err
			}
			found[idgen.ID(id)] = int(shard)
		}
		return rows.Err()
	})
	return found, err
}

// digits lists the distinct quotients of some IDs.
func digits(ids []idgen.ID, divisor idgen.ID) string {
	var list []byte
	for _, id := range slices.CompactFunc(slices.Sorted(slices.Values(ids)), func(a, b idgen.ID) bool { return a/divisor == b/divisor }) {
		list = strconv.AppendInt(append(list, ','), int64(id/divisor), 10)
	}
	return string(list[1:])
}

// Reserve writes the entries of those IDs that have none, and returns what is stored for all. It leaves the cache alone.
func (l *Locators) Reserve(ctx context.Context, c *catalog.Catalog, r catalog.OldRule, entries map[idgen.ID]int) (map[idgen.ID]int, error) {
	if err := l.write(ctx, c, r, entries, "INSERT", l.Dialect.KeepDuplicate("id")); err != nil {
		return nil, err
	}
	return l.Read(ctx, c, r, slices.Collect(maps.Keys(entries)))
}

// Replace writes entries over any others. It is for a locator that no table has yet, of which nothing is cached.
func (l *Locators) Replace(ctx context.Context, c *catalog.Catalog, r catalog.OldRule, entries map[idgen.ID]int) error {
	return l.write(ctx, c, r, entries, "REPLACE", "")
}

func (l *Locators) write(ctx context.Context, c *catalog.Catalog, r catalog.OldRule, entries map[idgen.ID]int, verb, suffix string) error {
	// All writers go in the order of the IDs, and so do not deadlock.
	return l.eachBatch(ctx, c, r, slices.Sorted(maps.Keys(entries)), func(ctx context.Context, db *sql.DB, batch []idgen.ID) error {
		query := fmt.Appendf(nil, "%s INTO %s (block, locator, id, shard, row_shard) VALUES (%s * ", verb, catalog.LocatorTable, l.Gate)
		for _, id := range batch {
			query = fmt.Appendf(query, "%d, %d, %d, %d, %d), (", int64(id/blockIDs), r.Locator, int64(id), entryShard(c, r, id), entries[id])
		}
		for {
			_, err := db.ExecContext(ctx, string(query[:len(query)-len(", (")])+suffix)
			if !dialect.IsDeadlock(err) {
				return err
			}
		}
	})
}

// eachBatch groups IDs by the databases of their entries. On SQLite those are in the catalog's file, which no transaction of the app locks.
func (l *Locators) eachBatch(ctx context.Context, c *catalog.Catalog, r catalog.OldRule, ids []idgen.ID,
	do func(context.Context, *sql.DB, []idgen.ID) error) error {
	groups := make([][]idgen.ID, len(c.Databases))
	for _, id := range ids {
		database := catalog.Home
		if l.CatalogFile == "" {
			database, _ = c.Owner(entryShard(c, r, id))
		}
		groups[database] = append(groups[database], id)
	}
	for database, group := range groups {
		for batch := range slices.Chunk(group, locatorBatch) {
			err := l.on(ctx, database, func(ctx context.Context, db *sql.DB) error { return do(ctx, db, batch) })
			if err != nil {
				return fmt.Errorf("%w: %w", catalog.ErrUnlocated, err)
			}
		}
	}
	return nil
}

func (l *Locators) on(ctx context.Context, database int, do func(context.Context, *sql.DB) error) error {
	if l.CatalogFile != "" {
		return do(ctx, l.Store.DB)
	}
	d, err := l.view.Member(database)
	if err != nil {
		return err
	}
	return do(l.Direct(ctx, d))
}

// CreateTable is the statement that makes the table of entries, unless it exists. A split copies it in the order of block.
func (l *Locators) CreateTable() string {
	return "CREATE TABLE IF NOT EXISTS " + catalog.LocatorTable + " (block BIGINT NOT NULL, locator BIGINT NOT NULL, " +
		"id BIGINT NOT NULL, shard INT NOT NULL, row_shard INT NOT NULL, PRIMARY KEY (block, locator, id))" + l.Dialect.DDL().TableOptions()
}

// Create runs it in every database that owns shards.
func (l *Locators) Create(ctx context.Context, c *catalog.Catalog) error {
	return l.eachOwner(ctx, c, func(ctx context.Context, db *sql.DB) error {
		_, err := db.ExecContext(ctx, l.CreateTable())
		return err
	})
}

// Prepare is Create, once in a fleet's life, and says so in the catalog.
func (l *Locators) Prepare(ctx context.Context) error {
	for c := l.view.Catalog(); !c.Locators; {
		if c.Split.Copying() {
			return fmt.Errorf("database %s is being split; finish that first", c.Split.From)
		}
		err := l.Create(ctx, c)
		if err != nil {
			return fmt.Errorf("make %s, which takes the privilege CREATE this once: %w", catalog.LocatorTable, err)
		}
		had := len(c.Databases)
		c, err = l.view.Update(ctx, func(s *catalog.State) error {
			s.Locators = s.Locators || len(s.Databases) == had && !s.Split.Copying()
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *Locators) eachOwner(ctx context.Context, c *catalog.Catalog, do func(context.Context, *sql.DB) error) (err error) {
	for database := 0; database < len(c.Databases) && err == nil; database++ {
		if c.Owns(database) {
			err = l.on(ctx, database, do)
		}
	}
	return err
}

// Drop removes the entries of those of some locators that no table has.
func (l *Locators) Drop(ctx context.Context, locators ...int64) (err error) {
	c := l.view.Catalog()
	for _, locator := range locators {
		if locator == 0 || !c.Locators || c.UsesLocator(locator) {
			continue
		}
		err = cmp.Or(err, l.eachOwner(ctx, c, func(ctx context.Context, db *sql.DB) error { return dropEntries(ctx, db, locator) }))
	}
	return err
}

func dropEntries(ctx context.Context, db *sql.DB, locator int64) error {
	const next = "SELECT MIN(block), MAX(block) FROM (SELECT block FROM %s " +
		"WHERE block >= %d AND locator = %d ORDER BY block LIMIT %d) AS chunk"
	for first, last := (sql.NullInt64{}), (sql.NullInt64{}); ; {
		err := db.QueryRowContext(ctx, fmt.Sprintf(next, catalog.LocatorTable, last.Int64, locator, locatorBatch)).Scan(&first, &last)
		if err != nil || !first.Valid {
			return err
		}
		_, err = db.ExecContext(ctx, fmt.Sprintf("DELETE FROM %s WHERE block BETWEEN %d AND %d AND locator = %d",
			catalog.LocatorTable, first.Int64, last.Int64, locator))
		if err != nil {
			return err
		}
	}
}
