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

// clockUse is what a table's definition has lately shown.
type clockUse struct {
	uses  bool
	asked time.Time
}

// clockUseLife is how long another process's ALTER TABLE may go unnoticed. It also bounds the wait for an answer.
const clockUseLife = time.Second

// WritesClock reports whether a write to some physical tables in d may store the time
// without naming it, through a column's default or ON UPDATE. In doubt it says so.
func (t *Timestamps) WritesClock(ctx context.Context, d *Database, tables []string) bool {
	return len(tables) == 0 || slices.ContainsFunc(tables, func(physical string) bool {
		table := t.view.Catalog().Logical(physical)
		if table == nil {
			return !catalog.Reserved(physical) // a directory has no defaults
		}
		if known, ok := t.clockUses.Load(table.Name); ok && time.Since(known.(clockUse).asked) < clockUseLife {
			return known.(clockUse).uses
		}
		// Other callers are in doubt while this one asks, so that a busy pool does not dial for each.
		t.clockUses.Store(table.Name, clockUse{true, time.Now()})
		limited, cancel := context.WithTimeout(t.Life, clockUseLife) // the fleet's own work, as a read of the catalog is
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		var name, definition string
		err := d.Admin.QueryRowContext(limited, "SHOW CREATE TABLE "+sqltext.Quote(physical)).Scan(&name, &definition)
		uses := err != nil || namesClock(definition)
		t.clockUses.Store(table.Name, clockUse{uses, time.Now()})
		return uses
	})
}

// namesClock looks for words rather than tokens, since the server's quoting depends on its settings.
func namesClock(definition string) bool {
	words := strings.FieldsFunc(definition, func(r rune) bool { return strings.ContainsRune(" \n(),", r) })
	return slices.ContainsFunc(words, func(word string) bool { return sqltext.IsClock(word) || strings.EqualFold(word, "UNIX_TIMESTAMP") })
}

// Altered notes that this process has changed the definition of a table.
func (t *Timestamps) Altered(table string) { t.clockUses.Delete(table) }
