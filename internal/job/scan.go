package job

import "context"

// Scan goes through a table a page at a time, at the meter's rate. No snapshot or lock outlasts a page.
//
// Read gives up to size items in the order of a unique key, from after the last item of the page before, which is nil at first:
//
//	SELECT … WHERE id > ? ORDER BY id LIMIT 5000
//
// Visit deals with them, and says how many rows that came to.
func Scan[Item any](
	ctx context.Context, meter *Meter, size int, read func(after *Item) ([]Item, error), visit func([]Item) (rows int64, err error),
) error {
	for after := (*Item)(nil); ; {
		page, err := read(after)
		if err != nil || len(page) == 0 {
			return err
		}
		last := page[len(page)-1]
		rows, err := visit(page)
		if err != nil {
			return err
		}
		if err := meter.Pace(ctx, rows); err != nil || len(page) < size {
			return err
		}
		after = &last
	}
}
