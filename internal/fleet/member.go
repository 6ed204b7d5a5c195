package fleet

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/querier"
)

// memberRow is the row of snowshard_member, which each database on a server has.
type memberRow struct {
	exists bool
	// version is the catalog's, as last published.
	version int64
	// retired is set in a database that is no longer told of new versions.
	retired bool
	// recorded is the schema that the database lay in when it was enrolled or claimed.
	recorded string
	// renamed is set if it lies in another now.
	renamed bool
}

// hasMemberRows is false on SQLite, where home cannot be down alone and no branch is prepared.
func (s *Settings) hasMemberRows() bool { return s.Dialect.Transactions().HasXA }

func readMemberRow(ctx context.Context, q querier.Querier) (row memberRow, err error) {
	const here = "CONVERT(DATABASE() USING utf8mb4) COLLATE utf8mb4_bin"
	const query = "SELECT version, retired, schema_name, IF(@@lower_case_table_names, LOWER(schema_name) <> LOWER(" + here + "), " +
		"schema_name <> " + here + ") FROM snowshard_member WHERE id = 1"
	err = q.QueryRowContext(ctx, query).Scan(&row.version, &row.retired, &row.recorded, &row.renamed)
	if errors.Is(err, sql.ErrNoRows) || dialect.IsMissingTable(err) {
		return memberRow{}, nil
	}
	row.exists = err == nil
	return row, err
}

var errNoMemberRow = errors.New("it lacks some of the library's tables, as an old backup may; run snowshard upgrade")

func explainNoMemberRow(err error) error {
	if dialect.IsMissingTable(err) {
		return errNoMemberRow
	}
	return err
}

// Restored describes the signs that d comes from a backup which does not fit the fleet, each with what to run.
func (m *Membership) Restored(ctx context.Context, d *Database) (signs []string, err error) {
	if !m.hasMemberRows() {
		return nil, nil
	}
	row, err := readMemberRow(ctx, d.Admin)
	if err != nil {
		return nil, err
	}
	if !row.exists || m.LacksTokens(ctx, d) {
		return []string{errNoMemberRow.Error()}, nil
	}
	c, err := m.view.Reload(ctx) // after the row, so that a change in progress is not ahead of it
	if err != nil {
		return nil, err
	}
	if row.version > c.Version {
		signs = append(signs, fmt.Sprintf("it has seen version %d of the catalog and home has %d, "+
			"so home was restored from an older backup; repeat the operations since then, and run snowshard claim moved",
			row.version, c.Version))
	}
	if err := m.checkSchema(ctx, d, row); err != nil {
		return signs, err
	}
	if recorded, ok := m.unclaimed.Load(d); ok {
		signs = append(signs, errUnclaimed(recorded.(string)).Error())
	}
	return signs, nil
}
