package endpoint

import (
	"context"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/txn/textual"
)

// client is one connection, and the library's handler for it. It has a goroutine of its own.
type client struct {
	endpoint *Endpoint
	life     context.Context
	socket   *socket
	conn     *server.Conn
	session  *textual.Session

	names             string // a SET NAMES that is still to run
	severalStatements bool
	prepared          preparedStatements
	packet            []byte // for a row

	mu        sync.Mutex // guards the fields below against other clients' KILL, and the drain
	id        uint32
	user      configfile.User
	running   context.Context // of its statements, until one is interrupted
	interrupt context.CancelFunc
	working   bool // on a command
	engaged   bool // in a transaction
	draining  bool
	closed    bool
}

func (c *client) serve() {
	defer c.endSession()
	defer c.disconnect()
	defer func() {
		// One client's bytes must not end the others' sessions.
		if cause := recover(); cause != nil {
			c.endpoint.config.Log.Error("snowshard: a client was cut off by a fault", "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	if c.socket.SetDeadline(time.Now().Add(c.endpoint.config.LoginTimeout)) != nil {
		return
	}
	conn, err := c.endpoint.protocol.NewCustomizedConn(c.socket, c, c)
	if err != nil {
		return // the client has been told
	}
	conn.MaxAllowedPacket, c.socket.loggedIn = maxPacket, true
	for rest := c.rest; ; {
		c.socket.onSilence = rest
		read, written := c.socket.read, c.socket.written
		if conn.HandleCommand() != nil || conn.Closed() || !c.finish() {
			return
		}
		// Long data gets no answer, and the library keeps it until its statement runs.
		if c.socket.written == written && !c.prepared.addLongData(c.socket.read-read) {
			return
		}
	}
}

func (c *client) rest() {
	ctx, cancel := context.WithTimeout(c.life, 5*time.Second)
	defer cancel()
	c.session.Rest(ctx)
}

// start begins a command that runs statements, and returns their context.
func (c *client) start() (context.Context, error) {
	c.socket.onSilence = nil
	c.mu.Lock()
	if c.running == nil || c.running.Err() != nil {
		c.running, c.interrupt = context.WithCancel(c.life)
	}
	ctx, closed := c.running, c.closed
	c.working = true
	c.mu.Unlock()
	if closed {
		return nil, mysql.NewDefaultError(mysql.ER_SERVER_SHUTDOWN)
	}
	return ctx, asProtocolError(c.applyNames(ctx))
}

// finish ends any command, and reports whether the client may send another.
func (c *client) finish() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session == nil || c.session.Lost() {
		return false // a client knows that a new connection has none of its state
	}
	c.working, c.engaged = false, c.session.InTransaction()
	return !c.draining || c.engaged
}

// drain disconnects the client as soon as that undoes nothing.
func (c *client) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draining = true
	if !c.working && !c.engaged {
		c.closed = true
		c.socket.Close()
	}
}

func (c *client) disconnect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.socket.Close()
	if c.interrupt != nil {
		c.interrupt()
	}
}

// kill follows KILL QUERY, with which the mysql client answers Ctrl-C, and KILL CONNECTION. The number is the endpoint's own.
func (c *client) kill(st classify.Statement) error {
	number := st.Tokens[1:]
	if number.At(0).IsAny("QUERY", "CONNECTION") {
		number = number[1:]
	}
	id, err := strconv.ParseUint(number.Joined(), 10, 32)
	if err != nil {
		return newError(mysql.ER_PARSE_ERROR, "write KILL QUERY or KILL CONNECTION, and a number from CONNECTION_ID()")
	}
	var target *client
	c.endpoint.each(func(other *client) {
		other.mu.Lock()
		defer other.mu.Unlock()
		if other.id == uint32(id) && other.user.Name == c.user.Name {
			target = other
			if other.working && other != c && other.interrupt != nil {
				other.interrupt()
			}
		}
	})
	if target == nil {
		return newError(mysql.ER_NO_SUCH_THREAD, "Unknown thread id: %d is no connection of this user to this endpoint", id)
	}
	if !st.At(1).Is("QUERY") {
		target.disconnect()
	}
	return nil
}

func (c *client) HandleOtherCommand(command byte, data []byte) error {
	switch {
	case command == mysql.COM_RESET_CONNECTION:
		if err := c.conn.ResetStmts(); err != nil {
			return err
		}
		return asProtocolError(c.startSession())
	case command == mysql.COM_SET_OPTION && len(data) == 2 && data[0] <= 1 && data[1] == 0:
		c.severalStatements = data[0] == 0
		return nil
	}
	return newError(mysql.ER_UNKNOWN_COM_ERROR, "the endpoint has no command %d; use a direct connection to the server", command)
}

func (c *client) noteStatus() {
	c.conn.UnsetStatus(mysql.SERVER_STATUS_AUTOCOMMIT | mysql.SERVER_STATUS_IN_TRANS | mysql.SERVER_MORE_RESULTS_EXISTS)
	if c.session.Autocommit() {
		c.conn.SetStatus(mysql.SERVER_STATUS_AUTOCOMMIT)
	}
	if c.session.InTransaction() {
		c.conn.SetInTransaction()
	}
}
