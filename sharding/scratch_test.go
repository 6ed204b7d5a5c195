package sharding_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/sharding"
)

// club has a table of each kind that a write must tell apart, and bins at home.
type club struct {
	*shop
	// names gives each {name} in a statement its value.
	names *strings.Replacer
	views []string
}

// clubViews read all that a club stores, but for IDs that a statement may make.
var clubViews = []string{
	"SELECT nick, seat, opens, grade, visits FROM players", "SELECT team, turn, note FROM turns", "SELECT * FROM lockers",
	"SELECT coach, k, g, v, w, word FROM drills", "SELECT * FROM drafts", "SELECT * FROM bins",
}

func newClub(tb testing.TB, k testserver.Kind, change func(*sharding.Config)) club {
	s := newShop(tb, k, func(cfg *sharding.Config) {
		cfg.Since, cfg.Tables = today.AddDate(0, -1, -10), []sharding.Table{
			{Name: "players"}, {Name: "turns", Key: "team"}, {Name: "lockers", Key: "team", NoID: true},
			{Name: "drills", Key: "coach", MutableKey: true}, {Name: "drafts"},
		}
		if change != nil {
			change(cfg)
		}
	})
	id := "id BIGINT AUTO_INCREMENT PRIMARY KEY"
	if k == testserver.SQLite {
		id = "id INTEGER PRIMARY KEY"
	}
	s.create("CREATE TABLE players (" + id + `, nick VARCHAR(8), seat INT, opens TIME, grade TINYINT UNSIGNED, visits INT NOT NULL DEFAULT 0,
		UNIQUE (nick), UNIQUE (seat), UNIQUE (opens), UNIQUE (grade), CONSTRAINT few CHECK (visits < 1000))`)
	s.create("CREATE TABLE turns (" + id + ", team BIGINT NOT NULL DEFAULT 5, turn INT NOT NULL, note VARCHAR(30), UNIQUE (team, turn))")
	s.create("CREATE TABLE lockers (team BIGINT NOT NULL, a VARCHAR(5) NOT NULL, b VARCHAR(5) NOT NULL, n INT, " +
		"PRIMARY KEY (team, a, b), UNIQUE (n))")
	s.create("CREATE TABLE drills (" + id + ", coach BIGINT, k INT, g INT, v INT, w INT, word VARCHAR(20))")
	s.create("CREATE TABLE drafts (id BIGINT NOT NULL, rev INT NOT NULL, v INT, PRIMARY KEY (id, rev))")
	s.create("CREATE TABLE bins (k INT PRIMARY KEY, v INT, tag VARCHAR(40))")
	var names []string
	for i := range 9 {
		names = append(names, fmt.Sprintf("{%d}", i), fmt.Sprint(s.id(i%3, 2+i%2)))
	}
	c := club{s, strings.NewReplacer(names...), clubViews}
	for _, insert := range []string{
		"INSERT INTO players VALUES ({0}, 'ann', 1, '09:00:00', 0, 0), ({1}, 'bob', 2, '09:30:00', NULL, 0), ({2}, '7', 3, NULL, NULL, 0)",
		"INSERT INTO turns (team, turn) VALUES (1, 1), (1, 2), (1, 3), (2, 1), (3, 1)",
		"INSERT INTO lockers VALUES (1, 'x,y', 'z', 1), (1, 'x', 'y,z', 2), (2, 'x', 'y', 3), (3, 'x', 'y', 4)",
		"INSERT INTO drills VALUES ({0}, 1, 1, 1, 10, 1, 'x'), ({1}, 1, 2, 2, 20, 2, 'y'), " +
			"({2}, 2, 3, 2, 30, 3, 'z'), ({3}, 3, 4, 2, 40, 4, '0')",
		"INSERT INTO drafts VALUES ({0}, 1, 1), ({0}, 2, 2), ({1}, 1, 3), ({1}, 2, 4)",
		"INSERT INTO bins VALUES (1, 1, 'one'), (2, 2, 'two'), (3, 3, 'three')",
	} {
		s.both(c.names.Replace(insert))
	}
	return c
}

// effect runs statements in a transaction that it rolls back, and tells all that they did.
func (c club) effect(ctx context.Context, db *sql.DB, first string, statements []string) (effect []string) {
	c.Helper()
	tx, err := db.BeginTx(ctx, nil)
	c.ok(err)
	defer tx.Rollback()
	if first != "" {
		c.query(tx, c.names.Replace(first))
	}
	for _, statement := range statements {
		var failure *mysql.MySQLError
		switch rows, err := c.outcome(ctx, tx, statement); {
		case errors.As(err, &failure):
			effect = append(effect, fmt.Sprint("error ", failure.Number))
		case errors.Is(err, sharding.ErrUnsupported):
			effect = append(effect, err.Error())
		case err != nil:
			effect = append(effect, "error")
		default:
			effect = append(effect, rows...)
		}
	}
	for _, view := range c.views {
		effect = append(effect, fmt.Sprint(slices.Sorted(slices.Values(c.query(tx, view)))))
	}
	// The indexes must lead to every row.
	for _, lookup := range []string{"players WHERE nick = 'ann'", "players WHERE seat = 2", "lockers WHERE n = 3", "drills WHERE coach = 2"} {
		effect = append(effect, c.query(tx, "SELECT COUNT(*) FROM "+lookup)...)
	}
	return effect
}

func (c club) outcome(ctx context.Context, tx *sql.Tx, statement string) ([]string, error) {
	if strings.HasPrefix(statement, "SELECT") || strings.Contains(statement, "RETURNING") {
		t, err := read(tx.QueryContext(ctx, statement))
		return t.rows, err
	}
	result, err := tx.ExecContext(ctx, statement)
	if err != nil {
		return nil, err
	}
	n, err := result.RowsAffected()
	return []string{fmt.Sprint(n, " affected")}, err
}

// judge runs each line, of statements between semicolons, on both paths, in a new transaction and in one that began away from home.
// A line may start with the servers that it is for.
func (c club) judge(lines string) {
	c.Helper()
	for line := range strings.Lines(strings.ReplaceAll(strings.TrimSpace(lines), "\\\n", "")) {
		if kinds, rest, ok := strings.Cut(line, ": "); ok && strings.ToLower(kinds) == kinds {
			if line = rest; !strings.Contains(strings.ReplaceAll(kinds, "servers", "mysql,mariadb"), string(c.kind)) {
				continue
			}
		}
		statements := strings.Split(c.names.Replace(strings.TrimSpace(line)), "; ")
		want := c.effect(context.Background(), c.plain, "", statements)
		for name, ctx := range map[string]context.Context{"fast": c.Context(), "general": control.WithGeneralPath(c.Context())} {
			for _, first := range []string{"", "SELECT 1 FROM drafts WHERE id = {1}"} {
				if first != "" && c.kind == testserver.MySQL && strings.Contains(line, "/* at home */") {
					continue
				}
				if got := c.effect(ctx, c.db, first, statements); !slices.Equal(got, want) {
					c.Errorf("%s\non the %s path, after %q: %s", strings.TrimSpace(line), name, first, firstDifference(got, want))
					break
				}
			}
		}
	}
}

func firstDifference(got, want []string) string {
	for len(got) > 1 && len(want) > 1 && got[0] == want[0] {
		got, want = got[1:], want[1:]
	}
	return fmt.Sprintf("got %s, want %s", got[0], want[0])
}

var awkwardWrites = map[string]string{
	"strict mode": `
		servers: DELETE d FROM drills d JOIN bins b ON b.k = d.k WHERE b.tag = 0
		servers: DELETE FROM players WHERE nick = 7
		servers: UPDATE drills SET w = 0 WHERE word = 5
		mysql: UPDATE drills SET w = 0 WHERE word = 0 ORDER BY k LIMIT 2
		servers: UPDATE bins SET v = (SELECT d.v / 0 FROM drills d WHERE d.k = bins.k)
		servers: UPDATE drills SET v = (SELECT MAX(v) / 0 FROM bins)
		servers: INSERT INTO drills (v) VALUES ((@n := 2) / 0)
		servers: INSERT INTO drills (v) SELECT v / (k - 1) FROM bins
		servers: INSERT INTO bins (k) SELECT seat + 10 FROM players WHERE nick > 1
		servers: INSERT INTO turns (team, turn) VALUES (18446744073709551616, 1)
		servers: UPDATE IGNORE drills d JOIN bins b ON b.k = d.k SET d.v = b.v / 0 WHERE b.tag = 0
		servers: UPDATE drills d JOIN bins b ON b.k = d.k SET d.v = 1 ORDER BY d.k LIMIT 1
		servers: DELETE FROM drills WHERE k IN (SELECT g FROM drills)`,
	"the order of assignments and rows": `
		servers: UPDATE drills a JOIN drills b ON b.k = a.k + 1 SET a.v = b.v, a.w = a.v
		servers: UPDATE drills a JOIN drills b ON b.k = a.k + 1 SET a.v = a.v + 1, b.w = b.v
		servers: UPDATE drills d JOIN bins b ON b.k = d.k SET d.v = b.v + 7, b.tag = d.word
		servers: UPDATE drills a JOIN drills b ON b.k = a.k + 1 SET a.v = a.v + 1, b.v = b.v
		servers: UPDATE drills a JOIN drills b ON b.k = a.k + 1 SET a.v = a.v + 1, b.v = b.v + 1
		servers: UPDATE drills a JOIN drills b ON b.k = a.k + 1 SET a.id = {6}, b.v = 1 WHERE a.k = 1
		servers: DELETE a, b FROM drills a JOIN drills b ON b.k = a.k + 1
		servers: UPDATE bins SET k = k + 10, v = (SELECT MAX(d.v) FROM drills d WHERE d.k = bins.v)
		UPDATE drills SET coach = coach + 1, v = (SELECT MAX(b.v) FROM bins b WHERE b.k = drills.coach)
		UPDATE drills SET g = g + 1, v = (SELECT MAX(b.v) FROM bins b WHERE b.k = drills.g)
		UPDATE drills SET g = 3, v = (SELECT MAX(b.v) FROM bins b WHERE b.k = drills.g) WHERE g = 1
		UPDATE bins SET v = 3, tag = (SELECT MAX(turn) FROM turns WHERE team = bins.v) WHERE v = 1
		servers: UPDATE players p JOIN bins b ON b.k = p.seat SET p.visits = b.v, b.v = p.seat + 5 WHERE p.nick = 'ann'
		servers: UPDATE players p JOIN bins b ON b.k = p.seat SET p.visits = b.v, b.v = p.seat + 5 WHERE p.nick = 'bob'
		servers: UPDATE drills d JOIN bins b ON b.k = d.k SET d.v = b.v, b.v = d.w + 5 WHERE d.coach = 1
		servers: UPDATE drills d JOIN bins b ON b.k = d.k SET d.v = b.v, b.v = d.w + 5 WHERE d.coach = 2
		servers: UPDATE (players) SET seat = seat + 10
		UPDATE turns SET turn = turn - 1 WHERE team = 1
		UPDATE drafts SET rev = rev - 1
		servers: UPDATE drafts SET rev = rev + 1 ORDER BY (SELECT MAX(k) FROM bins WHERE k <= rev) DESC LIMIT 4
		servers: INSERT INTO drafts VALUES ({0}, 2, 7), ({0}, 2, 8) ON DUPLICATE KEY UPDATE rev = 3
		servers: UPDATE players SET seat = seat + 1 ORDER BY seat DESC
		servers: UPDATE players SET seat = seat + 1 ORDER BY seat
		servers: UPDATE lockers SET n = CASE n WHEN 1 THEN 9 WHEN 3 THEN 1 WHEN 2 THEN 3 ELSE n END ORDER BY FIELD(n, 1, 3, 2)
		servers: UPDATE drills SET v = RAND(7) * 1000 ORDER BY k
		servers: SET @i = 10, @s = _latin1 'é', @d = 1.50; UPDATE drills SET v = (@i := @i + k), word = CONCAT(@s, @d) ORDER BY k DESC; \
			SELECT @i, @s, @d
		UPDATE drafts SET rev = rev + 10 WHERE v IN (SELECT k FROM bins WHERE bins.v = drafts.rev)`,
	"subqueries that a server may not run": `
		servers: UPDATE bins SET v = IF(k = 1, (SELECT d.v FROM drills d WHERE d.g = bins.k), 0)
		servers: UPDATE players SET visits = IF(seat = 1, (SELECT d.v FROM drills d WHERE d.g = players.seat), 0)
		UPDATE bins SET v = (k, v) = (SELECT k, g FROM drills d WHERE d.k = bins.k)
		servers: DELETE IGNORE FROM bins WHERE k = (SELECT k FROM drills d WHERE d.g = bins.k)
		servers: DELETE IGNORE FROM players WHERE seat = (SELECT k FROM drills d WHERE d.g = players.seat)
		servers: UPDATE drills SET v = (SELECT MAX(v))`,
	"keys": `
		servers: DELETE r FROM drafts r JOIN bins b ON b.k = r.v
		DELETE FROM drafts WHERE EXISTS (SELECT 1 FROM bins b WHERE b.k = drafts.v)
		servers: UPDATE lockers l JOIN bins b ON b.k = l.team SET l.n = NULL
		sqlite: UPDATE lockers SET n = NULL FROM bins b WHERE b.k = lockers.team
		sqlite: UPDATE drills SET v = b.v, word = b.tag FROM bins b WHERE b.k = drills.k AND drills.g = 1 RETURNING word
		INSERT INTO turns (turn) VALUES (1), (2)
		servers: INSERT INTO turns VALUES (NULL, DEFAULT, 7, 'a')
		servers: INSERT INTO turns (turn, team) VALUES (8, turn - 6), (9, 2.6)
		mariadb,sqlite: INSERT INTO turns (turn, note) VALUES (1, 'b'), (2, 'a') RETURNING note, team`,
	"unique values": `
		SELECT seat FROM players WHERE opens = '09:00:00'; DELETE FROM players WHERE opens = '09:30:00'
		servers: REPLACE INTO players (id, seat) VALUES ({7}, 0x31)
		REPLACE INTO players (id, nick, seat) VALUES ({7}, 'ann', 2), ({7}, 'cy', 9)
		REPLACE INTO players (nick, seat) SELECT tag, k FROM bins
		REPLACE INTO players SELECT * FROM players WHERE seat = 1
		servers: INSERT IGNORE INTO players (id, grade) VALUES ({7}, -1)
		servers: INSERT IGNORE INTO players (nick, opens) VALUES ('far too long', 'soon'), ('far too late', NULL), ('ANN', NULL)
		servers: INSERT IGNORE INTO players (seat, visits) VALUES (7, 1000), (8, 1)
		servers: INSERT INTO players (nick) VALUES ('ann'), ('ann') ON DUPLICATE KEY UPDATE seat = IF(seat = 1, 2, 30)
		servers: INSERT IGNORE INTO players (nick) VALUES ('ann'), ('ann') ON DUPLICATE KEY UPDATE seat = IF(seat = 1, 2, 30)
		servers: INSERT INTO players (nick) VALUES ('ann'), ('cy'), ('ann') ON DUPLICATE KEY UPDATE seat = seat + 10
		sqlite: INSERT INTO players (nick) VALUES ('ann'), ('ann') ON CONFLICT (nick) DO UPDATE SET seat = IIF(seat = 1, 2, 30)
		servers: UPDATE IGNORE players SET seat = 2 WHERE seat = 1
		servers: UPDATE IGNORE players SET seat = seat + 1 WHERE seat < 3 ORDER BY seat
		sqlite: UPDATE OR IGNORE players SET seat = 2 WHERE seat = 1
		sqlite: UPDATE OR REPLACE players SET seat = 2 WHERE seat = 1
		servers: INSERT IGNORE INTO players (nick) VALUES ('ann') ON DUPLICATE KEY UPDATE seat = 2
		servers: INSERT INTO players (seat, nick) VALUES (1, CONCAT('n', seat)), (9, 'n1') ON DUPLICATE KEY UPDATE visits = visits + 1
		sqlite: INSERT INTO players (seat) VALUES (1), (9), (9) ON CONFLICT (seat) DO UPDATE SET visits = visits + 1
		servers: INSERT INTO lockers VALUES (3, 'p', 'q', 3), (1, 'x,y', 'z', 8) ON DUPLICATE KEY UPDATE n = VALUES(n) + 10
		UPDATE players SET visits = (SELECT 1000 * MAX(v) FROM bins WHERE k = seat)`,
	"upserts from a SELECT": `
		mysql: INSERT INTO bins (k, v) SELECT DISTINCT g, 0 FROM drills ON DUPLICATE KEY UPDATE v = bins.v + (drills.k > 0)
		servers: INSERT INTO players (seat) SELECT k FROM drills d ORDER BY k ON DUPLICATE KEY UPDATE visits = d.v + players.visits
		mysql: INSERT INTO bins (k) SELECT k FROM drills d ON DUPLICATE KEY UPDATE v = (SELECT COUNT(*) FROM turns WHERE turn <= d.k)`,
	"computed values": `
		servers: INSERT INTO turns (team, turn, note) SELECT coach, 10 + k, COALESCE(v / 3, w / 7) FROM drills
		servers: INSERT INTO turns (team, turn, note) SELECT coach, 10, AVG(v) / 7 FROM drills GROUP BY coach
		servers: INSERT INTO turns (team, turn, note) SELECT coach, 10 + k, JSON_OBJECT('p', v / 4, 'b', v > 15) FROM drills
		servers: INSERT INTO drills (id, id) VALUES ({7}, {7}); INSERT INTO drills (id, k) VALUES ({7}); INSERT INTO drills SELECT k FROM bins
		servers: INSERT INTO lockers (a, b) VALUES ('p', 'q')
		servers: SET @step = 4; INSERT INTO drills (id) VALUES ({1}) ON DUPLICATE KEY UPDATE v = @step
		servers: INSERT INTO turns (team, turn, note) SELECT k, b'1111', 0x41 FROM bins`,
}

func TestAwkwardWritesDoWhatTheyDoToOneTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		c := newClub(t, k, nil)
		for name, lines := range awkwardWrites {
			t.Run(name, func(t *testing.T) { club{c.in(t), c.names, c.views}.judge(lines) })
		}
		c.sound()
	})
}

// clubWith adds to the DSN of a club's databases, and of its plain one.
func clubWith(t *testing.T, k testserver.Kind, options string) club {
	c := newClub(t, k, func(cfg *sharding.Config) {
		for i := range cfg.Databases {
			cfg.Databases[i].DSN += options
		}
	})
	c.plain.SetMaxOpenConns(1)
	for setting := range strings.SplitSeq(options[1:], "&") {
		c.exec(c.plain, "SET "+setting)
	}
	return c
}

func TestWritesObeyTheSessionsModes(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		clubWith(t, k, "&sql_mode=''").judge(`
			INSERT INTO players (id, visits, seat) VALUES ({7}, NULL, DEFAULT), ({8}, NULL, DEFAULT)
			INSERT INTO players (id, visits) VALUES ({7}, NULL)
			DELETE d FROM drills d JOIN bins b ON b.k = d.k WHERE b.tag = 0`)
		clubWith(t, k, "&sql_safe_updates=1&group_concat_max_len=4").judge(`
			DELETE FROM players
			DELETE FROM players ORDER BY seat LIMIT 1
			UPDATE players SET seat = seat + 10 WHERE seat > 1 ORDER BY seat
			UPDATE lockers l JOIN bins b ON b.k = l.team SET l.n = l.n + b.v + 10 WHERE b.k = 1
			UPDATE drills d JOIN bins b ON b.v = d.k SET d.w = 0
			INSERT INTO drills (word) SELECT GROUP_CONCAT(nick ORDER BY seat) FROM players`)
	}, servers...)
}

func TestAStoredFunctionInAWriteRunsOnceForEachRow(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		c := newClub(t, k, nil)
		for _, db := range []*sql.DB{c.direct[0], c.plain} {
			c.exec(db, `CREATE FUNCTION draw() RETURNS INT READS SQL DATA
				BEGIN UPDATE bins SET v = v + 1 WHERE k = 2; RETURN (SELECT v FROM bins WHERE k = 2); END`)
		}
		c.judge(`
			REPLACE INTO players (id, seat) VALUES ({4}, draw()) /* at home */
			INSERT INTO players (seat) VALUES (draw()), (draw()) ON DUPLICATE KEY UPDATE visits = draw() /* at home */
			UPDATE drills SET v = draw() ORDER BY k DESC /* at home */`)
	}, servers...)
}

func TestTheGeneralPathTakesMoreRowsThanFitInMemory(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		c := newClub(t, k, func(cfg *sharding.Config) { cfg.MaxHeldBytes = 4000 })
		c.both("INSERT INTO drills (coach, k, g, v) WITH RECURSIVE n(i) AS (SELECT 5 UNION ALL SELECT i + 1 FROM n WHERE i < 450) " +
			"SELECT i % 7, i, i % 5, i FROM n")
		c.judge(`
			UPDATE drills SET w = (SELECT COUNT(*) FROM drafts r WHERE r.v <= drills.g), coach = g
			REPLACE INTO players (seat, visits) SELECT k % 300, v FROM drills ORDER BY k
			UPDATE bins SET v = (SELECT SUM(a.v + b.g) FROM drills a, drills b WHERE a.g = bins.k AND b.k = a.k + bins.k)
			servers: INSERT INTO bins (k) SELECT k FROM drills d ON DUPLICATE KEY UPDATE v = d.v + d.k`)
		if k != testserver.SQLite {
			c.both("INSERT INTO players (seat) SELECT k + 10 FROM drills WHERE k < 200")
			c.refused(c.db, "one row at a time",
				"INSERT INTO players (seat) VALUES (1), (901) ON DUPLICATE KEY UPDATE seat = seat + IFNULL(@no, 900)")
		}
	})
}

func TestARowKeepsEveryValueOnItsWayThroughAScratchTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, func(cfg *sharding.Config) { cfg.Tables = []sharding.Table{{Name: "samples"}} })
		s.create(`CREATE TABLE samples (id BIGINT PRIMARY KEY, n INT, f FLOAT, d DOUBLE, m DECIMAL(30, 12), u BIGINT UNSIGNED, bits BIT(11),
			y YEAR, e ENUM('b', 'a'), tags SET('x', 'y'), day DATE, at DATETIME(6), stamp TIMESTAMP(3) NULL, span TIME(2),
			old TEXT CHARACTER SET latin1, padded CHAR(4), raw VARBINARY(9), doc JSON, spot POINT, twice INT AS (n * 2) STORED,
			hidden INT INVISIBLE DEFAULT 4, words TEXT, UNIQUE (n), FULLTEXT (words))`)
		for _, db := range []*sql.DB{s.db, s.plain} {
			db.SetMaxOpenConns(1)
			s.exec(db, "SET sql_mode = ''")
		}
		s.both(`INSERT INTO samples VALUES (?, 1, 1.2345678, 0.1e0 + 0.2e0, 123456789012345678.000000000001, 18446744073709551615,
			1027, 0, 'a', 'x,y',
			'0000-00-00', '2024-02-29 23:59:59.999999', 0, '-838:59:58.99', 'é€', 'a ', x'00FF27', JSON_OBJECT('p', 1.50, 'q', JSON_ARRAY(2.5, 2.5e0,
			DATE '2024-01-02', '2024-01-02'), 'a "b', TIME '10:00:00'), POINT(1, 2), DEFAULT, '')`, s.id(1, 0))
		s.both("INSERT INTO samples (id, n, stamp, doc, hidden) VALUES (?, 2, '2024-01-02 03:04:05.678', 'null', 9)", s.id(2, 1))
		for _, db := range []*sql.DB{s.db, s.plain} {
			s.exec(db, "SET sql_mode = 'TRADITIONAL'")
		}
		s.both("UPDATE samples SET n = n + 1 ORDER BY n DESC")
		s.same(`SELECT id, n, f + 0e0, d, m, u, bits + 0, y + 0, e, tags, CONCAT(day), at, CONCAT(stamp), span, HEX(old), padded, raw,
			CONCAT(doc),
			JSON_TYPE(JSON_EXTRACT(doc, '$.q[0]')) AS q0, JSON_TYPE(JSON_EXTRACT(doc, '$.q[1]')) AS q1, JSON_TYPE(JSON_EXTRACT(doc, '$.q[2]')) AS q2,
			JSON_TYPE(JSON_EXTRACT(doc, '$.q[3]')) AS q3, HEX(spot), twice, hidden, words FROM samples`)
		s.sound()
	}, servers...)
}

func TestAnErrorNamesTheUsersRowAndTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		c := newClub(t, k, nil)
		for _, statement := range []string{
			"INSERT INTO players (id, nick) VALUES ({6}, 'a'), ({7}, 'b'), ({8}, 'much too long')",
			"INSERT INTO drills (coach, word) VALUES (1, 'a'), (2, 'b'), (3, REPEAT('c', 21)), (4, 'd')",
			"INSERT INTO players (id, nick) VALUES ({6}, 'a'), ({7}, 'much too long') ON DUPLICATE KEY UPDATE visits = 1",
			"INSERT INTO players (id, seat) VALUES ({6}, 8), ({7}, 8)",
			"INSERT INTO players (id, visits) VALUES ({6}, 8), ({7}, 8000)",
		} {
			_, want := c.plain.Exec(c.names.Replace(statement))
			for _, ctx := range []context.Context{t.Context(), control.WithGeneralPath(t.Context())} {
				_, got := c.db.ExecContext(ctx, c.names.Replace(statement))
				before, _, _ := strings.Cut(fmt.Sprint(want), " failed for ") // which names the schema
				if want == nil || !strings.HasPrefix(fmt.Sprint(got), before) || strings.Contains(fmt.Sprint(got), "scratch") {
					t.Errorf("%s\n got %v\nwant %v", statement, got, want)
				}
			}
		}
	}, servers...)
}

func TestAnUpsertTellsWhichRowItHasMet(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, func(cfg *sharding.Config) {
			cfg.Tables = append(slices.Clip(cfg.Tables), sharding.Table{Name: "wide"}, sharding.Table{Name: "bare"},
				sharding.Table{Name: "near", Key: "team", LocalUnique: true})
		}, "orders")
		s.db.SetMaxOpenConns(1)
		lastID := func(ctx context.Context, query string, args ...any) int64 {
			t.Helper()
			result, err := s.db.ExecContext(ctx, query, args...)
			s.ok(err)
			id, err := result.LastInsertId()
			s.ok(err)
			return id
		}
		s.create("CREATE TABLE bare (id BIGINT PRIMARY KEY, n INT)")
		own := lastID(t.Context(), "INSERT INTO bare (n) VALUES (0)")
		if met := lastID(t.Context(), "INSERT INTO bare (id) VALUES (?) ON DUPLICATE KEY UPDATE n = n + 1", own); met != own {
			t.Errorf("by its ID, %d was met as %d", own, met)
		}
		for _, name := range []string{"wide", "near"} {
			s.create("CREATE TABLE " + name + " (id BIGINT PRIMARY KEY, team BIGINT, code INT, n INT, UNIQUE (team, code))")
			for code, ctx := range []context.Context{t.Context(), t.Context(), control.WithGeneralPath(t.Context())} {
				team := s.userIn(code)
				upsert := "INSERT INTO " + name + " (team, code, n) VALUES (?, ?, 0) ON DUPLICATE KEY UPDATE "
				first, second := lastID(ctx, upsert+"n = n + 1", team, 1), lastID(ctx, upsert+"n = n + 1", team, 2)
				s.number(s.db, "SELECT LAST_INSERT_ID()") // so that home has it
				got := []int64{
					lastID(ctx, upsert+"n = n + 1", team, 1), s.number(s.db, "SELECT LAST_INSERT_ID()"), lastID(ctx, upsert+"n = n", team, 1),
					lastID(ctx, upsert+"id = LAST_INSERT_ID(id)", team, 1), s.number(s.db, "SELECT LAST_INSERT_ID()"),
				}
				if want := []int64{first, second, 0, first, first}; first == 0 || !slices.Equal(got, want) {
					t.Errorf("%s in db%d: got %v, want %v", name, code, got, want)
				}
			}
		}
		result, err := s.db.Exec("INSERT INTO near (team) VALUES (1), (2), (3), (4), (5), (6)")
		s.ok(err)
		if _, err := result.LastInsertId(); !strings.Contains(fmt.Sprint(err), "the rows are stored") {
			t.Errorf("a batch over several shards gave %v", err)
		}
	}, servers...)
}

func TestEverydayWritesNeedNoTemporaryTables(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		c := newClub(t, k, nil)
		cfg, user := c.cfg, fmt.Sprint("clerk", time.Now().UnixNano())
		cfg.Databases, cfg.NoRollover = slices.Clone(cfg.Databases), true
		c.exec(c.plain, "CREATE USER "+user)
		recovery := map[testserver.Kind]string{testserver.MySQL: ", XA_RECOVER_ADMIN"}[k]
		c.exec(c.plain, "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, PROCESS"+recovery+" ON *.* TO "+user)
		for i := range cfg.Databases {
			cfg.Databases[i].DSN = strings.Replace(cfg.Databases[i].DSN, "root@", user+"@", 1)
		}
		db := open(t, cfg).DB()
		for statement := range strings.Lines(c.names.Replace(`UPDATE players SET visits = visits + 1, nick = 'al' WHERE id = {0}
			UPDATE players SET seat = seat + 10 WHERE nick = 'bob'
			UPDATE players SET opens = NULL WHERE visits = 0
			UPDATE drills SET v = 0 WHERE coach = 1 ORDER BY id LIMIT 1
			UPDATE drills SET coach = 3 WHERE coach = 2
			UPDATE drills d JOIN bins b ON b.k = d.k SET d.word = b.tag, d.v = d.v + b.v WHERE b.v > 1
			UPDATE bins SET v = (SELECT SUM(v) FROM drills WHERE drills.k = bins.k)
			DELETE t FROM turns t JOIN bins b ON b.k = t.team WHERE b.k = 3
			INSERT INTO players (nick, seat) VALUES ('al', 20), ('cy', 21) ON DUPLICATE KEY UPDATE seat = VALUES(seat)
			INSERT INTO players (nick) VALUES ('al') ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id)
			INSERT INTO drills (id, coach) VALUES ({0}, 2), ({5}, 2) ON DUPLICATE KEY UPDATE coach = VALUES(coach)
			INSERT INTO turns (team, turn) SELECT coach, 10 + COUNT(*) FROM drills GROUP BY coach
			REPLACE INTO lockers VALUES (2, 'p', 'q', 1)`)) {
			if got, want := c.exec(db, statement), c.exec(c.plain, statement); got != want {
				t.Errorf("%s affected %d rows, and on one table %d", statement, got, want)
			}
		}
		c.refused(db, "CREATE TEMPORARY TABLES", "UPDATE players SET seat = seat + 1 ORDER BY seat DESC")
		c.sound()
	}, servers...)
}

func TestSharedLocksByAMutableKeyDoNotExcludeEachOther(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		c := newClub(t, k, nil)
		query := "SELECT k FROM drills WHERE coach = 1 " +
			map[testserver.Kind]string{testserver.MySQL: "FOR SHARE NOWAIT", testserver.MariaDB: "LOCK IN SHARE MODE NOWAIT"}[k]
		for _, tx := range []*sql.Tx{c.begin(), c.begin()} {
			if rows := c.query(tx, query); len(rows) != 2 {
				t.Errorf("got %v", rows)
			}
		}
	}, servers...)
}

func TestReturnedRowsOfSeveralTablesStayWithinMaxHeldBytes(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.SQLite, func(cfg *sharding.Config) { cfg.MaxHeldBytes = 500 }, "events")
	for i := range 60 {
		s.both("INSERT INTO events VALUES (?, ?)", s.id(i%3, i%4), i)
	}
	if _, err := read(s.db.Query("DELETE FROM events RETURNING n")); !strings.Contains(fmt.Sprint(err), "MaxHeldBytes") {
		t.Errorf("got %v", err)
	}
	s.agrees("events")
}
