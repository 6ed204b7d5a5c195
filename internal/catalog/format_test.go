package catalog

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// stored is a catalog in a store, with access to its text.
type stored struct {
	*testing.T
	Store
}

func newStored(t *testing.T, format int) stored {
	s := stored{t, Store{DB: testserver.SQLite.Open(t, testserver.SQLite.NewDatabase(t))}}
	s.Dialect.SQLite = true
	state := fleetOf(t, Year, 2, 3).State
	state.Format = format
	if err := s.Create(t.Context(), state); err != nil {
		t.Fatal(err)
	}
	return s
}

// value evaluates SQL on the catalog's row.
func (s stored) value(expression string) (text string) {
	s.Helper()
	if err := s.DB.QueryRow("SELECT COALESCE(" + expression + ", 'absent') FROM snowshard_catalog").Scan(&text); err != nil {
		s.Fatal(err)
	}
	return text
}

func (s stored) set(path, value string) {
	s.Helper()
	if _, err := s.DB.Exec("UPDATE snowshard_catalog SET body = json_set(body, ?, json(?))", path, value); err != nil {
		s.Fatal(err)
	}
}

func (s stored) update(change func(*State)) error {
	return s.Update(s.Context(), func(state *State) error { change(state); return nil })
}

func TestUnknownKeysSurviveAWriteAtEveryDepth(t *testing.T) {
	s := newStored(t, Format)
	const value = `{"n":9007199254740993}`
	for _, path := range []string{"$.later", "$.layout.later", "$.databases[1].later", "$.tables[0].later", "$.tables[0].key_type.later"} {
		s.set(path, value)
	}
	s.set("$.tables[0].retired", "2")
	err := errors.Join(
		s.update(func(state *State) { state.Tables[0].Pruning = 0; state.Grow(Database{Name: "db3", Shards: []int{3}}) }),
		s.update(func(state *State) { state.Drop("orders") }))
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"$.later": value, "$.layout.later": value, "$.databases[1].later": value, "$.dropped[0].later": value,
		"$.dropped[0].key_type.later": value, "$.databases[3].later": "absent", "$.dropped[0].retired": "absent",
	} {
		if got := s.value("body -> '" + path + "'"); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
	if err := s.update(func(state *State) { state.Add(state.Dropped[0].TableState) }); err != nil {
		t.Fatal(err)
	}
	if got := s.value("body -> '$.tables[0].later'"); got != "absent" {
		t.Errorf("a new table has its predecessor's key: %s", got)
	}
}

func TestAFeatureNeedsAProgramThatKnowsIt(t *testing.T) {
	defer func(known []Feature) { features = known }(features)
	features = []Feature{"colour"}
	s := newStored(t, Format)
	use := func(state *State) { state.Use("colour") }
	if err := errors.Join(s.update(use), s.update(use)); err != nil {
		t.Fatal(err)
	}
	if got := s.value("body -> '$.features'"); got != `["colour"]` {
		t.Errorf("the features are %s", got)
	}
	features = nil
	s.set("$.tables", `"of another shape"`)
	_, err := s.Load(t.Context())
	for _, err := range []error{err, s.update(func(*State) {})} {
		if err == nil || !strings.Contains(err.Error(), `feature "colour"`) {
			t.Errorf("an unknown feature gave %v", err)
		}
	}
}

func TestTheRingIsDerivedFromFormat1AndThenStored(t *testing.T) {
	s := newStored(t, 1)
	const ring = "format || ' ' || (body -> '$.ring') || (body -> '$.ring_sizes')"
	s.set("$.ring", "null")
	s.set("$.ring_sizes", "null")
	grow := func(state *State) {
		state.LeaveFormat1(time.Now())
		state.Grow(Database{Name: "db3", Shards: []int{9, 4}})
	}
	if err := s.update(grow); err != nil || s.value(ring) != "2 [0,1,2,9,4][2,3,5]" {
		t.Errorf("format 2 stores %s: %v", s.value(ring), err)
	}
	for _, spoil := range []func(*State){
		func(state *State) { state.Ring[0] = 30 },
		func(state *State) { state.RingSizes = nil },
		func(state *State) { state.RingSizes[2] = math.MaxInt },
	} {
		if s.update(spoil) == nil {
			t.Errorf("a ring of %s was stored", s.value(ring))
		}
	}
}

func TestAKeyKeepsItsShardWhenShardsChangeOwners(t *testing.T) {
	before := fleetOf(t, Year, 3)
	state := before.State
	state.Databases = []Database{{Name: "db0", Shards: []int{0}}, {Name: "db1", Shards: []int{2}}, {Name: "db2", Shards: []int{1}}}
	after, err := New(state, 2)
	if err != nil {
		t.Fatal(err)
	}
	for key := range int64(100) {
		was, _, _ := before.Steer(before.Table("orders"), key, nil)
		is, _, _ := after.Steer(after.Table("orders"), key, nil)
		hash, _ := after.Table("orders").KeyType.Probe(key)
		if owner, _ := after.Owner(was); is != was || !slices.Equal(after.KeyDatabases(nil, after.Table("orders"), hash), []int{owner}) {
			t.Fatalf("key %d was in shard %d, is in %d, and is looked for in %v", key, was, is, after.KeyDatabases(nil, after.Table("orders"), hash))
		}
	}
}

func TestNewKindsOfTableAreListedAsFeatures(t *testing.T) {
	for feature, rule := range map[Feature]Rule{
		noPeriodFeature: {Name: "users", Period: None},
		autoFeature:     {Name: "orders", Period: Auto},
		noIDFeature:     {Name: "wallets", Key: "owner", NoID: true},
		mutableFeature:  {Name: "carts", Key: "owner", MutableKey: true},
	} {
		var s State
		if s.Add(TableState{Rule: rule.WithDefaults()}); !slices.Contains(s.Features, feature) {
			t.Errorf("%s lists the features %v", rule.Name, s.Features)
		}
	}
}

func TestTheHashOfABucketIsAStoredFormat(t *testing.T) {
	c := fleetOf(t, Year, 2)
	if got := c.ParentBucket(c.Table("orders"), 7, 0).Hash; got != -2185404394545158218 {
		t.Errorf("got %d", got)
	}
}
