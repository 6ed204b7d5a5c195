package fleet_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const trust = 200 * time.Millisecond

// line is a connector that can be made to fail.
type line struct {
	driver.Connector
	failure atomic.Pointer[error]
}

func (l *line) Connect(ctx context.Context) (driver.Conn, error) {
	if err := l.failure.Load(); err != nil && *err != nil {
		return nil, *err
	}
	return l.Connector.Connect(ctx)
}

func (l *line) fail(err error) { l.failure.Store(&err) }

var errCut = errors.New("the network is down")

// process is one Fleet, with lines of its own.
type process struct {
	*fleet.Fleet
	t     *testing.T
	lines []*line
}

func newDSNs(t *testing.T, n int) (dsns []string) {
	for range n {
		dsns = append(dsns, testserver.MariaDB.NewDatabase(t))
	}
	return dsns
}

func newProcess(t *testing.T, dsns []string) *process {
	p := &process{t: t}
	for _, dsn := range dsns {
		connector, err := fleet.Connector("mysql", dsn)
		p.ok(err)
		p.lines = append(p.lines, &line{Connector: connector})
	}
	return p
}

func (p *process) open() (err error) {
	cfg := fleet.Config{Driver: "mysql", Layout: idgen.Classic(), Trust: trust, NeedXA: true, Log: slog.New(slog.DiscardHandler)}
	for i, l := range p.lines {
		cfg.Databases = append(cfg.Databases, fleet.NewDatabase("mysql", fmt.Sprint("db", i), []int{i}, l, nil))
	}
	if p.Fleet, err = fleet.Open(p.t.Context(), cfg); err == nil {
		p.t.Cleanup(func() { p.Close() })
	}
	return err
}

func start(t *testing.T, dsns []string) *process {
	p := newProcess(t, dsns)
	p.ok(p.open())
	return p
}

func (p *process) ok(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) exec(database int, statement string) {
	p.t.Helper()
	_, err := p.Databases[database].Admin.Exec(statement)
	p.ok(err)
}

// change stores a new version of the catalog.
func (p *process) change() *catalog.Catalog {
	c, err := p.View.Update(p.t.Context(), func(*catalog.State) error { return nil })
	p.ok(err)
	return c
}

// current reports whether the process can route, once all that it has heard so far is too old.
func (p *process) current() bool {
	time.Sleep(trust)
	_, err := p.Freshness.Refresh(p.t.Context())
	return err == nil
}

func (p *process) eventually(what string, done func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestProcessesThatStartTogetherFoundOneFleet(t *testing.T) {
	t.Parallel()
	dsns := newDSNs(t, 2)
	var (
		processes [4]*process
		errs      [4]error
		wg        sync.WaitGroup
	)
	for i := range processes {
		processes[i] = newProcess(t, dsns)
		wg.Go(func() { errs[i] = processes[i].open() })
	}
	wg.Wait()
	first := processes[0]
	first.ok(errors.Join(errs[:]...))
	for _, p := range processes {
		if c := p.View.Catalog(); c.Fleet != first.View.Catalog().Fleet || c.Format != 2 {
			t.Errorf("there are fleets %s and %s, of format %d", c.Fleet, first.View.Catalog().Fleet, c.Format)
		}
	}
	for _, d := range first.Databases {
		if err := d.Admin.QueryRow("SELECT id FROM snowshard_gate").Scan(new(int)); !errors.Is(err, sql.ErrNoRows) {
			t.Errorf("the gate of %s gave %v", d.Name, err)
		}
	}
}

func TestOpenKnowsEachDatabase(t *testing.T) {
	t.Parallel()
	ours, theirs := newDSNs(t, 3), newDSNs(t, 2)
	start(t, ours)
	start(t, theirs)
	for words, dsns := range map[string][]string{
		"swapped":                 {ours[0], ours[2], ours[1]},
		"catalog is not at this":  {ours[0], theirs[1], ours[2]},
		"not part of this fleet":  {ours[0], ours[1], newDSNs(t, 1)[0]},
		"missing from the config": ours[:2],
	} {
		if err := newProcess(t, dsns).open(); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestOpenPassesOverADatabaseThatIsFull(t *testing.T) {
	t.Parallel()
	dsns := newDSNs(t, 2)
	start(t, dsns)
	for _, c := range []struct {
		database int
		number   uint16
		opens    bool
	}{{1, 1040, true}, {1, 1203, true}, {1, 1226, true}, {1, 1045, false}, {1, 1049, false}, {0, 1040, false}} {
		p := newProcess(t, dsns)
		p.lines[c.database].fail(&mysql.MySQLError{Number: c.number})
		if err := p.open(); (err == nil) != c.opens {
			t.Fatalf("with error %d from db%d, Open gave %v", c.number, c.database, err)
		}
		p.lines[c.database].fail(nil)
		if c.opens {
			p.ok(p.Membership.Verified(t.Context(), p.Databases[1]))
		}
	}
}

func TestAnyDatabaseConfirmsTheCatalogUntilOneShowsANewer(t *testing.T) {
	t.Parallel()
	dsns := newDSNs(t, 3)
	operator, p := start(t, dsns), start(t, dsns)
	p.lines[0].fail(errCut)
	p.lines[1].fail(errCut)
	operator.change() // as a rollover does, with no wait
	time.Sleep(trust)
	p.eventually("db2 confirms the catalog unasked", func() bool { return p.Freshness.Trusts(p.View.Catalog()) })

	p.lines[2].fail(errCut)
	if p.current() {
		t.Error("it is current on nobody's word")
	}
	p.lines[2].fail(nil)
	operator.ok(operator.Freshness.Propagate(t.Context()))
	if p.Freshness.Trusts(p.View.Catalog()) || p.current() {
		t.Error("it is current after the wait")
	}
	operator.exec(1, "UPDATE snowshard_member SET version = 1") // as in an old backup
	p.lines[1].fail(nil)
	if p.current() {
		t.Error("a lower version outweighed a higher")
	}
	p.lines[0].fail(nil)
	if !p.current() || p.View.Catalog().Version != operator.View.Catalog().Version {
		t.Error("it did not follow once home was back")
	}
}

func TestOnlyAWritableMemberConfirmsTheCatalog(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.MariaDB)
	dsns := []string{server.NewDatabase(t), server.NewDatabase(t)}
	operator := start(t, dsns)
	for _, c := range [][2]string{
		{"UPDATE snowshard_member SET retired = 1", "UPDATE snowshard_member SET retired = 0"},
		{"RENAME TABLE snowshard_member TO aside", "RENAME TABLE aside TO snowshard_member"},
		{"SET GLOBAL read_only = 1", "SET GLOBAL read_only = 0"},
	} {
		p := start(t, dsns)
		p.lines[0].fail(errCut)
		operator.exec(1, c[0])
		if p.current() {
			t.Errorf("it is current after %s", c[0])
		}
		operator.exec(1, c[1])
		p.eventually("it is current after "+c[1], p.current)
	}
}

func TestAWaitCannotStartUntilEveryDatabaseHasTheVersion(t *testing.T) {
	t.Parallel()
	p := start(t, newDSNs(t, 2))
	p.change()
	p.lines[1].fail(errCut)
	if err := p.Freshness.Propagate(t.Context()); !errors.Is(err, errCut) {
		t.Errorf("the wait ended with %v", err)
	}
}

func TestAPauseHoldsReloadsButNotRouting(t *testing.T) {
	t.Parallel()
	dsns := newDSNs(t, 1)
	operator, p := start(t, dsns), start(t, dsns)
	orders := catalog.Rule{Name: "orders", Key: "user_id", Period: catalog.Month, LocalUnique: true}.WithDefaults()
	release, err := operator.View.Pause(t.Context(), []catalog.Rule{orders})
	p.ok(err)
	defer release()
	if !p.current() {
		t.Error("other tables cannot be read")
	}
	p.eventually("a Reload that gives up says what to run", func() bool {
		impatient, cancel := context.WithTimeout(t.Context(), trust)
		defer cancel()
		_, err := p.View.Reload(impatient)
		return strings.Contains(fmt.Sprint(err), "snowshard adopt orders:id=id,period=month,key=user_id,local_unique")
	})

	reloaded := make(chan *catalog.Catalog)
	go func() { c, _ := p.View.Reload(t.Context()); reloaded <- c }()
	release()
	if next, got := operator.change(), <-reloaded; got == nil || got.Version != next.Version {
		t.Errorf("Reload gave %+v, want version %d", got, next.Version)
	}
}

func TestEachNamesTheDatabasesThatFail(t *testing.T) {
	databases := []*fleet.Database{{Database: catalog.Database{Name: "db0"}}, {Database: catalog.Database{Name: "db1"}}}
	err := fleet.Each(databases, func(i int, _ *fleet.Database) error { return []error{nil, errCut}[i] })
	if !errors.Is(err, errCut) || err.Error() != "database db1: the network is down" {
		t.Errorf("got %v", err)
	}
}
