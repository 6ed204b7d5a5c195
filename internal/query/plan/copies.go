package plan

import "slices"

// findCopies marks the reference tables that the statement may read in any database. A lock on a row must be at home, where all who
// want that row meet, unless it only keeps the row from changing under a write. And a write that changes such a table runs there.
func (pl *Planner) findCopies(p *Plan) {
	writesHome := p.Write != nil && slices.ContainsFunc(p.Write.Targets, func(s *Source) bool { return s.Unsharded })
	local := len(p.Statement.Locks) == 0 && !writesHome
	for source := range p.Tables() {
		copied := source.Watched && source.Schema == "" && !pl.homeOnly && pl.Catalog.Copied(source.Name)
		source.Copied, p.NamesCopy = copied && local, p.NamesCopy || copied
		p.readsHome = p.readsHome || source.Unsharded && !source.Copied
	}
}

// HomeOnly returns a planner for the same catalog that reads every reference table at home.
func (pl *Planner) HomeOnly() *Planner { return pl.withoutCopies() }
