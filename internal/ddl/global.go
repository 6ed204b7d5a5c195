package ddl

import (
	"context"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// A plain index is global if its definition says so, which every physical table then repeats:
//
//	KEY by_tracking (tracking) COMMENT 'global'
//	CREATE INDEX by_tracking ON orders (tracking /* global */)      -- as SQLite stores the same

// WithGlobal makes the named indexes global where the statements of a context create them.
func WithGlobal(ctx context.Context, indexes []string) context.Context {
	return narrow(ctx, func(s *scope) { s.global = indexes })
}

// markGlobal writes into a statement which of its indexes are global, in the form that the server keeps.
func (s statement) markGlobal(d dialect.Dialect, named []string) statement {
	replaced := map[int]string{}
	for open, t := range s.tokens {
		name := open - 1
		if !t.Is("(") || s.index == 0 && !s.at(name-1).IsAny("INDEX", "KEY") || s.index > 0 && open != s.tables[0].last+1 {
			continue
		}
		if s.index > 0 {
			name = s.index
		}
		end := s.skip(open)
		switch {
		case d.SQLite && s.at(end).Is("COMMENT") && strings.EqualFold(s.at(end+1).Unquoted(), dialect.GlobalComment):
			replaced[end], replaced[end+1] = "", ""
		case !slices.Contains(named, s.at(name).Unquoted()):
			continue
		}
		replaced[end-1] = d.DDL().EndGlobalIndex()
	}
	if len(replaced) == 0 {
		return s
	}
	return read(d, s.splice(replaced))
}

// addsDirectory reports whether the result has a global index that the table lacks.
func (a *alteration) addsDirectory() bool {
	return slices.ContainsFunc(a.result.indexes, func(index catalog.Index) bool {
		return index.NonUnique && serving(a.table().Indexes, index) < 0
	})
}
