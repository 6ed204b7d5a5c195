package engine

import (
	"context"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// describer is server for a plan's questions. Those of a write bring no database into the transaction. On SQLite, one that
// had read a file could not wait for another writer. On MySQL, the first to join is the only one that can have scratch tables.
func (e *Engine) describer(s *session.Session, p *plan.Plan) describe.Server {
	if p.Write == nil {
		return anywhere(e.Fleet, s, func(ctx context.Context, st *session.Statement) (session.Rows, error) { return s.Query(ctx, st, nil) })
	}
	return anywhere(e.Fleet, s, s.QueryAside)
}

// anywhere sends a question that any database can answer to one that is in the transaction already.
func anywhere(f *fleet.Fleet, s *session.Session, query describe.Server) describe.Server {
	return func(ctx context.Context, st *session.Statement) (rows session.Rows, err error) {
		st.Unchecked = true
		if st.Database != nil {
			return query(ctx, st)
		}
		err = s.Anywhere(ctx, func(database int) (err error) {
			if st.Database, err = f.View.Member(database); err == nil {
				rows, err = query(ctx, st)
			}
			return err
		})
		return rows, err
	}
}

// definedBy names the table at home that has a source's definition.
func definedBy(f *fleet.Fleet, s *plan.Source) (schema, table string) {
	if s.Logical == nil {
		return s.Schema, s.Name
	}
	_, table = ddl.Sample(f.Settings, s.Logical)
	return "", table
}
