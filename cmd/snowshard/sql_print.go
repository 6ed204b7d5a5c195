package main

import (
	"bufio"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/snowshard/snowshard/internal/txn/session"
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

var printers = map[string]func(sqlOutput, []string) printer{
	"table": newTablePrinter, "csv": newCSVPrinter, "json": newJSONPrinter,
}

// sqlOutput is where results go, and in which form.
type sqlOutput struct {
	out      *bufio.Writer
	format   string
	raw      bool // CSV has text as it is stored
	vertical bool // a table has a line for each value
}

func (o sqlOutput) print(rows session.Rows, describes bool) error {
	names := rows.Columns()
	values, cells := make([]driver.Value, len(names)), make([]cell, len(names))
	err := rows.Next(values)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	p := printers[o.format](o, slices.Clone(names))
	for ; err == nil; err = rows.Next(values) {
		for i, value := range values {
			cells[i] = cellOf(value, rows.ColumnTypeDatabaseTypeName(i), o.format == "table")
		}
		cells[len(cells)-1].lines = describes
		p.row(cells)
		if _, err := o.out.Write(nil); err != nil {
			return err
		}
	}
	if !errors.Is(err, io.EOF) {
		return err // a result that broke off gets no proper end, so that nothing takes it for whole
	}
	p.end()
	return nil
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
		return cell{text: floatText(v), number: !math.IsInf(v, 0), exact: !math.IsInf(v, 0)}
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
		return cell{text: string(v), number: (columnType == "DECIMAL" || columnType == "UNSIGNED BIGINT") && digits.Match(v)}
	}
	return cell{text: fmt.Sprint(value)}
}

// digits tells a number from the text that SQLite takes in a column of any type.
var digits = regexp.MustCompile(`^-?\d+(\.\d+)?$`)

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

func newTablePrinter(o sqlOutput, names []string) printer {
	if o.vertical {
		return &verticalPrinter{out: o.out, names: each(textCells(names), cell.shown)}
	}
	p := &tablePrinter{out: tabwriter.NewWriter(o.out, 0, 0, 2, ' ', 0)}
	p.row(textCells(names))
	return p
}

func (p *tablePrinter) row(cells []cell) {
	n, _ := fmt.Fprintln(p.out, strings.Join(each(cells, cell.shown), "\t"))
	p.rows, p.bytes = p.rows+1, p.bytes+n
	if p.rows > tablePage || p.bytes > 1<<20 {
		p.end()
	}
}

// shown keeps stored text from breaking the columns, steering the terminal, or passing for NULL.
func (c cell) shown() string {
	if c.null {
		return "NULL"
	}
	if c.text == "NULL" || strings.ContainsFunc(c.text, func(r rune) bool { return unicode.IsControl(r) && (r != '\n' || !c.lines) }) {
		return strconv.Quote(c.text)
	}
	return c.text
}

func (p *tablePrinter) end() {
	p.rows, p.bytes = 0, 0
	_ = p.out.Flush() // the writer beneath keeps the error
}

// verticalPrinter answers a statement that ends in \G.
type verticalPrinter struct {
	out   *bufio.Writer
	names []string
	rows  int
}

func (p *verticalPrinter) row(cells []cell) {
	p.rows++
	stars, width := strings.Repeat("*", 27), slices.Max(each(p.names, utf8.RuneCountInString))
	fmt.Fprintf(p.out, "%s %d. row %s\n", stars, p.rows, stars)
	for i, c := range cells {
		fmt.Fprintf(p.out, "%*s: %s\n", width, p.names[i], c.shown())
	}
}

func (*verticalPrinter) end() {}

// csvPrinter quotes all text, which encoding/csv cannot: so "007" is no number, and "" is not NULL.
type csvPrinter struct{ sqlOutput }

// formula matches text that a spreadsheet would run, quoted or not. Some trim it first, and some read full-width signs.
var formula = regexp.MustCompile(`^([\t\r\n]|[\s\pZ]*[-=+@－＝＋＠])`)

func newCSVPrinter(o sqlOutput, names []string) printer {
	p := csvPrinter{o}
	p.row(textCells(names))
	return p
}

func (p csvPrinter) row(cells []cell) {
	line := strings.Join(each(cells, func(c cell) string {
		if c.null || c.number {
			return c.text
		}
		if !p.raw && formula.MatchString(c.text) {
			c.text = "'" + c.text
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

func newJSONPrinter(o sqlOutput, names []string) printer {
	unique := slices.Clone(names)
	for i, name := range names {
		// An object keeps one value for each key, and a join has two columns named id.
		for n := 2; slices.Contains(unique[:i], unique[i]) || n > 2 && slices.Contains(names, unique[i]); n++ {
			unique[i] = fmt.Sprint(name, "_", n)
		}
	}
	fmt.Fprint(o.out, "[")
	return &jsonPrinter{out: o.out, keys: each(unique, jsonText)}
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
	p.rows++
	if p.rows > 1 {
		fmt.Fprint(p.out, ",")
	}
	fmt.Fprint(p.out, "\n  {", strings.Join(fields, ", "), "}")
}

func (p *jsonPrinter) end() { fmt.Fprintln(p.out, "\n]") }
