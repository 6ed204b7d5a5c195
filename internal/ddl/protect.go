package ddl

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Evaluate returns the value that an expression has in the user's session at home.
type Evaluate func(expression classify.Tokens) (string, error)

// Protect refuses any statement but a read that names a physical table or one of the library's own, and the drop of one
// of the fleet's databases. Such a statement would bypass routing and the unique indexes, or take away what the fleet
// depends on. A read costs nothing, and an everyday write one search of its text.
func Protect(ctx context.Context, f *fleet.Fleet, text string, verb classify.Verb, evaluate Evaluate) error {
	if verb == classify.Read || verb == classify.Write && !mayNameProtected(f.View.Catalog(), text) {
		return nil
	}
	for i, s := range classify.Split(f.Dialect.Syntax, text) {
		if err := protect(ctx, f, s); err != nil {
			return err
		}
		// The body of a routine runs later, when its variables have other values.
		expression := s.Dynamic()
		if len(expression) == 0 || len(expression) == 1 && expression[0].Kind == sqltext.String || s.IsDDL() {
			continue
		}
		if i > 0 {
			return refusal.Session.Errorf("", "the statements before it could change the SQL that this text prepares; send it alone")
		}
		dynamic, err := evaluate(expression)
		if err == nil {
			err = protectText(ctx, f, dynamic)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func protectText(ctx context.Context, f *fleet.Fleet, text string) error {
	for _, s := range classify.Split(f.Dialect.Syntax, text) {
		if err := protect(ctx, f, s); err != nil {
			return err
		}
	}
	return nil
}

const forARepair = "for a repair, use sharding.WithDatabase"

func protect(ctx context.Context, f *fleet.Fleet, s classify.Statement) error {
	if s.OnlyReads() {
		return nil
	}
	for schema, name := range s.Tables() {
		if catalog.Reserved(name) {
			return refusal.Fleet.Errorf("", "%s is one of the library's own tables, which only a read may name; leave it out. "+
				"To reset a schema, drop the tables that migrations.DB lists, and "+forARepair, name)
		}
		if t := ownerOf(f.View.Catalog(), name); t != nil {
			if err := unlessForeign(ctx, f, schema, refusal.Fleet.Errorf(t.Name, "%s is a physical table of %s, which only a read may name; "+
				"name %s instead. Drop old periods with migrations.Prune, and "+forARepair, name, t.Name, t.Name)); err != nil {
				return err
			}
		}
	}
	for schema, drops := range s.Databases() {
		if !drops {
			continue
		}
		if err := unlessForeign(ctx, f, schema, refusal.Fleet.Errorf("", "%s is home or another database of the fleet; "+
			"drop the tables that migrations.DB lists, or every database of the fleet on a direct connection", schema)); err != nil {
			return err
		}
	}
	return cmp.Or(checkTemporary(f.View.Catalog(), s), protectLiterals(ctx, f, s))
}

// protectLiterals takes each string of a statement with dynamic SQL for SQL, since a routine may keep it in a variable first.
func protectLiterals(ctx context.Context, f *fleet.Fleet, s classify.Statement) error {
	literals := s.Dynamic()
	if literals != nil && s.IsDDL() {
		literals = s.Tokens
	}
	for _, t := range literals {
		if t.Kind != sqltext.String {
			continue
		}
		if err := protectText(ctx, f, f.Dialect.Value(t)); err != nil {
			return err
		}
	}
	return nil
}

// unlessForeign returns a refusal if a schema on home's server is one of the fleet's databases.
// The schema itself says so, since two DSNs can name one server in different ways.
func unlessForeign(ctx context.Context, f *fleet.Fleet, schema string, refused error) error {
	if schema == "" || strings.EqualFold(schema, f.Dialect.Schema) {
		return refused
	}
	cat, name := f.View.Catalog(), ""
	query := "SELECT name FROM " + sqltext.Quote(schema) + ".snowshard_identity WHERE fleet = ?"
	switch err := f.Databases[catalog.Home].Admin.QueryRowContext(ctx, query, cat.Fleet).Scan(&name); {
	case errors.Is(err, sql.ErrNoRows), dialect.IsUnknownSchema(err), dialect.IsMissingTable(err), dialect.IsDenied(err):
		return nil
	case err != nil:
		return err
	}
	if i := cat.Index(name); i < 0 || cat.Retired(i) {
		return nil
	}
	return refused
}

// ownerOf returns the logical table of which name is a physical table, in any generation, or will be in a coming period.
func ownerOf(cat *catalog.Catalog, name string) *catalog.Table {
	cut := strings.LastIndexByte(name, '_')
	t := cat.ByStem(name[:max(cut, 0)])
	if t == nil {
		return nil
	}
	suffix, first := catalog.InGeneration(strings.ToLower(name[cut+1:]), 0), t.Period.Suffix(t.StartOf(t.First))
	later := len(suffix) == len(first) && suffix > first && strings.Trim(suffix, "0123456789") == ""
	if suffix == first || later || suffix == "legacy" && t.Legacy != "" {
		return t
	}
	return nil
}

// mayNameProtected looks at each underscore of a text, and allocates nothing.
func mayNameProtected(cat *catalog.Catalog, text string) bool {
	for at := 0; ; {
		i := strings.IndexByte(text[at:], '_')
		if i < 0 {
			return false
		}
		at += i + 1
		if catalog.Reserved(text[max(at-len(catalog.ReservedPrefix), 0):]) {
			return true
		}
		before, after := text[:at-1], text[at:min(at+3, len(text))]
		suffix := after != "" && '0' <= after[0] && after[0] <= '9' || strings.EqualFold(after, "all") || strings.EqualFold(after, "leg")
		if suffix && slices.ContainsFunc(cat.Tables, func(t catalog.TableState) bool {
			return strings.EqualFold(before[max(len(before)-len(t.Stem()), 0):], t.Stem())
		}) {
			return true
		}
	}
}
