package engine

import (
	"context"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// describer is server for a plan's questions. On SQLite those of a write bring no
// file into the transaction, which having read it could not wait for another writer.
func (e *Engine) describer(s *session.Session, p *plan.Plan) describe.Server {
	server := e.server(s)
	if p.Write == nil || !e.Fleet.Dialect.SQLite {
		return server
	}
	return func(ctx context.Context, st *session.Statement) (session.Rows, error) {
		if st.Database == nil {
			return server(ctx, st)
		}
		return s.QueryAside(ctx, st)
	}
}
