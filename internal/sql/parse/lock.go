package parse

import "strings"

// Lock is one locking clause of a SELECT, such as FOR UPDATE OF jobs SKIP LOCKED. The zero Lock locks nothing.
type Lock struct {
	Mode LockMode
	// Of lists the tables that it locks, by label. It is nil for all of them.
	Of      []string
	Waiting Waiting
	// Option is Waiting as it was written, such as "WAIT 5".
	Option string
}

// LockMode is the words that begin a locking clause.
type LockMode string

// The modes of a lock. MariaDB has no FOR SHARE, and MySQL takes nothing after LOCK IN SHARE MODE.
const (
	ForUpdate   LockMode = "FOR UPDATE"
	ForShare    LockMode = "FOR SHARE"
	InShareMode LockMode = "LOCK IN SHARE MODE"
)

// Waiting is what a locking read does at a row that another transaction has locked.
type Waiting uint8

// The ways of waiting.
const (
	Waits      Waiting = iota
	WaitsUpTo          // MariaDB's WAIT n
	NoWait             // NOWAIT
	SkipLocked         // SKIP LOCKED
)

// Exclusive reports whether the lock is FOR UPDATE.
func (l Lock) Exclusive() bool { return l.Mode == ForUpdate }

// String is the clause without its OF, for a read of one table.
func (l Lock) String() string { return strings.TrimSpace(string(l.Mode) + " " + l.Option) }

func (p *parser) locks() (locks []Lock) {
	for mode := p.lockMode(); mode != ""; mode = p.lockMode() {
		lock := Lock{Mode: mode}
		if p.accept("OF") {
			p.list(func() { lock.Of = append(lock.Of, p.lockedTable()) })
		}
		switch {
		case p.accept("WAIT"):
			lock.Waiting, lock.Option = WaitsUpTo, "WAIT "+p.next().Text
		case p.accept("NOWAIT"):
			lock.Waiting, lock.Option = NoWait, "NOWAIT"
		case p.accept("SKIP", "LOCKED"):
			lock.Waiting, lock.Option = SkipLocked, "SKIP LOCKED"
		}
		locks = append(locks, lock)
	}
	p.stmt.Locks = append(p.stmt.Locks, locks...)
	return locks
}

func (p *parser) lockMode() LockMode {
	switch {
	case p.syntax.SQLite:
	case p.accept("FOR", "UPDATE"):
		return ForUpdate
	case p.accept("FOR", "SHARE"):
		return ForShare
	case p.accept("LOCK", "IN", "SHARE", "MODE"):
		return InShareMode
	}
	return ""
}

// lockedTable reads [schema.]table[.*], and returns the table.
func (p *parser) lockedTable() string {
	name := p.name()
	for !p.accept(".", "*") && p.accept(".") {
		name = p.name()
	}
	return name
}
