package idgen_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/snowshard/snowshard/idgen"
)

func TestAnIDKeepsEveryDigit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.OneOf(rapid.Int64Min(0), rapid.Just[int64](1<<53+1)).Draw(t, "id")
		id, digits := idgen.ID(n), fmt.Sprint(n)
		encoded, err := json.Marshal(map[idgen.ID]idgen.ID{id: id})
		if want := fmt.Sprintf("{%q:%[1]q}", digits); string(encoded) != want || err != nil {
			t.Fatalf("JSON is %s, %v; want %s", encoded, err, want)
		}
		for _, text := range []string{digits, `"` + digits + `"`} {
			var got idgen.ID
			if err := json.Unmarshal([]byte(text), &got); got != id || err != nil {
				t.Fatalf("JSON %s reads as %d, %v", text, got, err)
			}
		}
		value, _ := id.Value()
		for _, src := range []any{value, uint64(n), id, id.String(), []byte(digits)} {
			var got idgen.ID
			if err := got.Scan(src); got != id || err != nil {
				t.Fatalf("%T %[1]v scans as %d, %v", src, got, err)
			}
		}
	})
}

func TestWhatIsNotAnIDIsRefused(t *testing.T) {
	id := idgen.ID(7)
	for _, text := range []string{
		`""`, `"-1"`, `-1`, `"+1"`, `1.0`, `1e3`, `" 1"`, `"0x1"`, `"1_0"`, `9223372036854775808`, `true`, `[1]`,
	} {
		if err := json.Unmarshal([]byte(text), &id); err == nil {
			t.Errorf("JSON %s was accepted", text)
		}
	}
	for _, src := range []any{float64(9007199254740993), int64(-1), uint64(1 << 63), "x", true} {
		if err := id.Scan(src); err == nil {
			t.Errorf("%T %[1]v was accepted", src)
		}
	}
	if err := json.Unmarshal([]byte("null"), &id); id != 7 || err != nil {
		t.Errorf("the ID changed to %d, %v", id, err)
	}
	if err := id.Scan(nil); id != 0 || err != nil {
		t.Errorf("NULL scans as %d, %v", id, err)
	}
}
