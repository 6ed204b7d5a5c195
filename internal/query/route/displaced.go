package route

import (
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
)

// Displaced holds, for one execution, the rows that lie away from the values of mutable columns
// that it looks up. A value whose bucket has not been read proves nothing. It may be nil.
type Displaced struct {
	// Wanted are the buckets that routing has asked for since they were last read.
	Wanted map[*catalog.Table][]catalog.Bucket
	// Rows are the IDs in each bucket that has been read, by its hash.
	Rows map[int64][]idgen.ID

	settled bool
}

// Settle reports whether no bucket is wanted. The statement can then run, and none is wanted from then on.
func (d *Displaced) Settle() bool {
	if d != nil {
		d.settled = len(d.Wanted) == 0
	}
	return d == nil || d.settled
}

func (d *Displaced) rows(t *catalog.Table, b catalog.Bucket) ([]idgen.ID, bool) {
	if d == nil {
		return nil, false
	}
	ids, read := d.Rows[b.Hash]
	if !read && !d.settled {
		d.Wanted[t] = append(d.Wanted[t], b)
	}
	return ids, read
}

// displaced appends the places of a bucket's rows, and reports whether they are known.
func (p pruner) displaced(found []catalog.Place, b catalog.Bucket) ([]catalog.Place, bool) {
	ids, read := p.Displaced.rows(p.table, b)
	if p.Catalog.Prefetch(p.table.Old.IDs, len(ids), func(i int) driver.Value { return int64(ids[i]) }) != nil {
		return found, false
	}
	for _, id := range ids {
		at, held, err := p.Catalog.Locate(p.table, id)
		if err != nil {
			return found, false
		}
		if held && !slices.Contains(found, at) && !slices.Contains(found, catalog.Place{Database: at.Database, Slot: everySlot}) {
			found = append(found, at)
		}
	}
	return found, read
}

// shareEverySlot gives each single table of a list the entries of its whole database too.
func (l *List) shareEverySlot() {
	for at, own := range l.entries {
		if all := l.entries[catalog.Place{Database: at.Database, Slot: everySlot}]; at.Slot != everySlot && all != nil {
			l.entries[at] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(own, all))))
		}
	}
}
