package session

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
)

// In a transaction at READ COMMITTED each statement has a snapshot of its own, and a commit that stays in one database leaves no token.
// So where a read returns to a database, its earlier steps there run again afterwards. If they give the same rows,
// those are the rows of the last step's snapshot too.

// step is a statement that may have to run again, with a digest of its rows in any order.
type step struct {
	statement Statement
	digest    uint64
	// followed is set once its database has been asked again.
	followed bool
}

var (
	errUnsteady = errors.New("sharding: a commit came between the steps of a read")
	// errNoSecondLook means that the read must not run twice.
	errNoSecondLook = errors.New("sharding: the steps of a read cannot run again")
)

// StepsApart reports whether statements that follow each other in one database can share no snapshot.
func (s *Session) StepsApart() bool {
	return s.Tx.current != nil && s.isolation() == sql.LevelReadCommitted
}

// noteStep returns the statement's rows, which are digested if the read may return to their database.
func (l *link) noteStep(st *Statement, rows Rows) Rows {
	if s := l.session; s.reading.read == nil || s.reading.locked || st.Unchecked || !s.StepsApart() {
		return rows
	}
	for _, earlier := range l.visit.steps {
		earlier.followed = true
	}
	if st.Sequel < PerhapsHere {
		return rows
	}
	step := &step{statement: *st}
	l.visit.steps = append(l.visit.steps, step)
	return &digested{Rows: rows, digest: &step.digest}
}

// returned reports whether the read has come back to the link's database.
func (l *link) returned() bool { return len(l.visit.steps) > 0 && l.visit.steps[0].followed }

// reread passes on the rows of an attempt if its steps are steady, and otherwise gives errUnsteady.
func (s *Session) reread(ctx context.Context, rows Rows) (Rows, error) {
	if err := cmp.Or(parallel(s.reading.links, func(l *link) error { return l.reread(ctx) })...); err != nil {
		_ = rows.Close() // the first error says more
		return nil, err
	}
	return rows, nil
}

func (l *link) reread(ctx context.Context) error {
	for _, step := range l.visit.steps {
		if !step.followed {
			return nil
		}
		st := step.statement
		st.Unchecked = true
		rows, err := l.session.Query(ctx, &st, nil)
		if err != nil {
			return err
		}
		var digest uint64
		if err := (&digested{Rows: rows, digest: &digest}).Close(); err != nil {
			return err
		} else if digest != step.digest {
			return errUnsteady
		}
	}
	return nil
}

var digestSeed = maphash.MakeSeed()

// digested adds up the hashes of all its rows, even of those that are left when it is closed.
type digested struct {
	Rows
	digest *uint64
	ended  bool
}

func (d *digested) Next(dest []driver.Value) error {
	if d.ended {
		return io.EOF
	}
	if err := d.Rows.Next(dest); err != nil {
		d.ended = true
		return err
	}
	var h maphash.Hash
	h.SetSeed(digestSeed)
	for _, v := range dest {
		if text, ok := v.([]byte); ok {
			v = string(text)
		}
		fmt.Fprintf(&h, "%#v,", v)
	}
	*d.digest += h.Sum64()
	return nil
}

func (d *digested) Close() (err error) {
	for row := make([]driver.Value, len(d.Columns())); err == nil; {
		err = d.Next(row)
	}
	return closeDrained(d.Rows, err)
}
