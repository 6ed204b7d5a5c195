package gormplugin_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// These models have no snowflake tags, so that the config can shard any of them.
type (
	Studio struct {
		ID        int64
		Name      string `gorm:"size:20"`
		DeletedAt gorm.DeletedAt
		Portrait  *Portrait `gorm:"polymorphic:Owner"`
	}
	Actor struct {
		ID        int64
		Name      string `gorm:"size:20"`
		Fee       int
		DeletedAt gorm.DeletedAt
		StudioID  *int64
		Studio    *Studio
		MentorID  *int64
		Mentor    *Actor
		Portrait  *Portrait `gorm:"polymorphic:Owner"`
		Films     []Film    `gorm:"many2many:roles"`
	}
	Portrait struct {
		ID        int64
		OwnerID   int64
		OwnerType string `gorm:"size:20"`
		Colour    bool
		DeletedAt gorm.DeletedAt
	}
	Film struct {
		ID        int64
		Name      string `gorm:"size:20"`
		DeletedAt gorm.DeletedAt
		Actors    []Actor `gorm:"many2many:roles"`
	}
)

var shardings = map[string][]sharding.Table{
	"only actors": {{Name: "actors", Period: sharding.Year}},
	"all but actors": {
		{Name: "studios", Period: sharding.NoPeriod}, {Name: "portraits", Period: sharding.Year},
		{Name: "films", Period: sharding.Year}, {Name: "roles", Key: "film_id", NoID: true},
	},
	"all": {
		{Name: "actors", Period: sharding.Year}, {Name: "studios", Period: sharding.NoPeriod},
		{Name: "portraits", Parent: "owner_id", Period: sharding.NoPeriod},
		{Name: "films", Period: sharding.NoPeriod}, {Name: "roles", Parent: "actor_id", NoID: true},
	},
}

// nth is the ID of a table's nth row. The rows take turns in two shards and two years.
func nth(n int) int64 {
	id, err := idgen.Classic().Compose(idgen.Parts{Time: opening.AddDate(0, n/2%2, 0).Add(time.Duration(n) * time.Hour), Shard: n % 2})
	if err != nil {
		panic(err)
	}
	return int64(id)
}

// loadCinema gives each association rows whose match is present, soft-deleted, missing or NULL.
func loadCinema(tb testing.TB, db *gorm.DB) {
	tb.Helper()
	check(tb, db.AutoMigrate(&Studio{}, &Actor{}, &Portrait{}, &Film{}))
	deleted := func(yes bool) gorm.DeletedAt { return gorm.DeletedAt{Time: today, Valid: yes} }
	var (
		studios   []Studio
		actors    []Actor
		portraits []Portrait
		films     []Film
		roles     []map[string]any
	)
	for i := range 4 {
		studios = append(studios, Studio{ID: nth(i), Name: []string{"Zenith", "apex", "Émile", "gone"}[i], DeletedAt: deleted(i == 3)})
		films = append(films, Film{ID: nth(i), Name: fmt.Sprint("film", i), DeletedAt: deleted(i == 2)})
		portraits = append(portraits, Portrait{ID: nth(100 + i), OwnerID: nth(i), OwnerType: "studios", DeletedAt: deleted(i == 1)})
	}
	for i := range 24 {
		a := Actor{ID: nth(i), Name: fmt.Sprint("actor", i), Fee: i * 7 % 10, DeletedAt: deleted(i%7 == 5)}
		if studio, mentor := nth(i%5), nth(i/2); i%6 != 0 {
			a.StudioID, a.MentorID = &studio, &mentor
		}
		actors = append(actors, a)
		if i%3 != 0 {
			portraits = append(portraits, Portrait{ID: nth(i), OwnerID: a.ID, OwnerType: "actors", Colour: i%4 < 2, DeletedAt: deleted(i%5 == 4)})
		}
		for j := range i % 4 {
			roles = append(roles, map[string]any{"actor_id": a.ID, "film_id": nth((i/4 + j) % 4)})
		}
	}
	check(tb, errors.Join(db.Create(studios).Error, db.Create(actors).Error, db.Create(portraits).Error, db.Create(films).Error,
		db.Table("roles").Create(roles).Error))
}

const (
	joinRoles  = "JOIN roles ON roles.actor_id = actors.id"
	joinActors = "JOIN actors ON actors.studio_id = studios.id"
)

// joinsOfActors are each read whole, as a page and as a count.
var joinsOfActors = map[string]func(db *gorm.DB) *gorm.DB{
	"belongs to":        func(db *gorm.DB) *gorm.DB { return db.Joins("Studio") },
	"belongs to, inner": func(db *gorm.DB) *gorm.DB { return db.InnerJoins("Studio") },
	"has one":           func(db *gorm.DB) *gorm.DB { return db.Joins("Portrait") },
	"has one, inner":    func(db *gorm.DB) *gorm.DB { return db.InnerJoins("Portrait") },
	"its own table":     func(db *gorm.DB) *gorm.DB { return db.Joins("Mentor") },
	"several":           func(db *gorm.DB) *gorm.DB { return db.Joins("Mentor").InnerJoins("Studio").Joins("Portrait") },
	"nested":            func(db *gorm.DB) *gorm.DB { return db.Joins("Mentor.Studio.Portrait") },
	"nested, inner":     func(db *gorm.DB) *gorm.DB { return db.InnerJoins("Studio.Portrait") },
	"unscoped":          func(db *gorm.DB) *gorm.DB { return db.Unscoped().InnerJoins("Studio").Joins("Portrait") },
	"with a condition":  func(db *gorm.DB) *gorm.DB { return db.Joins("Portrait", fresh(db).Where(&Portrait{Colour: true})) },
	"with a condition, inner": func(db *gorm.DB) *gorm.DB {
		return db.InnerJoins("Studio", fresh(db).Where("Studio.name IN ?", []string{"ZENITH", "apex"}))
	},
	"some columns":      func(db *gorm.DB) *gorm.DB { return db.Joins("Studio", fresh(db).Select("name")) },
	"filtered by match": func(db *gorm.DB) *gorm.DB { return db.Joins("Studio").Where("Studio.name = ? OR fee > ?", "apex", 7) },
	"without a match":   func(db *gorm.DB) *gorm.DB { return db.Joins("Portrait").Where("Portrait.id IS NULL") },
	"ordered by match":  func(db *gorm.DB) *gorm.DB { return db.Joins("Studio").Order("Studio.name") },
	"then Preload": func(db *gorm.DB) *gorm.DB {
		return db.Joins("Studio").Preload("Studio.Portrait").Preload("Films", byID)
	},
	"through many2many": func(db *gorm.DB) *gorm.DB {
		return db.Joins(joinRoles).Joins("JOIN films ON films.id = roles.film_id AND films.name <> ?", "film0")
	},
}

func fresh(db *gorm.DB) *gorm.DB { return db.Session(&gorm.Session{NewDB: true}) }

// through reads and counts an association of owner.
func through[T any](name string, owner any, association string, conditions ...any) operation {
	return operation{name, func(db *gorm.DB, _ *shop) (any, error) {
		var found []T
		err := db.Model(owner).Association(association).Find(&found, conditions...)
		counted := db.Model(owner).Association(association)
		return []any{anyOrder(found), counted.Count()}, errors.Join(err, counted.Error)
	}}
}

func joins() []operation {
	all := []operation{
		through[Film]("an actor's films", &Actor{ID: nth(3)}, "Films"),
		through[Film]("several actors' films", &[]Actor{{ID: nth(2)}, {ID: nth(7)}, {ID: nth(8)}}, "Films"),
		through[Actor]("a film's actors", &Film{ID: nth(1)}, "Actors"),
		through[Actor]("several films' actors, with a condition", &[]Film{{ID: nth(0)}, {ID: nth(3)}}, "Actors", "fee > ?", 3),
		{"a page of a film's actors, with their studios", func(db *gorm.DB, _ *shop) (any, error) {
			var found []Actor
			err := db.Model(&Film{ID: nth(1)}).Joins("Studio").Order("fee DESC, actors.id").Limit(3).Association("Actors").Find(&found)
			return found, err
		}},
		into("First by ID", func(db *gorm.DB, _ *shop, a *Actor) *gorm.DB {
			return db.Joins("Studio").Joins("Mentor.Portrait").First(a, nth(2))
		}),
		into("Last", func(db *gorm.DB, _ *shop, a *Actor) *gorm.DB { return db.InnerJoins("Studio").Last(a) }),
		count("Count of distinct owners", func(db *gorm.DB, _ *shop) *gorm.DB {
			return db.Model(&Studio{}).Joins(joinActors).Where("fee > ?", 7).Distinct("studios.id")
		}),
		count("Count of groups", func(db *gorm.DB, _ *shop) *gorm.DB { return db.Model(&Actor{}).Joins(joinRoles).Group("roles.film_id") }),
		table("a report", func(db *gorm.DB, _ *shop) *gorm.DB {
			return db.Model(&Studio{}).Select("studios.name, COUNT(actors.id), AVG(fee)").
				Joins("LEFT " + joinActors).Group("studios.name").Order("1")
		}),
		{"generic Joins", func(db *gorm.DB, _ *shop) (any, error) {
			named := func(b gorm.JoinBuilder, studio, _ clause.Table) error {
				b.Where("?.name <> ?", studio, "apex")
				return nil
			}
			return gorm.G[Actor](db).Joins(clause.Has("Studio"), named).Order("actors.id").Find(background)
		}},
		{"a locking join", func(db *gorm.DB, _ *shop) (any, error) {
			var found []Actor
			err := db.Transaction(func(tx *gorm.DB) error {
				return tx.Clauses(clause.Locking{Strength: clause.LockingStrengthUpdate}).Joins("Studio").Order("actors.id").Limit(4).Find(&found).Error
			})
			return found, err
		}},
	}
	for name, join := range joinsOfActors {
		all = append(all,
			find[Actor](name, func(db *gorm.DB, _ *shop) *gorm.DB { return join(db).Order("actors.id") }),
			find[Actor](name+", a page", func(db *gorm.DB, _ *shop) *gorm.DB { return join(db).Order("actors.id DESC").Offset(1).Limit(3) }),
			count(name+", counted", func(db *gorm.DB, _ *shop) *gorm.DB { return join(db).Model(&Actor{}) }))
	}
	return all
}

func answer(tb testing.TB, op operation, db *gorm.DB) string {
	tb.Helper()
	result, err := op.do(db, nil)
	encoded, jsonErr := json.Marshal(result)
	err = errors.Join(err, jsonErr)
	if err != nil {
		tb.Errorf("%s: %v", op.name, err)
	}
	return string(encoded)
}

func TestJoinsAnswerAsOneDatabaseWhicheverSideIsSharded(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		plain := openGORM(t, k, k.Open(t, k.NewDatabase(t)), nil)
		plain.DisableForeignKeyConstraintWhenMigrating = true
		loadCinema(t, plain)
		ops, want := joins(), map[string]string{}
		for _, op := range ops {
			want[op.name] = answer(t, op, plain)
			if slices.Contains([]string{"0", "[]", "[[],0]", `"not found"`}, want[op.name]) {
				t.Errorf("%s finds nothing, so it proves nothing", op.name)
			}
		}
		for name, tables := range shardings {
			t.Run(name, func(t *testing.T) {
				config := shopConfig(t, opening)
				config.Tables = tables
				s := newClusterSite(t, k, 2, config)
				s.DisableForeignKeyConstraintWhenMigrating = true
				loadCinema(t, s.DB)
				for _, op := range ops {
					if got := answer(t, op, s.DB); got != want[op.name] {
						t.Errorf("%s: the cluster gave\n%s\none database gave\n%s", op.name, got, want[op.name])
					}
				}
				if s.cluster.Stats().RowsMoved == 0 {
					t.Error("no join crossed databases")
				}
			})
		}
	})
}
