package redisconfig_test

import (
	"context"
	"log"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/configfile/redisconfig"
)

func ExampleOpen() {
	file, err := configfile.Read("snowshard.yaml")
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := redisconfig.Open(context.Background(), file)
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
}
