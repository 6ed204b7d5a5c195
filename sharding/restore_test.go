package sharding_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
)

func TestRestoreToAPointDuringTransfers(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		var machines []*testserver.Server
		for i := range 2 {
			machines = append(machines, testserver.Start(t, k, testserver.BinlogArgs(k, i+1)...))
		}
		dsns := []string{machines[0].NewDatabase(t), machines[1].NewDatabase(t), machines[1].NewDatabase(t)}
		b := openBank(t, dsns, calm)
		var backups []*testserver.Backup
		for _, machine := range machines {
			b.awaitTransfers()
			backups = append(backups, testserver.BackUp(t, k, machine))
		}
		b.awaitTransfers()
		cluster := open(t, transferConfig(dsns))
		acknowledged := b.told("committed")
		point, err := migrations.RestorePoint(t.Context(), cluster)
		b.ok(errors.Join(err, cluster.Close()))
		b.awaitTransfers()
		b.killClients()
		if got := fmt.Sprint(point[0].Databases, point[1].Databases, len(point)); got != "[db0] [db1 db2] 2" || point[1].GTIDs == "" {
			t.Fatalf("the point is %+v", point)
		}

		for i, at := range point {
			restored := backups[i].Restore(t, at.File, at.Offset)
			for _, dsn := range dsns {
				if strings.Contains(dsn, machines[i].Addr()+")") {
					b.direct = append(b.direct, k.Open(t, strings.Replace(dsn, machines[i].Addr(), restored.Addr(), 1)))
				}
			}
			if left := b.query(b.direct[i], "XA RECOVER"); left != nil {
				t.Errorf("%v is restored with the prepared branches %v", at.Databases, left)
			}
		}
		stored := b.checkBooks()
		for _, serial := range acknowledged {
			if stored[serial] == 0 {
				t.Errorf("transfer %s was acknowledged before the point, and is not restored", serial)
			}
		}
		if all := len(b.told("committed")); len(stored) >= all {
			t.Errorf("%d of %d transfers are restored, so the replay did not stop at the point", len(stored), all)
		}
	}, servers...)
}
