package resolve

import (
	"context"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// MayPrepare refuses a branch that another fleet on its server could take for its own.
func (r *Resolver) MayPrepare(ctx context.Context, x XID) error {
	if err := r.membership.Claimed(ctx); err != nil {
		return err
	}
	if !strings.HasPrefix(x.Global, r.view.Catalog().Fleet) {
		return refusal.Fleet.Errorf("",
			"this copy of a fleet was given its own name during the transaction; run the transaction again")
	}
	return nil
}
