// Package physical holds the statements of a compiled plan, and writes them for the physical tables when they are sent.
// That cannot happen sooner: in "WHERE id IN (SELECT order_id FROM items)" the subquery's rows decide which tables are read.
//
// Its types are the leaves of a tree of operators. They are plain values that choose no strategy and ask no server.
// A Single is one statement, a Fanout has some for each database, and a Stream is a Fanout whose rows are merged in order.
package physical

import (
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Execution is what all statements of one execution of a plan share.
type Execution struct {
	// Base is the router for no inputs, and Splicing a splicer with no router.
	Base     route.Router
	Splicing splice.Splicer
	// Flags is a statement with no text.
	Flags session.Statement
	// InOneStep is set if a database's tables must always share one statement, for the sake of their snapshot.
	InOneStep bool
	operator.Members
}

// RouterFor returns the same one each time, with the answers that it remembers, unless rows still to be read can change them.
func (e *Execution) RouterFor(inputs route.Inputs) *route.Router {
	base := &e.Base
	if inputs.None() && base.Confined == nil && base.Displaced == nil {
		return base
	}
	return &route.Router{
		Plan: base.Plan, Catalog: base.Catalog, Args: base.Args, Now: base.Now, Inputs: inputs,
		Confined: base.Confined, Displaced: base.Displaced,
	}
}

// Address makes spliced SQL a read in a database.
func (e *Execution) Address(database int, sql splice.SQL) (*session.Statement, error) {
	d, err := e.Member(database)
	if err != nil {
		return nil, err
	}
	if most := e.Splicing.Dialect.MaxParams(); len(sql.Args) > most {
		return nil, e.Base.Plan.Refusef(refusal.Size, "its placeholders come to %d, and a server takes %d; pass fewer values",
			len(sql.Args), most)
	}
	st := e.Flags
	st.Database, st.SQL, st.Args, st.Tables, st.Carried, st.Keep = d, sql.Text, sql.Args, sql.Tables, sql.Carried, st.Keep && !sql.Once
	return &st, nil
}

// Fragment is a query block with the parts of it that are read first.
type Fragment struct {
	*Execution
	Scope *plan.Scope
	// Group is the anchor, by whose physical tables the scope is partitioned, and the tables co-located with it.
	Group  []*plan.Source
	Inputs route.Inputs
}

// Router routes with the inputs that are loaded so far, which while compiling is none.
func (f Fragment) Router() *route.Router { return f.RouterFor(f.Inputs) }

// Splicer is likewise for the present moment.
func (f Fragment) Splicer() *splice.Splicer {
	s := f.Splicing
	s.Router = f.Router()
	return s.For(f.Scope)
}

// Single is one statement for one database.
type Single struct {
	Fragment
	Database int
	Text     splice.Part
	// Local are tables of that database that are read in place, unless their rows have been carried after all.
	Local map[*plan.Source]*carry.Table
	// Writes is set if it changes rows.
	Writes bool
}

// Write implements operator.Template.
func (s Single) Write() (*session.Statement, error) {
	for source, table := range s.Local {
		if table.Loaded() {
			s.Inputs = s.Inputs.Clone()
			s.Inputs.Sources[source] = table
		}
	}
	st, err := s.Address(s.Database, s.Splicer().Write(splice.Site{Database: s.Database}, s.Text.Write))
	if err == nil {
		st.Writes = s.Writes
	}
	return st, err
}

// Size is about what a statement takes on the wire.
func Size(sql string, args []driver.NamedValue) int {
	size := len(sql)
	for _, arg := range args {
		switch v := arg.Value.(type) {
		case string:
			size += len(v)
		case []byte:
			size += len(v)
		}
	}
	return size + 10*len(args)
}
