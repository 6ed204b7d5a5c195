package sharding_test

import (
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestACarriedNullCountsForAValueThatItsColumnCouldNotHold(t *testing.T) {
	t.Parallel()
	s := newUniqueShop(t, testserver.MariaDB, sharding.Atomic, map[sharding.Table]string{
		{Name: "wide"}:   "id BIGINT NOT NULL PRIMARY KEY, size ENUM('top', 'low')",
		{Name: "narrow"}: "id BIGINT NOT NULL PRIMARY KEY, size ENUM('low')",
	})
	s.both("INSERT INTO wide VALUES (?, 'top')", s.id(1, 3))
	s.both("INSERT INTO narrow VALUES (?, 'low'), (?, NULL)", s.id(1, 3), s.id(2, 3))
	s.same("SELECT id FROM wide WHERE size NOT IN (SELECT size FROM narrow)")
}
