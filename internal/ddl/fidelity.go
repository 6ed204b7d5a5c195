package ddl

import (
	"context"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// New periods and databases get a table from the text that a server prints for
// it. That text rounds a FLOAT's default, and has ? for a character such as an
// emoji in an ENUM, a default or an expression. Such a table is refused.

// questionMarks counts the question marks in a statement's strings, comments apart.
func (s statement) questionMarks() (n int) {
	for i, t := range s.tokens {
		if t.Kind == sqltext.String && !s.at(i-1).Is("COMMENT") && !s.at(i-2).Is("COMMENT") {
			n += strings.Count(t.Text, "?")
		}
	}
	return n
}

// roundsDefault reports a FLOAT column whose default has more digits than are printed.
func (s statement) roundsDefault() bool {
	float := false
	for i, t := range s.tokens {
		switch {
		case t.IsAny("FLOAT", "FLOAT4"):
			float = !s.at(i + 1).Is("(") // with a scale, it is printed to that scale
		case t.Is(","):
			float = false
		case float && t.Is("DEFAULT"):
			if s.at(i+1).IsAny("-", "+") {
				i++
			}
			exact, err := strconv.ParseFloat(s.at(i+1).Unquoted(), 32)
			printed, _ := strconv.ParseFloat(strconv.FormatFloat(exact, 'g', 6, 32), 32)
			if err == nil && printed != exact {
				return true
			}
		}
	}
	return false
}

func errInexact(table, what string) error {
	return refusal.Schema.Errorf(table, "new periods are made from SHOW CREATE TABLE, which does not print %s exactly; "+
		"leave it out of the definition, and have the application supply or check it", what)
}

// checkCopy makes the trial table anew from def, and compares the two. Marks is
// how many question marks the user is known to have written.
func (c *Coordinator) checkCopy(ctx context.Context, def Definition, marks int) error {
	d, home := c.fleet.Dialect, c.Home()
	if d.DDL().PrintsExactly() {
		return nil
	}
	if def.statements[0].questionMarks() > marks {
		return errInexact(def.rule.Name, "a character that it shows as ?, such as an emoji in an ENUM, a default or an expression,")
	}
	if err := drop(ctx, home, trialTable); err != nil {
		return err
	}
	if err := def.create(ctx, home, trialTable); err != nil {
		return err
	}
	copied, err := Define(ctx, d, home, def.rule, trialTable)
	if err == nil && copied.key() != def.key() {
		return errInexact(def.rule.Name, "this table (a copy "+copied.Differences(def)+")")
	}
	return err
}
