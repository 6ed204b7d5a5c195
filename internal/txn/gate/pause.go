package gate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/fleet/replication"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

const (
	// maxPause is when a live process gives up. For one that is frozen or cut off, the
	// servers do so a second later at most: see serverLimits.
	maxPause     = time.Second
	serverLimits = "SET SESSION lock_wait_timeout = 1, wait_timeout = 1"
	// setupTimeout bounds the steps outside the pause.
	setupTimeout = 5 * time.Second
)

// Pause is the connections that hold the gate, one to each database that can decide a commit.
type Pause struct {
	// Databases are in the order of the catalog.
	Databases []*fleet.Database
	// Complete is unset if a Partial gate has left some out.
	Complete bool

	view    *fleet.View
	catalog *catalog.Catalog // the newest that is known to have these databases
	conns   []*sql.Conn
	servers []string // each connection's fleet.Thread.Server
}

// Covers fails with ErrNotPaused unless the pause holds for a connection to d.
// It does not for one to another server, such as a former primary.
func (p *Pause) Covers(d *fleet.Database, t fleet.Thread) error {
	if i := slices.Index(p.Databases, d); i < 0 || p.servers[i] != t.Server {
		return fmt.Errorf("%w: database %s: %w", ErrNotPaused, d.Name, replication.ErrSuperseded)
	}
	return nil
}

// connect returns a Pause to be closed, even with an error.
func (g *Gate) connect(ctx context.Context) (*Pause, error) {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	c := g.view.Catalog()
	members, err := g.view.Deciders(c)
	p := &Pause{view: g.view, catalog: c}
	if err != nil {
		return p, err
	}
	conns, servers := make([]*sql.Conn, len(members)), make([]string, len(members))
	err = fleet.Each(members, func(i int, d *fleet.Database) (err error) {
		conns[i], servers[i], err = g.dial(ctx, d)
		return err
	})
	for i, conn := range conns {
		if conn != nil {
			p.Databases, p.conns, p.servers = append(p.Databases, members[i]), append(p.conns, conn), append(p.servers, servers[i])
		}
	}
	p.Complete = err == nil
	if !p.Complete && (!g.Partial || p.conns == nil) {
		return p, err
	}
	return p, explain(p.exec(ctx, serverLimits))
}

// dial connects to a database's primary, and returns that server's name.
func (g *Gate) dial(ctx context.Context, d *fleet.Database) (*sql.Conn, string, error) {
	if g.Partial {
		if d.Primary.Down() {
			return nil, "", fleet.ErrHung
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, maxPause)
		defer cancel()
	}
	if err := g.membership.Verified(ctx, d); err != nil {
		return nil, "", err
	}
	conn, err := d.Admin.Conn(ctx)
	if err != nil {
		g.connections.Suspect(&d.Primary)
		return nil, "", err
	}
	thread, err := g.connections.IdentifyAdmin(ctx, conn)
	if err == nil {
		err = checkWritable(ctx, conn)
	}
	if err != nil {
		_ = conn.Close() // the first error says more
		return nil, "", err
	}
	return conn, thread.Server, nil
}

var errSwitched = errors.New("the fleet's databases have changed")

// checkComplete shows that no other database has decided commits meanwhile. Those of a split do so from the moment of its switch.
func (p *Pause) checkComplete(ctx context.Context) error {
	version, _, err := p.view.Store.On(p.conns[catalog.Home]).Poll(ctx)
	if err != nil || version == p.catalog.Version {
		return err
	}
	c, err := p.view.Reload(ctx)
	if err == nil && len(c.Databases) != len(p.catalog.Databases) {
		return errSwitched
	} else if err == nil {
		p.catalog = c
	}
	return err
}

// close frees the locks too, since Database.Admin keeps no idle connection.
func (p *Pause) close() {
	for _, conn := range p.conns {
		_ = conn.Close() // the server drops it within a second anyway
	}
}

func (p *Pause) each(do func(*sql.Conn) error) error {
	return fleet.Each(p.Databases, func(i int, _ *fleet.Database) error { return do(p.conns[i]) })
}

func (p *Pause) exec(ctx context.Context, statement string) error {
	return p.each(func(conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, statement)
		return err
	})
}

// checkWritable rules out a replica, which applies each database's commits at its own pace.
func checkWritable(ctx context.Context, conn *sql.Conn) error {
	role, err := replication.RoleOf(ctx, conn)
	if err == nil && !role.Writable {
		return replication.ErrReadOnly
	}
	return err
}

var (
	errPrepared = errors.New("a branch stays prepared; if its process has died, run snowshard recover")
	errNoTurn   = errors.New("other processes keep the gate busy")
)

// awaitTurn does the waiting that needs no pause: for branches that are already
// prepared, and for other processes, which would deadlock with this one over the tables.
func (p *Pause) awaitTurn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	if err := p.awaitPrepared(ctx); err != nil {
		return err
	}
	var got sql.NullBool
	err := p.conns[0].QueryRowContext(ctx, "SELECT GET_LOCK("+p.turnName()+", 1)").Scan(&got)
	if err == nil && !got.Bool {
		return errNoTurn
	}
	return err
}

func (p *Pause) turnName() string { return fmt.Sprintf("'snowshard_gate_%x'", p.catalog.Fleet) }

func (p *Pause) endTurn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	_, err := p.conns[0].ExecContext(ctx, "DO RELEASE_LOCK("+p.turnName()+")")
	return err
}

// hold calls during in a pause. After an error, only close frees the gate.
func (p *Pause) hold(ctx context.Context, during func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, maxPause)
	defer cancel()
	// A READ lock would not hold back commits that come while it waits, and so could starve.
	if err := p.exec(ctx, "LOCK TABLES snowshard_gate WRITE"); err != nil {
		return err
	}
	if err := p.awaitPrepared(ctx); err != nil {
		return err
	}
	if err := during(ctx); err != nil {
		return err
	}
	// That the locking connection is still there, on a primary, shows that the lock has held throughout.
	return p.each(func(conn *sql.Conn) error {
		if _, err := conn.ExecContext(ctx, "UNLOCK TABLES"); err != nil {
			return err
		}
		if p.Complete && conn == p.conns[catalog.Home] {
			if err := p.checkComplete(ctx); err != nil {
				return err
			}
		}
		return checkWritable(ctx, conn)
	})
}

// maxSecondPhase is far longer than a live process takes over the second phase.
const maxSecondPhase = 500 * time.Millisecond

// awaitPrepared waits for the branches that are prepared now. One that is prepared later in a
// pause has lost its deciding connection, and can only be rolled back.
func (p *Pause) awaitPrepared(ctx context.Context) error {
	if len(p.conns) == 1 {
		return nil // and its user needs no XA_RECOVER_ADMIN
	}
	start := time.Now()
	return p.each(func(conn *sql.Conn) error {
		awaited, err := p.prepared(ctx, conn)
		for err == nil && len(awaited) > 0 {
			if waited := time.Since(start); waited > maxSecondPhase || fleet.Sleep(ctx, max(waited/8, 200*time.Microsecond)) != nil {
				return errPrepared
			}
			var still []string
			still, err = p.prepared(ctx, conn)
			awaited = slices.DeleteFunc(awaited, func(xid string) bool { return !slices.Contains(still, xid) })
		}
		return err
	})
}

// prepared lists the fleet's branches on a server. Their XIDs begin with its name.
func (p *Pause) prepared(ctx context.Context, conn *sql.Conn) (xids []string, err error) {
	rows, err := dialect.Texts(ctx, conn, "XA RECOVER")
	for _, row := range rows {
		if xid := row[len(row)-1]; strings.HasPrefix(xid, p.catalog.Fleet+"-") {
			xids = append(xids, xid)
		}
	}
	return xids, err
}

// explain tells the failures that another pause may escape from those that need the operator.
func explain(err error) error {
	switch {
	case err == nil, errors.Is(err, replication.ErrReadOnly), dialect.IsReadOnly(err):
		return err
	case dialect.IsMissingTable(err):
		return Missing(err)
	case dialect.IsDenied(err), dialect.IsRecoverDenied(err):
		return refusal.Fleet.Errorf("", "to pause commits, the user needs LOCK TABLES on every database, "+
			"and on MySQL XA_RECOVER_ADMIN; grant them: %v", err)
	case errors.Is(err, context.DeadlineExceeded), dialect.IsLockTimeout(err):
		// The deadline is not the caller's, so the error must not match it.
		return fmt.Errorf("%w in time; a commit or a server is stalled: %s", ErrNotPaused, err.Error())
	}
	return fmt.Errorf("%w: %s", ErrNotPaused, err.Error())
}
