package directory

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Foresee returns the entries of a new row, if every column is sure to store its value
// as given. That saves reading the row back. Value gives nil for one that is not known.
func (t *Table) Foresee(owner driver.Value, value func(column string) driver.Value) (entries []Entry, ok bool) {
	_, isInteger := owner.(int64)
	if !isInteger || t.Logical.NoID && t.Logical.Key != "" && t.Logical.KeyType.Kind != catalog.IntegerKey {
		return nil, false
	}
	for _, index := range t.Directories {
		// The columns of an index that is not ready may be changing.
		if !index.Ready || slices.ContainsFunc(index.Columns, func(c catalog.Column) bool { return c.Generated != "" }) {
			return nil, false
		}
		e, weights := Entry{Index: index, Owner: owner}, []driver.Value(nil)
		for i := range index.parts {
			p := &index.parts[i]
			v := value(p.Column)
			exported, plain := p.unchanged(v)
			weight := fmt.Append(nil, v)
			hashed := slices.Contains(index.hashed, p)
			if plain && hashed && !p.Key {
				weight, plain = p.weighsHere(v)
			}
			if !plain {
				return nil, false
			}
			if e.Values = append(e.Values, exported); hashed {
				weights = append(weights, weight)
			}
		}
		e.Database, _ = t.Place(index, weights) // which fails only for a missing weight
		entries = append(entries, e)
	}
	return entries, true
}

// unchanged exports a value that the column stores as it is, under any sql_mode: printable ASCII or an integer,
// if it fits. Zero and the empty text are left out, for AUTO_INCREMENT and MariaDB's EMPTY_STRING_IS_NULL.
func (p *part) unchanged(v driver.Value) (exported string, ok bool) {
	switch v := v.(type) {
	case int64:
		bits := dialect.IntegerBits[p.source.name]
		ok = bits > 0 && !p.Digest && (v > 0 && v>>(bits-1) == 0 || v < 0 && v>>(bits-1) == -1 && !strings.Contains(p.Type, "unsigned"))
		return strconv.FormatInt(v, 10), ok && p.source.class == integer
	case string:
		ok = p.keepsASCII && v != "" && len(v) <= p.source.size && catalog.IsPrintableASCII(v)
		if p.Prefix > 0 {
			v = v[:min(len(v), p.Prefix)]
		}
		return fmt.Sprintf("%X", v), ok
	}
	return "", false
}
