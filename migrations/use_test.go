package migrations_test

import (
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestAFileWithUseIsRefusedBeforeItsFirstStatement(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		s := newSite(t, k, 1)
		s.run(s.ddl, "CREATE TABLE notes (n INT)")
		s.refused(failure(s.ddl.Exec("DROP TABLE notes; USE other; CREATE TABLE notes (n INT)")), "USE")
		s.want(0, "SELECT COUNT(*) FROM notes")
	})
}
