package describe

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/parse"
)

// Star has, for each column of a result, the name that a star should give it, or nothing if no star does.
type Star []string

// StarOf returns the Star of a result that begins with some outputs.
func StarOf(outputs []plan.Output, width int) Star {
	star := make(Star, width)
	for i, o := range outputs {
		if o.Item.Expr.Kind == parse.Star {
			star[i] = o.Name
		}
	}
	return star
}

// Matches reports whether a result has just these columns.
func (s Star) Matches(names []string) bool {
	return slices.EqualFunc(names, s, func(name, want string) bool { return want == "" || isNamed(name, want) })
}

// Misaligned reports whether some column of a star stands in the place of another.
func (s Star) Misaligned(names []string) bool {
	for i, name := range names[:min(len(names), len(s))] {
		has := func(want string) bool { return want != "" && isNamed(name, want) }
		if s[i] != "" && !has(s[i]) && slices.ContainsFunc(s, has) {
			return true
		}
	}
	return false
}

// isNamed allows for columnsWithAlias, under which the driver puts the table's name before a column's.
func isNamed(name, want string) bool {
	prefix, ok := strings.CutSuffix(name, want)
	return ok && (prefix == "" || strings.HasSuffix(prefix, "."))
}
