package sharding_test

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/fleet/replication"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/gate"
	"github.com/snowshard/snowshard/sharding"
)

type mockedKey struct{}

// mockConnector gives the test's statements a mock, and the catalog and upkeep a real database.
type mockConnector struct {
	driver.Connector
	mock driver.Connector
}

func (c mockConnector) Connect(ctx context.Context) (driver.Conn, error) {
	server, err := c.Connector.Connect(ctx)
	if err != nil || ctx.Value(mockedKey{}) == nil {
		return server, err
	}
	mock, err := c.mock.Connect(ctx)
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	return &mockConn{mock.(fullConn), server.(fullConn)}, nil
}

type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
}

// mockConn is a real connection until the check of its settings has ended, with a SET.
type mockConn struct {
	fullConn
	server fullConn
}

func (c *mockConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return cmp.Or(c.server, c.fullConn).QueryContext(ctx, query, args)
}

func (c *mockConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	server := c.server
	if server == nil {
		return c.fullConn.ExecContext(ctx, query, args)
	}
	c.server = nil
	return driver.ResultNoRows, server.Close()
}

// exactSQL matches byte for byte, except that <xid> stands for a global name with db0 deciding, and <token> for a row of tokens.
var exactSQL = sqlmock.QueryMatcherFunc(func(want, got string) error {
	got = regexp.MustCompile(`\(\d{9,},[01],\d+,\d+\)`).ReplaceAllString(got, "(<token>)")
	if regexp.MustCompile(`[A-Z2-7]{16}-0-[A-Z2-7]{26}`).ReplaceAllString(got, "<xid>") != want {
		return fmt.Errorf("got %q, want %q", got, want)
	}
	return nil
})

// newMockedShop returns a context whose statements go to the mocks.
func newMockedShop(t *testing.T, k testserver.Kind, ids idgen.Source) (*shop, context.Context, []sqlmock.Sqlmock) {
	var mocks []sqlmock.Sqlmock
	s := newShop(t, k, func(cfg *sharding.Config) {
		cfg.IDs = ids
		for i, d := range cfg.Databases {
			db, mock, err := sqlmock.NewWithDSN(d.DSN, sqlmock.QueryMatcherOption(exactSQL))
			mocked, errMock := fleet.Connector("sqlmock", d.DSN)
			server, errServer := fleet.Connector("mysql", d.DSN)
			if err := errors.Join(err, errMock, errServer); err != nil {
				t.Fatal(err)
			}
			cfg.Databases[i] = sharding.Database{Name: d.Name, Connector: mockConnector{server, mocked}}
			mocks = append(mocks, mock)
			t.Cleanup(func() {
				if err := mock.ExpectationsWereMet(); err != nil {
					t.Errorf("%s: %v", d.Name, err)
				}
				db.Close()
			})
		}
	}, "events")
	return s, context.WithValue(t.Context(), mockedKey{}, true), mocks
}

func expectExecs(mock sqlmock.Sqlmock, statements ...string) {
	for _, statement := range statements {
		mock.ExpectExec(statement).WithoutArgs().WillReturnResult(driver.ResultNoRows)
	}
}

const (
	mockXID      = "'<xid>','1',1936617335"
	mockDecision = "INSERT INTO snowshard_decisions (xid, committed) VALUES ('<xid>', " + gate.Pass + ")"
	mockTokens   = "INSERT INTO snowshard_tokens (logical, peer, slot, token) VALUES (<token>) " +
		"ON DUPLICATE KEY UPDATE token = token ^ VALUES(token)"
)

func TestExactSQLOfASplitInsert(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s, ctx, mocks := newMockedShop(t, k, nil)
		a, b, c := s.id(1, 0), s.id(0, 1), s.id(1, 0)
		const tail = " ON DUPLICATE KEY UPDATE n = ? /* why */"
		mocks[0].ExpectBegin()
		mocks[0].ExpectExec("INSERT INTO `events_202502` (id, n) VALUES (?, 2)"+tail).WithArgs(b, 9).WillReturnResult(driver.RowsAffected(2))
		expectExecs(mocks[0], mockTokens, mockDecision, "COMMIT")
		expectExecs(mocks[1], "XA START "+mockXID)
		mocks[1].ExpectExec("INSERT INTO `events_202501` (id, n) VALUES (?, 1), (?, 3)"+tail).
			WithArgs(a, c, 9).WillReturnResult(driver.RowsAffected(3))
		expectExecs(mocks[1], mockTokens)
		if k == testserver.MariaDB {
			expectExecs(mocks[1], strings.Replace(mockDecision, gate.Pass, "2", 1))
		}
		expectExecs(mocks[1], "XA END "+mockXID, "XA PREPARE "+mockXID)
		mocks[1].ExpectQuery("SELECT 1 FROM DUAL WHERE " + replication.Writable).WillReturnRows(sqlmock.NewRows([]string{"1"}).AddRow(1))
		expectExecs(mocks[1], "XA COMMIT "+mockXID)

		result, err := s.db.ExecContext(ctx, "INSERT INTO events (id, n) VALUES (?, 1), (?, 2), (?, 3)"+tail, a, b, c, 9)
		s.ok(err)
		if n, _ := result.RowsAffected(); n != 5 {
			t.Errorf("%d rows affected", n)
		}
	}, servers...)
}

func TestExactSQLOfATransactionOnOneDatabase(t *testing.T) {
	s, ctx, mocks := newMockedShop(t, testserver.MariaDB, nil)
	x := s.id(2, 2)
	mocks[2].ExpectBegin()
	mocks[2].ExpectExec("DELETE FROM `events_202503` WHERE id = ?").WithArgs(x).WillReturnResult(driver.RowsAffected(1))
	mocks[2].ExpectCommit()
	tx := s.begin()
	_, err := tx.ExecContext(ctx, "DELETE FROM events WHERE id = ?", x)
	s.ok(errors.Join(err, tx.Commit()))
}

func TestRefusedPrepareComesBackBareAndRollsBack(t *testing.T) {
	s, ctx, mocks := newMockedShop(t, testserver.MySQL, nil)
	full := &mysql.MySQLError{Number: 1114, Message: "The table is full"}
	mocks[0].ExpectBegin()
	mocks[0].ExpectExec("INSERT INTO `events_202501` (id) VALUES (?)").WillReturnResult(driver.RowsAffected(1))
	expectExecs(mocks[0], mockTokens, mockDecision, "ROLLBACK")
	expectExecs(mocks[1], "XA START "+mockXID)
	mocks[1].ExpectExec("INSERT INTO `events_202501` (id) VALUES (?)").WillReturnResult(driver.RowsAffected(1))
	expectExecs(mocks[1], mockTokens, "XA END "+mockXID)
	mocks[1].ExpectExec("XA PREPARE " + mockXID).WillReturnError(full)
	expectExecs(mocks[1], "XA ROLLBACK "+mockXID)
	if _, err := s.db.ExecContext(ctx, "INSERT INTO events (id) VALUES (?), (?)", s.id(0, 0), s.id(1, 0)); err != full {
		t.Errorf("got %v", err)
	}
}

// failingIDs counts its calls, each of which fails as a broken SQL store would.
type failingIDs struct{ calls *int }

func (f failingIDs) Fill(context.Context, int, []idgen.ID) error {
	*f.calls++
	return fmt.Errorf("renew: %w", driver.ErrBadConn)
}

func TestBadConnectionNeverRunsAStatementAgain(t *testing.T) {
	var fills int
	s, ctx, mocks := newMockedShop(t, testserver.MariaDB, failingIDs{&fills})
	x := s.id(1, 0)
	// A second attempt would fail with sqlmock's own error instead.
	mocks[1].ExpectExec("DELETE FROM `events_202501` WHERE id = ?").WillReturnError(driver.ErrBadConn)
	_, err := s.db.ExecContext(ctx, "DELETE FROM events WHERE id = ?", x)
	if s.failsOn(1, err); errors.Is(err, driver.ErrBadConn) {
		t.Errorf("%v matches ErrBadConn", err)
	}
	mocks[0].ExpectQuery("CALL pay()").WillReturnError(fmt.Errorf("wrapped: %w", driver.ErrBadConn))
	_, err = read(s.db.QueryContext(ctx, "CALL pay()"))
	s.failsOn(0, err)

	if _, err := s.db.ExecContext(ctx, "INSERT INTO events (n) VALUES (1)"); err == nil || fills != 1 {
		t.Errorf("got %v after %d attempts", err, fills)
	}
}

func TestSkippedStatementIsPreparedInside(t *testing.T) {
	s, ctx, mocks := newMockedShop(t, testserver.MariaDB, nil)
	const physical = "DELETE FROM `events_202501` WHERE id = ?"
	x := s.id(1, 0)
	mocks[1].ExpectExec(physical).WillReturnError(driver.ErrSkip)
	mocks[1].ExpectPrepare(physical)
	mocks[1].ExpectExec(physical).WithArgs(x).WillReturnResult(driver.RowsAffected(1))
	mocks[1].ExpectExec(physical).WillReturnError(driver.ErrSkip)
	mocks[1].ExpectExec(physical).WithArgs(x).WillReturnResult(driver.RowsAffected(0))
	for range 2 {
		_, err := s.db.ExecContext(ctx, "DELETE FROM events WHERE id = ?", x)
		s.ok(err)
	}
}
