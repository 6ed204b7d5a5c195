package merge

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"math/big"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Key is one term of an order.
type Key struct {
	Column     int
	Desc       bool
	NullsLast  bool // of the result, whatever the direction
	Comparison dialect.Comparison
	Pad        []byte
}

func compareRows(keys []Key, a, b []driver.Value) int {
	for i := range keys {
		if c := keys[i].compare(a[keys[i].Column], b[keys[i].Column]); c != 0 {
			return c
		}
	}
	return 0
}

func (k *Key) compare(a, b driver.Value) int {
	var (
		c        int
		reversed = k.Desc
	)
	switch {
	case a == nil || b == nil:
		c, reversed = cmp.Compare(class(a), class(b)), k.NullsLast
	case k.Comparison == dialect.Numeric:
		c = compareNumbers(a, b)
	case k.Comparison == dialect.Weights:
		x, _ := a.([]byte)
		y, _ := b.([]byte)
		c = comparePadded(x, y, k.Pad)
	default:
		c = compareDynamic(a, b, k.Comparison)
	}
	if reversed {
		return -c
	}
	return c
}

// class ranks SQLite's storage classes.
func class(v driver.Value) int {
	switch v.(type) {
	case nil:
		return 0
	case string:
		return 2
	case []byte:
		return 3
	}
	return 1
}

func compareDynamic(a, b driver.Value, how dialect.Comparison) int {
	if c := cmp.Compare(class(a), class(b)); c != 0 {
		return c
	}
	switch x := a.(type) {
	case []byte:
		return bytes.Compare(x, b.([]byte))
	case string:
		y := b.(string)
		switch how {
		case dialect.RTrim:
			x, y = strings.TrimRight(x, " "), strings.TrimRight(y, " ")
		case dialect.NoCase:
			for i := range min(len(x), len(y)) {
				if c := cmp.Compare(lower(x[i]), lower(y[i])); c != 0 {
					return c
				}
			}
			return cmp.Compare(len(x), len(y))
		}
		return strings.Compare(x, y)
	}
	return compareNumbers(a, b)
}

func lower(c byte) byte {
	if c >= 'A' && c <= 'Z' {
		return c | 0x20
	}
	return c
}

// comparePadded compares weight strings as if the shorter went on with pad.
// Under PAD SPACE that puts 'a\t' before 'a'.
func comparePadded(a, b, pad []byte) int {
	if len(a) < len(b) {
		return -comparePadded(b, a, pad)
	}
	if len(pad) == 0 {
		return bytes.Compare(a, b)
	}
	if c := bytes.Compare(a[:len(b)], b); c != 0 {
		return c
	}
	for i, weight := range a[len(b):] {
		if c := cmp.Compare(weight, pad[i%len(pad)]); c != 0 {
			return c
		}
	}
	return 0
}

// compareNumbers is exact. Values of one column differ in Go type when SQLite
// mixes integers and reals, or when two statements use different protocols.
func compareNumbers(a, b driver.Value) int {
	switch x := a.(type) {
	case int64:
		if y, ok := b.(int64); ok {
			return cmp.Compare(x, y)
		}
	case float64:
		if y, ok := b.(float64); ok {
			return cmp.Compare(x, y)
		}
		return -compareNumbers(b, a)
	}
	if y, ok := b.(float64); ok {
		x, _, _ := big.ParseFloat(string(decimalText(a)), 10, 256, big.ToNearestEven)
		if x == nil {
			return -1
		}
		return x.Cmp(big.NewFloat(y))
	}
	return compareDecimals(decimalText(a), decimalText(b))
}

func decimalText(v driver.Value) []byte {
	switch v := v.(type) {
	case int64:
		return strconv.AppendInt(nil, v, 10)
	case uint64:
		return strconv.AppendUint(nil, v, 10)
	}
	text, _ := v.([]byte)
	return text
}

// compareDecimals works on the text, as it runs several times for each row of a merge.
func compareDecimals(a, b []byte) int {
	signA, wholeA, fractionA := splitDecimal(a)
	signB, wholeB, fractionB := splitDecimal(b)
	if signA != signB {
		return cmp.Compare(signA, signB)
	}
	return signA * cmp.Or(cmp.Compare(len(wholeA), len(wholeB)), bytes.Compare(wholeA, wholeB), bytes.Compare(fractionA, fractionB))
}

func splitDecimal(text []byte) (sign int, whole, fraction []byte) {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	whole, fraction, _ = bytes.Cut(text, []byte("."))
	whole, fraction = bytes.TrimLeft(whole, "0"), bytes.TrimRight(fraction, "0")
	switch {
	case len(whole)+len(fraction) == 0:
		return 0, nil, nil
	case negative:
		return -1, whole, fraction
	}
	return 1, whole, fraction
}
