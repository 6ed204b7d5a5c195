package textual

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"math"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// modes are the variables that the session keeps itself, since on each database they would mean something else.
type modes struct {
	manual      bool // autocommit is off
	readOnly    bool // transaction_read_only
	selectLimit uint64
	next        *driver.TxOptions // from SET TRANSACTION
}

const noLimit = math.MaxUint64

// Autocommit reports the value of that variable.
func (s *Session) Autocommit() bool { return !s.modes.manual }

// upcoming is how the next transaction begins.
func (m modes) upcoming() driver.TxOptions {
	if m.next != nil {
		return *m.next
	}
	return driver.TxOptions{ReadOnly: m.readOnly}
}

func isMode(name string) bool {
	return name == "autocommit" || name == "transaction_read_only" || name == "tx_read_only" || name == "sql_select_limit"
}

var switches = map[string]bool{"0": false, "OFF": false, "FALSE": false, "1": true, "ON": true, "TRUE": true}

func (s *Session) setMode(ctx context.Context, name, value string) error {
	value = strings.ToUpper(value)
	if name == "sql_select_limit" {
		limit, err := strconv.ParseUint(value, 10, 64)
		if value == "DEFAULT" {
			limit = noLimit
		} else if err != nil {
			return refusal.Session.Errorf("", "sql_select_limit cannot be %.20q; set it to a whole number or DEFAULT", value)
		}
		s.modes.selectLimit = limit
		return nil
	}
	on, known := switches[value]
	if value == "DEFAULT" {
		on = name == "autocommit"
	} else if !known {
		return refusal.Session.Errorf("", "%s cannot be %.20q; set it to 0 or 1", name, value)
	}
	if name != "autocommit" {
		s.modes.readOnly = on
		return nil
	}
	commits := on && s.modes.manual && s.lock != reading
	s.modes.manual = !on
	if commits {
		return s.control.Commit(ctx)
	}
	return nil
}

var levels = map[string]sql.IsolationLevel{
	"READ UNCOMMITTED": sql.LevelReadUncommitted, "READ COMMITTED": sql.LevelReadCommitted,
	"REPEATABLE READ": sql.LevelRepeatableRead, "SERIALIZABLE": sql.LevelSerializable,
}

// setTransaction follows SET TRANSACTION, or with lasting SET SESSION TRANSACTION.
func (s *Session) setTransaction(ctx context.Context, characteristics classify.Tokens, lasting bool) error {
	options, level := s.modes.upcoming(), ""
	if lasting {
		options.ReadOnly = s.modes.readOnly
	}
	for _, item := range characteristics.Items() {
		words := strings.ToUpper(item.Joined())
		named, isLevel := strings.CutPrefix(words, "ISOLATION LEVEL ")
		switch {
		case words == "READ ONLY", words == "READ WRITE":
			options.ReadOnly = words == "READ ONLY"
		case isLevel && levels[named] != sql.LevelDefault:
			options.Isolation, level = driver.IsolationLevel(levels[named]), named
		default:
			return refusal.Syntax.Errorf("", "SET TRANSACTION has no option %.40q; write ISOLATION LEVEL …, READ ONLY or READ WRITE", words)
		}
	}
	switch {
	case !lasting && s.InTransaction():
		return refusal.Transaction.Errorf("", "SET TRANSACTION cannot change a transaction that has begun; send it before BEGIN")
	case !lasting:
		s.modes.next = &options
	case level != "":
		s.modes.readOnly = options.ReadOnly
		return s.set(ctx, s.one("SET SESSION "+s.fleet.Dialect.IsolationVariable()+" = '"+strings.ReplaceAll(level, " ", "-")+"'").Statement)
	default:
		s.modes.readOnly = options.ReadOnly
	}
	return nil
}

// withSelectLimit gives a query that has no LIMIT the session's sql_select_limit.
func (s *Session) withSelectLimit(st Statement) Statement {
	if s.modes.selectLimit == noLimit || !st.At(0).IsAny("SELECT", "WITH", "(") || st.ChangesRows() {
		return st
	}
	end := st.At(len(st.Tokens) - 1).End()
	for i, t := range st.Outermost() {
		if t.IsAny("LIMIT", "FETCH", "INTO") || st.At(0).Is("(") && st.Has("LIMIT") && !st.Has("UNION") {
			return st
		}
		if t.Is("FOR") && st.At(i+1).IsAny("UPDATE", "SHARE") || t.Is("LOCK") && st.At(i+1).Is("IN") {
			end = min(end, t.Start)
		}
	}
	st.Statement = s.one(st.Text[:end] + " LIMIT " + strconv.FormatUint(s.modes.selectLimit, 10) + " " + st.Text[end:]).Statement
	return st
}

// withOwnValues puts in the values that home's connection does not know, as in SELECT @@autocommit.
func (s *Session) withOwnValues(st classify.Statement) string {
	var replaced map[int]string
	for i, t := range st.Tokens {
		value, last := "", i
		switch {
		case t.Kind == sqltext.Variable && (!st.At(0).Is("SET") || !st.At(i+1).IsAny("=", ":=")):
			value = s.modes.value(variableName(t))
		case s.options.Remote != nil && t.Is("CONNECTION_ID") && st.Tokens[i+1:].StartsWith("(", ")"):
			value, last = strconv.FormatUint(uint64(s.options.Remote.ID), 10), i+2
		}
		if value == "" || st.Verb() == classify.Define {
			continue
		}
		value = "(" + value + " + 0)" // which is no position in an ORDER BY
		if st.IsSelectItem(i, last) {
			value += " AS " + sqltext.Quote(st.Tokens[i:last+1].Joined())
		}
		if replaced == nil {
			replaced = map[int]string{}
		}
		for n := i; n <= last; n++ {
			replaced[n], value = value, ""
		}
	}
	return st.Replaced(replaced)
}

// value is that of a variable which has been changed, or nothing.
func (m modes) value(name string) string {
	switch {
	case name == "autocommit" && m.manual:
		return "0"
	case (name == "transaction_read_only" || name == "tx_read_only") && m.readOnly:
		return "1"
	case name == "sql_select_limit" && m.selectLimit != noLimit:
		return strconv.FormatUint(m.selectLimit, 10)
	}
	return ""
}

// variables are the rows of SHOW VARIABLES, with the modes in place of home's values.
type variables struct {
	session.Rows
	modes modes
}

func (v variables) Next(row []driver.Value) error {
	if err := v.Rows.Next(row); err != nil {
		return err
	}
	name := dialect.AsText(row[0])
	if value := v.modes.value(name); value != "" && name == "sql_select_limit" {
		row[1] = []byte(value)
	} else if value != "" {
		row[1] = []byte(map[string]string{"0": "OFF", "1": "ON"}[value])
	}
	return nil
}
