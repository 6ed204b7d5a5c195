// Package refusal holds the error of every refused statement.
package refusal

import (
	"errors"
	"fmt"
	"strings"
)

// Err is sharding.ErrUnsupported.
var Err = errors.New("sharding: statement refused")

// Reason is a kind of refusal. Its text is released: programs switch on it.
type Reason string

// The reasons. docs/sql.md lists them for users.
const (
	Syntax       Reason = "syntax"        // the text cannot be read
	Arguments    Reason = "arguments"     // they do not fit the placeholders, or have lost digits
	Statement    Reason = "statement"     // this kind of statement cannot name a sharded table
	Session      Reason = "session"       // it would hold on one connection only
	Transaction  Reason = "transaction"   // it cannot be part of this transaction
	Placement    Reason = "placement"     // a row would lie where lookups miss it
	NoTable      Reason = "no_table"      // the table, or the row's period, does not exist
	Schema       Reason = "schema"        // the definition cannot be sharded, or is changing
	StaleCatalog Reason = "stale_catalog" // this process may not know every table
	Unpruned     Reason = "unpruned"      // Config.RequirePruning
	Size         Reason = "size"          // a stated limit
	Value        Reason = "value"         // a value cannot be carried or merged exactly
	FullText     Reason = "full_text"     // relevance is relative to one physical table
	Fleet        Reason = "fleet"         // the config, the catalog's format or an operation stands in the way
)

// Error is sharding.UnsupportedError.
type Error struct {
	// Reason is the kind of refusal. It is the same in every release.
	Reason string
	// Table is the logical table concerned, or empty.
	Table string
	// Advice says what to do instead.
	Advice string

	cause error
}

// Errorf refuses a statement on a table, which may be empty. The format gives the cause and then, after
// its first semicolon, the advice. A semicolon in an argument, which may be a user's value, divides nothing.
func (r Reason) Errorf(table, format string, args ...any) error {
	e := &Error{Reason: string(r), Table: table, cause: fmt.Errorf(format, args...)}
	cause, advice, advises := strings.Cut(format, "; ")
	switch {
	case advises:
		verbs := strings.Count(cause, "%") - 2*strings.Count(cause, "%%")
		e.Advice = fmt.Errorf(advice, args[min(verbs, len(args)):]...).Error()
	case format == "%s":
		e.Advice = adviceOf(e.cause)
	case errors.Unwrap(e.cause) != nil:
		e.Advice = adviceOf(errors.Unwrap(e.cause))
	}
	return e
}

// adviceOf passes on the advice of a message that was written elsewhere, and that ends with it.
func adviceOf(err error) string {
	var refused *Error
	if errors.As(err, &refused) {
		return refused.Advice
	}
	parts := strings.Split(err.Error(), "; ")
	if len(parts) == 1 {
		return ""
	}
	return parts[len(parts)-1]
}

func (e *Error) Error() string {
	if e.Table == "" {
		return fmt.Sprint("sharding: ", e.cause)
	}
	return fmt.Sprint("sharding: ", e.Table, ": ", e.cause)
}

// Is reports whether target is Err.
func (e *Error) Is(target error) bool { return target == Err }

// Unwrap returns the message, with any error that it wraps.
func (e *Error) Unwrap() error { return e.cause }
