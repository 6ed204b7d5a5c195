package endpoint

import (
	"errors"
	"fmt"
	"testing"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

func TestAClientIsToldToTryAgainOnlyIfNothingIsStored(t *testing.T) {
	for err, want := range map[error]string{
		fmt.Errorf("the transaction has been rolled back: %w", dialect.Deadlock()): "1213 40001",
		&session.PartialCommitError{Err: dialect.Deadlock()}:                       "1105 08007",
		errors.Join(session.ErrCommitUnknown, dialect.Deadlock()):                  "1105 08007",
		&session.DatabaseError{Database: "db1", Err: errors.New("down")}:           "1105 HY000",
	} {
		if got := numbered(err); fmt.Sprint(got.Code, " ", got.State) != want {
			t.Errorf("%v became %v, want %s", err, got, want)
		}
	}
}
