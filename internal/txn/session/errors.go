package session

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// ErrCommitUnknown is sharding.ErrCommitUnknown.
var ErrCommitUnknown = errors.New("sharding: the outcome of the commit is unknown")

// DatabaseError means that a database could not be reached, or that the
// connection to it broke. An error that a server answers with is never wrapped.
type DatabaseError struct {
	Database string
	Err      error
}

func (e *DatabaseError) Error() string {
	return fmt.Sprintf("sharding: database %s: %v", e.Database, e.Err)
}
func (e *DatabaseError) Unwrap() error { return e.Err }

// unreachable never matches driver.ErrBadConn, on which database/sql would run the statement again.
func unreachable(database string, err error) error {
	if errors.Is(err, driver.ErrBadConn) {
		_, safe := err.(notStored) //nolint:errorlint // only the outermost mark is this call's
		err = errors.New("the connection is broken")
		if safe {
			err = notStored{err}
		}
	}
	return &DatabaseError{database, err}
}

// notStored marks a loss of contact that cannot have left a write behind.
type notStored struct{ error }

func (e notStored) Unwrap() error { return e.error }

// Retryable is sharding.Retryable.
func Retryable(err error) bool {
	var partial *PartialCommitError
	if errors.Is(err, ErrCommitUnknown) || errors.As(err, &partial) {
		return false
	}
	return errors.As(err, new(notStored)) || dialect.IsTransient(err)
}

// PartialCommitError means that a commit without two phases succeeded on some
// databases and failed on another. The rest were rolled back.
type PartialCommitError struct {
	Committed []string
	Failed    string
	// Err matches ErrCommitUnknown if Failed may have committed too.
	Err error
}

func (e *PartialCommitError) Error() string {
	return fmt.Sprintf("sharding: committed on %s but failed on %s, so only part of the transaction is stored: %v",
		strings.Join(e.Committed, ", "), e.Failed, e.Err)
}

func (e *PartialCommitError) Unwrap() error { return e.Err }
