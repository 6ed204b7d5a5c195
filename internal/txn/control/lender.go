package control

import (
	"context"
	"database/sql/driver"
)

// Lender has a session that its user holds for long, as a client of the endpoint does, share connections between
// statements. To the user it stays one session, with its settings, its LAST_INSERT_ID() and its ROW_COUNT().
type Lender interface {
	// Note must follow each statement. The result is nil for a query.
	Note(ctx context.Context, text string, result driver.Result, err error)
	// Release gives back the connections that it can without a word to a server.
	Release()
	// Rest is for a user who has been silent for a while. It gives up all connections but those with a
	// transaction, or with state that only they have, and has the pool keep none ready for this session.
	Rest(ctx context.Context)
	// Wake must come between Rest and the next statement, or Close.
	Wake()
	// Lost reports that such state has gone with a connection that broke.
	Lost() bool
}
