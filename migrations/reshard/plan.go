package reshard

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/job"
	"github.com/snowshard/snowshard/internal/job/mover"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/sharding"
)

// Plan is what a split or another move would do.
type Plan struct {
	// Shards are those that each target of a split would get, by its name.
	Shards map[string][]int
	// Tables says, for a spread, how the rows of each table that it copies would be placed. The words may change.
	Tables map[string]string
	// Rows is the server's estimate of the rows to copy.
	Rows int64
	// Obstacles must all be removed first. Each says how.
	Obstacles []*sharding.UnsupportedError
}

// DryRun makes the checks of [Split], and moves nothing. For several targets it reads the key and parent of every row.
func DryRun(ctx context.Context, cluster *sharding.Cluster, from string, to ...string) (plan Plan, err error) {
	err = locked(ctx, cluster, func(ctx context.Context, s *splitter) (err error) {
		plan, err = s.plan(ctx, from, to)
		return err
	})
	return plan, err
}

func (p *Plan) refuse(table, format string, args ...any) {
	var obstacle *sharding.UnsupportedError
	errors.As(refusal.Fleet.Errorf(table, format, args...), &obstacle)
	p.Obstacles = append(p.Obstacles, obstacle)
}

func (s *splitter) plan(ctx context.Context, from string, to []string) (p Plan, err error) {
	cat := s.fleet.View.Catalog()
	index := cat.Index(from)
	switch {
	case len(to) == 0:
		return p, errors.New("reshard: name the databases that are to take the shards")
	case index < 0:
		return p, fmt.Errorf("reshard: %s is not an active database; see snowshard status", from)
	case !cat.Owns(index):
		p.checkDone(cat, from, to)
		return p, nil
	}
	if _, err := s.fleet.View.Members(); err != nil {
		return p, err
	}
	p.checkFleet(cat, from, to)
	schemas := map[string]string{}
	for i, name := range to {
		if slices.Contains(to[:i], name) {
			p.refuse("", "%s is named twice; name each target once", name)
		} else {
			s.checkTarget(ctx, &p, name, schemas)
		}
	}
	valid := len(p.Obstacles) == 0
	source := s.fleet.Named(from)
	if err := s.checkSource(ctx, &p, source); err != nil {
		return p, fmt.Errorf("reshard: database %s: %w", from, err)
	}
	// The rows can be judged only by a split that the catalog would take.
	state := cat.State
	state.BeginSplit(from, to)
	before, errBefore := catalog.New(state, 0)
	after, errAfter := catalog.New(state.AfterSwitch(), 0)
	if err := errors.Join(errBefore, errAfter); err != nil {
		if valid {
			return p, err
		}
		return p, nil
	}
	p.Shards = map[string][]int{}
	for _, d := range state.Split.To {
		p.Shards[d.Name] = d.Shards
	}
	// A split that is resumed has judged them before, and goes on judging each row that it copies.
	after = s.fleet.Locators.Splitting(ctx, after)
	return p, s.checkRows(ctx, &p, source, layout{s.fleet.Dialect, before, after}, cat.Split == nil && len(to) > 1)
}

func (p *Plan) checkDone(cat *catalog.Catalog, from string, to []string) {
	gave := cat.Databases[cat.Index(from)].Gave
	took := func(name string) bool {
		i := cat.Index(name)
		return i > cat.Index(from) && slices.Contains(gave, slices.Concat(cat.Databases[i].Shards, cat.Databases[i].Gave)[0])
	}
	if slices.ContainsFunc(to, func(name string) bool { return !took(name) }) {
		p.refuse("", "%s has handed its shards to other databases already; split one of those", from)
	}
}

func (p *Plan) checkFleet(cat *catalog.Catalog, from string, to []string) {
	for _, j := range job.Pending(cat) {
		if j.Kind == job.Activate || j.Kind == job.Adopt {
			p.refuse(j.Table, "%s", j.Advice)
		} else if j.Kind == job.Split && (j.Database != from || !slices.Equal(cat.Split.Targets(), to)) {
			p.refuse("", "%s, or snowshard split --abort", j.Advice)
		}
	}
	if shards := len(cat.Databases[cat.Index(from)].Shards); shards < len(to) {
		p.refuse("", "%s has too few shards, %d, for %d targets; name fewer, or add databases with snowshard activate", from, shards, len(to))
	}
}

// checkTarget adds a target to schemas, which has the names of those before it by where they lie.
func (s *splitter) checkTarget(ctx context.Context, p *Plan, name string, schemas map[string]string) {
	cat, target := s.fleet.View.Catalog(), s.fleet.Named(name)
	switch {
	case cat.Index(name) >= 0:
		p.refuse("", "%s is, or has been, a database of the fleet; a target must be new, so choose another name", name)
		return
	case target == nil:
		p.refuse("", "%s is not in the config; list it at the end, and roll that out to every process", name)
		return
	case !target.ByPosition:
		p.refuse("", "%s lists Shards; the split deals them out, so take them out of the config", name)
	}
	place, enrolled, err := s.identify(ctx, target)
	if err != nil {
		p.refuse("", "database %s cannot be used; check its DSN and its server: %w", name, err)
		return
	}
	if other, taken := schemas[place]; taken {
		p.refuse("", "the DSNs of %s and %s lead to one database; give each its own", other, name)
		return
	}
	schemas[place] = name
	existing, err := s.fleet.Dialect.DDL().Tables(ctx, target.Admin)
	tables := slices.DeleteFunc(slices.Sorted(maps.Values(existing)), fleet.IsMemberTable)
	if resumed := enrolled && cat.Split != nil && slices.Contains(cat.Split.Targets(), name); len(tables) > 0 && !resumed {
		p.refuse("", "%s has tables, such as %s; a target must be empty, so correct its DSN or drop them", name, tables[0])
	} else if err == nil {
		err = s.TryPrivileges(ctx, target)
	}
	if err != nil {
		p.refuse("", "database %s cannot be written; grant "+tablePrivileges+" on it: %w", name, err)
	}
}

// identify says in which server and schema a target lies, and whether a split has begun to fill it.
func (s *splitter) identify(ctx context.Context, target *fleet.Database) (place string, enrolled bool, err error) {
	if err := s.fleet.Membership.Verify(ctx, target); err != nil {
		return "", false, err
	}
	err = target.OnPrimary(ctx, func(conn *sql.Conn) error {
		thread, err := s.fleet.Connections.IdentifyAdmin(ctx, conn)
		if err != nil {
			return err
		}
		return conn.QueryRowContext(ctx, "SELECT CONCAT_WS('/', ?, DATABASE())", thread.Server).Scan(&place)
	})
	if err == nil {
		enrolled, err = s.fleet.Membership.IsEnrolled(ctx, target)
	}
	return place, enrolled, err
}

const tablePrivileges = "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP and LOCK TABLES"

func (s *splitter) checkSource(ctx context.Context, p *Plan, source *fleet.Database) error {
	if err := s.TryPrivileges(ctx, source); dialect.IsDenied(err) {
		p.refuse("", "the tables of %s cannot be renamed; grant "+tablePrivileges+" on it: %w", source.Name, err)
	} else if err != nil {
		return err
	}
	rows, err := dialect.Texts(ctx, source.Admin, "SELECT CONCAT(@@log_bin) IN ('1', 'ON'), DATABASE(), "+
		"@@global.binlog_format, @@binlog_format, @@global.binlog_row_image, @@binlog_row_image, CONCAT(@@sql_log_bin) IN ('1', 'ON')")
	if err != nil {
		return err
	}
	logs, name := rows[0][0] == "1", rows[0][1]
	if rows[0][2] != "ROW" || rows[0][3] != "ROW" {
		p.refuse("", "the server of %s does not log every change as rows; set binlog_format = ROW, and have the app reconnect", source.Name)
	}
	if rows[0][4] != "FULL" || rows[0][5] != "FULL" {
		p.refuse("", "the server of %s does not log whole rows; set binlog_row_image = FULL, and have the app reconnect", source.Name)
	}
	if !logs {
		p.refuse("", "the server of %s keeps no binary log; start it with --log-bin", source.Name)
		return nil
	}
	if rows[0][6] != "1" {
		p.refuse("", "the sessions of %s log none of their changes; take sql_log_bin out of every DSN, and restart the app", source.Name)
	}
	lists := func(schemas string) bool { return slices.Contains(strings.Split(schemas, ","), name) }
	end, err := s.fleet.Dialect.Status().LogEnd(ctx, source.Admin)
	if err == nil && (end.Only != "" && !lists(end.Only) || lists(end.Except)) {
		p.refuse("", "the server of %s leaves it out of the binary log; remove binlog-do-db and binlog-ignore-db", source.Name)
	}
	if log, err := mover.OpenLog(ctx, s.fleet.Dialect, source); dialect.IsDenied(err) {
		p.refuse("", "the binary log of %s cannot be read; GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* to the user: %w", source.Name, err)
	} else if err != nil {
		p.refuse("", "the binary log of %s cannot be read: %w", source.Name, err)
	} else {
		log.Close()
	}
	return ctx.Err()
}

func (s *splitter) checkRows(ctx context.Context, p *Plan, source *fleet.Database, l layout, judge bool) error {
	tables := l.tables()
	err := source.OnPrimary(ctx, func(conn *sql.Conn) error {
		uncopyable, err := dialect.Texts(ctx, conn, dialect.Uncopyable)
		if err != nil {
			return err
		}
		for _, found := range uncopyable {
			if slices.ContainsFunc(tables, func(t mover.Table) bool { return strings.EqualFold(t.Name, found[0]) }) {
				p.refuse(found[0], "%s", found[1])
			}
		}
		for _, t := range tables {
			rows, _, err := s.fleet.Dialect.DDL().Size(ctx, conn, t.Name)
			if err != nil {
				return err
			}
			indexed, err := dialect.Texts(ctx, conn, "SHOW INDEX FROM "+sqltext.Quote(t.Name))
			leads := func(part []string) bool { return part[3] == "1" && strings.EqualFold(part[4], t.Address) }
			if err != nil {
				return fmt.Errorf("%w; see snowshard check", err)
			}
			p.Rows += rows
			if rows > chunkRows && !slices.ContainsFunc(indexed, leads) {
				p.refuse(t.Name, "its rows are copied in the order of %s; add an index that starts with that column", t.Address)
			}
		}
		return nil
	})
	if err != nil || !judge {
		return err
	}
	return s.findStranded(ctx, p, source, l)
}

// findStranded lists the rows that fit their key or parent only because one database has several shards.
func (s *splitter) findStranded(ctx context.Context, p *Plan, source *fleet.Database, l layout) error {
	var (
		mu     sync.Mutex // guards found
		found  = map[string]*strandedError{}
		tables []mover.Table
	)
	for _, t := range l.tables() {
		if !l.mayStrand(t.Name) {
			continue
		}
		place := t.Place
		t.Place = func(values []any) (int, error) {
			var stranded *strandedError
			if _, err := place(values); !errors.As(err, &stranded) {
				return 0, err
			}
			mu.Lock()
			defer mu.Unlock()
			if first := found[stranded.table+"."+stranded.column]; first != nil {
				first.add(stranded)
			} else {
				found[stranded.table+"."+stranded.column] = stranded
			}
			return 0, nil
		}
		tables = append(tables, t)
	}
	m := s.newMover(source, nil)
	defer m.Close()
	s.meter.Begin(string(Checking), 0, p.Rows)
	if err := m.Open(ctx); err != nil {
		return err
	}
	if err := m.Add(ctx, tables); err != nil {
		return err
	}
	err := m.Scan(ctx)
	for _, name := range slices.Sorted(maps.Keys(found)) {
		p.refuse(found[name].table, "%w", found[name])
	}
	return err
}
