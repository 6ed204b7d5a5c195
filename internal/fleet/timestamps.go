package fleet

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Timestamps knows which tables have columns that the server fills with the time.
type Timestamps struct {
	*Settings
	view *View

	clockUses sync.Map // of a logical table's name to its clockUse
}

// clockUse is what a table's definition has shown under one version of the catalog.
type clockUse struct {
	version int64
	uses    bool
	// doubted is when it was asked for, until there is an answer.
	doubted time.Time
}

// clockPatience bounds the wait for a definition, and is the rest before it is asked for again.
const clockPatience = time.Second

// WritesClock reports whether a write to some physical tables in d may store the time
// without naming it, through a column's default or ON UPDATE. In doubt it says so.
func (t *Timestamps) WritesClock(ctx context.Context, d *Database, tables []string) bool {
	return len(tables) == 0 || slices.ContainsFunc(tables, func(physical string) bool {
		cat := t.view.Catalog()
		table := cat.Logical(physical)
		if table == nil {
			return !catalog.Reserved(physical) // a directory has no defaults
		}
		stored, _ := t.clockUses.Load(table.Name)
		known, _ := stored.(clockUse)
		if known.version == cat.Version && (known.doubted.IsZero() || time.Since(known.doubted) < clockPatience) {
			return known.uses
		}
		// Other callers are in doubt while this one asks, so that a busy pool does not dial for each.
		t.clockUses.Store(table.Name, clockUse{cat.Version, true, time.Now()})
		limited, cancel := context.WithTimeout(t.Life, clockPatience) // the fleet's own work, as a read of the catalog is
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		var name, definition string
		err := d.Admin.QueryRowContext(limited, "SHOW CREATE TABLE "+sqltext.Quote(physical)).Scan(&name, &definition)
		if err != nil {
			return true
		}
		uses := namesClock(definition)
		t.clockUses.Store(table.Name, clockUse{version: cat.Version, uses: uses})
		return uses
	})
}

// namesClock looks for words rather than tokens, since the server's quoting depends on its settings.
func namesClock(definition string) bool {
	words := strings.FieldsFunc(definition, func(r rune) bool { return strings.ContainsRune(" \n(),", r) })
	return slices.ContainsFunc(words, func(word string) bool { return sqltext.IsClock(word) || strings.EqualFold(word, "UNIX_TIMESTAMP") })
}
