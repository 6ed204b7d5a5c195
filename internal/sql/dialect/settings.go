package dialect

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// variables are a new connection's session variables, by name. One that the server lacks is absent.
type variables map[string]string

// required are the variables that can have one value only. MySQL gives it as a number, and MariaDB as a word.
var required = []struct{ name, word, number, otherwise string }{
	{"autocommit", "ON", "1", "a statement would not commit"},
	{"sql_auto_is_null", "OFF", "0", "IS NULL would not find the last row of a sharded table"},
}

// If databases differed in one of the variables below, a statement's result would depend on where its rows lie.
var (
	// aligned are those that any user may set, and that do not change what stored values mean.
	aligned = []string{
		"sql_mode", "collation_connection", "div_precision_increment", "group_concat_max_len", "max_sort_length", "lc_time_names",
		"default_week_format", "block_encryption_mode", "windowing_use_high_precision", "default_regex_flags", "max_recursive_iterations",
		"transaction_isolation", "tx_isolation", "sql_safe_updates", "unique_checks", "check_constraint_checks",
	}
	// shapeReads are the others that change what a query gives. ShapeWrites adds what matters on primaries only.
	shapeReads = []string{
		"sql_select_limit", "time_zone", "character_set_client", "character_set_results",
		"default_collation_for_utf8mb4", "lower_case_table_names", "innodb_ft_min_token_size", "innodb_ft_max_token_size", "ngram_token_size",
	}
	shapeWrites = append([]string{"explicit_defaults_for_timestamp"}, shapeReads...)
)

// zoneOffsets tells time zones apart by what they do, since SYSTEM, UTC and +00:00 can be one zone.
// The instants lie in winter, in summer, and where the United States has changed its clocks and Europe has not.
const zoneOffsets = "CONCAT_WS(',', FROM_UNIXTIME(1736899200), FROM_UNIXTIME(1742428800), FROM_UNIXTIME(1752537600))"

// inspected lists the keys of a server's variables, and the expressions for their values.
func (d product) inspected() (names, expressions []string) {
	names, expressions = []string{"version", zoneOffsets}, []string{"VERSION()", zoneOffsets}
	others := []string{
		"autocommit", "sql_auto_is_null", "completion_type", "system_time_zone", "max_prepared_stmt_count", "max_allowed_packet",
	}
	for _, name := range slices.Concat(others, aligned, shapeWrites) {
		if d.hasVariable(name) {
			names, expressions = append(names, name), append(expressions, asText(name))
		}
	}
	return names, expressions
}

func asText(variable string) string { return "COALESCE(CONCAT(@@" + variable + "), 'NULL')" }

// asList joins values into one that arrives alike in any character set, for readList.
func asList(expressions []string) string {
	return "CAST(CONVERT(CONCAT_WS('|', " + strings.Join(expressions, ", ") + ") USING utf8mb4) AS BINARY)"
}

func readList(names []string, list string) variables {
	v := variables{}
	for i, value := range strings.SplitN(list, "|", len(names)) {
		v[names[i]] = value
	}
	return v
}

func (d product) hasVariable(name string) bool {
	switch name {
	case "windowing_use_high_precision", "default_collation_for_utf8mb4", "ngram_token_size":
		return !d.MariaDB
	case "default_regex_flags", "max_recursive_iterations", "check_constraint_checks":
		return d.MariaDB
	case "tx_isolation":
		return !d.hasVariable("transaction_isolation")
	case "transaction_isolation", "block_encryption_mode":
		return !d.MariaDB || d.Version >= 110400
	}
	return true
}

// differing picks the variables that both servers have, with other values.
func (v variables) differing(other variables, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		if name == "time_zone" {
			name = zoneOffsets
		}
		here, known := v[name]
		there, alsoKnown := other[name]
		return !known || !alsoKnown || here == there
	})
}

// assignments are the items of a SET that gives variables these values.
func (v variables) assignments(names []string) (items []string) {
	for _, name := range names {
		value := v[name]
		if _, err := strconv.ParseUint(value, 10, 64); err != nil && value != "NULL" {
			value = "'" + value + "'" // words from the server's own lists
		}
		items = append(items, "SESSION "+name+" = "+value)
	}
	return items
}

func (v variables) show(name string) string {
	if name == "time_zone" && v[name] == "SYSTEM" {
		return "SYSTEM (" + v["system_time_zone"] + ")"
	}
	return v[name]
}

// check refuses the values under which no routed statement could be trusted.
func (v variables) check() error {
	for _, name := range []string{"character_set_results", "character_set_client"} {
		if UnroutableCharset(v[name]) {
			return errCharset(name, v[name])
		}
	}
	for _, r := range required {
		if value := v[r.name]; value != r.word && value != r.number {
			return Unfit(fmt.Sprintf("%s is %s, so %s; add %[1]s=%[4]s to the DSN", r.name, value, r.otherwise, r.number))
		}
	}
	if mode := UnroutableMode(v["sql_mode"]); mode != "" {
		return Unfit("sql_mode has " + mode + ", under which SQL cannot be routed; set a sql_mode without it in the DSN")
	}
	return nil
}

func errCharset(variable, charset string) error {
	return Unfit(fmt.Sprintf("%s is %s, a charset in which SQL cannot be routed; put charset=utf8mb4 in the DSN, "+
		"and no other charset or collation", variable, charset))
}

// IsRequired reports a variable that must keep the value that Open saw.
func IsRequired(name string) bool {
	for _, r := range required {
		if r.name == name {
			return true
		}
	}
	return name == "sql_select_limit" || name == "completion_type"
}

const noSelectLimit = "18446744073709551615"

// SetSelectLimit puts back the sql_select_limit that Setup has lifted, or lifts it again.
func (d Dialect) SetSelectLimit(on bool) string {
	if on {
		return fmt.Sprint("SET sql_select_limit = ", d.selectLimit)
	}
	return "SET sql_select_limit = " + noSelectLimit
}

// SelectLimit is the most rows that a SELECT with no LIMIT gives, if the DSN or the server sets one.
func (d Dialect) SelectLimit() (rows int64, limited bool) { return d.selectLimit, d.limited }

// UnroutableCharset reports a character set in which a quote or a backslash can be part of
// another character, or in which ASCII is not itself.
func UnroutableCharset(name string) bool {
	return slices.Contains([]string{"gbk", "gb18030", "big5", "sjis", "cp932", "swe7", "ucs2", "utf16", "utf16le", "utf32"},
		strings.ToLower(name))
}

// UnroutableMode returns the part of a sql_mode under which SQL cannot be routed, or nothing. MariaDB's
// EMPTY_STRING_IS_NULL changes a key after it is hashed, and its ORACLE has a grammar of its own.
func UnroutableMode(sqlMode string) string {
	for _, mode := range []string{"EMPTY_STRING_IS_NULL", "ORACLE"} {
		if strings.Contains(strings.ToUpper(sqlMode), mode) {
			return mode
		}
	}
	return ""
}

// Check refuses a connection that cannot give right answers, or that even after Setup
// would read or answer a statement otherwise than s, which is home.
func (s Server) Check(other Server, replica bool) error {
	if err := other.variables.check(); err != nil {
		return err
	}
	switch differing := s.variables.differing(other.variables, compared(replica)); {
	case other.Schema == "":
		return Unfit("the DSN selects no database; add its name after the slash")
	case s.MariaDB != other.MariaDB:
		return Unfit("it reads SQL otherwise than home; use one kind of server throughout")
	case len(differing) > 0:
		name := differing[0]
		return Unfit(fmt.Sprintf("its %s is %q but home's was %q at Open, so results would depend on where rows lie; "+
			"give it one value on all servers, or in all DSNs", name, other.variables.show(name), s.variables.show(name)))
	}
	return nil
}

func compared(replica bool) []string {
	if replica {
		return shapeReads
	}
	return shapeWrites
}

// Restore returns the SET that gives a connection home's values of the variables for which Check refuses it, and their names.
func (s Server) Restore(other Server, replica bool) (statement string, differing []string) {
	differing = s.variables.differing(other.variables, append([]string{"autocommit", "sql_auto_is_null", "sql_mode"}, compared(replica)...))
	return "SET " + strings.Join(s.variables.assignments(differing), ", "), differing
}

// Setup returns the SET that a connection begins with, and the variables in which that overrides the server or the DSN.
// Afterwards it answers as s does, which is home, and its COMMIT neither begins a transaction nor disconnects.
func (s Server) Setup(other Server) (statement string, differing []string) {
	differing = s.variables.differing(other.variables, aligned)
	// A server gives up on a result that nobody reads for a minute, and a merge reads none while it waits
	// for a slow database, or for the turn of that one's rows. This is the most that every platform accepts.
	items := append(s.variables.assignments(differing), "SESSION net_write_timeout = 2147483")
	if other.variables["completion_type"] != "NO_CHAIN" {
		items, differing = append(items, "SESSION completion_type = 'NO_CHAIN'"), append(differing, "completion_type")
	}
	if s.limited {
		// It would cut short the library's own queries, and each physical table's part of a result. A session applies it to users' results.
		items = append(items, "SESSION sql_select_limit = "+noSelectLimit)
	}
	return "SET " + strings.Join(items, ", "), differing
}
