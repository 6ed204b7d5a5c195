package session

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/token"
)

// changes is the sharded tables that a transaction has written, by their stems. It never allocates: more than it has room for count as any.
type changes struct {
	stems    [6]string
	count    int
	anyTable bool
}

func (c *changes) add(stem string) {
	switch {
	case slices.Contains(c.stems[:c.count], stem):
	case stem == "" || c.count == len(c.stems):
		c.anyTable = true
	default:
		c.stems[c.count] = stem
		c.count++
	}
}

// noteChange notes a write, for the commit's tokens. A table at home needs no key: a read that could see
// half of the commit reads something that it changed elsewhere.
func (tx *transaction) noteChange(b *branch, st *Statement) {
	b.changed, b.changedRows = true, b.changedRows || st.Stem == ""
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if st.Stem != "" {
		tx.changes.add(st.Stem)
		return
	}
	atHome := b.link.database == tx.session.Fleet.Databases[catalog.Home]
	for _, physical := range st.Tables {
		if stem := catalog.StemOf(physical); stem != "" || !atHome {
			tx.changes.add(stem)
		}
	}
	tx.changes.anyTable = tx.changes.anyTable || len(st.Tables) == 0 && !atHome
}

// tokens are those of a commit, with the branch of each statement.
type tokens struct {
	token.Commit
	branches []*branch
}

// drawTokens draws none unless the transaction has changed several databases.
func (tx *transaction) drawTokens() tokens {
	changed := slices.DeleteFunc(tx.writers(), func(b *branch) bool { return !b.changed && !b.called })
	if len(changed) < 2 {
		return tokens{}
	}
	c, now := tx.session.Fleet.View.Catalog(), time.Now()
	anyTable := tx.changes.anyTable
	writers := make([]token.Writer, len(changed))
	for i, b := range changed {
		b.link.slot = b.link.slot.Renewed(now)
		writers[i] = token.Writer{Database: c.Index(b.link.database.Name), Slot: b.link.slot, OnlyEntries: !b.changedRows && !b.called}
		anyTable = anyTable || b.called && writers[i].Database != catalog.Home
	}
	var keys []token.Key
	for _, stem := range tx.changes.stems[:tx.changes.count] {
		keys, anyTable = append(keys, token.KeyOf(stem)), anyTable || c.ByStem(stem) == nil
	}
	if anyTable {
		keys = append(keys, token.AnyTable)
	}
	return tokens{token.Draw(keys, writers), changed}
}

// store stores a branch's tokens, if it has any.
func (t tokens) store(ctx context.Context, b *branch) error {
	i := slices.Index(t.branches, b)
	if i < 0 {
		return nil
	}
	return b.link.excuseTokens(ctx, b.link.control(ctx, t.Statements[i]))
}

// excuseTokens lets a fleet of an earlier release go on as it did, until its databases have the table.
func (l *link) excuseTokens(ctx context.Context, err error) error {
	if !token.Unusable(err) {
		return err
	}
	if s := l.session; !s.warnedOfTokens.Swap(true) {
		s.Fleet.Log.WarnContext(ctx, "snowshard: reads over several databases may see half of a transaction; run snowshard upgrade, "+
			"and let the user read and write snowshard_tokens", "database", l.database.Name, "error", err)
	}
	return nil
}

// readSums reads the sums of some tables, or with none of all, into the link's snapshot.
func (l *link) readSums(ctx context.Context, tables []token.Key) error {
	rows, err := l.numbers(ctx, token.SumsQuery(len(tables)), tables, nil)
	l.snapshot.sums, l.snapshot.summed = nil, false
	switch {
	case err == nil:
		l.snapshot.sums = make(token.Sums, len(rows))
	case dialect.IsNewerThanSnapshot(err): // the table has only just been made
	case l.excuseTokens(ctx, err) != nil:
		return err
	}
	for _, row := range rows {
		l.snapshot.sums[token.Entry{Table: token.Key(row[0]), Peer: int(row[1])}] = row[2]
	}
	l.snapshot.summed = true
	return nil
}

// stillHas reports whether the newest sums of some tables and peers have a total. With locks, a commit under way counts as a change.
func (l *link) stillHas(ctx context.Context, total int64, tables []token.Key, peers []int, locks bool) (bool, error) {
	query := token.TotalQuery(len(tables), len(peers), len(peers) > max(1, len(l.session.Fleet.Databases)/2))
	if locks {
		query += " " + l.session.dialect().Locks().ShareLockOrFail()
	}
	rows, err := l.numbers(ctx, query, tables, peers)
	switch {
	case dialect.IsTransient(err):
		return false, nil
	case err != nil:
		return true, l.excuseTokens(ctx, err)
	}
	// A former primary hears of no more commits.
	return len(rows) == 1 && rows[0][0] == total && rows[0][1] == 1, nil
}

// numbers runs a query of the tokens.
func (l *link) numbers(ctx context.Context, query string, tables []token.Key, peers []int) (all [][3]int64, err error) {
	st := &Statement{Database: l.database, SQL: query, Keep: true, control: true}
	for _, table := range tables {
		st.Args = append(st.Args, driver.NamedValue{Ordinal: len(st.Args) + 1, Value: int64(table)})
	}
	for _, peer := range peers {
		st.Args = append(st.Args, driver.NamedValue{Ordinal: len(st.Args) + 1, Value: int64(peer)})
	}
	l.warningsLost = true
	rows, err := l.query(ctx, st)
	if err != nil {
		return nil, err
	}
	for row := make([]driver.Value, len(rows.Columns())); err == nil; {
		var numbers [3]int64
		err = rows.Next(row)
		for i := 0; err == nil && i < min(len(row), len(numbers)); i++ {
			var n sql.NullInt64
			err = n.Scan(row[i])
			numbers[i] = n.Int64
		}
		if err == nil {
			all = append(all, numbers)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return all, cmp.Or(err, rows.Close())
}

// isolation is the level of the transaction, or of the session's statements outside one.
func (s *Session) isolation() sql.IsolationLevel {
	level := s.setIsolation
	if tx := s.Tx.current; tx != nil {
		level = cmp.Or(sql.IsolationLevel(tx.opts.Isolation), level)
	}
	return cmp.Or(level, s.dialect().Isolation, sql.LevelRepeatableRead)
}

// learnIsolation follows a setting that may have changed the level.
func (s *Session) learnIsolation(ctx context.Context, setting string) error {
	if !strings.Contains(strings.ToLower(setting), "isolation") || s.dialect().InProcess() {
		return nil
	}
	name, err := s.Links.home().value(ctx, s.dialect().IsolationQuery())
	s.setIsolation = dialect.IsolationNamed(name)
	return err
}
