package dialect

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

// MisplacesPassword reports a DSN that the driver accepts but whose password it
// would take for something else, and then quote in an error.
func MisplacesPassword(driverName, dsn string) bool {
	if driverName != MySQLDriver {
		return false
	}
	cfg, err := mysql.ParseDSN(dsn)
	if err != nil || strings.Contains(cfg.Net, ":") {
		return true
	}
	for name := range cfg.Params {
		name = strings.ToLower(name)
		if name == "pwd" || strings.HasPrefix(name, "pass") {
			return true
		}
	}
	return false
}

// resultOptions are the driver's options that change the values that it sends or returns, with their defaults.
var resultOptions = [][2]string{
	{"parseTime", "false"}, {"loc", "UTC"}, {"timeTruncate", "0s"},
	{"clientFoundRows", "false"}, {"columnsWithAlias", "false"}, {"tinyInt1IsBool", "false"},
}

// otherOptions are the rest of the options whose values the driver checks.
var otherOptions = []string{
	"allowAllFiles", "allowCleartextPasswords", "allowFallbackToPlaintext", "allowNativePasswords", "allowOldPasswords",
	"checkConnLiveness", "compress", "connectionAttributes", "interpolateParams", "maxAllowedPacket", "multiStatements",
	"readTimeout", "rejectReadOnly", "serverPubKey", "timeout", "tls", "writeTimeout",
}

// dsnOptions returns the options of a DSN as they are written. The driver keeps some of them to itself.
func dsnOptions(dsn string) map[string]string {
	_, query, _ := strings.Cut(dsn[strings.LastIndexByte(dsn, '/')+1:], "?")
	options := map[string]string{}
	for option := range strings.SplitSeq(query, "&") {
		if name, value, ok := strings.Cut(option, "="); ok {
			options[name] = value
		}
	}
	return options
}

// CheckDSN refuses, by name, an option that cannot work. It quotes no value, which might be a misplaced password.
func CheckDSN(driverName, dsn string) error {
	if driverName != MySQLDriver {
		return nil
	}
	options := dsnOptions(dsn)
	if _, ok := options["strict"]; ok {
		return Unfit("the DSN has the option strict, on which the driver panics; remove it, and set sql_mode")
	}
	for name, value := range options {
		_, err := mysql.ParseDSN("/?" + name + "=" + value)
		known := slices.Contains(otherOptions, name) || slices.ContainsFunc(resultOptions, func(o [2]string) bool { return o[0] == name })
		switch charset, _, _ := strings.Cut(strings.Split(value, ",")[0], "_"); {
		case err != nil && known:
			return Unfit("the driver does not accept the DSN's value for " + name + "; correct it")
		case (name == "charset" || name == "collation") && UnroutableCharset(charset):
			return errCharset("the DSN's "+name, charset)
		case strings.EqualFold(name, "timestamp"):
			return Unfit("the DSN sets timestamp, which stops the clock that leases and periods follow; remove it")
		}
	}
	return nil
}

// CheckDSNsAlike refuses a DSN under which the driver would send or return other values than under the first.
func CheckDSNsAlike(driverName, first, dsn string) error {
	if driverName != MySQLDriver {
		return nil
	}
	for _, option := range resultOptions {
		name, unset := option[0], option[1]
		// The driver's own spelling makes 1 and true, or 1s and 1000ms, equal.
		spelled := func(dsn string) string {
			cfg, err := mysql.ParseDSN("/?" + name + "=" + cmp.Or(dsnOptions(dsn)[name], unset))
			if err != nil {
				return ""
			}
			return cfg.FormatDSN()
		}
		if spelled(first) != spelled(dsn) {
			return OptionDiffers(name)
		}
	}
	return nil
}

// OptionDiffers is the error for a driver's option that is not alike throughout.
func OptionDiffers(name string) error {
	return Unfit("it differs from the first database in " + name + ", so results would depend on where rows lie; " +
		"give all DSNs and connectors the same value")
}

// Options is what the resultOptions other than clientFoundRows make of some values, by their names.
type Options map[string]string

// ObserveOptions sends those values through the driver.
func ObserveOptions(ctx context.Context, db *sql.DB) (Options, error) {
	const query = "SELECT CONCAT(?, ' ', ?), CONCAT(?), CAST('2025-01-15' AS DATETIME), o.flag " +
		"FROM JSON_TABLE('[1]', '$[*]' COLUMNS (flag TINYINT(1) PATH '$')) AS o LIMIT 1"
	winter := time.Date(2025, time.January, 15, 0, 0, 0, 0, time.UTC)
	rows, err := db.QueryContext(ctx, query, winter, winter.AddDate(0, 6, 0), winter.Add(-time.Microsecond))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil || !rows.Next() {
		return nil, cmp.Or(err, rows.Err(), sql.ErrNoRows)
	}
	var (
		zoned, truncated string
		date, flag       any
	)
	err = rows.Scan(&zoned, &truncated, &date, &flag)
	return Options{
		"loc": zoned, "timeTruncate": truncated, "parseTime": fmt.Sprintf("%T", date),
		"tinyInt1IsBool": fmt.Sprintf("%T", flag), "columnsWithAlias": names[len(names)-1],
	}, err
}

// Check refuses other options than these.
func (o Options) Check(other Options) error {
	for _, option := range resultOptions {
		if name := option[0]; o[name] != other[name] {
			return OptionDiffers(name)
		}
	}
	return nil
}

// CountsFoundRows reports whether a DSN has clientFoundRows.
func CountsFoundRows(driverName, dsn string) bool {
	on, _ := strconv.ParseBool(dsnOptions(dsn)["clientFoundRows"])
	return on && driverName == MySQLDriver
}
