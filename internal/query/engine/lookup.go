package engine

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/query/compile"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/route"
)

// lookUp completes the node that reads an index's entries under some keys.
func (x *execution) lookUp(ctx context.Context, l operator.IndexLookup, keys [][]driver.Value) (_ operator.Operator, err error) {
	p := x.in.Plan
	l.Writes, l.Replica, l.Members = p.Write != nil, x.opts.Replica && p.Write == nil && !p.Locks, x.in.Members
	if p.Write != nil && compile.WritesAtHome(p) {
		l.First = x.Fleet.Databases[catalog.Home]
	}
	if l.Reads, err = l.Index.Lookups(ctx, x.env.IndexTx(l.Table, l.Replica).Conn, keys); err != nil {
		return nil, err
	}
	if unique, ok := l.Rest.(*confinement); ok && len(l.Reads) > 0 {
		unique.asked = l.Reads[len(l.Reads)-1].Database
	}
	if x.req.Explain != nil {
		l.Shown, err = l.Rest.Plan(ctx, nil)
	}
	return l, err
}

// lookUpUnique returns nil unless the statement gives every column of an index a value that its directory can find.
func (x *execution) lookUpUnique(ctx context.Context) (operator.Operator, error) {
	p := x.in.Plan
	l := p.Lookup
	if l == nil || x.unsure || x.in.General || p.Write == nil && !x.req.Rows {
		return nil, nil
	}
	if l.Index.NonUnique && l.Lock == index.NoLock && x.req.Session.Engaged() {
		return nil, nil // a row's database may have an older snapshot than its entry's, and nothing would show that
	}
	var keys [][]driver.Value
	router := route.Router{Plan: p, Args: x.in.Args}
	for _, values := range l.Values {
		key := make([]driver.Value, len(values))
		for i, v := range values {
			var known bool
			if key[i], known = router.Value(v); !known {
				return nil, nil
			}
		}
		if slices.Contains(key, nil) {
			continue // it equals nothing
		}
		if !l.Index.Answers(key) {
			return nil, nil
		}
		keys = append(keys, key)
	}
	if err := x.checkCurrent(ctx, p, x.in.Planner.Catalog, []*catalog.Table{l.Source.Logical}, x.in.Now); err != nil {
		return nil, err
	}
	x.in.RequirePruning = x.in.RequirePruning && len(p.Sharded) > 1
	lookup, err := x.lookUp(ctx, operator.IndexLookup{
		Table: l.Table, Index: l.Index.Kind, Lock: l.Lock, Excludes: true, NonUnique: l.Index.NonUnique,
		Rest: &confinement{execution: x}, Single: len(p.Scopes) == 1 && len(p.Root.From) == 1 && !p.Root.Aggregated,
	}, keys)
	if errors.Is(err, index.ErrUnweighed) {
		return nil, nil
	}
	return lookup, err
}

// confinement plans a statement for the only physical tables in which an index has its values.
type confinement struct {
	*execution
	asked int // the database of the last entry that is looked for
}

func (c *confinement) Plan(ctx context.Context, found []index.Entry) (operator.Operator, error) {
	p := c.in.Plan
	l := p.Lookup
	confined := &route.Confined{Table: l.Source.Logical}
	for _, entry := range found {
		at, ok, err := l.Table.On(c.in.Located).Locate(entry.Owner)
		if !ok {
			return nil, cmp.Or(err, operator.ErrUnsure)
		}
		if !slices.Contains(confined.Places, at) {
			confined.Places = append(confined.Places, at)
		}
	}
	if found == nil && (p.Write != nil && l.Index.ByKey() || l.Source.Logical.Altering != nil || l.Index.NonUnique) {
		// A write changes nothing, but at home it would be the key's transaction's second database.
		// During a schema change, only a physical table can tell that the directory has been given up.
		// And a value that no row has should cost home no more than any other.
		router := route.Router{Plan: p, Catalog: l.Table.Catalog, Now: c.in.Now}
		confined.Places = []catalog.Place{{Database: c.asked, Slot: router.Present(l.Source.Logical)}}
	}
	c.in.Confined = confined
	renames := p.Positional && len(p.Scopes) == 1 && len(p.Root.From) == 1 && (p.Write == nil || p.Write.Moves == nil && !p.Write.Maintains)
	if !renames || c.req.guarded() || found == nil || len(confined.Places) != 1 {
		return c.compile(ctx)
	}
	st, err := c.renamed(&c.req, c.opts, p, confined.Places[0])
	st.Whole, st.Exhaustive = true, c.exhausts(confined.Places[0])
	return operator.Send{&st}, err
}

// exhausts reports whether a table lies with the entries of an index that is not unique, and is the only one there that can match.
func (c *confinement) exhausts(at catalog.Place) bool {
	p := c.in.Plan
	if at.Database != c.asked || !p.Lookup.Index.NonUnique || p.Mutable {
		return false
	}
	router := route.Router{Plan: p, Catalog: c.in.Located, Args: c.in.Args, Now: c.in.Now}
	return slices.Equal(router.Slots(p.Lookup.Source, at.Database), []int{at.Slot})
}

// wantDisplaced notes the values of mutable keys and parents that the statement's text looks up. Compiling may find more.
func (x *execution) wantDisplaced() {
	in := &x.in
	if !in.Plan.Mutable || in.Displaced != nil {
		return
	}
	in.Displaced = &route.Displaced{Wanted: map[*catalog.Table][]catalog.Bucket{}, Rows: map[int64][]idgen.ID{}}
	router := route.Router{Plan: in.Plan, Catalog: in.Located, Args: in.Args, Now: in.Now, Displaced: in.Displaced}
	for _, source := range in.Plan.Sharded {
		router.Slots(source, catalog.Home)
	}
}

// lookUpDisplaced returns nil unless such values are wanted. It takes their tables in the catalog's order.
func (x *execution) lookUpDisplaced(ctx context.Context) (operator.Operator, error) {
	d, cat := x.in.Displaced, x.in.Planner.Catalog
	for i := 0; d != nil && len(d.Wanted) > 0 && i < len(cat.Tables); i++ {
		logical := cat.Table(cat.Tables[i].Name)
		var keys [][]driver.Value
		for _, bucket := range d.Wanted[logical] {
			keys, d.Rows[bucket.Hash] = append(keys, index.BucketKey(bucket)), nil
		}
		delete(d.Wanted, logical)
		if t := x.in.Planner.Indexes(logical); keys != nil {
			l := operator.IndexLookup{Table: t, Index: t.Displaced, Rest: displacement{x}}
			l.Lock, l.Option = x.in.Plan.EntryLock(logical)
			return x.lookUp(ctx, l, keys)
		}
	}
	return nil, nil
}

// displacement plans a statement for the tables that its values lead to, and those of their displaced rows too.
type displacement struct{ *execution }

func (d displacement) Plan(ctx context.Context, found []index.Entry) (operator.Operator, error) {
	for _, entry := range found {
		hash, _ := catalog.Integer(entry.Values[0])
		id, _ := catalog.Integer(entry.Owner)
		d.in.Displaced.Rows[hash] = append(d.in.Displaced.Rows[hash], idgen.ID(id))
	}
	return d.compile(ctx)
}
