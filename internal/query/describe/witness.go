package describe

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Witness checks the definition of an unsharded table by the very statement that reads its rows for a join, so that
// the join need not ask for it. Dialect.Witnessing adds the table's columns, as NULLs, and their collations to that result.
//
// Not every plan reads a table that way. So a statement asks for its definitions until one of its executions has heard a witness
// for each of them. From then on it relies on those, and starts again if one disagrees or is not heard.
type Witness struct {
	*testimony
	reliedOn, heard bool
}

// testimony is what a witness says while a table has some definition.
type testimony struct {
	table      stored
	fields     []dialect.Field
	shape      uint64
	collations string
}

// Witness returns that of an unsharded table whose fields are known, if it can have one.
func (f *Facts) Witness(schema, name string) *Witness {
	if f.Cache == nil || f.Plan.Write != nil || f.Plan.Locks || f.Plan.Stateful != "" {
		return nil
	}
	return f.witnesses[dialect.QualifiedName(schema, name)]
}

// Wrap encloses a query of some columns, of which the last is never NULL.
func (t *testimony) Wrap(width int) dialect.Wrap {
	return dialect.Witnessing(t.table.schema, t.table.name, t.fields, width)
}

// Hear takes the result of Wrap's query, and its first row.
func (w *Witness) Hear(r session.Rows, first []driver.Value, width int) error {
	w.heard = len(first) > width && shapeOf(r, width+1) == w.shape && fmt.Sprint(first[width]) == w.collations
	return changedUnless(w.heard || !w.reliedOn)
}

// Excuse is for a read that needs no witness: it names each column that it uses, and gives out their values as the server sends them.
func (w *Witness) Excuse() { w.heard = true }

// Admit fails for a value that its column would not have held, since no metadata shows the length of a text.
func (w *Witness) Admit(column dialect.Type, value driver.Value) error {
	return changedUnless(!w.reliedOn || !column.Outgrown(value))
}

func fetchTestimony(ctx context.Context, server Server, s stored, fields []dialect.Field) (*testimony, error) {
	t := &testimony{table: s, fields: fields}
	wrap := t.Wrap(1)
	r, err := server(ctx, &session.Statement{Database: s.database, SQL: wrap.Before + "SELECT 1" + wrap.After})
	if dialect.IsDenied(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	row := make([]driver.Value, len(r.Columns()))
	t.shape = shapeOf(r, 2)
	err = r.Next(row)
	t.collations = fmt.Sprint(row[1])
	return t, errors.Join(err, r.Close())
}

func (f *Facts) witnessedKey() key { return key{"witnessed", f.Plan.Statement.Text, uint64(f.Catalog)} }

// witnessed reports whether the statement's last execution heard a witness for each of its unsharded tables.
func (f *Facts) witnessed() bool {
	if !f.Trusts {
		return false
	}
	_, ok := f.Cache.entries.Get(f.witnessedKey())
	return ok
}

// hearWitnesses comes when every table of a read has been opened.
func (f *Facts) hearWitnesses() error {
	var unheard []*Witness
	for _, w := range f.witnesses {
		if w == nil || !w.heard {
			unheard = append(unheard, w)
		}
	}
	if unheard != nil {
		f.Cache.entries.Remove(f.witnessedKey())
	} else if f.witnesses != nil {
		f.Cache.put(f.witnessedKey(), entry{})
	}
	return changedUnless(!slices.ContainsFunc(unheard, func(w *Witness) bool { return w != nil && w.reliedOn }))
}
