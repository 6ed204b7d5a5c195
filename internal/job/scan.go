package job

import "context"

// Scan reads a table in chunks, at the context's rate, and passes each to visit. No snapshot or lock outlasts a chunk.
//
// Read gives up to size rows in the order of a unique key, from after the last row of the chunk before, which is nil at first:
//
//	SELECT … WHERE id > ? ORDER BY id LIMIT 5000
func Scan[Row any](ctx context.Context, size int, read func(after *Row) ([]Row, error), visit func([]Row) error) error {
	meter := NewMeter(ctx, Rows, 0)
	meter.Report = func(Progress) {} // a scan is a part of some step, whose total it does not know
	for after := (*Row)(nil); ; {
		rows, err := read(after)
		if err != nil || len(rows) == 0 {
			return err
		}
		last := rows[len(rows)-1]
		if err := visit(rows); err != nil || len(rows) < size {
			return err
		}
		if err := meter.Pace(ctx, int64(len(rows))); err != nil {
			return err
		}
		after = &last
	}
}
