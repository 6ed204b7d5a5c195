package sqltext

import (
	"slices"
	"strings"
)

var clockWords = []string{
	"NOW", "CURDATE", "CURTIME", "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP",
	"LOCALTIME", "LOCALTIMESTAMP", "UTC_DATE", "UTC_TIME", "UTC_TIMESTAMP",
}

// IsClock reports whether a word is one of MySQL's names for the time at which a statement began.
// UNIX_TIMESTAMP is one more, if it has no argument.
func IsClock(word string) bool {
	return slices.ContainsFunc(clockWords, func(name string) bool { return len(name) == len(word) && strings.EqualFold(name, word) })
}
