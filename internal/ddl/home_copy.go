package ddl

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// homeCopyPrefix starts the name of the plain table that an unsharding fills. A digest of its definition follows,
// so a later run keeps the rows only if the table has not been altered since.
const homeCopyPrefix = catalog.ReservedPrefix + "plain_"

// plain is the definition with an ID that the server numbers.
func (def Definition) plain() (Definition, error) {
	if def.rule.NoID {
		return def, nil
	}
	create, number := def.statements[0], numberInMySQL
	if def.dialect.SQLite {
		number = numberInSQLite
	}
	all := items(create)
	id := slices.IndexFunc(all, func(item reference) bool { return strings.EqualFold(create.column(item), def.rule.ID) })
	replaced := number(create, all[id])
	if replaced == nil {
		return def, refusal.Schema.Errorf(def.rule.Name, "SQLite numbers only a column that is by itself the primary key "+
			"of a table with a rowid; make %s that", def.rule.ID)
	}
	def.statements = slices.Concat([]statement{read(def.dialect, create.splice(replaced))}, def.statements[1:])
	return def, nil
}

func numberInMySQL(s statement, id reference) map[int]string {
	replaced, at := map[int]string{}, id.last
	for i := id.last; i > id.first; i-- {
		if s.at(i).Is("NULL") && s.at(i-1).Is("NOT") {
			at = i
		} else if s.at(i).Is("DEFAULT") && !s.at(i+1).Is("(") {
			replaced[i], replaced[i+1] = "", ""
		}
	}
	if _, removed := replaced[at]; !removed {
		replaced[at] = s.at(at).Text
	}
	replaced[at] += " AUTO_INCREMENT"
	return replaced
}

// numberInSQLite returns nil if the ID cannot be the rowid.
func numberInSQLite(s statement, id reference) map[int]string {
	if s.tokens.Has("WITHOUT") {
		return nil
	}
	replaced := map[int]string{id.first + 1: "INTEGER"}
	for i := id.first + 2; s.at(i).IsAny("UNSIGNED", "BIG", "INT"); i++ {
		replaced[i] = ""
	}
	if s.at(id.first + 2).Is("(") {
		replaced[id.first+2], replaced[id.first+3], replaced[id.first+4] = "", "", ""
	}
	for i, t := range s.tokens {
		last := i + 1
		switch {
		case !t.Is("PRIMARY"):
			continue
		case id.first < i && i < id.last:
			if s.at(last + 1).Is("ASC") {
				last++
			}
			if s.at(last + 1).Is("ON") {
				last += 3 // ON CONFLICT and its choice
			}
		case strings.EqualFold(s.at(i+3).Unquoted(), s.column(id)) && s.at(i+4).Is(")"):
			last = i + 3
		default:
			return nil
		}
		replaced[last] = s.source(last, last) + " AUTOINCREMENT"
		return replaced
	}
	return nil
}

func (def Definition) homeCopyName() string {
	return fmt.Sprintf("%s%08x", homeCopyPrefix, crc32.ChecksumIEEE([]byte(def.rule.Stem()+"\n"+def.rule.Name+"\n"+def.key())))
}

func (m *Move) plainDefinition(ctx context.Context, t *catalog.Table) (Definition, error) {
	def, err := m.Define(ctx, t)
	if err != nil {
		return def, err
	}
	return def.plain()
}

// TryHomeCopy lists what keeps a table's definition from being that of a plain table at home. It also reports
// whether the adopted table holds names of checks or indexes that the plain one needs, until it is copied once more.
func (m *Move) TryHomeCopy(ctx context.Context, t *catalog.Table) (obstacles []error, adoptedInTheWay bool, err error) {
	d, home := m.fleet.Dialect, m.Home()
	if err := m.checkNameFree(ctx, t.Name); errors.Is(err, refusal.Err) {
		obstacles = append(obstacles, err)
	} else if err != nil {
		return nil, false, err
	}
	def, err := m.plainDefinition(ctx, t)
	if errors.Is(err, refusal.Err) {
		return append(obstacles, err), false, nil
	} else if err != nil {
		return nil, false, err
	}
	taken, err := d.DDL().SharedNames(ctx, home)
	if err != nil {
		return nil, false, err
	}
	for _, row := range taken {
		name, holder := row[0], row[1]
		needed := slices.ContainsFunc(def.statements, func(s statement) bool {
			return slices.ContainsFunc(s.sharedNames(def.dialect), func(own string) bool { return strings.EqualFold(own, name) })
		})
		switch {
		case !needed, holder == t.HomeCopy:
		case t.Legacy != "" && strings.EqualFold(catalog.InGeneration(holder, 0), catalog.InGeneration(t.Legacy, 0)):
			adoptedInTheWay = true
		default:
			obstacles = append(obstacles, refusal.Schema.Errorf(t.Name, "the name %s is taken at home by a check or an index of %s; "+
				"drop that, or the table if a split has left it", name, holder))
		}
	}
	err = beside(ctx, m.fleet, func(ctx context.Context, _ *Coordinator) error {
		if err := drop(ctx, home, trialTable); err != nil {
			return err
		}
		if err := def.create(ctx, home, trialTable); err != nil {
			return naming{logical: t.Name, table: trialTable}.inError(d, err)
		}
		return drop(ctx, home, trialTable)
	})
	if dialect.IsFromServer(err) {
		return append(obstacles, refusal.Schema.Errorf(t.Name, "home cannot make it a plain table, with AUTO_INCREMENT on any ID; "+
			"change what it objects to: %w", err)), adoptedInTheWay, nil
	}
	return obstacles, adoptedInTheWay, err
}

func (m *Move) checkNameFree(ctx context.Context, name string) error {
	existing, err := m.fleet.Dialect.DDL().Tables(ctx, m.Home())
	if err != nil {
		return err
	}
	plain, err := PlainTable(ctx, m.fleet.Dialect, m.Home(), existing, name)
	if plain != "" {
		return refusal.Schema.Errorf(name, "another table or view at home has its name; rename or drop that on a direct connection")
	}
	return err
}

// CreateHomeCopy makes the plain table that is to take a table's rows, unless an earlier run has, and returns its name.
func (m *Move) CreateHomeCopy(ctx context.Context, t *catalog.Table) (string, error) {
	def, err := m.plainDefinition(ctx, t)
	if err != nil {
		return "", err
	}
	name := def.homeCopyName()
	if name != t.HomeCopy {
		if err := m.setHomeCopy(ctx, t, name); err != nil {
			return "", err
		}
	}
	existing, err := m.fleet.Dialect.DDL().Tables(ctx, m.Home())
	if err != nil || existing.Find(name) != "" {
		return name, err
	}
	var texts []string
	for _, s := range def.statements {
		texts = append(texts, s.moved(def.dialect, namesOf(t.Name, t.Name), namesOf(t.Name, name), nil))
	}
	return name, m.fleet.Dialect.DDL().ExecPrintedWhole(ctx, m.Home(), texts)
}

// DropHomeCopy gives up the rows that have been copied home.
func (m *Move) DropHomeCopy(ctx context.Context, t *catalog.Table) error {
	return m.setHomeCopy(ctx, t, "")
}

func (m *Move) setHomeCopy(ctx context.Context, t *catalog.Table, name string) error {
	if t.HomeCopy != "" {
		if err := drop(ctx, m.Home(), t.HomeCopy); err != nil {
			return err
		}
	}
	return m.Update(ctx, func(s *catalog.State) { s.Find(t.Name).HomeCopy = name })
}

// ReadyHomeCopy comes just before a pause. It starts the copy's numbers above every ID that the table has had, and that a statement
// on its way may bring. That waits for the copy's readers, such as a dump of home, which would hold up the switch.
func (m *Move) ReadyHomeCopy(ctx context.Context, t *catalog.Table) error {
	if err := m.checkNameFree(ctx, t.Name); err != nil || t.NoID {
		return err
	}
	cat := m.fleet.View.Catalog()
	next, err := cat.IDLayout().Compose(idgen.Parts{Time: m.fleet.Clock.Present().Latest.Add(time.Hour), Shard: cat.HomeShard()})
	if err != nil {
		return err
	}
	home, err := m.Fence(ctx, m.fleet.Databases[catalog.Home])
	if err != nil {
		return err
	}
	return home.Run(ctx, func() error { return m.fleet.Dialect.DDL().NumberFrom(ctx, home.Conn, t.HomeCopy, int64(next)) })
}
