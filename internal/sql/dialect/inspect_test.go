package dialect_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestEveryServerDescribesATableAlike(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		ctx, db := t.Context(), k.Open(t, k.NewDatabase(t))
		ok := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		for _, ddl := range []string{
			"CREATE TABLE t (id BIGINT NOT NULL PRIMARY KEY, code VARCHAR(9) DEFAULT NULL, n INT DEFAULT 7, twice INT AS (n * 2), " +
				"UNIQUE (code, n))",
			"CREATE TABLE child (t_id BIGINT, CONSTRAINT child FOREIGN KEY (t_id) REFERENCES t (id))",
			"CREATE VIEW seen AS SELECT id FROM t",
		} {
			_, err := db.Exec(ddl)
			ok(err)
		}
		d, err := dialect.Detect(ctx, k.Driver(), db)
		ok(err)

		columns, err := d.DDL().Columns(ctx, db, "t")
		ok(err)
		var got []string
		for _, c := range columns {
			got = append(got, fmt.Sprintf("%s text=%t null=%t default=%s computed=%t", c.Name, c.Text, c.Nullable, c.Default, c.Computed))
		}
		if want := []string{
			"id text=false null=false default= computed=false", "code text=true null=true default= computed=false",
			"n text=false null=true default=7 computed=false", "twice text=false null=true default= computed=true",
		}; !slices.Equal(got, want) {
			t.Errorf("the columns are %q, want %q", got, want)
		}

		uniques, err := d.DDL().Uniques(ctx, db, "t")
		ok(err)
		var parts []string
		for _, u := range uniques {
			parts = append(parts, fmt.Sprint(u.Parts[0].Column, len(u.Parts)))
		}
		if got := fmt.Sprint(slices.Sorted(slices.Values(parts))); got != "[code2 id1]" {
			t.Errorf("the unique indexes are %s", got)
		}
		for table, want := range map[string]int{"t": 2, "child": 0} {
			dependents, err := dialect.Dependents(ctx, d.Dialect, db, table)
			ok(err)
			if len(dependents) != want {
				t.Errorf("%s has the dependents %v, want %d", table, dependents, want)
			}
		}
		if transactional, err := d.DDL().Transactional(ctx, db, "t"); err != nil || !transactional {
			t.Errorf("Transactional gave %t, %v", transactional, err)
		}
	})
}
