package endpoint

import (
	"context"
	"database/sql/driver"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/snowshard/snowshard/internal/endpoint/wall"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/sql/classify"
)

// A client is told a query's columns as it prepares it, and again at each execution. Only the second are sure to be right,
// since types can depend on arguments. Some drivers prepare for every execution, so the first are kept for a moment.
const (
	descriptionLife    = time.Second
	maxDescribedText   = 16 << 10
	maxDescribedAtOnce = 1024
)

type description struct {
	columns []describe.Column
	made    time.Time
}

type descriptions = lru.Cache[string, description]

func newDescriptions() *descriptions {
	cache, _ := lru.New[string, description](maxDescribedAtOnce) // which fails only for a size below 1
	return cache
}

// describeOnce gives no columns where they cannot be found, as a server does for CALL. Any error comes at the execution.
func (e *Endpoint) describeOnce(ctx context.Context, st classify.Statement) []describe.Column {
	if !st.At(0).IsAny("SELECT", "WITH", "(") || st.ChangesRows() || st.Has("INTO") || len(st.Text) > maxDescribedText {
		return nil
	}
	if known, ok := e.described.Get(st.Text); ok && time.Since(known.made) < descriptionLife {
		return known.columns
	}
	columns, _ := e.describe(ctx, st)
	e.described.Add(st.Text, description{columns, time.Now()})
	return columns
}

// describer is a connection of Cluster.DB.
type describer interface {
	driver.Conn
	driver.ConnBeginTx
	Columns(ctx context.Context, query string, args []driver.NamedValue) ([]describe.Column, error)
}

// describe asks outside the client's session, whose snapshot and warnings the question would disturb.
func (e *Endpoint) describe(ctx context.Context, st classify.Statement) (columns []describe.Column, err error) {
	// It may queue behind DDL that waits for the client's own transaction.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	args := make([]driver.NamedValue, wall.Params(st.Tokens))
	for i := range args {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: int64(0)}
	}
	conn, err := e.config.ChangedRows.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	err = conn.Raw(func(raw any) error {
		// A server may run a function while it plans.
		tx, err := raw.(describer).BeginTx(ctx, driver.TxOptions{ReadOnly: true})
		if err != nil {
			return err
		}
		defer tx.Rollback()
		columns, err = raw.(describer).Columns(ctx, st.Text, args)
		return err
	})
	return columns, err
}
