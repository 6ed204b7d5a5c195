package dialect

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// variables are a new connection's session variables, by name. One that the server lacks is absent.
type variables map[string]string

// required are the variables that can have one value only.
var required = []struct{ name, value, inDSN, otherwise string }{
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
	// shapeReads change what a query gives, and shapeWrites matter on primaries only.
	shapeReads = append([]string{
		"sql_select_limit", "time_zone", "character_set_client", "character_set_connection", "character_set_results",
		"default_collation_for_utf8mb4", "lower_case_table_names", "innodb_ft_min_token_size", "innodb_ft_max_token_size", "ngram_token_size",
	}, aligned...)
	shapeWrites = []string{"explicit_defaults_for_timestamp"}
)

// zoneOffsets tells time zones apart by what they do, since SYSTEM, UTC and +00:00 can be one zone.
// The instants lie in winter, in summer, and where the United States has changed its clocks and Europe has not.
const zoneOffsets = "zone offsets"

const zoneQuery = "SELECT CONCAT_WS(',', FROM_UNIXTIME(1736899200), FROM_UNIXTIME(1742428800), FROM_UNIXTIME(1752537600)) LIMIT 1"

func readVariables(ctx context.Context, db *sql.DB) (variables, error) {
	names := slices.Concat(shapeReads, shapeWrites, []string{"system_time_zone", "completion_type"})
	for _, r := range required {
		names = append(names, r.name)
	}
	rows, err := Texts(ctx, db, "SHOW SESSION VARIABLES WHERE Variable_name IN ('"+strings.Join(names, "', '")+"')")
	if err != nil {
		return nil, err
	}
	var offsets string
	err = db.QueryRowContext(ctx, zoneQuery).Scan(&offsets)
	v := variables{zoneOffsets: offsets}
	for _, row := range rows {
		v[row[0]] = row[1]
	}
	if v["time_zone"] == "SYSTEM" {
		v["time_zone"] = "SYSTEM (" + v["system_time_zone"] + ")"
	}
	return v, err
}

// check refuses the values under which no routed statement could be trusted.
func (v variables) check() error {
	for _, r := range required {
		if value, ok := v[r.name]; ok && value != r.value {
			return Unfit(fmt.Sprintf("%s is %s, so %s; add %[1]s=%[4]s to the DSN", r.name, value, r.otherwise, r.inDSN))
		}
	}
	if charset := v["character_set_client"]; UnroutableCharset(charset) {
		return errCharset("character_set_client", charset)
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

// LiftSelectLimit notes a connection's sql_select_limit, and unsets it.
const LiftSelectLimit = "SET @snowshard_select_limit = @@sql_select_limit, sql_select_limit = " + noSelectLimit

// SetSelectLimit puts it back, or unsets it again.
func SetSelectLimit(on bool) string {
	if on {
		return "SET sql_select_limit = @snowshard_select_limit"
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

// Alignment returns the SET that makes another server's connections answer as those of d, which is home,
// and the variables that call for it. It also has COMMIT neither begin a transaction nor disconnect.
func (d Dialect) Alignment(other Dialect) (statement string, differing []string) {
	statement = "SET SESSION completion_type = 'NO_CHAIN'"
	if value, known := other.variables["completion_type"]; known && value != "NO_CHAIN" {
		differing = append(differing, "completion_type")
	}
	for _, name := range aligned {
		home, known := d.variables[name]
		here, alsoKnown := other.variables[name]
		if !known || !alsoKnown || d.MariaDB != other.MariaDB {
			continue
		}
		if home != here {
			differing = append(differing, name)
		}
		if _, err := strconv.ParseUint(home, 10, 64); err != nil {
			home = "'" + home + "'" // words from the server's own lists
		}
		statement += ", SESSION " + name + " = " + home
	}
	return statement, differing
}

// CheckPrimary refuses another database that would read or answer a statement otherwise than d, which is home.
func (d Dialect) CheckPrimary(other Dialect) error {
	return d.checkAlike(other, slices.Concat(shapeReads, shapeWrites))
}

// CheckReplica is CheckPrimary for a server that only reads, outside transactions.
func (d Dialect) CheckReplica(other Dialect) error { return d.checkAlike(other, shapeReads) }

func (d Dialect) checkAlike(other Dialect, names []string) error {
	if d.MariaDB != other.MariaDB {
		return Unfit("it reads SQL otherwise than home; use one kind of server throughout")
	}
	for _, name := range names {
		home, known := d.variables[name]
		here, alsoKnown := other.variables[name]
		differs := home != here
		if name == "time_zone" {
			differs = d.variables[zoneOffsets] != other.variables[zoneOffsets]
		}
		if known && alsoKnown && differs {
			return Unfit(fmt.Sprintf("its %s is %q but home's is %q, so results would depend on where rows lie; "+
				"give it one value on all servers, or in all DSNs", name, here, home))
		}
	}
	return nil
}
