package physical

import (
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Scratch is the user's write on the general path, with scratch tables in the place of its sharded targets.
type Scratch struct {
	Fragment
	Tables map[*plan.Source]*operator.ScratchTable
	// Probe is an INSERT's Text without its upsert clause.
	Text, Probe splice.Part
}

// Statement implements operator.ScratchText.
func (s Scratch) Statement(host *fleet.Database, probe bool) (*session.Statement, error) {
	text, database := s.Text, s.Base.Catalog.Index(host.Name)
	if probe {
		text = s.Probe
	}
	s.Inputs = s.Inputs.Clone()
	for source, t := range s.Tables {
		s.Inputs.Scratch[source] = t.Name
		if probe {
			s.Inputs.Scratch[source] = t.Probe
		}
	}
	st, err := s.Address(database, s.Splicer().Write(splice.Site{Database: database}, text.Write))
	if err != nil {
		return nil, err
	}
	// Only home has what the user's own statements have left on a connection.
	st.Writes, st.Verbatim, st.Keep, st.Locks = true, st.Verbatim && database == catalog.Home, false, false
	for source := range s.Tables {
		if source.Logical != nil {
			st.Tables = append(st.Tables, source.Logical.At(s.Base.Present(source.Logical)))
		}
	}
	return st, nil
}
