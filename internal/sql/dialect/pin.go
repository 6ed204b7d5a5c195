package dialect

import (
	"slices"
	"strings"
)

// Some SETs leave the value to the server: DEFAULT is its global, SYSTEM its machine's time zone, and CHARACTER SET takes
// the database's collation. Repeated on each database, they could give each another. A pin is a SET of home's values.

// systemOffsets is zoneOffsets for the zone SYSTEM.
const systemOffsets = "CONCAT_WS(',', CONVERT_TZ('2025-01-15', '+00:00', 'SYSTEM'), CONVERT_TZ('2025-03-20', '+00:00', 'SYSTEM'), " +
	"CONVERT_TZ('2025-07-15', '+00:00', 'SYSTEM'))"

// pinned lists the variables that must be alike in all databases, and that a routed SET can change.
func (d product) pinned() []string {
	names := append([]string{"time_zone", "character_set_client", "character_set_results"}, aligned...)
	return slices.DeleteFunc(names, func(name string) bool { return !d.hasVariable(name) })
}

// PinQuery reads from a session the one value that Pin takes.
func PinQuery(d Dialect) string {
	expressions := []string{systemOffsets}
	for _, name := range d.product().pinned() {
		expressions = append(expressions, asText(name))
	}
	return "SELECT " + asList(expressions) + " LIMIT 1"
}

// Pin returns the SET that gives any session the variables of the one that answered PinQuery.
// It fails on a server where the zone SYSTEM would be another.
func Pin(d Dialect, answer string) string {
	offsets, list, _ := strings.Cut(answer, "|")
	names := d.product().pinned()
	v := readList(names, list)
	items := v.assignments(names)
	if v["time_zone"] == "SYSTEM" {
		items[0] = "SESSION time_zone = IF(" + systemOffsets + " = '" + offsets + "', 'SYSTEM', " +
			"'SYSTEM differs from home; SET time_zone to an offset or a name')"
	}
	return "SET " + strings.Join(items, ", ")
}
