package configfile

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// field reads a node into a config. The YAML library's own decoding would quote
// values in its errors, and expand variables too late to know their lines.
type field func(*yaml.Node) error

func errorAt(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", node.Line, fmt.Sprintf(format, args...))
}

// syntaxError names the usual causes. It hides the one piece of the file that the
// library quotes: an unquoted DSN that starts with *.
func syntaxError(err error) error {
	if strings.Contains(err.Error(), "unknown anchor") {
		return errors.New("a value starts with * but names no anchor; put it in quotes")
	}
	if strings.Contains(err.Error(), "UTF-") || strings.Contains(err.Error(), "control characters") {
		return fmt.Errorf("%w; save the file as plain text in UTF-8", err)
	}
	return fmt.Errorf("%w; look for tabs, a colon without a plain space after it, text that is not YAML, or a value that needs quotes", err)
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func target(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// plainKey matches what can be shown: a mistyped line may put a DSN where a key belongs.
var plainKey = regexp.MustCompile(`^[\w-]{1,40}$`)

func mapping(fields map[string]field, required ...string) field {
	return func(node *yaml.Node) error {
		known := strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
		if node.Kind != yaml.MappingNode {
			return errorAt(node, "expected lines of the form key: value, with the keys %s", known)
		}
		set := map[string]bool{}
		for pair := range slices.Chunk(node.Content, 2) {
			key, value := pair[0], target(pair[1])
			_, repeated := set[key.Value]
			switch read := fields[key.Value]; {
			case read == nil && plainKey.MatchString(key.Value):
				return errorAt(key, "unknown key %q; the keys here are %s", key.Value, known)
			case read == nil:
				return errorAt(key, "unknown key; the keys here are %s", known)
			case repeated:
				return errorAt(key, "the key %s is given twice", key.Value)
			case !isNull(value):
				if err := read(value); err != nil {
					return err
				}
			}
			set[key.Value] = !isNull(value)
		}
		for _, key := range required {
			if !set[key] {
				return errorAt(node, "the key %s is missing, or has no value", key)
			}
		}
		return nil
	}
}

func list[T any](into *[]T, entry func(*T) field) field {
	return func(node *yaml.Node) error {
		if node.Kind != yaml.SequenceNode {
			return errorAt(node, "expected a list, as [a, b] or with a dash before each entry")
		}
		*into = make([]T, len(node.Content))
		for i, item := range node.Content {
			// Aliases of lists within lists could make a small file huge.
			if item.Kind == yaml.AliasNode && item.Alias.Kind != yaml.ScalarNode || len(node.Content) > maxEntries {
				return errorAt(item, "a list takes at most %d entries, and no alias of a whole entry", maxEntries)
			}
			if err := entry(&(*into)[i])(target(item)); err != nil {
				return err
			}
		}
		return nil
	}
}

const maxEntries = 1024

var variable = regexp.MustCompile(`\$\$\{|\$\{(\w*\})?`)

func scalar[T any](into *T, expected string, parse func(string) (T, error)) field {
	return func(node *yaml.Node) (err error) {
		value := variable.ReplaceAllStringFunc(node.Value, func(match string) string {
			if match == "$${" {
				return "${"
			}
			name := strings.Trim(match, "${}")
			value := os.Getenv(name)
			if name == "" {
				err = errorAt(node, "write a variable as ${NAME}, or ${ itself as $${")
			} else if value == "" {
				err = errorAt(node, "the environment variable %s is not set, or empty", name)
			}
			return value
		})
		if err != nil {
			return err
		}
		*into, err = parse(value)
		if err != nil || node.Kind != yaml.ScalarNode {
			return errorAt(node, "expected %s", expected)
		}
		return nil
	}
}

func text(into *string) field {
	// A block scalar, or a secret read from a file, ends in a line break.
	return scalar(into, "text; put it in quotes", func(s string) (string, error) { return strings.TrimSpace(s), nil })
}

func number(into *int) field { return scalar(into, "a whole number", strconv.Atoi) }

func duration(into *time.Duration) field {
	return scalar(into, "a duration such as 10s or 1ms", time.ParseDuration)
}

func boolean(into *bool) field {
	return choice(into, map[string]bool{"true": true, "false": false, "yes": true, "no": false, "on": true, "off": false})
}

func choice[T any](into *T, choices map[string]T) field {
	return scalar(into, "one of "+strings.Join(slices.Sorted(maps.Keys(choices)), ", "), func(s string) (T, error) {
		chosen, ok := choices[strings.ToLower(s)]
		if !ok {
			return chosen, errors.ErrUnsupported
		}
		return chosen, nil
	})
}
