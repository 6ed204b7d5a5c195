package dialect

// product is all that the parts of a Dialect know: which server it is, and none of its settings.
type product struct {
	SQLite, MariaDB bool
	Version         int
}

func (d Dialect) product() product { return product{d.SQLite, d.MariaDB, d.Version} }

func (p product) pick(mysql, sqlite string) string {
	if p.SQLite {
		return sqlite
	}
	return mysql
}

// Carrier writes the SQL that takes rows out of one server and into another, with their types.
type Carrier struct{ product }

// Types writes the queries that ask for the types of columns, and says how their values compare.
type Types struct{ product }

// DDL reads and changes the definitions of tables.
type DDL struct{ product }

// Locks spells the ways in which a statement locks rows.
type Locks struct{ product }

// Grouping writes the aggregates that merge partial groups.
type Grouping struct{ product }

// Status asks a MySQL or MariaDB server about itself.
type Status struct{ product }

// Carrier returns the product's.
func (d Dialect) Carrier() Carrier { return Carrier{d.product()} }

// Types returns the product's.
func (d Dialect) Types() Types { return Types{d.product()} }

// DDL returns the product's.
func (d Dialect) DDL() DDL { return DDL{d.product()} }

// Locks returns the product's.
func (d Dialect) Locks() Locks { return Locks{d.product()} }

// Grouping returns the product's.
func (d Dialect) Grouping() Grouping { return Grouping{d.product()} }

// Status returns the product's.
func (d Dialect) Status() Status { return Status{d.product()} }
