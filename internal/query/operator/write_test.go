package operator_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

func newWriter(t *testing.T) *fake {
	f := newFake(t)
	f.env.WantsRows = false
	return f
}

func TestAtomicHoldsReturnedRowsUntilItHasCommitted(t *testing.T) {
	f := newFake(t)
	f.gives(operator.Atomic{Input: send("write 1 2")}, "1 2")
	f.sent("begin", "write 1 2", "commit")
	f.refuses(operator.Atomic{Input: send(upTo(99))}, refusal.Size, "RETURNING")
	f.sent("begin", upTo(99), "rollback")
	f.draws(operator.Atomic{Input: send("write")}, "Atomic", "  db: write")
}

type pieces []operator.Piece

func (p pieces) Pieces() ([]operator.Piece, error)                  { return p, nil }
func (pieces) Matches([]operator.Piece) (*session.Statement, error) { return nil, nil }

func TestChangeIsAllOrNothingAndChecksItsGuardsFirst(t *testing.T) {
	errMisplaced := errors.New("misplaced")
	// A piece is "statement" or "statement|guard".
	change := func(texts ...string) operator.Change {
		var all pieces
		for _, text := range texts {
			sql, guard, guarded := strings.Cut(text, "|")
			all = append(all, operator.Piece{Statement: statement(sql), Refusal: errMisplaced})
			if guarded {
				all[len(all)-1].Guard = statement(guard)
			}
		}
		return operator.Change{Writer: all}
	}
	f := newWriter(t)
	f.gives(change("write a"), "1 affected")
	f.sent("write a")
	f.gives(change("write a", "write b|none", "write c d"), "3 affected")
	f.sent("begin", "none", "write a", "write c d", "commit")
	f.fails(change("write a", "fail", "write c"), errServer)
	f.sent("begin", "write a", "fail", "rollback")
	f.fails(change("write a", "write b|7"), errMisplaced)
	f.sent("begin", "7", "rollback")
	f.fails(change("write b|7"), errMisplaced)
	f.sent("7")
	f.draws(change("write a", "write b|none"), "Change each table, all or nothing", "  db: none", "  db: write a")
}

// echo writes the rows of each batch.
type echo struct{}

func (echo) Batch(rows [][]driver.Value) (operator.Operator, error) {
	return operator.Send{statement(strings.TrimSpace("write " + text(rows)))}, nil
}

func batches(read string, distinct ...int) operator.Batches {
	steps := []operator.Step{{Distinct: distinct, Writer: echo{}}}
	return operator.Batches{Text: "Batches", Read: materialize("keys", read, 1), Steps: steps, Database: database}
}

func TestBatchesWriteEachRowOnce(t *testing.T) {
	f := newWriter(t)
	f.gives(batches("2 1 2 3 1", 0), "3 affected")
	f.sent("2 1 2 3 1", "write 2 1 3")
	f.gives(batches("none"), "0 affected")
	f.sent("none", "write")

	twice := upTo(9) + " " + upTo(9)
	f.scanned = strings.Join(slices.Sorted(strings.FieldsSeq(twice)), " ")
	f.gives(batches(twice, 0), "9 affected")
	f.sent(twice, "fork CREATE", "fork INSERT", "fork INSERT", "fork SELECT", "write "+upTo(9))
	f.draws(batches("1"), "Batches", "  Materialize keys as _keys", "    db: 1", "  db: write")
}

func TestInOrderReturnsRowsInTheOrderOfTheirIDs(t *testing.T) {
	f := newFake(t)
	f.env.MaxHeldBytes = 1 << 20
	ids := []driver.Value{int64(3), int64(1), int64(2)}
	f.gives(operator.InOrder{IDs: ids, Input: operator.Send{statement("write 10,1 30,3"), statement("write 20,2")}}, "30 10 20")
}

func TestBatchesReadEverythingBeforeTheyWrite(t *testing.T) {
	f := newWriter(t)
	f.gives(batches("4 5"), "2 affected")
	f.sent("4 5", "write 4 5")
	f.fails(batches("fail"), errServer)
	f.refuses(batches(upTo(101)), refusal.Size, "MaxSpillBytes")

	// More than one batch, all for the same table.
	f.env.MaxTables, f.env.Tables, f.env.MaxSpillBytes, f.scanned = 2, 0, 1<<20, upTo(25_000)
	f.gives(batches(f.scanned), "25000 affected")
}

// serial gives the IDs 101, 102…
type serial struct{}

func (serial) Fill(_ context.Context, _ int, ids []idgen.ID) error {
	for i := range ids {
		ids[i] = idgen.ID(101 + i)
	}
	return nil
}

// idRows put odd IDs in one database and even ones in another. The server skips the row 13.
type idRows struct {
	operator.NewRows // for the methods that only a table with indexes needs
	ids              []idgen.ID
}

func (r idRows) Read() (rows []route.Row, _ error) {
	for _, id := range r.ids {
		rows = append(rows, route.Row{ID: id})
	}
	return rows, nil
}

func (idRows) Place(rows []route.Row) error {
	for i := range rows {
		rows[i].Place.Database = int(rows[i].ID % 2)
	}
	return nil
}

func (idRows) Statement(rows []route.Row, members []int, withID bool) (*session.Statement, error) {
	sql := "write"
	for _, i := range members {
		if id := int64(rows[i].ID); id != 13 && withID {
			sql += fmt.Sprintf(" %d,%[1]d", id)
		} else if id != 13 {
			sql += fmt.Sprint(" ", id)
		}
	}
	return statement(sql), nil
}

func insert(ids ...idgen.ID) operator.Insert {
	return operator.Insert{Catalog: &catalog.Catalog{}, Table: &catalog.Table{}, Preview: serial{}, Rows: idRows{ids: ids}}
}

func TestInsertSendsEachTableItsRowsAndReturnsThemInTheirOrder(t *testing.T) {
	f := newWriter(t)
	f.gives(insert(3, 1), "2 affected")
	f.sent("write 3 1")
	f.gives(insert(3, 4, 1, 2), "4 affected")
	f.sent("begin", "write 4 2", "write 3 1", "commit")

	returning := insert(13, 4, 3, 2, 1)
	returning.Returning, f.env.WantsRows, f.env.MaxHeldBytes = true, true, 1<<20
	f.gives(returning, "4 3 2 1")
	f.draws(insert(3, 4), "Insert into each table, all or nothing", "  db: write 4", "  db: write 3")
}

func TestInsertTellsOfAGeneratedIDOnlyIfAllFollowFromIt(t *testing.T) {
	f := newWriter(t)
	f.env.IDs = serial{}
	lastID := func(in operator.Insert) (int64, error) {
		r, err := in.Run(t.Context(), f.env)
		if err != nil {
			t.Fatal(err)
		}
		return r.Write.LastInsertId()
	}
	if id, err := lastID(insert(0)); id != 101 || err != nil {
		t.Errorf("one row was given %d, %v", id, err)
	}
	upsert := insert(0)
	upsert.Table.LocalUnique, upsert.Conflict.Updates = true, true
	if id, err := lastID(upsert); id != 0 || err != nil {
		t.Errorf("a row that may have met another was given %d, %v", id, err)
	}
	if id, err := lastID(insert(0, 0)); id != 101 || err != nil {
		t.Errorf("two rows with consecutive IDs were given %d, %v", id, err)
	}
	if id, err := lastID(insert(0, 5)); err == nil {
		t.Errorf("two rows, one with an ID of its own, were given %d", id)
	}
}
