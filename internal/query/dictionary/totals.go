package dictionary

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// rowKey is an expression that tells a view's rows of one table apart.
func (v view) rowKey() string {
	return "CONCAT_WS('/', " + strings.Join(append([]string{"'/'"}, v.within...), ", ") + ")"
}

// part is a row of a view about a logical table: the table's sample, and the row's rowKey.
type part struct{ sample, key string }

// totals adds up a view's summed columns over every physical table of every database.
// A column that is NULL in all of them has no entry.
func (t *translation) totals(ctx context.Context, v view) (map[part]map[string]int64, error) {
	databases, err := t.view.Members()
	if err != nil {
		return nil, err
	}
	samples := map[string]string{}
	for _, s := range t.catalog.Tables {
		for table, slot := t.catalog.Table(s.Name), 0; slot < table.Slots(); slot++ {
			samples[table.At(slot)] = t.sample(s.Name)
		}
	}
	delete(samples, "") // no adopted table
	query := fmt.Sprintf("SELECT TABLE_NAME, %s, %s FROM information_schema.%s WHERE TABLE_SCHEMA = DATABASE() AND %s%s",
		v.rowKey(), strings.Join(v.summed, ", "), v.name, among("TABLE_NAME", slices.Sorted(maps.Keys(samples))), allRows)
	totals := map[part]map[string]int64{}
	for _, d := range databases {
		_, rows, err := t.ask(ctx, d, query)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			p := part{samples[row[0]], row[1]}
			if totals[p] == nil {
				totals[p] = map[string]int64{}
			}
			for i, column := range v.summed {
				if n, err := strconv.ParseInt(row[2+i], 10, 64); err == nil {
					totals[p][column] += n
				}
			}
		}
	}
	return totals, nil
}

// totalCases gives, by column, the WHEN clauses that put the totals in the rows of the samples.
func (t *translation) totalCases(ctx context.Context, v view, atHome string) (map[string]string, error) {
	totals, err := t.totals(ctx, v)
	cases := map[string]string{}
	for p, sums := range totals {
		if rows := sums["TABLE_ROWS"]; rows > 0 {
			sums["AVG_ROW_LENGTH"] = sums["DATA_LENGTH"] / rows
		}
		for column, n := range sums {
			// With another type than the column's, the CASE would be a DECIMAL.
			sign := "UNSIGNED"
			if column == "CARDINALITY" {
				sign = "SIGNED"
			}
			cases[column] += fmt.Sprintf(" WHEN %s AND TABLE_NAME = %s AND %s = %s THEN CAST(%d AS %s)",
				atHome, literal(p.sample), v.rowKey(), literal(p.key), n, sign)
		}
	}
	return cases, err
}
