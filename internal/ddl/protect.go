package ddl

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Protect refuses SQL for home that would change one of the library's own tables, or drop
// or rename a physical table. Tools that reset a database do so to every table that they
// find. Defines is set if the text holds DDL. Other text costs one search and no allocation.
func Protect(d dialect.Dialect, cat *catalog.Catalog, text string, defines bool) error {
	if !defines && !mentionsReserved(text) {
		return nil
	}
	for _, one := range classify.Split(d.Syntax, text) {
		s := read(d, one.Text)
		if own := s.harmedOwnTable(); own != "" {
			return refusal.Fleet.Errorf("", "%s is one of the library's own tables, and the fleet depends on it; leave it out. "+
				"To reset a schema, drop the tables that migrations.DB lists; for a repair, use sharding.WithDatabase", own)
		}
		if s.dropsSchema(d.Schema) {
			return refusal.Fleet.Errorf("", "%s is home, and holds the library's own tables; drop the tables that migrations.DB lists, "+
				"or every database of the fleet on a direct connection", d.Schema)
		}
		if s.verb != dropTable && s.verb != renameTable {
			continue
		}
		for _, r := range s.tables {
			if name := s.table(d, r); cat.Logical(name) != nil {
				return refusal.Fleet.Errorf("", "%s is a physical table of %s; drop that through migrations.DB, "+
					"or its old periods with migrations.Prune",
					name, cat.Logical(name).Name)
			}
		}
	}
	return nil
}

func (s statement) dropsSchema(name string) bool {
	return s.at(0).Is("DROP") && s.at(1).IsAny("DATABASE", "SCHEMA") && strings.EqualFold(s.at(len(s.tokens)-1).Unquoted(), name)
}

func mentionsReserved(text string) bool {
	const before = len(catalog.ReservedPrefix) - 1 // the prefix ends in its only underscore
	for at := before; at < len(text); at++ {
		i := strings.IndexByte(text[at:], '_')
		if i < 0 {
			break
		}
		if at += i; catalog.Reserved(text[at-before:]) {
			return true
		}
	}
	return false
}

// harmedOwnTable names a table of the library's that the statement would change, or nothing.
func (s statement) harmedOwnTable() string {
	verb, targets := s.writeTargets()
	switch {
	case s.verb == createTable && !s.at(2).Is("REPLACE"), s.at(0).IsAny("ANALYZE", "OPTIMIZE"):
		return ""
	case s.verb != other:
		for _, r := range s.tables {
			targets = append(targets, s.at(r.last).Unquoted())
		}
	case verb.IsAny("INSERT", "UPDATE"):
		// A store of IDs may have been given Cluster.DB.
		targets = slices.DeleteFunc(targets, func(name string) bool { return strings.HasPrefix(name, catalog.ReservedPrefix+"id_") })
	}
	if i := slices.IndexFunc(targets, catalog.Reserved); i >= 0 {
		return targets[i]
	}
	return ""
}

// writeTargets returns the verb of a statement that writes rows, and the names that follow
// it up to its values or conditions, without subqueries and the names of schemas.
func (s statement) writeTargets() (verb sqltext.Token, names []string) {
	verbs := []string{"INSERT", "REPLACE", "UPDATE", "DELETE"}
	if !s.at(0).Is("WITH") && !s.at(0).IsAny(verbs...) {
		return verb, nil
	}
	depth, joining := 0, false // joining is set within a join's condition
	for i, t := range s.tokens {
		switch {
		case t.Is("("):
			depth++
		case t.Is(")"):
			depth--
		case depth > 0:
		case t.IsAny("SELECT", "VALUES", "VALUE", "SET", "WHERE", "TABLE", "ORDER", "RETURNING"):
			return verb, names
		case t.IsAny("ON", "JOIN", "STRAIGHT_JOIN", ","):
			joining = t.Is("ON")
		case joining:
		case verb.Text == "" && t.IsAny(verbs...):
			verb = t
		case verb.Text != "" && s.names(i) && !s.at(i+1).Is("."):
			names = append(names, t.Unquoted())
		}
	}
	return verb, names
}
