package gormplugin_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// Parcel and its later versions share a table.
type (
	Parcel struct {
		ID     idgen.ID `snowflake:"pk,localunique"`
		UserID int64    `snowflake:"key" gorm:"index"`
		Code   string   `gorm:"size:20;uniqueIndex"`
		Label  string   `gorm:"size:20;unique"`
		Grams  int      `gorm:"check:grams >= 0"`
		Sent   time.Time
	}
	ParcelV2 struct {
		ID      idgen.ID `snowflake:"pk,localunique"`
		UserID  int64    `snowflake:"key" gorm:"index"`
		Code    string   `gorm:"size:60;uniqueIndex;default:none"`
		Label   string   `gorm:"size:20"`
		Grams   int      `gorm:"check:grams >= 0"`
		Sent    time.Time
		Carrier string `gorm:"size:20;index;default:post;check:carrier <> 'pigeon'"`
	}
)

func (ParcelV2) TableName() string { return "parcels" }

// eachPhysical calls f with plain GORM for every physical table of a logical one, and returns how many there are.
func (s site) eachPhysical(t *testing.T, logical string, f func(db *gorm.DB, table string)) (n int) {
	t.Helper()
	physical := regexp.MustCompile(`^` + logical + `_\d+(g\d+)?$`)
	for _, pool := range s.direct {
		db := openGORM(t, s.kind, pool, nil)
		for _, table := range tablesIn(t, s.kind, pool) {
			if physical.MatchString(table) || s.cluster == nil && table == logical {
				f(db, table)
				n++
			}
		}
	}
	return n
}

func (s site) definition(t *testing.T, db *gorm.DB, table string) (ddl string) {
	t.Helper()
	if s.kind == testserver.SQLite {
		check(t, db.Raw("SELECT sql FROM sqlite_master WHERE name = ?", table).Row().Scan(&ddl))
	} else {
		check(t, db.Raw("SHOW CREATE TABLE "+table).Row().Scan(new(string), &ddl))
	}
	return ddl
}

func wantNoDDL(t *testing.T, s site, models ...any) {
	t.Helper()
	db, log := record(s.DB)
	check(t, db.AutoMigrate(models...))
	// Plain GORM, too, restates a decimal column at every run. Such a statement goes no further than its trial.
	harmless := regexp.MustCompile(`^\s*(SELECT|PRAGMA|ALTER TABLE \S+ MODIFY COLUMN \S+ decimal)`)
	for _, statement := range log.sql {
		if !harmless.MatchString(statement) {
			t.Errorf("a second AutoMigrate ran %s", statement)
		}
	}
}

func TestAutoMigrateMakesEveryPeriodEverywhere(t *testing.T) {
	type Click struct {
		ID idgen.ID `snowflake:"pk,period=day"`
	}
	eachMigrator(t, shopConfig(t, today.AddDate(0, 0, -2)), func(t *testing.T, s site) {
		migrateShop(t, s.DB)
		check(t, s.AutoMigrate(&Click{}))
		for i, pool := range s.direct {
			want := []string{"clicks_20260313", "clicks_20260314", "clicks_20260315", "clicks_20260316",
				"items_202603", "items_202604", "orders_202603", "orders_202604", "receipts_2026", "receipts_2027"}
			tables := tablesIn(t, s.kind, pool)
			for _, table := range want {
				if !slices.Contains(tables, table) {
					t.Errorf("db%d lacks %s", i, table)
				}
			}
			for _, table := range []string{"users", "tags", "order_tags"} {
				if slices.Contains(tables, table) != (i == 0) {
					t.Errorf("%s belongs at home alone, but db%d has %v", table, i, tables)
				}
			}
		}
		tables, err := s.Migrator().GetTables()
		check(t, err)
		tables = slices.DeleteFunc(tables, func(name string) bool { return name == "sqlite_sequence" })
		if want := []string{"clicks", "items", "order_tags", "orders", "receipts", "tags", "users"}; !slices.Equal(tables, want) {
			t.Errorf("GetTables gave %v, want %v", tables, want)
		}
		wantNoDDL(t, s.reopen(t), &User{}, &Order{}, &Item{}, &Receipt{}, &Tag{}, &Click{})
	})
}

func TestAChangedModelReachesEveryTableAndKeepsItsRows(t *testing.T) {
	eachSiteAndMigrator(t, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Parcel{}))
		wantNoDDL(t, s, &Parcel{})
		parcels := make([]Parcel, 9)
		for i := range parcels {
			parcels[i] = Parcel{UserID: int64(i), Code: fmt.Sprint(i), Label: fmt.Sprint(i), Sent: today}
		}
		check(t, s.Create(&parcels).Error)

		check(t, s.AutoMigrate(&ParcelV2{}))
		wantNoDDL(t, s, &ParcelV2{})
		for _, p := range parcels {
			s.wantStored(t, "parcels", p.ID, "carrier", "post")
		}
		tables := s.eachPhysical(t, "parcels", func(db *gorm.DB, table string) {
			if ddl := s.definition(t, db, table); regexp.MustCompile(`(?i)auto_?increment`).MatchString(ddl) ||
				!strings.Contains(ddl, "PRIMARY KEY") {
				t.Errorf("want a primary key without auto-increment, got %s", ddl)
			}
			insert := func(id int, code, carrier string) error {
				return db.Exec("INSERT INTO "+table+" (id, code, label, carrier) VALUES (?, ?, 'same', ?)", id, code, carrier).Error
			}
			long := strings.Repeat("x", 60)
			check(t, insert(1, long, "van"))
			check(t, insert(2, "other", "van"))
			if insert(3, long, "van") == nil || insert(4, "fourth", "pigeon") == nil {
				t.Errorf("%s lacks the unique index or the new check", table)
			}
		})
		if tables < len(s.direct) {
			t.Errorf("only %d tables were found", tables)
		}
	})
}

func TestTheMigratorTakesLogicalNames(t *testing.T) {
	eachSiteAndMigrator(t, func(t *testing.T, s site) {
		m, model := s.Migrator(), &ParcelV2{}
		is := func(what string, got, want bool) {
			t.Helper()
			if got != want {
				t.Fatalf("%s is %v, want %v", what, got, want)
			}
		}
		everywhere := func(column string, want bool) {
			t.Helper()
			is("HasColumn "+column, m.HasColumn("parcels", column), want)
			s.eachPhysical(t, "parcels", func(db *gorm.DB, table string) {
				is(table+"."+column, db.Exec("SELECT "+column+" FROM "+table).Error == nil, want)
			})
		}
		is("HasTable", m.HasTable(model), false)
		check(t, m.CreateTable(&Parcel{}))
		is("HasTable", m.HasTable(model) && m.HasTable("parcels"), true)

		everywhere("carrier", false)
		check(t, m.AddColumn(model, "Carrier"))
		everywhere("carrier", true)
		is("HasColumn by field", m.HasColumn(model, "UserID"), true)
		check(t, m.AlterColumn(model, "Code"))
		columns, err := m.ColumnTypes(model)
		check(t, err)
		code := columns[slices.IndexFunc(columns, func(c gorm.ColumnType) bool { return c.Name() == "code" })]
		value, _ := code.DefaultValue()
		is("the new default", value == "none", true)

		check(t, m.CreateConstraint(model, "chk_parcels_carrier"))
		is("HasConstraint", m.HasConstraint(model, "chk_parcels_carrier") && m.HasConstraint(model, "Carrier"), true)
		check(t, m.DropConstraint(model, "chk_parcels_carrier"))
		is("HasConstraint", m.HasConstraint(model, "chk_parcels_carrier"), false)

		check(t, m.CreateIndex(model, "Carrier"))
		is("HasIndex", m.HasIndex(model, "Carrier") && m.HasIndex("parcels", "idx_parcels_carrier"), true)
		check(t, m.RenameIndex(model, "idx_parcels_carrier", "by_carrier"))
		indexes, err := m.GetIndexes(model)
		check(t, err)
		is("GetIndexes", slices.ContainsFunc(indexes, func(i gorm.Index) bool {
			return i.Table() == "parcels" && i.Name() == "by_carrier"
		}), true)
		check(t, m.DropIndex(model, "by_carrier"))
		is("HasIndex", m.HasIndex(model, "by_carrier") || m.HasIndex(model, "Carrier"), false)

		check(t, m.RenameColumn(model, "Carrier", "shipper"))
		everywhere("shipper", true)
		check(t, m.DropColumn(model, "shipper"))
		everywhere("shipper", false)
		if s.kind != testserver.SQLite {
			table, err := m.TableType(model)
			check(t, err)
			is("TableType", table.Name() == "parcels", true)
		}

		check(t, m.DropTable(model))
		check(t, m.DropTable(model))
		is("HasTable", m.HasTable("parcels"), false)
		is("a physical table's survival", s.eachPhysical(t, "parcels", func(*gorm.DB, string) {}) > 0, false)
	})
}

func TestServersHaveOnlyTheForeignKeysAmongUnshardedTables(t *testing.T) {
	type Reviewer struct{ ID uint }
	type Review struct {
		ID         uint
		Stars      int `gorm:"index"`
		ReviewerID uint
		Reviewer   Reviewer
		PostID     idgen.ID
		Post       Post
	}
	eachMigrator(t, sharding.Config{}, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Review{}))
		migrateBlog(t, s)
		wantNoDDL(t, s, &Review{}, &Post{}, &Comment{})
		references := regexp.MustCompile("REFERENCES `(\\w+)`")
		home := openGORM(t, s.kind, s.direct[0], nil)
		for table, want := range map[string]string{"reviews": "reviewers", "post_labels": "labels"} {
			if found := references.FindAllStringSubmatch(s.definition(t, home, table), -1); len(found) != 1 || found[0][1] != want {
				t.Errorf("%s has the foreign keys %v, want one to %s", table, found, want)
			}
		}
		if !home.Migrator().HasIndex(&Review{}, "Stars") {
			t.Error("reviews lost its index")
		}
		s.eachPhysical(t, "posts", func(db *gorm.DB, table string) {
			if ddl := s.definition(t, db, table); references.MatchString(ddl) {
				t.Errorf("a sharded table has a foreign key: %s", ddl)
			}
		})
		if !s.Migrator().HasConstraint(&Review{}, "Post") {
			t.Error("the cluster lacks the key to posts")
		}
	})
}

func TestMigrationsThatWouldMisleadAreRefused(t *testing.T) {
	type Rekeyed struct {
		ID    idgen.ID `snowflake:"pk"`
		Grams int      `snowflake:"key"`
	}
	eachMigrator(t, sharding.Config{}, func(t *testing.T, s site) {
		home := openGORM(t, s.kind, s.direct[0], nil)
		check(t, home.AutoMigrate(&Note{}))
		check(t, home.Create(&Note{Text: "old"}).Error)
		wantError(t, s.AutoMigrate(&Note{}), "notes")
		wantRefusal(t, s.Create(&Note{}).Error, "notes")
		var text string
		if check(t, home.Model(&Note{}).Select("text").Scan(&text).Error); text != "old" {
			t.Errorf("the old row now has %q", text)
		}

		check(t, s.AutoMigrate(&Parcel{}))
		// From a session made with NewDB, it is only Create that knows which struct is meant.
		wantRefusal(t, s.reopen(t).Table("parcels").AutoMigrate(&Rekeyed{}), "Rekeyed", "user_id")
		wantRefusal(t, s.Table("parcels").Create(&Rekeyed{}).Error, "Rekeyed", "user_id")
		wantRefusal(t, s.Migrator().DropColumn(&Parcel{}, "UserID"), "user_id")
		wantError(t, s.reopen(t).AutoMigrate(7), "unsupported") // the stock migrator panics
	})
}

func TestProcessesThatStartTogetherMigrateOnce(t *testing.T) {
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		var all sync.WaitGroup
		for _, process := range []site{s, s.reopen(t), s.reopen(t).unscoped(), s.reopen(t).unscoped()} {
			all.Go(func() {
				if err := process.AutoMigrate(&Author{}, &Post{}, &Comment{}); err != nil {
					t.Error(err)
				} else if err := process.Create(&Post{Author: &Author{}, Comments: make([]Comment, 1)}).Error; err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		if n := s.count(t, &Comment{}); n != 4 {
			t.Errorf("%d comments, want 4", n)
		}
	})
}

func TestADryRunChangesNothing(t *testing.T) {
	eachMigrator(t, sharding.Config{}, func(t *testing.T, s site) {
		db, log := record(s.Session(&gorm.Session{DryRun: true}))
		check(t, db.Migrator().CreateTable(&Note{}))
		if len(log.sql) != 1 || !strings.HasPrefix(log.sql[0], "CREATE TABLE `notes`") || s.Migrator().HasTable(&Note{}) {
			t.Errorf("want one CREATE TABLE shown and none run, got %q", log.sql)
		}
	})
}

func TestTheMigratorDoesNotWaitForItsOwnTransaction(t *testing.T) {
	eachMigrator(t, sharding.Config{}, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Parcel{}))
		check(t, s.Session(&gorm.Session{PrepareStmt: true}).Transaction(func(tx *gorm.DB) error {
			check(t, tx.Create(&Parcel{Sent: today}).Error)
			return tx.AutoMigrate(&ParcelV2{})
		}))
		var parcel ParcelV2
		check(t, s.First(&parcel).Error)
		if parcel.Carrier != "post" {
			t.Errorf("got %+v", parcel)
		}
	})
}

func TestABatchThatMeetsAnAdoptionHasItsIDsOrFails(t *testing.T) {
	type Ticket struct{ ID, Seat int64 }
	eachCluster(t, sharding.Config{CatalogTrust: time.Hour}, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Ticket{}))
		check(t, migrations.Adopt(t.Context(), s.reopen(t).cluster, sharding.Table{Name: "tickets"}))
		tickets := []Ticket{{Seat: 1}, {Seat: 2}}
		if s.Create(&tickets).Error != nil {
			check(t, s.Create(&tickets).Error)
		}
		for _, ticket := range tickets {
			s.wantStored(t, "tickets", idgen.ID(ticket.ID), "seat", ticket.Seat)
		}
		if n := s.count(t, &Ticket{}); n != 2 {
			t.Errorf("%d tickets are stored", n)
		}
	})
}
