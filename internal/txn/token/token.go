// Package token tells whether readings of several databases hold every commit over them whole.
//
// Such a commit draws a random token for each pair of the databases that it has changed, and for each table that it
// has changed anywhere. Both sides of the pair XOR it into a row of snowshard_tokens, under the other's index:
//
//	db0:  logical = orders, peer = 1, token ^= 0x5e…
//	db1:  logical = orders, peer = 0, token ^= 0x5e…
//
// A sum is the XOR of the rows of one table and peer. Two snapshots with equal sums have seen the same commits. The rows
// differ in their slot, which is a connection's own for a second, so that commits never wait for each other here.
package token

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/fleet/replication"
)

// Key stands for a sharded table. Its value is a stored format.
type Key int64

// AnyTable is the key of a change that cannot be put down to a sharded table. Every read checks it.
const AnyTable Key = 0

// KeyOf returns the key of the table with a stem.
func KeyOf(stem string) Key {
	h := fnv.New64a()
	_, _ = h.Write([]byte(strings.ToLower(stem))) // cannot fail
	return Key(h.Sum64()>>1 | 1)
}

// Entries returns the key of the table's index entries, which only reads that look them up check.
func (k Key) Entries() Key { return k &^ 1 }

// Slot tells apart the rows of one sum. A writer's has the Unix time above 30 random bits.
type Slot int64

const (
	levelSlot  Slot = 0 // makes up for a restore
	foldedSlot Slot = 1 // holds the tokens of writers' slots that have been deleted
	randomBits      = 30
)

func firstSlot(at time.Time) Slot { return Slot(at.Unix() << randomBits) }

// Renewed returns s while its second lasts, and then a new slot.
func (s Slot) Renewed(now time.Time) Slot {
	if first := firstSlot(now); s>>randomBits != first>>randomBits {
		return first | rand.N[Slot](1<<randomBits)
	}
	return s
}

// Writer is a database that a commit has changed, by its index in the catalog.
type Writer struct {
	Database int
	Slot     Slot
	// OnlyEntries is set if it has changed nothing but index entries.
	OnlyEntries bool
}

// Commit is the tokens of one commit.
type Commit struct {
	// Statements store them, one in each writer.
	Statements []string

	tokens map[pair]int64
}

// Draw makes the tokens of a commit.
func Draw(tables []Key, writers []Writer) Commit {
	c, rows := Commit{tokens: map[pair]int64{}}, make([][]string, len(writers))
	for _, table := range tables {
		for i, a := range writers {
			for j, b := range writers[:i] {
				table, token := table, rand.Int64()
				if a.OnlyEntries || b.OnlyEntries {
					table = table.Entries()
				}
				c.tokens[pairOf(table, a.Database, b.Database)] = token
				rows[i] = append(rows[i], row{Entry{table, b.Database}, a.Slot, token}.values())
				rows[j] = append(rows[j], row{Entry{table, a.Database}, b.Slot, token}.values())
			}
		}
	}
	for _, own := range rows {
		c.Statements = append(c.Statements, upsert(own, "token ^ VALUES(token)"))
	}
	return c
}

// row is one of snowshard_tokens.
type row struct {
	Entry
	slot  Slot
	token int64
}

func (r row) values() string { return fmt.Sprintf("(%d,%d,%d,%d)", r.Table, r.Peer, r.slot, r.token) }

func upsert(rows []string, merged string) string {
	return "INSERT INTO snowshard_tokens (logical, peer, slot, token) VALUES " + strings.Join(rows, ",") +
		" ON DUPLICATE KEY UPDATE token = " + merged
}

// Entry names one of a database's sums.
type Entry struct {
	Table Key
	Peer  int
}

// Sums are a database's, in one snapshot. One that is absent is 0.
type Sums map[Entry]int64

// Side is one of the databases of a read.
type Side struct {
	Database int
	Sums     Sums
}

// noLimit keeps a DSN's sql_select_limit from cutting a result.
const noLimit = " LIMIT 18446744073709551615"

// SumsQuery reads the table, peer and value of sums. It takes so many tables as arguments, or with none reads those of all.
func SumsQuery(tables int) string {
	var where string
	if tables > 0 {
		where = " WHERE logical IN " + placeholders(tables)
	}
	return "SELECT logical, peer, BIT_XOR(token) FROM snowshard_tokens" + where + " GROUP BY logical, peer" + noLimit
}

// TotalQuery reads the XOR of several sums, and whether the server takes writes. Its arguments are the tables, then the peers.
// Most says that those are most of the fleet, whose rows it costs less to scan than to look up.
func TotalQuery(tables, peers int, most bool) string {
	peer := "peer"
	if most {
		peer += " + 0"
	}
	return "SELECT BIT_XOR(token), " + replication.Writable + " FROM snowshard_tokens WHERE logical IN " + placeholders(tables) +
		" AND " + peer + " IN " + placeholders(peers) + " LIMIT 1"
}

func placeholders(n int) string { return "(?" + strings.Repeat(", ?", n-1) + ")" }

// Difference is 0 if the sides have seen the same commits of these tables. Otherwise it is a fingerprint of those that they disagree on.
func Difference(tables []Key, sides []Side) (difference int64) {
	for _, table := range tables {
		for i, a := range sides {
			for _, b := range sides[:i] {
				difference ^= a.Sums[Entry{table, b.Database}] ^ b.Sums[Entry{table, a.Database}]
			}
		}
	}
	return difference
}
