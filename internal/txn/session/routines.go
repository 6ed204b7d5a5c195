package session

import (
	"context"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// routines knows which names are stored functions or views. A read of one counts as a write:
// SELECT next_number() may change rows whatever the function declares, and a view may call it.
type routines struct {
	asking singleflight.Group

	mu    sync.Mutex // guards the fields below
	known map[routineKey]bool
	since time.Time
}

type routineKey struct {
	database *fleet.Database
	classify.Reference
}

const (
	// routinesLife is how long it may go unnoticed that a view has taken a table's name.
	routinesLife = time.Minute
	maxRoutines  = 4096
)

// mayWrite reports whether a user's read may run a stored function in d. In doubt it says so.
func (r *routines) mayWrite(ctx context.Context, f *fleet.Fleet, d *fleet.Database, req *Request) (may bool) {
	classify.References(f.Dialect.Syntax, req.Text, func(ref classify.Reference) {
		// A table that is not sharded is read at home.
		if may || !ref.Call && !req.Direct && (d != f.Databases[catalog.Home] || ref.Schema == "" && f.View.Catalog().Table(ref.Name) != nil) {
			return
		}
		key := routineKey{d, ref}
		var known bool
		may, known = r.lookUp(key)
		if !known {
			may = r.ask(ctx, f, key)
		}
	})
	return may
}

// mayHaveCalled is mayWrite that asks no server. It doubts a call that it does not know, but not a table.
func (r *routines) mayHaveCalled(f *fleet.Fleet, d *fleet.Database, req *Request) (may bool) {
	classify.References(f.Dialect.Syntax, req.Text, func(ref classify.Reference) {
		stored, known := r.lookUp(routineKey{d, ref})
		may = may || stored || !known && ref.Call
	})
	return may
}

func (r *routines) lookUp(key routineKey) (stored, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) > routinesLife || len(r.known) > maxRoutines {
		r.known, r.since = map[routineKey]bool{}, time.Now()
	}
	stored, known = r.known[key]
	return stored, known
}

// ask uses a connection of the library's own, since the question would disturb the snapshot and the warnings of the user's.
func (r *routines) ask(ctx context.Context, f *fleet.Fleet, key routineKey) bool {
	query := dialect.FindView
	if key.Call {
		query = dialect.FindFunction
	}
	answer := r.asking.DoChan(strings.Join([]string{key.database.Name, query, key.Schema, key.Name}, "\x00"), func() (any, error) {
		ctx, cancel := context.WithTimeout(f.Life, 2*time.Second)
		defer cancel()
		var stored bool
		err := key.database.Admin.QueryRowContext(ctx, query, key.Schema, key.Name).Scan(&stored)
		if err != nil {
			return true, nil
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.known[key] = stored
		return stored, nil
	})
	select {
	case result := <-answer:
		return result.Val.(bool)
	case <-ctx.Done():
		return true
	}
}
