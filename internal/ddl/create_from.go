package ddl

import (
	"context"
	"math"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// creation is a CREATE TABLE that takes its columns from another table or from a query. A server makes an empty table
// from the samples of the sharded ones, so the types are its own. The rows then come by an INSERT … SELECT.
type creation struct {
	compound
	target    reference
	temporary bool
	// like is the other table, unless there is a query.
	like reference
	// query starts after the token head, and insert is the verb that stores its rows.
	query, insert string
	head          int

	sources []*catalog.Table
}

func readCreation(base compound) (c creation, ok bool) {
	c.compound = base
	at := 1
	take := func(words ...string) bool {
		taken := c.at(at).IsAny(words...)
		if taken {
			at++
		}
		return taken
	}
	_ = take("OR") && take("REPLACE")
	c.temporary = take("TEMPORARY", "TEMP")
	if !c.at(0).Is("CREATE") || !take("TABLE") {
		return c, false
	}
	c.conditional = take("IF") && take("NOT") && take("EXISTS")
	if c.target, ok = c.referenceAt(at); !ok {
		return c, false
	}
	c.tables, at = []reference{c.target}, c.target.last+1
	enclosed := take("(")
	if !take("LIKE") {
		return c, c.findQuery()
	}
	c.like, ok = c.referenceAt(at)
	c.tables, at = append(c.tables, c.like), c.like.last+1
	return c, ok && take(")") == enclosed && at == c.end()
}

// findQuery looks outside the parentheses of the columns and the partitions.
func (c *creation) findQuery() bool {
	for i, depth := c.target.last+1, 0; i < c.end(); i++ {
		first := i
		for depth == 0 && c.at(first).Is("(") {
			first++
		}
		switch t := c.at(i); {
		case depth == 0 && c.at(first).IsAny("SELECT", "WITH", "TABLE", "VALUES") && !c.at(first+2).Is("VERSIONING"):
			c.query, c.head, c.insert = c.source(i, c.end()-1), i-1, "INSERT"
			if c.at(c.head).Is("AS") {
				c.head--
			}
			if word := c.at(c.head); word.IsAny("IGNORE", "REPLACE") && c.head > c.target.last {
				c.head, c.insert = c.head-1, map[bool]string{true: "REPLACE", false: "INSERT IGNORE"}[word.Is("REPLACE")]
			}
			return true
		case t.Is("("):
			depth++
		case t.Is(")"):
			depth--
		}
	}
	return false
}

// plan returns nil if the statement concerns no sharded table.
func (c creation) plan(ctx context.Context) (_ *Compound, err error) {
	if c.query != "" {
		if c.sources, err = c.client.Sources(c.query); err != nil {
			return nil, err
		}
	} else if t := c.sharded(c.like); t != nil {
		c.sources = []*catalog.Table{t}
	}
	name, declared := c.at(c.target.last).Unquoted(), c.declares(ctx, c.target)
	apply := c.unsharded
	switch {
	case c.sources == nil && !declared:
		return nil, nil
	case c.at(1).Is("OR"):
		return nil, refusal.Schema.Errorf(name, "OR REPLACE would drop the table even if the new one cannot be made; "+
			"make it under another name, and use RENAME TABLE")
	case c.temporary && declared:
		return nil, refusal.Schema.Errorf(name, "a temporary table cannot have the name of a sharded one; choose another")
	case c.query == "" && c.fleet.Dialect.SQLite:
		apply = func(ctx context.Context) (int64, error) { return 0, c.client.AtHome(ctx, c.text) } // for its syntax error
	case declared || c.query == "" && !c.temporary && c.name(c.target) != "":
		apply = c.createSharded
	}
	return &Compound{Temporary: c.temporary, Apply: apply}, nil
}

// named is the statement up to its query, or all of a LIKE, for a table of another name. A sharded source gives way to its sample.
func (c creation) named(target string) string {
	before := c.source(0, c.target.first-1) + " " + target + " "
	switch {
	case c.query != "" && c.head == c.target.last:
		return before
	case c.query != "":
		return before + c.source(c.target.last+1, c.head)
	case c.sharded(c.like) == nil:
		return before + "LIKE " + c.source(c.like.first, c.like.last)
	}
	_, sample := Sample(c.fleet.Settings, c.sharded(c.like))
	return before + "LIKE " + sqltext.Quote(sample)
}

// createEmpty runs what named gives, and returns the INSERT that fills such a table under a name.
func (c creation) createEmpty(ctx context.Context, create string) (fill func(table string) string, err error) {
	if c.query == "" {
		return nil, c.client.AtHome(ctx, create)
	}
	columns, err := c.client.CreateEmpty(ctx, create, c.query)
	list := ""
	if c.at(c.target.last+1).Is("(") && c.head > c.target.last { // the table may have more columns than the query
		for i := range columns {
			columns[i] = sqltext.Quote(columns[i])
		}
		list = " (" + strings.Join(columns, ", ") + ")"
	}
	return func(table string) string { return c.insert + " INTO " + table + list + " " + c.query }, err
}

// createSharded makes a table by its declared rule or, if it has none, by that of the table which it is like. One that gets rows is
// in the catalog while they come, as an alteration: no other statement sees it, and the clean-up after a failure drops it.
func (c creation) createSharded(ctx context.Context) (rows int64, err error) {
	name := c.name(c.target)
	err = changing(ctx, c.fleet, name, func(ctx context.Context, own *Coordinator) error {
		if err := repeatSettings(ctx, own, name, c.client.Settings()); err != nil {
			return err
		}
		var fill func(string) string
		err := beside(ctx, c.fleet, func(ctx context.Context, _ *Coordinator) (err error) {
			fill, err = c.enter(ctx, own, name)
			return err
		})
		if err != nil || fill == nil {
			return err
		}
		if rows, err = c.client.Fill(ctx, fill(sqltext.Quote(name))); err != nil {
			return err
		}
		return own.Update(ctx, func(s *catalog.State) { s.Find(name).Altering.Filling = false })
	})
	return rows, c.unlessExcused(err)
}

// enter makes the physical tables, and enters the table in the catalog.
func (c creation) enter(ctx context.Context, own *Coordinator, name string) (fill func(string) string, err error) {
	if err := own.isFree(ctx, name); err != nil {
		return nil, err
	}
	rule, marks, err := c.rule(ctx, name)
	if err != nil {
		return nil, err
	}
	head := read(c.fleet.Dialect, c.named(sqltext.Quote(name)))
	if clause := head.unsupportedClause(); clause != "" {
		return nil, refusal.Schema.Errorf(name, "%s", clause)
	}
	if !c.fleet.Dialect.DDL().PrintsExactly() && head.roundsDefault() {
		return nil, errInexact(name, "a FLOAT default of more than six digits")
	}
	o, err := own.try(ctx, rule, marks, func() (err error) {
		fill, err = c.createEmpty(ctx, head.on(c.fleet.Dialect, Definition{rule: rule}, trialTable))
		return err
	}, func() error { return own.reprintTrial(ctx, rule) })
	if err != nil {
		return nil, err
	}
	state := own.newState(rule, o)
	for _, source := range c.sources {
		own.makeRoomFor(&state, source.TableState)
	}
	if err := own.addIndexes(ctx, &state, o.indexes); err != nil {
		return nil, err
	}
	for i := range state.Indexes {
		state.Indexes[i].Ready, state.Indexes[i].Searchable = state.Indexes[i].Directory != "", false // it has no rows yet
	}
	if err := own.createAll(ctx, o.Definition, state); err != nil {
		return nil, err
	}
	state.Altering = &catalog.Alteration{Filling: fill != nil}
	return fill, own.Update(ctx, func(s *catalog.State) { s.AddNew(state) })
}

// reprintTrial makes the trial table anew from its own text. MariaDB prints no DEFAULT NULL for the column of an expression until then.
func (c *Coordinator) reprintTrial(ctx context.Context, rule catalog.Rule) error {
	def, err := Define(ctx, c.fleet.Dialect, c.Home(), rule, trialTable)
	if err != nil || def.numbered || def.narrow { // which the trial must show as they are
		return err
	}
	if err := drop(ctx, c.Home(), trialTable); err != nil {
		return err
	}
	return def.create(ctx, c.Home(), trialTable)
}

// rule also returns the marks for checkCopy.
func (c creation) rule(ctx context.Context, name string) (rule catalog.Rule, marks int, err error) {
	rule, declared := ruleOf(ctx, c.fleet, name)
	marks = c.questionMarks()
	if source := c.sharded(c.like); c.query == "" && source != nil {
		marks = math.MaxInt // it has passed that check
		if !declared {
			rule = source.Rule
			rule.Name = name
		}
	} else if !declared {
		return rule, 0, dialect.NoSuchTable(c.fleet.Dialect, c.name(c.like)) // it has just been dropped
	}
	if err := rule.Validate(); err != nil {
		return rule, 0, refusal.Schema.Errorf(name, "%w", err)
	}
	return rule, marks, nil
}

// makeRoomFor gives a new table a place for each ID of another: its earlier periods, and one for adopted rows.
func (c *Coordinator) makeRoomFor(t *catalog.TableState, source catalog.TableState) {
	t.InheritOldRules(source)
	if t.NoID || source.NoID {
		return
	}
	if source.LegacyAtHome() {
		t.Legacy, t.AdoptedAt = catalog.InGeneration(t.LegacyName(), t.Generation), source.AdoptedAt
	}
	if t.Period == catalog.None || source.Period == catalog.None {
		return
	}
	first, last := t.Period.Of(source.Period.Start(source.First)), t.Last
	if first > t.First {
		return
	}
	monthly := source.Period == catalog.Auto || source.Period == catalog.Month
	t.First, t.Last, t.Starts = first, first, nil
	t.NoSmallIDs = !t.Period.Start(first).After(c.fleet.View.Catalog().Layout.Epoch)
	for n := first + 1; n <= last; n++ {
		t.Extend(t.Period != catalog.Auto || monthly && source.StartOf(n) == n)
	}
}

// createAll is CreatePeriods, and makes an empty table for adopted rows too.
func (c *Coordinator) createAll(ctx context.Context, def Definition, state catalog.TableState) error {
	cat := c.fleet.View.Catalog()
	if err := c.CreatePeriods(ctx, def, state, cat.LegacyBelow); err != nil || state.Legacy == "" {
		return err
	}
	owner, err := c.fleet.View.Member(cat.HomeShardOwner())
	if err != nil {
		return err
	}
	return c.CreateTables(ctx, []*fleet.Database{owner}, def, []string{state.Legacy})
}
