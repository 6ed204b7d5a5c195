package sharding_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

var files atomic.Int64

// file returns the start of a LOAD DATA that reads a text. End, if not nil, is an error that follows it.
func file(tb testing.TB, text string, end error) string {
	name := fmt.Sprint("file", files.Add(1))
	mysql.RegisterReaderHandler(name, func() io.Reader {
		if end != nil {
			return io.MultiReader(strings.NewReader(text), iotest.ErrReader(end))
		}
		return strings.NewReader(text)
	})
	tb.Cleanup(func() { mysql.DeregisterReaderHandler(name) })
	return "LOAD DATA LOCAL INFILE 'Reader::" + name + "' "
}

func eachLoading(t *testing.T, test func(*testing.T, *shop)) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		if k == testserver.SQLite {
			return // which has no LOAD
		}
		s := newShop(t, k, nil)
		s.exec(s.plain, "SET GLOBAL local_infile = 1")
		const rest = "user_id BIGINT, code VARCHAR(6) UNIQUE, total DECIMAL(6, 2) NOT NULL DEFAULT 1 CHECK (total >= 0), " +
			"twice DECIMAL(7, 2) AS (total * 2), day DATE, raw VARBINARY(9))"
		s.exec(s.db, "CREATE TABLE orders (id BIGINT PRIMARY KEY, "+rest)
		s.exec(s.plain, "CREATE TABLE orders (id BIGINT PRIMARY KEY AUTO_INCREMENT, "+rest)
		test(t, s)
	})
}

const loadedRows = "SELECT user_id, code, total, twice, day, raw FROM orders"

func TestALoadStoresWhatOneTableWould(t *testing.T) {
	eachLoading(t, func(t *testing.T, s *shop) {
		const csv = "INTO TABLE orders FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' LINES TERMINATED BY '\\r\\n' IGNORE 1 LINES "
		id := s.id(s.databaseOf(7), 1)
		for _, load := range []string{
			file(t, "1\ta\t2.5\n2\tb\\tc\t\\N\n3\tA\t9\n4\ttoo long by far\t1.239\n5\n6\tneg\t-1\n", nil) +
				"INTO TABLE orders (user_id, code, total)",
			file(t, "user,code,day\r\n3,\"x,\"\"y\",1.2.2025\r\n4,é,31.12.2024\r\n", nil) +
				strings.Replace(csv, "orders", "orders CHARACTER SET utf8mb4", 1) +
				"(user_id, code, @day) SET day = STR_TO_DATE(@day, '%d.%m.%Y'), raw = UNHEX('00FF')",
			file(t, "5\ta\t3\n5\tnew\t4\n6\tnew\t5\n", nil) + "REPLACE INTO TABLE `orders` (user_id, code, total)",
			file(t, fmt.Sprintf("%d\t7\tid\n%[1]d\t7\tagain\n", id), nil) + "INTO TABLE orders (id, user_id, code)",
			file(t, "", nil) + "INTO TABLE orders",
		} {
			s.both(load)
			s.same(loadedRows)
		}
		s.same("SELECT code FROM orders WHERE id = ?", id)
		s.same("SELECT code FROM orders WHERE user_id = 6")
		s.refused(s.db, "only as its target", file(t, "1\n", nil)+"INTO TABLE orders (user_id) SET total = (SELECT MAX(total) FROM orders)")
	})
}

func TestALoadIsAllOrNothing(t *testing.T) {
	eachLoading(t, func(t *testing.T, s *shop) {
		var many strings.Builder
		for i := range 20_100 {
			fmt.Fprintf(&many, "\\N\t%d\n", i)
		}
		misplaced := fmt.Sprintf("%d\t%d\n", s.id(1, 1), s.userIn(2))
		const into = "INTO TABLE orders (id, user_id)"
		s.refused(s.db, "user_id", file(t, many.String()+misplaced, nil)+into)
		broken := errors.New("the disk has failed")
		if _, err := s.db.Exec(file(t, many.String(), broken) + into); err == nil {
			t.Error("a file that cannot be read to its end was loaded")
		}
		s.same(loadedRows)

		tx := s.begin()
		s.exec(tx, file(t, "\\N\t1\n\\N\t2\n", nil)+into)
		if n := s.number(tx, "SELECT ROW_COUNT()"); n != 2 {
			t.Errorf("ROW_COUNT() is %d", n)
		}
		s.refused(tx, "user_id", file(t, many.String()+misplaced, nil)+into)
		s.ok(tx.Commit())
		s.exec(s.plain, "INSERT INTO orders (user_id) VALUES (1), (2)")
		s.both(file(t, many.String(), nil) + "INTO TABLE orders (@id, user_id)")
		s.same(loadedRows)
	})
}
