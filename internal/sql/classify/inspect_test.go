package classify_test

import (
	"testing"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

func TestOnlyAPlanThatATreeCanShowIsExplained(t *testing.T) {
	for text, want := range map[string]string{
		"EXPLAIN /* why */ SELECT 1":         "SELECT 1",
		"explain query plan DELETE FROM t":   "DELETE FROM t",
		"DESC FORMAT = TREE (SELECT 1)":      "(SELECT 1)",
		"EXPLAIN FORMAT = JSON SELECT 1":     "",
		"EXPLAIN ANALYZE UPDATE t SET n = 1": "UPDATE t SET n = 1",
		"DESCRIBE t":                         "",
		"EXPLAIN":                            "",
		"SELECT * FROM information_schema.t": "",
	} {
		if got, ok := classify.One(sqltext.Syntax{}, text).Explanation(); got.Statement != want || ok != (want != "") {
			t.Errorf("%s: got %q, want %q", text, got.Statement, want)
		}
	}
}
