package configfile

import (
	"time"

	"go.yaml.in/yaml/v3"
)

// RedisCounter is the section redis_counter: the fleet's IDs come from the shared counter.
type RedisCounter struct {
	// URL leads to Redis, in go-redis's syntax for the Topology.
	URL string
	// Topology is "single", "sentinel" or "cluster".
	Topology string
	// DSN leads to the database of the counter's SQL tables. It has no default,
	// since processes that name different ones would issue the same IDs.
	DSN string
	// Timeout and MaxAhead are those of redisstore.Config.
	Timeout, MaxAhead time.Duration
}

func redisCounter(into **RedisCounter) field {
	c := &RedisCounter{Topology: "single"}
	read := mapping(map[string]field{
		"url":       text(&c.URL),
		"topology":  choice(&c.Topology, map[string]string{"single": "single", "sentinel": "sentinel", "cluster": "cluster"}),
		"dsn":       text(&c.DSN),
		"timeout":   duration(&c.Timeout),
		"max_ahead": duration(&c.MaxAhead),
	}, "url", "dsn")
	return func(node *yaml.Node) error {
		*into = c
		return read(node)
	}
}
