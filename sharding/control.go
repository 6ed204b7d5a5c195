package sharding

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Control is how the migrations and the GORM plugin reach the connection's session.
func (c *conn) Control() control.Session { return controlled{c.session} }

type controlled struct{ session *session.Session }

func (c controlled) Commit(ctx context.Context) error { return c.session.Commit(ctx) }
func (c controlled) Begin() error                     { return c.session.Begin(driver.TxOptions{}) }
func (c controlled) Rollback(ctx context.Context)     { c.session.Rollback(ctx) }
func (c controlled) Spread() int                      { return c.session.Spread() }

func (c controlled) Settings() (settings []control.Setting) {
	for _, st := range c.session.Settings() {
		setting := control.Setting{SQL: st.SQL}
		for _, arg := range st.Args {
			setting.Args = append(setting.Args, arg.Value)
		}
		settings = append(settings, setting)
	}
	return settings
}
