package plan

import (
	"strings"

	"github.com/snowshard/snowshard/internal/sql/parse"
)

// effect is what a function does beside mapping its arguments to a value.
type effect uint8

const (
	// unknown is that of a stored or loadable function, which may do anything, even aggregate.
	unknown effect = iota
	pure
	// fallible is pure, but some arguments make it raise an error.
	fallible
	// random gives a new value at each call.
	random
	// stateful reads or sets something of its connection.
	stateful
)

var effects = func() map[string]effect {
	all := map[string]effect{}
	for effect, names := range map[effect]string{
		pure: `ACOS ADDDATE ADDTIME ASCII ASIN ATAN ATAN2 BIN BIT_COUNT BIT_LENGTH CAST CEIL CEILING CHAR CHARACTER_LENGTH CHAR_LENGTH
			COALESCE CONCAT CONCAT_WS CONV CONVERT CONVERT_TZ COS CRC32 CURDATE CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURTIME
			DATE DATEDIFF DATETIME DATE_ADD DATE_FORMAT DATE_SUB DAY DAYNAME DAYOFMONTH DAYOFWEEK DAYOFYEAR ELT EXTRACT FIELD FIND_IN_SET
			FLOOR FORMAT FROM_BASE64 FROM_DAYS FROM_UNIXTIME GREATEST HEX HOUR IF IFNULL IIF INET6_NTOA INET_NTOA INSERT INSTR ISNULL
			JSON_ARRAY JSON_VALID JULIANDAY LAST_DAY LCASE LEAST LEFT LENGTH LN LOCATE LOG LOG10 LOG2 LOWER LPAD LTRIM MAKEDATE MAKETIME MAX
			MD5 MICROSECOND MID MIN MINUTE MOD MONTH MONTHNAME NOW NULLIF OCT OCTET_LENGTH ORD PI POSITION PRINTF QUARTER QUOTE RADIANS
			REPEAT REPLACE REVERSE RIGHT RPAD RTRIM SECOND SEC_TO_TIME SHA SHA1 SHA2 SIGN SIN SOUNDEX SPACE SQRT STRCMP STRFTIME STR_TO_DATE
			SUBDATE SUBSTR SUBSTRING SUBSTRING_INDEX SUBTIME TAN TIME TIMEDIFF TIMESTAMP TIMESTAMPADD TIMESTAMPDIFF TIME_FORMAT TIME_TO_SEC
			TO_BASE64 TO_DAYS TO_SECONDS TRIM TRUNCATE TYPEOF UCASE UNHEX UNIX_TIMESTAMP UPPER UTC_DATE UTC_TIME UTC_TIMESTAMP
			WEEK WEEKDAY WEEKOFYEAR YEAR YEARWEEK`,
		fallible: `ABS BIN_TO_UUID COT DEGREES EXP INET6_ATON INET_ATON JSON JSON_ARRAY_APPEND JSON_CONTAINS JSON_CONTAINS_PATH JSON_EXTRACT
			JSON_INSERT JSON_KEYS JSON_LENGTH JSON_MERGE_PATCH JSON_OBJECT JSON_OVERLAPS JSON_QUOTE JSON_REMOVE JSON_REPLACE JSON_SEARCH
			JSON_SET JSON_TYPE JSON_UNQUOTE JSON_VALUE POINT POW POWER REGEXP_INSTR REGEXP_LIKE REGEXP_REPLACE REGEXP_SUBSTR ROUND
			ST_ASTEXT ST_CONTAINS ST_DISTANCE ST_DISTANCE_SPHERE ST_GEOMFROMTEXT ST_WITHIN ST_X ST_Y UUID_TO_BIN`,
		random: `RAND RANDOM RANDOMBLOB RANDOM_BYTES SYS_GUID UUID UUID_SHORT UUID_V4 UUID_V7`,
		stateful: `CONNECTION_ID GET_LOCK IS_FREE_LOCK IS_USED_LOCK LASTVAL LAST_INSERT_ID NEXTVAL RELEASE_ALL_LOCKS RELEASE_LOCK
			SETVAL`,
	} {
		for name := range strings.FieldsSeq(names) {
			all[name] = effect
		}
	}
	return all
}()

// effectOf is that of e itself, apart from its arguments.
func effectOf(e *parse.Expr) effect {
	switch {
	case e.Kind == parse.Variable && e.Name == parse.UserVariable:
		return stateful
	case e.Kind != parse.Call, e.Aggregates(), e.Window, IsNative(e), e.Name == "ANY_VALUE", e.Name == "GROUPING", e.Name == "VALUES":
		return pure
	}
	return effects[e.Name]
}

// IsNative reports whether e is DEFAULT(column) or MATCH … AGAINST, which only a stored table can evaluate.
func IsNative(e *parse.Expr) bool {
	return e.Kind == parse.Call && (e.Name == "DEFAULT" || e.Name == "MATCH")
}

// IsStateful reports whether e itself reads or sets something of the connection at home.
func IsStateful(e *parse.Expr) bool { return effectOf(e) == stateful }

// IsRandom reports whether e itself gives a new value at each call.
func IsRandom(e *parse.Expr) bool { return effectOf(e) == random }

// MayVary reports whether e itself may give two values for the same arguments.
func MayVary(e *parse.Expr) bool { return effectOf(e) != pure && effectOf(e) != fallible }

// MayFail reports whether e itself can raise an error in a SELECT, as a sum that overflows or a subquery of two rows does.
func MayFail(e *parse.Expr) bool {
	switch {
	case e.Kind == parse.Subquery:
		return e.Name == ""
	case e.Kind == parse.Operation && e.Name == "":
		return !e.Contains(func(e *parse.Expr) bool { return e.Kind == parse.Interval })
	}
	return effectOf(e) == fallible || effectOf(e) == unknown
}

// MayWrite reports whether e itself is the call of a stored function, or of one that is not known to be none.
func MayWrite(e *parse.Expr) bool { return effectOf(e) == unknown }
