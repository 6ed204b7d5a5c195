package mover

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"reflect"
	"time"

	protocol "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/packet"
	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/unprepared"
)

// stream is a connection on which a server sends its binary log. The app's driver dials it and logs in, so that
// it goes wherever the app's connections do: over a registered network, with their TLS and their authentication.
type stream struct {
	*sql.Conn
	pool    *sql.DB // of Conn, unless that is the database's own
	packets *packet.Conn
}

// asReplica takes events with their checksums and GTIDs. The server must wait however slowly they are read,
// and the heartbeat lets it notice a reader that has gone.
const asReplica = "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4, " +
	"@master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000, net_write_timeout = 86400"

// dial returns a stream to be closed, even with an error.
func dial(ctx context.Context, d *fleet.Database) (s *stream, err error) {
	s, pool := &stream{}, d.Admin
	if d.DSN != "" {
		cfg, err := mysql.ParseDSN(d.DSN)
		if err != nil || cfg.Apply(mysql.EnableCompression(false)) != nil {
			return s, errors.New("its DSN is not one of go-sql-driver/mysql")
		}
		connector, err := mysql.NewConnector(cfg)
		if err != nil {
			return s, err
		}
		s.pool = sql.OpenDB(connector)
		pool = s.pool
	}
	if s.Conn, err = pool.Conn(ctx); err == nil {
		_, err = s.ExecContext(ctx, asReplica)
	}
	return s, err
}

// start asks for the log from a position. The connection takes no SQL afterwards.
func (s *stream) start(from protocol.Position) error {
	err := s.Raw(func(conn any) error {
		socket, err := socketOf(unprepared.Bare(conn.(driver.Conn)))
		s.packets = packet.NewConnWithTimeout(socket, 30*time.Second, 30*time.Second, 64<<10)
		return err
	})
	if err != nil {
		return err
	}
	const header, flags = 4, 0
	request := binary.LittleEndian.AppendUint32(append(make([]byte, header), protocol.COM_BINLOG_DUMP), from.Pos)
	request = binary.LittleEndian.AppendUint16(request, flags)
	request = binary.LittleEndian.AppendUint32(request, 1<<31+rand.Uint32N(1<<31)) // a server ID that no replica has
	return s.packets.WritePacket(append(request, from.Name...))
}

// socketOf reads a private field, since the driver gives out neither its socket nor its registered dialers.
func socketOf(conn driver.Conn) (net.Conn, error) {
	if fields := reflect.Indirect(reflect.ValueOf(conn)); fields.Kind() == reflect.Struct && fields.CanAddr() {
		socket, compress := fields.FieldByName("netConn"), fields.FieldByName("compress")
		if socket.IsValid() && socket.Type() == reflect.TypeFor[net.Conn]() && compress.IsValid() && compress.IsZero() {
			return *(*net.Conn)(socket.Addr().UnsafePointer()), nil
		}
	}
	return nil, fmt.Errorf("a %T cannot be used; give a DSN, or a Connector of go-sql-driver/mysql v1.11 with no compression", conn)
}

// next waits for the bytes of an event.
func (s *stream) next(ctx context.Context) ([]byte, error) {
	defer context.AfterFunc(ctx, func() { _ = s.packets.Conn.Close() })() // which ends the read
	data, err := s.packets.ReadPacket()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, err
	case len(data) > 0 && data[0] == protocol.OK_HEADER:
		return data[1:], nil
	case len(data) > 9 && data[0] == protocol.ERR_HEADER:
		return nil, &mysql.MySQLError{Number: binary.LittleEndian.Uint16(data[1:]), Message: string(data[9:])}
	}
	return nil, errors.New("the server has ended the log")
}

func (s *stream) close() {
	if s.Conn != nil {
		_ = s.Close() // it has only read
	}
	if s.pool != nil {
		_ = s.pool.Close()
	}
}
