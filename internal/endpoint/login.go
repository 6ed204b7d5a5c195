package endpoint

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"database/sql"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/internal/endpoint/wall"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/txn/textual"
)

func (e *Endpoint) user(name string) (user configfile.User, known bool) {
	i := slices.IndexFunc(e.config.Users, func(u configfile.User) bool { return u.Name == name })
	if i < 0 {
		return user, false
	}
	return e.config.Users[i], e.config.Users[i].Password != ""
}

// GetCredential gives an unknown name a password that nobody has, so that its refusal looks like any other.
func (c *client) GetCredential(name string) (server.Credential, bool, error) {
	user, known := c.endpoint.user(name)
	if !known {
		user.Password = rand.Text()
	}
	return server.Credential{Passwords: []string{user.Password}, AuthPluginName: mysql.AUTH_NATIVE_PASSWORD}, true, nil
}

func (c *client) OnAuthFailure(conn *server.Conn, err error) {
	if user, known := c.endpoint.user(conn.GetUser()); known { // any other name may be a password in the wrong field
		c.endpoint.config.Log.Warn("snowshard: a login failed", "user", user.Name, "from", c.socket.RemoteAddr(), "error", err)
	}
}

// OnAuthSuccess also follows COM_CHANGE_USER.
func (c *client) OnAuthSuccess(conn *server.Conn) error {
	if _, secure := conn.Conn.Conn.(*tls.Conn); !secure && !IsLocal(c.endpoint.listener.Addr()) {
		return newError(errNeedsTLS, "the endpoint is not on loopback, so it takes only TLS; turn that on in the client")
	}
	c.mu.Lock()
	c.conn, c.id = conn, conn.ConnectionID()
	c.user, _ = c.endpoint.user(conn.GetUser())
	c.mu.Unlock()
	c.severalStatements = conn.HasCapability(mysql.CLIENT_MULTI_STATEMENTS)
	return asProtocolError(c.startSession())
}

func (c *client) HandleChangeUser(_, schema string) error {
	if schema == "" {
		return nil
	}
	return c.UseDB(schema)
}

func (c *client) UseDB(name string) error {
	if home := c.endpoint.wall.Dialect.Schema; name != home {
		return newError(mysql.ER_DBACCESS_DENIED_ERROR, "the fleet is one database, so %.64s is out of reach; use %s", name, home)
	}
	return nil
}

// startSession replaces any session with a new one, in the character set that the client has asked for.
func (c *client) startSession() error {
	c.endSession()
	db := c.endpoint.config.ChangedRows
	if c.conn.HasCapability(mysql.CLIENT_FOUND_ROWS) {
		db = c.endpoint.config.FoundRows
	}
	session, err := textual.Open(c.life, db, textual.Options{ReadOnly: !c.user.Write, Remote: &textual.Remote{ID: c.id, MaySet: wall.MaySet}})
	if err != nil {
		return err
	}
	c.session, c.names = session, c.endpoint.collations.names[c.conn.CollationID()]
	c.noteStatus()
	return nil
}

// applyNames waits for the first statement, so that a login costs the servers nothing.
func (c *client) applyNames(ctx context.Context) error {
	if c.names == "" {
		return nil
	}
	_, err := c.session.Run(ctx, textual.Statement{Statement: classify.One(c.endpoint.wall.Dialect.Syntax, c.names)}, nil)
	if err == nil {
		c.names = ""
	}
	return err
}

func (c *client) endSession() {
	if c.session != nil {
		_ = c.session.Close(c.life) // which fails only if it is broken already
		c.session = nil
	}
}

// collations are home's, by the numbers that the protocol has for them.
type collations struct {
	// names has the SET NAMES for each that needs one.
	names map[uint16]string
	// defaults are by character set.
	defaults map[string]uint16
}

// of returns the number that stands for a character set in a result.
func (c collations) of(charset string) uint16 {
	if id, ok := c.defaults[charset]; ok {
		return id
	}
	return c.defaults["utf8mb4"]
}

// Drivers send one of these when their user has asked for utf8mb4 and no more.
var usualCollations = []string{"utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_0900_ai_ci"}

func readCollations(ctx context.Context, home *sql.DB) (collations, error) {
	c := collations{names: map[uint16]string{}, defaults: map[string]uint16{}}
	rows, err := home.QueryContext(ctx,
		"SELECT ID, COLLATION_NAME, CHARACTER_SET_NAME, IS_DEFAULT FROM information_schema.COLLATIONS WHERE ID < 256 ORDER BY ID")
	if err != nil {
		return c, err
	}
	defer rows.Close()
	for rows.Next() {
		var (
			id                       uint16
			name, charset, isDefault string
		)
		if err := rows.Scan(&id, &name, &charset, &isDefault); err != nil {
			return c, err
		}
		if !slices.Contains(usualCollations, name) {
			c.names[id] = "SET NAMES '" + charset + "' COLLATE '" + name + "'"
		}
		if _, seen := c.defaults[charset]; !seen || isDefault == "Yes" {
			c.defaults[charset] = id
		}
	}
	return c, rows.Err()
}
