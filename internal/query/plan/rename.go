package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Rename replaces a span with the physical table's name, if Physical, and then Text.
type Rename struct {
	parse.Span
	Physical bool
	Text     string
}

// renames keeps the logical name as an alias, so that qualifiers and hints stand
// as written. Where the server takes no alias, it renames the qualifiers instead.
func (p *Plan) renames(s *Source, d dialect.Dialect) (renames, requalify []Rename) {
	stmt := p.Statement
	table := Rename{Span: s.Table, Physical: true}
	label := sqltext.Quote(s.Label())
	aliased := s.Alias != ""
	written := s.Scope.Query == nil && s == s.Scope.From[0]
	if !aliased && (!written || stmt.Change != nil && d.AliasesChanged(stmt.Change.Delete && stmt.Change.Targets == nil)) {
		aliased = true
		table.End = max(s.Table.End, s.Partition.End)
		table.Text = stmt.Text[s.Table.End:table.End] + " AS " + label
	}
	if strings.HasPrefix(stmt.Text[table.End:], "`") {
		table.Text += " " // two backticks would join the names
	}
	renames = []Rename{table}
	for _, q := range s.Qualifiers {
		if !aliased {
			renames = append(renames, Rename{Span: q, Physical: true})
		}
		if strings.Contains(stmt.Source(q), ".") {
			requalify = append(requalify, Rename{Span: q, Text: label})
		}
	}
	if aliased {
		renames = append(renames, requalify...)
	}
	slices.SortFunc(renames, func(a, b Rename) int { return cmp.Compare(a.Start, b.Start) })
	return renames, requalify
}
