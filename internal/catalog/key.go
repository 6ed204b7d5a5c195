package catalog

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"strconv"
	"unicode/utf8"
)

// KeyKind says how the server compares a key column's values.
type KeyKind string

// The kinds of key column.
const (
	// IntegerKey is any integer column.
	IntegerKey KeyKind = "integer"
	// BytesKey is binary data, or UTF-8 text under a binary collation.
	BytesKey KeyKind = "bytes"
	// FoldedKey is text under a collation that equates different texts, but
	// among printable ASCII only those that differ in case or trailing spaces.
	// Only printable ASCII is stored in it: 'é' may equal 'e' and hashes apart.
	FoldedKey KeyKind = "folded"
)

// KeyType describes a key column. A value that the server would store as
// another, as INSERT IGNORE does with one out of range, would strand its row.
type KeyType struct {
	Kind KeyKind `json:"kind"`
	// Min and Max bound an integer key.
	Min int64  `json:"min,omitempty"`
	Max uint64 `json:"max,omitempty"`
	// MaxChars and MaxBytes bound other keys; zero is no bound.
	MaxChars int `json:"max_chars,omitempty"`
	MaxBytes int `json:"max_bytes,omitempty"`
	// Fixed is set for BINARY(MaxBytes), which pads shorter values.
	Fixed    bool `json:"fixed,omitempty"`
	Nullable bool `json:"nullable,omitempty"`
	// DefaultNull is set if an INSERT that omits the column stores NULL.
	DefaultNull bool `json:"default_null,omitempty"`
}

// Integer returns the value of an integer or of canonical decimal text.
// Anything that a server would have to coerce, such as '7x' or 7.0, is not one.
func Integer(v driver.Value) (int64, bool) {
	switch v := v.(type) {
	case int64:
		return v, true
	case uint64:
		return int64(v), v <= math.MaxInt64
	case string:
		n, err := strconv.ParseInt(v, 10, 64)
		var digits [20]byte
		return n, err == nil && string(strconv.AppendInt(digits[:0], n, 10)) == v
	case []byte:
		return Integer(string(v))
	}
	return 0, false
}

// Probe returns the hash of every stored key that can equal v, if there is one such hash.
func (k KeyType) Probe(v driver.Value) (uint64, bool) {
	var buf [64]byte
	text, isText, ok := keyText(buf[:0], v)
	switch {
	case !ok:
	case k.Kind == IntegerKey:
		ok = !isText || isDecimal(text)
	case k.Kind == FoldedKey:
		ok = isText && IsPrintableASCII(text)
	default:
		ok = isText
	}
	return hash(text), ok
}

// Store returns the hash of v, if the column would store v unchanged.
func (k KeyType) Store(v driver.Value) (uint64, error) {
	var buf [64]byte
	if n, ok := v.(int64); ok && k.Kind == IntegerKey && n >= k.Min && (n < 0 || uint64(n) <= k.Max) {
		return mix(strconv.AppendInt(buf[:0], n, 10)), nil
	}
	text, isText, ok := keyText(buf[:0], v)
	switch {
	case !ok:
		return 0, fmt.Errorf("is a %T; pass an integer or a string", v)
	case k.Kind == IntegerKey:
		if isText && !isDecimal(text) {
			return 0, errors.New("is text that is not a plain decimal number; pass an integer")
		}
		if !k.inRange(text) {
			return 0, errors.New("is outside the column's range; pass one that fits, or widen the column")
		}
	case k.Kind == FoldedKey && !IsPrintableASCII(text):
		return 0, errors.New("is not printable ASCII, so the column's collation may equate it with other text; " +
			"give the column a binary collation such as utf8mb4_bin")
	case k.MaxChars > 0 && !utf8.Valid(text):
		return 0, errors.New("is not valid UTF-8; pass valid text, or use a binary column")
	case k.MaxChars > 0 && utf8.RuneCount(text) > k.MaxChars, k.MaxBytes > 0 && len(text) > k.MaxBytes:
		return 0, errors.New("is longer than the column; pass one that fits, or widen the column")
	case k.Fixed && len(text) != k.MaxBytes:
		return 0, fmt.Errorf("would be padded; pass all %d bytes", k.MaxBytes)
	}
	return hash(text), nil
}

func (k KeyType) inRange(decimal []byte) bool {
	if decimal[0] == '-' {
		n, err := strconv.ParseInt(string(decimal), 10, 64)
		return err == nil && n >= k.Min
	}
	n, err := strconv.ParseUint(string(decimal), 10, 64)
	return err == nil && n <= k.Max
}

// keyText appends the text of a key to buf.
func keyText(buf []byte, v driver.Value) (text []byte, isText, ok bool) {
	switch v := v.(type) {
	case int64:
		return strconv.AppendInt(buf, v, 10), false, true
	case uint64:
		return strconv.AppendUint(buf, v, 10), false, true
	case bool:
		if v {
			return append(buf, '1'), false, true
		}
		return append(buf, '0'), false, true
	case string:
		return append(buf, v...), true, true
	case []byte:
		return append(buf, v...), true, true
	}
	return nil, false, false
}

func isDecimal(text []byte) bool {
	digits := bytes.TrimPrefix(text, []byte("-"))
	if len(digits) == 0 || digits[0] == '0' && len(text) > 1 {
		return false
	}
	return len(bytes.TrimLeft(digits, "0123456789")) == 0
}

// IsPrintableASCII reports whether every byte of text lies between the space and the tilde.
func IsPrintableASCII[T string | []byte](text T) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' {
			return false
		}
	}
	return true
}

// hash is a stored format: FNV-1a over the text, with ASCII letters lowered and
// trailing spaces cut, then SplitMix64's finalizer. It changes text in place.
func hash(text []byte) uint64 {
	text = bytes.TrimRight(text, " ")
	for i, c := range text {
		if c >= 'A' && c <= 'Z' {
			text[i] = c | 0x20
		}
	}
	return mix(text)
}

func mix(text []byte) uint64 {
	f := fnv.New64a()
	_, _ = f.Write(text)
	h := f.Sum64()
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

// jump is Lamping and Veach's consistent hash: when n grows, a key keeps its
// bucket or moves to a new one.
func jump(key uint64, n int) int {
	bucket := 0
	for next := int64(0); next < int64(n); {
		bucket = int(next)
		key = key*2862933555777941757 + 1
		next = int64(float64(bucket+1) * (float64(1<<31) / float64(key>>33+1)))
	}
	return bucket
}
