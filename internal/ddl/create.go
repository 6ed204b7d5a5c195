package ddl

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// create makes the physical tables, and only then enters the table in the catalog.
// An empty plain table of its name gives way, if nothing of its definition is lost.
func (c *Coordinator) create(ctx context.Context, rule catalog.Rule, statements ...statement) error {
	if err := rule.Validate(); err != nil {
		return refusal.Schema.Errorf(rule.Name, "%w", err)
	}
	plain, err := c.emptyPlain(ctx, rule)
	if err != nil {
		return err
	}
	if plain != nil && statements[0].conditional {
		return c.shardPlain(ctx, *plain)
	}
	var steps []func() error
	for _, s := range statements {
		steps = append(steps, func() error {
			return editOf(c.fleet.Dialect, s).apply(ctx, c.Home(), trialTable, Definition{rule: rule})
		})
	}
	o, err := c.try(ctx, rule, statements[0].questionMarks(), steps...)
	if err != nil {
		return err
	}
	if plain != nil && len(plain.beyond(o.Definition)) > 0 {
		return refusal.Schema.Errorf(rule.Name, "an empty plain table of this name has %s, which this definition lacks; "+
			"shard it as it is with CREATE TABLE IF NOT EXISTS, or drop it first", strings.Join(plain.beyond(o.Definition), ", "))
	}
	return c.enterTable(ctx, rule, o)
}

// enterTable makes a table that has passed its trial.
func (c *Coordinator) enterTable(ctx context.Context, rule catalog.Rule, o outcome) error {
	state := c.newState(rule, o)
	if err := c.addIndexes(ctx, &state, o.indexes); err != nil {
		return err
	}
	if err := c.CreatePeriods(ctx, o.Definition, state, c.fleet.View.Catalog().LegacyBelow); err != nil {
		return err
	}
	if err := c.dropPlain(ctx, rule); err != nil {
		return err
	}
	return c.Update(ctx, func(s *catalog.State) { s.AddNew(state) })
}

func (c *Coordinator) newState(rule catalog.Rule, o outcome) catalog.TableState {
	rule = c.fleet.View.Catalog().WithFreeStem(rule)
	adopting := c.fleet.View.Catalog().Adopting // whose physical tables exist already
	rule.Period = cmp.Or(rule.Period, declaredPeriod(slices.Concat(c.fleet.Rules, adopting), rule.Name), catalog.Auto)
	now := rule.Period.Of(c.fleet.Clock.Now())
	state := catalog.TableState{Rule: rule, KeyType: o.keyType, First: now}
	epoch := c.fleet.View.Catalog().Layout.Epoch
	if rule.NoID && rule.Key != "" {
		state.RingSize = len(c.fleet.View.Catalog().WritableShards())
	}
	if since := c.fleet.Since; !since.IsZero() {
		state.First = min(now, rule.Period.Of(slices.MaxFunc([]time.Time{since, epoch}, time.Time.Compare)))
	}
	state.NoSmallIDs = !rule.NoID && !rule.Period.Start(state.First).After(epoch)
	state.Last = state.First
	state = fill{}.extended(state, now, rule.Period.Ahead(c.fleet.Clock.Now(), 1), c.fleet.TableRows)
	// A process that still knows a dropped table of this name must miss the new one, whose definition is another.
	if old := c.fleet.View.Catalog().FindDropped(rule.Name); old != nil {
		state.Generation = old.Generation + 1
	}
	return state
}

// addIndexes gives a new table its indexes. Those of an adopted one are not ready until BuildIndexes has entered its rows.
func (c *Coordinator) addIndexes(ctx context.Context, state *catalog.TableState, indexes []catalog.Index) (err error) {
	state.Indexes, err = c.Indexes.place(ctx, *state, indexes)
	if err != nil {
		return err
	}
	for i := range state.Indexes {
		if index := &state.Indexes[i]; index.Directory != "" {
			index.Ready, index.Searchable = state.Legacy == "", state.Legacy != ""
		}
	}
	return checkRoom(*state, state.Generation)
}

// Model returns the definition and catalog entry that a plain table at home would have as a sharded one.
func (c *Coordinator) Model(ctx context.Context, rule catalog.Rule, table string) (Definition, catalog.TableState, error) {
	def, err := Define(ctx, c.fleet.Dialect, c.Home(), rule, table)
	if err != nil {
		return def, catalog.TableState{}, err
	}
	def = def.withoutKeys() // see KeyTransfer
	o, err := c.tryCopy(ctx, def)
	if err != nil {
		return def, catalog.TableState{}, err
	}
	if err := c.independent(ctx, table, true); err != nil {
		return def, catalog.TableState{}, err
	}
	state := c.newState(rule, o)
	state.Legacy = rule.LegacyName()
	err = c.addIndexes(ctx, &state, o.indexes)
	return def, state, err
}

// CreatePeriods makes the periods of a table that is not in the catalog yet.
func (c *Coordinator) CreatePeriods(ctx context.Context, def Definition, state catalog.TableState, legacyBelow int64) error {
	if err := c.fleet.Clock.Check(); err != nil && state.Period != catalog.None {
		return refusal.Schema.Errorf(state.Name, "its first period is in doubt: %w", err)
	}
	future := c.fleet.View.Catalog().State
	if err := c.Indexes.prepareMutable(ctx, state.Rule); err != nil {
		return err
	}
	future.Tables, future.LegacyBelow = []catalog.TableState{state}, legacyBelow
	if _, err := catalog.New(future, 0); err != nil {
		return refusal.Schema.Errorf(state.Name, "%w", err)
	}
	if err := c.awaitDrop(ctx, state); err != nil {
		return err
	}
	members, err := c.fleet.View.Members()
	if err != nil {
		return err
	}
	if err := c.Indexes.createDirectories(ctx, state, nil); err != nil {
		return err
	}
	return c.CreateTables(ctx, members, def, state.Periods(state.First, state.Last))
}

// CreateTables creates tables that the catalog does not list yet, and so nobody uses.
// Those that an interrupted attempt left are kept if they are still right.
func (c *Coordinator) CreateTables(ctx context.Context, databases []*fleet.Database, def Definition, tables []string) error {
	progress := newTally(ctx, len(databases)*len(tables))
	return progress.partial(def.rule.Name, c.Each(ctx, databases, func(i int, conn *sql.Conn) error {
		existing, err := c.fleet.Dialect.DDL().Tables(ctx, conn)
		if err != nil {
			return err
		}
		return progress.each(ctx, databases[i].Name, tables, func(table string) error {
			if existing.Find(table) != "" {
				return def.remake(ctx, conn, table)
			}
			return def.create(ctx, conn, table)
		})
	}))
}

func (def Definition) remake(ctx context.Context, conn *sql.Conn, table string) error {
	if full, err := populated(ctx, conn, table); err != nil || full {
		return cmp.Or(err, refusal.Schema.Errorf(table, "a table of this name holds rows that the catalog does not know; rename it, "+
			"then insert its rows through the cluster"))
	}
	found, err := Define(ctx, def.dialect, conn, def.rule, table)
	if err != nil || found.key() == def.key() {
		return err
	}
	if err := drop(ctx, conn, table); err != nil {
		return err
	}
	return def.create(ctx, conn, table)
}

func populated(ctx context.Context, conn *sql.Conn, table string) (bool, error) {
	rows, err := dialect.Texts(ctx, conn, "SELECT 1 FROM "+sqltext.Quote(table)+" LIMIT 1")
	return len(rows) > 0, err
}
