package catalog

// Watched names the tables at home whose writes concern other databases too, and so are routed.
func (c *Catalog) Watched() (names []string) {
	return append(names, c.keyedAtHome()...)
}
