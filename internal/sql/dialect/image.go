package dialect

import (
	"database/sql/driver"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// A row travels between a physical table and a scratch table as an image: a value for each column of the Blueprint that
// another column of its type takes back unchanged. Unlike a carried value, it need not act like the original in an
// expression. On a server it is ASCII, which no character set or option of a driver converts.

// ErrNoImage means that a value cannot travel.
var ErrNoImage = errors.New("is too long for the server to send in hexadecimal, or of an unknown type")

// Images are the carried columns that hold a row's image.
func (b *Blueprint) Images() []Carried {
	columns := make([]Carried, len(b.Columns))
	for i := range columns {
		columns[i].Name = fmt.Sprint("_image", i)
		if !b.d.SQLite {
			columns[i].Type = Type{Name: "TEXT", Collation: "ascii_bin"}
		}
	}
	return columns
}

// Image is the expression for one column of an image. Qualifier may be empty.
func (b *Blueprint) Image(column int, qualifier string) string {
	return b.image(b.Columns[column], qualifier+sqltext.Quote(b.Columns[column].Name))
}

// Relevance is a column for the value of a MATCH.
var Relevance = BlueprintColumn{Field: Field{Type: declaredType("double", "")}}

// RelevanceImage goes around a MATCH to give its image. A condition keeps only its truth: in a new table, MySQL's value can be infinite.
func RelevanceImage(condition bool) Wrap {
	if condition {
		return Wrap{"IF(", ", '1', '0')"}
	}
	return Wrap{"CAST(", " AS CHAR)"}
}

// Select reads the image of each row of a table, which has the alias _a. Columns that are not wanted are NULL.
func (b *Blueprint) Select(table string, wanted []int) string {
	items := slices.Repeat([]string{"NULL"}, len(b.Columns))
	for _, i := range wanted {
		items[i] = b.Image(i, "_a.")
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM " + table
}

// typedScalars lists the path, type and text of each value of a document that its text does not give back.
const typedScalars = `(WITH RECURSIVE _node(path, v) AS (SELECT CAST('$' AS CHAR(2000) CHARACTER SET utf8mb4), %s UNION ALL
SELECT CONCAT(path, IF(JSON_TYPE(v) = 'ARRAY', CONCAT('[', _k.i - 1, ']'), CONCAT('.', JSON_QUOTE(_k.name)))),
JSON_EXTRACT(v, CONCAT('$', IF(JSON_TYPE(v) = 'ARRAY', CONCAT('[', _k.i - 1, ']'), CONCAT('.', JSON_QUOTE(_k.name)))))
FROM _node, JSON_TABLE(IF(JSON_TYPE(v) = 'ARRAY', v, COALESCE(JSON_KEYS(v), JSON_ARRAY())), '$[*]'
COLUMNS (i FOR ORDINALITY, name TEXT CHARACTER SET utf8mb4 PATH '$' NULL ON ERROR)) AS _k)
SELECT JSON_ARRAYAGG(JSON_ARRAY(path, JSON_TYPE(v), JSON_UNQUOTE(v))) FROM _node
WHERE JSON_TYPE(v) IN ('DECIMAL', 'DATE', 'DATETIME', 'TIME', 'BLOB', 'BIT', 'OPAQUE')
OR IF(JSON_TYPE(v) = 'DOUBLE', CAST(JSON_UNQUOTE(v) AS JSON) <> v, FALSE))`

// image marks with ! a value that is too long, and with ? a time that the session's zone has twice.
func (b *Blueprint) image(c BlueprintColumn, name string) string {
	format := "IF(%[1]s IS NULL, NULL, COALESCE(HEX(%[1]s), '!'))"
	switch t := c.Type; {
	case b.d.SQLite:
		format = "+%s"
	case t.Is("FLOAT", "DOUBLE"):
		format = "CAST(%s + 0e0 AS CHAR)"
	case t.Number():
		format = "CAST(%s + 0 AS CHAR)"
	case t.Ranked(), t.Is("BIT"):
		format = "CAST(CAST(%s AS UNSIGNED) AS CHAR)"
	case t.Is("TIMESTAMP"):
		format = "IF(%[1]s + 0 = 0, '0', CONCAT(UNIX_TIMESTAMP(%[1]s), " +
			"IF(UNIX_TIMESTAMP(%[1]s) = UNIX_TIMESTAMP(CAST(%[1]s AS CHAR)), '', '?')))"
	case t.Temporal(), t.opaque:
		format = "CAST(%s AS CHAR)"
	case t.Is("JSON"):
		const text = "CAST(%[1]s AS CHAR CHARACTER SET utf8mb4)"
		format = "IF(%[1]s IS NULL, NULL, COALESCE(CONCAT(HEX(" + text + "), IF(CAST(" + text + " AS JSON) = %[1]s AND " +
			"JSON_STORAGE_SIZE(" + text + ") = JSON_STORAGE_SIZE(%[1]s), '', CONCAT(' ', COALESCE(HEX(CAST(" +
			strings.ReplaceAll(strings.Replace(typedScalars, "%s", "%[1]s", 1), "\n", " ") + " AS CHAR CHARACTER SET utf8mb4)), '')))), '!'))"
	case c.Routes && t.Collation != "":
		format = "HEX(CONVERT(%s USING utf8mb4))"
	}
	return fmt.Sprintf(format, name)
}

// Value is what a driver would give for the image of an ID, a key or a parent.
func (b *Blueprint) Value(column int, image driver.Value) driver.Value {
	text, ok := image.([]byte)
	t := b.Columns[column].Type
	switch {
	case !ok || b.d.SQLite:
		return image
	case t.Number():
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return n
		}
		return string(text)
	case t.opaque:
		return string(text)
	}
	decoded, _ := hex.DecodeString(string(text)) // the server's own digits
	if t.Collation != "" {
		return string(decoded)
	}
	return decoded
}

// IntegerImage is the image of an integer.
func (b *Blueprint) IntegerImage(n int64) driver.Value {
	if b.d.SQLite {
		return n
	}
	return strconv.AppendInt(nil, n, 10)
}

// ImageBatches cuts images into lists that one statement takes.
func ImageBatches(images [][]driver.Value) iter.Seq[[][]driver.Value] {
	const maxRows, maxValues, maxBytes = 200, 20_000, 1 << 20
	return func(yield func([][]driver.Value) bool) {
		for start, end, bytes := 0, 0, 0; end < len(images); {
			for _, v := range images[end] {
				text, _ := v.([]byte)
				bytes += len(text)
			}
			end++
			if rows := end - start; end == len(images) || rows == maxRows || rows*len(images[0]) >= maxValues || bytes >= maxBytes {
				if !yield(images[start:end]) {
					return
				}
				start, bytes = end, 0
			}
		}
	}
}

// Bound is SQL with its arguments.
type Bound struct {
	SQL  string
	Args []driver.Value
}

// importer writes the expressions that take images back.
type importer struct {
	*Blueprint
	args []driver.Value
	err  error
	allowances
}

// allowances are what some values need of the statement that stores them.
type allowances struct {
	utc     bool // a time must be read in a zone that has none twice
	lenient bool // strict mode refuses the empty string that an ENUM holds for an invalid value
}

func (m *importer) bind(format string, v driver.Value) string {
	m.args = append(m.args, v)
	return format
}

func (m *importer) value(column int, image driver.Value) string {
	c := m.Columns[column]
	if m.d.SQLite {
		return m.bind("?", image)
	} else if image == nil {
		return "NULL"
	}
	text := fmt.Sprintf("%s", image)
	switch t := c.Type; {
	case text == "!":
		m.err = fmt.Errorf("a value of %s %w", c.Name, ErrNoImage)
		return "NULL"
	case t.Is("FLOAT", "DOUBLE"):
		return m.bind("CAST(? AS DOUBLE)", text)
	case t.Is("DECIMAL"):
		return m.bind(fmt.Sprintf("CAST(? AS DECIMAL(65, %d))", t.Scale), text)
	case t.Ranked(), t.Is("BIT"), strings.HasPrefix(t.Name, "UNSIGNED"):
		m.lenient = m.lenient || t.Is("ENUM") && text == "0"
		return m.bind("CAST(CONCAT(?) AS UNSIGNED)", text) // MySQL reads a bare placeholder as signed
	case t.Number():
		return m.bind("CAST(? AS SIGNED)", text)
	case t.Is("TIMESTAMP") && text != "0":
		m.utc = m.utc || strings.HasSuffix(text, "?")
		return m.bind("CAST(FROM_UNIXTIME(CAST(? AS DECIMAL(17, 6))) AS CHAR(26))", strings.TrimSuffix(text, "?"))
	case t.Is("TIMESTAMP"):
		return "'0000-00-00'"
	case t.Temporal(), t.opaque:
		return m.bind("CAST(? AS CHAR(48))", text)
	case t.Is("JSON"):
		return m.document(text)
	case t.Collation == "":
		return m.bind("UNHEX(?)", text)
	}
	bytes := "UNHEX(?)"
	if c.Routes {
		bytes = "CONVERT(UNHEX(?) USING utf8mb4)"
	}
	return m.bind(collated(bytes, c.Type.Collation), text)
}

func collated(text, collation string) string {
	charset, _, _ := strings.Cut(collation, "_")
	return "CONVERT(" + text + " USING " + charset + ") COLLATE " + collation
}

// document gives the typedScalars of a JSON text their types again.
func (m *importer) document(image string) string {
	const text = "CONVERT(UNHEX(?) USING utf8mb4)"
	image, typed, _ := strings.Cut(image, " ")
	document := m.bind("CAST("+text+" AS JSON)", image)
	if typed == "" {
		return document
	}
	var scalars [][3]string
	list, _ := hex.DecodeString(typed) // the server's own digits
	m.err = errors.Join(m.err, json.Unmarshal(list, &scalars))
	for _, s := range scalars {
		path, kind, value := s[0], s[1], s[2]
		document += m.bind(", "+text, hex.EncodeToString([]byte(path)))
		_, fraction, _ := strings.Cut(value, ".")
		switch kind {
		case "DECIMAL":
			document += m.bind(fmt.Sprintf(", CAST(? AS DECIMAL(65, %d))", min(len(fraction), maxScale)), value)
		case "DATE":
			document += m.bind(", CAST(? AS DATE)", value)
		case "DATETIME", "TIME":
			document += m.bind(", CAST(CONCAT(?) AS "+kind+"(6))", value) // MySQL makes midnight of a bare placeholder's TIME
		case "DOUBLE":
			document += m.bind(", CAST(? AS DOUBLE)", value)
		default:
			document += ", " + m.opaque(value)
		}
	}
	return "JSON_SET(" + document + ")"
}

// opaque takes back the bytes that JSON prints as "base64:type252:AP8=". The number is the type of the column that they came from.
func (m *importer) opaque(printed string) string {
	number, encoded, _ := strings.Cut(strings.TrimPrefix(printed, "base64:type"), ":")
	bytes, err := base64.StdEncoding.DecodeString(encoded)
	value, declared := "UNHEX(?)", map[string]string{
		"15": "VARBINARY(%d)", "16": "BIT(%d)", "249": "TINYBLOB", "250": "MEDIUMBLOB", "251": "LONGBLOB", "252": "BLOB", "254": "BINARY(%d)",
	}[number]
	if err != nil || declared == "" {
		m.err = errors.Join(m.err, fmt.Errorf("a value within JSON %w", ErrNoImage))
		return "NULL"
	}
	size := len(bytes)
	if number == "16" {
		value, size = "CAST(CONV(?, 16, 10) AS UNSIGNED)", 8*size
	}
	declared = strings.Replace(declared, "%d", strconv.Itoa(size), 1)
	return m.bind("(SELECT JSON_EXTRACT(JSON_ARRAY(v), '$[0]') FROM JSON_TABLE(JSON_ARRAY("+value+"), '$[0]' "+
		"COLUMNS (v "+declared+" PATH '$' ERROR ON ERROR)) AS _bytes)", hex.EncodeToString(bytes))
}

func (m *importer) values(columns []int, row []driver.Value) []string {
	values := make([]string, len(columns))
	for i, column := range columns {
		values[i] = m.value(column, row[column])
	}
	return values
}

// matching is the condition for the rows that equal one of some images in a key.
func (m *importer) matching(key BlueprintKey, rows [][]driver.Value) string {
	alternatives := make([]string, len(rows))
	for i, row := range rows {
		var terms []string
		for _, part := range key.Parts {
			column := m.Position(part.Column)
			name, value := sqltext.Quote(part.Column), m.value(column, row[column])
			if part.Prefix > 0 {
				name, value = fmt.Sprintf("LEFT(%s, %d)", name, part.Prefix), fmt.Sprintf("LEFT(%s, %d)", value, part.Prefix)
			}
			terms = append(terms, name+m.d.Types().Collate(Type{Collation: part.Collation})+" "+m.d.NullSafeEqual()+" "+value)
		}
		for _, e := range key.expressions {
			terms = append(terms, m.sameValue(e, m.ReadBy(key), row))
		}
		alternatives[i] = strings.Join(terms, " AND ")
	}
	return strings.Join(alternatives, " OR ")
}

// sameValue is the condition that an index's expression, which reads some columns, has the value that it has for an image.
func (m *importer) sameValue(e clause, columns []int, row []driver.Value) string {
	values := m.values(columns, row)
	for i, column := range columns {
		if t := m.Columns[column].Type; t.Ranked() { // whose image is its rank
			members := strings.TrimPrefix(t.Declared, strings.ToLower(t.Name)+"(")
			values[i] = map[string]string{"ENUM": "ELT(", "SET": "MAKE_SET("}[t.Name] + values[i] + ", " + members
		}
		values[i] += " AS " + sqltext.Quote(m.Columns[column].Name)
	}
	const own = "(SELECT %[1]s FROM (SELECT %[2]s) AS _new)"
	tokens, format := e.tokens, "%[1]s = "+own
	if last := len(tokens) - 1; tokens[last].IsAny("ASC", "DESC") {
		tokens = tokens[:last]
	}
	if e.has("ARRAY") && !m.d.SQLite { // (CAST(list AS type ARRAY))
		tokens, format = tokens[3:], "JSON_OVERLAPS(%[1]s, "+own+")"
		for !tokens[len(tokens)-1].Is("AS") {
			tokens = tokens[:len(tokens)-1]
		}
		tokens = tokens[:len(tokens)-1]
	}
	offset := e.tokens[0].Start
	return fmt.Sprintf(format, "("+e.sql[tokens[0].Start-offset:tokens[len(tokens)-1].End()-offset]+")", strings.Join(values, ", "))
}

func (m *importer) statement(verb, rest string) (Bound, error) {
	if m.Ignores && verb != "INSERT" {
		rest = m.d.pick(" IGNORE", " OR IGNORE") + rest
	}
	return Bound{m.exactly(verb, rest, m.allowances), m.args}, m.err
}

// exactly has a statement take any value that a column can hold, and needs no key of it.
func (b *Blueprint) exactly(verb, rest string, needs allowances) string {
	modes := slices.DeleteFunc(strings.Split(b.sqlMode, ","), func(mode string) bool {
		return slices.Contains([]string{"", "NO_ZERO_DATE", "NO_ZERO_IN_DATE", "TRADITIONAL"}, mode) ||
			needs.lenient && strings.HasPrefix(mode, "STRICT_")
	})
	settings := []string{"sql_mode = '" + strings.Join(append(modes, "ALLOW_INVALID_DATES"), ",") + "'", NoSafeUpdates}
	if needs.utc {
		settings = append(settings, "time_zone = '+00:00'")
	}
	with := With(b.d, settings...)
	return with.Before + verb + with.After + rest
}

// NoSafeUpdates is a setting for With.
const NoSafeUpdates = "sql_safe_updates = 0"

// With goes around a statement's first word, and gives session variables other values for that statement alone.
func With(d Dialect, settings ...string) Wrap {
	switch {
	case d.SQLite:
		return Wrap{}
	case d.MariaDB:
		return Wrap{Before: "SET STATEMENT " + strings.Join(settings, ", ") + " FOR "}
	}
	return Wrap{After: " /*+ SET_VAR(" + strings.Join(settings, ") SET_VAR(") + ") */"}
}

// Insert stores images. With keep, those that are there already are passed over.
func (b *Blueprint) Insert(table string, rows [][]driver.Value, keep bool) (Bound, error) {
	m, columns, tuples := &importer{Blueprint: b}, b.stored(), make([]string, len(rows))
	for i, row := range rows {
		tuples[i] = "(" + strings.Join(m.values(columns, row), ", ") + ")"
	}
	sql := " INTO " + sqltext.Quote(table) + " (" + b.list(columns, "%s", ", ") + ") VALUES " + strings.Join(tuples, ", ")
	if keep {
		sql += b.d.KeepDuplicate(sqltext.Quote(b.Columns[columns[0]].Name))
	}
	return m.statement("INSERT", sql)
}

// Update gives some columns the values of images, in the rows that have the keys of as many others, found.
// Only the keys stand in a derived table, whose columns MySQL sizes before it has seen their arguments: it would cut a long value.
func (b *Blueprint) Update(table string, key, columns []int, found, rows [][]driver.Value) (Bound, error) {
	m, on := &importer{Blueprint: b}, b.list(key, "_old.%[1]s "+b.d.NullSafeEqual()+" _new.%[1]s", " AND ")
	table = QualifiedName(b.Schema, table) + " AS _old"
	if b.d.SQLite {
		return m.statement("UPDATE", " "+table+" SET "+m.assignments("", columns, rows)+" FROM "+m.numberedKeys(key, found)+" WHERE "+on)
	}
	keys := m.numberedKeys(key, found)
	return m.statement("UPDATE", " "+keys+" STRAIGHT_JOIN "+table+" ON "+on+" SET "+m.assignments("_old.", columns, rows))
}

// numberedKeys is the derived table _new, which has the key and the position of each image.
func (m *importer) numberedKeys(key []int, rows [][]driver.Value) string {
	selects := make([]string, len(rows))
	for i, row := range rows {
		values := m.values(key, row)
		for j := 0; i == 0 && j < len(values); j++ {
			values[j] += " AS " + sqltext.Quote(m.Columns[key[j]].Name)
		}
		selects[i] = fmt.Sprintf("SELECT %d AS snowshard_row, %s", i, strings.Join(values, ", "))
	}
	return "(" + strings.Join(selects, " UNION ALL ") + ") AS _new"
}

// assignments give each column the value of the image that _new names.
func (m *importer) assignments(qualifier string, columns []int, rows [][]driver.Value) string {
	all := make([]string, len(columns))
	for i, column := range columns {
		cases := make([]string, len(rows))
		for j, row := range rows {
			cases[j] = fmt.Sprintf(" WHEN %d THEN %s", j, m.value(column, row[column]))
		}
		all[i] = qualifier + sqltext.Quote(m.Columns[column].Name) + " = CASE _new.snowshard_row" + strings.Join(cases, "") + " END"
	}
	return strings.Join(all, ", ")
}

// Delete deletes the rows that have the key of an image.
func (b *Blueprint) Delete(table string, key []int, rows [][]driver.Value) (Bound, error) {
	m, parts := &importer{Blueprint: b}, make([]KeyPart, len(key))
	for i, column := range key {
		parts[i].Column = b.Columns[column].Name
	}
	return m.statement("DELETE", " FROM "+QualifiedName(b.Schema, table)+" WHERE "+m.matching(BlueprintKey{Parts: parts}, rows))
}

// Clashes reads the images of the rows that equal one in a unique key.
func (b *Blueprint) Clashes(table string, key BlueprintKey, rows [][]driver.Value) (Bound, error) {
	m := &importer{Blueprint: b}
	query := b.Select(sqltext.Quote(table)+" AS _a", b.All()) + " WHERE " + m.matching(key, rows)
	return Bound{query, m.args}, m.err
}

// Whole locks the rows of a table, up to a limit, and reads their images.
func (b *Blueprint) Whole(table string, most int) string {
	return fmt.Sprint(b.Select(sqltext.Quote(table)+" AS _a", b.All()), " LIMIT ", most, " ", b.d.Locks().UpdateLock())
}

// All lists every column.
func (b *Blueprint) All() []int {
	all := make([]int, len(b.Columns))
	for i := range all {
		all[i] = i
	}
	return all
}
