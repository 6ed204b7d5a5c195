package foreignkey

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Search finds the values of a key that children have and no parent does.
type Search struct {
	// Statement asks for the parents, while Children, which has a session of its own, streams the rows.
	Statement *Statement
	Children  Engine
	Key       catalog.ForeignKey
}

// Orphans returns such values, up to a number. It holds no lock for longer than a few reads.
func (s Search) Orphans(ctx context.Context, most int) (found [][]driver.Value, err error) {
	k := s.Key
	if exists, err := s.Statement.exists(ctx, k.Table); !exists {
		return nil, err
	}
	conditions := make([]string, len(k.Columns))
	for i, column := range k.Columns {
		conditions[i] = sqltext.Quote(column) + " IS NOT NULL"
	}
	r, err := s.Children.Run(ctx, Request{SQL: s.Statement.selecting(k.Table, k.Columns, strings.Join(conditions, " AND "), ""), Rows: true})
	if err != nil {
		return nil, err
	}
	defer r.Rows.Close()
	bindable := s.Statement.binder(r.Rows)
	for end := false; !end && len(found) < most; {
		var batch []tuple
		for row := make(tuple, len(k.Columns)); !end && len(batch) < tuplesAtOnce; {
			if err := r.Rows.Next(row); err == nil {
				batch = append(batch, bindable(row))
			} else if end = errors.Is(err, io.EOF); !end {
				return nil, err
			}
		}
		if found, err = s.judge(ctx, batch, found, most); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// judge adds the orphans among some values to a list. A parent may have gone with its children since those were read.
func (s Search) judge(ctx context.Context, batch, found []tuple, most int) ([]tuple, error) {
	suspects, err := s.Statement.parentless(ctx, s.Key, batch)
	for i := 0; i < len(suspects) && len(found) < most && err == nil; i++ {
		one := suspects[i : i+1]
		if slices.ContainsFunc(found, func(t tuple) bool { return fingerprint(t) == fingerprint(one[0]) }) {
			continue
		}
		var has bool
		if has, err = s.Statement.hasChildren(ctx, s.Key, one); has {
			one, err = s.Statement.parentless(ctx, s.Key, one)
			found = append(found, one...)
		}
	}
	return found, err
}
