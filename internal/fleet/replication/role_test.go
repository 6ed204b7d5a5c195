package replication_test

import (
	"database/sql"
	"testing"

	"github.com/snowshard/snowshard/internal/fleet/replication"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestRolesSwapAtEachSwitchover(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		pair := testserver.StartPair(t, k)
		dsn := pair.NewDatabase(t)
		role := func(db *sql.DB) replication.Role {
			role, err := replication.RoleOf(t.Context(), db)
			if err != nil {
				t.Fatal(err)
			}
			return role
		}
		for _, fencing := range []testserver.Fencing{testserver.ReadOnly, testserver.ReadOnly, testserver.Unfenced} {
			kept := k.Open(t, dsn)
			before := role(kept)
			pair.Switchover(t, fencing)
			old, fresh := role(kept), role(k.Open(t, dsn))
			if old != (replication.Role{Server: before.Server, Writable: fencing == testserver.Unfenced}) {
				t.Errorf("the old primary went from %v to %v", before, old)
			}
			if !fresh.Writable || fresh.Server == old.Server {
				t.Errorf("after %v a new connection reaches %v", old, fresh)
			}
		}
	}, testserver.MySQL, testserver.MariaDB)
}
