package catalog

// Watched names the tables at home whose writes concern other databases too, and so are routed.
func (c *Catalog) Watched() []string {
	return append(c.referenced(), c.keyedAtHome()...)
}
