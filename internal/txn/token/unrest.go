package token

import "sync"

// Unrest remembers how often the last reads of each table were disturbed. It is safe for concurrent use.
type Unrest struct {
	mu     sync.Mutex
	levels map[Key]int
}

// A table's unrest rises with each read that is disturbed, and falls with each that is not. One disturbance leaves it quiet.
const unrestStep, maxUnrest = 2, 8

// Quiet reports whether the next read of these tables is likely to go undisturbed.
func (u *Unrest) Quiet(tables []Key) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, table := range tables {
		if u.levels[table] > unrestStep {
			return false
		}
	}
	return true
}

// Observe tells Quiet how a read has gone.
func (u *Unrest) Observe(tables []Key, disturbed bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.levels == nil {
		u.levels = map[Key]int{}
	}
	for _, table := range tables {
		switch {
		case table == AnyTable: // which would spread one table's unrest to all
		case disturbed:
			u.levels[table] = min(u.levels[table]+unrestStep, maxUnrest)
		default:
			u.levels[table] = max(u.levels[table]-1, 0)
		}
	}
}
