// Package merge makes one stream of rows out of several. Each reads its inputs a row at a time.
package merge

import (
	"database/sql/driver"
	"errors"
)

// Stream yields rows until io.EOF. As with driver.Rows, the bytes of a row are
// valid until the next call.
type Stream interface {
	Next(dest []driver.Value) error
	Close() error
}

// CloseAll closes streams, of which some may be nil.
func CloseAll(streams []Stream) error {
	var errs []error
	for _, s := range streams {
		if s != nil {
			errs = append(errs, s.Close())
		}
	}
	return errors.Join(errs...)
}
