package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/querier"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/sharding"
)

// mysqldump surrounds its rows with statements for one server, which a cluster refuses as they stand.

// passOver reports LOCK TABLES t WRITE, UNLOCK TABLES, and ALTER TABLE t DISABLE or ENABLE KEYS, which only speed a dump up.
// It refuses a statement that could rely on the lock.
func (s *sqlSession) passOver(st classify.Statement) (bool, error) {
	switch n := len(st.Tokens); {
	case n == 4 && st.StartsWith("LOCK", "TABLES") && st.At(3).Is("WRITE"):
		s.loading = true
		return true, s.end((*sql.Tx).Commit)
	case n == 2 && st.StartsWith("UNLOCK", "TABLES"):
		if !s.loading {
			return true, nil
		}
		s.loading = false
		return true, s.end((*sql.Tx).Commit)
	case n == 5 && st.StartsWith("ALTER", "TABLE") && st.At(3).IsAny("DISABLE", "ENABLE") && st.At(4).Is("KEYS"):
		return true, nil
	case s.loading && (!st.At(0).IsAny("INSERT", "REPLACE") || st.Has("SELECT")):
		return false, errors.New("LOCK TABLES takes no lock here, so only a dump's INSERTs may come before UNLOCK TABLES; " +
			"lock rows with SELECT … FOR UPDATE in a transaction")
	}
	return false, nil
}

// set runs a SET one assignment at a time, since user variables live at home and settings on every database.
func (s *sqlSession) set(ctx context.Context, st classify.Statement) error {
	if st.Has("(", "TRANSACTION", "ROLE", "GLOBAL", "PERSIST", "PERSIST_ONLY") {
		return s.exec(ctx, st.Text) // its commas may not part assignments
	}
	for rest := st.Tokens[1:]; len(rest) > 0; {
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

func (s *sqlSession) assign(ctx context.Context, t classify.Tokens) error {
	if len(t) > 1 && t[0].IsAny("SESSION", "LOCAL") {
		t = t[1:]
	}
	name := strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(t[0].Text), "@@session."), "@@")
	s.dumped = s.dumped || name == "@mysqldump_temp_log_bin"
	switch {
	case name == "unique_checks", s.dumped && (name == "sql_log_bin" || name == "global.gtid_purged"):
		return nil // the rows are new to this fleet, and to its replicas
	case len(t) != 3 || !t[1].IsAny("=", ":=") || name[0] == '@':
		return s.exec(ctx, "SET "+t.Joined())
	}
	value := t[2].Text
	if t[2].Kind == sqltext.Variable {
		var err error
		value, err = s.literal(ctx, value)
		if err != nil {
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
	err = s.within(ctx, false, func(q querier.Querier) error {
		return q.QueryRowContext(ctx, "SELECT QUOTE("+variable+")").Scan(&literal)
	})
	if digits := strings.Trim(literal, "'"); digits != "" && strings.Trim(digits, "0123456789") == "" {
		literal = digits
	}
	return literal, err
}

func (s *sqlSession) exec(ctx context.Context, text string) error {
	return s.within(ctx, false, func(q querier.Querier) error {
		_, err := q.ExecContext(ctx, text)
		return err
	})
}

// adviseAdoption adds the way in for a dump whose IDs are refused, or already their column, as INT is.
func adviseAdoption(st classify.Statement, err error) error {
	var refused *sharding.UnsupportedError
	if !errors.As(err, &refused) {
		return err
	}
	first := ""
	switch reason := refusal.Reason(refused.Reason); {
	case st.StartsWith("CREATE", "TABLE") && st.Has("AUTO_INCREMENT") && reason == refusal.Schema:
	case st.At(0).IsAny("INSERT", "REPLACE") && (reason == refusal.NoTable || reason == refusal.Placement):
		first = "drop the sharded table that the dump made, "
	default:
		return err
	}
	return fmt.Errorf("%w\nIf this is a dump of a table with auto-increment IDs, its rows cannot be placed, but it can be adopted:\n"+
		"%sload the dump into the home database with the mysql client,\n"+
		"mend there what adopt --dry-run lists, then run snowshard adopt %s", err, first, refused.Table)
}
