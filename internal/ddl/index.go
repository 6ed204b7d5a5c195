package ddl

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	global "github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

const orLocalUnique = `or accept an index that holds within one physical table, with LocalUnique or snowflake:"pk,localunique"`

// ReadIndexes describes the unique and the global indexes of a physical table, whose definition is def. It returns none
// unless one of them needs a directory. Those that do have a Ring of 1, and neither a name for it nor weights yet.
func ReadIndexes(ctx context.Context, d dialect.Dialect, q dialect.Querier, def Definition, table string) ([]catalog.Index, error) {
	uniques, err := d.DDL().Uniques(ctx, q, table)
	if err != nil {
		return nil, err
	}
	if def.rule.LocalUnique {
		uniques = slices.DeleteFunc(uniques, def.needsDirectory)
	}
	plain, err := d.DDL().GlobalIndexes(ctx, q, table)
	all := slices.Concat(uniques, plain)
	if err != nil || !slices.ContainsFunc(all, def.needsDirectory) {
		return nil, err
	}
	columns, err := d.DDL().Columns(ctx, q, table)
	if err != nil {
		return nil, err
	}
	if def.resolvesConflicts() {
		return nil, refusal.Schema.Errorf(def.rule.Name, "ON CONFLICT in a definition would act within one physical table; "+
			"write INSERT OR IGNORE or INSERT OR REPLACE instead")
	}
	var indexes []catalog.Index
	for i, u := range all {
		if d.DDL().SharesIndexNames() {
			u.Name = namesOf(def.rule.Name, table).toLogical(u.Name)
		}
		// An index that holds by itself is listed only for the order in which an upsert meets it.
		index, err := def.index(u, columns)
		index.NonUnique = i >= len(uniques)
		switch {
		case index.NonUnique && (err != nil || index.Where != ""):
			return nil, refusal.Schema.Errorf(def.rule.Name, "the global index %s is partial, on an expression, or on a type that a "+
				"directory cannot hold; index a generated column instead", u.Name)
		case err == nil:
			indexes = append(indexes, index)
		case def.needsDirectory(u):
			return nil, err
		}
	}
	return indexes, nil
}

// needsDirectory is false for an index with the ID in it, or whatever places rows instead: equal values share a physical table.
func (def Definition) needsDirectory(u dialect.Unique) bool {
	return !slices.ContainsFunc(u.Parts, func(p dialect.KeyPart) bool {
		return strings.EqualFold(p.Column, def.rule.Address()) && p.Prefix == 0
	})
}

func (def Definition) resolvesConflicts() bool {
	create := def.statements[0]
	for i, t := range create.tokens {
		if t.Is("CONFLICT") && create.at(i-1).Is("ON") && create.at(i+1).IsAny("IGNORE", "REPLACE") {
			return true
		}
	}
	return false
}

func (def Definition) index(u dialect.Unique, columns []dialect.Column) (catalog.Index, error) {
	index := catalog.Index{Name: u.Name}
	var names []string
	for _, p := range u.Parts {
		i := slices.IndexFunc(columns, named(p.Column))
		if i < 0 || !global.Holds(def.dialect, columns[i].Declared) {
			return index, refusal.Schema.Errorf(def.rule.Name, "the unique index %s is on an expression, or on a type that a directory "+
				"cannot hold; index a generated column instead, "+orLocalUnique, u.Name)
		}
		c := columns[i]
		index.Parts = append(index.Parts, catalog.Part{
			Column: c.Name, Type: c.Declared, Collation: cmp.Or(p.Collation, c.Collation), Prefix: p.Prefix, Digest: u.Hashed && c.Text,
		})
		index.Columns, names = def.withColumn(index.Columns, c, columns), append(names, c.Name)
	}
	for _, s := range def.statements[1:] {
		where := slices.IndexFunc(s.tokens, func(t sqltext.Token) bool { return t.Is("WHERE") })
		if where >= 0 && strings.EqualFold(s.at(s.index).Unquoted(), u.Name) {
			index.Where, index.Columns = s.source(where+1, len(s.tokens)-1), def.withNamed(index.Columns, s.tokens[where:], columns)
		}
	}
	if strings.HasPrefix(u.Name, "sqlite_autoindex_") {
		index.Name = strings.Join(names, "_")
	}
	if def.needsDirectory(u) {
		index.Ring = 1
	}
	return index, nil
}

func (s statement) source(first, last int) string { return s.text[s.at(first).Start:s.at(last).End()] }

// withNamed adds the columns that an expression names.
func (def Definition) withNamed(list []catalog.Column, expression []sqltext.Token, columns []dialect.Column) []catalog.Column {
	for _, t := range expression {
		if i := slices.IndexFunc(columns, named(t.Unquoted())); i >= 0 && t.IsName() {
			list = def.withColumn(list, columns[i], columns)
		}
	}
	return list
}

// withColumn adds a column, after any that it is generated from.
func (def Definition) withColumn(list []catalog.Column, c dialect.Column, columns []dialect.Column) []catalog.Column {
	if slices.ContainsFunc(list, func(listed catalog.Column) bool { return listed.Name == c.Name }) {
		return list
	}
	create, column := def.statements[0], catalog.Column{Name: c.Name, Type: c.Declared, Collation: c.Collation}
	for _, item := range items(create) {
		for i := item.first + 1; i <= item.last && strings.EqualFold(create.column(item), c.Name); i = create.skip(i) {
			switch t := create.at(i); {
			case t.Is("AS"):
				end := create.skip(i + 1)
				others := slices.DeleteFunc(slices.Clone(columns), named(c.Name))
				column.Generated, list = create.source(i+1, end-1), def.withNamed(list, create.tokens[i+1:end], others)
			case t.Is("DEFAULT") && c.HasDefault:
				column.Default = create.source(i+1, create.valueEnd(i+1, item.last))
			case t.Is("UPDATE"):
				column.OnUpdate = true
			}
		}
	}
	return append(list, column)
}

// skip returns the token after token i or, if that opens parentheses, after they close.
func (s statement) skip(i int) int {
	for depth := 0; ; i++ {
		if s.at(i).Is("(") {
			depth++
		} else if s.at(i).Is(")") {
			depth--
		}
		if depth <= 0 || i >= len(s.tokens) {
			return i + 1
		}
	}
}

// valueEnd returns the last token of a column's default.
func (s statement) valueEnd(first, last int) int {
	i := s.skip(first)
	for i <= last && !s.at(i).IsAny("NOT", "NULL", "ON", "COMMENT", "CHECK", "CONSTRAINT", "PRIMARY", "UNIQUE", "COLLATE", "INVISIBLE",
		"COLUMN_FORMAT", "STORAGE") {
		i = s.skip(i)
	}
	return i - 1
}

// CheckIndex refuses a unique index on these columns if the fleet cannot give it the directory that it needs.
func CheckIndex(f *fleet.Fleet, rule catalog.Rule, columns []string) error {
	subject := "a unique index on (" + strings.Join(columns, ", ") + ")"
	byKey := rule.Parent == "" && slices.ContainsFunc(columns, func(name string) bool { return strings.EqualFold(name, rule.Key) })
	if f.OneDatabase && !byKey {
		return errSecondDatabase(rule, subject)
	}
	return nil
}

func errSecondDatabase(rule catalog.Rule, subject string) error {
	return refusal.Schema.Errorf(rule.Name, "%s needs a second database for its directory, which Config.Commit forbids; choose "+
		"sharding.Atomic, put the key in the index of a table that is placed by it alone, "+orLocalUnique, subject)
}

// place names the directories of ReadIndexes' result, and says where their entries lie.
func (x Indexer) place(ctx context.Context, t catalog.TableState, indexes []catalog.Index) ([]catalog.Index, error) {
	indexes = slices.Clone(indexes)
	for i := range indexes {
		index := &indexes[i]
		if index.Ring == 0 {
			continue
		}
		index.Parts = slices.Clone(index.Parts)
		if err := x.chooseRing(ctx, t, index); err != nil {
			return nil, err
		}
		index.Directory = directoryName(*index, t.Stem(), signature(*index), index.Parts, index.Ring)
		// Of two equal indexes the first has the directory.
		if slices.ContainsFunc(indexes[:i], func(other catalog.Index) bool { return other.Directory == index.Directory }) {
			index.Directory, index.Ring = "", 0
		}
	}
	return indexes, nil
}

// directoryName ends in a hash of what tells the directory from the table's others.
func directoryName(index catalog.Index, table string, identity ...any) string {
	const longest = 64 - len(global.DirectoryPrefix) - len("_01234567_owner")
	name := []rune(strings.ToLower(table))
	hash := crc32.ChecksumIEEE(fmt.Append(nil, append([]any{string(name)}, identity...)...))
	prefix := global.DirectoryPrefix
	if index.NonUnique {
		prefix = global.NonUniquePrefix // which is as long
	}
	return fmt.Sprintf("%s%s_%08x", prefix, string(name[:min(len(name), longest)]), hash)
}

// chooseRing spreads the entries by the key if that keeps them beside their rows, or else by their values. Without XA they stay at
// home, which can then commit first: with entries in each other's databases, two databases would each have to.
func (x Indexer) chooseRing(ctx context.Context, t catalog.TableState, index *catalog.Index) (err error) {
	f, cat := x.Fleet, x.Fleet.View.Catalog()
	var names []string
	for _, p := range index.Parts {
		names = append(names, p.Column)
	}
	if index.NonUnique && f.OneDatabase {
		return refusal.Schema.Errorf(t.Name, "the global index %s needs a second database for its directory, which Config.Commit forbids; "+
			"choose sharding.Atomic, or make it a plain index", index.Name)
	}
	if err := CheckIndex(f, t.Rule, names); err != nil {
		return err
	}
	atomic := f.NeedXA && f.Dialect.Transactions().HasXA
	key := slices.IndexFunc(index.Parts, func(p catalog.Part) bool {
		return strings.EqualFold(p.Column, t.Key) && p.Prefix == 0 && !p.Digest
	})
	beside := t.Parent == "" && !t.LegacyAtHome() && !t.Old.Astray && !t.MutableKey && len(cat.RingSizes) == 1
	switch {
	case key >= 0 && (beside || atomic && (t.Legacy == "" || t.KeyType.Kind != catalog.FoldedKey)):
		index.Ring, index.Parts[key].Key = len(cat.WritableShards()), true
	case f.OneDatabase:
		return errSecondDatabase(t.Rule, "the unique index "+index.Name)
	case atomic:
		index.Ring = len(cat.WritableShards())
		for i := 0; i < len(index.Parts) && err == nil; i++ {
			index.Parts[i].Weights, err = global.Weigh(ctx, f.Dialect, x.Home(), index.Parts[i])
		}
	}
	return err
}

// signature is equal for indexes whose directories would hold the same entries, wherever those lie.
func signature(index catalog.Index) string {
	parts := slices.Clone(index.Parts)
	for i := range parts {
		parts[i].Key, parts[i].Weights, parts[i].Held = false, catalog.Weights{}, ""
	}
	all := []any{parts, index.Where}
	for _, c := range index.Columns {
		all = append(all, c.Generated)
	}
	if index.NonUnique {
		all = append(all, index.NonUnique)
	}
	text, _ := json.Marshal(all) // of strings and numbers
	return string(text)
}
