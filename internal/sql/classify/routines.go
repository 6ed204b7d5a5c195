package classify

import (
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Reference is a name through which a read may run a stored function.
type Reference struct {
	// Schema is empty unless the name is qualified.
	Schema, Name string
	// Call is set for f in f(1), which may be such a function. Otherwise the name stands where a table does, and may be a view.
	Call bool
}

// builtIn has the commonest words that precede a parenthesis, and that every server takes for its own.
var builtIn = Names{}

func init() {
	for word := range strings.FieldsSeq(`SELECT FROM JOIN WHERE HAVING ON USING BY AS IN EXISTS AND OR NOT ALL ANY UNION DISTINCT
		CASE WHEN THEN ELSE BETWEEN LIKE OVER INDEX KEY VALUES MATCH AGAINST CAST CONVERT CHAR DECIMAL COUNT SUM AVG MIN MAX
		GROUP_CONCAT IF IFNULL NULLIF COALESCE GREATEST LEAST CONCAT CONCAT_WS LOWER UPPER LENGTH CHAR_LENGTH LEFT RIGHT SUBSTRING
		TRIM REPLACE ABS ROUND FLOOR CEIL RAND SLEEP NOW DATE YEAR MONTH DAY DATE_FORMAT DATE_ADD DATE_SUB UNIX_TIMESTAMP
		JSON_EXTRACT JSON_UNQUOTE ROW_NUMBER RANK DATABASE VERSION CONNECTION_ID LAST_INSERT_ID ROW_COUNT FOUND_ROWS`) {
		builtIn.Add(word)
	}
}

// References lists each call in text but those of the commonest built-in functions, and each name in a FROM clause.
func References(syntax sqltext.Syntax, text string) (found []Reference) {
	var (
		last   sqltext.Token
		inFrom uint64 // a bit for each open parenthesis, the innermost lowest
	)
	lexer := sqltext.NewLexer(syntax, text)
	for t := lexer.Next(); t.Kind != sqltext.End; {
		next := lexer.Next()
		switch {
		case t.Is("("):
			inFrom = inFrom<<1 | inFrom&1
		case t.Is(")"):
			inFrom >>= 1
		case t.IsAny("FROM", "TABLE"):
			inFrom |= 1
		case t.IsAny("SELECT", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT"):
			inFrom &^= 1
		case t.IsName():
			var r Reference
			if next.Is(".") {
				r.Schema, t = t.Unquoted(), lexer.Next()
				next = lexer.Next()
			}
			r.Name, r.Call = t.Unquoted(), next.Is("(")
			table := inFrom&1 != 0 && last.IsAny("FROM", "TABLE", "JOIN", "STRAIGHT_JOIN", ",", "(")
			if r.Call && (r.Schema != "" || t.Kind != sqltext.Word || builtIn.find(r.Name) == "") || !r.Call && table {
				found = append(found, r)
			}
		}
		last, t = t, next
	}
	return found
}
