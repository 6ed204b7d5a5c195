package operator

import (
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/query/route"
)

// batchID is the LastInsertId of several rows, or 0 unless a caller that counts from it would find each row's ID.
func (in Insert) batchID(env *Env, rows []route.Row, affected int64) int64 {
	for i, row := range rows {
		if !row.Generated || row.ID != rows[0].ID+idgen.ID(i) {
			return 0
		}
	}
	switch {
	case affected != int64(len(rows)) || in.MayUpdate(0):
		return 0
	case env.ReportsLastID:
		return int64(rows[len(rows)-1].ID)
	}
	return int64(rows[0].ID)
}
