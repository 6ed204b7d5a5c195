package migrations

import (
	"context"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/sharding"
)

// Remake creates anew, empty and like their neighbours, the physical tables that someone has
// dropped, and returns them. Statements that failed for want of one then succeed without its
// rows, so restore those if they matter. An adopted table is never remade.
func Remake(ctx context.Context, cluster *sharding.Cluster) ([]sharding.Location, error) {
	made, _, err := ddl.Remake(ctx, fleetOf(cluster), true)
	var locations []sharding.Location
	for _, lost := range made {
		locations = append(locations, sharding.Location(lost))
	}
	return locations, err
}
