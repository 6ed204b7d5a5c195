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
	// texts spare a short statement that comes again the lexer.
	texts map[string][]classify.Reference
}

type routineKey struct {
	database *fleet.Database
	classify.Reference
}

const (
	// routinesLife is how long it may go unnoticed that a view has taken a table's name.
	routinesLife           = time.Minute
	maxRoutines            = 4096
	maxTexts, maxTextBytes = 1024, 2048
)

// mayWrite reports whether a user's read may run a stored function in d. In doubt it says so.
func (r *routines) mayWrite(ctx context.Context, f *fleet.Fleet, d *fleet.Database, req *Request) bool {
	for _, ref := range r.references(f, req.Text) {
		// A table that is not sharded is read at home.
		if !ref.Call && !req.Direct && (d != f.Databases[catalog.Home] || ref.Schema == "" && f.View.Catalog().Table(ref.Name) != nil) {
			continue
		}
		key := routineKey{d, ref}
		if stored, known := r.lookUp(key); stored || !known && r.ask(ctx, f, key) {
			return true
		}
	}
	return false
}

// mayHaveCalled is mayWrite that asks no server. It doubts a call that it does not know, but not a table.
func (r *routines) mayHaveCalled(f *fleet.Fleet, d *fleet.Database, req *Request) bool {
	for _, ref := range r.references(f, req.Text) {
		if stored, known := r.lookUp(routineKey{d, ref}); stored || !known && ref.Call {
			return true
		}
	}
	return false
}

func (r *routines) references(f *fleet.Fleet, text string) []classify.Reference {
	r.mu.Lock()
	refs, known := r.texts[text]
	r.mu.Unlock()
	if known {
		return refs
	}
	refs = classify.References(f.Dialect.Syntax, text)
	if len(text) <= maxTextBytes {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.texts == nil || len(r.texts) >= maxTexts {
			r.texts = map[string][]classify.Reference{}
		}
		r.texts[text] = refs
	}
	return refs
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
