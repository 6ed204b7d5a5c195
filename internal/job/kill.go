package job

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
func (l *Lock) identify(ctx context.Context, d *fleet.Database, conn *sql.Conn) error {
	thread, err := l.Fleet.Connections.IdentifyAdmin(ctx, conn)
	if dialect.IsFromServer(err) {
		return nil
	}
	if thread.ID != 0 {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.threads[d] = thread
	}
	return err
}

// KillAbandoned ends the statements whose connections have broken, as a cancellation
// breaks them. DDL that waits for a table would hold up every statement behind it.
func (l *Lock) KillAbandoned() {
	var kills sync.WaitGroup
	l.mu.Lock()
	for d, thread := range l.threads {
		if conn := l.conns[d]; conn != nil && broken(conn) {
			delete(l.threads, d)
			kills.Go(func() { l.Fleet.Connections.Kill(l.Fleet.Life, &d.Primary, thread) })
		}
	}
	l.mu.Unlock()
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
