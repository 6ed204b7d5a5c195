package catalog

import (
	"github.com/snowshard/snowshard/idgen"
)

// isSerial reports a parent that can only be a counter's number: it is small, would date from
// the layout's first moments, and is no ID of any sharded or adopted table. Read as an ID, such a
// number stays in shard 0 for the first 131,072 rows, and leaves the fleet's shards some time later.
// Format 1 may hold such parents already, and goes on taking them.
func (c *Catalog) isSerial(id idgen.ID) bool {
	l := c.Layout
	if id >= 1<<32 || int64(id) < max(c.LegacyBelow, 1) || id>>(l.ShardBits+l.WorkerBits+l.SequenceBits) >= 1024 || c.Format < 2 {
		return false
	}
	for _, t := range c.tables {
		if !t.NoID && t.Slot(id) != Legacy {
			return false
		}
	}
	return true
}
