package mover

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	protocol "github.com/go-mysql-org/go-mysql/mysql"
	binlog "github.com/go-mysql-org/go-mysql/replication"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Log reads a database's binary log, as a replica would, only to learn which addresses have changed.
type Log struct {
	syntax sqltext.Syntax
	schema string
	stream *stream
	parser *binlog.BinlogParser
	at     protocol.Position
	tables map[string]*table // by lower-case name
}

// OpenLog starts at the log's present end.
func OpenLog(ctx context.Context, d dialect.Dialect, source *fleet.Database) (_ *Log, err error) {
	l := &Log{syntax: d.Syntax, parser: binlog.NewBinlogParser(), tables: map[string]*table{}}
	if l.stream, err = dial(ctx, source); err == nil {
		err = l.start(ctx, d)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Log) start(ctx context.Context, d dialect.Dialect) error {
	if err := l.stream.QueryRowContext(ctx, "SELECT DATABASE()").Scan(&l.schema); err != nil {
		return err
	}
	end, err := d.Status().LogEnd(ctx, l.stream)
	if err != nil {
		return err
	}
	l.at = position(end)
	l.parser.SetRowsEventDecodeFunc(decodeRowsIn(l.schema))
	if d.MariaDB {
		l.parser.SetFlavor(protocol.MariaDBFlavor)
	}
	if err := l.stream.start(l.at); err != nil {
		return err
	}
	_, err = l.stream.next(ctx) // the name of the file, or a refusal
	return err
}

// decodeRowsIn leaves an event with no rows if it is for another schema, or has a type that the library
// does not know. So a table that is not copied cannot stop the split.
func decodeRowsIn(schema string) func(*binlog.RowsEvent, []byte) error {
	return func(e *binlog.RowsEvent, data []byte) error {
		at, err := e.DecodeHeader(data)
		if err == nil && strings.EqualFold(string(e.Table.Schema), schema) && e.DecodeData(at, data) != nil {
			e.Rows = nil
		}
		return err
	}
}

func position(s dialect.LogStatus) protocol.Position {
	return protocol.Position{Name: s.File, Pos: uint32(s.Offset)}
}

// Close ends the connection.
func (l *Log) Close() { l.stream.close() }

func (l *Log) watch(t *table) { l.tables[strings.ToLower(t.Name)] = t }

// readUntil marks changed addresses as stale, up to a position or until it has read so many rows.
func (l *Log) readUntil(ctx context.Context, end dialect.LogStatus, most int) (reached bool, err error) {
	for rows := 0; l.at.Compare(position(end)) < 0; {
		if rows >= most {
			return false, nil
		}
		data, err := l.stream.next(ctx)
		if err != nil {
			return false, fmt.Errorf("read the binary log: %w", err)
		}
		e, err := l.parser.Parse(data)
		if err != nil { // Its own text quotes the rows.
			return false, fmt.Errorf("the binary log has an event after %v that cannot be decoded", l.at)
		}
		if rotate, ok := e.Event.(*binlog.RotateEvent); ok {
			l.at = protocol.Position{Name: string(rotate.NextLogName), Pos: uint32(rotate.Position)}
			continue
		}
		n, err := l.mark(e)
		if err != nil {
			return false, err
		}
		rows, l.at.Pos = rows+n, max(l.at.Pos, e.Header.LogPos)
	}
	return true, nil
}

func (l *Log) mark(event *binlog.BinlogEvent) (rows int, err error) {
	switch e := event.Event.(type) {
	case *binlog.TransactionPayloadEvent:
		for _, inner := range e.Events {
			n, failed := l.mark(inner)
			rows, err = rows+n, cmp.Or(err, failed)
		}
	case *binlog.QueryEvent:
		err = l.checkStatement(string(e.Schema), string(e.Query))
	case *binlog.ExecuteLoadQueryEvent: // LOAD DATA, whose schema and text the library does not decode
		if bytes.Contains(bytes.ToLower(event.RawData), bytes.ToLower([]byte(l.schema))) {
			err = errLoggedAsText
		}
	case *binlog.RowsEvent:
		t := l.tables[strings.ToLower(string(e.Table.Table))]
		if t == nil || !strings.EqualFold(string(e.Table.Schema), l.schema) {
			return 0, nil
		}
		if len(e.Rows) == 0 {
			return 0, fmt.Errorf("%s has a column whose type cannot be read from the binary log; give it a plainer one", t.Name)
		}
		// An update has each row as it was, and as it is.
		for i, row := range e.Rows {
			if t.ordinal >= len(row) || slices.Contains(e.SkippedColumns[i], t.ordinal) {
				return 0, fmt.Errorf("%s was changed by a session that does not log whole rows; set binlog_row_image = FULL there", t.Name)
			}
			t.markStale(t.logged(row[t.ordinal]))
		}
		rows = len(e.Rows)
	}
	return rows, err
}

// checkStatement refuses a change that was logged as text, and so names no rows. A new period and the fence change none.
func (l *Log) checkStatement(schema, text string) error {
	tokens := sqltext.Tokens(l.syntax, text)
	if len(tokens) < 2 || tokens[0].IsAny("ANALYZE", "OPTIMIZE", "FLUSH", "GRANT", "REVOKE") ||
		tokens[0].Is("CREATE") && !tokens[1].Is("OR") || tokens[0].Is("RENAME") && strings.Contains(text, catalog.ReservedPrefix) {
		return nil
	}
	// These can reach any table through a view, a trigger or a function.
	writes := tokens[0].IsAny("INSERT", "REPLACE", "UPDATE", "DELETE", "SELECT", "WITH", "SET")
	for i, token := range tokens {
		in := schema
		if i > 1 && tokens[i-1].Is(".") {
			in = tokens[i-2].Unquoted()
		}
		switch {
		case !token.IsName() || !strings.EqualFold(in, l.schema):
		case writes:
			return errLoggedAsText
		case l.tables[strings.ToLower(token.Unquoted())] != nil:
			return fmt.Errorf("%s was changed by DDL; once that has stopped, run this again", token.Unquoted())
		}
	}
	return nil
}

var errLoggedAsText = errors.New("the source was written by a session that does not log rows; set binlog_format = ROW there")

// logged takes an address as the log has it: an integer without regard to its sign, and BINARY without its padding.
func (t *table) logged(v any) address {
	var n int64
	switch v := v.(type) {
	case []byte:
		return t.logged(string(v))
	case string:
		if t.by.Padded {
			v += strings.Repeat("\x00", t.by.MaxBytes-len(v))
		}
		return v
	case int8:
		n = int64(v)
	case int16:
		n = int64(v)
	case int32:
		n = int64(v)
	case int64:
		n = v
	default:
		return v
	}
	if t.by.Unsigned && n < 0 {
		return uint64(n) << (64 - t.by.Bits) >> (64 - t.by.Bits)
	}
	return n
}
