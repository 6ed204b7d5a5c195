package session

import (
	"cmp"
	"context"
	"database/sql/driver"
	"maps"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// ChecksForeignKeys reports the session's foreign_key_checks, or SQLite's pragma. It asks once after each SET.
func (s *Session) ChecksForeignKeys(ctx context.Context) (bool, error) {
	if s.checksKeys != nil {
		return *s.checksKeys, nil
	}
	value := make([]driver.Value, 1)
	ask := func(database int) error {
		d, err := s.Fleet.View.Member(database)
		if err != nil {
			return err
		}
		rows, err := s.QueryAside(ctx, &Statement{Database: d, SQL: s.dialect().ForeignKeys().Setting})
		if err != nil {
			return err
		}
		return cmp.Or(rows.Next(value), rows.Close())
	}
	var err error
	if s.dialect().InProcess() {
		err = ask(catalog.Home)
	} else {
		err = s.Anywhere(ctx, ask)
	}
	if err != nil {
		return false, err
	}
	checks := dialect.AsText(value[0]) != "0" && dialect.AsText(value[0]) != "OFF"
	s.checksKeys = &checks
	return checks, nil
}

// maxHeld bounds the rows that a transaction remembers. One that it has forgotten costs a read.
const maxHeld = 1 << 14

// Hold notes that the transaction has made or locked a row, which it knows by a name.
func (s *Session) Hold(row string) {
	if tx := s.Tx.current; tx != nil {
		if tx.held == nil || len(tx.held) >= maxHeld {
			tx.held = map[string]bool{}
		}
		tx.held[row] = true
	}
}

// Holds reports whether such a row is sure to exist until the transaction ends or changes it.
func (s *Session) Holds(row string) bool { return s.Tx.current != nil && s.Tx.current.held[row] }

// ForgetHeld follows anything that may have removed such a row.
func (s *Session) ForgetHeld() {
	if tx := s.Tx.current; tx != nil {
		tx.held = nil
	}
}

// Try undoes the writes of do if it fails, and lets the statement go on. It belongs within Atomically.
func (s *Session) Try(ctx context.Context, do func() error) error {
	const savepoint = "SAVEPOINT snowshard_row"
	tx := s.Tx.current
	for _, b := range tx.branches {
		// The statement's own savepoint must be the older, or it would go with this one.
		if err := b.markStatement(ctx); err != nil {
			return err
		}
	}
	if err := s.Savepoint(ctx, savepoint); err != nil {
		return err
	}
	failure := do()
	graced, cancel := withGrace(ctx, stepTimeout)
	defer cancel()
	var err error
	if failure != nil {
		err = s.Savepoint(graced, "ROLLBACK TO "+savepoint)
	}
	if err = cmp.Or(err, s.Savepoint(graced, "RELEASE "+savepoint)); err != nil {
		tx.fail(cmp.Or(failure, err))
		return tx.failure()
	}
	return failure
}

// Writes is how many statements a transaction has written with, by the names of their databases.
type Writes map[string]int

// Writes counts them so far, if the transaction commits its databases in turn. Otherwise their order is of no account, and it is nil.
func (s *Session) Writes() Writes {
	if s.Tx.current == nil || !s.CommitsInTurn() {
		return nil
	}
	w := Writes{}
	for _, b := range s.Tx.current.branches {
		w[b.link.database.Name] = b.writes
	}
	return w
}

// Since lists the databases that have been written to after an earlier count.
func (w Writes) Since(earlier Writes) (databases []string) {
	for _, name := range slices.Sorted(maps.Keys(w)) {
		if w[name] > earlier[name] {
			databases = append(databases, name)
		}
	}
	return databases
}

// PreferOrder is CommitBefore for each of some databases and each of some others, wherever that is possible.
func (s *Session) PreferOrder(first, then []string) {
	for _, a := range first {
		for _, b := range then {
			s.CommitBefore(a, b, false)
		}
	}
}
