package sharding_test

import (
	"flag"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
)

var transferAlters = flag.Int("transfer.alters", 6, "how many changes TestTransfersUnderSchemaChanges makes")

// The clients are killed as the changes run, and so is a server during each sixth. Two readers sum the balances in snapshots.
func TestTransfersUnderSchemaChanges(t *testing.T) {
	t.Parallel()
	changes := []string{
		"ALTER TABLE accounts MODIFY balance DECIMAL(20, 0)", "ALTER TABLE accounts ADD note%d INT DEFAULT 7 FIRST",
		"ALTER TABLE entries MODIFY amount INT", "ALTER TABLE entries ADD INDEX by_account%d (account)",
		"ALTER TABLE accounts MODIFY balance BIGINT", "ALTER TABLE entries MODIFY amount BIGINT",
	}
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		other := testserver.Start(t, k)
		dsns := []string{testserver.Start(t, k).NewDatabase(t), other.NewDatabase(t), other.NewDatabase(t)}
		b := openBank(t, dsns, calm)
		operator, stopReaders := open(t, transferConfig(dsns)), b.startReaders()
		b.awaitTransfers()
		everySecond := time.NewTicker(time.Second)
		defer everySecond.Stop()
		for i := range *transferAlters {
			<-everySecond.C
			change := regexp.MustCompile("%d").ReplaceAllString(changes[i%len(changes)], fmt.Sprint(i))
			ended := make(chan error, 1)
			go func() { _, err := operator.DB().Exec(change); ended <- err }()
			time.Sleep(time.Duration(i*137%400) * time.Millisecond)
			restarts := i%len(changes) == 4
			if restarts {
				other.Restart(t)
			} else if i%2 == 1 {
				b.replaceClient()
			}
			if err := <-ended; err != nil && !restarts {
				t.Fatalf("%s: %v", change, err)
			} else if err != nil {
				eventually(t, "a rerun finishes", func() bool { _, err := operator.DB().Exec(change); return err == nil })
			}
		}
		b.awaitTransfers()
		sums := stopReaders()
		for _, failure := range b.told("failed") {
			// One that then fails to reach the catalog gets another error, which is Retryable.
			if regexp.MustCompile(`"Error (1146|1054|1136)`).MatchString(failure) {
				t.Errorf("a client has met a change: %s", failure)
			}
		}
		b.close(k, dsns)
		b.ok(migrations.Maintain(t.Context(), operator))
		t.Logf("%d changes, %s: %s", *transferAlters, sums, b.audit())
	}, servers...)
}
