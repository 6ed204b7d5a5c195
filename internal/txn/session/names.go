package session

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// withLogicalNames renames a statement's physical tables in its error. SQL that went as it was written lists none.
func withLogicalNames(f *fleet.Fleet, err error, tables []string) error {
	if err == nil {
		return nil
	}
	for _, physical := range tables {
		if renaming, ok := renamingOf(f.View.Catalog(), physical); ok {
			err = dialect.WithLogicalNames(f.Dialect, err, renaming)
		}
	}
	return err
}

func renamingOf(cat *catalog.Catalog, physical string) (dialect.Renaming, bool) {
	cut := max(strings.LastIndexByte(physical, '_'), 0)
	if t := cat.ByStem(physical[:cut]); t != nil {
		physical = catalog.InGeneration(physical, 0)
		// An adopted table keeps the names of its checks and indexes.
		return dialect.Renaming{Logical: t.Name, Physical: physical, Suffix: strings.TrimSuffix(physical[cut:], "_legacy")}, true
	}
	for _, t := range cat.Tables {
		if slices.Contains(t.Directories(), physical) {
			return dialect.Renaming{Logical: t.Name, Physical: physical}, true
		}
	}
	return dialect.Renaming{}, false
}
