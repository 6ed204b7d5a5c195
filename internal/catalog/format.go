package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// Format is the format in which a new fleet is founded. Open migrates an earlier one.
const Format = 2

// Feature names something stored that a program must understand to use the fleet.
// The names are a stored format.
type Feature string

// features are those that this program understands.
var features = []Feature{
	noPeriodFeature, noIDFeature, mutableFeature, directoryFeature, generationFeature, splitFeature, autoFeature,
	changeLogFeature, renameFeature, oldIDsFeature, nonUniqueFeature, referenceFeature,
}

// Use lists a feature, so that a program which does not know it refuses the
// catalog. Call it in the update that first needs it.
func (s *State) Use(feature Feature) {
	if !slices.Contains(s.Features, feature) {
		s.Features = append(s.Features, feature)
	}
}

func (s *State) checkFeatures() error {
	for _, feature := range s.Features {
		if !slices.Contains(features, feature) {
			return fmt.Errorf("the fleet uses the feature %q, which this program does not know; upgrade Snowshard", feature)
		}
	}
	return nil
}

func decode(format int, body []byte) (State, error) {
	s := State{Format: format}
	if format < 1 || format > Format {
		return s, fmt.Errorf("the catalog has format %d and this program reads up to format %d; upgrade Snowshard", format, Format)
	}
	// Features are judged first, since one may change the shape of the rest.
	invalid := json.Unmarshal(body, &s)
	if err := s.checkFeatures(); err != nil {
		return s, err
	}
	if invalid != nil {
		return s, fmt.Errorf("the catalog is not valid: %w", invalid)
	}
	if format == 1 {
		s.deriveRing()
	}
	s.dropOvertakenRules()
	return s, nil
}

// reencode encodes a changed state, with the keys of the stored body that this program does not know.
func reencode(format int, stored []byte, changed State) ([]byte, error) {
	unchanged, err := decode(format, stored)
	if err != nil {
		return nil, err
	}
	old, errOld := parse(stored, nil)
	known, errKnown := parse(json.Marshal(unchanged))
	next, errNext := parse(json.Marshal(changed))
	if err := cmp.Or(errOld, errKnown, errNext); err != nil {
		return nil, err
	}
	// A table takes its keys along when it is dropped.
	for _, tree := range []object{old, known} {
		tree["dropped"] = slices.Concat(list(tree["dropped"]), list(tree["tables"]))
	}
	keepUnknown(old, known, next)
	return json.Marshal(next)
}

type object = map[string]any

// parse takes the results of json.Marshal.
func parse(body []byte, err error) (tree object, _ error) {
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber() // a float64 would round an ID
	err = decoder.Decode(&tree)
	return tree, err
}

func list(value any) []any {
	entries, _ := value.([]any)
	return entries
}

// keepUnknown copies into next, at every depth, the keys that old has and known,
// which is old as this program would write it, lacks. Entries of lists are matched by name.
func keepUnknown(old, known, next any) {
	switch next := next.(type) {
	case object:
		old, _ := old.(object)
		known, _ := known.(object)
		for key, value := range old {
			_, isKnown := known[key]
			if _, isSet := next[key]; isKnown || isSet {
				keepUnknown(value, known[key], next[key])
			} else {
				next[key] = value
			}
		}
	case []any:
		olds, knowns := byName(old), byName(known)
		for name, entry := range byName(next) {
			keepUnknown(olds[name], knowns[name], entry)
		}
	}
}

func byName(entries any) object {
	named := object{}
	for _, entry := range list(entries) {
		fields, _ := entry.(object)
		if name, ok := fields["name"].(string); ok {
			named[name] = fields
		}
	}
	return named
}
