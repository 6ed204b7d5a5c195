package session

import "time"

// signature names a kept statement. MySQL adapts a prepared statement to the types
// of its arguments and then converts later ones to those: after the number 7, the
// text '7' would equal '7x'. So each list of types has a statement of its own.
type signature struct {
	sql   string
	types uint64 // a hash
}

func signatureOf(st *Statement) signature {
	s := signature{sql: st.SQL, types: st.Version}
	for _, arg := range st.Args {
		s.types = (s.types ^ typeCode(arg.Value)) * 0x100000001b3
	}
	return s
}

func typeCode(v any) uint64 {
	switch v := v.(type) {
	case nil:
		return 1
	case int64:
		return 2
	case uint64:
		return 3
	case float64:
		return 4
	case bool:
		return 5
	case time.Time:
		// Midnight is sent as a date.
		if hour, minute, second := v.Clock(); hour|minute|second|v.Nanosecond() == 0 {
			return 6
		}
		return 7
	case string:
		return textCode(v)
	case []byte:
		return textCode(v)
	}
	return 8
}

// textCode tells apart the texts that MySQL would take for different kinds of number or time.
func textCode[T string | []byte](text T) uint64 {
	const plain, signed, fraction, date, clock, long = 1 << 4, 1 << 5, 1 << 6, 1 << 7, 1 << 8, 1 << 9
	code := uint64(plain)
	for i := range len(text) {
		switch c := text[i]; {
		case c == '-' && i == 0:
			code |= signed
		case c == '-':
			code |= date
		case c == '.' || c == 'e' || c == 'E':
			code |= fraction
		case c == ':':
			code |= clock
		case (c < '0' || c > '9') && c != '+' && c != ' ' && c != 'T':
			return plain
		}
	}
	if len(text) > 19 || len(text) == 19 && text[0] == '9' { // may not fit a BIGINT
		code |= long
	}
	return code
}
