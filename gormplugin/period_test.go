package gormplugin_test

import (
	"strings"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

func TestTagsChangeThePeriodOnlyWhenTheyNameOne(t *testing.T) {
	type (
		Silent struct {
			ID idgen.ID `snowflake:"pk"`
		}
		Monthly struct {
			ID idgen.ID `snowflake:"pk,period=month"`
		}
		Sized struct {
			ID idgen.ID `snowflake:"pk,period=auto"`
		}
	)
	s := newClusterSite(t, testserver.SQLite, 2, sharding.Config{Tables: []sharding.Table{{Name: "yearly", Period: sharding.Year}}})
	for i, step := range []struct {
		table string
		model any
		want  sharding.Period
	}{
		{"logs", &Silent{}, sharding.Auto}, {"logs", &Monthly{}, sharding.Month}, {"logs", &Silent{}, sharding.Month},
		{"logs", &Sized{}, sharding.Auto}, {"yearly", &Silent{}, sharding.Year},
	} {
		check(t, s.Table(step.table).AutoMigrate(step.model))
		check(t, s.Table(step.table).Create(step.model).Error)
		report, err := migrations.Status(t.Context(), s.cluster)
		check(t, err)
		if got := report.Tables[len(report.Tables)-1].Period; got != step.want {
			t.Errorf("after step %d, %s has the period %q, want %q", i, step.table, got, step.want)
		}
	}
	s.config.Tables = []sharding.Table{{Name: "logs", Period: sharding.Auto}}
	if err := s.reopen(t).Table("logs").AutoMigrate(&Monthly{}); err == nil || !strings.Contains(err.Error(), "give it in one of them") {
		t.Errorf("tags that contradict the config gave %v", err)
	}
}
