package dialect_test

import (
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/DATA-DOG/go-sqlmock"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func wantUnfit(t *testing.T, what string, err error, words string) {
	t.Helper()
	var unfit dialect.Unfit
	if words == "" && err != nil || words != "" && (!errors.As(err, &unfit) || !strings.Contains(err.Error(), words)) {
		t.Errorf("%s: got %v, want %q", what, err, words)
	}
}

func TestDetectNamesAVersionThatIsTooOld(t *testing.T) {
	errWentOn := errors.New("the version was accepted")
	for version, want := range map[string]string{
		"5.7.44-log": "5.7.44-log is too old", "8.0.32": "8.0.32 is too old", "10.5.27-MariaDB": "10.5.27-MariaDB is too old",
		"other": "not one of MySQL", "8.0.33": "", "9.1.0": "", "10.6.0-MariaDB": "", "5.5.5-10.11.6-MariaDB-log": "",
	} {
		db, mock, err := sqlmock.New()
		if err != nil {
			t.Fatal(err)
		}
		mock.ExpectQuery("VERSION").WillReturnRows(sqlmock.NewRows([]string{"version"}).AddRow(version))
		mock.ExpectQuery("DATABASE").WillReturnError(errWentOn)
		if _, err = dialect.Detect(t.Context(), dialect.MySQLDriver, db); errors.Is(err, errWentOn) {
			err = nil
		}
		wantUnfit(t, version, err, want)
		db.Close()
	}
}

func TestDSNsAreComparedByMeaning(t *testing.T) {
	const dsn = "user:pa/ss?w=rd@tcp(host)/shop?"
	for _, c := range [][3]string{
		{"parseTime=1&timeTruncate=1s", "timeTruncate=1000ms&parseTime=True", ""},
		{"", "loc=UTC&clientFoundRows=false&tinyInt1IsBool=0", ""},
		{"tls=true&timeout=1s", "interpolateParams=true", ""},
		{"parseTime=true", "", "parseTime"},
		{"loc=Europe%2FParis", "loc=Asia%2FTokyo", "loc"},
	} {
		wantUnfit(t, c[0]+" and "+c[1], dialect.CheckDSNsAlike(dialect.MySQLDriver, dsn+c[0], dsn+c[1]), c[2])
	}
}

func TestABadOptionIsNamedWithoutItsValue(t *testing.T) {
	for _, name := range []string{"timeout", "loc", "tls", "compress", "strict"} {
		err := dialect.CheckDSN(dialect.MySQLDriver, "user@tcp(host)/shop?"+name+"=secret")
		wantUnfit(t, name, err, name)
		if err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%v quotes the value", err)
		}
	}
}

func inspect(t *testing.T, db *sql.DB) dialect.Server {
	t.Helper()
	server, err := dialect.Detect(t.Context(), dialect.MySQLDriver, db)
	if err != nil {
		t.Fatal(err)
	}
	return server
}

func TestServersAreComparedByWhatTheirSettingsDo(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		dsn := k.NewDatabase(t)
		detect := func(options string) dialect.Server { return inspect(t, k.Open(t, dsn+"&"+options)) }
		home := detect("time_zone='%2B00:00'")
		if zone, _ := time.Now().Zone(); zone == "UTC" {
			wantUnfit(t, "the system's zone", home.Check(detect("time_zone=SYSTEM"), false), "")
		}
		wantUnfit(t, "another zone", home.Check(detect("time_zone='%2B01:00'"), true), "time_zone")
		lenient := detect("time_zone='%2B00:00'&explicit_defaults_for_timestamp=0")
		wantUnfit(t, "a primary that writes otherwise", home.Check(lenient, false), "explicit_defaults_for_timestamp")
		wantUnfit(t, "a replica that would write otherwise", home.Check(lenient, true), "")
	}, testserver.MySQL, testserver.MariaDB)
}

func TestADefinitionIsWholeAndLeavesTheSessionAsItWas(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		db := k.Open(t, k.NewDatabase(t)+"&sql_mode=ANSI&time_zone='%2B02:00'&charset=latin1")
		db.SetMaxOpenConns(1)
		session := func() string {
			rows, err := dialect.Texts(t.Context(), db, "SELECT @@sql_mode, @@time_zone, @@character_set_results, @@collation_connection")
			if err != nil {
				t.Fatal(err)
			}
			return strings.Join(rows[0], " ")
		}
		before := session()
		d := inspect(t, db)
		if err := d.DDL().ExecPrinted(t.Context(), db, []string{`CREATE TABLE t (n INT) COMMENT "注文"`}); err != nil {
			t.Fatal(err)
		}
		if texts, err := d.DDL().Definition(t.Context(), db, "t"); err != nil || !strings.Contains(texts[0], "COMMENT='注文'") {
			t.Errorf("got %q, %v", texts, err)
		}
		if _, err := d.DDL().Definition(t.Context(), db, "absent"); !dialect.IsMissingTable(err) {
			t.Errorf("got %v for a missing table", err)
		}
		if after := session(); after != before {
			t.Errorf("the session had %s, and now has %s", before, after)
		}
	}, testserver.MySQL, testserver.MariaDB)
}
