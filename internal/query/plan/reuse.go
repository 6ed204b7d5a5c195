package plan

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/parse"
)

// paramUse is what a statement does with a placeholder's value.
type paramUse uint8

const (
	anyUse paramUse = iota
	stores          // it is a value of an INSERT's row
	routes          // it is an ID, a key or a parent, whose columns stay numbers or stay text
)

// Reusable reports whether a statement that was prepared earlier takes these arguments as a new one would.
//
// MySQL turns the text '007' into a number for a numeric column, and goes on doing so after the
// column has become a VARCHAR: it would store '7', and match '7x'.
// Nothing tells a client of that ALTER, if an earlier release makes it.
func (p *Plan) Reusable(args []driver.NamedValue) bool {
	for i := range args {
		var text string
		switch v := args[i].Value.(type) {
		case string:
			if !isNumberOrTime(v) {
				continue
			}
			text = v
		case []byte:
			if !isNumberOrTime(v) {
				continue
			}
			text = string(v)
		default:
			continue
		}
		if p.uses[i] == anyUse || p.uses[i] == stores && !printsAlike(text) {
			return false
		}
	}
	return true
}

// BindsUnsharded reports whether a placeholder may take its type from a column of an unsharded table that has no version.
func (p *Plan) BindsUnsharded() bool {
	if !p.readsHome {
		return false
	}
	var apart []*parse.Expr // from such columns
	for _, s := range p.Scopes {
		if s.Limit != nil {
			apart = append(apart, s.Limit.Count, s.Limit.Offset)
		}
	}
	for _, source := range p.Sharded {
		apart = append(apart, source.Pushable...)
	}
	uses := slices.Clone(p.uses)
	for _, e := range apart {
		if e.Contains(func(e *parse.Expr) bool { return e.Query != nil }) {
			continue
		}
		e.Walk(func(e *parse.Expr) bool {
			if e.Kind == parse.Param {
				uses[e.Index] = routes
			}
			return true
		})
	}
	return slices.ContainsFunc(uses, func(use paramUse) bool { return use != routes })
}

// isNumberOrTime errs on the side of yes.
func isNumberOrTime[T string | []byte](text T) (digits bool) {
	for i := range len(text) {
		switch c := text[i]; {
		case c >= '0' && c <= '9':
			digits = true
		case c > ' ' && !strings.ContainsRune("+-.:/eET", rune(c)):
			return false
		}
	}
	return digits
}

// printsAlike reports whether a number comes back as the same text from any numeric type.
func printsAlike(text string) bool {
	const digitsOfDouble = 15
	whole, fraction, cut := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	plain := func(digits string) bool { return digits != "" && strings.Trim(digits, "0123456789") == "" }
	return len(text) <= digitsOfDouble && plain(whole) && (whole[0] != '0' || text == "0") &&
		(!cut || plain(fraction) && !strings.HasSuffix(fraction, "0"))
}

func (p *Plan) paramUses() []paramUse {
	uses := make([]paramUse, len(p.Statement.Params))
	note := func(e *parse.Expr, use paramUse) {
		e = e.Bare()
		if e.Kind == parse.Param {
			uses[e.Index] = use
		}
	}
	var visit func(*Cond)
	visit = func(c *Cond) {
		if c == nil {
			return
		}
		for _, e := range c.Values {
			note(e, routes)
		}
		for _, child := range c.Children {
			visit(child)
		}
	}
	for _, source := range p.Sharded {
		visit(source.Filter)
	}
	if in := p.Statement.Insert; in != nil {
		for _, row := range in.Rows {
			for i, e := range row.Values {
				note(e, stores)
				if i < len(in.Columns) && p.Write.Targets[0].Column(in.Columns[i]) != NoColumn {
					note(e, routes)
				}
			}
		}
	}
	return uses
}
