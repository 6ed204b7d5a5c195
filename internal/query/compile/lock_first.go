package compile

import (
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/query/physical"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// lockedFirst returns the table whose first rows the stream locks, if a plain read can find them beforehand.
func (m stream) lockedFirst() *plan.Source {
	c, scope, source := m.c, m.Scope, m.Table
	if q := scope.Query; q == nil || q.Lock.Empty() || q.Limit == nil {
		return nil
	}
	if source == nil {
		// On the side connection, a subquery's own locks could wait for this very transaction.
		locksToo := func(inner *plan.Scope) bool {
			return inner != scope && scope.Encloses(inner) && (c.lock != "" || !inner.Query.Lock.Empty())
		}
		// Asked twice, RAND() < 0.1 would keep one row in a hundred.
		if len(scope.From) != 1 || scope.With != nil || scope.Aggregated || scope.Query.Having != nil ||
			slices.ContainsFunc(c.plan.Scopes, locksToo) || scope.Where.Contains(plan.IsRandom) {
			return nil
		}
		source = scope.From[0]
	}
	// MATCH needs its own index, so it cannot go by the primary key.
	matches := func(e *parse.Expr) bool { return e.Kind == parse.Call && e.Name == "MATCH" }
	if source.Logical == nil || scope.Has(matches) || m.Splicer().TableLock(source).Mode == "" {
		return nil
	}
	return source
}

// nameRows gives the stream a RowKey, if the table has an ID or a primary key.
func (m stream) nameRows(source *plan.Source) error {
	c := m.c
	fields, err := c.fields(source)
	if err != nil {
		return err
	}
	primary := slices.DeleteFunc(slices.Clone(fields), func(f dialect.Field) bool { return !f.Primary })
	qualified := func(name string) string { return sqltext.Quote(source.Label()) + "." + sqltext.Quote(name) }
	k := &physical.RowKey{Source: source, Hint: " FORCE INDEX (PRIMARY)"}
	if !source.Logical.NoID {
		if len(primary) != 1 || source.Column(primary[0].Name) != plan.ID {
			k.Hint = "" // the server must find the ID's own index
		}
		k.Columns, m.RowKey = []string{qualified(source.Logical.ID)}, k
		return nil
	}
	if len(primary) == 0 || slices.ContainsFunc(primary, func(f dialect.Field) bool { return !c.dialect.Carrier().Carries(f.Type) }) {
		return nil
	}
	var columns []dialect.Carried
	for i, f := range primary {
		column := c.storedColumn(plan.Ref{Source: source, Name: f.Name}, f.Type)
		column.Name = fmt.Sprint("_first", i)
		columns, k.Columns = append(columns, column), append(k.Columns, qualified(f.Name))
	}
	k.Carried, m.RowKey = c.newTable(source.Name, columns), k
	return nil
}
