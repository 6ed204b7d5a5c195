package sharding_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

func TestCarriedRowsRespectMaxAllowedPacket(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		t.Parallel()
		s := newShop(t, k, nil, "orders")
		s.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, n BIGINT, data LONGBLOB)")
		packet := s.number(s.plain, "SELECT @@max_allowed_packet")
		// Bytes travel in hexadecimal. The second row fits in a packet, but not with the first.
		for n, size := range []int64{5 << 20, packet/2 - 1<<20, packet/2 + 1<<20} {
			s.both("INSERT INTO events VALUES (?, ?, REPEAT('x', ?))", s.id(1, 0), n, size)
			s.both("INSERT INTO orders VALUES (?, ?, 'paid', ?)", s.id(n, 0), s.userIn(n), n)
		}
		const join = "SELECT e.n, CRC32(CONCAT(o.status, e.data)), RANK() OVER (ORDER BY e.n) " +
			"FROM events e JOIN orders o ON o.total = e.n WHERE e.n < %d ORDER BY e.n"
		s.same(fmt.Sprintf(join, 2))

		tx := s.begin()
		s.refused(tx, "max_allowed_packet", fmt.Sprintf(join, 3))
		s.ok(tx.Commit())
	}, servers...)
}

func TestNoStatementWaitsForAnothersSpill(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newBusyShop(t, k, 100, func(c *sharding.Config) { c.MaxHeldBytes = 500 })
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		const query = "SELECT id, RANK() OVER (ORDER BY qty) FROM items ORDER BY id"
		for range 8 {
			s.spills(query, func() {
				open, err := s.db.QueryContext(ctx, query)
				s.ok(err)
				t.Cleanup(func() { open.Close() })
				s.ok(open.Err())
			})
		}
		s.spills(query, func() { s.same(query) })
	}, servers...)
}

func TestCarriedBytesOfEveryLengthArriveWhole(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		s := newShop(t, k, nil, "orders")
		s.create("CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, n BIGINT, data MEDIUMBLOB)")
		for i, size := range []int{0, 1, 255, 256, 1000, 70_000} {
			s.both("INSERT INTO events VALUES (?, ?, ?)", s.id(i%3, 0), size, bytes.Repeat([]byte{0xff}, size))
			s.both("INSERT INTO orders VALUES (?, ?, 'paid', ?)", s.id(i%2, 0), s.userIn(i%2), size)
			s.sameOn(s.db, s.plain, "SELECT e.n, HEX(e.data), RANK() OVER (ORDER BY e.n) FROM events e JOIN orders o ON o.total = e.n")
		}
	})
}
