package mover

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Table is a table of the sources, and where its rows go.
type Table struct {
	// Name is its name in the sources, and Copy in the targets.
	Name, Copy string
	// From lists the sources that have it, by default the first, and In the targets.
	From, In []int
	// Address is an indexed column of integers or strings. The rows with one value of it are copied as one.
	Address string
	// Where, if set, leaves out rows that each database has for itself. Within tells its rows in a Copy that other tables share.
	Where, Within string
	// Place gives the target of a row, from its values of the expressions Placing.
	// PlaceAll does so for a batch, just before that is written and before any Place. With neither, rows go to the first of In.
	Placing  []string
	Place    func(values []any) (target int, err error)
	PlaceAll func(context.Context, []Row) error
}

// Row is a row on its way from a source to a target.
type Row struct {
	// Values are those of Table.Placing.
	Values   []any
	From, To int
}

// address is a value of Table.Address: nil, an int64, a uint64, a string or a blob.
type address = any

// blob is a value that SQLite tells from the text with the same bytes.
type blob string

type table struct {
	Table
	mover *Mover
	// by is the column Address, and ordinal its position in the binary log's rows.
	by      dialect.Column
	ordinal int
	// copies, reads and written are for the columns that can be written.
	copies         []dialect.Copy
	reads, written []string
	// hash is a row's part of a checksum, and total adds those up.
	hash, total string

	verified bool
	mu       sync.Mutex // guards stale, while workers run
	stale    map[address]bool
	// clashing are the addresses that a unique index has kept out of their target. Their time starts once all is verified.
	clashing map[address]time.Time
}

func (t *table) describe(ctx context.Context, conn *sql.Conn) error {
	d, name := t.mover.Dialect, t.nameIn(t.From[0])
	columns, err := d.DDL().Columns(ctx, conn, name)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(columns, func(c dialect.Column) bool { return strings.EqualFold(c.Name, t.Address) })
	if i < 0 {
		return fmt.Errorf("%s, or its column %s, does not exist; see snowshard check", name, t.Address)
	}
	t.by = columns[i]
	var hashed []string
	for _, c := range columns {
		if c.Serial && c.Name == "my_row_id" && len(t.From) > 1 {
			continue // a primary key that each source has generated for itself
		}
		copied := d.Moving().Copy(c)
		hashed = append(hashed, copied.Hashed)
		if !c.Computed {
			t.copies, t.reads = append(t.copies, copied), append(t.reads, copied.Read)
			t.written = append(t.written, sqltext.Quote(c.Name))
		}
	}
	t.hash, t.total = d.Moving().Checksum(hashed)
	if d.InProcess() {
		return nil
	}
	// This counts a generated primary key even where the server hides it from the list of columns.
	return conn.QueryRowContext(ctx, "SELECT ordinal_position - 1 FROM information_schema.columns "+
		"WHERE table_schema = DATABASE() AND table_name = ? AND column_name = ?", name, t.by.Name).Scan(&t.ordinal)
}

func (t *table) nameIn(source int) string {
	if t.mover.Renamed == nil {
		return t.Name
	}
	return t.mover.Renamed(source, t.Name)
}

func (t *table) column() string      { return sqltext.Quote(t.by.Name) }
func (t *table) readAddress() string { return t.mover.Dialect.Moving().Copy(t.by).Read }

// addressOf takes a value of readAddress.
func (t *table) addressOf(v any) address {
	text, isText := v.([]byte)
	switch {
	case !isText:
		return v
	case t.mover.Dialect.InProcess():
		return blob(text)
	case t.by.Bits == 0:
		return string(text)
	}
	if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return n
	}
	n, _ := strconv.ParseUint(string(text), 10, 64) // the driver's own digits, for what an int64 cannot hold
	return n
}

func arguments(addresses ...address) (args []any) {
	for _, a := range addresses {
		if bytes, ok := a.(blob); ok {
			a = []byte(bytes)
		}
		args = append(args, a)
	}
	return args
}

func (t *table) markStale(addresses ...address) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range addresses {
		t.stale[a] = true
	}
}

// selection is some rows of a table.
type selection struct {
	*table
	condition string
	args      []any
}

// between selects after < address <= last. A nil bound is none, and NULL comes first.
func (t *table) between(after, last address) selection {
	switch column := t.column(); {
	case after == nil && last == nil:
		return selection{t, "TRUE", nil}
	case after == nil:
		return selection{t, column + " <= ? OR " + column + " IS NULL", arguments(last)}
	case last == nil:
		return selection{t, column + " > ?", arguments(after)}
	default:
		return selection{t, column + " > ? AND " + column + " <= ?", arguments(after, last)}
	}
}

// among selects the rows at some addresses.
func (t *table) among(addresses []address) selection {
	s := selection{table: t}
	var conditions []string
	for _, a := range addresses {
		if a == nil {
			conditions = append(conditions, t.column()+" IS NULL")
		} else {
			s.args = append(s.args, arguments(a)...)
		}
	}
	if len(s.args) > 0 {
		conditions = append(conditions, t.column()+" IN (?"+strings.Repeat(", ?", len(s.args)-1)+")")
	}
	s.condition = strings.Join(conditions, " OR ")
	return s
}

func (s selection) inSource(source int) string { return s.from(s.nameIn(source), s.Where) }
func (s selection) inTarget() string           { return s.from(s.Copy, s.Where, s.Within) }

func (s selection) from(name string, filters ...string) string {
	text := " FROM " + sqltext.Quote(name) + " WHERE (" + s.condition + ")"
	for _, filter := range filters {
		if filter != "" {
			text += " AND " + filter
		}
	}
	return text
}
