package describe_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"testing"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// learn answers each question with the same rows, and returns the questions.
func learn(t *testing.T, facts *describe.Facts, columns []describe.Column, rows ...[]driver.Value) (asked []string) {
	t.Helper()
	err := facts.Learn(t.Context(), func(_ context.Context, st *session.Statement) (session.Rows, error) {
		asked = append(asked, st.SQL)
		return operator.Buffered(columns, rows), nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return asked
}

func TestEachMissingFactIsAskedForOnce(t *testing.T) {
	facts := describe.New(dialect.Dialect{}, nil)
	probe := func(arg driver.Value) *session.Statement {
		return &session.Statement{SQL: "SELECT ?", Args: []driver.NamedValue{{Value: arg}}}
	}
	// An argument's type decides a column's, and its value does not.
	for _, arg := range []driver.Value{int64(1), int64(2), "text"} {
		if _, known := facts.Columns(probe(arg)); known {
			t.Errorf("the columns for %v are known unasked", arg)
		}
	}
	want := describe.Column{Name: "n", TypeName: "DECIMAL", Precision: 9, Scale: 2, HasScale: true}
	if asked := learn(t, facts, []describe.Column{want}); len(asked) != 2 {
		t.Errorf("asked %q", asked)
	}
	if columns, known := facts.Columns(probe(int64(3))); !known || len(columns) != 1 || columns[0] != want {
		t.Errorf("got %+v, %v", columns, known)
	}
	if asked := learn(t, facts, nil); asked != nil {
		t.Errorf("asked again: %q", asked)
	}
}

func TestFieldsIncludeThoseThatAStarLeavesOut(t *testing.T) {
	facts := describe.New(dialect.Dialect{}, nil)
	facts.Fields(nil, "users")
	learn(t, facts, make([]describe.Column, 7),
		[]driver.Value{[]byte("id"), []byte("bigint"), nil, "NO", []byte("PRI"), nil, ""},
		[]driver.Value{[]byte("name"), []byte("varchar(9)"), []byte("utf8mb4_bin"), "YES", "", nil, []byte("INVISIBLE")})
	fields, _ := facts.Fields(nil, "users")
	var got []string
	for _, f := range fields {
		got = append(got, fmt.Sprintf("%s %s(%s) %v", f.Name, f.Type.Name, f.Type.Collation, f.Invisible))
	}
	if fmt.Sprint(got) != "[id BIGINT() false name VARCHAR(utf8mb4_bin) true _rowid BIGINT() true]" {
		t.Errorf("got %q", got)
	}
}

func TestTypesComeWithTheirCollations(t *testing.T) {
	facts, probe := describe.New(dialect.Dialect{}, nil), &session.Statement{SQL: "probe"}
	facts.Types(probe)
	learn(t, facts, []describe.Column{{TypeName: "VARCHAR"}, {}, {}, {}}, []driver.Value{nil, []byte("latin1_bin"), []byte(" "), int64(4)})
	types, _ := facts.Types(probe)
	if len(types) != 1 || types[0].Collation != "latin1_bin" || string(types[0].Pad) != " " || !types[0].Coercible {
		t.Errorf("got %+v", types)
	}
}

func TestTheSQLModeIsAskedForUnlessGiven(t *testing.T) {
	facts := describe.New(dialect.Dialect{}, nil)
	facts.SQLMode(nil)
	learn(t, facts, make([]describe.Column, 3), []driver.Value{[]byte("ANSI"), []byte("SYSTEM"), []byte("UTC")})
	if facts.RepeatsHours() {
		t.Error("UTC is taken to repeat an hour")
	}
	mode, _ := facts.SQLMode(nil)
	if again, known := describe.New(dialect.Dialect{}, &mode).SQLMode(nil); mode != "ANSI" || again != mode || !known {
		t.Errorf("got %q, then %q, %v", mode, again, known)
	}
}

func TestAServersErrorIsTheStatementsOwn(t *testing.T) {
	facts, unknown := describe.New(dialect.Dialect{}, nil), errors.New("unknown column")
	facts.Columns(&session.Statement{SQL: "SELECT nothing"})
	err := facts.Learn(t.Context(), func(context.Context, *session.Statement) (session.Rows, error) { return nil, unknown })
	if !errors.Is(err, unknown) {
		t.Errorf("got %v", err)
	}
}
