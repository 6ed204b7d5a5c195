package engine

import (
	"cmp"
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// protect refuses a request that would change a physical table or one of the library's own, or make a trigger that passes by a foreign key.
func protect(ctx context.Context, f *fleet.Fleet, req *Request, verb classify.Verb) error {
	if req.fills {
		return nil // the user's own text has passed
	}
	if verb == classify.Define {
		if err := ddl.CheckProgram(ctx, f, req.SQL); err != nil {
			return err
		}
	}
	return ddl.Protect(ctx, f, req.SQL, verb, func(expression classify.Tokens) (string, error) {
		st := &session.Statement{Database: f.Databases[catalog.Home], SQL: "SELECT " + expression.Joined() + " LIMIT 1"}
		for _, t := range expression {
			if t.Kind == sqltext.Param && len(st.Args) < len(req.Args) {
				st.Args = req.Args[:len(st.Args)+1]
			}
		}
		rows, err := req.Session.Query(ctx, st, nil)
		if err != nil {
			return "", err
		}
		value := make([]driver.Value, len(rows.Columns()))
		err = rows.Next(value)
		text := dialect.AsText(value[0])
		return text, cmp.Or(err, rows.Close())
	})
}
