package migrations_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
)

// The release that changed one physical table after another has left these fleets. Each table has four rows, of which
// the last has an amount of 1000. Its change failed on that row or was cancelled, with some physical tables changed. Never edit one.
func TestChangesThatAnEarlierReleaseLeftHalfwayAreFinished(t *testing.T) {
	type half struct{ table, change, unique, rows string }
	each(t, func(t *testing.T, k testserver.Kind) {
		const same = "user%[1]d %[1]d 1"
		halves := []half{
			{"renamed", "RENAME COLUMN email TO mail", "mail", same},
			{"extended", "ADD COLUMN note INT DEFAULT 7", "email", same + " 7"},
			{"narrowed", "DROP COLUMN paid, MODIFY amount TINYINT", "email", "user%d 1"},
			{"converted", "MODIFY email VARCHAR(40) COLLATE utf8mb4_general_ci, MODIFY amount TINYINT", "email", same},
			{"indexed_rows", "ADD UNIQUE by_paid (paid), ADD CONSTRAINT small CHECK (amount < 1000)", "paid", same},
		}
		if k == testserver.SQLite {
			halves = append(halves[:2], half{"narrowed", "ADD COLUMN small INT DEFAULT 1 CHECK (amount < 1000)", "email", same + " 1"})
		}
		s := loadStored(t, k, "testdata/halfway/"+string(k)).reopen(noRules, noRollover)
		s.ok(migrations.Claim(ctx, s.cluster, migrations.Moved)) // other tests' schemas may have the dump's names
		problems := s.problems()
		for _, h := range halves {
			change := "ALTER TABLE " + h.table + " " + h.change
			if !slices.ContainsFunc(problems, regexp.MustCompile(`^drift db\d\.`+h.table).MatchString) {
				t.Fatalf("%s is not halfway", h.table)
			}
			if strings.Contains(change, "amount") && failure(s.db.Exec(change)) == nil {
				t.Errorf("%s has passed over an amount of 1000", change)
			}
			last := s.rows(s.db, "SELECT MAX(id) FROM "+h.table)[0]
			s.run(s.db, "UPDATE "+h.table+" SET amount = 1 WHERE id = "+last, change)

			rows := s.rows(s.db, "SELECT * FROM "+h.table+" ORDER BY id")
			if len(rows) != 4 {
				t.Fatalf("%s has the rows %q", h.table, rows)
			}
			for n, row := range rows {
				if _, got, _ := strings.Cut(row, " "); got != fmt.Sprintf(h.rows, n) {
					t.Errorf("%s has the row %s", h.table, row)
				}
			}
			taken := map[bool]string{true: "0", false: "'user0'"}[h.unique == "paid"]
			s.want(1, "SELECT COUNT(*) FROM "+h.table+" WHERE "+h.unique+" = "+taken)
			err := failure(s.db.Exec("UPDATE " + h.table + " SET " + h.unique + " = " + taken + " WHERE id = " + last))
			if !dialect.IsDuplicate(err) {
				t.Errorf("a duplicate in %s gave %v", h.table, err)
			}
		}
		s.wantProblems()
	})
}
