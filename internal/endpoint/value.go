package endpoint

import (
	"database/sql/driver"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// The driver gives numbers as Go's, and all else as the server's text. These put them back into the protocol's forms.

const null = 0xfb

func appendString[S string | []byte](packet []byte, text S) []byte {
	return append(mysql.AppendLengthEncodedInteger(packet, uint64(len(text))), text...)
}

func appendTextRow(packet []byte, fields []*mysql.Field, row []driver.Value) ([]byte, error) {
	for i, value := range row {
		packet = appendText(packet, fields[i], value)
	}
	return packet, nil
}

func appendText(packet []byte, field *mysql.Field, value driver.Value) []byte {
	var digits [24]byte
	switch v := value.(type) {
	case nil:
		return append(packet, null)
	case []byte:
		return appendString(packet, v)
	case int64:
		if v == 0 && field.Type == mysql.MYSQL_TYPE_YEAR {
			return appendString(packet, "0000")
		}
		return appendString(packet, strconv.AppendInt(digits[:0], v, 10))
	case float32:
		return appendString(packet, floatText(float64(v), field.Decimal, 6))
	case float64:
		return appendString(packet, floatText(v, field.Decimal, 0))
	}
	return appendString(packet, dialect.AsText(value))
}

// floatText is a server's: with a column's own decimals, or else in as few digits as tell the number, up to any limit.
func floatText(v float64, decimals uint8, limit int) string {
	if decimals < anyDecimals {
		return strconv.FormatFloat(v, 'f', int(decimals), 64)
	}
	if limit > 0 {
		v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'e', limit-1, 64), 64)
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(v, 'e', -1, 64), "e")
	power, _ := strconv.Atoi(exponent)
	if _, fraction, _ := strings.Cut(digits, "."); power >= -15 && (power < 15 || len(fraction) > power) {
		return strconv.FormatFloat(v, 'f', -1, 64)
	}
	return digits + "e" + strconv.Itoa(power)
}

func appendBinaryRow(packet []byte, fields []*mysql.Field, row []driver.Value) (_ []byte, err error) {
	const offset = 2 // of the first column's bit
	nulls := len(packet) + 1
	packet = append(packet, make([]byte, 1+(len(row)+offset+7)/8)...)
	for i, value := range row {
		if value == nil {
			packet[nulls+(i+offset)/8] |= 1 << ((i + offset) % 8)
			continue
		}
		packet, err = appendBinary(packet, fields[i], value)
		if err != nil {
			return nil, fmt.Errorf("the value of %s is not of its column's type; cast it: %w", fields[i].Name, err)
		}
	}
	return packet, nil
}

func appendBinary(packet []byte, field *mysql.Field, value driver.Value) ([]byte, error) {
	switch field.Type {
	case mysql.MYSQL_TYPE_TINY:
		return appendInteger(packet, value, 1)
	case mysql.MYSQL_TYPE_SHORT, mysql.MYSQL_TYPE_YEAR:
		return appendInteger(packet, value, 2)
	case mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_LONG:
		return appendInteger(packet, value, 4)
	case mysql.MYSQL_TYPE_LONGLONG:
		return appendInteger(packet, value, 8)
	case mysql.MYSQL_TYPE_FLOAT:
		v, err := asFloat(value)
		return binary.LittleEndian.AppendUint32(packet, math.Float32bits(float32(v))), err
	case mysql.MYSQL_TYPE_DOUBLE:
		v, err := asFloat(value)
		return binary.LittleEndian.AppendUint64(packet, math.Float64bits(v)), err
	case mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		return appendDate(packet, dialect.AsText(value))
	case mysql.MYSQL_TYPE_TIME:
		return appendTime(packet, dialect.AsText(value))
	}
	return appendText(packet, field, value), nil
}

func appendInteger(packet []byte, value driver.Value, size int) (_ []byte, err error) {
	signed, fits := value.(int64)
	n := uint64(signed)
	if !fits {
		text := dialect.AsText(value)
		n, err = strconv.ParseUint(text, 10, 64)
		if err != nil {
			signed, err = strconv.ParseInt(text, 10, 64)
			n = uint64(signed)
		}
	}
	if high := int64(n) >> (8*size - 1); size < 8 && (high < -1 || high > 1) {
		return nil, strconv.ErrRange
	}
	return binary.LittleEndian.AppendUint64(packet, n)[:len(packet)+size], err
}

func asFloat(value driver.Value) (float64, error) {
	switch v := value.(type) {
	case float64:
		return v, nil
	case float32:
		return float64(v), nil
	}
	return strconv.ParseFloat(dialect.AsText(value), 64)
}
