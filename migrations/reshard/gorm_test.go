package reshard_test

import (
	"context"
	"testing"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/gormplugin"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations/reshard"
)

func TestAnAppThatMigratesAtItsStartStartsDuringASplit(t *testing.T) {
	t.Parallel()
	type User struct {
		ID    idgen.ID `snowflake:"pk,period=none"`
		Email string   `gorm:"size:50;uniqueIndex"`
	}
	type Renamed struct {
		User
		Name string
	}
	s := unopened(t, startServers(t, testserver.MariaDB)).reopen().withTargets("db2")
	start := func() *gorm.DB {
		app := s.reopen()
		db, err := gorm.Open(mysql.New(mysql.Config{Conn: app.db}), &gorm.Config{Logger: logger.Discard})
		s.ok(err)
		s.ok(db.Use(gormplugin.New(app.cluster)))
		return db
	}
	s.ok(start().AutoMigrate(&User{}))
	restart := func() {
		db := start()
		s.ok(db.AutoMigrate(&User{}))
		s.run(s.ddl, "CREATE TABLE IF NOT EXISTS users (id BIGINT PRIMARY KEY)")
		s.ok(db.Create(&User{Email: "ada@example.com"}).Error)
		waiting, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		s.fails(db.WithContext(waiting).Table("users").AutoMigrate(&Renamed{}), "deadline")
	}
	s.ok(reshard.Split(at(ctx, map[reshard.Step]func(){reshard.Verifying: restart}), s.cluster, "db1", "db2"))
	s.ok(start().Table("users").AutoMigrate(&Renamed{}))
	s.want(1, "SELECT COUNT(*) FROM users WHERE name IS NULL")
}
