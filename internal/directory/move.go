package directory

import "database/sql/driver"

// OwnerColumn is the last column of every directory.
const OwnerColumn = ownerColumn

// StoredWeights are the expressions on a row of the directory whose values Place takes.
func (index *Index) StoredWeights() (items []string) {
	for _, p := range index.hashed {
		items = append(items, p.weighed(p.name))
	}
	return items
}

// Place finds an entry's database from the weights of the hashed parts.
func (t *Table) Place(index *Index, weights []driver.Value) (database int, err error) {
	return t.place(index, weights)
}
