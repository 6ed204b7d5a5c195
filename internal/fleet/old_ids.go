package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
)

// Admit records a table's first use of old IDs, and returns once the row that has met it can be written.
func (l *Locators) Admit(ctx context.Context, use *catalog.FirstOld) error {
	if err := l.admit(ctx, *use); err != nil {
		return errors.Join(use, err)
	}
	return nil
}

func (l *Locators) admit(ctx context.Context, use catalog.FirstOld) error {
	// The reading waits out an adoption's pause, which an update would end.
	c, err := l.view.ReloadForStatement(ctx)
	if err != nil {
		return err
	}
	if c.Admitting(use).NeedsLocators() {
		if err := l.Prepare(ctx); err != nil {
			return err
		}
	}
	c, err = l.view.Update(ctx, func(s *catalog.State) error {
		if s.AdmitOld(use); s.NeedsLocators() && !s.Locators {
			return errors.New("the catalog has changed meanwhile")
		}
		if s.Split.Copying() { // which places rows by the rules that it began with
			return fmt.Errorf("database %s is being split; finish that first", s.Split.From)
		}
		return nil
	})
	if err != nil || c.Table(use.Table) == nil || !c.Table(use.Table).Old.Settling {
		return err
	}
	if use.Use == catalog.AstrayRow {
		l.Log.WarnContext(ctx, "snowshard: a row with a small ID lies away from its key or parent, so lookups by those will ask every database; "+
			"run snowshard spread", "table", use.Table)
	}
	// The wait outlives a caller that gives up, so that its next try need not start over.
	awaited := fmt.Sprint(use.Table, c.Table(use.Table).Old)
	select {
	case done := <-l.settling.DoChan(awaited, func() (any, error) { return nil, l.settle(c) }):
		return done.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// settle waits until every process has seen a catalog, and then lets its tables have old IDs.
func (l *Locators) settle(seen *catalog.Catalog) error {
	l.Log.InfoContext(l.Life, "snowshard: waiting until every process knows where a table's small preset IDs lie")
	if err := l.freshness.Propagate(l.Life); err != nil {
		return err
	}
	if _, err := l.view.ReloadForStatement(l.Life); err != nil {
		return err
	}
	_, err := l.view.Update(l.Life, func(s *catalog.State) error {
		for i := range s.Tables {
			t := &s.Tables[i]
			if slices.ContainsFunc(seen.Tables, func(was catalog.TableState) bool { return was.Name == t.Name && was.Old == t.Old }) {
				t.Old.Settling = false
			}
		}
		return nil
	})
	return err
}
