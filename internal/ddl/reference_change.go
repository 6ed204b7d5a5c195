package ddl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// ReferenceChange is DDL at home that concerns reference tables.
type ReferenceChange struct {
	fleet *fleet.Fleet
	// altered are the tables whose definitions or rows it may change, and named those that its triggers or views may depend on.
	altered, named []string
	// made are the declared ones that it may make, and renamed has the new name of each that it renames.
	made    []string
	renamed map[string]string
	// restating is the statement, if it is one that may leave its table as it is.
	restating *statement
}

// ChangeOfReference is for work that takes several statements to alter a table. It is nil unless that is a reference table.
func ChangeOfReference(f *fleet.Fleet, name string) *ReferenceChange {
	if f.View.Catalog().Reference(name) == nil {
		return nil
	}
	return &ReferenceChange{fleet: f, altered: []string{name}}
}

// ReadReferenceChange returns nil for any other text, and for one that an Apply is running.
func ReadReferenceChange(ctx context.Context, f *fleet.Fleet, text string) (*ReferenceChange, error) {
	statements := classify.Split(f.Dialect.Syntax, text)
	if scopeOf(ctx).detached || !slices.ContainsFunc(statements, classify.Statement.IsDDL) {
		return nil, nil
	}
	cat, err := f.View.Reload(ctx)
	if err != nil || len(cat.References)+len(f.References) == 0 {
		return nil, err
	}
	ch := &ReferenceChange{fleet: f, renamed: map[string]string{}}
	for _, one := range statements {
		s := read(f.Dialect, one.Text)
		if err := ch.add(ctx, cat, s); err != nil {
			return nil, err
		}
		if len(statements) == 1 && len(s.clauses()) > 0 && s.every(func(c clause) bool { return c.At(0).Is("MODIFY") }) {
			ch.restating = &s
		}
	}
	if len(ch.altered)+len(ch.named)+len(ch.made) == 0 {
		return nil, nil
	}
	return ch, MayChange(ctx)
}

func (ch *ReferenceChange) add(ctx context.Context, cat *catalog.Catalog, s statement) error {
	d := ch.fleet.Dialect
	if s.verb == otherDDL {
		return ch.addObject(cat, s)
	}
	var names []string
	for _, r := range s.tables {
		names = append(names, s.table(d, r))
	}
	if s.index > 0 && names == nil && d.DDL().SharesIndexNames() {
		rows, err := dialect.Texts(ctx, ch.fleet.Databases[catalog.Home].Admin, dialect.TableOfIndex, s.at(s.index).Unquoted())
		if err != nil {
			return err
		}
		names = slices.Concat(rows...)
	}
	for i, pairs := 0, s.renames(); i < len(pairs); i += 2 {
		ch.renamed[strings.ToLower(s.table(d, pairs[i]))], names = s.table(d, pairs[i+1]), append(names, s.table(d, pairs[i+1]))
	}
	for i, t := range s.tokens {
		if t.Is("TABLE") && s.at(i-1).Is("WITH") { // EXCHANGE PARTITION
			names = append(names, s.at(i+1).Unquoted())
		}
	}
	keeps := s.at(0).IsAny("ANALYZE", "OPTIMIZE") || s.verb == createTable && !s.at(1).Is("OR")
	for _, name := range names {
		switch r := cat.Reference(name); {
		case r == nil && hasName(ch.fleet.References, name):
			ch.made = append(ch.made, name)
		case r != nil && !keeps:
			if err := s.checkOnReference(cat, r.Name); err != nil {
				return err
			}
			ch.altered = append(ch.altered, r.Name)
		}
	}
	return nil
}

// checkOnReference refuses beforehand the commonest changes after which a table could have no copies.
func (s statement) checkOnReference(cat *catalog.Catalog, table string) error {
	clauses := s.clauses()
	has := func(words ...string) bool {
		return slices.ContainsFunc(clauses, func(c clause) bool { return c.StartsWith(words...) })
	}
	if has("DROP", "PRIMARY", "KEY") && !slices.ContainsFunc(clauses, func(c clause) bool { return !c.At(0).Is("DROP") && c.Has("PRIMARY") }) {
		return errNoPrimaryKey(table)
	}
	for _, c := range clauses {
		at := slices.IndexFunc(c.Tokens, func(t sqltext.Token) bool { return t.Is("REFERENCES") })
		parent := c.At(at + 1).Unquoted()
		if at >= 0 && c.Tokens[at:].Has("CASCADE", "SET") && cat.Reference(parent) == nil && cat.Table(parent) == nil {
			return errCascade(table, parent)
		}
	}
	return nil
}

// addObject is add for a trigger, a view, a routine or an event.
func (ch *ReferenceChange) addObject(cat *catalog.Catalog, s statement) error {
	for _, r := range cat.References {
		for _, name := range append([]string{r.Name}, r.Views...) {
			if s.at(0).IsAny("CREATE", "ALTER") && writesTo(ch.fleet.Dialect, s.tokens, name) {
				return errWriter(r.Name, "this SQL")
			}
			if s.mentions(name) && s.tokens.Has("VIEW", "TRIGGER") || r.Rekeys && s.tokens.StartsWith("DROP", "TRIGGER") {
				ch.named = append(ch.named, r.Name)
			}
		}
	}
	return nil
}

func (s statement) mentions(name string) bool {
	for i := range s.tokens {
		if s.names(i) && strings.EqualFold(s.at(i).Unquoted(), name) {
			return true
		}
	}
	return false
}

// Apply runs the DDL, by work, while the tables that it alters have no copies in use, and then gives them new ones.
// Within a Migrate it leaves that to a KeepReferences at the end, so that several changes share one copying.
func (ch *ReferenceChange) Apply(ctx context.Context, work func(context.Context) error) error {
	f, names := ch.fleet, slices.Compact(slices.Sorted(slices.Values(slices.Concat(ch.altered, ch.named))))
	var failure error
	err := changingAll(ctx, f, names, func(ctx context.Context, all map[string]*Coordinator) error {
		for _, name := range ch.altered {
			if k := (referenceKeeper{all[name], name}); !k.staysAsItIs(ctx, ch.restating) {
				if err := k.detach(ctx); err != nil {
					return err
				}
			}
		}
		failure = work(narrow(ctx, func(s *scope) { s.detached = true }))
		for _, name := range ch.named {
			if k := (referenceKeeper{all[name], name}); f.View.Catalog().Copied(name) {
				if err := k.relearn(ctx); err != nil {
					return errors.Join(err, k.detach(ctx))
				}
			}
		}
		if scopeOf(ctx).migration != nil {
			return nil
		}
		return ch.attach(ctx, all, failure == nil)
	})
	if err == nil && failure == nil && scopeOf(ctx).migration == nil && ch.made != nil {
		err = KeepReferences(ctx, f, ch.made...)
	}
	if err != nil && failure == nil {
		err = fmt.Errorf("sharding: a reference table is read at home until its copies are made, which snowshard maintain tries again: %w", err)
	}
	return cmp.Or(failure, err)
}

// attach has a table that was renamed stay a reference table, unless another has taken its name.
func (ch *ReferenceChange) attach(ctx context.Context, all map[string]*Coordinator, applied bool) error {
	for _, name := range ch.altered {
		k := referenceKeeper{all[name], name}
		if err := k.attach(ctx); err != nil {
			return err
		}
		if next := ch.renamed[strings.ToLower(name)]; applied && next != "" && k.entry() == nil {
			ch.made = append(ch.made, next)
		}
	}
	return nil
}

// staysAsItIs tries a statement on an empty table, since GORM sends a MODIFY that changes nothing at every AutoMigrate for some types.
func (k referenceKeeper) staysAsItIs(ctx context.Context, s *statement) (same bool) {
	if s == nil {
		return false
	}
	d := k.fleet.Dialect
	_ = beside(ctx, k.fleet, func(ctx context.Context, _ *Coordinator) error { // in doubt it is detached
		before, err := copyDefinitionOf(ctx, d, k.Home(), k.name)
		if err = cmp.Or(err, drop(ctx, k.Home(), trialTable)); err != nil {
			return err
		}
		if before.create(ctx, k.Home(), trialTable) == nil && editOf(d, *s).apply(ctx, k.Home(), trialTable, before) == nil {
			after, err := Define(ctx, d, k.Home(), before.rule, trialTable)
			same = err == nil && after.key() == before.key()
		}
		return drop(ctx, k.Home(), trialTable)
	})
	return same
}

// checkTemporary refuses a temporary table that would hide a reference table at home, and not its copies.
func checkTemporary(cat *catalog.Catalog, s classify.Statement) error {
	name := 3
	if s.At(name).Is("IF") {
		name += 3
	}
	if r := cat.Reference(s.At(name).Unquoted()); r != nil && s.At(0).Is("CREATE") && s.At(1).IsAny("TEMPORARY", "TEMP") {
		return refusal.Schema.Errorf(r.Name, "a temporary table would hide this reference table at home alone; give it another name")
	}
	return nil
}
