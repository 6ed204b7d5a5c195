package compile

import (
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// referenceWrite is a write that may change reference tables. It runs at home as on any table there, and the copies follow.
//
// The rows that change are known for an UPDATE or a DELETE by key, and for an INSERT whose VALUES give their keys. After any
// other write, and after one that makes the server cascade, the whole table is compared with its copies.
type referenceWrite struct {
	writing
	tables []operator.Copied
}

// changesReference reports whether one of the targets may be a reference table, or a view of one.
func (w writing) changesReference() bool {
	return w.plan.Write.Watched && slices.ContainsFunc(w.plan.Write.Targets, func(s *plan.Source) bool { return w.reaches(s) != nil })
}

// reaches returns the reference tables that a target is, or is a view of.
func (w writing) reaches(target *plan.Source) (tables []*catalog.Reference) {
	all := w.in.Planner.Catalog.References
	named := func(name string) bool { return w.dialect.SameTable(name, target.Name) }
	for i := 0; i < len(all) && target.Watched; i++ {
		if named(all[i].Name) || slices.ContainsFunc(all[i].Views, named) {
			tables = append(tables, &all[i])
		}
	}
	return tables
}

func (r *referenceWrite) compile() (operator.Operator, error) {
	if len(r.plan.Write.Targets) > 1 {
		if err := r.rearrange(); err != nil {
			return nil, err
		}
		if !r.changesReference() {
			return r.strategy()
		}
	}
	if err := r.findTables(); err != nil {
		return nil, err
	}
	write, err := r.followed()
	if errors.Is(err, operator.ErrDeclined) {
		for i := range r.tables {
			r.tables[i].Compared = true
		}
		write, err = r.strategy()
	}
	if err != nil {
		return nil, err
	}
	return r.atomic(operator.KeepCopies{Tables: r.tables, Input: write})
}

// findTables lists them by name, which is the order in which all writers lock them.
func (r *referenceWrite) findTables() error {
	var missing undescribed
	for _, target := range r.plan.Write.Targets {
		for _, reference := range r.reaches(target) {
			direct := r.dialect.SameTable(reference.Name, target.Name)
			missing.fatal(r.add(reference, !direct || reference.Rekeys))
			for i := 0; i < len(reference.Cascades) && (!direct || r.cascades(reference)); i++ {
				if child := r.in.Planner.Catalog.Reference(reference.Cascades[i]); child != nil {
					missing.fatal(r.add(child, true))
				}
			}
		}
	}
	slices.SortFunc(r.tables, func(a, b operator.Copied) int { return strings.Compare(a.Table, b.Table) })
	return missing.err
}

func (r *referenceWrite) add(reference *catalog.Reference, compared bool) error {
	if i := slices.IndexFunc(r.tables, func(t operator.Copied) bool { return t.Table == reference.Name }); i >= 0 {
		r.tables[i].Compared = r.tables[i].Compared || compared
		return nil
	}
	copies, err := r.copies(reference)
	r.tables = append(r.tables, operator.Copied{Copies: copies, Epoch: reference.Epoch, Compared: compared})
	return err
}

// copies has no blueprint if there are none to keep.
func (w writing) copies(reference *catalog.Reference) (index.Copies, error) {
	c := index.Copies{Table: reference.Name, Databases: w.in.Planner.Catalog.CopiesOf(reference), Dialect: w.dialect}
	home, err := w.in.Member(catalog.Home)
	if c.Databases == nil || err != nil {
		return c, err
	}
	fields, described := w.in.Facts.HomeFields(home, "", c.Table)
	rows, ok := w.in.Facts.Blueprint(home, "", c.Table)
	if err := w.learnMode(); err != nil || !described || !ok {
		return c, ErrUndescribed
	}
	if c.Blueprint = dialect.NewBlueprint(w.dialect, rows, fields, w.sqlMode); c.Blueprint.PrimaryKey() == nil {
		return c, refusal.Schema.Errorf(c.Table, "it has lost the primary key by which its copies are kept, or %w of this name; "+
			"run snowshard reindex %[1]s", catalog.ErrNoPlace)
	}
	return c, nil
}

// cascades reports whether the statement may make the server change the rows that refer to a table's.
func (r *referenceWrite) cascades(parent *catalog.Reference) bool {
	stmt := r.plan.Statement
	if stmt.Replace || parent.Rekeys || stmt.Change != nil && stmt.Change.Delete {
		return true
	}
	return slices.ContainsFunc(r.assignments(), func(a parse.Assignment) bool {
		named := func(column string) bool { return strings.EqualFold(column, a.Column.Name) }
		return dialect.NamesRowID(a.Column.Name) || slices.ContainsFunc(parent.Referenced, named)
	})
}

// assignments leaves out those of an upsert that give a column its own value.
func (r *referenceWrite) assignments() []parse.Assignment {
	if change := r.plan.Statement.Change; change != nil {
		return change.Set
	}
	return slices.DeleteFunc(slices.Clone(r.plan.Statement.Insert.Updates), func(a parse.Assignment) bool {
		return plan.IsRevealing(a) || isColumn(a.Value, a.Column.Name) && a.Value.Bare().Qualifier == ""
	})
}

// followed compiles the write so that a Carry follows each table that is not compared anyway, or declines.
func (r *referenceWrite) followed() (operator.Operator, error) {
	stmt := r.plan.Statement
	carried := slices.DeleteFunc(slices.Clone(r.tables), func(t operator.Copied) bool { return t.Compared || t.Databases == nil })
	switch {
	case len(carried) == 0:
		return r.strategy()
	case stmt.Insert != nil:
		return r.listed(carried[0].Copies)
	case r.in.General, r.in.Attempt >= LastResort, stmt.Replace, stmt.Executable:
		return nil, operator.ErrDeclined
	}
	for _, t := range carried {
		if slices.ContainsFunc(stmt.Change.Set, func(a parse.Assignment) bool { return assigns(a, t.Blueprint, t.Blueprint.PrimaryKey()) }) {
			return nil, operator.ErrDeclined
		}
	}
	op, err := change{r.writing, stmt.Change}.byKey()
	if errors.Is(err, refusal.Err) {
		err = operator.ErrDeclined // home can run what could not be taken apart
	}
	return op, err
}

// assigns reports whether an assignment may be to one of some columns.
func assigns(a parse.Assignment, b *dialect.Blueprint, columns []int) bool {
	column := b.Position(a.Column.Name)
	return slices.Contains(columns, column) || column < 0 && dialect.NamesRowID(a.Column.Name)
}

// carried has the copies of a reference table follow the change of some rows. It leaves that of any other table as it is.
func (k *keyedChange) carried(rows [][]driver.Value, write operator.Operator) (operator.Operator, error) {
	reference := k.in.Planner.Catalog.Reference(k.source.Name)
	if reference == nil || !slices.Contains(k.reaches(k.source), reference) {
		return write, nil
	}
	copies, err := k.copies(reference)
	if err != nil || copies.Databases == nil {
		return write, err
	}
	carry, byKey := operator.Carry{Copies: copies, Input: write}, *k
	byKey.joined = nil
	if len(rows) > 0 {
		sql := (&fragment{c: k.compiler, scope: k.plan.Root}).splicer().Write(splice.Site{}, func(w *splice.Writer) {
			w.Text(copies.Blueprint.ByPrimaryKey(copies.Table, copies.Blueprint.PrimaryKey()))
			byKey.where(w, rows)
			w.Text(" ", k.dialect.Locks().UpdateLock())
		})
		carry.Before = []index.Statement{{SQL: sql.Text, Locks: true}}
		for _, arg := range sql.Args {
			carry.Before[0].Args = append(carry.Before[0].Args, arg.Value)
		}
	}
	return carry, nil
}
