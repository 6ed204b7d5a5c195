package configfile_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/configfile"
)

func TestAUserHasAPasswordAndOnlyReadsUnlessGivenWrite(t *testing.T) {
	t.Setenv("SHOP_DB0", "app@/shop")
	t.Setenv("ANALYST_PASSWORD", "hunter2")
	t.Setenv("BILLING_PASSWORD", "hunter3")
	file, err := configfile.Read("testdata/users.yaml")
	want := []configfile.User{{Name: "analyst", Password: "hunter2"}, {Name: "billing", Password: "hunter3", Write: true}}
	if err != nil || !slices.Equal(file.Users, want) {
		t.Fatalf("read %+v, %v", file.Users, err)
	}
	for section, want := range map[string]string{
		"[{name: a}]":                "line 3: the key password is missing",
		"[{name: a, password: ' '}]": "line 3: a user needs a name and a password",
		"[{name: a, password: hunter2}, {name: a, password: b}]": "line 3: an earlier user has the same name",
	} {
		if _, err := load(t, "driver: mysql\ndatabases: []\nusers: "+section); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", section, err, want)
		}
	}
}
