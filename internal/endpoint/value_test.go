package endpoint

import (
	"math"
	"strconv"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Any bytes are read without a panic, and a date or time goes out as it came in.
func FuzzArgument(f *testing.F) {
	f.Add(mysql.MYSQL_TYPE_DATETIME, []byte{0xe8, 7, 2, 29, 23, 59, 59, 1, 0, 0, 0})
	f.Add(mysql.MYSQL_TYPE_DATETIME, []byte{0xe8, 7, 2, 29, 23, 59, 59, 1, 1, 1, 1})
	f.Add(mysql.MYSQL_TYPE_DATE, []byte{})
	f.Add(mysql.MYSQL_TYPE_TIME, []byte{1, 34, 0, 0, 0, 22, 59, 59})
	f.Add(mysql.MYSQL_TYPE_TIME, []byte{1, 2, 3})
	f.Add(mysql.MYSQL_TYPE_BLOB, []byte{})
	f.Fuzz(func(t *testing.T, code byte, data []byte) {
		_, _ = appendBinary(nil, &mysql.Field{Type: code}, data)
		value, err := argument(mysql.TypedBytes{Type: code, Bytes: data})
		if bytes, isBytes := value.([]byte); isBytes && bytes == nil {
			t.Error("an empty BLOB became NULL")
		}
		if err != nil || code != mysql.MYSQL_TYPE_DATE && code != mysql.MYSQL_TYPE_DATETIME && code != mysql.MYSQL_TYPE_TIME {
			return
		}
		packet, err := appendBinary(nil, &mysql.Field{Type: code}, value)
		if err != nil {
			return // no server would have sent it
		}
		again, err := argument(mysql.TypedBytes{Type: code, Bytes: packet[1:]})
		if err != nil || again != value || int(packet[0]) != len(packet)-1 {
			t.Errorf("%v came back as %v, %v", value, again, err)
		}
	})
}

func FuzzFloatText(f *testing.F) {
	for _, v := range []float64{0, -1.5, 1e15, 1e-16, math.MaxFloat64, math.SmallestNonzeroFloat64} {
		f.Add(v)
	}
	f.Fuzz(func(t *testing.T, v float64) {
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return // which no server has
		}
		if again, err := strconv.ParseFloat(floatText(v, anyDecimals, 0), 64); err != nil || again != v {
			t.Errorf("%v came back as %v, %v", v, again, err)
		}
	})
}

func TestAnIntegerThatDoesNotFitItsColumnIsNotCut(t *testing.T) {
	for value, fits := range map[int64]bool{-128: true, 255: true, -129: false, 256: false} {
		if _, err := appendInteger(nil, value, 1); (err == nil) != fits {
			t.Errorf("%d gave %v", value, err)
		}
	}
}
