package session

import (
	"context"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/internal/txn/token"
)

// tally is what a statement has brought back of the sums in its snapshot; see token.Host.
type tally struct {
	heard bool
	// among, if set, lists the databases for which it has only the XOR of their sums, under 0.
	among  []int
	byPeer map[int]int64
}

// over returns the XOR of the sums for some databases, if the tally tells it.
func (t *tally) over(databases []int) (total int64, ok bool) {
	if t.among != nil {
		return t.byPeer[0], t.heard && slices.Equal(t.among, databases)
	}
	for _, peer := range databases {
		total ^= t.byPeer[peer]
	}
	return total, t.heard
}

// hosts remembers which statements can take a tally, and where.
type hosts struct {
	once  sync.Once
	known *lru.Cache[hostKey, *token.Host]
}

type hostKey struct {
	signature
	unites bool
}

// A statement longer than longestHost costs so much that a check of its own adds little.
const longestHost, maxHosts = 4 << 10, 1024

func (h *hosts) of(syntax sqltext.Syntax, st *Statement) *token.Host {
	if len(st.SQL) > longestHost {
		return nil
	}
	h.once.Do(func() { h.known, _ = lru.New[hostKey, *token.Host](maxHosts) }) // fails only for a size below 1
	key := hostKey{signatureOf(st), st.Unites}
	host, ok := h.known.Get(key)
	if !ok {
		host = token.HostOf(syntax, st.SQL, st.Unites)
		h.known.Add(key, host)
	}
	return host
}

// hostOf returns nil unless a statement of the read can take a tally.
func (s *Session) hostOf(st *Statement) *token.Host {
	if s.request.Locks || s.request.CountsRows || s.warnedOfTokens.Load() {
		return nil
	}
	return s.hosts.of(s.dialect().Syntax, st)
}

// compared lists the databases whose sums the links must agree on. A database that is asked twice is compared with itself, for all.
func (s *Session) compared(links []*link) (databases []int) {
	c := s.Fleet.View.Catalog()
	for i := range c.Databases {
		if len(links) == 1 || slices.ContainsFunc(links, func(l *link) bool { return l.database.Name == c.Databases[i].Name }) {
			databases = append(databases, i)
		}
	}
	return databases
}

// wantedTally returns the place for a statement's tally, and the databases that it must tell of. It returns nil if none is of use.
func (l *link) wantedTally(st *Statement) (_ *tally, among []int) {
	s, r := l.session, &l.session.reading
	if r.read == nil || r.method != afterwards || st.Unchecked {
		return nil, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	links := r.links
	if st.Sequel == Elsewhere && !r.has(s.Links.home()) {
		links = append(slices.Clip(links), s.Links.home()) // which is where a join goes on, as a rule
	}
	t, among := l.visit.tallies[len(l.visit.tallies)-1], s.compared(links)
	if _, known := t.over(among); known || len(links) == 1 && st.Sequel != PerhapsHere && !st.Exhaustive {
		return nil, nil
	}
	return t, among
}

// withTally writes a statement with a tally for some databases, and returns what will take that from its rows, or nil.
func (s *Session) withTally(st Statement, host *token.Host, t *tally, among []int) (*Statement, *talliedRows) {
	r, c := &s.reading, s.Fleet.View.Catalog()
	var peers []int
	if own := c.Index(st.Database.Name); len(among) < len(c.Databases) {
		peers = slices.DeleteFunc(slices.Clone(among), func(database int) bool { return database == own })
	}
	*t = tally{among: among, byPeer: map[int]int64{}}
	rows := &talliedRows{host: host, tally: t, serial: r.serial}
	st.SQL, st.Prepared, st.Binary = "", nil, st.Binary || st.Prepared != nil
	byPeer := peers != nil || st.Sequel != NoSequel
	if host.PrefersRows() || st.Sequel == PerhapsHere { // after a lookup, any database may follow
		st.SQL = host.InRows(r.keys, byPeer)
	}
	rows.inRows = st.SQL != ""
	if !rows.inRows {
		st.SQL, st.Args = host.InColumn(r.keys, peers, st.Args)
	} else if byPeer {
		t.among = nil
	}
	if st.SQL == "" {
		return nil, nil
	}
	return &st, rows
}

// queryTallied is firstQuery, with a tally if the read is checked afterwards.
func (l *link) queryTallied(ctx context.Context, st *Statement) (Rows, error) {
	t, among := l.wantedTally(st)
	if t == nil {
		return l.plainRows(ctx, st)
	}
	host := l.session.hostOf(st)
	if host == nil {
		return l.plainRows(ctx, st)
	}
	rows, err := l.tryTally(ctx, st, host, t, among)
	if tallied, ok := rows.(*talliedRows); err != nil || !host.LacksPadding() || ok && tallied.inRows {
		return rows, err
	}
	host.Pad(paddingFor(l.session.dialect(), rows))
	return rows, nil
}

// paddingFor returns nil if a UNION could change a value, as it does a computed one that is wider than any DECIMAL.
func paddingFor(d *dialect.Dialect, rows Rows) (nulls []string) {
	const widestDecimal = 64 // which a driver reports for an unsigned one of 65 digits
	for i := range rows.Columns() {
		name := rows.ColumnTypeDatabaseTypeName(i)
		if precision, _, _ := rows.ColumnTypePrecisionScale(i); name == "DECIMAL" && precision >= widestDecimal {
			return nil
		}
		nulls = append(nulls, d.NullBeside(name))
	}
	return nulls
}

func (l *link) tryTally(ctx context.Context, st *Statement, host *token.Host, t *tally, among []int) (_ Rows, err error) {
	tallied, rows := l.session.withTally(*st, host, t, among)
	if tallied == nil {
		return l.plainRows(ctx, st)
	}
	rows.cursor, err = l.query(ctx, tallied)
	if token.Unusable(err) || dialect.IsMalformed(err) {
		host.Pad(nil)
		return l.plainRows(ctx, st) // whose error, if it has one, is not the tally's
	}
	if err == nil {
		err = rows.start()
	}
	if err != nil {
		return nil, err
	}
	if !host.Fits(rows.width) {
		_ = rows.Close() // the next error says more
		return l.plainRows(ctx, st)
	}
	return rows, nil
}

func (l *link) plainRows(ctx context.Context, st *Statement) (Rows, error) {
	rows, err := l.firstQuery(ctx, st)
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// compareTallies reports whether the attempt's tallies agree. Conclusive is false if some snapshot has none.
func (s *Session) compareTallies() (agree, conclusive bool) {
	links := s.reading.links
	databases := s.compared(links)
	var difference int64
	for _, l := range links {
		var first int64
		for i, t := range l.visit.tallies {
			total, ok := t.over(databases)
			switch {
			case !ok:
				return false, false
			case i == 0:
				first = total
			case total != first:
				return false, true
			}
		}
		if l.visit.tallies == nil {
			return false, false
		}
		difference ^= first // in which each token of a whole commit comes twice
	}
	return difference == 0 || len(links) == 1, true
}
