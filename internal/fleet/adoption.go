package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
)

// Pause enters tables in the catalog as being adopted, and has every Reload wait for
// the next Update: a statement that finds its table renamed then runs under the new
// catalog. The pause is renewed until release is called, which must precede that Update.
func (v *View) Pause(ctx context.Context, adopting []catalog.Rule) (release func(), err error) {
	return v.hold(ctx, "the adoption", func(s *catalog.State, until int64) error {
		s.PausedUntil = until
		for _, rule := range adopting {
			s.EndAdoption(rule.Name)
		}
		s.Adopting = append(s.Adopting, adopting...)
		return nil
	})
}

// HalfAdopted returns the tables that an adoption renamed and did not enter in c, which is fresh from Reload.
func (v *View) HalfAdopted(ctx context.Context, c *catalog.Catalog) ([]catalog.Rule, error) {
	if len(c.Adopting) == 0 {
		return nil, nil
	}
	existing, err := v.Dialect.DDL().Tables(ctx, v.Databases[catalog.Home].Admin)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(c.Adopting), func(r catalog.Rule) bool {
		return c.Table(r.Name) != nil || existing.Find(r.LegacyName()) == ""
	}), nil
}

// ExplainHalfAdopted says how to finish the adoption of HalfAdopted's tables.
func ExplainHalfAdopted(rules []catalog.Rule) error {
	return fmt.Errorf("an adoption stopped after its rename, and no statement reaches the rows; run %s (migrations.Adopt)",
		adoptCommand(rules))
}

// adoptCommand is the command that adopts tables under these rules.
func adoptCommand(rules []catalog.Rule) string {
	var command strings.Builder
	command.WriteString("snowshard adopt")
	for _, r := range rules {
		fmt.Fprintf(&command, " %s:id=%s,period=%s", r.Name, r.ID, r.Period)
		if r.Key != "" {
			command.WriteString(",key=" + r.Key)
		}
		if r.Parent != "" {
			command.WriteString(",parent=" + r.Parent)
		}
		if r.LocalUnique {
			command.WriteString(",local_unique")
		}
	}
	return command.String()
}

// Unfinished returns what an operator must do before every statement works, or nil.
func (m *Membership) Unfinished(ctx context.Context, c *catalog.Catalog) error {
	rules, err := m.view.HalfAdopted(ctx, c)
	if len(rules) > 0 {
		err = ExplainHalfAdopted(rules)
	}
	return errors.Join(err, m.Claimed(ctx))
}
