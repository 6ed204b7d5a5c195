package unprepared_test

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/sql/unprepared"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

var errCause = errors.New("the server's error")

// first returns the first value of a result, whichever protocol has brought it.
func first(rows driver.Rows, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer rows.Close()
	row := make([]driver.Value, 1)
	err = rows.Next(row)
	if text, ok := row[0].([]byte); ok {
		return string(text), err
	}
	return fmt.Sprint(row[0]), err
}

func TestTextGivesWhatAPreparedStatementDoes(t *testing.T) {
	values := []driver.Value{
		nil, true, int64(-5), uint64(math.MaxUint64), 0.1 + 0.7, 1e300, "", `it's \' "é" ? \`, "a\x00\nb",
		[]byte{0xff, '\'', 0}, time.Date(2025, time.March, 4, 23, 6, 7, 8000, time.UTC),
	}
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		for mode, syntax := range map[string]sqltext.Syntax{"''": {}, "'NO_BACKSLASH_ESCAPES'": {NoBackslashEscapes: true}} {
			db := k.Open(t, k.NewDatabase(t)+"&loc=Asia%2FTokyo&sql_mode="+mode)
			conn, err := db.Conn(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			err = conn.Raw(func(raw any) error {
				text := unprepared.Stmt{Conn: raw.(unprepared.Conn), Syntax: syntax, SQL: "SELECT HEX(CONCAT('?', ?)) -- ?", Cause: errCause}
				for _, value := range values {
					var want *string
					err := db.QueryRow(text.SQL, value).Scan(&want)
					got, failed := first(text.QueryContext(t.Context(), []driver.NamedValue{{Value: value}}))
					if err != nil || failed != nil || want == nil && got != "<nil>" || want != nil && got != *want {
						t.Errorf("%#v under %s: got %s and %v, want %v and %v", value, mode, got, failed, want, err)
					}
				}
				text.SQL = "SELECT CAST(16777216 AS FLOAT)"
				_, err := first(text.QueryContext(t.Context(), nil))
				return err
			})
			if !errors.Is(err, errCause) {
				t.Errorf("a FLOAT, which text would round, gave %v", err)
			}
			conn.Close()
		}
	}, testserver.MySQL, testserver.MariaDB)
}
