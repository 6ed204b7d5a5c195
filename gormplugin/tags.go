package gormplugin

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/catalog"
)

// tags is what the snowflake tags of one struct say.
type tags struct {
	id, key, parent *schema.Field
	period          string
	unsharded       bool
	localUnique     bool
	// mutable lists the roles, key or parent, that have that option.
	mutable []string
	// global are the fields whose indexes are global.
	global []*schema.Field
	// reference is set if every database has a copy of the table.
	reference bool
}

func parseTags(s *schema.Schema) (tags, error) {
	var t tags
	if isJoinTable(s) {
		return t, nil
	}
	for _, f := range s.Fields {
		if f.DBName != "" && s.FieldsByDBName[f.DBName] != f {
			continue // shadowed by a field of the outer struct
		}
		if err := t.add(f); err != nil {
			return t, fieldError(f, err)
		}
	}
	if t.reference && t.id != nil && !t.unsharded {
		return t, fieldError(t.id, errors.New(`it shards a table that is tagged reference; write snowflake:"pk,reference"`))
	}
	serial := s.PrioritizedPrimaryField
	for _, f := range []*schema.Field{t.key, t.parent} {
		switch {
		case f == nil:
		case t.reference:
			return t, fieldError(f, errors.New("it steers the shard, but a reference table is in every database; remove one of the two tags"))
		case t.id == nil && t.key != nil && t.parent != nil:
			return t, fieldError(f, errors.New(`a model with no ID is placed by one column; `+
				`keep either key or parent, or tag the primary key snowflake:"pk"`))
		case t.id == nil && serial != nil && serial != f && serial.AutoIncrement:
			return t, fieldError(f, fmt.Errorf(`it steers the ID, but no field is the ID, and each database would number %s on its own; `+
				`tag the primary key snowflake:"pk"`, serial.Name))
		case t.id == nil && t.mutable != nil:
			return t, fieldError(f, errors.New(`with no ID a row must lie where this column leads, so it cannot be mutable; `+
				`add an ID tagged snowflake:"pk", or delete a row and create it anew`))
		case t.unsharded:
			return t, fieldError(f, fmt.Errorf("it steers the shard, but %s is tagged unsharded; remove one of the two", t.id.Name))
		}
	}
	return t, nil
}

// address is the field whose value names a row's table, or nil if there are no tags.
func (t tags) address() *schema.Field { return cmp.Or(t.id, t.key, t.parent) }

// sharded reports whether the tags declare a sharded table.
func (t tags) sharded() bool { return t.address() != nil && !t.unsharded }

// isJoinTable recognises the struct that GORM generates for a many2many
// relation: it has a name but its type has none. Its fields copy their tags
// from the two primary keys.
func isJoinTable(s *schema.Schema) bool { return s.ModelType.Name() == "" && s.Name != "" }

func (t *tags) add(f *schema.Field) error {
	tag, ok := f.Tag.Lookup("snowflake")
	if !ok {
		if strings.Contains(string(f.Tag), "snowflake:") {
			return errors.New(`its snowflake tag is malformed; write it as snowflake:"pk", apart from the gorm tag`)
		}
		return nil
	}
	words := strings.Split(strings.ReplaceAll(tag, " ", ""), ",")
	role, options := words[0], words[1:]
	if role == "global" && len(options) == 0 {
		t.global = append(t.global, f)
		return nil
	}
	if role == "reference" && len(options) == 0 {
		return t.setReference(f)
	}
	holder := map[string]**schema.Field{"pk": &t.id, "key": &t.key, "parent": &t.parent}[role]
	switch {
	case holder == nil:
		return fmt.Errorf("the tag snowflake:%q is unknown; start it with pk, key or parent, or write global or reference alone", tag)
	case *holder != nil:
		return fmt.Errorf("%s is tagged %s already; a model has one", (*holder).Name, role)
	case f.DBName == "" || !f.Creatable:
		return errors.New("GORM does not write it on Create; move the snowflake tag to a column, or let GORM write this one")
	case role != "pk" && len(options) > 0 && !slices.Equal(options, []string{"mutable"}):
		return fmt.Errorf("%s takes only the option mutable; put others after pk", role)
	case role == "pk" && !holdsID(f), role == "parent" && !holdsID(f) && f.FieldType != reflect.TypeFor[sql.NullInt64]():
		return errNoRoom(f)
	case role == "pk" && !f.PrimaryKey:
		return errors.New(`it is tagged pk but is not GORM's primary key; add gorm:"primaryKey"`)
	}
	*holder = f
	if role != "pk" && len(options) > 0 {
		t.mutable = append(t.mutable, role)
		return nil
	}
	return t.setOptions(options)
}

func (t *tags) setReference(f *schema.Field) error {
	t.reference = true
	if !f.PrimaryKey {
		return errors.New(`it is tagged reference but is not GORM's primary key; move the tag there`)
	}
	return nil
}

func (t *tags) setOptions(options []string) error {
	for _, option := range options {
		switch option {
		case "unsharded":
			t.unsharded = true
		case "reference":
			t.unsharded, t.reference = true, true
		case "localunique":
			t.localUnique = true
		case "period=auto", "period=day", "period=month", "period=year", "period=none":
			if t.period != "" {
				return errors.New("its tag gives two periods; keep one")
			}
			t.period = strings.TrimPrefix(option, "period=")
		default:
			return fmt.Errorf("the option %q is unknown; use period=auto, period=day, period=month, period=year, period=none, "+
				"unsharded, reference or localunique", option)
		}
	}
	if t.unsharded && (t.period != "" || t.localUnique) {
		return errors.New("an unsharded table has no periods and no local indexes; remove unsharded or the other options")
	}
	return nil
}

func holdsID(f *schema.Field) bool {
	typ := f.FieldType
	if typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	switch typ.Kind() {
	case reflect.Int, reflect.Int64, reflect.Uint, reflect.Uint64:
		return typ.Bits() == 64 && (f.Size == 0 || f.Size >= 64)
	}
	return false
}

func errNoRoom(f *schema.Field) error {
	return fmt.Errorf("a %s of size %d cannot hold a 64-bit ID; use idgen.ID, int64, uint64 or a pointer to one, with no smaller size",
		f.FieldType, f.Size)
}

func fieldError(f *schema.Field, err error) error {
	return fmt.Errorf("gormplugin: %s.%s: %w", f.Schema.Name, f.Name, err)
}

// rule is the tags' rule for a table of this name.
func (t tags) rule(table string) catalog.Rule {
	name := func(f *schema.Field) string {
		if f == nil {
			return ""
		}
		return f.DBName
	}
	return catalog.Rule{
		Name: table, ID: name(t.id), Key: name(t.key), Parent: name(t.parent), Period: catalog.Period(t.period),
		LocalUnique: t.localUnique, NoID: t.id == nil,
		MutableKey: slices.Contains(t.mutable, "key"), MutableParent: slices.Contains(t.mutable, "parent"),
	}.WithDefaults()
}
