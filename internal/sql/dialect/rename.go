package dialect

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// Renaming says what a logical table is called in one database.
type Renaming struct {
	Logical, Physical string
	// Suffix ends the names that the physical table gives its checks on MySQL, and its indexes on SQLite.
	Suffix string
}

// WithLogicalNames gives a server's error the names that one plain table would have. An error about the
// physical table itself, which is missing, forbidden, full or damaged, keeps the name that its repair needs.
func WithLogicalNames(d Dialect, err error, r Renaming) error {
	if is(err, "no such table", 1146, 1142, 1143, 1114, 1034, 1194, 1195, 1712, 1812, 1814, 1877, 1932) {
		return err
	}
	server, fromMySQL := err.(*mysql.MySQLError) //nolint:errorlint // a server's answer comes bare
	switch {
	case fromMySQL:
		renamed := *server
		renamed.Message = r.apply(d, server.Message)
		return &renamed
	case d.SQLite:
		if message := r.apply(d, err.Error()); message != err.Error() {
			return reworded{err, message}
		}
	}
	return err
}

// aroundPeriod matches all of a physical table's name but its period.
var aroundPeriod = regexp.MustCompile(`.*_|g\d+$`)

func (r Renaming) apply(d Dialect, message string) string {
	// A user's value comes before the names, as in "Duplicate entry 'a' for key 'b'", or else is all that is quoted.
	names := strings.LastIndex(message, "' for ")
	if names < 0 && strings.Contains(message, " value: '") {
		return message
	}
	value, rest := message[:max(names, 0)], message[max(names, 0):]
	lower := strings.ToLower(rest)
	alternate := "$" + aroundPeriod.ReplaceAllString(r.Physical, "") // the suffix after a rebuild
	named := func(part string) bool { return part != "" && strings.Contains(lower, strings.ToLower(part)) }
	if !named(r.Physical) && !named(r.Suffix) && !named(alternate) {
		return message
	}
	literal := func(s string) string { return strings.ReplaceAll(s, "$", "$$") }
	table := `(?i)` + regexp.QuoteMeta(r.Physical) + `(?:g\d+)?` // in any generation
	for _, step := range [][2]string{
		{"`[^`]+`\\.`" + table + "`", literal("`" + d.Schema + "`.`" + r.Logical + "`")},
		{`(^|\W)` + table + `(_chk_|\W|$)`, "${1}" + literal(r.Logical) + "${2}"},
		{`((?i:check constraint|failed: index) '.*?)(?:` + regexp.QuoteMeta(r.Suffix) + "|" + regexp.QuoteMeta(alternate) + `)'`, "${1}'"},
	} {
		rest = regexp.MustCompile(step[0]).ReplaceAllString(rest, step[1])
	}
	return value + rest
}

// reworded is an error of SQLite's with another message. Its drivers are not linked, so their own types cannot be made.
type reworded struct {
	error
	message string
}

func (e reworded) Error() string { return e.message }
func (e reworded) Unwrap() error { return e.error }

// MarshalJSON is how GORM's SQLite driver reads an error's code.
func (e reworded) MarshalJSON() ([]byte, error) { return json.Marshal(e.error) }
