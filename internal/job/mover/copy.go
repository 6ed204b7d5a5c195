package mover

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Scan calls Place for every row, and writes nothing.
func (m *Mover) Scan(ctx context.Context) error {
	return m.walk(ctx, m.tables, nil, func(ctx context.Context, w *worker, s selection) (rows int64, err error) {
		var chunk []Row
		err = w.read(ctx, s, strings.Join(s.Placing, ", "), "", func(source int, row []any) error {
			chunk = append(chunk, Row{Values: row, From: source})
			return nil
		})
		if err == nil {
			err = s.place(ctx, chunk)
		}
		return int64(len(chunk)), err
	})
}

// Copy copies each table, with no lock, from where an earlier run has stopped. It replaces a row that is in the way of a
// unique index, which Verify will then miss.
func (m *Mover) Copy(ctx context.Context) error {
	start, err := m.copied(ctx)
	if err != nil {
		return err
	}
	return m.walk(ctx, m.tables, start, func(ctx context.Context, w *worker, s selection) (rows int64, err error) {
		err = w.transfer(ctx, s, "REPLACE INTO ", nil, "", func([]any) { rows++ })
		if dialect.IsTransient(err) {
			err = nil // two chunks have met in a target, and Verify finds what is missing
		}
		return rows, err
	})
}

// copied finds the last address that some target has of each table.
func (m *Mover) copied(ctx context.Context) (last map[*table]address, err error) {
	w := <-m.idle
	defer func() { m.idle <- w }()
	last = map[*table]address{}
	for _, t := range m.tables {
		for _, target := range t.In {
			if last[t] == nil && err == nil {
				last[t], err = t.oneAddress(ctx, w.targets[target], t.between(nil, nil).inTarget(), "DESC LIMIT 1", nil)
			}
		}
	}
	return last, err
}

// read calls do with the selected rows of each source.
func (w *worker) read(ctx context.Context, s selection, items, lock string, do func(source int, row []any) error) error {
	for _, source := range s.From {
		query := "SELECT " + items + s.inSource(source) + " " + lock
		if err := eachRow(ctx, w.sources[source], query, s.args, func(row []any) error { return do(source, row) }); err != nil {
			return err
		}
	}
	return nil
}

// placeRows is the most rows that are placed at once.
const placeRows = 1000

// transfer streams rows from the sources to their targets, and passes each one's values of the extra expressions to seen.
func (w *worker) transfer(ctx context.Context, s selection, insert string, extra []string, lock string, seen func(extra []any)) error {
	writers := make([]writer, len(w.targets))
	for i := range writers {
		writers[i] = writer{table: s.table, conn: w.targets[i], insert: insert}
		defer writers[i].close()
	}
	var (
		batch  []Row
		stored [][]any
		bytes  int
	)
	send := func() error {
		err := s.place(ctx, batch)
		for i := 0; i < len(batch) && err == nil; i++ {
			err = writers[batch[i].To].add(ctx, stored[i])
		}
		batch, stored, bytes = batch[:0], stored[:0], 0
		return err
	}
	placing, rest := len(s.reads), len(s.reads)+len(s.Placing)
	err := w.read(ctx, s, strings.Join(slices.Concat(s.reads, s.Placing, extra), ", "), lock, func(source int, row []any) error {
		seen(row[rest:])
		batch, stored = append(batch, Row{Values: row[placing:rest], From: source, To: s.In[0]}), append(stored, row[:placing])
		bytes += size(row)
		// A file may not be written while it is being read.
		if len(batch) < placeRows && bytes < batchBytes || s.mover.Dialect.InProcess() {
			return nil
		}
		return send()
	})
	if err == nil && len(batch) > 0 {
		err = send()
	}
	for i := 0; i < len(writers) && err == nil; i++ {
		err = writers[i].flush(ctx)
	}
	return err
}

func (t *table) place(ctx context.Context, rows []Row) (err error) {
	if t.PlaceAll != nil {
		err = t.PlaceAll(ctx, rows)
	}
	for i := 0; i < len(rows) && t.Place != nil && err == nil; i++ {
		rows[i].To, err = t.Place(rows[i].Values)
	}
	return err
}

func size(row []any) (bytes int) {
	for _, v := range row {
		if text, ok := v.([]byte); ok {
			bytes += len(text)
		}
	}
	return bytes
}

// A batch is sent once it has so many values or bytes.
const (
	batchValues = 3000
	batchBytes  = 1 << 20
)

// writer writes rows to one target in batches.
type writer struct {
	*table
	conn   *sql.Conn
	insert string
	tuples []byte // the batch's rows in SQL, each after a comma
	values []any
	bytes  int

	stmt       *sql.Stmt
	stmtTuples string
}

func (w *writer) add(ctx context.Context, row []any) error {
	bytes := size(row)
	if len(w.values)+len(row) > batchValues || w.bytes+bytes > batchBytes {
		if err := w.flush(ctx); err != nil {
			return err
		}
	}
	separator := ",("
	for i, v := range row {
		var expression string
		expression, w.values = w.copies[i].Write(v, w.values)
		w.tuples, separator = append(append(w.tuples, separator...), expression...), ","
	}
	w.tuples, w.bytes = append(w.tuples, ')'), w.bytes+bytes
	return nil
}

func (w *writer) flush(ctx context.Context) (err error) {
	if len(w.tuples) == 0 {
		return nil
	}
	if string(w.tuples) != w.stmtTuples {
		w.close()
		w.stmtTuples = string(w.tuples)
		text := w.insert + sqltext.Quote(w.Copy) + " (" + strings.Join(w.written, ", ") + ") VALUES " + w.stmtTuples[1:]
		if w.stmt, err = w.conn.PrepareContext(ctx, text); err != nil {
			return err
		}
	}
	_, err = w.stmt.ExecContext(ctx, w.values...)
	w.tuples, w.values, w.bytes = w.tuples[:0], w.values[:0], 0
	return err
}

func (w *writer) close() {
	if w.stmt != nil {
		_ = w.stmt.Close() // a broken connection shows at its next use
	}
}
