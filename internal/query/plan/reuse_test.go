package plan_test

import (
	"database/sql/driver"
	"testing"
)

func TestAStatementIsReusedUnlessTextCouldPassThroughANumber(t *testing.T) {
	const byID, compared = "SELECT * FROM orders WHERE id = ?", "SELECT * FROM orders WHERE zip = ?"
	const stored = "INSERT INTO orders (zip) VALUES (?)"
	for _, c := range []struct {
		text            string
		reused, renewed []driver.Value
	}{
		{byID, []driver.Value{"262144000000000001", "007"}, nil},
		{compared, []driver.Value{int64(7), nil, "", "7x", "e", []byte("skis")}, []driver.Value{"7", " 7", "1e1", "2025-01-02", []byte("7")}},
		{stored, []driver.Value{"0", "7", "-1.5", "7x"}, []driver.Value{"007", "+7", "-0", "1.50", "1.", "1234567890123456", "10:11"}},
	} {
		p, _ := newPlanner().Plan(c.text)
		for want, values := range map[bool][]driver.Value{true: c.reused, false: c.renewed} {
			for _, v := range values {
				if got := p.Reusable([]driver.NamedValue{{Value: v}}); got != want {
					t.Errorf("%s with %q: reusable is %v", c.text, v, got)
				}
			}
		}
	}
}
