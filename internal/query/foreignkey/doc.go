// Package foreignkey enforces the foreign keys of the catalog. Its operators wrap the user's write, and do their work with
// logical statements, so they know nothing of where rows lie. With this key:
//
//	CONSTRAINT sold FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE    -- of the table lines
//
// a row of lines is a child, and its row of orders the parent. A write of a child first locks the parent:
//
//	SELECT id FROM orders WHERE id = ? LOCK IN SHARE MODE
//	INSERT INTO lines (order_id, …) VALUES (?, …)
//
// That is all that most writes need. One that deletes parents, may change a referenced value, or has values that only a server
// knows, is guarded: the engine locks its rows and hands them over, and the guard reads them, has them written, and reacts.
//
//	SELECT id FROM orders WHERE … FOR UPDATE
//	DELETE FROM orders WHERE id IN (…)
//	DELETE FROM lines WHERE order_id IN (…)    -- which is guarded in turn, if lines is a parent
//
// The parent's lock orders the two. A child cannot be written while its parent is being deleted, and a delete finds every
// child that was written before, since it reads them with locks too.
package foreignkey
