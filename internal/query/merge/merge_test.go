package merge_test

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// input yields rows of one value. Like a driver, it overwrites a row's bytes with the next.
type input struct {
	values       []driver.Value
	end          error
	scratch      [64]byte
	read, closed int
}

func (in *input) Next(dest []driver.Value) error {
	clear(in.scratch[:])
	if in.read == len(in.values) {
		return cmp.Or(in.end, io.EOF)
	}
	dest[0] = in.values[in.read]
	if b, ok := dest[0].([]byte); ok {
		dest[0] = append(in.scratch[:0], b...)
	}
	in.read++
	return nil
}

func (in *input) Close() error { in.closed++; return nil }

func of(values ...driver.Value) *input { return &input{values: values} }

func all(s merge.Stream) (string, error) {
	rows, err := merge.Collect(s, 1, math.MaxInt)
	return fmt.Sprint(slices.Concat(rows...)), err
}

func TestSortedInputsMergeIntoThePageOfOneSortedList(t *testing.T) {
	exact := func(v driver.Value) *big.Rat {
		if b, ok := v.([]byte); ok {
			v = string(b)
		}
		r, _ := new(big.Rat).SetString(fmt.Sprint(v))
		return r
	}
	number := rapid.Custom(func(t *rapid.T) driver.Value {
		n := rapid.Int64().Draw(t, "n")
		forms := []driver.Value{n, uint64(n), float64(n%4096) / 8, fmt.Appendf(nil, "%d.%02d0", n/100, max(n%100, -(n%100)))}
		return rapid.SampledFrom(forms).Draw(t, "form")
	})
	rapid.Check(t, func(t *rapid.T) {
		key := merge.Key{Desc: rapid.Bool().Draw(t, "desc")}
		values := rapid.SliceOfDistinct(number, func(v driver.Value) string { return exact(v).String() }).Draw(t, "values")
		slices.SortFunc(values, func(a, b driver.Value) int { return exact(a).Cmp(exact(b)) })
		if key.Desc {
			slices.Reverse(values)
		}
		key.NullsLast = rapid.Bool().Draw(t, "nulls last")
		if key.NullsLast {
			values = append(values, nil, nil)
		} else {
			values = append([]driver.Value{nil, nil}, values...)
		}
		inputs := []merge.Stream{of(), of(), of()}
		for _, v := range values {
			in := rapid.SampledFrom(inputs).Draw(t, "input").(*input)
			in.values = append(in.values, v)
		}
		offset, count := rapid.IntRange(0, 9).Draw(t, "offset"), rapid.IntRange(0, 40).Draw(t, "count")
		got, err := all(merge.Limit(merge.Sort(inputs, 1, []merge.Key{key}), int64(offset), int64(count)))
		if want := fmt.Sprint(values[min(offset, len(values)):min(offset+count, len(values))]); err != nil || got != want {
			t.Fatalf("got %s, %v; want %s", got, err, want)
		}
		read := 0
		for _, in := range inputs {
			read += in.(*input).read
			if in.(*input).closed != 1 {
				t.Fatal("an input was not closed once")
			}
		}
		if read > offset+count+len(inputs) {
			t.Fatalf("read %d rows for a page that ends at %d", read, offset+count)
		}
	})
}

func TestEachComparisonOrdersAsItsServerDoes(t *testing.T) {
	for name, c := range map[string]struct {
		key    merge.Key
		rising []driver.Value
	}{
		"beyond a float's digits": {merge.Key{}, []driver.Value{math.Inf(-1), float64(1 << 53), int64(1<<53 + 1), float64(1<<53 + 2)}},
		"no pad": {
			merge.Key{Comparison: dialect.Weights}, []driver.Value{nil, []byte{}, []byte("a"), []byte("a\t"), []byte("a ")},
		},
		"pad space": {
			merge.Key{Comparison: dialect.Weights, Pad: []byte(" ")}, []driver.Value{[]byte("a\t"), []byte("a \t"), []byte("a"), []byte("a !")},
		},
		"storage classes": {merge.Key{Comparison: dialect.Dynamic}, []driver.Value{nil, 1.5, int64(9), "10", "B", "a", []byte("0")}},
		"nocase":          {merge.Key{Comparison: dialect.NoCase}, []driver.Value{"_", "a", "AB", "b", "É", "é"}},
		"rtrim":           {merge.Key{Comparison: dialect.RTrim}, []driver.Value{"a  ", "a\t", "b"}},
	} {
		var inputs []merge.Stream
		for _, v := range slices.Backward(c.rising) {
			inputs = append(inputs, of(v))
		}
		if got, err := all(merge.Sort(inputs, 1, []merge.Key{c.key})); err != nil || got != fmt.Sprint(c.rising) {
			t.Errorf("%s: got %s, %v; want %v", name, got, err, c.rising)
		}
	}
}

func TestAnInputOutOfOrderIsRefused(t *testing.T) {
	unsorted := of([]byte("b"), []byte("a"))
	if got, err := all(merge.Sort([]merge.Stream{unsorted}, 1, []merge.Key{{Comparison: dialect.Weights}})); !errors.Is(err, refusal.Err) {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAFailedInputIsNeverTakenForAShortOne(t *testing.T) {
	broken := errors.New("broken")
	for _, operator := range []func([]merge.Stream) merge.Stream{
		merge.Interleave,
		func(in []merge.Stream) merge.Stream { return merge.Sort(in, 1, []merge.Key{{}}) },
		func(in []merge.Stream) merge.Stream { return merge.Limit(merge.Interleave(in), 2, 9) },
	} {
		for rows := range 3 {
			failing := &input{values: []driver.Value{int64(1), int64(2)}[:rows], end: broken}
			merged := operator([]merge.Stream{of(int64(3)), failing})
			if got, err := all(merged); !errors.Is(err, broken) || failing.closed != 1 {
				t.Errorf("%s, failing after %d rows: got %s, %v", merged, rows, got, err)
			}
		}
	}
}

func TestInterleaveLeavesNoInputWaiting(t *testing.T) {
	got, err := all(merge.Interleave([]merge.Stream{of("a", "b", "c"), of(), of("x")}))
	if want := "[a x b c]"; err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestCollectStopsAtItsBudget(t *testing.T) {
	in, budget := of(slices.Repeat([]driver.Value{make([]byte, 50), string(make([]byte, 50))}, 50)...), 500
	if _, err := merge.Collect(in, 1, budget); !errors.Is(err, merge.ErrFull) || in.read > 10 || in.closed != 1 {
		t.Errorf("got %v after %d rows, closed %d times", err, in.read, in.closed)
	}
}

func ExampleSort() {
	db0 := merge.Buffer([][]driver.Value{{int64(1)}, {int64(4)}})
	db1 := merge.Buffer([][]driver.Value{{int64(2)}, {int64(3)}})
	page := merge.Limit(merge.Sort([]merge.Stream{db0, db1}, 1, []merge.Key{{Column: 0}}), 1, 2)
	defer page.Close()
	for row := make([]driver.Value, 1); page.Next(row) == nil; {
		fmt.Println(row[0])
	}
	// Output:
	// 2
	// 3
}
