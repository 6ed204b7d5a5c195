package deadlock

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

const (
	// retryAfter is the pause before a server is dialled again, and retryDeniedAfter that for want of a grant.
	retryAfter       = time.Second
	retryDeniedAfter = 10 * time.Second
	// redialAfter bounds how long a monitor can stay with an old primary on which no waiter of this process has a branch.
	redialAfter = 30 * time.Second
)

// reading is what one or all of the servers have shown.
type reading struct {
	waits []wait
	// confirmed are the waits that an earlier reading showed too. Servers are read at
	// different moments, but these all existed together, between the two readings.
	confirmed []wait
	announced []global
}

// monitor reads the server of one database, and keeps the announcement there.
type monitor struct {
	detector *Detector
	database *fleet.Database

	server         string // its name; empty until it is known
	dialled        time.Time
	retryAt        time.Time
	conn           *sql.Conn
	thread         fleet.Thread
	reader         *waitReader
	stopAnnouncing context.CancelFunc
	previous       map[waitID]bool
}

type monitors []*monitor

func newMonitors(d *Detector) (all monitors) {
	for _, database := range d.view.Databases {
		all = append(all, &monitor{detector: d, database: database})
	}
	return all
}

func (all monitors) close() {
	for _, m := range all {
		m.close()
		m.server = ""
	}
}

// read reads all servers at once: a cycle can pass through any, by way of other processes.
// Again is set for a reading that is only to confirm the last.
func (all monitors) read(ctx context.Context, waiters []waiter, again bool) (sum reading) {
	all.follow(waiters)
	// Databases often share a server, which one of them then reads for all.
	var readers sync.Map
	for _, m := range all {
		if m.conn != nil {
			readers.Store(m.server, m)
		}
	}
	readings := make([]reading, len(all))
	var wg sync.WaitGroup
	for i, m := range all {
		c := m.detector.view.Catalog()
		if time.Now().Before(m.retryAt) || m.database.Primary.Down() || c.Retired(c.Index(m.database.Name)) {
			m.close()
		} else if m.server == "" || m.elect(&readers) {
			wg.Go(func() { readings[i] = m.read(ctx, &readers, again) })
		}
	}
	wg.Wait()
	for _, r := range readings {
		sum.waits, sum.confirmed = append(sum.waits, r.waits...), append(sum.confirmed, r.confirmed...)
		sum.announced = append(sum.announced, r.announced...)
	}
	return sum
}

// follow learns from the waiters' own connections where each database is, which saves a dial or shows a switchover.
func (all monitors) follow(waiters []waiter) {
	servers := map[*fleet.Database]string{}
	for _, w := range waiters {
		for _, c := range w.connections {
			servers[c.database] = c.thread.Server
		}
	}
	for _, m := range all {
		server, age := servers[m.database], time.Since(m.dialled)
		if m.server == "" || age > redialAfter || server != "" && server != m.server && age > retryAfter {
			m.close()
			m.server, m.dialled = server, time.Now()
		}
	}
}

// elect reports whether m is the one monitor that reads its server.
func (m *monitor) elect(readers *sync.Map) bool {
	reader, _ := readers.LoadOrStore(m.server, m)
	return reader == m
}

func (m *monitor) read(life context.Context, readers *sync.Map, again bool) (r reading) {
	ctx, cancel := context.WithTimeout(life, serverTimeout)
	defer cancel()
	var err error
	if m.conn == nil {
		m.conn, m.thread, err = dial(ctx, m.detector.connections, m.database)
		m.server = m.thread.Server
		if err == nil && !m.elect(readers) {
			m.close()
			return r
		} else if err == nil {
			err = m.start(ctx, life)
		}
	}
	if err == nil {
		r.waits, err = m.reader.read(ctx, m.conn, m.server, again)
	}
	if err == nil && len(r.waits) > 0 { // threads on a server with no waits are in no cycle
		r.announced, err = m.detector.readAnnouncements(ctx, m.conn, m.server)
	}
	return m.conclude(life, r, err)
}

// start chooses how a new connection reads lock waits, and starts the announcement.
func (m *monitor) start(ctx, life context.Context) error {
	d, server := m.detector, m.server
	life, m.stopAnnouncing = context.WithCancel(life)
	d.tasks.Go(func() { d.announce(life, m.database, server) })
	m.reader = &waitReader{blockers: mariaDBBlockers}
	if d.view.Dialect.MariaDB {
		return nil
	}
	var enabled bool
	err := m.conn.QueryRowContext(ctx, "SELECT @@performance_schema LIMIT 1").Scan(&enabled)
	m.reader = &waitReader{}
	if enabled {
		m.reader = &waitReader{blockers: mysqlBlockers, live: true}
		_, err = m.conn.ExecContext(ctx, "SET SESSION wait_timeout = 5") // so that a frozen process loses its turn
	}
	return err
}

// conclude confirms a reading's waits, or reports why there is none.
func (m *monitor) conclude(ctx context.Context, r reading, err error) reading {
	switch {
	case ctx.Err() != nil, errors.Is(err, errNoTurn):
		return reading{}
	case errors.Is(err, errStale):
		if m.reader.frozen() {
			m.advise(ctx, "deadlocks across databases go unseen while another client reads information_schema.INNODB_TRX "+
				"more often than every 100 ms; have it read less often")
		}
		return reading{}
	case err != nil:
		m.fail(ctx, err)
		return reading{}
	case m.reader.blockers == nil:
		m.advise(ctx, "with performance_schema off, MySQL does not say who holds a lock, so a deadlock across databases is ended "+
			"only once every transaction with locks on its servers waits; set performance_schema=ON and "+mysqlGrants)
	}
	r.confirmed = slices.DeleteFunc(slices.Clone(r.waits), func(w wait) bool { return !m.previous[w.id] })
	m.previous = make(map[waitID]bool, len(r.waits))
	for _, w := range r.waits {
		m.previous[w.id] = true
	}
	return r
}

const (
	mariaDBGrants = "GRANT PROCESS ON *.*"
	mysqlGrants   = "GRANT PROCESS ON *.* and GRANT SELECT ON performance_schema.*"
)

func (m *monitor) fail(ctx context.Context, err error) {
	connections := m.detector.connections
	unnamed, thread := m.reader != nil && m.reader.blockers == nil, m.thread
	m.close()
	m.retryAt = time.Now().Add(retryAfter)
	if !dialect.IsFromServer(err) {
		connections.Suspect(&m.database.Primary) // whose breaker keeps a server that hangs from holding up the others
		if thread.ID != 0 {
			m.detector.tasks.Go(func() { connections.Kill(ctx, &m.database.Primary, thread) }) // or the reading would go on
		}
		return
	}
	if !dialect.IsDenied(err) {
		m.advise(ctx, "cannot read lock waits, so a deadlock across databases may last until innodb_lock_wait_timeout", "error", err)
		return
	}
	m.retryAt = time.Now().Add(retryDeniedAfter)
	advice := mysqlGrants
	if connections.Dialect.MariaDB {
		advice = mariaDBGrants
	} else if unnamed {
		advice += ", and set performance_schema=ON"
	}
	m.advise(ctx, "a deadlock across databases will last until innodb_lock_wait_timeout; to have it ended, "+advice, "error", err)
}

// advise logs one line in the life of a cluster.
func (m *monitor) advise(ctx context.Context, message string, args ...any) {
	m.detector.advised.Do(func() {
		m.detector.view.Log.WarnContext(ctx, "snowshard: "+message, append([]any{"database", m.database.Name}, args...)...)
	})
}

func (m *monitor) close() {
	if m.stopAnnouncing != nil {
		m.stopAnnouncing()
	}
	if m.conn != nil {
		_ = m.conn.Close() // nothing more can be done with it
	}
	m.conn, m.reader, m.stopAnnouncing, m.previous = nil, nil, nil, nil
}

// dial returns a connection of the library's own, and its thread.
func dial(ctx context.Context, connections *fleet.Connections, database *fleet.Database) (*sql.Conn, fleet.Thread, error) {
	conn, err := database.Admin.Conn(ctx)
	if err != nil {
		return nil, fleet.Thread{}, err
	}
	thread, err := connections.IdentifyAdmin(ctx, conn)
	if err != nil {
		return nil, fleet.Thread{}, errors.Join(err, conn.Close())
	}
	return conn, thread, nil
}

// eachRow scans each row of a query into dest, and calls do. Its limit overrides sql_select_limit.
func eachRow(ctx context.Context, conn *sql.Conn, query string, dest []any, do func()) error {
	rows, err := conn.QueryContext(ctx, query+" LIMIT 1000000")
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		do()
	}
	return rows.Err()
}
