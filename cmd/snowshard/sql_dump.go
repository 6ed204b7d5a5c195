package main

import (
	"errors"
	"fmt"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/sharding"
)

// adviseAdoption adds the way in for a dump whose IDs are refused, or already their column, as INT is.
func adviseAdoption(st classify.Statement, err error) error {
	var refused *sharding.UnsupportedError
	if !errors.As(err, &refused) {
		return err
	}
	first := ""
	switch reason := refusal.Reason(refused.Reason); {
	case st.StartsWith("CREATE", "TABLE") && st.Has("AUTO_INCREMENT") && reason == refusal.Schema:
	case st.At(0).IsAny("INSERT", "REPLACE") && (reason == refusal.NoTable || reason == refusal.Placement):
		first = "drop the sharded table that the dump made, "
	default:
		return err
	}
	return fmt.Errorf("%w\nIf this is a dump of a table with auto-increment IDs, its rows cannot be placed, but it can be adopted:\n"+
		"%sload the dump into the home database with the mysql client,\n"+
		"mend there what adopt --dry-run lists, then run snowshard adopt %s", err, first, refused.Table)
}
