package dictionary

import (
	"context"
	"database/sql/driver"
	"fmt"
	"strconv"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// show leaves alone a SHOW that is not about tables.
func (t *translation) show(ctx context.Context) error {
	i := 1
	for t.at(i).IsAny("EXTENDED", "FULL") {
		i++
	}
	switch what, next := t.at(i), t.at(i+1); {
	case what.Is("TABLE") && next.Is("STATUS"):
		return t.showStatus(ctx, i+2)
	case what.Is("CREATE") && next.Is("TABLE"):
		defer t.showKeys()
		return t.showCreate(ctx, i+2)
	case what.Is("CREATE") && next.Is("VIEW"):
		return t.showCreateView(ctx, i+2)
	case what.IsAny("INDEX", "INDEXES", "KEYS") && next.IsAny("FROM", "IN"):
		return t.showIndexes(ctx, i+2)
	case what.IsAny("COLUMNS", "FIELDS") && next.IsAny("FROM", "IN"):
		table, rest, err := t.tableAt(ctx, i+2)
		if table != nil {
			t.SQL = t.onSample(i+2, table) + t.SQL[t.at(rest).Start:]
		}
		return err
	}
	return nil
}

func (t *translation) describe(ctx context.Context) error {
	table, rest, err := t.tableAt(ctx, 1)
	if table != nil && !t.at(rest).Is("=") { // EXPLAIN FORMAT = …
		t.SQL = "DESCRIBE " + sqltext.Quote(t.sample(table.Name)) + " " + t.SQL[t.at(rest).Start:]
	}
	return err
}

// tableAt reads "table", "schema.table" or "table FROM schema" at token i. It returns the logical table, or nil, and the next token.
func (t *translation) tableAt(ctx context.Context, i int) (table *catalog.Table, rest int, err error) {
	name, in := t.at(i), t.dialect().Schema
	rest = i + 1
	if t.at(rest).Is(".") {
		name, in, rest = t.at(i+2), name.Unquoted(), i+3
	}
	if t.at(rest).IsAny("FROM", "IN") {
		in, rest = t.at(rest+1).Unquoted(), rest+2
	}
	if !name.IsName() || name.Is("SELECT") || in != t.dialect().Schema {
		return nil, rest, nil
	}
	if err := t.load(ctx); err != nil {
		return nil, rest, err
	}
	return t.catalog.Table(name.Unquoted()), rest, nil
}

// onSample is the statement up to token i, and then the table's sample.
func (t *translation) onSample(i int, table *catalog.Table) string {
	return t.SQL[:t.at(i).Start] + sqltext.Quote(t.sample(table.Name)) + " "
}

func (t *translation) showCreate(ctx context.Context, i int) error {
	table, rest, err := t.tableAt(ctx, i)
	if err != nil {
		return err
	} else if table == nil {
		return t.showCreateView(ctx, i)
	}
	t.SQL = t.onSample(i, table) + t.SQL[t.at(rest).Start:]
	t.patch = func(row []driver.Value) {
		definition := ddl.LogicalText(t.dialect(), table.Name, t.sample(table.Name), dialect.AsText(row[1]))
		row[0], row[1] = []byte(table.Name), []byte(definition)
	}
	return nil
}

// The columns of SHOW INDEX.
const (
	indexTable       = 0
	indexName        = 2
	indexSequence    = 3
	indexCardinality = 6
)

// showIndexes patches the sample's rows, since information_schema does not keep the order of the indexes.
func (t *translation) showIndexes(ctx context.Context, i int) error {
	table, rest, err := t.tableAt(ctx, i)
	if table == nil {
		return err
	}
	totals, err := t.totals(ctx, statistics)
	query, copied := t.onSample(i, table), t.at(rest).Start
	for _, token := range t.tokens[min(rest, len(t.tokens)):] {
		if token.Kind == sqltext.Name && is(token, "Table") {
			query, copied = query+t.SQL[copied:token.Start]+literal(table.Name), token.End()
		}
	}
	t.SQL = query + t.SQL[copied:]
	t.patch = func(row []driver.Value) {
		row[indexTable] = []byte(table.Name)
		key := "//" + dialect.AsText(row[indexName]) + "/" + dialect.AsText(row[indexSequence])
		if n, ok := totals[part{t.sample(table.Name), key}]["CARDINALITY"]; ok {
			if _, asText := row[indexCardinality].([]byte); asText {
				row[indexCardinality] = strconv.AppendInt(nil, n, 10)
			} else {
				row[indexCardinality] = n
			}
		}
	}
	return err
}

// showStatus is SHOW TABLE STATUS as the query of information_schema that it stands for. Token i follows those words.
func (t *translation) showStatus(ctx context.Context, i int) error {
	if t.at(i).IsAny("FROM", "IN") {
		if t.at(i+1).Unquoted() != t.dialect().Schema {
			return nil
		}
		i += 2
	}
	filter, end := "", len(t.tokens)-1
	if t.at(end).Is(";") {
		end--
	}
	if t.at(i).IsAny("LIKE", "WHERE") {
		filter = t.SQL[t.at(i).Start:t.at(end).End()]
	} else if i <= end {
		return nil // for the server to reject
	}
	if t.at(i).Is("LIKE") {
		if !t.dialect().NamesHaveCase() {
			filter = "WHERE Name " + filter
		} else {
			filter = "WHERE CONVERT(Name USING utf8mb4) COLLATE utf8mb4_bin " + filter
		}
	}
	columns := "TABLE_NAME AS Name, ENGINE AS Engine, VERSION AS Version, ROW_FORMAT AS Row_format, TABLE_ROWS AS `Rows`, " +
		"AVG_ROW_LENGTH AS Avg_row_length, DATA_LENGTH AS Data_length, MAX_DATA_LENGTH AS Max_data_length, INDEX_LENGTH AS Index_length, " +
		"DATA_FREE AS Data_free, AUTO_INCREMENT AS Auto_increment, CREATE_TIME AS Create_time, UPDATE_TIME AS Update_time, " +
		"CHECK_TIME AS Check_time, TABLE_COLLATION AS Collation, CHECKSUM AS Checksum, CREATE_OPTIONS AS Create_options, TABLE_COMMENT AS Comment"
	if t.dialect().MariaDB {
		columns += ", MAX_INDEX_LENGTH AS Max_index_length, `TEMPORARY` AS `Temporary`"
	}
	logical, err := t.logicalView(ctx, tables, true)
	t.SQL = fmt.Sprintf("SELECT * FROM (SELECT %s FROM (%s) AS _tables WHERE TABLE_SCHEMA = %s) AS _status %s ORDER BY Name",
		columns, logical, literal(t.dialect().Schema), filter)
	return err
}
