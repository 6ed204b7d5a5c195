// Package explain draws the answer to EXPLAIN and EXPLAIN ANALYZE: the tree of operators, with the servers' own plans under its leaves.
// A plan that several statements share stands once, after the last of them:
//
//	Concatenate in any order
//	  db0: SELECT id FROM `orders_202601` AS `orders` WHERE note = 'x'
//	  db1: SELECT id FROM `orders_202601` AS `orders` WHERE note = 'x'
//	    -> table=orders type=ALL rows=2400 Extra=Using where (2 alike)
package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Ask returns the rows of a server's EXPLAIN for a statement, as text.
type Ask func(*session.Statement) (columns []string, rows [][]string, err error)

// Plan draws what would run.
func Plan(tree operator.Description, ask Ask) string {
	d := drawing{ask: ask}
	d.operator(unmeasured(tree), "")
	return d.String()
}

// Analysis draws what has run, with the rows and the time of each part.
func Analysis(profile *operator.Profile, ask Ask) string {
	d := drawing{ask: ask, measured: true}
	d.operator(profile, "")
	return d.String()
}

func unmeasured(d operator.Description) *operator.Profile {
	p := &operator.Profile{Text: d.Text}
	for _, input := range d.Inputs {
		p.Inputs = append(p.Inputs, unmeasured(input))
	}
	for _, st := range d.Statements {
		p.Inputs = append(p.Inputs, &operator.Profile{Statement: st})
	}
	return p
}

type drawing struct {
	strings.Builder
	ask      Ask
	measured bool
}

func (d *drawing) line(indent, text string, p *operator.Profile) {
	if d.measured {
		text += fmt.Sprintf("  (actual rows=%d time=%v)", p.Rows, p.Time.Round(time.Microsecond))
	}
	fmt.Fprintf(d, "%s%s\n", indent, text)
}

func (d *drawing) operator(p *operator.Profile, indent string) {
	if p.Text != "" {
		d.line(indent, p.Text, p)
		indent += "  "
	}
	var leaves []*operator.Profile
	for _, input := range flattened(p.Inputs) {
		if input.Statement != nil {
			leaves = append(leaves, input)
			continue
		}
		d.leaves(leaves, indent)
		leaves = nil
		d.operator(input, indent)
	}
	d.leaves(leaves, indent)
}

// flattened puts the inputs of an operator that only sends statements in its place.
func flattened(inputs []*operator.Profile) (flat []*operator.Profile) {
	for _, p := range inputs {
		if p.Text == "" && p.Statement == nil {
			flat = append(flat, flattened(p.Inputs)...)
		} else {
			flat = append(flat, p)
		}
	}
	return flat
}

// leaves draws statements that follow each other, with those of one plan together.
func (d *drawing) leaves(leaves []*operator.Profile, indent string) {
	type group struct {
		plan   serverPlan
		leaves []*operator.Profile
	}
	var groups []group
	if d.measured { // they began in any order
		slices.SortStableFunc(leaves, func(a, b *operator.Profile) int {
			return strings.Compare(a.Statement.Database.Name, b.Statement.Database.Name)
		})
	}
	for _, leaf := range leaves {
		plan := readPlan(d.ask(leaf.Statement))
		i := slices.IndexFunc(groups, func(g group) bool { return g.plan.alike(plan) })
		if i < 0 {
			i, groups = len(groups), append(groups, group{})
		}
		groups[i] = group{groups[i].plan.with(plan...), append(groups[i].leaves, leaf)}
	}
	for _, g := range groups {
		for _, leaf := range g.leaves {
			d.line(indent, leaf.Statement.Database.Name+": "+strings.TrimSpace(leaf.Statement.SQL), leaf)
		}
		for _, s := range g.plan {
			fmt.Fprintf(d, "%s  -> %s\n", indent, s)
		}
	}
}
