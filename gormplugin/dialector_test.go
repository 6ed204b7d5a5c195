package gormplugin_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"
	"gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/gormplugin"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// asserting writes other SQL when the dialector is not of its driver's type, as the values of gorm.io/datatypes do.
type asserting string

func isDrivers(db *gorm.DB) bool {
	switch db.Dialector.(type) {
	case *mysql.Dialector, *sqlite.Dialector:
		return true
	}
	return false
}

func (a asserting) GormValue(_ context.Context, db *gorm.DB) clause.Expr {
	if !isDrivers(db) {
		return gorm.Expr("'wrapped'")
	}
	return gorm.Expr("?", string(a))
}

func (asserting) GormDBDataType(db *gorm.DB, _ *schema.Field) string {
	if !isDrivers(db) {
		return "not a type ("
	}
	return "varchar(20)"
}

type document struct {
	ID   idgen.ID `snowflake:"pk"`
	Body asserting
}

func TestTheDialectorKeepsItsTypeOnEveryPath(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		const body = asserting("text")
		check(t, s.AutoMigrate(&document{}))
		check(t, s.Migrator().AlterColumn(&document{}, "Body"))
		scope := func(db *gorm.DB) *gorm.DB { return db.Where("?", isDrivers(db)) }
		use := func(db *gorm.DB) error {
			db, log := record(db)
			doc := document{Body: body}
			check(t, db.Create(&doc).Error)
			check(t, db.Model(&doc).Update("body", body).Error)
			check(t, db.Exec("UPDATE documents SET body = ?", body).Error)
			check(t, db.Scopes(scope).Where(db.Where("body = ?", body).Or("body = ?", body)).First(&doc).Error)
			check(t, db.Table("documents").Scopes(scope).Select("id").Where("body = ?", body).Row().Scan(&doc.ID))
			check(t, db.Raw("SELECT id FROM documents WHERE body = ?", body).Row().Scan(&doc.ID))
			_, err := gorm.G[document](db).Where("body = ?", body).First(t.Context())
			check(t, err)
			deleted := db.Table("documents").Scopes(scope).Where("body = ?", body).Delete(nil)
			if !isDrivers(db) || deleted.RowsAffected != 1 || strings.Contains(fmt.Sprint(log.sql), "wrapped") {
				t.Errorf("the dialector is a %T, %d rows were deleted, and the SQL was %q", db.Dialector, deleted.RowsAffected, log.sql)
			}
			return deleted.Error
		}
		for _, db := range []*gorm.DB{s.DB, s.unscoped().DB, s.Session(&gorm.Session{PrepareStmt: true})} {
			check(t, use(db))
			check(t, db.Transaction(use))
		}
	})
}

func TestParsingOnTheRootDoesNotChooseLaterTables(t *testing.T) {
	s := newPlainSite(t, testserver.SQLite)
	check(t, s.Statement.Parse(&Note{}))
	check(t, s.AutoMigrate(&document{}))
	check(t, s.Create(&document{}).Error)
	if s.Migrator().HasTable("notes") || s.count(t, &document{}) != 1 {
		t.Error("documents went to the table of the model that was parsed")
	}
}

// GORM takes the scopes off a DB that is given as a group of conditions, as an empty filter often is.
func TestTheRootAsAConditionKeepsItsMigrator(t *testing.T) {
	type Rekeyed struct {
		ID   idgen.ID `snowflake:"pk"`
		Text string   `snowflake:"key"`
	}
	eachCluster(t, sharding.Config{}, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&document{}))
		for range 3 {
			check(t, s.Where(s.DB).Find(&[]document{}).Error)
		}
		check(t, s.AutoMigrate(&document{}, &Note{}))
		note := Note{Text: "sharded"}
		check(t, s.Create(&note).Error)
		s.wantStored(t, "notes", note.ID, "text", "sharded")
		wantRefusal(t, s.Table("notes").AutoMigrate(&Rekeyed{}), "Rekeyed")
	})
}

func TestTheAppsOwnSQLIsNotTakenForTheMigrators(t *testing.T) {
	s := newClusterSite(t, testserver.SQLite, 2, sharding.Config{})
	check(t, s.AutoMigrate(&Note{}))
	check(t, s.Statement.Parse(&document{}))
	check(t, s.Exec("CREATE TABLE `documents` (`id` integer PRIMARY KEY AUTOINCREMENT,`body` varchar(20),`own` text)").Error)
	check(t, s.Exec("INSERT INTO documents (own) VALUES ('kept')").Error)
	var n int
	check(t, s.Raw("SELECT count(*) FROM sqlite_master WHERE tbl_name = ?", "notes").Scan(&n).Error)
	if n != 0 {
		t.Errorf("the app's own query of home's tables was rewritten, and found %d", n)
	}
}

type (
	embedding struct{ *sharding.Cluster }
	metered   struct{ inner idgen.Source }
)

func (m *metered) Fill(ctx context.Context, shard int, ids []idgen.ID) error {
	return m.inner.Fill(ctx, shard, ids)
}

func TestAWrappedClusterShards(t *testing.T) {
	s := newClusterSite(t, testserver.SQLite, 3, sharding.Config{})
	for i, source := range []idgen.Source{embedding{s.cluster}, &embedding{s.cluster}, &metered{embedding{s.cluster}}} {
		db, table := openGORM(t, s.kind, s.cluster.DB(), source), fmt.Sprint("notes", i)
		check(t, db.Table(table).AutoMigrate(&Note{}))
		note := Note{Text: "sharded"}
		check(t, db.Table(table).Create(&note).Error)
		s.wantStored(t, table, note.ID, "text", "sharded")
	}
	wantError(t, openGORM(t, s.kind, s.direct[0], nil).Use(gormplugin.New(embedding{s.cluster})), "not open on the cluster")
}

type warnings struct {
	logger.Interface
	texts []string
}

func (w *warnings) Warn(_ context.Context, format string, args ...any) {
	w.texts = append(w.texts, fmt.Sprintf(format, args...))
}
