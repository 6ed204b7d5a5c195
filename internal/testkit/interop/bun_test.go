package interop

import (
	"testing"
	"testing/fstest"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/mysqldialect"
	"github.com/uptrace/bun/migrate"
)

type bunOrder struct {
	bun.BaseModel `bun:"table:orders,alias:o"`

	ID     int64 `bun:",pk,autoincrement"`
	UserID int64
	Total  int64
}

func TestBun(t *testing.T) {
	onBoth(t, func(s site) {
		ddl, db := bun.NewDB(s.ddl, mysqldialect.New()), bun.NewDB(s.db, mysqldialect.New())
		s.migratesOnce(func() error { return failure(ddl.NewCreateTable().Model((*bunOrder)(nil)).IfNotExists().Exec(ctx)) })
		files := migrate.NewMigrations()
		s.ok(files.Discover(fstest.MapFS{"20250101000000_index.tx.up.sql": {Data: []byte("CREATE INDEX by_user ON orders (user_id);")}}))
		migrator := migrate.NewMigrator(ddl, files)
		s.ok(migrator.Init(ctx))
		s.migratesOnce(func() error { return failure(migrator.Migrate(ctx)) })

		one, batch := bunOrder{UserID: 7, Total: 100}, []bunOrder{{UserID: 7, Total: 101}, {UserID: 7, Total: 102}, {UserID: 7, Total: 103}}
		s.ok(failure(db.NewInsert().Model(&one).Exec(ctx)))
		s.ok(failure(db.NewInsert().Model(&batch).Exec(ctx)))
		var spread []bunOrder
		for _, user := range users {
			spread = append(spread, bunOrder{ID: s.newID(user), UserID: user, Total: user})
		}
		s.ok(failure(db.NewInsert().Model(&spread).Exec(ctx)))
		for _, order := range append(append(batch, one), spread...) {
			s.stored(order.ID, order.Total)
		}

		one.Total = 200
		s.ok(failure(db.NewUpdate().Model(&one).WherePK().Exec(ctx)))
		s.ok(failure(db.NewDelete().Model(&batch).WherePK().Exec(ctx)))
		var top []bunOrder
		n, err := db.NewSelect().Model(&top).Order("total DESC").Limit(2).ScanAndCount(ctx)
		if s.ok(err); n != 9 || len(top) != 2 || top[0].Total != 200 || top[1].Total != 8 {
			s.Errorf("of %d orders, the largest are %v", n, top)
		}
	})
}
