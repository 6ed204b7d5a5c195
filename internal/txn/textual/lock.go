package textual

import (
	"context"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// lock is what stands for a LOCK TABLES. The fleet has no such lock, but mysqldump and its output need none.
type lock uint8

const (
	unlocked lock = iota
	// loading follows LOCK TABLES t WRITE, which only speeds a dump's INSERTs up. What could rely on the lock is refused.
	loading
	// reading follows LOCK TABLES … READ. A snapshot gives the same rows, and holds up no writer.
	reading
)

// SurroundsDump reports LOCK TABLES t WRITE and UNLOCK TABLES, which even a pooled session takes.
func SurroundsDump(st classify.Statement) bool {
	n := len(st.Tokens)
	return st.At(1).IsAny("TABLE", "TABLES") && (n == 4 && st.At(0).Is("LOCK") && st.At(3).Is("WRITE") || n == 2 && st.At(0).Is("UNLOCK"))
}

// followLock reports whether a statement was LOCK TABLES, UNLOCK TABLES, or a dump's ALTER TABLE t DISABLE or ENABLE KEYS.
func (s *Session) followLock(ctx context.Context, st classify.Statement) (bool, error) {
	locks := st.At(0).Is("LOCK") && st.At(1).IsAny("TABLE", "TABLES")
	switch {
	case SurroundsDump(st) && !locks:
		if s.lock == unlocked {
			return true, nil
		}
		s.lock = unlocked
		return true, s.control.Commit(ctx)
	case locks && st.Has("READ") && !st.Has("WRITE") && !s.options.Pooled:
		s.lock = unlocked
		if err := s.control.Commit(ctx); err != nil {
			return true, err
		}
		err := s.begin(ctx, snapshot)
		if err == nil {
			s.lock = reading
		}
		return true, err
	case s.options.ReadOnly:
	case SurroundsDump(st):
		s.lock = loading
		return true, s.control.Commit(ctx)
	case len(st.Tokens) == 5 && st.StartsWith("ALTER", "TABLE") && st.At(3).IsAny("DISABLE", "ENABLE") && st.At(4).Is("KEYS"):
		return true, nil
	case s.lock == loading && (!st.At(0).IsAny("INSERT", "REPLACE") || st.Has("SELECT")):
		return false, refusal.Session.Errorf("", "LOCK TABLES takes no lock here, so only a dump's INSERTs may come before UNLOCK TABLES; "+
			"lock rows with SELECT … FOR UPDATE in a transaction")
	}
	return false, nil
}
