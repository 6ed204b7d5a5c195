package sharding_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// withConnectors hides the DSNs of some databases in connectors.
func withConnectors(t *testing.T, cfg sharding.Config, databases ...int) sharding.Config {
	cfg.Databases = slices.Clone(cfg.Databases)
	for _, i := range databases {
		connector, err := fleet.Connector(cfg.Driver, cfg.Databases[i].DSN)
		if err != nil {
			t.Fatal(err)
		}
		cfg.Databases[i].DSN, cfg.Databases[i].Connector = "", connector
	}
	return cfg
}

func TestTheOptionsOfAConnectorAreChecked(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		cfg := newConfig(t, k, 2)
		if fleet.Of(open(t, withConnectors(t, cfg, 0, 1)).DB()).FoundRows {
			t.Error("clientFoundRows is taken to be on")
		}
		if !fleet.Of(open(t, withConnectors(t, withOptions(cfg, "clientFoundRows=true"), 0, 1)).DB()).FoundRows {
			t.Error("clientFoundRows is taken to be off")
		}
		open(t, withConnectors(t, withOptions(cfg, "interpolateParams=true", 1), 1))
		for i, option := range []string{
			"parseTime=false", "loc=Asia%2FTokyo", "timeTruncate=1ms", "columnsWithAlias=true", "tinyInt1IsBool=true", "clientFoundRows=true",
		} {
			name, _, _ := strings.Cut(option, "=")
			cluster, err := sharding.Open(t.Context(), withConnectors(t, withOptions(cfg, option, i%2), i%2))
			if err == nil {
				cluster.Close()
			}
			if err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("%s: got %v, want an error that names the option", option, err)
			}
		}
	}, servers...)
}
