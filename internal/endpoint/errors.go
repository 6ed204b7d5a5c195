package endpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"
	driver "github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/endpoint/wall"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
	"github.com/snowshard/snowshard/internal/txn/textual"
)

// Errors that the library has no name for.
const (
	errNeedsTLS     = 3159
	errNoLocalFiles = 3948
)

func newError(number uint16, format string, args ...any) *mysql.MyError {
	return mysql.NewError(number, fmt.Sprintf(format, args...))
}

// protocolError tells an interrupted client what has become of its work, since the servers' connections were closed for it.
func (c *client) protocolError(ctx context.Context, st classify.Statement, err error) *mysql.MyError {
	const interrupted = "Query execution was interrupted"
	switch {
	case ctx.Err() == nil, errors.Is(err, session.ErrCommitUnknown):
		return numbered(err)
	case c.session.InTransaction():
		return newError(mysql.ER_QUERY_INTERRUPTED, "%s, and its transaction may have failed; send ROLLBACK", interrupted)
	case !st.OnlyReads():
		return newError(mysql.ER_QUERY_INTERRUPTED, "%s, but may have been stored; read back before you send it again", interrupted)
	}
	return newError(mysql.ER_QUERY_INTERRUPTED, interrupted)
}

func asProtocolError(err error) error {
	if err == nil {
		return nil
	}
	return numbered(err)
}

// numbered keeps a server's number and state, and gives the library's own errors those on which clients act rightly.
func numbered(err error) *mysql.MyError {
	var (
		own         *mysql.MyError
		server      *driver.MySQLError
		denial      wall.Denial
		partial     *session.PartialCommitError
		unreachable *session.DatabaseError
	)
	switch {
	case errors.As(err, &own):
		return own
	case errors.Is(err, session.ErrCommitUnknown), errors.As(err, &partial): // on which no client may try again
		return &mysql.MyError{Code: mysql.ER_UNKNOWN_ERROR, State: "08007", Message: err.Error()}
	case errors.As(err, &denial):
		return newError(mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, "%v", err)
	case errors.Is(err, textual.ErrOnlyReads):
		return newError(mysql.ER_TABLEACCESS_DENIED_ERROR, "%v; give the user write in the config", err)
	case errors.Is(err, refusal.Err):
		return newError(mysql.ER_NOT_SUPPORTED_YET, "%v", err)
	case errors.As(err, &server) && dialect.IsFromServer(err):
		answer := newError(server.Number, "%v", err) // with what the library has added
		if err.Error() == server.Error() {
			answer.Message = server.Message
		}
		if server.SQLState[0] != 0 {
			answer.State = string(server.SQLState[:])
		}
		return answer
	case session.Retryable(err) && !errors.As(err, &unreachable):
		return newError(mysql.ER_LOCK_DEADLOCK, "%v", err)
	}
	return newError(mysql.ER_UNKNOWN_ERROR, "%v", err)
}
