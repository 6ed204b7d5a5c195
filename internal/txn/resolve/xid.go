package resolve

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
)

// formatID marks the XIDs of this library: "snow" in ASCII.
const formatID = 0x736e6f77

// XID names one branch of a transaction. Its form is a stored format:
// gtrid "<fleet>-<index of the deciding database>-<random>", bqual "<index of its own>".
type XID struct {
	Global  string
	Decider int
	// Database tells apart the branches of databases that share a server.
	Database int
}

// NewGlobal names a transaction whose outcome is recorded in the decider.
func NewGlobal(fleet string, decider int) string {
	return fmt.Sprintf("%s-%d-%s", fleet, decider, rand.Text())
}

// String is the XID as XA statements take it.
func (x XID) String() string { return fmt.Sprintf("'%s','%d',%d", x.Global, x.Database, formatID) }

// Commit is the statement that records, in the decider's own transaction, that it commits.
// One is an expression whose value is decidedCommit.
func (x XID) Commit(one string) string { return x.insert(one) }

// rowKind is the column committed of snowshard_decisions. Its values are a stored format.
type rowKind int

const (
	decidedAbort  rowKind = 0
	decidedCommit rowKind = 1
	branchMarker  rowKind = 2
)

func (x XID) record(kind rowKind) string { return x.insert(strconv.Itoa(int(kind))) }

func (x XID) insert(kind string) string {
	return fmt.Sprintf("INSERT INTO snowshard_decisions (xid, committed) VALUES ('%s', %s)", x.Global, kind)
}

// parseXID reads a row of XA RECOVER, and reports whether it is a branch of this fleet.
func parseXID(fleet string, format int64, globalLength int, data string) (x XID, ours bool) {
	if format != formatID || globalLength < 0 || globalLength > len(data) {
		return x, false
	}
	x.Global = data[:globalLength]
	parts := strings.Split(x.Global, "-")
	if len(parts) != 3 || parts[0] != fleet || strings.Trim(parts[2], "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") != "" {
		return x, false
	}
	decider, errDecider := strconv.ParseUint(parts[1], 10, 31)
	database, errDatabase := strconv.ParseUint(data[globalLength:], 10, 31)
	x.Decider, x.Database = int(decider), int(database)
	return x, errDecider == nil && errDatabase == nil
}
