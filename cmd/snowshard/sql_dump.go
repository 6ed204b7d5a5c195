package main

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// mysqldump surrounds its rows with statements for one server, which a cluster refuses as they stand.

// onlySpeedsUpADump reports LOCK TABLES t WRITE, UNLOCK TABLES, and ALTER TABLE t DISABLE or ENABLE KEYS.
func (t tokens) onlySpeedsUpADump() bool {
	return t.are("UNLOCK", "TABLES") || len(t) == 4 && t[:2].are("LOCK", "TABLES") && t[3].Is("WRITE") ||
		len(t) == 5 && t[:2].are("ALTER", "TABLE") && t[3].IsAny("DISABLE", "ENABLE") && t[4].Is("KEYS")
}

// set runs a SET one assignment at a time, since user variables live at home and settings on every database.
func (s *sqlSession) set(ctx context.Context, text string, t tokens) error {
	if t.has("(", "TRANSACTION", "ROLE", "GLOBAL", "PERSIST", "PERSIST_ONLY") {
		return s.exec(ctx, text) // its commas may not part assignments
	}
	for rest := t[1:]; len(rest) > 0; {
		n := 1
		for n < len(rest) && !rest[n].Is(",") {
			n++
		}
		if err := s.assign(ctx, rest[:n]); err != nil {
			return err
		}
		rest = rest[min(n+1, len(rest)):]
	}
	return nil
}

func (s *sqlSession) assign(ctx context.Context, t tokens) error {
	if len(t) > 1 && t[0].IsAny("SESSION", "LOCAL") {
		t = t[1:]
	}
	name := strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(t[0].Text), "@@session."), "@@")
	s.dumped = s.dumped || name == "@mysqldump_temp_log_bin"
	switch {
	case name == "unique_checks", s.dumped && (name == "sql_log_bin" || name == "global.gtid_purged"):
		return nil // the rows are new to this fleet, and to its replicas
	case len(t) != 3 || !t[1].IsAny("=", ":=") || name[0] == '@':
		return s.exec(ctx, "SET "+t.String())
	}
	value := t[2].Text
	if t[2].Kind == sqltext.Variable {
		var err error
		if value, err = s.literal(ctx, value); err != nil {
			return err
		}
	}
	if name != "autocommit" {
		return s.exec(ctx, "SET "+t[0].Text+" = "+value)
	}
	switch strings.ToUpper(strings.Trim(value, "'")) {
	case "0", "OFF", "FALSE":
		s.manual = true
	case "1", "ON", "TRUE":
		if s.manual {
			s.manual = false
			return s.end((*sql.Tx).Commit)
		}
	default:
		return errors.New("set autocommit to 0 or 1")
	}
	return nil
}

// literal returns the value of a variable at home, as SQL.
func (s *sqlSession) literal(ctx context.Context, variable string) (literal string, err error) {
	err = s.within(ctx, false, func(q querier) error {
		return q.QueryRowContext(ctx, "SELECT QUOTE("+variable+")").Scan(&literal)
	})
	if digits := strings.Trim(literal, "'"); digits != "" && strings.Trim(digits, "0123456789") == "" {
		literal = digits
	}
	return literal, err
}

func (s *sqlSession) exec(ctx context.Context, text string) error {
	return s.within(ctx, false, func(q querier) error {
		_, err := q.ExecContext(ctx, text)
		return err
	})
}

// String leaves out comments, and the markers of executable ones.
func (t tokens) String() string {
	var text strings.Builder
	for i, token := range t {
		if i > 0 && t[i-1].End() < token.Start {
			text.WriteByte(' ')
		}
		text.WriteString(token.Text)
	}
	return text.String()
}
