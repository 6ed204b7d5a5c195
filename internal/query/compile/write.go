package compile

import (
	"errors"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Attempt counts how often a write has been declined while it ran.
type Attempt uint8

const (
	// Optimistic expects subqueries to be small, and an upsert's own ID to be in the transaction's snapshot if it exists.
	Optimistic Attempt = iota
	// Cautious expects neither.
	Cautious
	// LastResort takes the general path.
	LastResort
	// LockingGaps has that path lock the places of its new unique values, since other writers have kept taking them first.
	LockingGaps
)

// writing is an INSERT, a REPLACE, an UPDATE or a DELETE that is being compiled.
//
// Cutting a write into a read and a change means imitating the server: strict mode, the order of assignments, lazy subqueries,
// what a column stores. So each fast strategy accepts only the shapes that it is known to get right, and returns
// operator.ErrDeclined for any other. Those take the general path, in general.go, on which a server runs the user's text.
type writing struct{ *compiler }

func (w writing) compile() (operator.Operator, error) {
	w.lock = w.dialect.Locks().ShareLock()
	if w.changesReference() {
		return (&referenceWrite{writing: w}).compile()
	}
	return w.strategy()
}

// strategy takes the first that accepts the write.
func (w writing) strategy() (operator.Operator, error) {
	if w.in.Guard != nil {
		return w.guarded()
	}
	op, err := operator.Operator(nil), operator.ErrDeclined
	switch {
	case w.in.General || w.in.Attempt >= LastResort:
	case w.plan.Statement.Insert != nil:
		op, err = newInsertion(w).compile()
	default:
		op, err = change{w, w.plan.Statement.Change}.compile()
	}
	if errors.Is(err, operator.ErrDeclined) {
		return (&general{writing: w}).compile()
	}
	return op, err
}

func (w writing) target(source *plan.Source) route.Target {
	return route.Target{Router: w.router(route.Inputs{}), Source: source}
}

// whole sends the statement to one database, with only its tables and inputs replaced.
func (w writing) whole(f *fragment, routing route.Routing) (operator.Operator, error) {
	statement := f.single(routing.Databases[0], w.statementWith())
	statement.Writes = true
	return operator.Route{Statement: statement}, w.admit(f.inputs, routing, false)
}

// statementWith is the whole statement.
func (w writing) statementWith(edits ...splice.Edit) splice.Copy {
	return splice.Copy{Span: parse.Span{End: len(w.plan.Statement.Text)}, Edits: edits}
}

// write addresses spliced SQL to a database. Only home has what the user's own statements have left on a connection.
func (w writing) write(database int, sql splice.SQL) (*session.Statement, error) {
	st, err := w.statement(database, sql)
	if err == nil {
		st.Writes, st.Verbatim = true, st.Verbatim && database == catalog.Home
	}
	return st, err
}

// rearrange comes before a strategy that needs more than other names for the tables.
func (w writing) rearrange() error {
	if err := w.checkRearrangeable(); err != nil {
		return err
	}
	return w.resolve()
}

// readsFirst reports whether a nested query may be run on its own. Under IGNORE its errors would be no more than warnings.
func (w writing) readsFirst() bool {
	return !w.plan.Statement.Ignore || !slices.ContainsFunc(w.plan.Root.Children, func(s *plan.Scope) bool {
		return s.Scalar() || s.HasWithin(plan.MayFail)
	})
}

// broadcast loads a fragment's inputs and runs body, unless they prove too large.
func (w writing) broadcast(f *fragment, body operator.Operator) operator.Operator {
	if len(f.loads) == 0 {
		return body
	}
	return operator.Broadcast{
		Inputs: f.loads, MaxBytes: w.in.Limits.MaxHeldBytes, Body: body, Otherwise: operator.Decline{}, Alternative: "start again without",
	}
}

// atomic encloses a write that reads first. Where a lock covers a whole database, a transaction
// that has read one cannot wait for another writer. So the write's are locked beforehand, in order.
func (w writing) atomic(write operator.Operator) (operator.Operator, error) {
	op, lock := operator.Atomic{Input: write}, w.dialect.Locks().DatabaseLock()
	if lock == "" {
		var err error
		// The target may be a temporary table, which MySQL lets only the first database of a transaction use.
		if slices.ContainsFunc(w.plan.Write.Targets, func(t *plan.Source) bool { return t.Unsharded }) {
			op.Lead, err = w.in.Member(catalog.Home)
		}
		return op, err
	}
	target, router := w.plan.Write.Targets[0], w.router(route.Inputs{})
	alone := w.plan.Statement.Change != nil && target.Logical != nil && len(w.plan.Scopes) == 1 && len(w.plan.Root.From) == 1 &&
		!target.Logical.Mutable()
	keptAtHome := alone && slices.ContainsFunc(target.Logical.Indexes, func(index catalog.Index) bool { return index.Ring == 1 })
	for database := range router.Catalog.Databases {
		if !router.Catalog.Owns(database) && database != catalog.Home ||
			alone && len(router.Slots(target, database)) == 0 && (database != catalog.Home || !keptAtHome) {
			continue
		}
		d, err := w.in.Member(database)
		if err != nil {
			return nil, err
		}
		op.Locks = append(op.Locks, &session.Statement{Database: d, SQL: lock, Locks: true, Keep: true})
	}
	return op, nil
}

// prechecked is atomic for a write that a server will not see whole. It has one judge the whole first, if the pieces could hide a
// fault: a join with an order or a limit, a changed table that is read by a subquery or changed under another alias too,
// or a scan under sql_safe_updates.
func (w writing) prechecked(write operator.Operator, safeUpdates bool) (operator.Operator, error) {
	op, err := w.atomic(write)
	root, stmt := w.plan.Root, w.plan.Statement
	doubtful := func(twin *plan.Source) bool { return twin.Scope != root || slices.Contains(w.plan.Write.Targets, twin) }
	namesTwice := (stmt.Insert == nil || stmt.Insert.Select == nil) && slices.ContainsFunc(w.twins(w.plan.Write.Targets...), doubtful)
	ordersJoin := stmt.Change != nil && len(root.From) > 1 && !stmt.Change.Ordering.Empty()
	safeUpdates = safeUpdates && (len(root.From) > 1 || root.Limit == nil || w.dialect.MariaDB && stmt.Change.Delete && root.Where == nil)
	if err != nil || w.dialect.InProcess() || !namesTwice && !ordersJoin && !safeUpdates {
		return op, err
	}
	site := splice.Site{Database: catalog.Home, Sample: true}
	st, err := w.statement(catalog.Home, (&fragment{c: w.compiler, scope: root}).splicer().Write(site, w.statementWith().Write))
	if err != nil {
		return nil, err
	}
	st.Locks, st.Verbatim, st.Keep = false, false, false
	return operator.Precheck{Statement: st, SafeUpdates: safeUpdates, Input: op}, nil
}

// twins are the statement's other mentions of the tables of some targets.
func (w writing) twins(targets ...*plan.Source) (twins []*plan.Source) {
	for source := range w.plan.Tables() {
		if slices.ContainsFunc(targets, func(t *plan.Source) bool { return t != source && t.TableName() == source.TableName() }) {
			twins = append(twins, source)
		}
	}
	return twins
}

// safeUpdates returns what lifts sql_safe_updates from a statement, if that is on. The pieces of a write that has passed it must pass too.
func (w writing) safeUpdates() (lift dialect.Wrap, on bool, err error) {
	if w.plan.Statement.Change == nil {
		return lift, false, nil
	}
	if on, err = known(w.in.Facts.SafeUpdates()); on {
		lift = dialect.With(w.dialect, dialect.NoSafeUpdates)
	}
	return lift, on, err
}

// afterVerb is the place just after a change's first word.
func afterVerb(c *parse.Change) parse.Span { return parse.At(c.Head.Start + len("UPDATE")) }
