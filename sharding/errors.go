package sharding

import (
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

var (
	// ErrUnsupported matches every refusal of a statement. A refused statement
	// has changed nothing, and its transaction is still usable.
	ErrUnsupported = refusal.Err

	// ErrCommitUnknown means that contact was lost, or the context ended, during a
	// commit. Under [Atomic] the transaction is stored everywhere or nowhere, once
	// the commit or recovery has finished. Read back before you try it again.
	ErrCommitUnknown = session.ErrCommitUnknown
)

// Retryable reports that err stored nothing, and that running the transaction
// again from its start may succeed: after a deadlock, a lock wait timeout, a
// snapshot conflict, or a loss of contact before any commit. Roll back first, and
// pause between tries.
//
// It is false if anything may have been stored: for [ErrCommitUnknown], a
// [PartialCommitError], and a write outside a transaction whose connection broke.
// It is false too for a context that has ended.
func Retryable(err error) bool { return session.Retryable(err) }

// UnsupportedError is every refusal, and matches [ErrUnsupported]. Its fields are Reason,
// a word that is the same in every release, such as "placement" or "size"; Table, the
// logical table if there is one; and Advice, what to do instead.
type UnsupportedError = refusal.Error

// DatabaseError means that a database could not be reached, or that the
// connection to it broke. Its fields are Database, the name in the config, and
// Err. An error that a server answers with is not wrapped in one: errors.As finds the
// driver's own type, and the message has the logical names of tables, keys and checks.
type DatabaseError = session.DatabaseError

// PartialCommitError means that a commit under [BestEffort], or on SQLite,
// stored only part of a transaction. Its fields are Committed, the databases
// that did; Failed, the one that did not; and Err, why. The rest were rolled back.
type PartialCommitError = session.PartialCommitError
