package endpoint

import (
	"context"
	"crypto/rand"
	"database/sql/driver"
	"io"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"
	mysqldriver "github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/txn/textual"
)

// load runs a LOAD DATA LOCAL. The file's name goes back to the client alone, and the driver is given that of a new reader.
func (c *client) load(ctx context.Context, st textual.Statement) (driver.Result, error) {
	if !c.conn.HasCapability(mysql.CLIENT_LOCAL_FILES) {
		return nil, newError(errNoLocalFiles, "the client does not allow LOAD DATA LOCAL; start it with --local-infile, or its like")
	}
	syntax, at, handle := c.endpoint.wall.Dialect.Syntax, st.LocalFile(), rand.Text()
	file := &clientFile{conn: c.conn, name: syntax.Value(st.Tokens[at])}
	mysqldriver.RegisterReaderHandler(handle, file.open)
	defer mysqldriver.DeregisterReaderHandler(handle)
	st.Statement = classify.One(syntax, st.Replaced(map[int]string{at: "'Reader::" + handle + "'"}))
	result, err := c.session.RunWhole(ctx, st) // the driver ends a file that breaks off as it does a whole one
	// The client sends its whole file before it reads an answer.
	if file.asked {
		if _, broken := io.Copy(io.Discard, file); broken != nil {
			c.disconnect()
		}
	}
	return result, err
}

// clientFile reads a file from the client, as a packet after another up to an empty one.
type clientFile struct {
	conn   *server.Conn
	name   string
	asked  bool
	unread []byte
	err    error
}

// open can give the file only once, so a statement that is tried again must fail.
func (f *clientFile) open() io.Reader {
	if f.asked {
		return nil
	}
	f.asked = true
	f.err = f.conn.WritePacket(append([]byte{0, 0, 0, 0, mysql.LocalInFile_HEADER}, f.name...))
	return f
}

func (f *clientFile) Read(p []byte) (int, error) {
	if len(f.unread) == 0 && f.err == nil {
		f.unread, f.err = f.conn.ReadPacket()
		if f.err == nil && len(f.unread) == 0 {
			f.err = io.EOF
		}
	}
	if len(f.unread) == 0 {
		return 0, f.err
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}
