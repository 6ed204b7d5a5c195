package interop

import (
	"errors"
	"testing"
	"testing/fstest"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database/mysql"
	"github.com/golang-migrate/migrate/v4/source/iofs"
)

func TestGolangMigrate(t *testing.T) {
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"1_orders.up.sql": "CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, user_id BIGINT, total INT);\n" +
			"CREATE INDEX by_user ON orders (user_id);\n",
		"2_seed.up.sql":   "INSERT INTO orders (user_id, total) VALUES (1, 1), (2, 2), (3, 3);\nUPDATE orders SET total = total * 10;\n",
		"3_more.up.sql":   "BEGIN;\nINSERT INTO orders (user_id, total) VALUES (4, 4), (5, 5);\nCOMMIT;\n",
		"3_more.down.sql": "START TRANSACTION;\nDELETE FROM orders WHERE user_id > 3;\nCOMMIT;\n",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	onBoth(t, func(s site) {
		source, err := iofs.New(files, ".")
		s.ok(err)
		conn, err := s.ddl.Conn(ctx)
		s.ok(err)
		database, err := mysql.WithConnection(ctx, conn, &mysql.Config{})
		s.ok(err)
		m, err := migrate.NewWithInstance("iofs", source, "mysql", database)
		s.ok(err)
		defer m.Close()

		s.ok(m.Up())
		if err := m.Up(); !errors.Is(err, migrate.ErrNoChange) {
			s.Errorf("a second run gave %v", err)
		}
		s.want("[[69]]", "SELECT SUM(total) FROM orders")
		s.ok(m.Steps(-1))
		s.want("[[60]]", "SELECT SUM(total) FROM orders")
		s.ok(m.Drop())
		s.want("[]", "SHOW TABLES")
	})
}
