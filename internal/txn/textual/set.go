package textual

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// assignment is one item of a SET.
type assignment struct {
	// name is in lower case: "time_zone", "global.gtid_purged", "@saved", or "names" for SET NAMES and SET CHARACTER SET.
	name string
	// text is the whole item, of which value is the end.
	text, value classify.Tokens
}

func variableName(t sqltext.Token) string {
	name := strings.ToLower(t.Unquoted())
	for _, scope := range []string{"@@session.", "@@local.", "@@"} {
		if rest, ok := strings.CutPrefix(name, scope); ok {
			return rest
		}
	}
	return name
}

// readAssignments returns nothing for a SET of another kind, such as SET ROLE or SET GLOBAL.
func readAssignments(st classify.Statement) (all []assignment) {
	for _, item := range st.Tokens[1:].Items() {
		target := item
		if target.At(0).IsAny("SESSION", "LOCAL") {
			target = target[1:]
		}
		switch first := target.At(0); {
		case item.At(0).IsAny("NAMES", "CHARSET") && len(item) > 1 && !item[1].IsAny("=", ":="), item.StartsWith("CHARACTER", "SET"):
			all = append(all, assignment{"names", item, item[1:]})
		case len(target) > 2 && (first.Kind == sqltext.Word || first.Kind == sqltext.Variable) && target[1].IsAny("=", ":="):
			all = append(all, assignment{variableName(first), item, target[2:]})
		default:
			return nil
		}
	}
	return all
}

func (a assignment) ofUser() bool { return strings.HasPrefix(a.name, "@") }

// set runs a SET one assignment at a time, since user variables live at home, settings on every database, and modes here.
func (s *Session) set(ctx context.Context, st classify.Statement) error {
	lasting := st.At(1).IsAny("SESSION", "LOCAL") && st.At(2).Is("TRANSACTION")
	if !s.options.Pooled && (lasting || st.At(1).Is("TRANSACTION")) {
		return s.setTransaction(ctx, st.Tokens[st.Index("TRANSACTION")+1:], lasting)
	}
	all := readAssignments(st)
	for _, a := range all {
		s.dumped = s.dumped || a.name == "@mysqldump_temp_log_bin"
	}
	if err := s.maySet(st, all); err != nil {
		return err
	}
	if !slices.ContainsFunc(all, func(a assignment) bool { return !a.ofUser() }) {
		return s.exec(ctx, st.Text)
	}
	for _, a := range all {
		if err := s.assign(ctx, a); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) maySet(st classify.Statement, all []assignment) error {
	remote := s.options.Remote
	if remote == nil {
		return nil
	}
	if all == nil {
		return remote.MaySet(st.Tokens[1:min(3, len(st.Tokens))].Joined() + " …")
	}
	for _, a := range all {
		if a.ofUser() || isMode(a.name) || s.passesOver(a.name) {
			continue
		}
		if err := remote.MaySet(a.name); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) passesOver(name string) bool {
	switch name {
	case "unique_checks":
		return true
	case "sql_log_bin", "global.gtid_purged":
		return s.dumped // a dump's rows are new to this fleet, and to its replicas
	case "net_read_timeout", "net_write_timeout", "wait_timeout", "interactive_timeout":
		return s.options.Remote != nil // they are meant for the client's own connection
	}
	return s.options.Remote != nil && strings.HasPrefix(name, "session_track_")
}

func (s *Session) assign(ctx context.Context, a assignment) error {
	switch {
	case s.passesOver(a.name):
		return nil
	case a.ofUser():
		return s.exec(ctx, "SET "+a.text.Joined())
	case a.name == "names":
		return s.setNames(ctx, a)
	}
	value, err := s.constant(ctx, a.value)
	if err != nil {
		return err
	}
	if isMode(a.name) && !s.options.Pooled {
		return s.setMode(ctx, a.name, value.Unquoted())
	}
	if s.options.Remote != nil {
		if a.name == "character_set_results" && value.Is("NULL") {
			value.Text = "utf8mb4" // the driver does not tell each column's own character set
		}
		// A setting ties connections to the session, and most that drivers send change nothing.
		if same, err := s.hasValue(ctx, a.name, value.Unquoted()); same || err != nil {
			return err
		}
	}
	if err := s.exec(ctx, "SET "+a.text[:len(a.text)-len(a.value)].Joined()+" "+value.Text); err != nil {
		return err
	}
	if strings.HasPrefix(a.name, "character_set_") || strings.HasPrefix(a.name, "collation_") {
		return s.readCharsets(ctx)
	}
	return nil
}

// constant returns an expression's value at home as one token, which means the same on every database.
func (s *Session) constant(ctx context.Context, expression classify.Tokens) (sqltext.Token, error) {
	if len(expression) == 1 && expression[0].Kind != sqltext.Variable {
		return expression[0], nil
	}
	row, types, err := s.row(ctx, "SELECT "+expression.Joined())
	if err != nil {
		return sqltext.Token{}, err
	}
	switch text := dialect.AsText(row[0]); {
	case row[0] == nil:
		return sqltext.Token{Kind: sqltext.Word, Text: "NULL"}, nil
	case types[0].Number():
		return sqltext.Token{Kind: sqltext.Number, Text: text}, nil
	case s.fleet.Dialect.NoBackslashEscapes:
		return sqltext.Token{Kind: sqltext.String, Text: "'" + strings.ReplaceAll(text, "'", "''") + "'"}, nil
	default:
		return sqltext.Token{Kind: sqltext.String, Text: "'" + strings.NewReplacer("'", "''", `\`, `\\`).Replace(text) + "'"}, nil
	}
}

// hasValue reports whether assigning a value to a variable would change nothing.
func (s *Session) hasValue(ctx context.Context, name, value string) (bool, error) {
	if name == "character_set_connection" {
		return false, nil // it sets the collation too
	}
	row, _, err := s.row(ctx, "SELECT @@session."+name)
	if err != nil {
		return false, err
	}
	words := func(list string) []string {
		return slices.Compact(slices.Sorted(strings.FieldsFuncSeq(strings.ToUpper(list), func(r rune) bool { return r == ',' })))
	}
	return row[0] != nil && slices.Equal(words(dialect.AsText(row[0])), words(value)), nil
}

// row runs a query that has no FROM.
func (s *Session) row(ctx context.Context, query string) (row []driver.Value, types []dialect.Type, err error) {
	_, err = s.within(ctx, s.one(query), func(rows session.Rows) error {
		row = make([]driver.Value, len(rows.Columns()))
		err := rows.Next(row)
		for i, value := range row {
			if bytes, ok := value.([]byte); ok {
				row[i] = string(bytes)
			}
			types = append(types, dialect.Type{Name: rows.ColumnTypeDatabaseTypeName(i)})
		}
		return err
	})
	if err == nil && len(row) == 0 {
		err = fmt.Errorf("%.40q gives no value", query)
	}
	return row, types, err
}

func (s *Session) exec(ctx context.Context, text string) error {
	_, err := s.within(ctx, s.one(text), nil)
	return err
}

// Charsets are the character sets of a remote client's SQL, and of its results.
type Charsets struct {
	Client, Results string
	untouched       bool // all is as after SET NAMES utf8mb4
}

// Charsets returns the present ones.
func (s *Session) Charsets() Charsets { return s.charsets }

func (s *Session) setNames(ctx context.Context, a assignment) error {
	if s.charsets.untouched && len(a.text) == 2 && a.text[0].Is("NAMES") && strings.EqualFold(a.text[1].Unquoted(), "utf8mb4") {
		return nil
	}
	if err := s.exec(ctx, "SET "+a.text.Joined()); err != nil {
		return err
	}
	return s.readCharsets(ctx)
}

func (s *Session) readCharsets(ctx context.Context) error {
	if s.options.Remote == nil {
		return nil
	}
	s.charsets = Charsets{}
	row, _, err := s.row(ctx, "SELECT @@character_set_client, @@character_set_results")
	if err == nil {
		s.charsets = Charsets{Client: dialect.AsText(row[0]), Results: dialect.AsText(row[1])}
	}
	return err
}
