package replication_test

import (
	"database/sql"
	"testing"

	"github.com/snowshard/snowshard/internal/replication"
	"github.com/snowshard/snowshard/internal/testserver"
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
		for _, staysWritable := range []bool{false, false, true} {
			kept := k.Open(t, dsn)
			before := role(kept)
			if staysWritable {
				pair.SwitchoverUnfenced(t)
			} else {
				pair.Switchover(t)
			}
			old, fresh := role(kept), role(k.Open(t, dsn))
			if old != (replication.Role{Server: before.Server, Writable: staysWritable}) {
				t.Errorf("the old primary went from %v to %v", before, old)
			}
			if !fresh.Writable || fresh.Server == old.Server {
				t.Errorf("after %v a new connection reaches %v", old, fresh)
			}
		}
	}, testserver.MySQL, testserver.MariaDB)
}
