package main

import (
	"bufio"
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"
)

// cell is a value as every format shows it.
type cell struct {
	text   string
	null   bool
	number bool
	// exact is set for a number that a JSON reader's float64 keeps.
	exact bool
	// lines is set for a plan or a definition, whose line breaks a table keeps.
	lines bool
}

// printer writes one result as its rows arrive. The writer keeps the first error.
type printer interface {
	row([]cell)
	end()
}

var printers = map[string]func(*bufio.Writer, []string) printer{"table": newTablePrinter, "csv": newCSVPrinter, "json": newJSONPrinter}

func printRows(rows *sql.Rows, out *bufio.Writer, newPrinter func(*bufio.Writer, []string) printer, describes bool) error {
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	more := rows.Next()
	if !more && rows.Err() != nil || len(columns) == 0 {
		return rows.Err()
	}
	p := newPrinter(out, each(columns, (*sql.ColumnType).Name))
	_, forEyes := p.(*tablePrinter)
	values, cells := each(columns, func(*sql.ColumnType) any { return new(any) }), make([]cell, len(columns))
	for ; more; more = rows.Next() {
		if err := rows.Scan(values...); err != nil {
			return err
		}
		for i, value := range values {
			cells[i] = cellOf(*value.(*any), columns[i].DatabaseTypeName(), forEyes)
		}
		cells[len(cells)-1].lines = describes
		p.row(cells)
		if _, err := out.Write(nil); err != nil {
			return err
		}
	}
	// A result that broke off gets no proper end, so that nothing takes it for whole.
	if rows.Err() == nil {
		p.end()
	}
	return rows.Err()
}

func cellOf(value any, columnType string, forEyes bool) cell {
	switch v := value.(type) {
	case nil:
		return cell{null: true}
	case int64:
		return cell{text: strconv.FormatInt(v, 10), number: true, exact: -1<<53 < v && v < 1<<53}
	case uint64:
		return cell{text: strconv.FormatUint(v, 10), number: true, exact: v < 1<<53}
	case float32:
		return cell{text: floatText(v), number: true, exact: true}
	case float64:
		return cell{text: floatText(v), number: true, exact: !math.IsInf(v, 0)}
	case bool:
		return cell{text: map[bool]string{false: "0", true: "1"}[v], number: true, exact: true}
	case time.Time:
		return timeCell(v, columnType)
	case string:
		return cellOf([]byte(v), columnType, forEyes)
	case []byte:
		// SHOW gives text in BLOB columns, which a person would rather read.
		binary := !forEyes && (strings.HasSuffix(columnType, "BLOB") || strings.HasSuffix(columnType, "BINARY"))
		if binary || slices.Contains([]string{"BIT", "GEOMETRY", "VECTOR"}, columnType) || !utf8.Valid(v) {
			return cell{text: fmt.Sprintf("0x%X", v)}
		}
		return cell{text: string(v), number: columnType == "DECIMAL" || columnType == "UNSIGNED BIGINT"}
	}
	return cell{text: fmt.Sprint(value)}
}

// floatText writes a million as 1000000, where fmt has 1e+06.
func floatText(v any) string {
	if text, err := json.Marshal(v); err == nil {
		return string(text)
	}
	return fmt.Sprint(v) // an infinity
}

// timeCell gives the stored text, which SQLite's drivers take apart.
func timeCell(t time.Time, columnType string) cell {
	text := t.Format("2006-01-02 15:04:05.999999999")
	if _, offset := t.Zone(); offset != 0 {
		text += t.Format("-07:00")
	}
	if columnType == "DATE" {
		text = strings.TrimSuffix(text, " 00:00:00")
	}
	return cell{text: text}
}

func textCells(texts []string) []cell {
	return each(texts, func(text string) cell { return cell{text: text} })
}

// tablePage is how many rows are held to align their columns.
const tablePage = 500

type tablePrinter struct {
	out   *tabwriter.Writer
	rows  int
	bytes int
}

func newTablePrinter(out *bufio.Writer, names []string) printer {
	p := &tablePrinter{out: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	p.row(textCells(names))
	return p
}

func (p *tablePrinter) row(cells []cell) {
	n, _ := fmt.Fprintln(p.out, strings.Join(each(cells, func(c cell) string {
		if c.null {
			return "NULL"
		}
		// Stored text must not break the columns, steer the terminal, or pass for NULL.
		if c.text == "NULL" || strings.ContainsFunc(c.text, func(r rune) bool { return unicode.IsControl(r) && (r != '\n' || !c.lines) }) {
			return strconv.Quote(c.text)
		}
		return c.text
	}), "\t"))
	if p.rows, p.bytes = p.rows+1, p.bytes+n; p.rows > tablePage || p.bytes > 1<<20 {
		p.end()
	}
}

func (p *tablePrinter) end() {
	p.rows, p.bytes = 0, 0
	_ = p.out.Flush() // the writer beneath keeps the error
}

// csvPrinter quotes all text, which encoding/csv cannot: so "007" is no number, and "" is not NULL.
type csvPrinter struct{ out *bufio.Writer }

func newCSVPrinter(out *bufio.Writer, names []string) printer {
	p := csvPrinter{out}
	p.row(textCells(names))
	return p
}

func (p csvPrinter) row(cells []cell) {
	line := strings.Join(each(cells, func(c cell) string {
		if c.null || c.number {
			return c.text
		}
		return `"` + strings.ReplaceAll(c.text, `"`, `""`) + `"`
	}), ",")
	if line == "" {
		line = `""` // a lone NULL, since readers skip an empty line
	}
	fmt.Fprintln(p.out, line)
}

func (csvPrinter) end() {}

type jsonPrinter struct {
	out  *bufio.Writer
	keys []string
	rows int
}

func newJSONPrinter(out *bufio.Writer, names []string) printer {
	unique := slices.Clone(names)
	for i, name := range names {
		// An object keeps one value for each key, and a join has two columns named id.
		for n := 2; slices.Contains(unique[:i], unique[i]) || n > 2 && slices.Contains(names, unique[i]); n++ {
			unique[i] = fmt.Sprint(name, "_", n)
		}
	}
	fmt.Fprint(out, "[")
	return &jsonPrinter{out: out, keys: each(unique, jsonText)}
}

func jsonText(text string) string {
	quoted, _ := json.Marshal(text) // a string cannot fail
	return string(quoted)
}

func (p *jsonPrinter) row(cells []cell) {
	fields := make([]string, len(cells))
	for i, c := range cells {
		switch {
		case c.null:
			c.text = "null"
		case !c.exact:
			c.text = jsonText(c.text)
		}
		fields[i] = p.keys[i] + ": " + c.text
	}
	if p.rows++; p.rows > 1 {
		fmt.Fprint(p.out, ",")
	}
	fmt.Fprint(p.out, "\n  {", strings.Join(fields, ", "), "}")
}

func (p *jsonPrinter) end() { fmt.Fprintln(p.out, "\n]") }
