// Package session is one connection of Cluster.DB: raw connections to the
// databases, borrowed from a pool while they are needed, and the transaction that spans them.
//
// A request is a statement of the user's. The engine turns it into Statements, each for one
// database, and has a Session run them. A link is the way to that database, and a
// branch is a transaction's part on one link. With orders in db0 and db1:
//
//	the user                   db0                         db1
//	BeginTx
//	UPDATE orders … id = 1     BEGIN; UPDATE …
//	UPDATE orders … n > 0      SAVEPOINT …; UPDATE …       XA START; UPDATE …
//	Commit                     INSERT a decision           XA END; XA PREPARE
//	                           COMMIT                      XA COMMIT
//
// A database joins the transaction when a statement first goes there. The second UPDATE runs
// Atomically: if it fails in db1, db0 goes back to the savepoint. If a server rolls its whole
// branch back, the transaction has failed, and the other branches are rolled back too.
//
//	Session      runs a request's statements, for the engine
//	Links        gives back and closes the connections, for the driver
//	TxControl    begins and ends transactions, for the driver
//	Shared       is what all sessions of a cluster have in common
//
// A read over several databases is whole: it sees all or nothing of each such commit. whole.go says how.
//
// A fork is another session with the same settings, outside the transaction. The side session
// is the one fork that a cluster keeps, to Peek at the newest rows. A kept statement stays
// prepared on its link. Diagnostics are what SQL can ask about the last request, as with ROW_COUNT().
package session
