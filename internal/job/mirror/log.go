package mirror

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"time"

	protocol "github.com/go-mysql-org/go-mysql/mysql"
	binlog "github.com/go-mysql-org/go-mysql/replication"
	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Log reads a database's binary log, as a replica would, only to learn which addresses have changed.
type Log struct {
	syntax sqltext.Syntax
	schema string
	syncer *binlog.BinlogSyncer
	events *binlog.BinlogStreamer
	at     protocol.Position
	tables map[string]*table // by lower-case name
}

// OpenLog starts at the log's present end.
func OpenLog(ctx context.Context, d dialect.Dialect, source *fleet.Database) (*Log, error) {
	dsn, err := mysql.ParseDSN(source.DSN)
	if err != nil || source.DSN == "" {
		return nil, errors.New("its binary log is read on a connection of its own; give it a DSN in place of the Connector")
	}
	var end dialect.LogStatus
	err = source.OnPrimary(ctx, func(conn *sql.Conn) (err error) {
		end, err = d.LogEnd(ctx, conn)
		return err
	})
	if err != nil {
		return nil, err
	}
	cfg := binlog.BinlogSyncerConfig{
		ServerID: 1<<31 + rand.Uint32N(1<<31), Flavor: protocol.MySQLFlavor,
		Host: dsn.Addr, User: dsn.User, Password: dsn.Passwd, TLSConfig: dsn.TLS,
		Dialer: func(dialing context.Context, _, _ string) (net.Conn, error) {
			return (&net.Dialer{Timeout: 10 * time.Second}).DialContext(dialing, dsn.Net, dsn.Addr)
		},
		HeartbeatPeriod: time.Second, ReadTimeout: 30 * time.Second, DisableRetrySync: true, EventCacheCount: 256,
		Logger: slog.New(slog.DiscardHandler), RowsEventDecodeFunc: decodeRowsIn(dsn.DBName),
	}
	if d.MariaDB {
		cfg.Flavor = protocol.MariaDBFlavor
	}
	l := &Log{syntax: d.Syntax, schema: dsn.DBName, syncer: binlog.NewBinlogSyncer(cfg), at: position(end), tables: map[string]*table{}}
	if l.events, err = l.syncer.StartSync(l.at); err == nil {
		_, err = l.events.GetEvent(ctx) // the name of the file, or a refusal
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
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
func (l *Log) Close() { l.syncer.Close() }

func (l *Log) watch(t *table) { l.tables[strings.ToLower(t.Name)] = t }

// readUntil marks changed addresses as stale, up to a position or until it has read so many rows.
func (l *Log) readUntil(ctx context.Context, end dialect.LogStatus, most int) (reached bool, err error) {
	for rows := 0; l.at.Compare(position(end)) < 0; {
		if rows >= most {
			return false, nil
		}
		e, err := l.events.GetEvent(ctx)
		if unread := new(binlog.EventError); errors.As(err, &unread) {
			// Its own text quotes the rows.
			return false, fmt.Errorf("the binary log has a %v in %s that cannot be decoded", unread.Header.EventType, l.at.Name)
		} else if err != nil {
			return false, fmt.Errorf("read the binary log: %w", err)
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
	for i, token := range tokens {
		in := schema
		if i > 1 && tokens[i-1].Is(".") {
			in = tokens[i-2].Unquoted()
		}
		if token.IsName() && strings.EqualFold(in, l.schema) && l.tables[strings.ToLower(token.Unquoted())] != nil {
			return fmt.Errorf("%s was changed by DDL, or by a session that does not log rows; once that has stopped, run this again",
				token.Unquoted())
		}
	}
	return nil
}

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
