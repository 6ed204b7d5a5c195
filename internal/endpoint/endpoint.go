// Package endpoint speaks the MySQL protocol in front of a cluster. It is one more client of the engine:
//
//	go-mysql's server    packets, the login, the arguments of prepared statements
//	client               cuts a text into statements, and writes their results
//	wall                 refuses what would reach beyond the fleet
//	textual.Session      follows BEGIN, SET and the like, and runs the rest on a connection of Cluster.DB
package endpoint

import (
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/endpoint/wall"
	"github.com/snowshard/snowshard/internal/fleet"
)

// DSNOptions are the driver's options that the clusters must have. Values then arrive as the server
// sent them, a text is one statement, and the driver opens no file.
const DSNOptions = "parseTime=false&tinyInt1IsBool=false&columnsWithAlias=false&interpolateParams=false&" +
	"multiStatements=false&allowAllFiles=false&collation=&charset=utf8mb4"

// The limits that no flag changes.
const (
	maxPacket      = 64 << 20
	maxLoginPacket = 64 << 10
	maxPrepared    = 1024
	idleTimeout    = 8 * time.Hour
	writeTimeout   = 10 * time.Minute
	// restAfter is the silence after which a client gives up its connections to the servers.
	restAfter = 250 * time.Millisecond
)

// Config has no optional fields but TLS.
type Config struct {
	// ChangedRows and FoundRows are Cluster.DB without and with clientFoundRows, between which a client chooses as it logs in.
	ChangedRows, FoundRows *sql.DB
	Users                  []configfile.User
	// TLS is offered to clients, and required of them on any address but loopback.
	TLS            *tls.Config
	MaxConnections int
	// LoginTimeout is how long a client has to log in, and Drain how long to end its transaction once the endpoint stops.
	LoginTimeout, Drain time.Duration
	Log                 *slog.Logger
}

// Endpoint serves one listener.
type Endpoint struct {
	config     Config
	listener   net.Listener
	protocol   *server.Server
	wall       wall.Wall
	collations collations
	described  *descriptions

	mu      sync.Mutex // guards clients
	clients map[*client]bool
}

// IsLocal reports an address that only this machine can reach.
func IsLocal(address net.Addr) bool {
	tcp, isTCP := address.(*net.TCPAddr)
	return !isTCP || tcp.IP.IsLoopback()
}

// New asks home what clients are told as they connect.
func New(ctx context.Context, listener net.Listener, config Config) (*Endpoint, error) {
	f := fleet.Of(config.ChangedRows)
	home := f.Databases[catalog.Home].Admin
	e := &Endpoint{
		config: config, listener: listener, clients: map[*client]bool{}, described: newDescriptions(),
		wall: wall.Wall{Dialect: f.Dialect},
	}
	var version string
	err := home.QueryRowContext(ctx, "SELECT VERSION()").Scan(&version)
	if err == nil {
		e.collations, err = readCollations(ctx, home)
	}
	if err != nil {
		return nil, err
	}
	if f.Dialect.MariaDB {
		version = "5.5.5-" + version // by which clients know that MariaDB's 10 is not MySQL's
	}
	e.protocol = server.NewServer(version, uint8(e.collations.of("utf8mb4")), mysql.AUTH_NATIVE_PASSWORD, nil, config.TLS)
	e.protocol.MaxAllowedPacket = maxLoginPacket
	e.protocol.SetCursorsEnabled(false)
	return e, errors.Join(
		e.protocol.SetCapability(mysql.CLIENT_FOUND_ROWS|mysql.CLIENT_LOCAL_FILES|mysql.CLIENT_MULTI_STATEMENTS),
		e.protocol.SetInitialStatus(e.initialStatus()),
	)
}

func (e *Endpoint) initialStatus() uint16 {
	if e.wall.Dialect.NoBackslashEscapes {
		return mysql.SERVER_STATUS_AUTOCOMMIT | mysql.SERVER_STATUS_NO_BACKSLASH_ESCAPED
	}
	return mysql.SERVER_STATUS_AUTOCOMMIT
}

// Serve takes clients until ctx ends. It then lets each finish its statement or transaction, for as long as Config.Drain.
func (e *Endpoint) Serve(ctx context.Context) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	defer context.AfterFunc(ctx, func() { e.listener.Close() })()
	var running sync.WaitGroup
	for {
		conn, err := e.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		} else if err != nil {
			e.config.Log.WarnContext(ctx, "snowshard: cannot accept a client; will try again", "error", err)
			_ = fleet.Sleep(ctx, 100*time.Millisecond) // file descriptors may come free
			continue
		}
		if c := e.admit(life, conn); c != nil {
			running.Go(func() {
				defer e.forget(c)
				c.serve()
			})
		}
	}
	e.each((*client).drain)
	late := time.AfterFunc(e.config.Drain, func() { e.each((*client).disconnect) })
	defer late.Stop()
	running.Wait()
}

// admit turns a connection away at once if there are too many.
func (e *Endpoint) admit(life context.Context, conn net.Conn) *client {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.clients) >= e.config.MaxConnections {
		message := fmt.Sprintf("Too many connections: the endpoint takes %d; close some, or raise --max-connections", e.config.MaxConnections)
		header := []byte{byte(len(message) + 3), 0, 0, 0, mysql.ERR_HEADER, mysql.ER_CON_COUNT_ERROR & 0xff, mysql.ER_CON_COUNT_ERROR >> 8}
		_, _ = conn.Write(append(header, message...)) // it fits in the socket's buffer
		conn.Close()
		return nil
	}
	c := &client{endpoint: e, life: life, socket: &socket{Conn: conn}}
	e.clients[c] = true
	return c
}

func (e *Endpoint) forget(c *client) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.clients, c)
}

func (e *Endpoint) each(do func(*client)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for c := range e.clients {
		do(c)
	}
}
