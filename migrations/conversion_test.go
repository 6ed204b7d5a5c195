package migrations_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// convertible are types, each with the values at its edges after the bars.
var convertible = []string{
	"TINYINT|0|1|2|-128", "INT(6) UNSIGNED ZEROFILL|7|20240229", "BIGINT|-9223372036854775808|9007199254740993|20240229101112|1|99",
	"BIGINT UNSIGNED|18446744073709551615|3",
	"DOUBLE(6,1)|0.1|2.5", "DECIMAL(9,2)|0|1.5|2.5|-0.5|1234567.89", "DECIMAL(40,20)|0.1|-2.50000000000000000001|1e19|1",
	"FLOAT|0.1|2.5|16777216|1e20|-1", "DOUBLE|0.1|2.5|3.5|-0.5|1e-30|1e19|1e20|9007199254740993|1.005|2",
	"CHAR(4) CHARACTER SET latin1|''|'7'|' 7'|'é'|'b'|'1.5'",
	"VARCHAR(30)|''|'007'|'7 '|'1.5'|'2.5'|'-0.5'|'1e3'|'7x'|'0x10'|'2'|'B'|'b '|'a,b'|'😀'|'18446744073709551615'|'2024-02-29'|" +
		`'2024-02-29 10:11:12.5'|'{"b": 1,  "a": 2.50}'|'null'`,
	"TEXT|''|'7'|'7 '|'1.5'|'a'|'2'|'2024-02-29'|'[1,  2]'", "VARBINARY(9)|x''|x'37'|x'ff00'|x'61'", "BINARY(2)|x'37'|x'6162'",
	"ENUM('b', 'a', '7', '1')|'a'|'7'|'1'", "ENUM('1', 'a', 'c', '7', 'b', '')|'b'|'1'|''|'c'", "SET('b', 'a')|''|'a'|'a,b'",
	"DATE|'2024-02-29'|'1000-01-01'", "DATETIME|'2024-02-29 23:59:59'|'1970-01-01'|'2024-02-29'",
	"DATETIME(6)|'2024-02-29 23:59:59.5'|'2024-02-29 10:11:12.000001'", "TIMESTAMP|'2024-02-29 23:59:59'|'2038-01-01'",
	"TIMESTAMP(3)|'2024-02-29 23:59:59.5'", `JSON|'7'|'"a"'|'null'|'{"b": 1,  "a": 2.50}'`,
}

// A copy converts rows by an INSERT … SELECT wherever the dialect says that ALTER TABLE would store the same.
func TestAnInsertConvertsAsAlterDoesWhereTheDialectSaysSo(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 1, noRules)
		d, db := fleet.Of(s.db).Dialect.DDL(), s.direct[0]
		db.SetMaxOpenConns(1) // for its settings and temporary tables
		s.run(db, d.ForCopying()...)
		var declared []string
		for i, sample := range convertible {
			name, _, _ := strings.Cut(sample, "|")
			declared = append(declared, fmt.Sprint("c", i, " ", name, " NULL"))
		}
		s.run(db, "CREATE TABLE every ("+strings.Join(declared, ", ")+")")
		columns, err := d.Columns(ctx, db, "every")
		s.ok(err)
		for _, mode := range []string{"DEFAULT", "''"} {
			s.run(db, "SET sql_mode = "+mode)
			for i, from := range convertible {
				for j, to := range convertible {
					if i != j && d.AssignsAsAlterDoes(columns[i], columns[j]) {
						s.convertBothWays(strings.Split(from, "|"), strings.Split(to, "|")[0])
					}
				}
			}
		}
	}, servers...)
}

// convertBothWays compares the values that an INSERT takes with no warning.
func (s *site) convertBothWays(sample []string, to string) {
	db := s.direct[0]
	s.run(db, "DROP TEMPORARY TABLE IF EXISTS altered, copied", "CREATE TEMPORARY TABLE altered (n INT, v "+sample[0]+" NULL)",
		"CREATE TEMPORARY TABLE copied (n INT, v "+to+" NULL)")
	for n, value := range sample[1:] {
		s.run(db, fmt.Sprintf("INSERT INTO altered VALUES (%d, %s)", n, value))
		err := failure(db.Exec(fmt.Sprint("INSERT INTO copied SELECT * FROM altered WHERE n = ", n)))
		if err != nil || s.rows(db, "SELECT @@warning_count")[0] != "0" {
			s.run(db, fmt.Sprint("DELETE FROM altered WHERE n = ", n), fmt.Sprint("DELETE FROM copied WHERE n = ", n))
		}
	}
	err := failure(db.Exec("ALTER TABLE altered MODIFY v " + to + " NULL"))
	if got, want := s.rows(db, "SELECT * FROM copied"), s.rows(db, "SELECT * FROM altered"); err != nil || !slices.Equal(got, want) {
		s.Errorf("%s to %s: an INSERT gives %q, and ALTER TABLE %q and %v", sample[0], to, got, want, err)
	}
}
