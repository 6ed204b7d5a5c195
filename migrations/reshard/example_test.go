package reshard_test

import (
	"context"
	"log"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

// The config lists db2 and db3 at its end, with no shards.
func ExampleSplit() {
	cfg, err := configfile.Load("snowshard.yaml")
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	cluster, err := sharding.Open(ctx, cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	ctx = reshard.WithProgress(reshard.WithRate(ctx, 50_000), func(p reshard.Progress) {
		log.Printf("%s: %d of about %d rows, %v left", p.Step, p.Done, p.Total, p.Left)
	})
	if err := reshard.Split(ctx, cluster, "db1", "db2", "db3"); err != nil {
		log.Print(err) // call it again to resume
	}
}
