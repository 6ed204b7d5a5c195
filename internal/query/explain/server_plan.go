package explain

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// serverPlan is a server's EXPLAIN, with the rows that are alike folded into one.
type serverPlan []step

// step is one or more rows of it.
type step struct {
	// access says how a table is read, and notes is the server's Extra.
	access, notes string
	// likeness is both without what differs between physical tables: their suffixes, and the numbers of a union's parts.
	likeness string
	// rows adds up the estimates, of which SQLite has none.
	rows, count int
}

var numbering = regexp.MustCompile(`_(\d\w*|all|legacy)\b\w*|(<\w+?|subquery-|SUBQUERY )[\d,.]+`)

// readPlan takes the results of an Ask. A statement on a table that is yet to be made, as a scratch table is, has no plan.
func readPlan(columns []string, rows [][]string, err error) (plan serverPlan) {
	if err != nil {
		return serverPlan{{access: "no plan: " + err.Error(), likeness: "none", count: 1}}
	}
	for _, row := range rows {
		s := step{count: 1}
		for i, column := range columns {
			switch value := row[i]; {
			case value == "":
			case column == "table", column == "type", column == "key":
				s.access += " " + column + "=" + value
			case column == "detail":
				s.access = value
			case column == "Extra":
				s.notes = " Extra=" + value
			case column == "rows":
				s.rows, _ = strconv.Atoi(value) // or else it shows none
			}
		}
		s.likeness = numbering.ReplaceAllString(s.access+s.notes, "")
		plan = plan.with(s)
	}
	return plan
}

// with folds more steps into a plan.
func (p serverPlan) with(steps ...step) serverPlan {
	for _, s := range steps {
		if i := slices.IndexFunc(p, s.alike); i >= 0 {
			p[i].rows, p[i].count = p[i].rows+s.rows, p[i].count+s.count
		} else {
			p = append(p, s)
		}
	}
	return p
}

func (p serverPlan) alike(other serverPlan) bool { return slices.EqualFunc(p, other, step.alike) }

func (s step) alike(other step) bool { return s.likeness == other.likeness }

func (s step) String() string {
	text := s.access
	if s.rows > 0 {
		text += fmt.Sprint(" rows=", s.rows)
	}
	if text += s.notes; s.count > 1 {
		text += fmt.Sprintf(" (%d alike)", s.count)
	}
	return strings.TrimSpace(text)
}
