package compile_test

import (
	"reflect"
	"testing"
)

func TestPlansCanBeCompared(t *testing.T) {
	b := newBench(t)
	queries := []string{
		"SELECT id FROM orders ORDER BY total LIMIT 5",
		"SELECT id FROM orders ORDER BY total LIMIT 6",
		"SELECT note, AVG(total) FROM orders GROUP BY note HAVING COUNT(*) > 1 ORDER BY 2",
		"SELECT DISTINCT note FROM orders WHERE user_id = 7",
	}
	for _, first := range queries {
		for _, second := range queries {
			if equal := reflect.DeepEqual(b.compile(first, false), b.compile(second, false)); equal != (first == second) {
				t.Errorf("the plans of %q and %q: equal is %v", first, second, equal)
			}
		}
	}
}

func TestThePlanOfAReadHoldsNoCode(t *testing.T) {
	b := newBench(t)
	for _, query := range []string{
		"SELECT *, total + 1 FROM orders ORDER BY id DESC LIMIT 5",
		"SELECT name, AVG(total) FROM orders o JOIN users u ON u.id = o.user_id GROUP BY name ORDER BY 2 LIMIT 3",
		"SELECT name FROM orders o JOIN users u ON u.id = o.user_id ORDER BY o.id LIMIT 5",
		"SELECT id FROM users WHERE id IN (SELECT user_id FROM orders GROUP BY user_id)",
		"SELECT note, GROUP_CONCAT(qty) FROM orders o JOIN items i ON i.order_id = o.id GROUP BY note",
	} {
		for _, general := range []bool{false, true} {
			if path := findCode(reflect.ValueOf(b.compile(query, general)), map[uintptr]bool{}); path != "" {
				t.Errorf("%s: the plan has %s", query, path)
			}
		}
	}
}

// findCode returns the way from a value to a function or to the compiler, or nothing.
func findCode(v reflect.Value, seen map[uintptr]bool) string {
	var inner []reflect.Value
	switch v.Kind() {
	case reflect.Func:
		return "a " + v.Type().String()
	case reflect.Pointer:
		if v.Type().String() == "*compile.compiler" {
			return "the compiler"
		}
		if !seen[v.Pointer()] && v.Type() != reflect.TypeFor[*bench]() {
			seen[v.Pointer()], inner = true, append(inner, v.Elem())
		}
	case reflect.Interface:
		inner = append(inner, v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			inner = append(inner, v.Field(i))
		}
	case reflect.Slice, reflect.Map:
		for _, entry := range v.Seq2() {
			inner = append(inner, entry)
		}
	}
	for _, value := range inner {
		if path := findCode(value, seen); path != "" {
			return path + " in " + v.Type().String()
		}
	}
	return ""
}
