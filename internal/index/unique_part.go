package index

import (
	"bytes"
	"cmp"
	"context"
	"database/sql/driver"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// part writes the SQL for one column of an index. A value travels between servers
// as digits or hexadecimal, which no character set, time zone or DSN option changes.
type part struct {
	catalog.Part
	dialect *dialect.Dialect
	// source is the type of the table's column, and held that of the directory's.
	source, held columnType
	// name is that of the table's column, and inDirectory that of the directory's. Both are quoted.
	name, inDirectory string
	space, ascii      []byte
	keepsASCII        bool // the directory holds such text byte for byte
}

func newPart(d *dialect.Dialect, stored catalog.Part) part {
	p := part{Part: stored, dialect: d, source: readType(*d, stored.Type, stored.Collation), name: sqltext.Quote(stored.Column)}
	p.inDirectory = sqltext.Quote(cmp.Or(stored.Held, stored.Column))
	if p.held = p.source; p.Digest {
		p.held = readType(*d, "binary(32)", "")
	}
	p.keepsASCII = p.held.class == text && p.held.name == "varchar" && d.Types().Equality(p.Collation) != dialect.Unknown
	p.space, _ = hex.DecodeString(p.Weights.Space) // Weigh wrote them
	p.ascii, _ = hex.DecodeString(p.Weights.ASCII)
	return p
}

// Holds reports whether a directory can hold the values of a column type.
func Holds(d dialect.Dialect, declared string) bool {
	return readType(d, declared, "").class != unsupported
}

// indexed is what the directory holds for a value of the table's column.
func (p *part) indexed(value string) string {
	switch p.source.class {
	case dynamic:
		return value
	case instant:
		value = "CAST(UNIX_TIMESTAMP(" + value + ") AS DECIMAL(17, 6))"
	case float:
		value = "(" + value + " + 0e0)"
	case integer:
		if p.source.name == "bit" {
			value = "(" + value + " + 0)"
		}
	}
	switch value = left(value, p.Prefix); {
	case !p.Digest:
		return value
	case p.source.class != text:
	case strings.Contains(p.Collation, "nopad"):
		value = "WEIGHT_STRING(" + value + ")"
	default:
		value = "WEIGHT_STRING(RTRIM(" + value + "))"
	}
	return "UNHEX(SHA2(" + value + ", 256))"
}

// exported reads an indexed value for travel.
func (p *part) exported(indexed string) string {
	switch p.held.class {
	case dynamic:
		return "+" + indexed // which has no declared type for the driver to convert by
	case text, binary:
		return "HEX(" + indexed + ")"
	case integer, decimal:
		return "CAST(" + indexed + " + 0 AS CHAR)" // without ZEROFILL
	}
	return "CAST(" + indexed + " AS CHAR)"
}

// imported is the placeholder for an exported value.
func (p *part) imported() string {
	switch p.held.class {
	case text:
		return p.held.collated("UNHEX(?)")
	case binary:
		return "UNHEX(?)"
	case integer, decimal:
		return p.held.compared("?")
	case instant:
		return "CAST(? AS DECIMAL(17, 6))"
	case float:
		return "CAST(? AS DOUBLE)"
	case temporal:
		return "CONCAT(?)"
	}
	return "?"
}

// shown is an exported value as a message gives it.
func (p *part) shown(v driver.Value) string {
	if digits, ok := v.(string); ok && (p.held.class == text || p.held.class == binary) {
		if plain, err := hex.DecodeString(digits); err == nil && utf8.Valid(plain) {
			return string(plain)
		}
	}
	return fmt.Sprint(v)
}

// weighed is bytes that are equal for equal values, but for trailing spaces. It is
// NULL if the server weighs text otherwise than it did when the index was made.
func (p *part) weighed(indexed string) string {
	switch {
	case p.held.class != text:
		return p.exported(indexed)
	case p.Key:
		return "CAST(CONVERT(" + indexed + " USING utf8mb4) AS BINARY)"
	case p.source.name == "enum", p.source.name == "set":
		indexed = "CONCAT(" + indexed + ")" // MySQL weighs the column itself by its number
	}
	return fmt.Sprintf("IF(CRC32(%s) = %d, %s, NULL)", p.weightOf(p.fixedText()), p.Weights.Check, p.weight(indexed))
}

// weight keeps to the first level on MariaDB, whose collations may pad each.
func (p *part) weight(value string) string {
	if p.dialect.MariaDB {
		return "WEIGHT_STRING(" + value + " LEVEL 1)"
	}
	return "WEIGHT_STRING(" + value + ")"
}

func (p *part) weightOf(literal string) string {
	return p.weight(p.held.collated(fmt.Sprintf("_utf8mb4 x'%x'", literal)))
}

// fixedText is a stored format.
func (p *part) fixedText() string {
	if strings.HasPrefix(p.Collation, "utf") {
		return "Az 09-@éßøЖω中"
	}
	return "Az 09-@"
}

// unpadded cuts the weights of trailing spaces. Where they count, values that differ only in them merely share a database.
func (p *part) unpadded(weights []byte) []byte {
	for len(p.space) > 0 && bytes.HasSuffix(weights, p.space) {
		weights = weights[:len(weights)-len(p.space)]
	}
	return weights
}

const printable = '~' - ' ' + 1

// weighsHere is weighed for the arguments that need no server: integers, and printable ASCII by the stored weights.
func (p *part) weighsHere(v driver.Value) (weights []byte, ok bool) {
	if n, ok := v.(int64); ok && p.held.class == integer {
		return strconv.AppendInt(nil, n, 10), true
	}
	s, ok := v.(string)
	if !ok || len(p.ascii) == 0 || !catalog.IsPrintableASCII(s) {
		return nil, false
	}
	if p.Prefix > 0 {
		s = s[:min(len(s), p.Prefix)]
	}
	width := len(p.ascii) / printable
	weights = make([]byte, 0, width*len(s))
	for _, c := range []byte(s) {
		weights = append(weights, p.ascii[int(c-' ')*width:][:width]...)
	}
	return weights, true
}

// probes reports whether a server compares the column with v as a value of the column's own type.
// Text that is compared with a number, say, is equal to it in ways that no index knows.
func (p *part) probes(v driver.Value) bool {
	c := p.source.class
	if c == dynamic {
		return true
	}
	switch v := v.(type) {
	case int64, uint64, bool:
		return (c == integer && p.source.name != "year") || c == decimal
	case string:
		_, whole := catalog.Integer(v)
		return c == text && utf8.ValidString(v) && p.source.name != "enum" && p.source.name != "set" ||
			c == binary || c == temporal || c == opaque || c == integer && whole && p.source.name != "year" && p.source.name != "bit"
	case []byte:
		return c == binary || c == text && p.probes(string(v))
	case time.Time:
		return c == temporal && p.source.name != "time"
	}
	return false
}

// probed is the indexed value of an argument.
func (p *part) probed() string {
	if p.source.class == dynamic {
		return "?" // the directory's column has the affinity of the table's
	}
	if p.source.name == "char" && p.Digest {
		return p.indexed("RTRIM(" + p.source.compared("?") + ")")
	}
	return p.indexed(p.source.compared("?"))
}

// Weigh asks a server how it weighs the text of a part. The result is zero for other
// values, and for a collation under which trailing spaces cannot be cut from the weights.
func Weigh(ctx context.Context, d dialect.Dialect, q dialect.Querier, stored catalog.Part) (catalog.Weights, error) {
	p := newPart(&d, stored)
	if p.held.class != text {
		return catalog.Weights{}, nil
	}
	ascii := make([]byte, printable)
	for i := range ascii {
		ascii[i] = byte(' ' + i)
	}
	backward := slices.Clone(ascii)
	slices.Reverse(backward)
	var items []string
	for _, literal := range []string{p.fixedText(), " ", "a", "a ", string(ascii), string(backward)} {
		items = append(items, p.weightOf(literal))
	}
	rows, err := dialect.Texts(ctx, q, "SELECT "+strings.Join(items, ", ")+", "+p.held.collated("'a'")+" = 'a '")
	if err != nil {
		return catalog.Weights{}, err
	}
	got := rows[0]
	if p.space = []byte(got[1]); got[6] == "1" && !bytes.Equal(p.unpadded([]byte(got[2])), p.unpadded([]byte(got[3]))) {
		return catalog.Weights{}, nil
	}
	w := catalog.Weights{Check: crc32.ChecksumIEEE([]byte(got[0])), Space: hex.EncodeToString(p.space)}
	if p.ascii, p.Prefix = []byte(got[4]), 0; d.Types().Equality(p.Collation) != dialect.Unknown && len(p.ascii)%printable == 0 {
		if own, _ := p.weighsHere(string(backward)); string(own) == got[5] {
			w.ASCII = hex.EncodeToString(p.ascii)
		}
	}
	return w, nil
}
