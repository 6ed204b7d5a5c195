package classify

import (
	"slices"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Load is a LOAD DATA or a LOAD XML.
type Load struct {
	// Table is the name after INTO TABLE, with its schema, and Before and After are the text around it.
	Before, Table, After string
	// Insert is the verb that treats duplicates as the load does. A LOCAL file implies IGNORE.
	Insert string
}

// Load reports whether the statement is one.
func (s Statement) Load() (l Load, ok bool) {
	into := slices.IndexFunc(s.Tokens, func(t sqltext.Token) bool { return t.Is("INTO") })
	first, last := into+2, into+2
	if s.At(first + 1).Is(".") {
		last += 2
	}
	if !s.At(0).Is("LOAD") || into < 0 || !s.At(into+1).Is("TABLE") || !s.At(last).IsName() {
		return l, false
	}
	l = Load{s.Text[:s.At(first).Start], s.Tokens[first : last+1].Joined(), s.Text[s.At(last).End():], "INSERT"}
	switch options := s.Tokens[:into]; {
	case options.Has("REPLACE"):
		l.Insert = "REPLACE"
	case options.Has("LOCAL", "IGNORE"):
		l.Insert = "INSERT IGNORE"
	}
	return l, true
}

// LocalFile is the place of the file's name in a LOAD DATA LOCAL INFILE, or -1.
func (s Statement) LocalFile() int {
	i := 2
	if s.At(i).IsAny("LOW_PRIORITY", "CONCURRENT") {
		i++
	}
	if s.StartsWith("LOAD", "DATA") && s.At(i).Is("LOCAL") && s.At(i+1).Is("INFILE") && s.At(i+2).Kind == sqltext.String &&
		s.At(i+3).Kind != sqltext.String {
		return i + 2
	}
	return -1
}
