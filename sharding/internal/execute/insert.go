package execute

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/mint"
	"github.com/snowshard/snowshard/internal/sqltext"
	"github.com/snowshard/snowshard/sharding/internal/parse"
	"github.com/snowshard/snowshard/sharding/internal/plan"
	"github.com/snowshard/snowshard/sharding/internal/route"
	"github.com/snowshard/snowshard/sharding/internal/splice"
)

// insertion is the rows of an INSERT, each with its ID and its place.
type insertion struct {
	rows      []route.Row
	columns   []string
	id        int // the ID's index among columns, or -1
	generated bool
	places    []catalog.Place  // in order, each once
	one       [1]catalog.Place // the storage of a single place
}

// placeRows gives IDs to the rows that lack one, and checks where each belongs.
func (e *Engine) placeRows(ctx context.Context, req *Request, r *route.Router, columns []string, written []parse.Row) (*insertion, error) {
	rows, at, err := r.Rows(columns, written)
	if err != nil {
		return nil, err
	}
	in := &insertion{rows: rows, columns: columns, id: at[plan.ID]}
	in.places = in.one[:0]
	if in.generated = slices.ContainsFunc(rows, func(row route.Row) bool { return row.ID == 0 }); in.generated {
		if err := e.generate(ctx, req, r, rows); err != nil {
			return nil, err
		}
	}
	if err := r.Place(rows); err != nil {
		return nil, err
	}
	for _, row := range rows {
		if n := len(in.places); n == 0 || in.places[n-1] != row.Place {
			in.places = append(in.places, row.Place)
		}
	}
	slices.SortFunc(in.places, comparePlaces)
	in.places = slices.Compact(in.places)
	for _, place := range in.places {
		if move, err := r.Misfit(place); err != nil {
			return nil, err
		} else if move != nil {
			return nil, stranded(r, move, place)
		}
	}
	req.Session.Inserted(r.Catalog.Shard(rows[0].ID))
	return in, nil
}

func comparePlaces(a, b catalog.Place) int {
	return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Slot, b.Slot))
}

func stranded(r *route.Router, move *plan.Move, at catalog.Place) error {
	return r.Plan.Refusef("this would give a row in %s.%s a %s that belongs elsewhere, where it could not be found; delete the row and create it anew",
		r.Catalog.Databases[at.Database].Name, r.Plan.Write.Target.Logical.At(at.Slot), move.Name)
}

func (e *Engine) generate(ctx context.Context, req *Request, r *route.Router, rows []route.Row) (err error) {
	shards, ids := make([]int, len(rows)), make([]idgen.ID, len(rows))
	for i, row := range rows {
		if row.ID != 0 {
			shards[i] = mint.NoShard
		} else if shards[i], err = mint.Shard(r.Catalog, r.Plan.Write.Target.Logical, row.Key, row.Parent); err != nil {
			return err
		}
	}
	source := e.IDs
	if req.Explain != nil {
		source = mint.Preview{Layout: r.Catalog.IDLayout(), Time: r.Now}
	}
	if err := mint.Fill(ctx, source, func() (int, error) { return req.Session.Spread(), nil }, shards, ids); err != nil {
		return err
	}
	for i, shard := range shards {
		if shard != mint.NoShard {
			rows[i].ID, rows[i].Generated = ids[i], true
		}
	}
	return nil
}

func (x *execution) insert(ctx context.Context, in *insertion) (Response, error) {
	stmt, target := x.Plan.Statement.Insert, x.Plan.Write.Target
	survey, err := x.place(ctx, x.Plan.Root, true)
	if err != nil {
		return Response{}, err
	}
	if in == nil {
		columns := stmt.Columns
		if stmt.List.Empty() && !stmt.Set {
			err := x.req.Session.Anywhere(ctx, func(database int) error {
				all, err := x.tableColumns(ctx, target, database)
				columns = namesOf(all)
				return err
			})
			if err != nil {
				return Response{}, err
			}
		}
		if in, err = x.engine.placeRows(ctx, &x.req, x.Router, columns, stmt.Rows); err != nil {
			return Response{}, err
		}
	}
	switch x.tables += len(in.places); {
	case x.tables > x.engine.MaxTables:
		return Response{}, x.tooManyTables()
	case x.Plan.Statement.Stateful != "" && (len(in.places) > 1 || in.places[0].Database != catalog.Home):
		return Response{}, x.notAtHome()
	case x.Plan.Statement.Live && (len(in.places) > 1 || in.generated):
		return Response{}, x.live()
	case survey.Stray != nil && (len(in.places) > 1 || in.places[0].Database != survey.Databases[0] || survey.Spans):
		return Response{}, x.apart(survey.Stray)
	}
	if x.req.Explain == nil {
		x.engine.Tables.Add(int64(len(in.places)))
	}
	members := map[catalog.Place][]int{}
	for i, row := range in.rows {
		members[row.Place] = append(members[row.Place], i)
	}
	ordered := x.req.Rows && !stmt.Returning.Empty() && len(in.places) > 1
	pieces := make([]piece, len(in.places))
	for i, at := range in.places {
		pieces[i] = piece{splice.Site{Database: at.Database, Source: target, Slot: at.Slot}, x.insertEdits(in, members[at], ordered)}
	}
	if len(pieces) == 1 {
		response, err := x.sendOne(ctx, pieces[0])
		if err != nil || !in.generated || response.Result == nil {
			return response, err
		}
		return x.withGeneratedID(in, response.Result)
	}
	o, err := x.sendAll(ctx, pieces)
	if err == nil && ordered && x.req.Explain == nil {
		o.columns, o.returned = o.columns[:len(o.columns)-1], [][][]driver.Value{inInputOrder(in, members, o.returned)}
	}
	if response := x.respond(o); err != nil || !in.generated || response.Result == nil {
		return response, err
	}
	return x.withGeneratedID(in, o.result)
}

// withGeneratedID makes LastInsertId the ID of a single new row. For several it is
// an error: callers such as GORM would count up from it, or take 0 for no IDs.
func (x *execution) withGeneratedID(in *insertion, inner driver.Result) (Response, error) {
	affected, err := inner.RowsAffected()
	r := result{affected: affected, several: len(in.rows) > 1}
	// Through a unique index of its own, an upsert may have changed another row instead.
	mayHaveUpdated := x.Plan.Write.Target.Logical.LocalUnique && len(x.Plan.Statement.Insert.Updates) > 0 &&
		(affected != 1 || x.Dialect.SQLite || x.engine.Fleet.FoundRows)
	if len(in.rows) == 1 && affected > 0 && !mayHaveUpdated {
		r.lastID = int64(in.rows[0].ID)
	}
	return Response{Result: r}, err
}

// insertEdits keeps the rows of one table, and writes in the IDs that were made for them.
func (x *execution) insertEdits(in *insertion, members []int, returnID bool) (edits []splice.Edit) {
	stmt := x.Plan.Statement.Insert
	id := sqltext.Quote(x.Plan.Write.Target.Logical.ID)
	if list := stmt.List; !stmt.Set && (in.id < 0 || list.Empty()) {
		if list.Empty() {
			list = parse.Span{Start: stmt.Sources[0].End, End: stmt.Sources[0].End}
		}
		var names []string
		for _, name := range in.columns {
			names = append(names, sqltext.Quote(name))
		}
		if in.id < 0 {
			names = append(names, id)
		}
		edits = append(edits, splice.Edit{Span: list, With: func(w *splice.Writer) { w.Text(" (", strings.Join(names, ", "), ")") }})
	}
	all := parse.Span{Start: stmt.Rows[0].Start, End: stmt.Rows[len(stmt.Rows)-1].End}
	edits = append(edits, splice.Edit{Span: all, With: func(w *splice.Writer) {
		w.Grow(len(x.Plan.Statement.Text)/len(in.rows)*len(members), (len(x.Args)/len(in.rows)+1)*len(members))
		w.List(len(members), func(i int) {
			row, parsed := in.rows[members[i]], stmt.Rows[members[i]]
			if !row.Generated {
				w.Copy(parsed.Span)
				return
			}
			at, before := parse.Span{Start: parsed.End - 1, End: parsed.End - 1}, ", "
			switch {
			case in.id >= 0:
				at, before = parsed.Values[in.id].Span, ""
			case stmt.Set:
				at, before = parse.Span{Start: parsed.End, End: parsed.End}, ", "+id+" = "
			case len(parsed.Values) == 0:
				before = ""
			}
			w.Copy(parsed.Span, splice.Edit{Span: at, With: func(w *splice.Writer) { w.Text(before); w.Bind(int64(row.ID)) }})
		})
	}})
	if returnID {
		edits = append(edits, x.returningID(stmt.Returning))
	}
	return edits
}

// inInputOrder sorts the rows that the pieces returned, each ending in its ID.
// A piece that returned fewer rows than it was sent has skipped some, so its rows are matched by ID.
func inInputOrder(in *insertion, members map[catalog.Place][]int, returned [][][]driver.Value) [][]driver.Value {
	byInput := make([][][]driver.Value, len(in.rows))
	for i, rows := range returned {
		sent := members[in.places[i]]
		byID := map[idgen.ID]int{}
		for _, input := range slices.Backward(sent) {
			byID[in.rows[input].ID] = input
		}
		input := sent[0]
		for j, row := range rows {
			id, _ := catalog.Integer(row[len(row)-1])
			if len(rows) == len(sent) {
				input = sent[j]
			} else if matched, ok := byID[idgen.ID(id)]; ok {
				input = matched
			}
			byInput[input] = append(byInput[input], row)
		}
	}
	return slices.Concat(byInput...)
}
