// Package operator runs the tree that package compile makes. Each operator can run
// and can describe itself, so an explanation is the plan that would run.
//
// An operator's SQL may depend on rows that an earlier one carries, so it holds a template,
// most often a value of package physical. Describe writes that template with nothing carried yet.
package operator

import (
	"context"
	"database/sql/driver"
	"fmt"
	"math"
	"strings"

	"github.com/snowshard/snowshard/internal/txn/session"
)

// All is a number of rows that is never reached.
const All = math.MaxInt64

// Operator is a node of a plan. A tree serves one execution.
type Operator interface {
	Run(context.Context, *Env) (Result, error)
	Describe() (Description, error)
}

// Result holds the rows of a read or of a RETURNING, or else what a write did.
type Result struct {
	Rows  session.Rows
	Write driver.Result
}

// Description is an operator as Explain shows it.
type Description struct {
	// Text names the operator and says what it does. It is empty for one that only sends its Statements.
	Text string
	// Inputs run before the operator sends its own Statements.
	Inputs     []Description
	Statements []*session.Statement
}

// describer is an Operator, or another node that yields something else than a Result.
type describer interface{ Describe() (Description, error) }

func describeAll[T describer](text string, inputs ...T) (Description, error) {
	d := Description{Text: text}
	for _, input := range inputs {
		described, err := input.Describe()
		if err != nil {
			return d, err
		}
		d.Inputs = append(d.Inputs, described)
	}
	return d, nil
}

// Walk visits each operator after its inputs, which is the order in which they send.
func (d Description) Walk(visit func(Description)) {
	for _, input := range d.Inputs {
		input.Walk(visit)
	}
	visit(d)
}

// String draws the tree, with each operator's inputs and statements indented below it.
func (d Description) String() string {
	var text strings.Builder
	d.draw(&text, "")
	return text.String()
}

func (d Description) draw(text *strings.Builder, indent string) {
	if d.Text != "" {
		fmt.Fprintf(text, "%s%s\n", indent, d.Text)
		indent += "  "
	}
	for _, input := range d.Inputs {
		input.draw(text, indent)
	}
	for _, st := range d.Statements {
		fmt.Fprintf(text, "%s%s: %s\n", indent, st.Database.Name, strings.TrimSpace(st.SQL))
	}
}
