package ddl

import (
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// nativeKeys reads the foreign keys that home's server enforces within its schema.
func nativeKeys(ctx context.Context, d dialect.Dialect, q dialect.Querier) (keys []keyClause, err error) {
	tables, err := dialect.Texts(ctx, q, d.ForeignKeys().Children)
	if err != nil {
		return nil, err
	}
	for _, row := range tables {
		texts, err := d.DDL().Definition(ctx, q, row[0])
		if dialect.IsMissingTable(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		var own []catalog.ForeignKey
		for _, key := range read(d.Printed(), texts[0]).keyClauses(d) {
			if key.Name == "" {
				key.Name = freeKeyName(key.Table, own)
			}
			if key.References == nil && key.Parent != "" {
				if key.References, err = d.DDL().PrimaryKey(ctx, q, key.Parent); err != nil {
					return nil, err
				}
			}
			if own = append(own, key.ForeignKey); key.Parent != "" && len(key.References) == len(key.Columns) {
				keys = append(keys, key)
			}
		}
	}
	return keys, nil
}

// RefreshNativeKeys lists those of the server's own keys whose actions reach rows that the catalog's keys depend on.
func (c *Coordinator) RefreshNativeKeys(ctx context.Context) error {
	cat := c.fleet.View.Catalog()
	var all []keyClause
	if len(cat.Watched()) > 0 {
		var err error
		if all, err = nativeKeys(ctx, c.fleet.Dialect, c.Home()); err != nil {
			return err
		}
	}
	refresh := func(s *catalog.State) { listNatives(s, all) }
	next := cat.State
	if refresh(&next); len(next.ForeignKeys)+len(cat.ForeignKeys) > 0 && !reflect.DeepEqual(next.ForeignKeys, cat.ForeignKeys) {
		if err := c.Update(ctx, refresh); err != nil {
			return err
		}
	}
	return c.refreshKeyedViews(ctx)
}

func listNatives(s *catalog.State, all []keyClause) {
	s.RemoveKeys(func(k catalog.ForeignKey) bool { return k.Native })
	for grew := true; grew; {
		grew = false
		for _, clause := range all {
			k := clause.ForeignKey
			k.Native = true
			deletesParents := k.OnDelete == catalog.Cascade && len(s.KeysTo(k.Table))+len(s.NativeKeysTo(k.Table)) > 0
			disturbs := k.OnDelete == catalog.SetNull && s.Disturbs(k, k.OnDelete) || s.Disturbs(k, k.OnUpdate)
			if (deletesParents || disturbs) && !slices.ContainsFunc(s.ForeignKeys, k.Same) {
				s.ForeignKeys, grew = append(s.ForeignKeys, k), true
			}
		}
	}
}

// refreshKeyedViews lists the views that can be written through to a table at home which has listed keys.
func (c *Coordinator) refreshKeyedViews(ctx context.Context) (err error) {
	cat, d := c.fleet.View.Catalog(), c.fleet.Dialect
	var views [][]string
	if query := d.ForeignKeys().WritableViews; query != "" && len(cat.Watched()) > 0 {
		if views, err = dialect.Texts(ctx, c.Home(), query); err != nil {
			return err
		}
	}
	var reached, keyed []string
	for _, k := range cat.ForeignKeys {
		reached = append(reached, k.Table, k.Parent)
	}
	for i := 0; i < len(reached); i++ {
		for _, view := range views {
			if !slices.Contains(reached, view[0]) && strings.Contains(view[1], dialect.QualifiedName(d.Schema, reached[i])) {
				reached, keyed = append(reached, view[0]), append(keyed, view[0])
			}
		}
	}
	if slices.Sort(keyed); slices.Equal(keyed, cat.KeyedViews) {
		return nil
	}
	return c.Update(ctx, func(s *catalog.State) { s.KeyedViews = keyed })
}

// RewriteSQLiteTable changes the text of a CREATE TABLE in a way that leaves its rows as they are stored, as a foreign key does.
func RewriteSQLiteTable(ctx context.Context, conn *sql.Conn, table string, rewrite func(create string) string) error {
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	const row = " WHERE type = 'table' AND name = ? COLLATE NOCASE"
	var text string
	var version int64
	if _, err := tx.ExecContext(ctx, "DELETE FROM snowshard_identity WHERE 0"); err != nil { // for the write lock
		return err
	}
	const query = "SELECT sql, schema_version FROM sqlite_master, pragma_schema_version" + row
	if err := tx.QueryRowContext(ctx, query, table).Scan(&text, &version); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "PRAGMA writable_schema = ON"); err != nil {
		return err
	}
	defer func() { _, _ = conn.ExecContext(ctx, "PRAGMA writable_schema = RESET") }() // the connection ends with its lock
	if _, err := tx.ExecContext(ctx, "UPDATE sqlite_master SET sql = ?"+row, rewrite(text), table); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, fmt.Sprint("PRAGMA schema_version = ", version+1)); err != nil {
		return err
	}
	return tx.Commit()
}

// KeyTransfer moves the foreign keys from and to some tables at home into the catalog, for their adoption.
type KeyTransfer struct {
	*Coordinator
	// Names has each table's logical name, by the names that it may have at home.
	Names map[string]string
}

func (t KeyTransfer) logical(table string) (string, bool) {
	for physical, name := range t.Names {
		if strings.EqualFold(physical, table) {
			return name, true
		}
	}
	return table, false
}

// natives are the server's keys that concern the tables.
func (t KeyTransfer) natives(ctx context.Context) ([]keyClause, error) {
	all, err := nativeKeys(ctx, t.fleet.Dialect, t.Home())
	return slices.DeleteFunc(all, func(k keyClause) bool { return !t.concerns(k) }), err
}

func (t KeyTransfer) concerns(k keyClause) bool {
	_, from := t.logical(k.Table)
	_, to := t.logical(k.Parent)
	return from || to
}

// Keys returns them as the catalog is to list them, and a refusal for each that could not be enforced.
func (t KeyTransfer) Keys(ctx context.Context) (keys []catalog.ForeignKey, faults []error, err error) {
	natives, err := t.natives(ctx)
	for _, clause := range natives {
		child, err := readShape(ctx, t.fleet, t.Home(), clause.Table)
		if err != nil {
			return nil, nil, err
		}
		parent, err := readShape(ctx, t.fleet, t.Home(), clause.Parent)
		if err != nil {
			return nil, nil, err
		}
		key := clause.ForeignKey
		key.Table, _ = t.logical(key.Table)
		key.Parent, _ = t.logical(key.Parent)
		key.Index = parent.identifying(key.References)
		if clause.unsupported != "" {
			faults = append(faults, errUnsupportedKey(key, clause.unsupported))
		} else if fault := judgeKey(t.fleet.Dialect, key, child, parent, false); fault != nil {
			faults = append(faults, fault)
		}
		keys = append(keys, key)
	}
	if err != nil {
		return nil, nil, err
	}
	writers, err := keyWriters(ctx, t.fleet.Dialect, t.Home(), keys, func(table string) bool {
		_, adopted := t.logical(table)
		return adopted || t.fleet.View.Catalog().Table(table) != nil
	})
	return keys, append(faults, writers...), err
}

// List enters keys in the catalog, while the server still enforces them too. The other processes must know those of a table
// that stays at home before the server's are dropped, since nothing would make them look.
func (t KeyTransfer) List(ctx context.Context, keys []catalog.ForeignKey) error {
	if len(keys) == 0 {
		return nil
	}
	if err := t.changeKeys(ctx, func(k catalog.ForeignKey) bool { return slices.ContainsFunc(keys, k.Same) }, keys); err != nil {
		return err
	}
	if err := t.RefreshNativeKeys(ctx); err != nil {
		return err
	}
	if slices.ContainsFunc(keys, func(k catalog.ForeignKey) bool { return t.Names[k.Table] == "" || t.Names[k.Parent] == "" }) {
		return t.fleet.Freshness.Propagate(ctx)
	}
	return nil
}

// Unlist undoes List for an adoption that has failed.
func (t KeyTransfer) Unlist(ctx context.Context, keys []catalog.ForeignKey) error {
	if len(keys) == 0 {
		return nil
	}
	return t.undoKeys(ctx, func(k catalog.ForeignKey) bool { return slices.ContainsFunc(keys, k.Same) })
}

// DropNatives drops the server's keys.
func (t KeyTransfer) DropNatives(ctx context.Context) error {
	d := t.fleet.Dialect
	natives, err := t.natives(ctx)
	if err != nil {
		return err
	}
	fence, err := t.Fence(ctx, t.fleet.Databases[catalog.Home])
	for i := 0; i < len(natives) && err == nil; i++ {
		key := natives[i]
		err = fence.Run(ctx, func() error {
			if !d.SQLite {
				_, err := fence.Conn.ExecContext(ctx, "ALTER TABLE "+sqltext.Quote(key.Table)+" DROP FOREIGN KEY "+sqltext.Quote(key.Name))
				return err
			}
			return RewriteSQLiteTable(ctx, fence.Conn, key.Table, func(create string) string {
				s := read(d, create)
				return s.without(slices.DeleteFunc(s.keyClauses(d), func(k keyClause) bool { return !t.concerns(k) }))
			})
		})
	}
	return err
}

// withoutKeys is the definition less its foreign keys within the schema.
func (def Definition) withoutKeys() Definition {
	create := def.statements[0]
	keys := slices.DeleteFunc(create.keyClauses(def.dialect), func(k keyClause) bool { return k.Parent == "" })
	def.statements = append([]statement{read(def.dialect, create.without(keys))}, def.statements[1:]...)
	def.columns, def.parts = def.normalize()
	return def
}
