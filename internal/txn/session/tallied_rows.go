package session

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/snowshard/snowshard/internal/txn/token"
)

// talliedRows are a statement's own rows and columns. They take its tally out of the result.
type talliedRows struct {
	*cursor
	host   *token.Host
	tally  *tally
	inRows bool
	serial uint64 // of the attempt

	row          []driver.Value
	width, count int // of its own columns and rows
}

// start waits for the first row, which shows that the statement has its snapshot. After an error the rows are closed.
func (r *talliedRows) start() error {
	r.row = make([]driver.Value, len(r.cursor.Columns()))
	r.width = len(r.row) - 1
	if err := r.prefetch(); err != nil {
		return err
	}
	switch {
	case r.inRows:
		r.width--
	case r.first != nil:
		r.tally.byPeer[0], r.tally.heard = number(r.first[r.width])
	default:
		r.host.Saw(0)
	}
	return nil
}

func number(v driver.Value) (int64, bool) {
	var n sql.NullInt64
	err := n.Scan(v)
	return n.Int64, err == nil && n.Valid
}

func (r *talliedRows) Columns() []string { return r.cursor.Columns()[:r.width:r.width] }

func (r *talliedRows) Next(dest []driver.Value) error {
	for {
		open := r.end != nil
		if err := r.cursor.Next(r.row); err != nil {
			r.tally.heard = r.tally.heard || r.inRows && open && errors.Is(err, io.EOF)
			return err
		}
		if !r.inRows || r.row[r.width] == nil {
			r.count++
			copy(dest, r.row[:r.width])
			return nil
		}
		peer, _ := number(r.row[r.width])
		sum, _ := number(r.row[r.width+1])
		r.tally.byPeer[int(peer)] ^= sum
	}
}

// Close reads on to a tally in rows, while the attempt may still need it.
func (r *talliedRows) Close() (err error) {
	if !r.inRows || r.end == nil {
		return r.cursor.Close()
	}
	for reading := &r.link.session.reading; err == nil && !r.tally.heard && reading.read != nil && reading.serial == r.serial; {
		err = r.Next(nil)
	}
	r.host.Saw(r.count)
	return closeDrained(r.cursor, err)
}
