package ddl

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// killPatience lets a kill arrive before a command that was interrupted exits. It goes on afterwards.
const killPatience = 400 * time.Millisecond

// identify notes a connection's thread. A server that will not name it is still of use.
func (c *Coordinator) identify(ctx context.Context, d *fleet.Database, conn *sql.Conn) error {
	thread, err := c.fleet.IdentifyAdmin(ctx, conn)
	if dialect.IsFromServer(err) {
		return nil
	}
	if thread.ID != 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.threads[d] = thread
	}
	return err
}

// killAbandoned ends the statements whose connections have broken, as a cancellation
// breaks them. DDL that waits for a table would hold up every statement behind it.
func (c *Coordinator) killAbandoned() {
	var kills sync.WaitGroup
	c.mu.Lock()
	for d, thread := range c.threads {
		if conn := c.conns[d]; conn != nil && broken(conn) {
			delete(c.threads, d)
			kills.Go(func() { c.fleet.Kill(c.fleet.Life, &d.Primary, thread) })
		}
	}
	c.mu.Unlock()
	waiting, done := context.WithTimeout(context.Background(), killPatience)
	go func() {
		kills.Wait()
		done()
	}()
	<-waiting.Done()
}

func broken(conn *sql.Conn) bool {
	return conn.Raw(func(raw any) error {
		if validator, ok := raw.(driver.Validator); ok && !validator.IsValid() {
			return driver.ErrBadConn
		}
		return nil
	}) != nil
}
