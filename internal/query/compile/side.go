package compile

import (
	"math"
	"slices"

	"github.com/snowshard/snowshard/internal/query/carry"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/physical"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// side is a table of a join that is read on its own: with its own conditions, only the
// columns that are used, and narrowed to the join values of the sides before it.
type side struct {
	source *plan.Source
	table  *carry.Table
	stream stream
}

// sides puts tables in the order that lets the most selective narrow the others, and adds
// those semijoins to the inputs. The driver, if there is one, is read up to a limit.
func (f *fragment) sides(tables []*plan.Source, driver *plan.Source) ([]*side, error) {
	f.inputs = f.inputs.Clone()
	var sides []*side
	for tables = slices.Clone(tables); len(tables) > 0; {
		best, bestRank := 0, math.MaxInt
		for i, source := range tables {
			if rank := f.rank(source, tables, sides, driver); rank < bestRank {
				best, bestRank = i, rank
			}
		}
		source := tables[best]
		f.inputs.Semijoins[source] = f.semijoins(source, sides, driver)
		s, err := f.side(source)
		if err != nil {
			return nil, err
		}
		sides, tables = append(sides, s), slices.Delete(tables, best, best+1)
	}
	return sides, nil
}

// rank is lower for a table that is likely to have few rows that matter.
func (f *fragment) rank(source *plan.Source, unread []*plan.Source, read []*side, driver *plan.Source) int {
	joins := func(other *plan.Source) bool {
		toSource := func(e plan.Equality) bool { return f.c.plan.Origin(e.Other).Source == source }
		return other.Logical != nil && (driver == nil || other == driver) && slices.ContainsFunc(other.Equalities, toSource)
	}
	ranks := []bool{
		source != driver && source.Picked() && (driver == nil || joins(driver)),
		source != driver && source.Unsharded && slices.ContainsFunc(source.Pushable, isEquality) && slices.ContainsFunc(unread, joins),
		source == driver,
		len(f.semijoins(source, read, driver)) > 0,
		source.Logical != nil && len(source.Pushable) > 0,
		len(source.Pushable) > 0,
		source.Logical != nil,
		true,
	}
	return slices.Index(ranks, true)
}

// isEquality reports whether a condition names the values of a column.
func isEquality(e *parse.Expr) bool {
	return e.Kind == parse.Compare && e.Name == "=" || e.Kind == parse.In && !e.Negated
}

// semijoins are the equalities of a table with rows that have been read, and are worth narrowing it by.
func (f *fragment) semijoins(source *plan.Source, read []*side, driver *plan.Source) (semijoins []route.Semijoin) {
	if f.c.in.General {
		return nil
	}
	for _, equality := range source.Equalities {
		from, index, other := f.carriedColumn(equality.Other, read)
		own := source.Field(equality.Column)
		if from == nil || index < 0 || own == nil || from.Columns[index].Seed != "" {
			continue
		}
		// All of another table's values rule out little, except of a table that would be locked or carried for nothing.
		restricted := other == nil || other == driver || len(other.Pushable)+len(other.Implied)+len(f.inputs.Semijoins[other]) > 0
		theirs := from.Columns[index].Type
		integers := own.Type.Integer() && theirs.Integer()
		if (restricted || source.Unsharded || f.c.locks()) && (integers || f.c.dialect.Types().ComparesAlike(own.Type, theirs)) {
			semijoins = append(semijoins, route.Semijoin{Column: own.Name, From: from, Index: index, Integers: integers})
		}
	}
	return semijoins
}

// carriedColumn finds a column among the rows that have been read. The source is nil if they are a query's.
func (f *fragment) carriedColumn(r plan.Ref, read []*side) (from *carry.Table, index int, source *plan.Source) {
	for ; r.Source != nil; r = f.c.plan.Inner(r) {
		if result := f.inputs.Queries[r.Source.Derived]; result.Table != nil {
			index = slices.Index(r.Source.Fields, r.Field())
			if index < 0 || index >= len(result.Constants) || result.Constants[index] != nil {
				break
			}
			return result.Table, index, nil
		}
		if i := slices.IndexFunc(read, func(s *side) bool { return s.source == r.Source }); i >= 0 && r.Field() != nil {
			from = read[i].table
			return from, slices.IndexFunc(from.Columns, func(c dialect.Carried) bool { return c.Name == r.Field().Name }), r.Source
		}
	}
	return nil, 0, nil
}

// tableStream reads one table of the fragment, with its own conditions. It has no items yet.
func (f *fragment) tableStream(source *plan.Source) stream {
	return stream{c: f.c, Stream: &physical.Stream{
		Reach: physical.Reach{Fragment: f.physical(), Table: source},
		Head:  splice.Literal("SELECT"), From: splice.From{Source: source},
	}}
}

func (f *fragment) side(source *plan.Source) (*side, error) {
	c := f.c
	own := &fragment{c: c, scope: source.Scope, inputs: route.Inputs{Queries: f.inputs.Queries, Semijoins: f.inputs.Semijoins}}
	s := &side{source: source, stream: own.tableStream(source)}
	var columns []dialect.Carried
	for _, p := range splice.Projection(source) {
		if !c.dialect.Carrier().Carries(p.Type) {
			return nil, refusal.Value.Errorf(source.Name, "the %s column %s cannot be carried between databases; leave it out of this statement",
				p.Type.Name, p.Name)
		}
		p.Type = c.exactness().withInstant(p.Type)
		stored, item := plan.Ref{Source: source, Name: p.Name}, splice.Literal(c.dialect.Carrier().Export(p.Type, sqltext.Quote(p.Name)))
		if p.Native != nil {
			stored.Name, item = p.Native.Args[0].Name, copied(p.Native.Span)
			if p.Native.Name == "DEFAULT" {
				item = splice.Literal(c.dialect.Carrier().Export(p.Type, "DEFAULT("+sqltext.Quote(stored.Name)+")"))
			}
		}
		if wrap, wide := p.Type.Widen(); p.Native == nil && c.exactness().mayBeQuotient(stored) {
			p.Type, item = wide, wrapped(wrap, item)
		}
		column := c.storedColumn(stored, p.Type)
		column.Name = p.Name
		columns, s.stream.Items = append(columns, column), append(s.stream.Items, item)
	}
	s.table = c.newTable(source.Name, columns)
	return s, nil
}

// read reads all of a side's rows, unless they come to more than maxBytes: then at least enough to show that.
func (s *side) read(maxBytes int) (*operator.Materialize, error) {
	rows := int64(maxBytes/(carry.ValueBytes*len(s.table.Columns)) + 1)
	return &operator.Materialize{Input: s.stream.witnessed(rows, s.table.Types()), Table: s.table, Most: operator.All},
		s.stream.admit(operator.All)
}

// witnessed reads at least so many rows of a table, and has its witness heard if it has one. Types are those of the items.
func (m stream) witnessed(rows int64, types []dialect.Type) operator.Operator {
	witness := m.witness()
	if witness == nil {
		return m.AtLeast(rows, dialect.Wrap{})
	}
	width := m.Hide(splice.Literal("1")) + 1
	return operator.Witnessed{Input: m.AtLeast(rows, witness.Wrap(width)), Types: types, Witness: witness}
}

// witness returns that of an unsharded table, if the read is the statement's only use of it.
func (m stream) witness() *describe.Witness {
	c, source := m.c, m.Table
	if !source.Unsharded || slices.ContainsFunc(source.Fields, func(f *plan.Field) bool { return f.Used && !f.Witnessed() }) {
		return nil
	}
	for other := range c.plan.Tables() {
		if other != source && other.TableName() == source.TableName() {
			return nil
		}
	}
	return c.in.Facts.Witness(source.Schema, source.Name)
}

// broadcastTables adds tables to the inputs of a fragment whose group stays in place.
func (f *fragment) broadcastTables(tables []*plan.Source) error {
	maxBytes := f.broadcastBytes()
	sides, err := f.sides(tables, nil)
	if err != nil {
		return err
	}
	for _, s := range sides {
		load, err := s.read(maxBytes)
		if err != nil {
			return err
		}
		f.load(load)
		f.inputs.Sources[s.source] = s.table
	}
	for _, member := range f.group {
		f.inputs.Semijoins[member] = f.semijoins(member, sides, nil)
	}
	return nil
}
