package sharding_test

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// intruder is a Tracer that does something before each statement.
type intruder struct {
	before atomic.Pointer[func(sharding.Step)]
}

func (i *intruder) set(before func(sharding.Step)) { i.before.Store(&before) }

func (i *intruder) Start(ctx context.Context, step sharding.Step) context.Context {
	if before := i.before.Load(); before != nil && *before != nil {
		(*before)(step)
	}
	return ctx
}

func (*intruder) End(context.Context, sharding.Step, error) {}

// purses has a purse in each database, with a vault for each at home. The shop's cluster writes, and another reads.
type purses struct {
	*shop
	ids      [3]int64
	reader   *sharding.Cluster
	intruder *intruder
}

func newPurses(t *testing.T, k testserver.Kind) *purses {
	p := &purses{intruder: &intruder{}, shop: newShop(t, k, func(cfg *sharding.Config) {
		cfg.Tables = []sharding.Table{{Name: "purses", Period: sharding.NoPeriod}, {Name: "notes", Period: sharding.NoPeriod},
			{Name: "tasks", Key: "owner", MutableKey: true, Period: sharding.NoPeriod}, {Name: "rates", Reference: true},
			{Name: "labels", Period: sharding.NoPeriod}}
	})}
	p.create("CREATE TABLE purses (id BIGINT PRIMARY KEY, vault INT, n BIGINT)")
	p.create("CREATE TABLE notes (id BIGINT PRIMARY KEY, n BIGINT)")
	p.create("CREATE TABLE vaults (id INT PRIMARY KEY, n BIGINT)")
	for i := range p.ids {
		p.ids[i] = p.id(i, 0)
		p.exec(p.db, "INSERT INTO purses VALUES (?, ?, 100)", p.ids[i], i)
		p.exec(p.db, "INSERT INTO vaults VALUES (?, 100)", i)
	}
	p.reader = p.another(func(cfg *sharding.Config) { cfg.Tracer = p.intruder })
	return p
}

func (p *purses) another(change func(*sharding.Config)) *sharding.Cluster {
	cfg := p.cfg
	cfg.Databases, cfg.Tracer = slices.Clone(cfg.Databases), nil
	change(&cfg)
	return open(p, cfg)
}

// move is a transaction's statements.
type move []string

func (p *purses) between(from, to int) move {
	const update = "UPDATE purses SET n = n + %d WHERE id = %d"
	return move{fmt.Sprintf(update, -1, p.ids[from]), fmt.Sprintf(update, 1, p.ids[to])}
}

func (p *purses) toVault(from int) move {
	return move{p.between(from, from)[0], fmt.Sprint("UPDATE vaults SET n = n + 1 WHERE id = ", from)}
}

func (m move) commit(db *sql.DB) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback()
	for _, statement := range m {
		if _, err := tx.Exec(statement); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// intrude commits a move. If the reader holds that up, it is left to finish by itself.
func (p *purses) intrude(m move, pending *sync.WaitGroup) {
	done := make(chan struct{})
	pending.Go(func() {
		defer close(done)
		if err := m.commit(p.db); err != nil && !sharding.Retryable(err) {
			p.Error(err)
		}
	})
	select {
	case <-done:
	case <-time.After(200 * time.Millisecond):
	}
}

// addUp adds up the whole numbers in a query's result.
func addUp(ctx context.Context, on runner, query string) (total int64, err error) {
	result, err := read(on.QueryContext(ctx, query))
	for _, row := range result.rows {
		for value := range strings.SplitSeq(row, "|") {
			n, _ := strconv.ParseInt(strings.Trim(value, "'"), 10, 64) // padding counts as 0
			total += n
		}
	}
	return total, err
}

// setting is where a read runs.
type setting struct {
	name  string
	opts  *sql.TxOptions // nil outside a transaction
	first string         // a statement of the transaction before the read
}

func (s setting) addUp(ctx context.Context, db *sql.DB, query string) (int64, error) {
	if s.opts == nil {
		return addUp(ctx, db, query)
	}
	tx, err := db.BeginTx(ctx, s.opts)
	if err != nil {
		return 0, err
	}
	defer tx.Rollback()
	if s.first != "" {
		if _, err := tx.ExecContext(ctx, s.first); err != nil {
			return 0, err
		}
	}
	return addUp(ctx, tx, query)
}

func settings(write string) []setting {
	return []setting{
		{"alone", nil, ""},
		{"read only", &sql.TxOptions{ReadOnly: true}, ""},
		{"after a write", &sql.TxOptions{}, write},
		{"read committed", &sql.TxOptions{Isolation: sql.LevelReadCommitted}, ""},
		{"read committed after a write", &sql.TxOptions{Isolation: sql.LevelReadCommitted}, write},
	}
}

// interleave runs a read once for each of its statements, with a commit just before that statement. It returns the totals that differ
// from the undisturbed one. Calm is how many reads come before each, so that the tables count as quiet.
func (p *purses) interleave(ctx context.Context, s setting, query string, m move, calm int) (torn []int64) {
	p.Helper()
	sum := func(ctx context.Context) int64 {
		p.Helper()
		total, err := s.addUp(ctx, p.reader.DB(), query)
		if err != nil {
			p.Fatalf("%s, %s: %v", s.name, query, err)
		}
		return total
	}
	want := sum(p.Context())
	for at, sent := int64(1), new(atomic.Int64); at == 1 || sent.Load() >= at && at <= 12; at++ {
		for range calm {
			sum(p.Context())
		}
		var pending sync.WaitGroup
		sent.Store(0)
		p.intruder.set(func(step sharding.Step) {
			if strings.Contains(step.SQL, "SELECT") && sent.Add(1) == at {
				p.intrude(m, &pending)
			}
		})
		if got := sum(ctx); got != want {
			torn = append(torn, got)
		}
		p.intruder.set(nil)
		pending.Wait()
	}
	return torn
}

func TestNoCommitBetweenItsStatementsTearsARead(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		p := newPurses(t, k)
		p.create("CREATE TABLE tasks (id BIGINT PRIMARY KEY, owner BIGINT, tag VARCHAR(9), KEY (tag) COMMENT 'global')")
		owners := [2]int64{p.userOf("tasks", 1), p.userOf("tasks", 2)}
		p.exec(p.db, "INSERT INTO tasks (owner, tag) VALUES (?, 'a'), (?, 'b')", owners[0], owners[1])
		p.create("CREATE TABLE rates (id INT PRIMARY KEY, n INT)")
		p.exec(p.db, "INSERT INTO rates VALUES (1, 0)")
		p.create("CREATE TABLE labels (id BIGINT PRIMARY KEY, tag CHAR(1), KEY (tag) COMMENT 'global')")
		p.exec(p.db, "INSERT INTO labels VALUES (?, 'a'), (?, 'b'), (?, 'c')", p.ids[0], p.ids[1], p.ids[2])
		p.exec(p.db, "INSERT INTO notes VALUES (?, 0), (?, 1)", p.ids[0], p.ids[2])
		swapNotes := move{fmt.Sprintf("UPDATE notes SET n = 1 - n WHERE id IN (%d, %d)", p.ids[0], p.ids[2])}
		rotateLabels := move{"UPDATE labels SET tag = ELT(FIELD(tag, 'a', 'b', 'c'), 'b', 'c', 'a')"} // so that 'a' comes to lie with its entry
		swapTags := move{"UPDATE tasks SET tag = IF(tag = 'a', 'b', 'a')"}
		swapOwners := move{fmt.Sprintf("UPDATE tasks SET owner = %d - owner", owners[0]+owners[1])}
		const withVaults = "SELECT p.n, v.n FROM purses p JOIN vaults v ON v.id = p.vault"
		all := settings(fmt.Sprint("DELETE FROM notes WHERE id = ", p.ids[1]))
		for _, c := range []struct {
			query    string
			move     move
			settings []setting
		}{
			{"SELECT SUM(n) FROM purses", p.between(1, 2), all},
			{"SELECT n FROM purses ORDER BY id LIMIT 5", p.between(0, 1), all[:1]},
			{"SELECT n, REPEAT('x', 150000) FROM purses", p.between(2, 0), []setting{all[0], all[4]}},
			{"SELECT n FROM purses FOR UPDATE", p.between(0, 2), all[:1]},
			{"SELECT n, REPEAT('x', 150000) FROM purses FOR UPDATE", p.between(0, 2), all[:1]},
			{"SELECT n, @pad := '' FROM purses", p.between(0, 2), all[:1]},
			{fmt.Sprint(withVaults, " WHERE p.id = ", p.ids[1]), p.toVault(1), all},
			{withVaults + " ORDER BY p.id LIMIT 5", p.toVault(0), all},
			{"SELECT SUM(p.n + v.n) FROM purses p JOIN vaults v ON v.id = p.vault", p.toVault(2), all},
			{"SELECT n FROM purses UNION ALL SELECT n FROM vaults", p.toVault(0), []setting{all[0], all[4]}},
			{"SELECT n, REPEAT('x', 150000) FROM purses UNION ALL SELECT n, '' FROM vaults", p.toVault(0), all[4:]},
			{"SELECT n, @pad := '' FROM purses UNION ALL SELECT n, '' FROM vaults", p.toVault(0), all[4:]},
			{"SELECT 1 FROM notes WHERE n = 1", swapNotes, []setting{all[0], all[4]}},
			{"SELECT 1 FROM notes WHERE n = 1 ORDER BY id", swapNotes, all[:1]},
			{"SELECT 1 FROM labels WHERE tag = 'a'", rotateLabels, all[:1]},
			{fmt.Sprintf("SELECT n + (SELECT SUM(n) FROM purses WHERE id <> %d) FROM purses WHERE id = %[1]d", p.ids[1]), p.between(1, 2), all[:3]},
			{"SELECT MAX(r.n) - MIN(r.n) FROM purses p JOIN rates r ON r.id = 1", move{"UPDATE rates SET n = n + 1"}, all[:2]},
			{"SELECT 1 FROM tasks WHERE tag = 'a'", swapTags, all[:2]},
			{fmt.Sprint("SELECT 1 FROM tasks WHERE owner = ", owners[0]), swapOwners, all[:1]},
		} {
			for _, s := range c.settings {
				for _, calm := range []int{0, 3} {
					if calm > 0 && s.opts != nil && s.opts.Isolation == sql.LevelDefault {
						continue // where quiet tables are read as any other
					}
					if torn := p.interleave(t.Context(), s, c.query, c.move, calm); torn != nil {
						t.Errorf("%s, %s gave the totals %v", s.name, c.query, torn)
					}
				}
			}
			eventually(t, c.query+" is torn with the check off", func() bool {
				return p.interleave(sharding.AllowTornReads(t.Context()), all[0], c.query, c.move, 0) != nil
			})
		}
		if p.reader.Stats().RepeatedReads == 0 {
			t.Error("no read counts as repeated")
		}
	}, servers...)
}

// userOf is the lowest key of a table that belongs in a database.
func (p *purses) userOf(table string, database int) (key int64) {
	for {
		key++
		id, err := p.cluster.NewID(p.Context(), table, key)
		p.ok(err)
		if p.cluster.Layout().Decode(id).Shard == database {
			return key
		}
	}
}

// halfCommit returns once a move is committed in its first database, and prepared in the second. Its result lets it finish.
func (p *purses) halfCommit(m move) (finish func()) {
	stalled, resume, done, tracer := make(chan struct{}), make(chan struct{}), make(chan error), &intruder{}
	tracer.set(func(step sharding.Step) {
		if strings.HasPrefix(step.SQL, "XA COMMIT") {
			close(stalled)
			<-resume
		}
	})
	db := p.another(func(cfg *sharding.Config) { cfg.Tracer = tracer }).DB()
	go func() { done <- m.commit(db) }()
	<-stalled
	finish = sync.OnceFunc(func() {
		close(resume)
		if err := <-done; err != nil {
			p.Error(err)
		}
	})
	p.Cleanup(finish)
	return finish
}

func TestReadWaitsForTheSecondHalfOfACommitUnlessItOptsOut(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		p, ctx := newPurses(t, k), t.Context()
		db, query := p.reader.DB(), "SELECT SUM(n) FROM purses"
		finish := p.halfCommit(p.between(1, 2))
		conn, err := db.Conn(ctx)
		p.ok(err)
		defer conn.Close()
		variable := map[testserver.Kind]string{testserver.MySQL: "transaction_isolation", testserver.MariaDB: "tx_isolation"}[k]
		p.exec(conn, "SET SESSION "+variable+" = 'READ-UNCOMMITTED'")
		allowing, err := db.BeginTx(sharding.AllowTornReads(ctx), nil)
		p.ok(err)
		defer allowing.Rollback()
		var checks atomic.Int64
		p.intruder.set(func(step sharding.Step) {
			if strings.Contains(step.SQL, "snowshard_tokens") && checks.Add(1) == 9 {
				finish()
			}
		})
		for _, c := range []struct {
			name string
			ctx  context.Context
			on   runner
			want int64
		}{
			{"AllowTornReads", sharding.AllowTornReads(ctx), db, 299},
			{"WithReplica", sharding.WithReplica(ctx), db, 299},
			{"AllowTornReads at BeginTx", ctx, allowing, 299},
			{"READ UNCOMMITTED by SET", ctx, conn, 300},
		} {
			if got, err := addUp(c.ctx, c.on, query); err != nil || got != c.want || checks.Load() > 0 {
				t.Errorf("under %s the total is %d after %d checks, want %d after none: %v", c.name, got, checks.Load(), c.want, err)
			}
		}
		if got, err := addUp(ctx, db, query); err != nil || got != 300 || p.reader.Stats().RepeatedReads != 1 {
			t.Errorf("the total is %d, with %+v: %v", got, p.reader.Stats(), err)
		}
	}, servers...)
}

func TestReadOnlyTransactionIsWholeThroughoutOrRetryable(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		p := newPurses(t, k)
		purse := func(i int) string { return fmt.Sprint("SELECT n FROM purses WHERE id = ", p.ids[i]) }
		for _, c := range []struct {
			first, then string
			between     move
			whole       bool
		}{
			{purse(1), purse(2), p.between(1, 2), false},
			{purse(1), "SELECT n FROM vaults", p.toVault(1), false},
			{"SELECT n FROM vaults", purse(1), p.toVault(1), false},
			{purse(1), "SELECT SUM(n) FROM purses", p.between(1, 0), false},
			{purse(1), purse(2), p.between(0, 2), true},
			{purse(1), purse(2), move{"DELETE FROM notes"}, true},
			{"SELECT SUM(n) FROM purses", purse(2), p.between(1, 2), true},
		} {
			tx := p.begin(sql.TxOptions{ReadOnly: true})
			p.query(tx, c.first)
			p.ok(c.between.commit(p.db))
			if _, err := addUp(t.Context(), tx, c.then); c.whole && err != nil || !c.whole && !sharding.Retryable(err) {
				t.Errorf("%s, and after %v %s, gave %v", c.first, c.between, c.then, err)
			}
			p.ok(tx.Rollback())
		}
	}, servers...)
}

func TestWritingTransactionReadsWholeAndKeepsItsWrites(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		p := newPurses(t, k)
		tx := p.begin()
		p.exec(tx, "UPDATE purses SET n = n + 1000 WHERE id = ?", p.ids[0])
		p.exec(tx, "SAVEPOINT a")
		p.query(tx, "SELECT n FROM purses WHERE id = ?", p.ids[1])
		p.ok(p.between(1, 2).commit(p.db))
		if got := p.number(tx, "SELECT SUM(n) FROM purses"); got != 1300 {
			t.Errorf("the total is %d", got)
		}
		p.exec(tx, "DELETE FROM purses")
		p.exec(tx, "ROLLBACK TO a")
		p.ok(tx.Commit())
		if got := p.number(p.db, "SELECT SUM(n) FROM purses"); got != 1300 {
			t.Errorf("afterwards the total is %d", got)
		}
	}, servers...)
}

func TestReadOfOneDatabaseAllocatesNothingForTheCheck(t *testing.T) {
	p := newPurses(t, testserver.MariaDB)
	query := fmt.Sprintf("SELECT SUM(n) FROM purses WHERE id IN (%d, %d)", p.ids[1], p.id(1, 1))
	allocations := func(ctx context.Context) float64 {
		least := math.MaxFloat64
		for range 20 { // since background work allocates too
			least = min(least, testing.AllocsPerRun(5, func() {
				_, err := addUp(ctx, p.reader.DB(), query)
				p.ok(err)
			}))
		}
		return least
	}
	ctx := context.Background()
	if checked, unchecked := allocations(sharding.AllowUnpruned(ctx)), allocations(sharding.AllowTornReads(ctx)); checked > unchecked {
		t.Errorf("a read makes %v allocations, and with the check off %v", checked, unchecked)
	}
}

// The join's last statement streams from home, so its snapshot there stays open while the connection is used for more.
func TestSnapshotOfAnOpenResultTakesInNoOtherStatement(t *testing.T) {
	t.Parallel()
	p := newPurses(t, testserver.MariaDB)
	conn, err := p.db.Conn(t.Context())
	p.ok(err)
	defer conn.Close()
	rows, err := conn.QueryContext(t.Context(), "SELECT @pad := '', n FROM purses UNION ALL SELECT '', n FROM vaults")
	p.ok(err)
	p.exec(conn, "UPDATE purses SET n = 7 WHERE id = ?", p.ids[1])
	if n := p.number(p.direct[1], "SELECT n FROM purses_all"); n != 7 {
		t.Errorf("a write beside the open result has stored %d", n)
	}
	p.ok(rows.Close())
	p.ok(rows.Err())
	p.exec(conn, "UPDATE vaults SET n = 7")
	if n := p.number(p.direct[0], "SELECT MAX(n) FROM vaults"); n != 7 {
		t.Errorf("a write after it has stored %d", n)
	}
}

func TestRestlessCommitsArePausedThoughADatabaseIsDown(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		p := newPurses(t, k)
		address := strings.FieldsFunc(p.cfg.Databases[0].DSN, func(r rune) bool { return r == '(' || r == ')' })[1]
		proxy := testserver.NewProxy(t, address)
		reader := p.another(func(cfg *sharding.Config) {
			cfg.Tracer, cfg.Databases[0].DSN = p.intruder, strings.Replace(cfg.Databases[0].DSN, address, proxy.Addr(), 1)
		})
		query := fmt.Sprintf("SELECT n FROM purses WHERE id IN (%d, %d)", p.ids[1], p.ids[2])
		p.query(reader.DB(), query)
		proxy.Cut()
		var pending sync.WaitGroup
		p.intruder.set(func(step sharding.Step) {
			if step.Database == "db2" && strings.HasPrefix(step.SQL, "SELECT") {
				p.intrude(p.between(1, 2), &pending)
			}
		})
		eventually(t, "a read pauses commits", func() bool {
			if got, err := addUp(t.Context(), reader.DB(), query); err != nil || got != 200 {
				t.Fatalf("the total is %d: %v", got, err)
			}
			return reader.Stats().PausedReads > 0
		})
		pending.Wait()
	}, servers...)
}

// as opens the fleet as a user with only some privileges.
func (p *purses) as(user, privileges string) *sharding.Cluster {
	p.exec(p.direct[0], "CREATE USER "+user)
	p.Cleanup(func() { p.exec(p.direct[0], "DROP USER "+user) })
	if p.kind == testserver.MySQL {
		p.exec(p.direct[0], "GRANT XA_RECOVER_ADMIN ON *.* TO "+user)
	}
	return p.another(func(cfg *sharding.Config) {
		for i, d := range cfg.Databases {
			p.exec(p.direct[i], "GRANT "+privileges+" ON * TO "+user)
			cfg.Databases[i].DSN = strings.Replace(d.DSN, "root@", user+"@", 1)
		}
	})
}

func TestTokensThatARestoreHasLostAreLevelled(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		p, query := newPurses(t, k), "SELECT SUM(n) FROM purses"
		restore := func() {
			p.ok(p.between(1, 2).commit(p.db))
			p.exec(p.direct[2], "DELETE FROM snowshard_tokens")
		}
		unprivileged := p.as("cannot_pause", "SELECT, INSERT, UPDATE, DELETE").DB()
		p.ok(p.between(0, 1).commit(unprivileged))
		p.query(unprivileged, query)

		restore()
		_, err := addUp(t.Context(), unprivileged, query)
		p.wantRefusal(err, "LOCK TABLES")
		p.recoverOnce()
		p.query(unprivileged, query)

		restore()
		eventually(t, "a read pauses commits no more", func() bool {
			before := p.reader.Stats().PausedReads
			if got := p.number(p.reader.DB(), query); got != 300 {
				t.Fatalf("the total is %d", got)
			}
			return before > 0 && p.reader.Stats().PausedReads == before
		})
	}, servers...)
}

func TestFleetWithoutTokensWorksAndGetsThem(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		p := newPurses(t, k)
		drop := func(databases ...*sql.DB) {
			for _, db := range databases {
				p.exec(db, "DROP TABLE snowshard_tokens")
			}
		}
		works := func(db *sql.DB) {
			p.ok(p.between(1, 2).commit(db))
			for _, s := range settings(p.between(0, 0)[0])[:2] {
				if got, err := s.addUp(t.Context(), db, "SELECT SUM(n) FROM purses"); err != nil || got != 300 {
					t.Errorf("%s, the total is %d: %v", s.name, got, err)
				}
			}
		}
		drop(p.direct...)
		app := p.as("no_ddl", "SELECT, INSERT, UPDATE, DELETE").DB()
		works(app)
		p.another(func(*sharding.Config) {}) // whose user may create tables
		drop(p.direct[2])
		works(app)
		p.ok(migrations.Upgrade(t.Context(), p.cluster))
		works(app)
		if p.number(p.direct[2], "SELECT COUNT(*) FROM snowshard_tokens") == 0 {
			t.Error("after the upgrade a commit stores no token")
		}
	}, servers...)
}

// In the order of its IDs, a database's periods are read in turn.
func TestPeriodsThatAreReadInTurnShareASnapshotAtReadCommitted(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		p := &purses{shop: newShop(t, k, nil, "events"), intruder: &intruder{}}
		for month := range p.ids {
			p.ids[month] = p.id(1, month)
			p.exec(p.db, "INSERT INTO events VALUES (?, 100)", p.ids[month])
		}
		variable := map[testserver.Kind]string{testserver.MySQL: "transaction_isolation", testserver.MariaDB: "tx_isolation"}[k]
		p.reader = p.another(func(cfg *sharding.Config) {
			cfg.Tracer = p.intruder
			for i := range cfg.Databases {
				cfg.Databases[i].DSN += "&" + variable + "='READ-COMMITTED'"
			}
		})
		m := move{fmt.Sprintf("UPDATE events SET n = n + IF(id = %d, 1, -1) WHERE id IN (%[1]d, %d)", p.ids[0], p.ids[2])}
		for _, s := range []setting{{"alone", nil, ""}, {"after a write", &sql.TxOptions{}, "DELETE FROM events WHERE n IS NULL"}} {
			if torn := p.interleave(t.Context(), s, "SELECT n FROM events ORDER BY id", m, 0); torn != nil {
				t.Errorf("%s, the totals are %v", s.name, torn)
			}
		}
	}, servers...)
}

// Until its first row, a small ID leads nowhere.
func TestReadSeesTheNewRowOfASmallIDWithTheRestOfItsCommit(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		p := newPurses(t, k)
		p.create("CREATE TABLE tasks (id BIGINT PRIMARY KEY, owner BIGINT, n INT)")
		p.exec(p.db, "INSERT INTO tasks VALUES (1, ?, 100)", p.userOf("tasks", 1))
		for id := 2; id < 8; id++ {
			query := fmt.Sprintf("SELECT SUM(n) FROM tasks WHERE id IN (1, %d)", id)
			want := p.number(p.reader.DB(), query)
			m := move{"UPDATE tasks SET n = n - 1 WHERE id = 1", fmt.Sprintf("INSERT INTO tasks VALUES (%d, %d, 1)", id, p.userOf("tasks", 2))}
			commit := sync.OnceFunc(func() { p.ok(m.commit(p.db)) })
			p.intruder.set(func(step sharding.Step) {
				if strings.Contains(step.SQL, "FROM `tasks") {
					commit()
				}
			})
			if got := p.number(p.reader.DB(), query); got != want || p.number(p.db, "SELECT COUNT(*) FROM tasks") != int64(id) {
				t.Errorf("%s gives %d, want %d", query, got, want)
			}
			p.intruder.set(nil)
		}
	}, servers...)
}

// Locks keep no row from being inserted at READ COMMITTED.
func TestLongOrUnsteadyJoinAtReadCommittedSeesAllOfAnInsertOrNone(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		p := newPurses(t, k)
		afterWrite := settings(fmt.Sprint("DELETE FROM notes WHERE id = ", p.ids[1]))[4]
		for _, pad := range []string{"REPEAT('x', 100000)", "CONCAT('u', UUID())", "@pad := ''"} {
			query := "SELECT n, " + pad + " FROM purses UNION ALL SELECT n, '' FROM vaults"
			for at, sent := int64(1), new(atomic.Int64); at == 1 || sent.Load() >= at; at++ {
				const insert = "INSERT INTO purses VALUES (%d, 0, %d)"
				m := move{fmt.Sprintf(insert, p.id(1, 0), -1), fmt.Sprintf(insert, p.id(2, 0), 1)}
				var pending sync.WaitGroup
				sent.Store(0)
				p.intruder.set(func(step sharding.Step) {
					if step.Database == "db2" && strings.Contains(step.SQL, "purses") && sent.Add(1) == at {
						p.intrude(m, &pending)
					}
				})
				got, err := afterWrite.addUp(t.Context(), p.reader.DB(), query)
				if pending.Wait(); got != 600 && (!strings.Contains(pad, "@") || !sharding.Retryable(err)) {
					t.Errorf("%s gives %d after a commit before its statement %d in db2: %v", query, got, at, err)
				}
			}
		}
	}, servers...)
}

// A former primary hears of no more commits, and its locks hold none up.
func TestWritingTransactionDoesNotTrustTheLocksOfAFormerPrimary(t *testing.T) {
	t.Parallel()
	former := testserver.Start(t, testserver.MariaDB)
	p := &purses{shop: newShop(t, testserver.MariaDB, func(cfg *sharding.Config) {
		cfg.Databases[1].DSN, cfg.NoRecovery = former.NewDatabase(t), true
		cfg.Tables = []sharding.Table{{Name: "purses", Period: sharding.NoPeriod}}
	})}
	p.create("CREATE TABLE purses (id BIGINT PRIMARY KEY, n BIGINT)")
	for i := range p.ids {
		p.ids[i] = p.id(i, 0)
		p.exec(p.db, "INSERT INTO purses VALUES (?, 100)", p.ids[i])
	}
	p.ok(p.between(1, 2).commit(p.db))
	for _, undo := range []string{"UPDATE purses_all SET n = 100", "DELETE FROM snowshard_tokens", "SET GLOBAL read_only = 1"} {
		p.exec(p.direct[1], undo)
	}
	afterWrite := settings(fmt.Sprint("UPDATE purses SET n = n + 0 WHERE id = ", p.ids[0]))[2]
	for _, query := range []string{"SELECT SUM(n) FROM purses", "SELECT n, REPEAT('x', 300000) FROM purses"} {
		if got, err := afterWrite.addUp(t.Context(), p.db, query); !sharding.Retryable(err) {
			t.Errorf("%s gives %d: %v", query, got, err)
		}
	}
}
