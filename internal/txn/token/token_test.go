package token_test

import (
	"database/sql"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/internal/txn/token"
)

func TestMain(m *testing.M) { testserver.Main(m) }

var (
	orders, users = token.KeyOf("orders"), token.KeyOf("users")
	both          = []token.Key{orders, users}
	noon          = time.Date(2025, time.April, 15, 12, 0, 0, 0, time.UTC)
)

func TestKeysAreAStoredFormat(t *testing.T) {
	if got := token.KeyOf("A"); got != 0xaf63dc4c8601ec8c>>1|1 { // FNV-1a of "a"
		t.Errorf("the key is %x", got)
	}
}

// fleet is three databases with nothing but their tokens.
type fleet struct {
	*testing.T
	dbs []*sql.DB
}

func newFleet(t *testing.T, k testserver.Kind) fleet {
	f := fleet{T: t}
	for i := range 3 {
		f.dbs = append(f.dbs, k.Open(t, k.NewDatabase(t)))
		f.exec(i, "CREATE TABLE snowshard_tokens (logical BIGINT, peer INT, slot BIGINT, token BIGINT, PRIMARY KEY (logical, peer, slot))")
	}
	return f
}

func (f fleet) ok(err error) {
	f.Helper()
	if err != nil {
		f.Error(err)
	}
}

func (f fleet) exec(database int, statement string) {
	_, err := f.dbs[database].Exec(statement)
	f.ok(err)
}

func (f fleet) on(database int, do func(*sql.Conn) error) {
	conn, err := f.dbs[database].Conn(f.Context())
	if err == nil {
		defer conn.Close()
		err = do(conn)
	}
	f.ok(err)
}

// commit draws tokens for all three databases, and stores those of some.
func (f fleet) commit(tables []token.Key, stored ...int) {
	slot := token.Slot(0).Renewed(noon)
	writers := []token.Writer{{Database: 0, Slot: slot}, {Database: 1, Slot: slot}, {Database: 2, Slot: slot}}
	statements := token.Draw(tables, writers).Statements
	for _, database := range stored {
		f.exec(database, statements[database])
	}
}

func (f fleet) sides(databases ...int) (sides []token.Side) {
	for _, database := range databases {
		side := token.Side{Database: database, Sums: token.Sums{}}
		rows, err := f.dbs[database].Query(token.SumsQuery(0))
		if err != nil {
			f.Fatal(err)
		}
		for rows.Next() {
			var (
				entry token.Entry
				sum   int64
			)
			f.ok(rows.Scan(&entry.Table, &entry.Peer, &sum))
			side.Sums[entry] = sum
		}
		f.ok(rows.Err())
		sides = append(sides, side)
	}
	return sides
}

func TestOnlyTheSidesAndTablesOfAHalfCommitDifferUntilTheyAreCorrected(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		f := newFleet(t, k)
		for range 2 {
			f.commit(both, 0, 1, 2)
			f.commit([]token.Key{orders}, 0, 1)
			if token.Difference(both, f.sides(0, 1)) != 0 || token.Difference([]token.Key{users}, f.sides(0, 1, 2)) != 0 {
				t.Error("sides that have seen the same differ")
			}
			if token.Difference(both, f.sides(0, 2)) == 0 || token.Difference(both, f.sides(0, 1, 2)) == 0 {
				t.Error("half of a commit goes unnoticed")
			}
			ledgers := make([]token.Ledger, 3)
			for i := range ledgers {
				f.on(i, func(conn *sql.Conn) (err error) {
					ledgers[i], err = token.ReadLedger(t.Context(), conn)
					return err
				})
			}
			f.commit(both, 0, 1, 2)
			corrections := token.Corrections(ledgers)
			for _, i := range []int{0, 1, 0, 1} { // as two processes would
				f.on(i, func(conn *sql.Conn) error { return token.Correct(t.Context(), conn, corrections[i]) })
			}
			if token.Difference(both, f.sides(0, 1, 2)) != 0 {
				t.Error("the sides differ after their corrections")
			}
		}
	}, testserver.MySQL, testserver.MariaDB)
}

func TestFoldingKeepsTheSumsBesideItself(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		f := newFleet(t, k)
		count := func() (n int) {
			f.ok(f.dbs[0].QueryRow("SELECT COUNT(*) FROM snowshard_tokens").Scan(&n))
			return n
		}
		fold := func(now time.Time) { f.on(0, func(conn *sql.Conn) error { return token.Fold(t.Context(), conn, now) }) }
		for range 60 {
			f.commit(both, 0)
		}
		before := fmt.Sprint(f.sides(0))
		if fold(noon.Add(time.Second)); count() != 240 {
			t.Errorf("%d of the 240 rows that writers may still use are left", count())
		}
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { fold(noon.Add(time.Minute)) })
		}
		wg.Wait()
		fold(noon.Add(time.Minute))
		if after := fmt.Sprint(f.sides(0)); after != before || count() != 4 {
			t.Errorf("%d rows have the sums %s, want 4 with %s", count(), after, before)
		}
	}, testserver.MySQL, testserver.MariaDB)
}

func TestReadReliesOnlyOnWhatWasKnownBeforeIt(t *testing.T) {
	var known token.Known
	early := known.Moment()
	sides := []token.Side{
		{Database: 0, Sums: token.Sums{{Table: orders, Peer: 1}: 5}}, {Database: 1, Sums: token.Sums{{Table: orders, Peer: 0}: 5}},
	}
	if !known.Learn(both, sides) || known.Learn(both, sides) {
		t.Error("only the first of two equal lessons is new")
	}
	if _, ok := known.Total(both, 1, []int{0, 2}, early); ok {
		t.Error("a read that began earlier may rely on the sum")
	}
	if total, ok := known.Total(both, 1, []int{0, 2}, known.Moment()); !ok || total != 5 {
		t.Errorf("a later read gets %d, %v", total, ok)
	}
}

func TestTableIsQuietUnlessReadsKeepMeetingCommits(t *testing.T) {
	var unrest token.Unrest
	read := []token.Key{token.AnyTable, orders}
	for i, c := range []struct{ disturbed, quiet bool }{{true, true}, {true, false}, {false, false}, {false, true}} {
		unrest.Observe(read, c.disturbed)
		if unrest.Quiet(read) != c.quiet || !unrest.Quiet([]token.Key{token.AnyTable, users}) {
			t.Errorf("after read %d, orders is quiet: %v", i, unrest.Quiet(read))
		}
	}
}
