package job

import (
	"fmt"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
)

// Kind is what a job does.
type Kind int

// The kinds of job that the catalog records.
const (
	Adopt Kind = iota
	Claim
	Activate
	Split
	Prune
	Drop
	Rename
	MakeMutable
	Alter
	Unshard
	Copy
)

// Job is work that has begun and not finished. It is either running, or has stopped halfway.
type Job struct {
	Kind Kind
	// Database or Table is its subject, unless that is the whole fleet.
	Database, Table string
	// Advice says what is unfinished, and how to run the rest.
	Advice string
}

// Pending lists the jobs that a catalog shows.
func Pending(c *catalog.Catalog) (jobs []Job) {
	add := func(pending bool, j Job) {
		if pending {
			jobs = append(jobs, j)
		}
	}
	for _, rule := range c.Adopting {
		add(true, Job{Adopt, "", rule.Name, "its adoption has not finished; run snowshard adopt again"})
	}
	add(c.CopiedFrom != "", Job{Claim, "", "", fleet.ErrHalfClaimed.Error()})
	for _, d := range c.Databases[c.Writable:] {
		add(true, Job{Activate, d.Name, "", d.Name + " takes no new rows yet; run snowshard activate " + d.Name + " again"})
	}
	if s := c.Split; s != nil {
		add(true, Job{Split, s.From, "", s.From + " is being split; if that has stopped, run " + s.Command() + " again"})
	}
	for _, t := range c.Tables {
		add(t.Pruning > 0, Job{Prune, "", t.Name, fmt.Sprintf("%d old periods are out of use but not dropped; prune again", t.Pruning)})
		add(t.Closing != 0, Job{Prune, "", t.Name, "its old rows take no new children; if the prune has stopped, prune again"})
		add(t.Altering != nil, Job{Alter, "", t.Name, "a change of it is running; if that has stopped, run it again, or snowshard maintain"})
		add(t.HomeCopy != "", Job{Unshard, "", t.Name, "it is being unsharded; if that has stopped, run snowshard unshard again, or abort it"})
		add(t.Renaming && t.Altering == nil, Job{Rename, "", t.Name, "its physical tables are being renamed; run that change again"})
		add(t.Pending != catalog.Pending{}, Job{MakeMutable, "", t.Name, "a column is not mutable yet; maintain the fleet"})
	}
	for _, r := range c.References {
		add(!c.Copied(r.Name), Job{Copy, "", r.Name, "its copies are being made; if that has stopped, run snowshard maintain"})
	}
	for _, t := range c.Dropped {
		add(!t.Gone && t.Unsharded, Job{Unshard, "", t.Name, "it is plain, but its old rows are left; run snowshard unshard again"})
		add(!t.Gone && !t.Unsharded, Job{Drop, "", t.Name, "not all of its physical tables were dropped; run DROP TABLE again"})
	}
	return jobs
}
