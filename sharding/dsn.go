package sharding

import (
	"cmp"
	"fmt"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// checkDSNs refuses the driver's options that cannot work, and those in which the DSNs must agree but do not.
func (c Config) checkDSNs() error {
	first := ""
	for _, d := range c.Databases {
		for i, dsn := range append([]string{d.DSN}, d.Replicas...) {
			if dsn == "" {
				continue // a Connector, whose options cannot be seen
			}
			err := dialect.CheckDSN(c.Driver, dsn) // before the driver sees an option on which it panics
			if err == nil {
				if _, err := fleet.Connector(c.Driver, dsn); err != nil {
					continue // reported as malformed, rather than as differing from the others
				}
				first = cmp.Or(first, dsn)
				err = dialect.CheckDSNsAlike(c.Driver, first, dsn)
			}
			if err != nil && i > 0 {
				return fmt.Errorf("database %s: replica %d: %w", d.Name, i, err)
			} else if err != nil {
				return fmt.Errorf("database %s: %w", d.Name, err)
			}
		}
	}
	return nil
}
