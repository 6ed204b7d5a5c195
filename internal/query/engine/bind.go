package engine

import (
	"database/sql/driver"
	"slices"
	"strconv"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// bind gives each placeholder its argument, which SQLite's numbered and named ones may share.
func bind(p *plan.Plan, args []driver.NamedValue) (bound []driver.NamedValue, err error) {
	stmt := p.Statement
	if p.Positional {
		if len(args) != len(stmt.Params) {
			return nil, p.Refusef(refusal.Arguments, "the statement has %d placeholders but was given %d arguments; pass one for each",
				len(stmt.Params), len(args))
		}
		return args, nil
	}
	numbers, highest := map[string]int{}, 0
	for i, param := range stmt.Params {
		text := stmt.Source(param)
		number, seen := numbers[text]
		if text[0] == '?' {
			number, err = strconv.Atoi(text[1:])
			seen = err == nil
		}
		if !seen {
			number = highest + 1
		}
		numbers[text], highest = number, max(highest, number)

		at := number - 1
		if named := slices.IndexFunc(args, func(a driver.NamedValue) bool { return a.Name != "" && a.Name == text[1:] }); named >= 0 {
			at = named
		} else if at < 0 || at >= len(args) || args[at].Name != "" {
			return nil, p.Refusef(refusal.Arguments, "no argument was given for the placeholder %s; pass one", text)
		}
		bound = append(bound, driver.NamedValue{Ordinal: i + 1, Value: args[at].Value})
	}
	return bound, nil
}
