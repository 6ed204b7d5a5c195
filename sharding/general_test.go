package sharding_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// newLibrary has sharded loans and editions, and racks at home. Several columns have one name, or nearly one type.
func newLibrary(tb testing.TB, k testserver.Kind) *shop {
	s := newShop(tb, k, func(c *sharding.Config) { c.Tables = []sharding.Table{{Name: "loans"}, {Name: "editions"}} })
	s.create("CREATE TABLE racks (no INT PRIMARY KEY, size INT, tag VARCHAR(12))")
	s.both("INSERT INTO racks VALUES (1, 30, 'oak'), (2, 20, 'Fir'), (3, 10, 'elm'), (4, 5, NULL)")
	s.create("CREATE TABLE editions (id BIGINT NOT NULL, printing INT NOT NULL, copies INT, PRIMARY KEY (id, printing))")
	for i := range 3 {
		s.both("INSERT INTO editions VALUES (?, 1, 1), (?, 2, 2), (?, 3, 3)", s.id(i, i), s.idAgain(i, i), s.idAgain(i, i))
	}
	more, types := "", ""
	if k != testserver.SQLite {
		types = `, wood ENUM('fir','FIR','oak') CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, marks SET('torn','wet','lost'), flags BIT(3),
			stamp CHAR(40), fine BIGINT UNSIGNED, weight FLOAT, overdue TIME`
	}
	s.create("CREATE TABLE loans (id BIGINT NOT NULL PRIMARY KEY, no INT, rack INT, size INT, title VARCHAR(12), abbr VARCHAR(3), " +
		"out_at DATETIME, due DATE" + types + ")")
	for i := range 9 {
		if k != testserver.SQLite {
			more = fmt.Sprintf(", %d, %d, %d, 'stamp %[3]d', %d, %[4]d.1234567, '%d:00:00'", 1+i%3, i%8, 2+i%2, i, 92+i)
		}
		title := []string{"oak", "oakwood", "fir", "firs", "elm"}[i%5]
		s.both(fmt.Sprintf("INSERT INTO loans VALUES (%d, %d, %d, %d, '%s', '%.3[5]s', '2025-02-0%[2]d 0%[6]d:00:00', '2025-02-0%[2]d'%[7]s)",
			s.id(i%3, i%4), i+1, 1+i%3, 100+i*4%9, title, i%2, more))
	}
	return s
}

// idAgain is the ID that id has just made.
func (s *shop) idAgain(database, month int) int64 {
	s.serial--
	return s.id(database, month)
}

var unprovable = map[string]string{
	"a subquery's column is narrower than the value": `
		SELECT title FROM loans WHERE title NOT IN (SELECT abbr FROM loans)
		SELECT no, title IN (SELECT abbr FROM loans WHERE no > 1) AS v FROM loans
		mysql,mariadb: SELECT no, out_at IN (SELECT due FROM loans) AS v FROM loans
		mysql,mariadb: SELECT no, title = ANY (SELECT abbr FROM loans) AS v, title <> ALL (SELECT abbr FROM loans) AS g1 FROM loans
		SELECT no, no + 0.25 IN (SELECT rack FROM loans) AS v FROM racks
		SELECT 'oaks' IN (SELECT abbr FROM loans GROUP BY abbr) AS v
		SELECT a.no, a.title IN (SELECT abbr FROM loans b WHERE b.rack = a.rack) AS v FROM loans a`,
	"a name that two tables have": `
		mysql,mariadb: SELECT l.size AS pages, r.size FROM loans l JOIN racks r ON r.no = l.rack ORDER BY size, pages
		mysql,mariadb: SELECT l.no AS loan, r.no FROM loans l JOIN racks r ON r.no = 4 - l.rack ORDER BY no, loan LIMIT 2
		mysql,mariadb: SELECT r.size, COUNT(*) FROM loans l JOIN racks r ON r.no = l.rack GROUP BY size
		mysql,mariadb: SELECT r.size, COUNT(*) FROM loans l JOIN racks r ON r.no = l.rack GROUP BY r.size HAVING size + 1 > 15
		mysql,mariadb: SELECT l.id, r.size FROM loans l JOIN racks r ON r.no = l.rack HAVING size < 25
		SELECT l.*, 200 - l.size AS size FROM loans l ORDER BY size`,
	"a name that belongs to an outer query": `
		mysql,mariadb: SELECT no, (SELECT SUM(rack) FROM loans HAVING no = 3) AS v FROM racks
		mysql,mariadb: SELECT r.no, (SELECT SUM(rack) FROM loans r HAVING r.size = 20) AS v FROM racks r
		mysql,mariadb: SELECT no, (SELECT COUNT(*) FROM racks HAVING size = 104) AS v FROM loans
		SELECT no, (SELECT COUNT(*) FROM loans t WHERE t.title = t.tag) AS v FROM racks t
		SELECT no, (SELECT COUNT(*) FROM racks t WHERE t.tag = t.title) AS v FROM loans t
		mysql: SELECT no AS n FROM loans UNION SELECT 0 ORDER BY (SELECT MIN(size) FROM racks WHERE racks.no < n), n`,
	"an aggregate that belongs to an outer query": `
		mysql: SELECT abbr, (SELECT size FROM racks WHERE no = COUNT(*)) AS v FROM loans GROUP BY abbr
		mysql,mariadb: SELECT (SELECT SUM(l.size)) AS v FROM loans l
		mysql,mariadb: SELECT (SELECT MAX((SELECT l.size)) FROM racks WHERE no = 1) AS v FROM loans l`,
	"labels": `
		mysql,mariadb: SELECT tag FROM loans full JOIN racks ON racks.no = full.rack
		mysql: SELECT tag, racks.place, racks.size FROM (SELECT rack AS place FROM loans) racks JOIN racks ON no = place
		mysql: SELECT loans.title, loans.k FROM (SELECT 2 AS k) loans JOIN loans ON loans.rack = loans.k
		mysql: SELECT loans.* FROM (SELECT 2 AS k) loans JOIN loans ON rack = k`,
	"a CTE within a CTE": `
		WITH a AS (WITH b AS (SELECT rack FROM loans) SELECT x.rack FROM b x JOIN b y ON x.rack = y.rack) SELECT COUNT(*) FROM a p, a q
		WITH a AS (WITH b AS (SELECT no FROM racks WHERE no IN (SELECT rack FROM loans)) SELECT x.no FROM b x, b y) \
			SELECT COUNT(*) FROM a p, a q`,
	"a GROUP BY that the server drops": `
		SELECT no FROM racks WHERE no IN (SELECT rack FROM loans GROUP BY 1)
		mysql,mariadb: SELECT no FROM racks WHERE no IN (SELECT no FROM loans GROUP BY abbr)
		mysql,mariadb: SELECT no FROM racks WHERE no IN (SELECT 9 UNION SELECT no FROM loans GROUP BY abbr)
		mysql,mariadb: racks <- DELETE FROM racks WHERE no NOT IN (SELECT no + 1 FROM loans GROUP BY abbr)`,
	"a subquery that the server does not run": `
		SELECT no FROM racks WHERE EXISTS (SELECT (SELECT size FROM loans) FROM editions)
		mysql,mariadb: SELECT no, IF(no > 9, (SELECT MIN(fine - 5) FROM loans), 0) AS v FROM racks
		mysql,mariadb: SELECT no, CASE WHEN no > 9 THEN (SELECT (SELECT size FROM loans) FROM editions LIMIT 1) END AS v FROM racks
		mysql,mariadb: SELECT COUNT(*) FROM loans WHERE 1 = 0 AND no = (SELECT (SELECT size FROM racks) FROM editions LIMIT 1)
		mysql,mariadb: WITH unused AS (SELECT MIN(fine - 5) FROM loans) SELECT COUNT(*) FROM editions
		mysql,mariadb: fails! SELECT no, IF(no > 1, (SELECT MIN(fine - 5) FROM loans), 0) FROM racks`,
	"values that are drawn once": `
		mysql,mariadb: SELECT COUNT(DISTINCT token) FROM loans, (SELECT UUID() AS token) once
		mysql,mariadb: SELECT COUNT(DISTINCT x) FROM loans, (SELECT RAND() AS x UNION ALL SELECT RAND()) twice
		mysql: SELECT COUNT(DISTINCT x) FROM loans, (SELECT RAND() AS x FROM racks) each_rack
		mysql,mariadb: SELECT COUNT(DISTINCT (SELECT RAND() FROM editions LIMIT 1)) FROM loans
		sqlite: SELECT COUNT(DISTINCT (SELECT RANDOM())) FROM loans`,
	"an ID that repeats": `
		SELECT copies FROM editions e JOIN racks r ON r.no = 4 ORDER BY e.id, e.printing DESC LIMIT 2
		mysql,mariadb: SELECT id, printing FROM editions ORDER BY id, printing LIMIT 5 FOR UPDATE SKIP LOCKED`,
	"ENUM, SET and BIT": `
		mysql,mariadb: SELECT r.no, l.no FROM racks r JOIN loans l ON CONVERT(r.tag USING utf8mb4) COLLATE utf8mb4_general_ci = l.wood
		mysql,mariadb: SELECT COUNT(DISTINCT flags, stamp) FROM loans
		mysql,mariadb: SELECT FIND_IN_SET('lost', marks) AS v FROM (SELECT marks FROM loans ORDER BY no LIMIT 8) first
		mysql,mariadb: SELECT FIND_IN_SET('lost', marks) AS v FROM (SELECT DISTINCT marks FROM loans) kinds
		mysql,mariadb: SELECT marks FROM loans GROUP BY marks HAVING FIND_IN_SET('lost', marks) < 3`,
	"a quotient that is stored": `
		mysql,mariadb: (SELECT no, title FROM loans) l <- INSERT INTO loans (id, no, title) \
			SELECT id + printing * 100, 20, COALESCE(copies / 3, printing / 7.0) FROM editions
		mysql,mariadb: (SELECT no, stamp FROM loans) l <- INSERT INTO loans (id, no, stamp) \
			SELECT id + printing * 100, 20, COALESCE(copies / 3 / 7, printing / 7) FROM editions
		mysql,mariadb: (SELECT no, stamp FROM loans) l <- INSERT INTO loans (id, no, stamp) SELECT id + 1000, 20, rack / 3 FROM loans
		mysql,mariadb: (SELECT no, stamp FROM loans) l <- INSERT INTO loans (id, no, stamp) \
			(SELECT DISTINCT id + 1000, 20, rack / 3 FROM loans) UNION ALL SELECT id + 2000, 21, rack / 7 FROM loans
		mysql,mariadb: (SELECT no, stamp FROM loans) l <- INSERT INTO loans (id, no, stamp) \
			WITH few AS (SELECT id, rack FROM loans WHERE no < 4) SELECT id + 1000, (SELECT 20), rack / 3 FROM few
		mysql,mariadb: (SELECT no, stamp FROM loans) l <- INSERT INTO loans (id, no, stamp) \
			SELECT id + printing * 100, 20, copies / 3 FROM editions WHERE printing IN (SELECT rack FROM loans)
		mysql,mariadb: (SELECT no, stamp FROM loans) l <- INSERT INTO loans (id, no, stamp) \
			SELECT SQL_BUFFER_RESULT id + printing * 100, 20, copies / 3 FROM editions`,
	"a MIN or MAX that is computed with": `
		mysql,mariadb: SELECT CONCAT(MAX(weight)) AS a, CAST(MIN(weight) AS CHAR) AS b, MAX(weight) * 2 AS c FROM loans
		mysql,mariadb: SELECT MAX(overdue) = '100:0:0' AS a, MAX(overdue) > '99:00:00' AS b FROM loans
		mysql,mariadb: SELECT JSON_ARRAY(MAX(no > 1)) AS v FROM loans`,
	"an aggregate with no type": `
		SELECT IFNULL(MAX(NULL), MAX(out_at)) + 0 AS v FROM loans
		SELECT COALESCE((SELECT MIN(NULL) FROM editions), MAX(due)) + 0 AS v FROM loans
		SELECT IFNULL(blank, MAX(due)) + 0 AS v FROM (SELECT NULL AS blank, due FROM loans) padded GROUP BY blank`,
}

func TestShapesThatNoFastStrategyAcceptsAnswerAsOneTable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newLibrary(t, k)
		for name, lines := range unprovable {
			t.Run(name, func(t *testing.T) { s.in(t).pin(lines) })
		}
	})
}

func TestAUserDefinedAggregateSeesAllRows(t *testing.T) {
	t.Parallel()
	s := newLibrary(t, testserver.MariaDB)
	for _, db := range append(s.direct, s.plain) {
		s.exec(db, `CREATE AGGREGATE FUNCTION product(x INT) RETURNS BIGINT BEGIN DECLARE p BIGINT DEFAULT 1;
			DECLARE CONTINUE HANDLER FOR NOT FOUND RETURN p; LOOP FETCH GROUP NEXT ROW; SET p = p * x; END LOOP; END`)
		s.exec(db, "CREATE FUNCTION twice(x INT) RETURNS INT DETERMINISTIC RETURN 2 * x")
	}
	s.pin(`
		SELECT product(no) AS v FROM loans
		SELECT twice(product(rack)) AS v FROM loans WHERE no > 2 LIMIT 3
		SELECT abbr, product(no) AS v, COUNT(*) FROM loans GROUP BY abbr
		SELECT rack AS r FROM loans GROUP BY r ORDER BY product(size)
		SELECT p + 1 AS v FROM (SELECT product(no) AS p FROM loans) whole
		SELECT product(l.no) AS v FROM loans l JOIN racks r ON r.no = l.rack LIMIT 1`)

	plan, err := s.cluster.Explain(t.Context(), "SELECT twice(no) FROM loans ORDER BY id LIMIT 2")
	s.ok(err)
	if strings.Contains(plan.String(), "Gather") {
		t.Errorf("an ordinary function is gathered:\n%v", plan)
	}
}

func TestNamedLocksAreTakenAtHome(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newLibrary(t, k)
		conn, err := s.db.Conn(t.Context())
		s.ok(err)
		defer conn.Close()
		name := s.query(conn, "SELECT DATABASE()")[0]
		s.query(conn, "SELECT GET_LOCK(CONCAT(?, no), 0) FROM loans WHERE no < 4", name)
		s.query(conn, "SELECT GET_LOCK(CONCAT(?, 4), 0) FROM loans WHERE id = ?", name, s.number(conn, "SELECT id FROM loans WHERE no = 2"))
		for no := 1; no <= 4; no++ {
			if released := s.query(conn, "SELECT RELEASE_LOCK(CONCAT(?, ?))", name, no); released[0] != "1|" {
				t.Errorf("releasing lock %d gave %v", no, released)
			}
		}
	}, servers...)
}

// addZone defines a time zone whose clocks go back from 03:00 to 02:00 on 27 October 2024.
func addZone(s *shop, db *sql.DB) string {
	const zone = 7001
	s.exec(db, "REPLACE INTO mysql.time_zone VALUES (?, 'N')", zone)
	s.exec(db, "REPLACE INTO mysql.time_zone_name VALUES ('Autumn', ?)", zone)
	s.exec(db, "REPLACE INTO mysql.time_zone_transition_type VALUES (?, 0, 3600, 0, 'W'), (?, 1, 7200, 1, 'S')", zone, zone)
	s.exec(db, "REPLACE INTO mysql.time_zone_transition VALUES (?, 1711846800, 1), (?, 1729990800, 0)", zone, zone)
	return "time_zone=%27Autumn%27"
}

func TestATimestampInTheRepeatedHourIsExactOrRefused(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "users")
		s.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, n INT, at TIMESTAMP NULL)")
		s.both("INSERT INTO users VALUES (1, 'Ada')")
		utc := s.withOptions(t, "time_zone=%27%2B00%3A00%27")
		for i, at := range []string{"00:40:00", "01:20:00", "00:10:00", "05:00:00", "06:00:00"} {
			utc.both("INSERT INTO events VALUES (?, ?, ?)", s.id(i%2, i%4), i, "2024-10-27 "+at)
		}
		const joined = " FROM events e JOIN users u ON u.id = 1"
		utc.pin("SELECT UNIX_TIMESTAMP(at) AS v" + joined)
		s.withOptions(t, addZone(s, s.plain)).pin(`
			SELECT n, at` + joined + `
			SELECT HOUR(at) AS g0, COUNT(*)` + joined + ` GROUP BY 1
			SELECT UNIX_TIMESTAMP(at) AS v` + joined + ` WHERE n > 2
			value! SELECT UNIX_TIMESTAMP(at), RANK() OVER (ORDER BY n) FROM events
			value! SELECT n, RANK() OVER (ORDER BY at) FROM events
			value! SELECT UNIX_TIMESTAMP(a.at) FROM events a JOIN events b ON b.id = a.id
			mariadb: value! SELECT MIN(at) FROM events WHERE n < 2
			mariadb: value! SELECT a.n FROM events a JOIN events b ON a.at < b.at`)
	}, servers...)
}
