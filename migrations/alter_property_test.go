package migrations_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

var (
	alterSeed    = flag.Int("alter.seed", 0, "the number of the first fleet that TestRandomChanges alters")
	alterFleets  = flag.Int("alter.fleets", 1, "how many fleets of each kind it alters")
	alterChanges = flag.Int("alter.changes", 3, "how many changes it makes to each")
	alterStride  = flag.Int("alter.stride", 40, "the most steps between two at which it stops a change; 1 stops it at every step")
)

// Each change is held still after every step, while other processes read and write. It is also killed or cancelled, and run
// again, each time at a later step. All along the fleet must answer as one table does, which gets the change when the fleet shows it.
func TestRandomChangesAreAtomicAndIsolated(t *testing.T) {
	each(t, func(t *testing.T, k testserver.Kind) {
		first := *alterSeed + map[testserver.Kind]int{testserver.MySQL: 2, testserver.MariaDB: 3}[k]
		for seed := first; seed < first+*alterFleets; seed++ {
			t.Run(fmt.Sprint("fleet ", seed), func(t *testing.T) {
				w, choices := newAltered(t, k, seed), rand.New(rand.NewPCG(uint64(seed), 1))
				for range *alterChanges {
					w.replaceOddRows(choices)
					w.change(w.randomChange(choices), func() int { return 1 + choices.IntN(*alterStride) })
				}
			})
		}
	})
}

// layouts are the ways in which the altered table is sharded.
var layouts = []struct {
	sharding.Table
	adopted   bool
	tableRows int
}{
	{Table: sharding.Table{}, tableRows: 1},
	{Table: sharding.Table{Key: "owner"}}, // whose months share a table
	{Table: sharding.Table{Key: "owner", MutableKey: true, Period: sharding.Month}},
	{Table: sharding.Table{Key: "owner"}, adopted: true, tableRows: 1},
	{Table: sharding.Table{Key: "owner", NoID: true}},
}

// altered is a fleet whose orders are being changed, and one plain table that follows it.
type altered struct {
	*site
	*traffickers
	plain *site

	// pending is the change that the plain table has yet to get.
	pending string
	// probes are asked outside pauses. With any, the apps write no odd rows of their own.
	probes []func() bound
	// settled is set while no step can have changed the definition since it was compared.
	settled bool

	pausing sync.WaitGroup
	mu      sync.Mutex // guards paused
	paused  []pausedReply
}

// pausedReply is to a statement that came during a pause, and so may have run before the change or after it.
type pausedReply struct {
	bound
	reply
}

func newAltered(t *testing.T, k testserver.Kind, seed int) *altered {
	layout := layouts[seed%len(layouts)]
	layout.Name = "orders"
	w := &altered{site: newSite(t, k, 2, noRollover, func(cfg *sharding.Config) {
		cfg.Tables, cfg.TableRows, cfg.CatalogTrust = []sharding.Table{layout.Table}, layout.tableRows, 300*time.Millisecond
		if layout.adopted {
			cfg.Tables = nil
		}
	})}
	w.plain = &site{TB: t, kind: k}
	w.plain.addDatabase()
	w.plain.db = w.plain.direct[0]
	w.traffickers = &traffickers{r: rand.New(rand.NewPCG(uint64(seed), 2)), rule: layout.Table, firstMonth: -1}
	for _, statement := range w.creation() {
		w.run(w.db, statement)
		w.run(w.plain.db, statement)
	}
	if layout.adopted {
		for id := range int64(4) {
			insert := w.insertion("INSERT", w.tameRow(id+1, id))
			w.agree(insert, replyOf(w.db, insert), replyOf(w.plain.db, insert))
		}
		w.ok(migrations.Adopt(ctx, w.cluster, layout.Table))
		w.firstMonth = 0
	}
	w.learnShards()
	w.setClock(april.Add(2 * time.Hour))
	w.apps = []*app{w.startApp(), w.startApp()}
	for range 5 {
		w.both(w.insertion("INSERT", w.newRow(), w.newRow()))
	}
	return w
}

// both runs statements in one of the apps and on the plain table.
func (w *altered) both(statements ...bound) {
	w.Helper()
	w.agree(statements, w.apps[w.r.IntN(len(w.apps))].ask(statements...), replyOf(w.plain.db, statements...))
}

func (w *altered) agree(what any, got, want reply) {
	w.Helper()
	if !got.equal(want) {
		w.Fatalf("%v gave\n%v, want\n%v\nunder %+v", what, got, want, w.stored().Tables[0].Altering)
	}
}

var (
	copyStep = regexp.MustCompile(`INTO|DELETE|XA |CREATE TABLE|snowshard_stage`)
	variable = regexp.MustCompile(`[\d?, ]|WHERE.*|VALUES.*`)
)

// change makes a change, and stops it each time that it has come some steps further than before. It returns the last run's reply.
func (w *altered) change(statement string, further func() int) (ended reply) {
	w.pending = statement
	runs := 0
	for stop, stopped := 0, true; stopped && w.pending != ""; runs++ {
		stop, stopped = stop+further(), false
		steps, seen := 0, map[string]int{}
		err := w.stepwise(statement, func(step string) fate {
			// The apps' writes cause more steps of the copy, so they rest once each kind has been seen a few times.
			copies, kind := copyStep.MatchString(step), variable.ReplaceAllString(step, "")
			w.settled = w.settled && copies
			if steps++; steps > stop-*alterStride && (!copies || seen[kind] < 2) {
				seen[kind]++
				w.meanwhile()
			}
			if steps != stop {
				return goesOn
			}
			stopped = true
			return []fate{killed, killed, cancelled}[w.r.IntN(3)]
		})
		stopped, ended = stopped && err != nil, new(reply).ending(err)
		w.letPauseLapse()
		w.settled = false
		w.meanwhile()
		w.both(everyRow)
		switch {
		case !stopped:
			w.conclude(ended)
		case w.pending == "" || *alterStride == 1 || w.r.IntN(2) == 0:
			w.ok(migrations.Maintain(ctx, w.cluster)) // otherwise the rerun cleans up
		}
	}
	w.Logf("%s: code %d after %d runs", statement, ended.Code, runs)
	w.sameDefinition()
	w.both(everyRow)
	w.leftNothing()
	return ended
}

// rowErrors are those of which a table may have several to give, so that the order of its rows decides.
var rowErrors = []int{1062, 1138, 1264, 1265, 1292, 1366, 1406, 3819, 4025}

// conclude compares the end of a change that was not stopped.
func (w *altered) conclude(got reply) {
	var want reply
	if w.pending != "" {
		want = want.ending(failure(w.plain.db.Exec(w.pending)))
	}
	if !slices.Contains(rowErrors, got.Code) || !slices.Contains(rowErrors, want.Code) {
		w.agree("the change "+w.pending, got, want)
	}
	w.pending = ""
}

func (w *altered) leftNothing() {
	w.Helper()
	w.ok(migrations.Maintain(ctx, w.cluster))
	w.wantProblems()
	t := w.stored().Tables[0]
	for database := range w.direct {
		for _, name := range w.tables(database, "^orders_|^snowshard_(changes|stage|unique)") {
			if !slices.Contains(slices.Concat(t.Names(), t.Directories()), name) {
				w.Fatalf("db%d still has %s", database, name)
			}
		}
	}
}

// meanwhile is what the apps do while the change stands still.
func (w *altered) meanwhile() {
	if w.stored().PausedUntil != 0 {
		w.duringPause()
		return
	}
	w.pausing.Wait()
	var doubtful []pausedReply
	for _, p := range w.paused {
		if !p.equal(replyOf(w.plain.db, p.bound)) {
			doubtful = append(doubtful, p)
		}
	}
	w.follow()
	for _, p := range doubtful {
		if !strings.HasPrefix(p.SQL, "SELECT") {
			w.Fatalf("in a pause, %s gave %v", p.SQL, p.reply)
		}
		w.agree("in a pause, "+p.SQL, p.reply, replyOf(w.plain.db, p.bound))
	}
	w.paused = nil
	if w.months < 3 && w.r.IntN(20) == 0 {
		w.rollOver()
	}
	for _, probe := range w.probes {
		w.both(probe())
	}
	w.both(w.randomWrite()...)
	w.both(w.randomRead())
}

// duringPause starts statements that may have to wait. The write has one effect under every definition, and on no row that is read.
func (w *altered) duringPause() {
	statements := []bound{
		bind("UPDATE orders SET n = n + 1 WHERE n >= ? AND id % 3 = 0", int64(tame)),
		bind("SELECT * FROM orders WHERE id % 3 <> 0 ORDER BY kind, id"),
	}
	if w.kind != testserver.SQLite {
		statements = append(statements, definitionQueries[0])
	}
	a, st := w.apps[w.r.IntN(len(w.apps))], statements[w.r.IntN(len(statements))]
	if w.r.IntN(2) == 0 || !a.busy.TryLock() {
		return
	}
	answered := make(chan struct{})
	w.pausing.Go(func() {
		defer close(answered)
		defer a.busy.Unlock()
		got := a.ask(st)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.paused = append(w.paused, pausedReply{st, got})
	})
	select {
	case <-answered:
	case <-time.After(20 * time.Millisecond): // it waits for the pause, or meets a later step
	}
}

// follow gives the plain table the change, once the fleet shows it.
func (w *altered) follow() {
	due := !w.settled && w.pending != ""
	if w.settled = true; due && !slices.Equal(w.definition(), w.plainDefinition()) {
		if err := failure(w.plain.db.Exec(w.pending)); err != nil {
			w.Fatalf("%s has given the fleet\n%q\nand one table %v", w.pending, w.definition(), err)
		}
		w.pending = ""
		w.sameDefinition()
		w.both(everyRow)
	}
}

var definitionQueries = []bound{
	bind("SELECT column_name AS a, column_type AS b, is_nullable AS c, column_default AS d, collation_name AS e, extra AS f " +
		"FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'orders' ORDER BY ordinal_position"),
	bind("SELECT index_name AS a, non_unique AS b, column_name AS c FROM information_schema.statistics " +
		"WHERE table_schema = DATABASE() AND table_name = 'orders' ORDER BY index_name, seq_in_index"),
	bind("SELECT constraint_name AS a FROM information_schema.table_constraints " +
		"WHERE table_schema = DATABASE() AND table_name = 'orders' AND constraint_type = 'CHECK'"),
}

// definition is as an app sees it. SQLite has no information_schema, so there it is the sample's.
func (w *altered) definition() (lines []string) {
	a := w.apps[w.r.IntN(len(w.apps))]
	if w.kind != testserver.SQLite {
		for _, query := range definitionQueries {
			r := a.ask(query)
			lines = append(append(lines, r.Lines...), r.Message)
		}
		return lines
	}
	counted := a.ask(bind("SELECT COUNT(*) FROM orders")) // which ends a switch that has stopped
	t := w.stored().Tables[0]
	sample := t.Physical(t.Last)
	if len(w.tables(0, "^"+sample+"$")) == 0 {
		sample = catalog.FormerName(sample)
	}
	return append(w.sqliteDefinition(sample), counted.Message)
}

func (w *altered) plainDefinition() (lines []string) {
	if w.kind == testserver.SQLite {
		return append(w.plain.sqliteDefinition("orders"), "")
	}
	for _, query := range definitionQueries {
		lines = append(append(lines, replyOf(w.plain.db, query).Lines...), "")
	}
	return lines
}

func (s *site) sqliteDefinition(table string) []string {
	const indexes = `SELECT l."unique", l.partial, (SELECT group_concat(name) FROM pragma_index_info(l.name)) FROM pragma_index_list(?) l
		ORDER BY 3, 2, 1`
	return append(s.rows(s.direct[0], "SELECT * FROM pragma_table_xinfo(?)", table), s.rows(s.direct[0], indexes, table)...)
}

func (w *altered) sameDefinition() {
	w.Helper()
	if got, want := w.definition(), w.plainDefinition(); !slices.Equal(got, want) {
		w.Fatalf("the fleet has the definition\n%q, want\n%q", got, want)
	}
}

// rollOver lets a month pass, if the next has its table, and makes the one after unless the change has the fleet's lock.
func (w *altered) rollOver() {
	next := april.AddDate(0, w.months+1, 0).Add(2 * time.Hour)
	if t := w.stored().Tables[0]; t.Period.Of(next) <= t.Last {
		w.months++
		w.setClock(next)
	}
	f := fleet.Of(w.db)
	_, err := f.View.Reload(ctx)
	w.ok(err)
	w.ok(ddl.CatchUp(ctx, f))
}
