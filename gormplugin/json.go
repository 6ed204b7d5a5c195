package gormplugin

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"
)

// warnOfJSON tells of the fields from which encoding/json would send an ID as a number that JavaScript rounds.
func (p *plugin) warnOfJSON(db *gorm.DB, targets []target) {
	if layout, known := p.layout(); known && layout.FitsJavaScript() {
		return
	}
	var names []string
	for _, t := range targets {
		for _, f := range p.idFields(t.stmt.Schema) {
			if name := f.Schema.Name + "." + f.Name; isJSONNumber(f) && !isJoinTable(f.Schema) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	if len(names) > 0 {
		db.Logger.Warn(db.Statement.Context, "gormplugin: JSON sends %s as numbers, and JavaScript rounds IDs above 2^53 to those of "+
			`other rows; give the fields the type idgen.ID or the tag json:",string", or use the layout idgen.Compact() from the first ID`,
			strings.Join(names, ", "))
	}
}

// idFields are a struct's ID and parent, and the foreign keys by which its associations refer to an ID.
func (p *plugin) idFields(s *schema.Schema) (fields []*schema.Field) {
	if s == nil {
		return nil
	}
	if id, isID := p.address(s); isID {
		fields = append(fields, id)
	}
	tags, _ := parseTags(s) // target has reported any error
	fields = append(fields, tags.parent)
	r := &s.Relationships
	for _, rel := range slices.Concat(r.HasOne, r.HasMany, r.BelongsTo) {
		for _, ref := range rel.References {
			if ref.PrimaryKey == nil {
				continue
			}
			if id, isID := p.address(ref.PrimaryKey.Schema); isID && id == ref.PrimaryKey {
				fields = append(fields, ref.ForeignKey)
			}
		}
	}
	return slices.DeleteFunc(fields, func(f *schema.Field) bool { return f == nil })
}

func isJSONNumber(f *schema.Field) bool {
	t, tag := f.IndirectFieldType, f.Tag.Get("json")
	if pointer := reflect.PointerTo(t); tag == "-" ||
		pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return false
	}
	// A struct such as sql.NullInt64 shows its number, whatever the tag says.
	return t.Kind() == reflect.Struct || t.Kind() != reflect.String && !slices.Contains(strings.Split(tag, ",")[1:], "string")
}
