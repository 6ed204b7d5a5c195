package catalog

import (
	"github.com/snowshard/snowshard/idgen"
)

// isSmall reports an ID that is no adopted row's, and as low as a counter's: it would date from the layout's first moments.
func (c *Catalog) isSmall(id idgen.ID) bool {
	l := c.Layout
	return id < 1<<32 && int64(id) >= max(c.LegacyBelow, 1) && id>>(l.ShardBits+l.WorkerBits+l.SequenceBits) < 1024
}

// isSerial reports a parent that can only be a counter's number: it is small, and no sharded table has such IDs. Read as
// an ID, such a number stays in shard 0 for the first 131,072 rows, and leaves the fleet's shards some time later.
func (c *Catalog) isSerial(id idgen.ID) bool {
	if !c.isSmall(id) || c.SmallParents {
		return false
	}
	for _, t := range c.tables {
		if !t.NoID && !t.NoSmallIDs && t.Slot(id) != Legacy {
			return false
		}
	}
	return true
}

// FirstSmallID is the error for a row that can be written once the catalog no longer says that its table has NoSmallIDs.
type FirstSmallID struct{ Table string }

func (e *FirstSmallID) Error() string {
	return "sharding: " + e.Table + ": the catalog must first record that the table has preset IDs below 2³²; try again when home answers"
}
